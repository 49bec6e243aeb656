"""The messages with which a game on a feed speaks to us, and not of its model."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tryll_capture.journal.write.records import MAX_TEXT
from tryll_capture.system.tags import check_tags
from tryll_protocol.errors import DecodeError, TryllError
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message

_Text = Annotated[str, Meta(max_length=MAX_TEXT)]
_Number = Annotated[int, Meta(ge=0, le=2**62)]


class FeedGap(Struct):
    reason: _Text = "overflow"
    missed: _Number | None = None


class FeedMarker(Struct):
    text: _Text


class FeedLabel(Struct):
    agent_id: Annotated[int, Meta(ge=1)]
    text: _Text


class FeedTags(Struct):
    """For this connection's turns that begin from now on."""

    tags: dict[str, str]


Directive = FeedGap | FeedMarker | FeedLabel | FeedTags

DIRECTIVES: dict[str, type[Directive]] = {
    names.LOG_CAPTURE_GAP: FeedGap,
    names.LOG_MARKER: FeedMarker,
    names.LOG_LABEL: FeedLabel,
    names.LOG_TAGS: FeedTags,
}


def read_directive(message: Message) -> Directive:
    """Raises DecodeError."""
    try:
        # Not strictly, since Godot writes every number as a float.
        directive = msgspec.convert(message.payload, DIRECTIVES[message.type], strict=False)
        if isinstance(directive, FeedTags):
            check_tags(directive.tags)
    except (msgspec.ValidationError, TryllError) as error:
        raise DecodeError(f"{message.type} is malformed: {error}") from None
    return directive
