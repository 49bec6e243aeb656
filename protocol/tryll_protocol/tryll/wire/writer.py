"""Payloads, as the log shows them, back to FlatBuffers. Omitted bytes come back as zeros."""

import base64
import struct
from typing import Any

import flatbuffers
import msgspec

from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.schema.model import SCALARS, Field, Schema
from tryll_protocol.tryll.wire.message import Payload, is_omitted

_BUILDER_TYPES = {
    kind: "Bool" if kind == "bool" else {"i": "Int", "u": "Uint", "f": "Float"}[kind[0]] + kind[1:]
    for kind in SCALARS
}


class Encoder:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._types = {message.name: (n, message.table) for n, message in schema.messages.items()}

    def encode(self, name: str, payload: Payload) -> bytes:
        """The FlatBuffers form, unframed. Keys that the schema lacks are left out."""
        if name not in self._types:
            raise FormatError(f"the schema has no message named {name}")
        ordinal, table = self._types[name]
        builder = flatbuffers.Builder(256)
        try:
            body = self._table(builder, table, payload)
        except (TypeError, ValueError, AttributeError, OverflowError, struct.error) as error:
            raise FormatError(f"{name} does not fit its layout: {error}") from None
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(1, body, 0)
        builder.PrependUint8Slot(0, ordinal, 0)
        builder.Finish(builder.EndObject())
        return bytes(builder.Output())

    def _table(self, builder: Any, name: str, payload: Payload) -> int:
        fields = self._schema.table(name).fields
        slots = [slot for field in fields for slot in self._slots(builder, field, payload)]
        builder.StartObject(max((field.slot for field in fields), default=-1) + 1)
        for slot, kind, value, default in slots:
            getattr(builder, f"Prepend{kind}Slot")(slot, value, default)
        return int(builder.EndObject())

    def _slots(self, builder: Any, field: Field, payload: Payload) -> list[tuple[Any, ...]]:
        """Write what `field` points to, and say what goes into its slots."""
        value = payload.get(field.name)
        if value is None and field.required:
            value = [] if field.vector else "" if field.kind == "string" else {}
        if value is None:
            return []
        if field.vector:
            return [(field.slot, "UOffsetTRelative", self._vector(builder, field, value), 0)]
        if field.kind in SCALARS:
            number = self._number(field, value)
            return [(field.slot, _BUILDER_TYPES[field.kind], number, field.default)]
        if field.kind != "union":
            return [(field.slot, "UOffsetTRelative", self._object(builder, field, value), 0)]
        tag = payload.get(f"{field.name}_type")
        for number, member in self._schema.unions[field.ref].items():
            if tag in (number, member.name):
                table = self._table(builder, member.table, value)
                return [
                    (field.slot, "UOffsetTRelative", table, 0),
                    (field.slot - 1, "Uint8", number, 0),
                ]
        return []

    def _object(self, builder: Any, field: Field, value: Any) -> int:
        if field.kind == "table":
            return self._table(builder, field.ref, value)
        # The log inlines `debug_info`, which travels as a string.
        text = value if isinstance(value, str | bytes) else msgspec.json.encode(value)
        return int(builder.CreateString(text))

    def _vector(self, builder: Any, field: Field, value: Any) -> int:
        if is_omitted(value):
            value = bytes(value["count"]) if field.kind == "u8" else []
        if isinstance(value, str):
            value = base64.b64decode(value)
        if isinstance(value, bytes):
            return int(builder.CreateByteVector(value))
        if field.kind in SCALARS:
            items = [self._number(field, item) for item in value]
            prepend = getattr(builder, f"Prepend{_BUILDER_TYPES[field.kind]}")
        else:
            items = [self._object(builder, field, item) for item in value]
            prepend = builder.PrependUOffsetTRelative
        width = struct.calcsize(SCALARS.get(field.kind, "I"))
        builder.StartVector(width, len(items), width)
        for item in reversed(items):
            prepend(item)
        return int(builder.EndVector())

    def _number(self, field: Field, value: Any) -> Any:
        if field.kind in ("f32", "f64"):
            return float(value)
        if field.ref and isinstance(value, str):
            for number, name in self._schema.enums[field.ref].items():
                if name == value:
                    return number
            raise ValueError(f"{field.ref} has no member {value!r}")
        return value
