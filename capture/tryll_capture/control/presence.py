"""The private file beside a journal that says how to reach its daemon.

- Absent: no daemon has run here.
- Empty: the last one ended cleanly. The file stays, since it shows that a journal too corrupt
  to recognise was ours.
- Anything else: a daemon is forwarding or, if the lock is free, was killed while it did. That
  is known even if it never got to write the journal.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tryll_capture.journal.format import store
from tryll_capture.journal.format.locks import Lock, daemon_lock
from tryll_capture.system.files import create_private, replacing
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


def is_unfinished(journal: Path) -> bool:
    """Whether a daemon began to forward, and has not ended cleanly."""
    try:
        return _path(journal).stat().st_size > 0
    except OSError:
        return False


class Claim:
    """The right to be a journal's one daemon."""

    def __init__(self, journal: Path, lock: Lock) -> None:
        self._journal = journal
        self._path = _path(journal)
        self._lock = lock
        self._published: Presence | None = None

    def begin(self) -> None:
        """Call it before the first byte is forwarded, when there is no address to give yet."""
        with suppress(OSError):
            create_private(self._path).close()
        with suppress(OSError):
            self._path.write_bytes(b"\n")

    def publish(self, presence: Presence) -> None:
        with replacing(self._path) as file:
            file.write(msgspec.json.format(msgspec.json.encode(presence)) + b"\n")
        self._published = presence

    def restore(self) -> None:
        """Put back what a user has deleted or overwritten. If that fails, the next call may not."""
        with suppress(OSError, TryllError):
            self._journal.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._lock.restore()
            if self._published and read(self._journal) != self._published:
                self.publish(self._published)

    def finish(self) -> None:
        """All that was forwarded is in the journal."""
        with suppress(OSError), self._path.open("r+b") as file:
            file.truncate()


@contextmanager
def claim(journal: Path, patience_s: float = 1.0) -> Iterator[Claim]:
    """Be the journal's one daemon, or stand in for it."""
    with ExitStack() as stack:
        with store.explaining(journal):
            # Before any file is made beside what may be somebody else's.
            with suppress(store.Corrupt):
                store.exists(journal)
            journal.parent.mkdir(0o700, parents=True, exist_ok=True)
            lock = stack.enter_context(daemon_lock(journal, patience_s))
        yield Claim(journal, lock)


def _path(journal: Path) -> Path:
    return store.beside(journal, ".daemon")
