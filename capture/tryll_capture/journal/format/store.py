"""The journal's files: making, recognising, opening, setting aside and scrubbing them."""

import glob
import os
import sqlite3
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tryll_capture.journal.format import upgrade
from tryll_capture.journal.format.tables import (
    APPLICATION_ID,
    FORMAT_1,
    PAGE_BYTES,
    VERSION,
    Ledger,
)
from tryll_capture.system.files import create_private, destroy, restrict
from tryll_protocol.errors import FormatError, TryllError

FAULTS = (OSError, sqlite3.DatabaseError)
"""What `unusable` can explain."""
UNCLEAN = (
    "the last run did not end cleanly, or this is a copy that was made while it recorded,"
    " so its final moments may be missing"
)
WITHHELD = ".withheld"
MAGIC = b"SQLite format 3\0"

_COMPANIONS = ("-wal", "-shm")
_OWN_SUFFIXES = (
    "",
    *_COMPANIONS,
    WITHHELD,
    ".daemon",
    ".lock",
    ".writer.lock",
    ".otlp",
    ".viewer",
    ".tmp",
)
_SET_ASIDE = ".corrupt-"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_UNWRITABLE = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
_NO_LOCKS = "win32-none" if sys.platform == "win32" else "unix-none"


class Corrupt(FormatError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is corrupt; `tryll-capture recover {path} -o NEW.db` saves what can be read,"
            " and the next `tryll-capture run` sets it aside and starts afresh"
        )


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def is_part_of(journal: Path, file: Path) -> bool:
    journal, file = journal.resolve(), file.resolve()
    if file.parent == journal.parent and file.name.startswith(f"{journal.name}.erase-"):
        return True
    is_temporary = file.is_relative_to(beside(journal, ".tmp"))
    return is_temporary or file in {beside(journal, suffix) for suffix in _OWN_SUFFIXES}


def is_journal(path: Path) -> bool:
    """Whether a file is to be opened as a journal and not as an export. Any SQLite file is."""
    if not path.is_file():
        return False
    if any(beside(path, suffix).exists() for suffix in ("-wal", ".daemon")):
        return True  # and on POSIX, closing it here would drop this process's locks on it
    try:
        with path.open("rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError:
        return False


def exists(path: Path) -> bool:
    """Whether there is a journal to open. Raises FormatError if something else is there."""
    if path.is_dir():
        raise FormatError(
            f"{path} is a folder; give --journal a file, such as {path / 'journal.db'}"
        )
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        with closing(connect_to_read(path)) as db:
            application, version, tables = db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_schema)"
                " FROM pragma_application_id, pragma_user_version"
            ).fetchone()
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        # With its header gone, only the file that a daemon left beside it says that it was ours.
        if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT or beside(path, ".daemon").exists():
            raise Corrupt(path) from None
        application, version, tables = 0, 0, 1
    if tables and application != APPLICATION_ID:
        raise FormatError(
            f"{path} is not a tryll-capture journal; give another path,"
            " or if it once was one, try `tryll-capture recover`"
        )
    if version > VERSION:
        raise FormatError(
            f"{path} is format {version} and this version reads up to {VERSION};"
            " upgrade tryll-capture"
        )
    return bool(tables)


def connect(path: Path, options: str = "mode=rw", patience_s: float = 2.0) -> sqlite3.Connection:
    # Not `as_uri` alone: SQLite takes a network path's server for an authority, and refuses it.
    uri = "file://" + path.absolute().as_uri().removeprefix("file:").replace("///", "/", 1)
    return sqlite3.connect(
        f"{uri}?{options}", patience_s, uri=True, isolation_level=None, check_same_thread=False
    )


def connect_to_read(path: Path) -> sqlite3.Connection:
    """It leaves the files as they are, and needs no right to write beside them."""
    has_log = wal_size(path) > 0
    if os.access(path, os.W_OK) or beside(path, "-shm").exists():
        # Closing a writable connection would checkpoint, and a read-only one would leave a WAL.
        db = connect(path, "mode=ro" if has_log else "mode=rw")
        try:
            upgrade.format_of(db)
        except sqlite3.DatabaseError as error:
            db.close()
            if error.sqlite_errorcode & 0xFF not in _UNWRITABLE:
                raise
        else:
            return db
    # There is no `-shm`, so nobody is writing, and we may not make one.
    if not has_log:
        return connect(path, "mode=ro&immutable=1")
    db = connect(path, f"mode=ro&vfs={_NO_LOCKS}")
    db.execute("PRAGMA locking_mode = EXCLUSIVE")  # which keeps the log's index in memory
    return db


def open_to_write(
    path: Path, previous: Ledger | None = None, patience_s: float = 0.5
) -> sqlite3.Connection:
    """Make the journal if need be, with the state and numbering of the one that it replaces."""
    is_new = not exists(path)
    if is_new and not (path.exists() and path.stat().st_size):
        for suffix in _COMPANIONS:  # a lost journal's, which a reader may still have open
            with suppress(OSError):
                beside(path, suffix).unlink()
    with suppress(FileExistsError):
        create_private(path).close()
    db = connect(path, patience_s=patience_s)
    try:
        if is_new:
            db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            create_tables(db, _successor(previous))
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        read_ledger(db, path)
    except BaseException:
        db.close()
        raise
    for suffix in _COMPANIONS:
        restrict(beside(path, suffix))
    return db


def scratch_database() -> sqlite3.Connection:
    """An empty journal in a temporary file, which SQLite itself deletes."""
    db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    create_tables(db, Ledger())
    return db


def create_tables(db: sqlite3.Connection, ledger: Ledger) -> None:
    db.executescript(f"BEGIN; PRAGMA application_id = {APPLICATION_ID}; {FORMAT_1}")
    upgrade.add_what_is_new(db)
    db.execute("INSERT INTO ledger VALUES (?)", (msgspec.json.encode(ledger),))
    db.execute("COMMIT")


def read_ledger(db: sqlite3.Connection, path: Path) -> Ledger:
    try:
        return msgspec.json.decode(db.execute("SELECT data FROM ledger").fetchone()[0], type=Ledger)
    except (msgspec.DecodeError, TypeError):
        raise Corrupt(path) from None


def peek_ledger(path: Path) -> Ledger:
    """An empty one if there is no journal."""
    with explaining(path):
        if not exists(path):
            return Ledger()
        with closing(connect_to_read(path)) as db:
            return read_ledger(db, path)


def write_ledger(db: sqlite3.Connection, ledger: Ledger) -> None:
    db.execute("UPDATE ledger SET data = ?", (msgspec.json.encode(ledger),))


def is_damage(error: BaseException) -> bool:
    return isinstance(error, Corrupt) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turn a fault of the disk or of SQLite into a TryllError."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # our own mistake
    except FAULTS as error:
        raise unusable(path, error) from None


def unusable(path: Path, error: OSError | sqlite3.Error) -> TryllError:
    if is_damage(error):
        return Corrupt(path)
    cause = getattr(error, "strerror", None) or error
    locked = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
    cure = (
        "close the program that holds it"
        if locked
        else "give --journal a path in a writable folder with free space"
    )
    return TryllError(f"cannot use the journal {path}: {cause}; {cure}")


def set_aside(path: Path) -> Path:
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
    aside = beside(path, _SET_ASIDE + stamp)
    for suffix in ("", *_COMPANIONS):
        with suppress(FileNotFoundError):
            beside(path, suffix).rename(beside(aside, suffix))
    return aside


def set_aside_files(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{glob.escape(path.name)}{_SET_ASIDE}*"))


def scrub(db: sqlite3.Connection, path: Path) -> bool:
    """Take erased text out of every file. False while a reader still holds on to some."""
    for file in set_aside_files(path):
        destroy(file)
    if not truncate_wal(db):
        return False
    db.execute("VACUUM")
    return truncate_wal(db)


def wipe(path: Path) -> None:
    """Erase without needing any free space."""
    for file in (*set_aside_files(path), path, beside(path, "-wal")):
        destroy(file)


def truncate_wal(db: sqlite3.Connection) -> bool:
    """Never waits for a reader."""
    (patience,) = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute("PRAGMA busy_timeout = 0")
    try:
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience}")


def size_on_disk(path: Path) -> int:
    return _size(path) + wal_size(path)


def wal_size(path: Path) -> int:
    return _size(beside(path, "-wal"))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _successor(previous: Ledger | None) -> Ledger:
    if previous is None:
        return Ledger(id=uuid.uuid4().hex)
    ledger = replace(previous, id=previous.id or uuid.uuid4().hex, replaced=True)
    ledger.forget_events()
    return ledger
