"""The frames of a stream that may have holes. A frame with a hole in it is dropped whole."""

from collections import deque

from tryll_protocol.errors import DecodeError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.framing import FrameSplitter

PREFIX = 4

_MAX_GUESSES = 32
_DIRECTIONS = {message.name: message.direction for message in CORE.messages.values()}
_decode = Decoder(CORE, errors="strict").decode


def direction_of(body: bytes) -> Direction | None:
    """None unless it is a sound message of a known type."""
    try:
        return _DIRECTIONS.get(_decode(body).type)
    except (DecodeError, UnicodeDecodeError):
        return None


def frame_size(start: bytes) -> int | None:
    """The frame's size with its prefix. None if `start` is too short to tell."""
    return PREFIX + int.from_bytes(start[:PREFIX], "little") if len(start) >= PREFIX else None


class Frames:
    def __init__(self, dir: Direction) -> None:
        self.splitter = FrameSplitter()
        self._dir = dir
        self._spoiled = 0
        """The bytes still to come of a frame that has a hole."""
        self._search: _FrameSearch | None = None

    def feed(self, segment: bytes) -> list[bytes]:
        if self._spoiled:
            segment, self._spoiled = segment[self._spoiled :], max(0, self._spoiled - len(segment))
        if self._search:
            if not (segment := self._search.feed(segment)):
                return []
            self._search = None
        return self.splitter.feed(segment)

    def skip(self, size: int) -> int | None:
        """Pass a hole. Gives how many more frames that loses, if it can be known."""
        if self.splitter.fault:
            return 0
        begun, self.splitter = self.splitter.unfinished, FrameSplitter()
        if whole := frame_size(begun):
            self._spoiled = whole - len(begun)
        if size <= self._spoiled:
            self._spoiled -= size
            return 1 if begun else 0
        self._spoiled, self._search = 0, _FrameSearch(self._dir)
        return None


class _FrameSearch:
    """Looks for a segment that starts a frame, after a hole that took a length with it.

    It believes sound messages of the right direction: two in a row, or one that ends just where
    a segment does. So it holds at most two frames and a segment.
    """

    def __init__(self, dir: Direction) -> None:
        self._dir = dir
        self._held = b""
        self._guesses: deque[int] = deque(maxlen=_MAX_GUESSES)
        """For each segment that may yet prove a start, how far it is from the end."""

    def feed(self, segment: bytes) -> bytes:
        """All from the start that was found, or nothing."""
        self._held += segment
        guesses = [back + len(segment) for back in (*self._guesses, 0)]
        self._guesses.clear()
        for back in guesses:
            splitter = FrameSplitter()
            bodies = splitter.feed(tail := self._held[-back:])
            if splitter.fault or any(direction_of(body) != self._dir for body in bodies[:2]):
                continue
            if len(bodies) > 1 or (bodies and not splitter.unfinished):
                return tail
            self._guesses.append(back)
        self._held = self._held[-self._guesses[0] :] if self._guesses else b""
        return b""
