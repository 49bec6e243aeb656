"""From format 1 to format 2: for good by the writer, and in appearance only by a reader."""

import sqlite3

from tryll_capture.journal.format.tables import ADDED_COLUMNS, ADDED_INDEXES, ADDED_TABLES, VERSION


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def add_format_2(db: sqlite3.Connection) -> None:
    """Within the caller's transaction. No row is rewritten."""
    for table, columns in ADDED_COLUMNS.items():
        for name, default in columns.items():
            db.execute(f"ALTER TABLE {table} ADD COLUMN {name} DEFAULT {default}")
    for table, definition in ADDED_TABLES.items():
        db.execute(f"CREATE TABLE {table} ({definition})")
    for index, definition in ADDED_INDEXES.items():
        db.execute(f"CREATE INDEX {index} ON {definition}")
    db.execute(f"PRAGMA user_version = {VERSION}")


def show_as_format_2(db: sqlite3.Connection) -> None:
    """Temporary names hide the file's own, for this connection alone."""
    db.execute("PRAGMA temp_store = MEMORY")
    for table, columns in ADDED_COLUMNS.items():
        added = ", ".join(f"{default} AS {name}" for name, default in columns.items())
        db.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {added} FROM main.{table}")
    for table, definition in ADDED_TABLES.items():
        db.execute(f"CREATE TEMP TABLE {table} ({definition})")
