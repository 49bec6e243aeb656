"""What the journal keeps of a call to a model server: what was on the wire, and no guess.

    Sent, Received, pieces and Audio in any number, Ended

A piece is the bytes of one streamed event, or of a whole body, without credentials or media. A
call that was cut short lacks its last entries. These are part of the journal's format.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from tryll_protocol.values import Json

REALTIME = "WEBSOCKET"
"""The method of a response in a Realtime session, which has no request of its own."""

HEARD = "heard"
INTERRUPTED = "interrupted"
"""The kinds of `Remark`."""

OPTIONAL_RESULT = "optional_result"
"""In Tryll's terms, the disposition of every tool call: the game is free to answer it or not."""


class _Entry(Struct, array_like=True, omit_defaults=True):
    pass


class Sent(_Entry, tag=0):
    path: str
    body: bytes | None
    """JSON. None if it was sent while we were not recording."""
    upstream: str = ""
    turn: str = ""
    """The id that the turn's first call was given."""
    character: str = ""
    """The name that the game gave."""
    method: str = "POST"
    messages: bytes = b""
    """Those that the game had the server put into this request's text, as a JSON array."""


class Received(_Entry, tag=1):
    """The head of the response."""

    status: int | None
    headers: dict[str, str]
    is_stream: bool


class Audio(_Entry, tag=2):
    size: int
    format: Json | None = None
    """Tryll's WireAudioFormat, with the first of a call if it is known."""


class Overlap(_Entry):
    """Another call to the same server, in flight when this one was sent."""

    turn: str
    began_us: int
    ended_us: int | None
    """Both count from the start of this call."""


class Ended(_Entry, tag=3):
    by: Literal["server", "game", "drop"]
    """The server said all that it would, the game hung up, or the connection broke."""
    overlaps: list[Overlap] = []
    reason: str = ""
    """Why the connection broke."""
    size: int = 0
    problem: str = ""
    """Why a body of that size was not read in full, in words that quote nothing."""
    is_over_limit: bool = False
    unrecorded_status: str = ""
    """If part of the answer came while we were not recording: how all of it ended."""


class Remark(_Entry, tag=4):
    """What a Realtime session says of a turn, even after its end."""

    kind: str
    values: dict[str, str]


Entry = Sent | Received | Audio | Ended | Remark

encode_entry = msgspec.msgpack.Encoder().encode
decode_entry = msgspec.msgpack.Decoder(Entry).decode
