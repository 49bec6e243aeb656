"""Finding the messages in one direction of a WebSocket (RFC 6455), without altering its bytes.

A relay passes bytes on as they come and only listens in. websockets' own parser is made to end
a connection, and wants each frame whole.

The splitter is between frames, inside a header or control frame (`_held`), or inside a data
frame's payload (`_left` bytes remain). Across these, `_op` is the message that is open, or 0.
It holds at most 131 bytes of a frame and `limit` bytes of a message, and the work that a chunk
causes is bounded by the chunk and `part_size`.
"""

import struct
import zlib
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from tryll_protocol.tryll.wire.codec import MAX_MESSAGE

_FINAL, _COMPRESSED, _RESERVED, _OPCODE = 0x80, 0x40, 0x70, 0x0F
_MASKED, _LENGTH = 0x80, 0x7F
_LONG_LENGTHS = {126: struct.Struct(">H"), 127: struct.Struct(">Q")}
_DEFLATE_TAIL = b"\x00\x00\xff\xff"
"""RFC 7692 leaves it off the end of each compressed message."""


class Op(IntEnum):
    TEXT = 1
    BINARY = 2
    CLOSE = 8
    PING = 9
    PONG = 10
    OVERSIZE = 16
    """Not on the wire: the open message is too large to keep, and no more of it is given."""
    PART = 17
    """Not on the wire: some of a message, whose last bytes come as TEXT or BINARY."""


_DATA = frozenset({1, 2})
_CONTROL = frozenset({8, 9, 10})


class Piece(NamedTuple):
    """A message or a control frame."""

    op: int
    body: bytes
    end: int = 0
    """Where it ends in the chunk that completed it."""


def xor_mask(data: bytes, mask: bytes) -> bytes:
    size = len(data)
    repeated = (mask * (size // 4 + 1))[:size]
    return (int.from_bytes(data) ^ int.from_bytes(repeated)).to_bytes(size)


class WebSocketSplitter:
    """After an illegal frame there is no next one: `fault` says so, and later bytes are ignored."""

    def __init__(
        self,
        unmask: Callable[[bytes, bytes], bytes] = xor_mask,
        limit: int = MAX_MESSAGE,
        *,
        deflate: bool = False,
        masked: bool | None = None,
        part_size: int | None = None,
    ) -> None:
        """`deflate` says that permessage-deflate was agreed. `masked` demands or forbids masks.

        With a `part_size`, a longer message is given in parts, so that it is never copied whole.
        """
        self.fault = ""
        self._unmask = unmask
        self._limit = limit
        self._masked = masked
        self._part_size = limit if part_size is None else part_size
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS) if deflate else None
        self._held = b""
        self._left = 0
        self._mask = b""
        self._final = False
        self._op = 0
        self._compressed = False
        self._size = 0
        self._body = bytearray()

    @property
    def between_frames(self) -> bool:
        """Whether a new frame may follow the bytes so far."""
        return not (self._held or self._left or self.fault)

    @property
    def unfinished(self) -> int:
        """The size of what has come of a message whose end has not."""
        return len(self._held) + self._size

    def feed(self, chunk: bytes) -> list[Piece]:
        """What `chunk` completes."""
        pieces: list[Piece] = []
        shift = len(self._held)
        data, self._held = self._held + chunk, b""
        at = 0
        while at < len(data) and not self.fault:
            read = self._payload if self._left else self._frame
            at = read(data, at, pieces)
        if shift:
            return [piece._replace(end=piece.end - shift) for piece in pieces]
        return pieces

    def _frame(self, data: bytes, start: int, pieces: list[Piece]) -> int:
        """Read the frame at `start` as far as it has come, and say where reading goes on."""
        at = start + 2
        if at > len(data):
            return self._hold(data, start)
        first, second = data[start], data[start + 1]
        self.fault = self._fault_in(first, second)
        if self.fault:
            return start
        op, length = first & _OPCODE, second & _LENGTH
        layout = _LONG_LENGTHS.get(length)
        mask_at = at + layout.size if layout else at
        body_at = mask_at + 4 if second & _MASKED else mask_at
        if body_at + (length if op in _CONTROL else 0) > len(data):
            return self._hold(data, start)
        if layout:
            (length,) = layout.unpack_from(data, at)
        mask, end = data[mask_at:body_at], body_at + length
        stands_alone = first == _FINAL | op and op in _DATA
        if op in _CONTROL or (stands_alone and end <= len(data) and length <= self._part_size):
            body = data[body_at:end]
            pieces.append(Piece(op, self._unmask(body, mask) if mask else body, end))
            return end
        if op:
            self._op, self._compressed = op, bool(first & _COMPRESSED)
        self._left, self._mask, self._final = length, mask, bool(first & _FINAL)
        return self._payload(data, body_at, pieces)

    def _fault_in(self, first: int, second: int) -> str:
        op, reserved = first & _OPCODE, first & _RESERVED
        if op in _CONTROL:
            legal = first == _FINAL | op and second & _LENGTH not in _LONG_LENGTHS
        elif op in _DATA:
            inflates = reserved == _COMPRESSED and self._inflater is not None
            legal = not self._op and (inflates or not reserved)
        else:
            legal = op == 0 and bool(self._op) and not reserved
        if not legal:
            return f"a WebSocket frame that begins with 0x{first:02x} is illegal here"
        if self._masked is not None and bool(second & _MASKED) != self._masked:
            return f"a WebSocket frame {'without' if self._masked else 'with'} a mask is illegal"
        return ""

    def _hold(self, data: bytes, start: int) -> int:
        self._held = data[start:]
        return len(data)

    def _payload(self, data: bytes, start: int, pieces: list[Piece]) -> int:
        body = data[start : start + self._left]
        end = start + len(body)
        self._left -= len(body)
        ends_message = self._final and not self._left
        if self._mask:
            body = self._unmask(body, self._mask)
            turn = len(body) % 4
            self._mask = self._mask[turn:] + self._mask[:turn]
        if self._compressed:
            body = self._inflate(body + _DEFLATE_TAIL if ends_message else body)
        if not self.fault:
            self._gather(body, end, ends_message, pieces)
        return end

    def _inflate(self, data: bytes) -> bytes:
        assert self._inflater
        try:
            body = self._inflater.decompress(data, self._limit - self._size + 1)
        except zlib.error:
            self.fault = "a compressed WebSocket message is damaged"
            return b""
        if self._size + len(body) > self._limit:  # later messages may refer to the rest of it
            self.fault = f"a compressed WebSocket message is over {self._limit:,} bytes"
        elif self._inflater.eof and data.endswith(_DEFLATE_TAIL):  # its sender began afresh
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        return body

    def _gather(self, body: bytes, end: int, ends_message: bool, pieces: list[Piece]) -> None:
        fitted = self._size <= self._limit
        self._size += len(body)
        if self._size <= self._limit:
            self._body += body
            if ends_message or len(self._body) > self._part_size:
                pieces.append(Piece(self._op if ends_message else Op.PART, bytes(self._body), end))
                self._body.clear()
        elif fitted:
            pieces.append(Piece(Op.OVERSIZE, b"", end))
            self._body.clear()
        if ends_message:
            self._op = self._size = 0
