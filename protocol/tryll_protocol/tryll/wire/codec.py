"""Messages from either wire form."""

from msgspec.structs import replace

from tryll_protocol.errors import DecodeError
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.core import CORE, IDS_ONLY
from tryll_protocol.tryll.schema.model import Direction, Schema
from tryll_protocol.tryll.wire.flat_reader import FlatReader
from tryll_protocol.tryll.wire.json_reader import JsonReader, is_json
from tryll_protocol.tryll.wire.message import Message

MAX_MESSAGE = 16 * 1024 * 1024
"""The largest message that is decoded. Only a WebSocket can carry more than 1 MiB."""


class Decoder:
    def __init__(self, schema: Schema, *fallbacks: Schema, errors: str = "replace") -> None:
        """`fallbacks` read what `schema` cannot. `errors` handles strings that are not UTF-8."""
        self.schema = schema
        others = [fallback for fallback in fallbacks if fallback != schema]
        self._fallback = Decoder(*others) if others else None
        self._flat = FlatReader(schema, errors=errors).read
        self._json = JsonReader(schema).read
        self._directions = {message.name: message.direction for message in schema.messages.values()}

    def decode(self, data: bytes, text: bool = False, dir: Direction | None = None) -> Message:
        """Raises DecodeError. Without a `dir`, as on a feed, the type tells the direction."""
        if len(data) > MAX_MESSAGE:
            raise DecodeError(f"it is over the limit of {MAX_MESSAGE:,} bytes")
        try:
            if text or is_json(data):
                message = self._json(data)
            else:
                name, payload = self._flat(data)
                message = Message(name, "in", payload)
        except DecodeError:
            if self._fallback is None:
                raise
            return self._fallback.decode(data, text, dir)
        message.dir = dir or self._directions.get(message.type) or message.dir
        return message


def forgiving_decoder(schema: Schema, *, fits: bool, errors: str = "replace") -> Decoder:
    """For a journal. Unless the schema `fits` the server, a message that it cannot read may be
    perfectly good, so its ids are enough to keep it for a later schema."""
    return Decoder(schema, CORE, *([] if fits else [IDS_ONLY]), errors=errors)


_HELLO_ONLY = Decoder(replace(CORE, messages={1: CORE.messages[1]}))
_MAX_HELLO = 65_536
_HELLO_NAME = names.CONNECTION_READY.encode()


def read_hello(data: bytes, text: bool = False) -> Message | None:
    """The message if it is a valid ConnectionReady. Quick to say no to anything else."""
    if len(data) > _MAX_HELLO or (text and _HELLO_NAME not in data):
        return None
    try:
        message = _HELLO_ONLY.decode(data, text)
    except DecodeError:
        return None
    return message if message.type == names.CONNECTION_READY else None
