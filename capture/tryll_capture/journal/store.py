"""The journal's files: making, recognising, setting aside and scrubbing them."""

import glob
import sqlite3
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tryll_capture.journal.tables import APPLICATION_ID, DEFINITION, VERSION, Ledger
from tryll_capture.system.files import create_private, restrict
from tryll_protocol.errors import FormatError, TryllError

FAULTS = (OSError, sqlite3.DatabaseError)
"""What `unusable` can explain."""
UNCLEAN = "the last run did not end cleanly, so its final moments may be missing"

_COMPANIONS = ("-wal", "-shm")
_SET_ASIDE = ".corrupt-"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Corrupt(FormatError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is corrupt; the next `tryll-capture run` sets it aside and starts afresh"
        )


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def is_part_of(journal: Path, file: Path) -> bool:
    suffixes = ("", *_COMPANIONS, ".daemon", ".lock", ".writer.lock", ".otlp", ".viewer")
    return file.resolve() in {beside(journal.resolve(), suffix) for suffix in suffixes}


def exists(path: Path) -> bool:
    """Whether there is a journal to open. Raises FormatError if something else is there."""
    if path.is_dir():
        raise FormatError(
            f"{path} is a folder; give --journal a file, such as {path / 'journal.db'}"
        )
    if not path.is_file() or not path.stat().st_size:
        return False
    # Closing a writable connection would checkpoint, and a read-only one would leave a WAL.
    mode = "ro" if beside(path, "-wal").exists() else "rw"
    try:
        with closing(connect(path, mode)) as db:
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
        raise FormatError(f"{path} is not a tryll-capture journal; give --journal another path")
    if version > VERSION:
        raise FormatError(
            f"{path} is format {version} and this version reads up to {VERSION};"
            " upgrade tryll-capture"
        )
    return bool(tables)


def connect(path: Path, mode: str = "rw", patience_s: float = 2.0) -> sqlite3.Connection:
    # Not `as_uri` alone: SQLite takes a network path's server for an authority, and refuses it.
    uri = "file://" + path.absolute().as_uri().removeprefix("file:").replace("///", "/", 1)
    return sqlite3.connect(
        f"{uri}?mode={mode}", patience_s, uri=True, isolation_level=None, check_same_thread=False
    )


def open_to_write(
    path: Path, heir: Ledger | None = None, patience_s: float = 0.5
) -> sqlite3.Connection:
    """Make the journal if need be, with the state and numbering of `heir` if it replaces one."""
    is_new = not exists(path)
    with suppress(FileExistsError):
        create_private(path).close()
    db = connect(path, patience_s=patience_s)
    try:
        if is_new:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            create_tables(db, _successor(heir))
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        read_ledger(db, path)
    except BaseException:
        db.close()
        raise
    for suffix in _COMPANIONS:
        restrict(beside(path, suffix))
    return db


def create_tables(db: sqlite3.Connection, ledger: Ledger) -> None:
    stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
    db.executescript(f"BEGIN; {stamp} {DEFINITION}")
    db.execute("INSERT INTO ledger VALUES (?)", (msgspec.json.encode(ledger),))
    db.execute("COMMIT")


def prepare(path: Path) -> tuple[Ledger, Path | None]:
    """Check the whole journal before a run. Gives its ledger, and where a corrupt one went."""
    known = None
    try:
        with closing(open_to_write(path)) as db:
            known = read_ledger(db, path)
            if db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                return known, None
    except (Corrupt, sqlite3.DatabaseError) as error:
        if not is_damage(error):
            raise
    aside = set_aside(path)
    with closing(open_to_write(path, known or Ledger())) as db:
        return read_ledger(db, path), aside


def read_ledger(db: sqlite3.Connection, path: Path) -> Ledger:
    try:
        return msgspec.json.decode(db.execute("SELECT data FROM ledger").fetchone()[0], type=Ledger)
    except (msgspec.DecodeError, TypeError):
        raise Corrupt(path) from None


def write_ledger(db: sqlite3.Connection, ledger: Ledger) -> None:
    db.execute("UPDATE ledger SET data = ?", (msgspec.json.encode(ledger),))


def is_damage(error: BaseException) -> bool:
    return isinstance(error, Corrupt) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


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
        file.unlink(missing_ok=True)
    if not truncate_wal(db):
        return False
    db.execute("VACUUM")
    return truncate_wal(db)


def truncate_wal(db: sqlite3.Connection) -> bool:
    """Never waits for a reader."""
    (patience,) = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute("PRAGMA busy_timeout = 0")
    try:
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience}")


def size_on_disk(path: Path) -> int:
    size = 0
    for file in (path, beside(path, "-wal")):
        with suppress(OSError):
            size += file.stat().st_size
    return size


def _successor(heir: Ledger | None) -> Ledger:
    if heir is None:
        return Ledger(id=uuid.uuid4().hex)
    emptied = replace(heir, events=0, turns=0, session_events=0, metadata_events=0)
    return replace(emptied, id=heir.id or uuid.uuid4().hex, replaced=True)
