"""A consistent view of a journal, which an erasure can take away at any moment."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tryll_capture.journal import store
from tryll_protocol.errors import TryllError

_PAGE_ROWS = 1000
_PAGE_BYTES = 1024 * 1024
_WATCH_S = 0.1


class Erased(TryllError):
    def __init__(self) -> None:
        super().__init__("the journal was erased while it was being read; run the command again")


class Snapshot:
    """No statement stays open between calls, so even a stalled caller holds nothing for good."""

    def __init__(self, db: sqlite3.Connection, path: Path, *, watch: bool) -> None:
        self.path = path
        self._db = db
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._erased = False
        self.renew()
        self._watcher = threading.Thread(target=self._watch, name="erasures", daemon=True)
        if watch:
            self._watcher.start()

    def renew(self) -> None:
        """Move on to the present."""
        self.release()
        self._erased = False
        with self._using() as db:
            db.execute("BEGIN")
            self.ledger = store.read_ledger(db, self.path)

    def release(self) -> None:
        """Until `renew`, let the WAL be checkpointed. For a reader that is about to wait."""
        with self._lock:
            self._db.rollback()

    def close(self) -> None:
        self._closed.set()
        if self._watcher.is_alive():
            self._watcher.join()
        self._db.close()

    def check(self) -> None:
        if self._erased:
            raise Erased

    def one(self, sql: str, *parameters: object) -> Any:
        with self._using() as db, closing(db.execute(sql, parameters)) as cursor:
            return cursor.fetchone()

    def all(self, sql: str, *parameters: object) -> list[Any]:
        with self._using() as db:
            return db.execute(sql, parameters).fetchall()

    def scan(self, sql: str, start: int, *parameters: object) -> Iterator[Any]:
        """Rows in bounded pages.

        The query orders by its first column, and its first parameter is the key to go beyond.
        """
        while page := self._page(sql, (start, *parameters)):
            yield from page
            start = page[-1][0]

    def _page(self, sql: str, parameters: tuple[object, ...]) -> list[Any]:
        rows, size = [], 0
        with self._using() as db, closing(db.execute(sql, parameters)) as cursor:
            for row in cursor:
                rows.append(row)
                size += len(row[-1]) if type(row[-1]) is bytes else 0
                if size > _PAGE_BYTES or len(rows) == _PAGE_ROWS:
                    break
        return rows

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            self.check()
            try:
                yield self._db
            except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
                raise
            except sqlite3.DatabaseError as error:
                raise (Erased() if self._erased else store.unusable(self.path, error)) from None

    def _watch(self) -> None:
        with suppress(sqlite3.Error, TryllError), closing(store.connect(self.path)) as watcher:
            while not self._closed.wait(_WATCH_S):
                erasures = store.read_ledger(watcher, self.path).erasures
                if erasures > self.ledger.erasures and self._db.in_transaction:
                    self._abort(erasures)

    def _abort(self, erasures: int) -> None:
        if not self._lock.acquire(timeout=_WATCH_S):
            self._erased = True
            self._db.interrupt()
            self._lock.acquire()
        try:
            if erasures > self.ledger.erasures:  # unless it was renewed meanwhile
                self._erased = True
                self._db.rollback()
        finally:
            self._lock.release()
