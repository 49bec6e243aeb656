"""From an older format to this one: for good by the writer, and in appearance only by a reader."""

import sqlite3

from tryll_capture.journal.format.tables import ADDED_COLUMNS, ADDED_INDEXES, ADDED_TABLES, VERSION


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def add_what_is_new(db: sqlite3.Connection) -> None:
    """Within the caller's transaction. No row is rewritten."""
    for table in ADDED_COLUMNS:
        for name, default in _missing_columns(db, table).items():
            db.execute(f"ALTER TABLE {table} ADD COLUMN {name} DEFAULT {default}")
    for table, definition in ADDED_TABLES.items():
        db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({definition})")
    for index, definition in ADDED_INDEXES.items():
        db.execute(f"CREATE INDEX IF NOT EXISTS {index} ON {definition}")
    db.execute(f"PRAGMA user_version = {VERSION}")


def show_as_current(db: sqlite3.Connection) -> None:
    """Temporary names hide the file's own, for this connection alone."""
    db.execute("PRAGMA temp_store = MEMORY")
    for table in ADDED_COLUMNS:
        missing = _missing_columns(db, table)
        if missing:
            added = ", ".join(f"{default} AS {name}" for name, default in missing.items())
            db.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {added} FROM main.{table}")
    for table, definition in ADDED_TABLES.items():
        if not _columns(db, table):
            db.execute(f"CREATE TEMP TABLE {table} ({definition})")


def _missing_columns(db: sqlite3.Connection, table: str) -> dict[str, str]:
    present = _columns(db, table)
    return {name: default for name, default in ADDED_COLUMNS[table].items() if name not in present}


def _columns(db: sqlite3.Connection, table: str) -> set[str]:
    return {
        name for (name,) in db.execute("SELECT name FROM pragma_table_info(?, 'main')", (table,))
    }
