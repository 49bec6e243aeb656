"""The part of `clear` and `discard` that lies outside the journal.

An erasure that the recorder cannot carry out at once leaves an empty file beside the journal,
which even a full disk has room for. Whoever next takes the journal finishes the erasure.
"""

from contextlib import suppress
from pathlib import Path

from tryll_capture.control.status import Unmet
from tryll_capture.journal.format import store
from tryll_capture.journal.write.records import Clear, Discard
from tryll_capture.system import scratch
from tryll_capture.system.files import create_private

Erasure = Clear | Discard

UNFINISHED = "an erasure is unfinished; the next `run`, or any command that writes, finishes it"

_SUFFIXES: dict[type[Erasure], str] = {Discard: ".erase-discard", Clear: ".erase-clear"}


def erase_copies(journal: Path) -> None:
    """Drafts, temporary files and caches. Raises Unmet if any file is left that may hold text."""
    left = [*scratch.erase(journal), *store.set_aside_files(journal)]
    left = [file for file in left if not file.is_file() or file.stat().st_size]
    if left:
        raise Unmet(
            f"the journal is erased, but {left[0]} cannot be deleted;"
            " close the program that has it open, and delete it yourself"
        )


def remember(journal: Path, command: Erasure) -> None:
    with suppress(OSError):
        create_private(store.beside(journal, _SUFFIXES[type(command)])).close()


def unfinished(journal: Path) -> Erasure | None:
    for kind, suffix in _SUFFIXES.items():
        if store.beside(journal, suffix).exists():
            return kind()
    return None


def forget(journal: Path) -> None:
    for suffix in _SUFFIXES.values():
        with suppress(OSError):
            store.beside(journal, suffix).unlink()
