"""Which table each salvaged row belongs to, and the names of its values.

The pointer map leads from a leaf to the root of its tree, and the file's own schema names that
root. Damage may have taken either, or changed it. So a page is believed to be that table's only if
some of its rows fit the table's columns. Failing that, it goes to the table that most of them fit.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from tryll_capture.journal.format import store
from tryll_capture.journal.rebuild.salvage import PageRow, Pages, Value

NamedRow = dict[str, Value]

_SCHEMA_ROOT = 1
_SCHEMA_COLUMNS = ("type", "name", "tbl_name", "rootpage", "sql")
_STORED_AS = {"INTEGER": (int,), "REAL": (int, float), "TEXT": (str,), "BLOB": (bytes,)}


class _Column(NamedTuple):
    name: str
    type: str
    is_required: bool
    has_default: bool
    is_row_id: bool

    def admits(self, value: Value) -> bool:
        if self.is_row_id:  # SQLite keeps it apart, and leaves its column empty
            return value is None
        if value is None:
            return not self.is_required
        return isinstance(value, _STORED_AS.get(self.type, object))


class _SqlTable(NamedTuple):
    name: str
    columns: list[_Column]

    def fitting(self, rows: list[PageRow]) -> list[NamedRow]:
        return [self._named(row) for row in rows if self._fits(row)]

    def _fits(self, row: PageRow) -> bool:
        """A row of an older format lacks the columns that were added since."""
        lacking = self.columns[len(row.values) :]
        if len(row.values) > len(self.columns) or not all(each.has_default for each in lacking):
            return False
        return all(map(_Column.admits, self.columns, row.values))

    def _named(self, row: PageRow) -> NamedRow:
        pairs = zip(self.columns, row.values, strict=False)
        return {column.name: row.id if column.is_row_id else value for column, value in pairs}


def salvaged_rows(pages: Pages) -> Iterator[tuple[str, NamedRow]]:
    """Each whole row that is left, with the name of its table."""
    tables, names = _journal_tables(), _names_by_root(pages)
    for number in range(_SCHEMA_ROOT + 1, pages.count + 1):
        rows = list(pages.rows(number))
        if not rows:
            continue
        owner = names.get(pages.root_of(number))
        if owner is not None and owner not in tables:
            continue  # somebody added a table of their own, whose rows may well look like ours
        if owner is None or not tables[owner].fitting(rows):
            owner = max(tables, key=lambda name: len(tables[name].fitting(rows)))
        for row in tables[owner].fitting(rows):
            yield owner, row


def _names_by_root(pages: Pages) -> dict[int, str]:
    names = {}
    for number in range(_SCHEMA_ROOT, pages.count + 1):
        for row in pages.rows(number) if pages.root_of(number) == _SCHEMA_ROOT else ():
            match dict(zip(_SCHEMA_COLUMNS, row.values, strict=False)):
                # Only a name that is spelt twice alike is believed.
                case {"name": str(name), "tbl_name": table, "rootpage": int(root)} if name == table:
                    names[root] = name
    return names


def _journal_tables() -> dict[str, _SqlTable]:
    """As this version declares them. Each format has only added to the one before."""
    query = """
        SELECT tables.name, columns.name, columns.type, columns."notnull",
            columns.dflt_value IS NOT NULL, columns.pk AND columns.type = 'INTEGER'
        FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table' ORDER BY tables.rowid, columns.cid"""
    tables: dict[str, _SqlTable] = {}
    with closing(store.scratch_database()) as db:
        for name, *column in db.execute(query):
            tables.setdefault(name, _SqlTable(name, [])).columns.append(_Column(*column))
    return tables
