"""A reader's view of a journal, which never stands in the writer's way for long.

An open transaction stops SQLite from emptying its log, and on Windows an open file cannot be set
aside. So a `LiveSnapshot` holds the file only while it must:

    holding ──`release`, or held for a second──> let go ──the next query──> holding
       └────────`clear` or `discard` has run───────┴──> erased ──`renew`──> holding

While holding, a transaction is open and every query sees one commit. A watching thread lets go in
the caller's place, so a caller may stall anywhere, as on a full pipe.

Invariants:

- `ledger` changes only in `renew`. Readers stop at its `last_seq`, so nothing newer shows.
- A turn that was open when the watcher let go is shown as it was then, from `open_turns`.
- No statement stays open between two calls, so the file can be let go between any two.
- The connection is used only under `_lock`, but for the `interrupt` that ends a query of an erased
  journal. Holding that lock through `atomic` therefore hides the packing of turns.
- Once an erasure is seen, every query raises `Erased` until `renew`.
- An eviction between two holds is logged. Within `whole` it raises, since output would disagree
  with itself; there the watcher lets go only if the caller has stalled and the log has grown.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tryll_capture.journal.format import store, upgrade
from tryll_capture.journal.format.tables import VERSION, Ledger
from tryll_protocol.errors import TryllError

_FIRST_PAGE_ROWS, _PAGE_ROWS = 32, 256
_PAGE_BYTES = 1024 * 1024
_CACHE_KIB = 256
"""Small, since many journals may be open at once and the system caches them anyway."""
_WATCH_S = 0.2
_HOLD_S = 1.0
_HARMLESS_WAL_BYTES = 4 * 1024 * 1024

_Rows = TypeVar("_Rows")
_Read = Callable[[sqlite3.Cursor], _Rows]


class Erased(TryllError):
    def __init__(self) -> None:
        super().__init__("the journal was erased while it was being read; run the command again")


class Snapshot:
    """A database that changes under nobody: an imported file's, or the writer's own view."""

    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self.path = path
        self.format = VERSION
        self.open_turns: dict[int, tuple[Any, ...]] = {}
        """Rows of `turns` to show in place of the present ones, by `first_seq`."""
        self._db = db
        self.ledger = store.read_ledger(db, path)

    def renew(self) -> None:
        """Move on to the present."""

    def release(self) -> None:
        """Hold nothing until the next query. For a reader that is about to wait."""

    def close(self) -> None:
        self._db.close()

    def check(self) -> None:
        """Raises Erased if the journal is known to have been erased."""

    def check_now(self) -> None:
        """Like `check`, after a fresh look."""

    def atomic(self) -> AbstractContextManager[object]:
        """Queries within it see one commit. Never wait or yield inside."""
        return nullcontext()

    def whole(self) -> AbstractContextManager[object]:
        """For output that must agree with itself. Within it, losing turns to eviction raises."""
        return nullcontext()

    def one(self, sql: str, *parameters: object) -> Any:
        return self._query(sql, parameters, sqlite3.Cursor.fetchone)

    def all(self, sql: str, *parameters: object) -> list[Any]:
        return self._query(sql, parameters, sqlite3.Cursor.fetchall)

    def scan(self, sql: str, start: int, *parameters: object) -> Iterator[Any]:
        """The rows of `pages`, one by one."""
        for page in self.pages(sql, start, *parameters):
            yield from page

    def pages(self, sql: str, start: int, *parameters: object) -> Iterator[list[Any]]:
        """Rows in bounded pages, small ones first. No statement stays open between two.

        The query orders by its first column, and its first parameter is the key to go beyond.
        """
        most, is_last = _FIRST_PAGE_ROWS, False
        while not is_last:
            page, is_last = self._query(sql, (start, *parameters), partial(_read_page, most))
            if page:
                yield page
                start, most = page[-1][0], min(2 * most, _PAGE_ROWS)

    def _query(self, sql: str, parameters: tuple[object, ...], read: _Read[_Rows]) -> _Rows:
        cursor = self._db.cursor()
        try:
            return read(cursor.execute(sql, parameters))
        except sqlite3.DatabaseError:
            self.check()
            with store.explaining(self.path):
                raise
        finally:
            cursor.close()


class LiveSnapshot(Snapshot):
    """Of a journal's file. While there is none, it shows an empty journal."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._is_holding = self._is_whole = False
        self.renew()
        self._watcher = threading.Thread(target=self._watch, name="snapshot", daemon=True)
        self._watcher.start()

    def renew(self) -> None:
        with self._lock:
            self._let_go()
            self._is_erased, self._is_released, self.open_turns = False, False, {}
            self.ledger = self._hold()
            self._evicted = self.ledger.evicted

    def release(self) -> None:
        with self._lock:
            self._let_go()
            self._is_released = True

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        self._let_go()

    def check(self) -> None:
        if self._is_erased:
            raise Erased

    def check_now(self) -> None:
        if self._was_erased(store.peek_ledger(self.path)):
            self._is_erased = True
        self.check()

    def atomic(self) -> AbstractContextManager[object]:
        return self._lock

    @contextmanager
    def whole(self) -> Iterator[None]:
        self._is_whole = True
        try:
            yield
        finally:
            self._is_whole = False

    def _query(self, sql: str, parameters: tuple[object, ...], read: _Read[_Rows]) -> _Rows:
        with self._lock:
            self.check()
            if not self._is_holding:
                self._resume()
            rows = super()._query(sql, parameters, read)
            self._used_at = time.monotonic()
            return rows

    def _hold(self) -> Ledger:
        with store.explaining(self.path):
            exists = store.exists(self.path)
            self._db = store.connect_to_read(self.path) if exists else store.scratch_database()
            self._is_holding = True
            self._held_since = self._used_at = time.monotonic()
            try:
                self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
                self._db.execute("BEGIN")
                self.format = upgrade.format_of(self._db)
                if self.format < VERSION:
                    self._db.execute("ROLLBACK")
                    upgrade.show_as_current(self._db)
                    self._db.execute("BEGIN")
                    if (
                        upgrade.format_of(self._db) != self.format
                    ):  # it was upgraded in that instant
                        self._let_go()
                        return self._hold()
                return store.read_ledger(self._db, self.path)
            except BaseException:
                self._let_go()
                raise

    def _let_go(self) -> None:
        if self._is_holding:
            self._is_holding = False
            self._db.close()

    def _resume(self) -> None:
        now = self._hold()
        self._is_released = False
        if self._was_erased(now):
            self._is_erased = True
            self._let_go()
            raise Erased
        before, self._evicted = self._evicted, now.evicted
        if self._is_whole and now.evicted != before:
            raise TryllError(
                "part of the journal was evicted while this output waited to be read;"
                " write it to a file with -o"
            )
        if now.evicted.turns != before.turns:
            import structlog  # only now, since it is slow to load

            turns = now.evicted.turns - before.turns
            structlog.get_logger().warning("turns were evicted while this waited", turns=turns)

    def _was_erased(self, now: Ledger) -> bool:
        then = self.ledger
        return bool(then.id) and (now.id, now.erasures) != (then.id, then.erasures)

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_S):
            if self._is_released or self._is_erased:
                continue
            with suppress(sqlite3.Error, TryllError):
                if self._is_holding and self._has_held_too_long():
                    self._step_aside()
                ledger = self.ledger
                if store.peek_ledger(self.path).erasures > ledger.erasures:
                    self._abort(ledger)

    def _has_held_too_long(self) -> bool:
        if not self._is_whole:
            return time.monotonic() - self._held_since > _HOLD_S
        is_stalled = time.monotonic() - self._used_at > _HOLD_S
        return is_stalled and store.wal_size(self.path) > _HARMLESS_WAL_BYTES

    def _step_aside(self) -> None:
        if not self._lock.acquire(timeout=_WATCH_S):
            return
        try:
            if self._is_holding:
                for row in self._db.execute("SELECT * FROM turns WHERE closed IS NULL"):
                    first_seq, *_ = row
                    self.open_turns.setdefault(first_seq, row)
        finally:
            self._let_go()
            self._lock.release()

    def _abort(self, outdated: Ledger) -> None:
        if not self._lock.acquire(timeout=_WATCH_S):
            if self.ledger is outdated:
                self._is_erased = True
                with suppress(sqlite3.ProgrammingError):  # it has just been closed
                    self._db.interrupt()
            self._lock.acquire()
        try:
            if self.ledger is outdated:  # unless it was renewed meanwhile
                self._is_erased = True
                self._let_go()
        finally:
            self._lock.release()


def _read_page(most: int, cursor: sqlite3.Cursor) -> tuple[list[Any], bool]:
    """Also says whether it is the last."""
    rows, size = [], 0
    for row in cursor:
        rows.append(row)
        size += len(row[-1]) if type(row[-1]) is bytes else 0
        if size > _PAGE_BYTES or len(rows) == most:
            return rows, False
    return rows, True


def open_journal(path: Path, *, missing_ok: bool = False) -> Snapshot:
    """Reading changes nothing, whatever the format. Close the snapshot."""
    snapshot = LiveSnapshot(path)
    if not (snapshot.ledger.id or missing_ok):
        snapshot.close()
        raise TryllError(
            f"there is no journal at {path}; record one with `tryll-capture run`,"
            " or give --journal or an exported file"
        )
    return snapshot
