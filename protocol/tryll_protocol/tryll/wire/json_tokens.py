"""A short cut for the message that nearly all are: an AnswerText in plain JSON.

msgspec decodes and checks it in one call. Anything unusual is left to `JsonReader`, which gives
the same payload for whatever both accept.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType, defstruct

from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.flat_reader import default_of
from tryll_protocol.tryll.wire.message import Payload

_NAME = names.ANSWER_TEXT.encode()
_TYPES: dict[str, Any] = {
    "string": str | UnsetType,
    "bool": bool,
    "u32": Annotated[int, Meta(ge=0, lt=2**32)],
    "u64": Annotated[int, Meta(ge=0, le=2**63 - 1)],  # msgspec's bounds go no higher
}


class TokenReader:
    def __init__(self, schema: Schema) -> None:
        self._decoder = _decoder_for(schema)

    def read(self, data: bytes) -> Payload | None:
        if self._decoder is None or _NAME not in data or b"base64" in data:
            return None
        try:
            payload: Payload = msgspec.to_builtins(self._decoder.decode(data).payload)
        except (ValueError, RecursionError):
            return None
        return payload


def _decoder_for(schema: Schema) -> msgspec.json.Decoder[Any] | None:
    """None if the schema's AnswerText holds more than strings, flags and ids."""
    tables = {message.name: message.table for message in schema.messages.values()}
    table = schema.table(tables.get(names.ANSWER_TEXT, ""))
    is_plain = all(f.kind in _TYPES and not (f.vector or f.ref) for f in table.fields)
    if table.partial or not is_plain:
        return None
    fields = [
        (f.name, _TYPES[f.kind], UNSET if f.kind == "string" else default_of(schema, f))
        for f in table.fields
    ]
    payload = defstruct("Payload", fields, forbid_unknown_fields=True)
    envelope: list[Any] = [("type", Literal[names.ANSWER_TEXT]), ("payload", payload)]
    return msgspec.json.Decoder(defstruct("Envelope", envelope, forbid_unknown_fields=True))
