"""The schema in a `.bfbs`, which is a FlatBuffer laid out by FlatBuffers' `reflection.fbs`."""

import struct
from functools import partial
from typing import Any

from flatbuffers import number_types
from flatbuffers.table import Table as RawTable
from msgspec.structs import replace

from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.schema.declarations import (
    NOT_A_TABLE,
    STRUCT,
    UNION_VECTOR,
    WIDE_OFFSET,
    Declaration,
    Declarations,
    Enum,
    Union,
    link,
    unsupported,
)
from tryll_protocol.tryll.schema.model import SCALARS, Field, Member, Schema, Table
from tryll_protocol.tryll.schema.source_text import attempt

# reflection.BaseType. The second is a union's tag.
_KINDS = ("", "u8", *SCALARS, "string", "vector", "table", "union", "array", "vector64")

# The slots that we read, by reflection table.
_NAME = 0
_OBJECTS, _ENUMS, _ROOT_TABLE = 0, 1, 4
_FIELDS, _IS_STRUCT = 1, 2
_VALUES, _IS_UNION, _UNDERLYING_TYPE = 1, 2, 3
_VALUE, _UNION_TYPE = 1, 3
_BASE_TYPE, _ELEMENT, _INDEX = 0, 1, 2
_TYPE, _ID, _DEFAULT_INTEGER, _DEFAULT_REAL = 1, 2, 4, 5
_DEPRECATED, _REQUIRED, _OPTIONAL, _OFFSET64 = 6, 7, 11, 13


def read_bfbs(data: bytes, file: str) -> Schema:
    """Raises FormatError."""
    # `flatc --size-prefixed` puts a length first.
    start = next((at for at in (0, 4) if data[at + 4 : at + 8] == b"BFBS"), None)
    if start is None:
        raise FormatError(f"{file}: it is not a binary schema; make one with `flatc -b --schema`")
    try:
        declared = _Reflection(_FlatTable(data, start)).declarations(file)
    except (struct.error, LookupError, TypeError, ValueError):
        raise FormatError(
            f"{file}: it is damaged or cut short; make it again with `flatc -b --schema`"
        ) from None
    return link({file: declared}, file)


class _FlatTable:
    """The table that the offset at `pointer` leads to."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._raw = RawTable(data, pointer + struct.unpack_from("<I", data, pointer)[0])

    def has(self, slot: int) -> bool:
        return bool(self._raw.Offset(4 + 2 * slot))

    def number(self, slot: int, kind: str = "Uint8", default: int = 0) -> Any:
        return self._raw.GetSlot(4 + 2 * slot, default, getattr(number_types, f"{kind}Flags"))

    def table(self, slot: int) -> "_FlatTable":
        return _FlatTable(self._data, self._raw.Pos + self._offset(slot))

    def tables(self, slot: int) -> "list[_FlatTable]":
        start, count = self._raw.Vector(self._offset(slot)), self._raw.VectorLen(self._offset(slot))
        return [_FlatTable(self._data, start + 4 * index) for index in range(count)]

    @property
    def name(self) -> str:
        name: str = self._raw.String(self._raw.Pos + self._offset(_NAME)).decode("ascii")
        if not name.replace(".", "_").isidentifier():
            raise ValueError(name)
        return name

    def _offset(self, slot: int) -> int:
        if not self.has(slot):
            raise LookupError(slot)
        return int(self._raw.Offset(4 + 2 * slot))


class _Reflection:
    def __init__(self, root: _FlatTable) -> None:
        self._objects = root.tables(_OBJECTS)
        self._enums = root.tables(_ENUMS)
        self._root = root.table(_ROOT_TABLE).name if root.has(_ROOT_TABLE) else ""

    def declarations(self, file: str) -> Declarations:
        return {
            node.name: Declaration(file, attempt(partial(read, node)), node.name == self._root)
            for nodes, read in ((self._objects, self._table), (self._enums, self._enum))
            for node in nodes
        }

    def _table(self, node: _FlatTable) -> Table:
        if node.number(_IS_STRUCT):
            raise unsupported(node.name, STRUCT)
        live = (field for field in node.tables(_FIELDS) if not field.number(_DEPRECATED))
        return Table(tuple(self._field(field, f"{node.name}.{field.name}") for field in live))

    def _field(self, node: _FlatTable, name: str) -> Field:
        type_ = node.table(_TYPE)
        base = _KINDS[type_.number(_BASE_TYPE)]
        kind = _KINDS[type_.number(_ELEMENT)] if base == "vector" else base
        index = type_.number(_INDEX, "Int32", -1)
        if base == "vector64" or node.number(_OFFSET64):
            raise unsupported(name, WIDE_OFFSET)
        if (base, kind) == ("vector", "union"):
            raise unsupported(name, UNION_VECTOR)
        if kind == "table" and self._objects[index].number(_IS_STRUCT):
            raise unsupported(name, STRUCT)
        if kind not in (*SCALARS, "string", "table", "union"):
            raise ValueError(kind)
        ref = "" if index < 0 else (self._objects if kind == "table" else self._enums)[index].name
        field = Field(node.name, node.number(_ID, "Uint16"), kind, ref, base == "vector")
        if field.vector or kind not in SCALARS:
            return replace(field, required=bool(node.number(_REQUIRED)))
        return replace(field, default=_default(node, kind))

    def _enum(self, node: _FlatTable) -> Enum | Union:
        kind = _KINDS[node.table(_UNDERLYING_TYPE).number(_BASE_TYPE)]
        if kind not in SCALARS:
            raise ValueError(kind)
        values = {_integer(value, _VALUE, kind): value for value in node.tables(_VALUES)}
        if not node.number(_IS_UNION):
            return Enum(kind, {number: value.name for number, value in values.items()})
        return Union({tag: self._member(node, value) for tag, value in values.items() if tag})

    def _member(self, union: _FlatTable, value: _FlatTable) -> Member:
        type_ = value.table(_UNION_TYPE)
        if _KINDS[type_.number(_BASE_TYPE)] != "table":
            raise unsupported(f"{union.name}.{value.name}", NOT_A_TABLE)
        return Member(value.name, self._objects[type_.number(_INDEX, "Int32", -1)].name)


def _default(field: _FlatTable, kind: str) -> int | float | None:
    if field.number(_OPTIONAL):
        return None
    if kind in ("f32", "f64"):
        return float(field.number(_DEFAULT_REAL, "Float64"))
    return _integer(field, _DEFAULT_INTEGER, kind)


def _integer(node: _FlatTable, slot: int, kind: str) -> int:
    return int(node.number(slot, "Uint64" if kind == "u64" else "Int64"))
