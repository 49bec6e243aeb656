"""One direction of a TCP connection, put back in order.

An offset counts bytes from the start of the stream. Unlike a sequence number, it never wraps.
"""

import heapq
from typing import NamedTuple

from tryll_capture.relay.taps.packets.segments import FIN, Segment, weight

SHORT_WAIT = 2_000_000
"""Microseconds, for bytes that have crossed the wire and can only be out of order."""
LONG_WAIT = 60_000_000
"""For bytes that may yet be sent, or sent again."""

_WINDOW = 64 * 1024 * 1024
"""A sequence number further than this from the newest belongs to another connection."""


def distance(start: int, seq: int) -> int:
    """How far `seq` is ahead of `start`, the short way round."""
    return (seq - start + 2**31) % 2**32 - 2**31


class StreamPiece(NamedTuple):
    offset: int
    after: int
    """How much of the opposite stream its sender had received."""
    at: int
    data: bytes


class Stream:
    def __init__(self, origin: int) -> None:
        """`origin` is the sequence number of its first byte."""
        self.origin = origin
        self.position = 0
        """All before it has been taken or given up."""
        self.sent = 0
        """How much is known to have been sent, whether or not we saw it."""
        self.sent_at = 0
        self.acknowledged = 0
        self.weight = 0
        self._held: list[StreamPiece] = []
        self._end: int | None = None
        self._likely_end: int | None = None

    @property
    def head(self) -> StreamPiece | None:
        return self._held[0] if self._held else None

    @property
    def ready(self) -> bool:
        return bool(self._held) and self._held[0].offset <= self.position

    @property
    def ended(self) -> bool:
        return self._end is not None and self.position >= self._end

    def offset(self, seq: int) -> int | None:
        """None if it cannot be of this stream."""
        ahead = distance(self.origin + self.sent, seq)
        return self.sent + ahead if abs(ahead) <= _WINDOW else None

    def reached(self, offset: int) -> bool:
        """A FIN takes up a number but is no byte, so there is no waiting for that."""
        return offset <= self.position + (self.position == self._likely_end)

    def add(self, segment: Segment, after: int = 0) -> None:
        if (offset := self.offset(segment.seq)) is None:
            return
        self._learn(offset + segment.length, segment.at)
        if segment.flags & FIN and offset + segment.length >= self.position:
            self._end = self._likely_end = offset + segment.length
        if segment.payload and offset + len(segment.payload) > self.position:
            heapq.heappush(self._held, StreamPiece(offset, after, segment.at, segment.payload))
            self.weight += weight(segment.payload)

    def acknowledge(self, ack: int, at: int) -> int:
        """The receiver has had all before `ack`. Gives its offset."""
        offset = self.offset(ack) or 0
        self._learn(offset, at)
        self.acknowledged = max(self.acknowledged, offset)
        return offset

    def take(self) -> bytes:
        """The new bytes of the head, which must be `ready`."""
        head = self._held[0]
        data = head.data[self.position - head.offset :]
        self.position += len(data)
        while self._held and self._held[0].offset + len(self._held[0].data) <= self.position:
            self.weight -= weight(heapq.heappop(self._held).data)
        return data

    def skip_hole(self) -> int:
        """Gives how many bytes are lost."""
        last = self.sent if self._end is None or self.ended else self._end
        size = (self._held[0].offset if self._held else last) - self.position
        if size == 1 and not self._held and self._end is None:
            self._likely_end = self.position  # or else the next data will show the hole again
            return 0
        self.position += size
        return size

    def _learn(self, sent: int, at: int) -> None:
        if sent > self.sent:
            self.sent, self.sent_at = sent, at
