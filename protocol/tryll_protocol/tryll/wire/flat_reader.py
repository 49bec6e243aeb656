"""A bounds-checked FlatBuffers reader that any schema can drive.

Tables with the same vtable have the same layout, so each distinct vtable is compiled once into
a plan that lifts all of a table's inline fields with one `struct` call. `struct` also checks
the upper bound of every read, and only a vtable's position can be negative.
"""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from tryll_protocol.errors import DecodeError
from tryll_protocol.text import spell_float
from tryll_protocol.tryll.schema.model import SCALARS, Field, Member, Schema, Table
from tryll_protocol.tryll.wire.message import MAX_DEPTH, UNDECODED, Payload, omitted, spell_f32

# Offsets may point at the same bytes many times over, so work is metered, in bytes of output.
_WORK_PER_BYTE = 8
_WORK_FLOOR = 256 * 1024
_WORK_PER_TABLE = 64
_MAX_PLANS = 256

_u32 = struct.Struct("<I").unpack_from
_i32 = struct.Struct("<i").unpack_from
_u16 = struct.Struct("<H").unpack_from
_root_vtable = struct.Struct("<4H").unpack_from

_Convert = Callable[[Any], Any]
_OUT_OF_BOUNDS = "an offset points outside the message"
_IMPOSSIBLE_VTABLE = "a vtable has an impossible size"
_TOO_MUCH_WORK = "its offsets fan out to far more data than the message holds"


class _TablePlan(NamedTuple):
    unpack: Callable[[bytes, int], tuple[Any, ...]]
    names: tuple[str, ...]
    """The key of each value that `unpack` gives."""
    template: Payload
    """Every key in schema order, with the defaults of absent scalars."""
    strings: tuple[tuple[str, int], ...]
    conversions: tuple[tuple[str, _Convert], ...]
    children: tuple[tuple[Field, int], ...]


class FlatReader:
    """Not for use by two threads at once."""

    def __init__(self, schema: Schema, *, errors: str = "replace") -> None:
        """`errors` is the `bytes.decode` handler for strings that are not UTF-8."""
        self._schema = schema
        self._errors = errors
        self._plans: dict[str, dict[bytes, _TablePlan]] = {}
        self._work = 0

    def read(self, data: bytes) -> tuple[str, Payload]:
        """The type and payload of a root `Message`."""
        self._work = _WORK_FLOOR + _WORK_PER_BYTE * len(data)
        ordinal, body = root_of(data)
        try:
            if known := self._schema.messages.get(ordinal):
                return known.name, self._table(known.table, data, body, 1)
            return f"Unknown{ordinal}", self._table("", data, body, 1)
        except (struct.error, IndexError):
            raise DecodeError(_OUT_OF_BOUNDS) from None

    def _table(self, name: str, data: bytes, at: int, depth: int) -> Payload:
        vtable = _vtable(data, at)
        try:
            plan = self._plans[name][vtable]
        except KeyError:
            plan = self._compile(self._schema.table(name), _slots(vtable))
            _remember(self._plans.setdefault(name, {}), vtable, plan)
        unpack, names, template, strings, conversions, children = plan
        payload = template.copy()
        payload.update(zip(names, unpack(data, at)))  # noqa: B905 (equal by construction)
        for key, offset in strings:
            start = at + offset + payload[key] + 4
            (length,) = _u32(data, start - 4)
            if data[start + length]:
                raise DecodeError("a string does not end where its length says")
            self._work -= length
            payload[key] = data[start : start + length].decode("utf-8", self._errors)
        for key, convert in conversions:
            payload[key] = convert(payload[key])
        for field, offset in children:
            self._child(payload, field, data, at + offset + payload[field.name], depth)
        return payload

    def _child(self, payload: Payload, field: Field, data: bytes, at: int, depth: int) -> None:
        if field.vector:
            payload[field.name] = self._vector(field, data, at, depth)
        elif field.kind == "table":
            payload[field.name] = self._nested(field.ref, data, at, depth)
        elif tag := payload[tag_key := f"{field.name}_type"]:
            member: Member | None = self._schema.unions[field.ref].get(tag)
            payload[tag_key] = member.name if member else tag
            payload[field.name] = self._nested(member.table if member else "", data, at, depth)
        else:
            del payload[tag_key], payload[field.name]

    def _nested(self, name: str, data: bytes, at: int, depth: int) -> Payload:
        if depth >= MAX_DEPTH:
            raise DecodeError(f"its tables are nested more than {MAX_DEPTH} deep")
        self._spend(_WORK_PER_TABLE)
        return self._table(name, data, at, depth + 1)

    def _vector(self, field: Field, data: bytes, at: int, depth: int) -> list[Any] | Payload:
        (count,) = _u32(data, at)
        code = SCALARS.get(field.kind, "I")
        start, size = at + 4, count * struct.calcsize(code)
        if start + size > len(data):
            raise DecodeError("a vector runs past the end of the message")
        if field.bulk and field.kind != "string":
            return omitted(count, size)
        self._spend(size)
        values = struct.unpack_from(f"<{count}{code}", data, start)
        if field.kind in SCALARS:
            convert = self._converter(field)
            return list(map(convert, values) if convert else values)
        places = [start + 4 * index + offset for index, offset in enumerate(values)]
        if field.kind == "table":
            return [self._nested(field.ref, data, place, depth) for place in places]
        if field.bulk:
            return omitted(count, sum(_string_length(data, place) for place in places))
        return [self._string(data, place) for place in places]

    def _string(self, data: bytes, at: int) -> str:
        length = _string_length(data, at)
        self._spend(length)
        return data[at + 4 : at + 4 + length].decode("utf-8", self._errors)

    def _spend(self, work: int) -> None:
        self._work -= work
        if self._work < 0:
            raise DecodeError(_TOO_MUCH_WORK)

    def _converter(self, field: Field) -> _Convert | None:
        if field.ref:
            members = self._schema.enums[field.ref]
            return lambda value: members.get(value, value)
        return {"f32": spell_f32, "f64": spell_float}.get(field.kind)

    def _compile(self, table: Table, slots: tuple[int, ...]) -> _TablePlan:
        self._spend(4 * _WORK_PER_TABLE + len(slots))
        offsets = dict(enumerate(slots))
        template: Payload = {}
        inline: list[tuple[int, str, str]] = []
        strings, conversions, children = [], [], []
        for field in table.fields:
            name, offset = field.name, offsets.get(field.slot, 0)
            if field.kind in SCALARS and not field.vector:
                template[name] = default_of(self._schema, field)
                if offset:
                    inline.append((offset, SCALARS[field.kind], name))
                    if convert := self._converter(field):
                        conversions.append((name, convert))
                continue
            tag_offset = offsets.get(field.slot - 1, 0)
            if not offset or (field.kind == "union" and not tag_offset):
                continue
            if field.kind == "union":
                template[f"{name}_type"] = None
                inline.append((tag_offset, "B", f"{name}_type"))
            template[name] = None
            inline.append((offset, "I", name))
            if field.kind == "string" and not field.vector:
                strings.append((name, offset))
            else:
                children.append((field, offset))
        if table.partial:
            template[UNDECODED] = True
        inline.sort()
        names = tuple(name for *_, name in inline)
        unpack = _inline_layout(inline).unpack_from
        return _TablePlan(
            unpack, names, template, tuple(strings), tuple(conversions), tuple(children)
        )


def root_of(data: bytes) -> tuple[int, int]:
    """The ordinal of a root `Message`, and where its body is."""
    try:
        (at,) = _u32(data)
        vtable = at - _i32(data, at)[0]
        if vtable < 0:
            raise DecodeError(_OUT_OF_BOUNDS)
        size, _, tag, body = _root_vtable(data, vtable)
        if size % 2 or vtable + size > len(data):
            raise DecodeError(_IMPOSSIBLE_VTABLE)
        if size < 8 or not (tag and body and (ordinal := data[at + tag])):
            raise DecodeError("it has no body")
        return ordinal, at + body + _u32(data, at + body)[0]
    except (struct.error, IndexError):
        raise DecodeError(_OUT_OF_BOUNDS) from None


def field_places(data: bytes, table: int) -> tuple[dict[int, int], int]:
    """For a table that has been read: where each of its fields is, by slot, and where it ends."""
    vtable = _vtable(data, table)
    places = {slot: table + offset for slot, offset in enumerate(_slots(vtable)) if offset}
    return places, table + _u16(vtable, 2)[0]


def default_of(schema: Schema, field: Field) -> Any:
    """How the log shows a scalar that is absent on the wire."""
    if field.default is None:
        return None
    if field.ref:
        return schema.enums[field.ref].get(int(field.default), field.default)
    if field.kind == "f32":
        return spell_f32(float(field.default))
    if field.kind == "f64":
        return spell_float(float(field.default))
    return bool(field.default) if field.kind == "bool" else field.default


def _vtable(data: bytes, table: int) -> bytes:
    start = table - _i32(data, table)[0]
    if start < 0:
        raise DecodeError(_OUT_OF_BOUNDS)
    return data[start : start + _u16(data, start)[0]]


def _slots(vtable: bytes) -> tuple[int, ...]:
    if len(vtable) < 4 or len(vtable) % 2 or _u16(vtable)[0] != len(vtable):
        raise DecodeError(_IMPOSSIBLE_VTABLE)
    return struct.unpack_from(f"<{len(vtable) // 2 - 2}H", vtable, 4)


def _inline_layout(fields: list[tuple[int, str, str]]) -> struct.Struct:
    layout, end = "<4x", 4
    for offset, code, _ in fields:
        if offset < end:
            raise DecodeError("two fields of a table overlap")
        layout += f"{offset - end}x{code}"
        end = offset + struct.calcsize(f"<{code}")
    return struct.Struct(layout)


def _string_length(data: bytes, at: int) -> int:
    length: int = _u32(data, at)[0]
    if data[at + 4 + length]:
        raise DecodeError("a string does not end where its length says")
    return length


def _remember(cache: dict[bytes, Any], vtable: bytes, value: Any) -> Any:
    """The cache is a plain dict, since it is asked once for each table that is read."""
    if len(cache) >= _MAX_PLANS:
        cache.clear()
    cache[vtable] = value
    return value
