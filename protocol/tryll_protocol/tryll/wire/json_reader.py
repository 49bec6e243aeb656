"""The text form of a message: `{"type": "AnswerText", "payload": {...}}`.

Text names its own fields, so those that the schema lacks are kept, wherever they stand.
"""

import base64
import re
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec

from tryll_protocol.errors import DecodeError
from tryll_protocol.text import parse_json, spell_float
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.core import CORE_MARKS
from tryll_protocol.tryll.schema.model import SCALARS, Direction, Field, Schema
from tryll_protocol.tryll.wire.flat_reader import default_of
from tryll_protocol.tryll.wire.json_tokens import TokenReader
from tryll_protocol.tryll.wire.media import MediaFilter
from tryll_protocol.tryll.wire.message import (
    UNDECODED,
    Message,
    Payload,
    is_omitted,
    omitted,
    spell_f32,
    whole_number,
)

MAX_TYPE_NAME = 128

_Read = Callable[[Any], Any]
_ABSENT = object()
_BOM = b"\xef\xbb\xbf"
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"')
_BESIDE = "beside_payload"


def is_json(data: bytes) -> bool:
    """For a binary message. As FlatBuffers, such a start would point far outside it."""
    return _JSON_START.match(data) is not None


def bare_json(data: bytes) -> bytes:
    """Without the byte order mark or the C string's terminator that some engines send."""
    return data.removeprefix(_BOM).rstrip(b"\0")


class JsonReader:
    """Gives a text message the very payload that its binary twin would have."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._tables = {message.name: message.table for message in schema.messages.values()}
        self._plan = cache(self._compile)
        self._media = MediaFilter()
        self._read_token = TokenReader(schema).read

    def read(self, data: bytes) -> Message:
        """Its direction is the one that the sender claims."""
        token = self._read_token(data)
        if token is not None:
            return Message(names.ANSWER_TEXT, "in", token)
        self._media.found = False
        name, payload, direction = _envelope(data)
        try:
            if name in self._tables:
                payload = self._table(self._tables[name], payload)
            else:
                payload = self._media.value(payload)
            if UNDECODED in payload or name not in self._tables:
                _omit_bulk(name, payload)
        except DecodeError as error:
            raise DecodeError(f"{name}{error}") from None
        return Message(name, direction, payload, self._media.found)

    def _table(self, name: str, given: Any) -> Payload:
        if not isinstance(given, dict):
            raise DecodeError(" must be an object")
        payload = {}
        for field, read, default in self._plan(name):
            value = given.get(field.name)
            try:
                if value is None:
                    if default is not _ABSENT:
                        payload[field.name] = default
                elif field.kind == "union":
                    payload.update(self._union(field, given.get(f"{field.name}_type"), value))
                else:
                    payload[field.name] = read(value)
            except DecodeError as error:
                raise DecodeError(f".{field.name}{error}") from None
        table = self._schema.table(name)
        if not given.keys() <= payload.keys():
            known = {field.name for field in table.fields}
            known |= {f"{field.name}_type" for field in table.fields if field.kind == "union"}
            payload |= self._media.value({key: given[key] for key in given if key not in known})
        if table.partial:
            payload[UNDECODED] = True
        return payload

    def _union(self, field: Field, tag: Any, value: Any) -> Payload:
        if tag in (None, 0, "NONE"):
            return {}
        for number, member in self._schema.unions[field.ref].items():
            if tag in (number, member.name):
                table = self._table(member.table, value)
                return {f"{field.name}_type": member.name, field.name: table}
        if not isinstance(tag, int | str):
            raise DecodeError("_type must be a name or a number")
        return {f"{field.name}_type": tag, field.name: self._table("", value)}

    def _compile(self, name: str) -> list[tuple[Field, _Read, Any]]:
        return [
            (field, partial(self._vector, field), _ABSENT)
            if field.vector
            else (field, self._item_reader(field), self._default(field))
            for field in self._schema.table(name).fields
        ]

    def _default(self, field: Field) -> Any:
        return default_of(self._schema, field) if field.kind in SCALARS else _ABSENT

    def _item_reader(self, field: Field) -> _Read:
        if field.kind == "string":
            read = _json_text if field.name == "debug_info" else _string
            return lambda value: self._media.text(read(value))
        if field.kind not in SCALARS:
            return partial(self._table, field.ref)
        if field.ref:
            return partial(_enum, self._schema.enums[field.ref])
        if field.kind in ("f32", "f64"):
            return partial(_float, spell_f32 if field.kind == "f32" else spell_float)
        if field.kind == "bool":
            return _bool
        bits = int(field.kind[1:])
        lowest = -(2 ** (bits - 1)) if field.kind[0] == "i" else 0
        return partial(_integer, lowest, lowest + 2**bits - 1)

    def _vector(self, field: Field, value: Any) -> Any:
        if field.bulk and is_omitted(value):
            return omitted(value["count"], value["bytes"])
        if isinstance(value, str) and field.kind in ("u8", "i8"):
            value = memoryview(_base64(value)).cast("B" if field.kind == "u8" else "b")
        elif not isinstance(value, list):
            raise DecodeError(" must be an array")
        if field.bulk and field.kind != "string":
            return omitted(len(value), len(value) * struct.calcsize(SCALARS.get(field.kind, "I")))
        items = list(map(self._item_reader(field), value))
        return _size_of(items) if field.bulk else items


def _envelope(data: bytes) -> tuple[str, Payload, Direction]:
    try:
        document = parse_json(bare_json(data), allow_nan=True)
    except ValueError as error:
        raise DecodeError(f"it is not JSON: {error}") from None
    match document:
        case {"type": str(name)} if 0 < len(name) <= MAX_TYPE_NAME:
            del document["type"]
            payload, direction = document.pop("payload", None), document.pop("dir", "in")
        case _:
            raise DecodeError(f'it needs a "type" of 1 to {MAX_TYPE_NAME} characters')
    if not isinstance(payload, dict | None):
        raise DecodeError('its "payload" must be an object')
    if direction not in ("in", "out"):
        raise DecodeError('its "dir" must be "in" or "out"')
    payload = payload or {}
    if document:  # fields beside the payload
        clashing = {key: value for key, value in document.items() if key in payload}
        payload = document | payload | ({_BESIDE: clashing} if clashing else {})
    return name, payload, direction


def _omit_bulk(name: str, payload: Payload) -> None:
    """Apply the bulk marks by name, where there is no layout to carry them."""
    paths = [path.split(".")[1:] for path in CORE_MARKS.bulk if path.startswith(f"{name}.")]
    for *parents, key in paths:
        table: Any = payload
        for parent in parents:
            table = table.get(parent) if isinstance(table, dict) else None
        value = table.get(key) if isinstance(table, dict) else None
        if isinstance(value, list):
            table[key] = _size_of(value)


def _size_of(items: list[Any]) -> Payload:
    sizes = (len(item.encode()) if isinstance(item, str) else 4 for item in items)
    return omitted(len(items), sum(sizes))


def _base64(text: str) -> bytes:
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise DecodeError(" must be base64") from None


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise DecodeError(" must be a string")
    return value


def _json_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _bool(value: Any) -> bool:
    if value not in (True, False):
        raise DecodeError(" must be true or false")
    return bool(value)


def _integer(lowest: int, highest: int, value: Any) -> int:
    number = whole_number(value)
    if number is None or not lowest <= number <= highest:
        raise DecodeError(f" must be a whole number from {lowest} to {highest}")
    return number


def _float(spell: _Read, value: Any) -> Any:
    try:
        if type(value) in (int, float) or value in ("NaN", "Infinity", "-Infinity"):
            return spell(float(value))
    except OverflowError:
        pass
    raise DecodeError(" must be a number")


def _enum(members: dict[int, str], value: Any) -> str | int:
    number = whole_number(value)
    if number is not None:
        return members.get(number, number)
    if not isinstance(value, str) or value not in members.values():
        raise DecodeError(f" must be a number or one of {', '.join(members.values())}")
    return value
