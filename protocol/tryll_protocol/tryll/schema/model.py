"""What a schema is. Every part is plain data, so a journal can keep it."""

from typing import Literal

from msgspec import Struct

Direction = Literal["out", "in"]
"""`out` is from the game to the server."""

Merge = Literal["concat", "sum", "last"]

SCALARS = {
    "bool": "?",
    "i8": "b",
    "u8": "B",
    "i16": "h",
    "u16": "H",
    "i32": "i",
    "u32": "I",
    "i64": "q",
    "u64": "Q",
    "f32": "f",
    "f64": "d",
}
"""Each scalar kind, with its `struct` code."""


class Field(Struct, frozen=True, omit_defaults=True):
    name: str
    slot: int
    """For a union, the slot of the value. Its tag is in the slot before."""
    kind: str
    """A key of SCALARS, or `string`, `table` or `union`. For a vector, that of its items."""
    ref: str = ""
    """The table or union that it holds, or the enum that names a scalar's values."""
    vector: bool = False
    default: int | float | None = 0
    """None marks an optional scalar. A bool's or an enum's default is its number."""
    required: bool = False
    bulk: bool = False
    """A vector that the log gives by its size alone."""


class Table(Struct, frozen=True, omit_defaults=True):
    fields: tuple[Field, ...] = ()
    """In schema order."""
    partial: bool = False
    """It has further fields whose layout is unknown."""


class Member(Struct, frozen=True):
    """One alternative of a union."""

    name: str
    table: str


class MessageType(Struct, frozen=True, omit_defaults=True):
    name: str
    table: str
    direction: Direction | None = None
    """None when only the wire can tell."""
    merge: Merge | None = None


class Schema(Struct, frozen=True, omit_defaults=True):
    messages: dict[int, MessageType]
    """By ordinal in the root table's union."""
    tables: dict[str, Table]
    enums: dict[str, dict[int, str]]
    unions: dict[str, dict[int, Member]]
    """Without NONE."""
    version: int = 0
    """The protocol number, or 0 when the schema names none."""
    fingerprint: str = ""

    def fits(self, server_protocol: int) -> bool:
        """False only when both versions are known and differ."""
        return not (self.version and server_protocol) or self.version == server_protocol

    def table(self, name: str) -> Table:
        return self.tables.get(name, UNKNOWN_TABLE)


UNKNOWN_TABLE = Table(partial=True)
