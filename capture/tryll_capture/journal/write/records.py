"""What the journal's writer is told: what the taps heard, and what users command.

Times are microseconds on the daemon's steady clock. Adding the batch's `skew_ms` gives Unix time.
"""

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from tryll_capture.journal.format.tables import Mode
from tryll_capture.system.tags import check_tags
from tryll_protocol.errors import Refusal
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.message import Payload

MAX_TEXT = 16_384


class _EpochRecord(Struct, array_like=True, gc=False):
    epoch: int
    at: int


class Traffic(_EpochRecord, tag=0):
    """The messages of one read."""

    dir: Direction | None
    text: bool
    bodies: list[bytes]
    begun: int = 0
    """How many bytes of the first message came earlier, as parts."""


class Opened(_EpochRecord, tag=1):
    path: str = ""
    """What a WebSocket client asked for, without its query and its `/as/NAME`."""
    character: str = ""
    tags: str = ""
    """Its X-Tryll-Tags header, as written."""


class Closed(_EpochRecord, tag=2):
    reason: str


class Broken(_EpochRecord, tag=3):
    """Bytes that were forwarded but are no message."""

    explanation: str


class Forced(_EpochRecord, tag=4):
    """Diagnostics were turned on for an agent of this epoch."""


class Gap(_EpochRecord, tag=5):
    reason: str
    missed: int | None = None


class ServerNews(_EpochRecord, tag=6):
    """A connection event that belongs to no connection, such as a failure to make one."""

    payload: Payload


class HttpBytes(_EpochRecord, tag=7):
    """Part of an HTTP connection: a request as the game sent it, or a response as it came."""

    connection: int
    dir: Direction
    offset: int
    """The bytes before these in this direction. A jump shows that some were dropped."""
    data: bytes
    starts_request: bool = False
    """`data` begins with a request's whole head, so a reader that lost its place can start here."""
    skipped: int = 0
    """In place of `data`: the size of a body past the limit. For a request, all that remained."""
    upstream: str = ""
    """With `starts_request`: the server that the request goes to, with no login or query."""


class HttpClosed(_EpochRecord, tag=8):
    """The last record of an HTTP connection."""

    connection: int
    by: Literal["game", "server", "relay"]
    reason: str


class MessagePart(_EpochRecord, tag=9):
    """Some of a large message. The recorder joins the parts, so the writer never sees one."""

    dir: Direction | None
    offset: int
    data: bytes


Record = (
    Traffic
    | Opened
    | Closed
    | Broken
    | Forced
    | Gap
    | ServerNews
    | HttpBytes
    | HttpClosed
    | MessagePart
)


class _Command(Struct, forbid_unknown_fields=True, tag_field="command", tag=str.lower):
    """Its fields are the body of its request to the control API."""


class Pause(_Command):
    pass


class Resume(_Command):
    pass


class Clear(_Command):
    pass


class Discard(_Command):
    pass


class Flush(_Command):
    """Only a barrier."""


class Stop(_Command):
    """To the writer: the run ended cleanly."""

    when_idle: bool = False
    """Stop recording now, and go on forwarding until the game has hung up."""


class _Worded(_Command):
    def __post_init__(self) -> None:
        for value in astuple(self):
            if isinstance(value, str) and len(value) > MAX_TEXT:
                raise Refusal(f"the text is over the limit of {MAX_TEXT:,} characters; shorten it")
            if isinstance(value, float) and not math.isfinite(value):
                raise Refusal("a score must be a finite number")


class Mark(_Worded):
    text: str
    turn: str = ""
    """The turn that it is about, if any."""


class Label(_Worded):
    agent: str
    text: str
    live: bool = False
    """`agent` is a bare id in the newest epoch, where it need not have been seen yet."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.text and not any(letter.isprintable() for letter in "".join(self.text.split())):
            raise Refusal("a label of spaces names nobody; give a name, or nothing to remove it")
        self.text = self.text.strip()


class Score(_Worded):
    turn: str
    score: float
    note: str = ""


class Tag(_Command):
    """For the turns that begin from now on. An empty value removes its tag."""

    tags: dict[str, str]

    def __post_init__(self) -> None:
        check_tags(self.tags)


Command = Pause | Resume | Clear | Discard | Flush | Stop | Mark | Label | Score | Tag


class Batch(Struct, array_like=True):
    """One transaction: the records, then the command."""

    number: int
    at: int
    skew_ms: int
    records: list[Record]
    command: Command | None = None


def mode_after(command: Command, mode: Mode) -> Mode:
    match command:
        case Resume():
            return "recording"
        case Discard():
            return "discarded"
        case Pause() if mode == "recording":
            return "paused"
    return mode
