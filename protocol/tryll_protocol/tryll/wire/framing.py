"""Tryll's TCP framing: a little-endian u32 length, then that many bytes."""

import struct

MAX_FRAME = 1_048_576

_LENGTH = struct.Struct("<I")


def frame(body: bytes) -> bytes:
    return _LENGTH.pack(len(body)) + body


class FrameSplitter:
    """Finds the frames in one direction of a connection. Holds at most one unfinished frame.

    After an illegal length there is no next frame to find: `fault` says so, and later bytes
    are ignored.
    """

    def __init__(self) -> None:
        self.fault = ""
        self._held = bytearray()
        self._needed = 0

    @property
    def unfinished(self) -> bytes:
        """The start of a frame whose end has not come."""
        return bytes(self._held)

    def feed(self, chunk: bytes) -> list[bytes]:
        """The bodies of the frames that `chunk` completes."""
        if self.fault:
            return []
        if self._held:
            self._held += chunk
            if len(self._held) < self._needed:
                return []
            chunk, self._held = bytes(self._held), bytearray()
        if 4 < len(chunk) == 4 + _LENGTH.unpack_from(chunk)[0] <= 4 + MAX_FRAME:
            return [chunk[4:]]  # as nearly every read of a live game is
        bodies = []
        start, size = 0, len(chunk)
        while start < size:
            end = start + 4
            if end <= size:
                (length,) = _LENGTH.unpack_from(chunk, start)
                if not 0 < length <= MAX_FRAME:
                    self.fault = f"a frame length of {length:,} is outside 1 to {MAX_FRAME:,}"
                    break
                end += length
            if end > size:
                self._held += memoryview(chunk)[start:]
                self._needed = end - start
                break
            bodies.append(chunk[start + 4 : end])
            start = end
        return bodies
