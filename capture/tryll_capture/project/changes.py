"""Changes to a project's files: gathered in memory, shown, and only then written.

The edits that have been made are kept, oldest first, in a record beside the journal. `--undo`
takes them back newest first. The record is written before the files and deleted after them, so
a run that is cut short can still be undone.
"""

import os
import shutil
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

import msgspec

from tryll_capture.project.edits import Edit, FileWritten, digest_of
from tryll_capture.system.files import DRAFT_SUFFIX
from tryll_protocol.errors import FormatError, TryllError

OWN_FOLDER = ".tryll-capture"
"""What belongs to this machine alone: the journal, and the record of `setup`."""

_RECORD = f"{OWN_FOLDER}/setup.json"


class Change(NamedTuple):
    path: str
    before: bytes | None
    after: bytes | None


class ProjectChanges:
    def __init__(self, root: Path) -> None:
        """Raises TryllError."""
        self.root = root
        self.kept: list[str] = []
        """Files of ours that are not taken back, because they have been edited."""
        self._contents: dict[str, bytes | None] = {}
        self._made_folders: list[Path] = []
        self._edits = _read_record(root / _RECORD)

    def read(self, path: str) -> bytes | None:
        """The file as it will be."""
        return self._contents[path] if path in self._contents else self._on_disk(path)

    def make(self, edit: Edit, content: bytes | None) -> None:
        parents = (self.root / edit.path).parents
        edit.made_file = self.read(edit.path) is None
        edit.made_folders = len(list(takewhile(lambda folder: not folder.exists(), parents)))
        self._edits.append(edit)
        self._contents[edit.path] = content

    def write_file(self, path: str, content: bytes | None) -> None:
        before = self.read(path)
        if digest_of(before) != digest_of(content):
            self.make(FileWritten(path=path, before=before, digest=digest_of(content)), content)

    def undo_all(self) -> None:
        while self._edits:
            edit = self._edits.pop()
            now = self.read(edit.path)
            undone = self._contents[edit.path] = edit.undo(now)
            if isinstance(edit, FileWritten) and undone not in (edit.before, None):
                self.kept.append(edit.path)
            self._made_folders += (self.root / edit.path).parents[: edit.made_folders]

    def listed(self) -> list[Change]:
        every = (Change(path, self._on_disk(path), after) for path, after in self._contents.items())
        return sorted(change for change in every if change.before != change.after)

    def apply(self) -> None:
        """Raises TryllError, before any change if a file is read-only."""
        changes = self.listed()
        for change in changes:
            file = self.root / change.path
            if change.before is not None and not file.stat().st_mode & 0o200:
                raise TryllError(f"{file} is read-only, so nothing was changed; check it out first")
        if self._edits:
            _write(self.root / _RECORD, msgspec.json.format(msgspec.json.encode(self._edits)))
        for change in changes:
            _write(self.root / change.path, change.after)
        if not self._edits:
            _write(self.root / _RECORD, None)
            for folder in sorted({*self._made_folders, self.root / OWN_FOLDER}, reverse=True):
                with suppress(OSError):  # It holds something that is not ours.
                    folder.rmdir()

    def _on_disk(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise TryllError(f"cannot read {self.root / path}: {error.strerror}") from None


def _read_record(file: Path) -> list[Edit]:
    if not file.exists():
        return []
    try:
        edits = msgspec.json.decode(file.read_bytes(), type=list[Edit])
        for edit in edits:
            if PureWindowsPath(edit.path).anchor or ".." in PureWindowsPath(edit.path).parts:
                raise ValueError(f"{edit.path} is outside the project")
            edit.made_folders = min(edit.made_folders, len(PurePosixPath(edit.path).parts) - 1)
    except ValueError as error:
        raise FormatError(
            f"{file}, the record of what `setup` changed, is damaged: {error};"
            " delete it, and take back any earlier changes by hand"
        ) from None
    return edits


def _write(file: Path, content: bytes | None) -> None:
    """Whole or not at all. Unlike our private files, it keeps the project's usual permissions."""
    target = Path(os.path.realpath(file))
    draft = target.with_name(f".{target.name}{DRAFT_SUFFIX}")
    try:
        if content is None:
            file.unlink(missing_ok=True)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise TryllError(
            f"cannot write {file}: {error.strerror}; mend that and run the command again"
        ) from None
