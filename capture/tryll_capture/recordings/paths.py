"""From what a user typed to the files that it means."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tryll_capture.journal.format import store
from tryll_capture.settings import Settings
from tryll_capture.system.files import typed_path
from tryll_protocol.errors import TryllError

_CLUTTER = ("desktop.ini", "thumbs.db", ".meta")
"""What Windows and Unity leave in any folder."""


def recording_files(typed: Iterable[Path]) -> list[Path]:
    """Each file once. A folder means all that is in it, at any depth."""
    files: dict[Path, Path] = {}
    for given in typed:
        found = list(_expand(typed_path(str(given))))
        if not found:
            raise TryllError(f"there is no recording in {given}; give a journal or an exported log")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def journal_among(typed: Iterable[Path] | None, settings: Settings) -> Path | None:
    """The journal whose erasure must reach a command's temporary files, if it reads any."""
    if not typed:
        return settings.journal_path
    with suppress(TryllError):  # it is for the command to say that a source is missing
        journals = [file.resolve() for file in recording_files(typed) if store.is_journal(file)]
        return min(journals, key=lambda path: path != settings.journal_path, default=None)
    return None


def _expand(path: Path) -> Iterator[Path]:
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises for a * on Windows
        try:
            yield from _wanted(sorted(path.iterdir()))
        except PermissionError:
            yield path  # opening it fails too, and so it is named like any unreadable file
    elif os.path.exists(path):  # noqa: PTH110
        yield path
    elif "*" in str(path) or "?" in str(path):  # Windows shells leave these to the program
        pattern = str(path).replace("[", "[[]")
        yield from _wanted(sorted(map(Path, glob.glob(pattern, recursive=True))))  # noqa: PTH207
    else:
        raise TryllError(f"cannot read {path}: No such file or directory; check the path")


def _wanted(paths: list[Path]) -> Iterator[Path]:
    journals = [path for path in paths if path.is_file() and store.is_journal(path)]
    for path in paths:
        if path.name.startswith(".") or path.name.lower().endswith(_CLUTTER):
            continue
        if path not in journals and any(store.is_part_of(each, path) for each in journals):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _expand(path)
