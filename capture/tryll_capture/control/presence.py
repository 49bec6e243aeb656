"""The private file beside a journal that says how to reach its daemon."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tryll_capture.journal import store
from tryll_capture.journal.locks import daemon_lock
from tryll_capture.system.files import replacing
from tryll_protocol.errors import TryllError


class Presence(Struct):
    pid: int
    control: str
    token: str


def read(journal: Path) -> Presence | None:
    try:
        return msgspec.json.decode(_path(journal).read_bytes(), type=Presence)
    except (OSError, msgspec.DecodeError):
        return None


def publish(journal: Path, presence: Presence) -> None:
    with replacing(_path(journal)) as file:
        file.write(msgspec.json.format(msgspec.json.encode(presence)) + b"\n")


@contextmanager
def claim(journal: Path, patience_s: float = 1.0) -> Iterator[None]:
    """Be the journal's one daemon, or stand in for it."""
    with ExitStack() as stack:
        try:
            # Before any file is made beside what may be somebody else's.
            with suppress(store.Corrupt):
                store.exists(journal)
            journal.parent.mkdir(0o700, parents=True, exist_ok=True)
            stack.enter_context(daemon_lock(journal, patience_s))
        except store.FAULTS as error:
            raise store.unusable(journal, error) from None
        _withdraw(journal)
        stack.callback(_withdraw, journal)
        yield


def _withdraw(journal: Path) -> None:
    """The file stays, empty: it shows that a journal too corrupt to recognise was ours."""
    with suppress(OSError, TryllError), _path(journal).open("r+b") as file:
        file.truncate()


def _path(journal: Path) -> Path:
    return store.beside(journal, ".daemon")
