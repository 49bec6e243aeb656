"""The one change that we ever make to traffic: `enable_diagnostics` in a CreateAgentRequest.

A table cannot be copied or grown without its layout, because any four of its bytes may be an
offset. But its fields lie wherever its vtable says, up to 64 KiB after its start. So the
request gets a new start and a new vtable, in front of the old message:

    root offset | vtable, Message | vtable, CreateAgentRequest, true | the old message, untouched

Every other slot of the two new vtables points at the old field, in its old place.
"""

import struct

import msgspec

from tryll_protocol.errors import DecodeError
from tryll_protocol.text import parse_json
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.flat_reader import FlatReader, field_places, root_of
from tryll_protocol.tryll.wire.framing import MAX_FRAME
from tryll_protocol.tryll.wire.json_reader import bare_json, is_json

REQUEST = names.CREATE_AGENT_REQUEST
FLAG = "enable_diagnostics"

_BODY_SLOT = 1
_ALIGNMENT = 32
"""The most that `force_align` can ask for. The old message moves by a multiple of it."""

_members = msgspec.json.Decoder(dict[str, msgspec.Raw] | None).decode


def force_diagnostics(body: bytes, text: bool, schema: Schema) -> bytes:
    """`body` itself, unless it is a CreateAgentRequest without diagnostics.

    Raises DecodeError for such a request that has to go as it is.
    """
    forced = _force_text(body) if text or is_json(body) else _force_binary(body, schema)
    if forced is not body and len(forced) > MAX_FRAME:
        raise DecodeError(f"with diagnostics it would pass the limit of {MAX_FRAME:,} bytes")
    return forced


def _force_text(body: bytes) -> bytes:
    """Text names its fields, so no schema is needed. Other values keep their spelling."""
    if REQUEST.encode() not in body:
        return body
    bare = bare_json(body)
    try:
        message = parse_json(bare, allow_nan=True)
        if message["type"] != REQUEST or (message.get("payload") or {}).get(FLAG):
            return body
    except (ValueError, LookupError, TypeError, AttributeError):
        return body
    try:
        envelope = _members(bare) or {}
        payload = _members(envelope.get("payload", b"null")) or {}
    except (ValueError, RecursionError):
        raise DecodeError("it is not strict JSON, so it cannot be copied exactly") from None
    forced = msgspec.json.encode({**envelope, "payload": {**payload, FLAG: True}})
    return body.replace(bare, forced, 1)


def _force_binary(body: bytes, schema: Schema) -> bytes:
    try:
        ordinal, at = root_of(body)
    except DecodeError:
        return body
    known = schema.messages.get(ordinal)
    if known is None or known.name != REQUEST:
        return body
    flag = next((field for field in schema.table(known.table).fields if field.name == FLAG), None)
    if flag is None or flag.kind != "bool" or flag.vector:
        raise DecodeError(f"the schema's {REQUEST} has no bool named {FLAG}")
    try:
        _, payload = FlatReader(schema).read(body)
    except DecodeError as error:
        raise DecodeError(f"it does not fit the schema: {error}") from None
    return body if payload[FLAG] else _with_flag(body, at, flag.slot)


def _with_flag(body: bytes, at: int, slot: int) -> bytes:
    root, root_end = field_places(body, int.from_bytes(body[:4], "little"))
    request, request_end = field_places(body, at)
    root_at = 8 + _vtable_size(max(root))
    request_at = root_at + 8 + _vtable_size(max([slot, *request]))
    shift = _round_up(request_at + 8, _ALIGNMENT)
    try:
        head = (
            struct.pack("<I4s", root_at, body[4:8])  # A file identifier, if it ever has one.
            + _table(root, root_end, shift - root_at, _BODY_SLOT, request_at - root_at - 4)
            + _table(request, request_end, shift - request_at, slot, 1)
        )
    except struct.error:
        raise DecodeError("its table lies more than 64 KiB into the message") from None
    return head.ljust(shift, b"\0") + body


def _table(places: dict[int, int], end: int, distance: int, slot: int, value: int) -> bytes:
    """A vtable and then a table that holds `value` in `slot`, `distance` before the old message."""
    offsets = {old: distance + place for old, place in places.items()} | {slot: 4}
    slots = [offsets.get(index, 0) for index in range(max(offsets) + 1)]
    vtable = struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), distance + end, *slots)
    size = _vtable_size(max(offsets))
    return vtable.ljust(size, b"\0") + struct.pack("<iI", size, value)


def _vtable_size(last_slot: int) -> int:
    return _round_up(6 + 2 * last_slot, 4)


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
