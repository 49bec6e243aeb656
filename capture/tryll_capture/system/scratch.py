"""Every file outside the journal that holds dialogue, kept where `clear` and `discard` find it.

Erasing needs no help from the process that made a file, which may be blocked, frozen or dead.
Each file is emptied before it is unlinked, so that a process that has it open keeps nothing.

- `JOURNAL.tmp/` holds temporary files, and a note of each draft that lies elsewhere.
- The user's cache folder holds what belongs to no journal. Erasing any journal empties it too, but
  breaks no command that reads another file: what a living process has locked is left for that one
  to delete, and a parsed export is only unlinked.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from tryll_capture.system.files import DRAFT_SUFFIX, create_private, destroy, replacing

PARSED = ".parsed"
_NOTE, _TEMPORARY, _LOCK = ".draft", ".tmp", ".lock"


def cache_folder() -> Path:
    """A private folder for what is derived from exported files. Raises OSError."""
    return _made(_cache_path())


@contextmanager
def temporary(journal: Path | None) -> Iterator[Path]:
    """An empty private file, deleted after the block. Close it before then. Raises OSError.

    Erasing `journal` empties it at any moment, and the reader's snapshot then raises `Erased`.
    """
    folder = _folder_for(journal)
    _remove_abandoned(folder)
    with _claimed(folder, _TEMPORARY) as path:
        create_private(path).close()
        yield path


@contextmanager
def temporary_folder(journal: Path | None) -> Iterator[Path]:
    """Like `temporary`, for several files."""
    with temporary(journal) as path:
        path.unlink()
        path.mkdir(0o700)
        yield path


@contextmanager
def drafting(target: Path, journal: Path | None) -> Iterator[BinaryIO]:
    """`files.replacing`, with a draft that erasing `journal` reaches even after a kill."""
    with ExitStack() as stack:

        def leave_note(draft: Path) -> None:
            with suppress(OSError):  # the export itself may be going to a disk with room
                note = stack.enter_context(_claimed(_folder_for(journal), _NOTE))
                note.write_bytes(os.fsencode(draft))

        with replacing(target, leave_note) as file:
            yield file


def erase(journal: Path) -> list[Path]:
    """Gives the files that still hold something, because they can be neither emptied nor moved."""
    cached = [file for file in _files_in(_cache_path()) if file.suffix != _LOCK]
    cached = [file for file in cached if not (_is_claimed(file) or _is_claimed(file.parent))]
    files = [*_files_in(_own_path(journal)), *cached]
    drafts = [draft for note in files if (draft := _draft_named_by(note))]
    kept = [draft for draft in drafts if not destroy(draft)]
    for file in files:
        is_needed = file.suffix == _LOCK or _draft_named_by(file) in kept
        if file.suffix == PARSED:
            _remove(file)
            if file.exists():  # on Windows, while it is being read
                kept.append(file)
        elif not is_needed and not destroy(file):
            kept.append(file)
    return kept


@contextmanager
def _claimed(folder: Path, suffix: str) -> Iterator[Path]:
    """A new name, locked for as long as this process uses it. Its file is then deleted."""
    path = folder / (secrets.token_hex(8) + suffix)
    try:
        with FileLock(_lock_of(path), mode=0o600, thread_local=False):
            yield path
    finally:
        _remove(path, _lock_of(path))


def _is_claimed(path: Path) -> bool:
    lock = _lock_of(path)
    try:
        if lock.exists():
            FileLock(lock, timeout=0, mode=0o600).acquire().lock.release()
    except OSError:  # filelock's Timeout is one
        return True
    return False


def _lock_of(path: Path) -> Path:
    """Files that SQLite makes beside a temporary one share its lock."""
    return path.with_name(path.name.partition(".")[0] + _LOCK)


def _own_path(journal: Path) -> Path:
    return journal.with_name(journal.name + _TEMPORARY)


def _cache_path() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("tryll-capture", appauthor=False) / "recordings"


def _folder_for(journal: Path | None) -> Path:
    if journal and journal.exists():
        with suppress(OSError):  # a journal in a read-only folder can still be read
            return _made(_own_path(journal))
    return cache_folder()


def _made(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(0, "it is read-only", str(folder))
    return folder


def _files_in(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _draft_named_by(note: Path) -> Path | None:
    if note.suffix == _NOTE:
        with suppress(OSError):
            draft = Path(os.fsdecode(note.read_bytes()))
            return draft if draft.suffix == DRAFT_SUFFIX else None
    return None


def _remove_abandoned(folder: Path) -> None:
    """A temporary file whose lock is free has outlived its process."""
    for path in folder.glob(f"*{_TEMPORARY}"):
        if not _is_claimed(path):
            _remove(path, _lock_of(path))


def _remove(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
