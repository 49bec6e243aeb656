"""One daemon and one writer per journal. The system frees a lock when its holder dies.

A lock is a file beside the journal, and users delete such files. Windows refuses that while the
lock is held. On Linux the holder also binds an abstract socket, which has a name but no file.
Everywhere the daemon puts a deleted lock back within a moment.
"""

import errno
import hashlib
import os
import socket
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tryll_capture.journal.format.store import beside
from tryll_protocol.errors import TryllError

_POLL_S = 0.02


class Taken(TryllError):
    """Another process has the lock."""


class Lock:
    def __init__(self, path: Path, patience_s: float, refusal: str) -> None:
        self._path = path
        self._patience_s = patience_s
        self._refusal = refusal
        self._held = ExitStack()

    def __enter__(self) -> Self:
        deadline = time.monotonic() + self._patience_s
        while not self._try():
            if time.monotonic() >= deadline:
                raise Taken(self._refusal)
            time.sleep(_POLL_S)
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def restore(self) -> None:
        """Lock the file again if it was deleted or replaced. Raises OSError."""
        if _inode(self._path) != self._inode:
            self._lock_file(self._held)

    def _try(self) -> bool:
        with ExitStack() as held:
            try:
                if sys.platform == "linux":
                    held.enter_context(_abstract_socket()).bind(_abstract_name(self._path))
                self._lock_file(held)
            except TimeoutError:  # which filelock's Timeout is
                return False
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return False
                raise
            self._held = held.pop_all()
        return True

    def _lock_file(self, held: ExitStack) -> None:
        from filelock import FileLock  # slow to import, and a reader seldom needs it

        held.enter_context(FileLock(self._path, timeout=0, mode=0o600, thread_local=False))
        self._inode = _inode(self._path)


def daemon_lock(journal: Path, patience_s: float) -> Lock:
    refusal = (
        f"another daemon is already running on {journal};"
        " end it with `tryll-capture stop`, or give --journal another path"
    )
    return Lock(beside(journal, ".lock"), patience_s, refusal)


def writer_lock(journal: Path) -> Lock:
    """Apart from the daemon's, since a recorder finishes its work after its relay is killed."""
    refusal = f"the recorder of an earlier run is still writing {journal}; try again, or end it"
    return Lock(beside(journal, ".writer.lock"), 5, refusal)


def daemon_runs(journal: Path) -> bool:
    """Also true for a moment while a daemon dies, or another command asks the same."""
    path = beside(journal, ".lock")
    if not path.exists():
        return _is_bound(path)
    try:
        with daemon_lock(journal, 0):
            return False
    except Taken:
        return True
    except OSError:  # a read-only folder, which no daemon of ours could be using
        return False


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _is_bound(path: Path) -> bool:
    if sys.platform == "linux":
        with _abstract_socket() as probe:
            return probe.connect_ex(_abstract_name(path)) == 0
    return False


if sys.platform == "linux":

    def _abstract_socket() -> socket.socket:
        return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)

    def _abstract_name(path: Path) -> str:
        digest = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
        return f"\0tryll-capture-{os.getuid()}-{digest}"
