"""A journal to write to, whatever happens to its files.

Before each use the files are compared with what was last seen of them:

| Found                                | Done                                          |
|--------------------------------------|-----------------------------------------------|
| the database is gone                 | a new one begins                              |
| it is corrupt, cut short or another  | it is set aside, and a new one begins         |
| its log is gone, or it has gone back | it is opened again, checked, and carried on   |
| another program has locked it        | the writer waits, with all that it remembers  |

A new journal keeps the last ledger's id, state and numbering. Every loss leaves a gap.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tryll_capture.journal.format import store
from tryll_capture.journal.format.tables import Ledger
from tryll_capture.journal.write.epochs import newest_epoch
from tryll_capture.journal.write.records import Batch, Clear, Command, Discard
from tryll_capture.journal.write.writer import MakeIngest, Run, Writer
from tryll_capture.system.clock import Clock
from tryll_protocol.errors import Refusal, TryllError

_LIFE_SIGN_S = 0.4
_FINISH_S = 20.0
_OFFLINE_PATIENCE_S = 5.0
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class _File(NamedTuple):
    inode: int = 0
    size: int = 0


class Sink:
    def __init__(
        self,
        path: Path,
        run: Run | None,
        ledger: Ledger,
        on_progress: Callable[[str], None] = lambda note: None,
        ingest: MakeIngest | None = None,
    ) -> None:
        """`ledger` is the last one known. `on_progress` is called during any long step."""
        self.ledger = ledger
        """As last committed."""
        self.warning = ""
        """What is wrong with the newest epoch."""
        self.untidy = False
        """A reader has put off some housekeeping, which the next batch tries again."""
        self._path, self._log = path, store.beside(path, "-wal")
        self._run = run
        self._ingest = ingest
        self._on_progress = on_progress
        self._writer: Writer | None = None
        self._seen = (_File(), _File())
        self._needs_check, self._is_damaged = run is not None, False
        self._aside: Path | None = None
        self._step, self._shown_at = "", 0.0
        self._interruption: BaseException | None = None

    @property
    def notes(self) -> list[str]:
        """For `status`."""
        notes = []
        if self._aside and self._aside.exists():
            notes.append(
                f"the journal was damaged and has been set aside; `tryll-capture recover"
                f" {self._aside} -o NEW.db` saves what can be read"
            )
        if self._writer and self.ledger.upgrading:
            notes.append(f"upgrading the journal: {self._writer.upgrade_percent}% done")
        return notes

    def write(self, batch: Batch) -> None:
        """Raises Refusal with the records committed, or another TryllError with nothing done."""
        with store.explaining(self._path):
            try:
                self._write(batch)
            except sqlite3.OperationalError as error:
                erases = isinstance(batch.command, Clear | Discard) or self.ledger.unscrubbed
                if not (erases and error.sqlite_errorcode & 0xFF in _NO_ROOM):
                    raise
                self.wipe()
                self._write(replace(batch, records=[]) if batch.command else batch)

    def work(self) -> bool:
        """One short slice of what can wait. Whether there is more. A fault is left to `write`."""
        with suppress(TryllError), store.explaining(self._path), self._writing() as writer:
            return writer.work()
        return False

    def finish(self) -> None:
        """Leave the journal small and indexed, unless that takes long. The next run goes on."""
        with suppress(TryllError), store.explaining(self._path), self._writing() as writer:
            deadline = time.monotonic() + _FINISH_S
            while not writer.ledger.upgrading and writer.work(final=True):
                self._show_life()
                if time.monotonic() > deadline:
                    break
            store.truncate_wal(writer.db)

    def wipe(self) -> None:
        """Destroy the files, which takes no free space. The next batch begins an empty journal."""
        self.close()
        store.wipe(self._path)
        self.ledger = replace(self.ledger, unscrubbed=False)
        self._is_damaged = False

    def close(self) -> None:
        if self._writer:
            with suppress(sqlite3.Error):
                self._writer.db.close()
        self._writer = None

    def _write(self, batch: Batch) -> None:
        refusal = None
        with self._writing() as writer:
            try:
                writer.write(batch)
            except Refusal as error:
                refusal = error
            self._note_ledger(writer)
            self.untidy = not writer.tidy()
            self.warning = _warning(writer.db)
        if refusal:
            raise refusal

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        self._shown_at = time.monotonic()
        try:
            if self._writer:
                self._inspect(self._writer)
            writer = self._writer = self._writer or self._open()
            yield writer
            self._note_ledger(writer)
            self._note_files(writer)
        except BaseException as error:
            if self._writer and _was_only_locked_out(self._writer, error):
                self._note_files(self._writer)
                raise
            self.close()
            self._is_damaged = self._is_damaged or store.is_damage(error)
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_IOERR_SHORT_READ:
                self._distrust_log()
            interruption, self._interruption = self._interruption, None
            if interruption:
                raise interruption from None
            raise

    def _note_ledger(self, writer: Writer) -> None:
        # A copy, because a transaction that fails leaves the writer's own half counted.
        self.ledger = replace(writer.ledger, evicted=replace(writer.ledger.evicted))

    def _note_files(self, writer: Writer) -> None:
        """A file that has just been replaced or cut must still show as such at the next look."""
        (database, log), size = self._seen, _look(self._path).size
        least = max(size, min(database.size, writer.size))
        self._seen = database._replace(size=least), log._replace(size=_look(self._log).size)

    def _inspect(self, writer: Writer) -> None:
        (old_database, old_log), database, log = self._seen, _look(self._path), _look(self._log)
        is_same_database, is_same_log = (
            database.inode == old_database.inode,
            log.inode == old_log.inode,
        )
        is_cut = is_same_database and database.size < old_database.size
        if is_same_database and is_same_log and not is_cut and log.size >= old_log.size:
            return
        if is_same_database and not is_same_log:
            with suppress(sqlite3.Error):  # we still have the deleted log open
                writer.db.execute("PRAGMA wal_checkpoint(FULL)")
        self.close()
        self._is_damaged = is_cut
        if not (is_same_database and is_same_log):
            self._log.unlink(missing_ok=True)
        self._distrust_log()

    def _distrust_log(self) -> None:
        """A reader may be keeping the log's index alive, and that lists frames which are gone."""
        self._needs_check = True
        with suppress(OSError):
            store.beside(self._path, "-shm").unlink()

    def _open(self) -> Writer:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self._is_damaged:
            try:
                return self._open_existing()
            except (store.Corrupt, sqlite3.DatabaseError) as error:
                if not store.is_damage(error):
                    raise
        self._aside = store.set_aside(self._path)
        self._is_damaged = False
        return self._open_existing(after_loss=True)

    def _open_existing(self, *, after_loss: bool = False) -> Writer:
        previous = self.ledger if self.ledger.id or after_loss else None
        patience_s = 0.5 if self._run else _OFFLINE_PATIENCE_S
        db = store.open_to_write(self._path, previous, patience_s)
        try:
            db.set_progress_handler(self._tick, 100_000)
            self._check(db)
            writer = Writer(db, self._path, self._run, self._ingest)
        except BaseException:
            db.close()
            raise
        finally:
            self._step = ""
        self._seen = _look(self._path), _look(self._log)
        return writer

    def _check(self, db: sqlite3.Connection) -> None:
        """Raises Corrupt."""
        known, found = self.ledger, store.read_ledger(db, self._path)
        if known.id not in ("", found.id) or found.erasures < known.erasures:
            raise store.Corrupt(self._path)
        if found.last_at < known.last_at or found.last_seq < known.last_seq:
            found = replace(found, mode=known.mode, tags=known.tags, replaced=True)
            found.last_seq, found.last_closed = known.last_seq, known.last_closed
            found.last_at, found.last_epoch = known.last_at, known.last_epoch
            store.write_ledger(db, found)
        if self._needs_check:
            self.ledger, self._step = found, "checking the journal"
            if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise store.Corrupt(self._path)
            self._needs_check = False

    def _tick(self) -> bool:
        """SQLite would swallow an exception, so it is kept, and the statement is aborted."""
        try:
            self._show_life()
        except BaseException as error:
            self._interruption = error
        return self._interruption is not None

    def _show_life(self) -> None:
        if time.monotonic() - self._shown_at > _LIFE_SIGN_S:
            self._shown_at = time.monotonic()
            self._on_progress(self._step)


def read_state(path: Path) -> tuple[Ledger, str]:
    """The ledger, and what is wrong with the newest epoch. It is quick, and changes nothing."""
    with store.explaining(path):
        if not store.exists(path):
            return Ledger(), ""
        with closing(store.connect_to_read(path)) as db:
            return store.read_ledger(db, path), _warning(db)


def apply_command(path: Path, command: Command) -> bool:
    """With no daemon. False if another program still holds on to text that was erased."""
    erases = isinstance(command, Clear | Discard)
    try:
        ledger = store.peek_ledger(path)
    except store.Corrupt:
        if not erases:
            raise
        ledger = Ledger()
    clock = Clock(ledger.last_at)
    deadline = time.monotonic() + _OFFLINE_PATIENCE_S
    with closing(Sink(path, None, ledger)) as sink:
        try:
            sink.write(Batch(0, clock.now(), clock.skew_ms(), [], command))
        except store.Corrupt:
            if not erases:
                raise
            sink.wipe()
            sink.write(Batch(0, clock.now(), clock.skew_ms(), [], command))
        while erases and sink.untidy and time.monotonic() < deadline:
            time.sleep(0.1)
            sink.write(Batch(0, clock.now(), clock.skew_ms(), []))
        return not (erases and sink.untidy)


def _was_only_locked_out(writer: Writer, error: BaseException) -> bool:
    """A transaction that never began has left the writer's memory in step with the files."""
    is_busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
    return is_busy and not writer.db.in_transaction


def _warning(db: sqlite3.Connection) -> str:
    epoch = newest_epoch(db)
    return epoch.warning if epoch else ""


def _look(path: Path) -> _File:
    try:
        found = path.stat()
    except FileNotFoundError:
        return _File()
    return _File(found.st_ino, found.st_size)
