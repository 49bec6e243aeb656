"""An end that speaks WebSocket.

Between two WebSockets every frame passes as it came, pings and closes too, and we only listen.
Facing TCP, or on a feed, we are the other side ourselves.
"""

import asyncio
from itertools import groupby, takewhile

from websockets.exceptions import ProtocolError
from websockets.frames import Close, CloseCode, Frame, Opcode

from tryll_capture.relay.taps.end import End
from tryll_protocol.wire.framing import MAX_FRAME
from tryll_protocol.wire.websocket import Op, Piece, WebSocketSplitter

try:
    from websockets.speedups import apply_mask
except ImportError:
    from websockets.utils import apply_mask

_MAX_HEAD = 64 * 1024
_CLOSING_S = 1.0
_TEXT, _BINARY = int(Op.TEXT), int(Op.BINARY)
_IS_TEXT = CloseCode.UNSUPPORTED_DATA, "a text message cannot cross to TCP"
_IS_EMPTY = CloseCode.UNSUPPORTED_DATA, "an empty message cannot cross to TCP"
_TOO_BIG = CloseCode.MESSAGE_TOO_BIG, "a message over 1 MiB cannot cross to TCP"


class WebSocketEnd(End):
    def __init__(self, *, is_client: bool) -> None:
        super().__init__()
        self.head: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        """The other side's half of the handshake, or as much as came of it."""
        self._head = b""
        self._masks = is_client
        self._splitter = WebSocketSplitter(apply_mask)
        self._close_sent = self._close_received = False

    def greeted(self, data: bytes) -> bytes:
        if self.head.done():
            return super().greeted(data)
        self._head += data
        head, blank, rest = self._head.partition(b"\r\n\r\n")
        is_http = any(start.startswith(head[:4]) for start in (b"GET ", b"HTTP"))
        if blank or len(head) > _MAX_HEAD or not is_http:
            self.head.set_result(head + blank)
            return super().greeted(rest)
        return b""

    def received(self, data: bytes) -> None:
        peer, was_broken = self.peer, self._splitter.fault
        whole, pieces = self._splitter.feed(data)
        if isinstance(peer, WebSocketEnd):
            if self.rewriter:
                whole = self._rewrite(whole, pieces, peer)
            if not peer._close_sent:
                peer.write(whole)
        for op, group in groupby(pieces, lambda piece: piece[0]):
            bodies = [piece[1] for piece in group]
            if op not in (_TEXT, _BINARY):
                for body in bodies:
                    self._control(op, body)
            elif peer is None or isinstance(peer, WebSocketEnd):
                self.connection.heard(self.dir, bodies, op == _TEXT)
            elif not self._close_sent:
                self._cross(bodies, op == _TEXT, peer)
        if self._splitter.fault and not was_broken:
            self.connection.broken(self.dir, f"{self._splitter.fault}; no more of it is decoded")
            if not isinstance(peer, WebSocketEnd):
                self._refuse(CloseCode.PROTOCOL_ERROR, "an illegal frame")

    def finished(self) -> None:
        if size := self._splitter.unfinished:
            self.connection.broken(self.dir, f"the connection ended {size:,} bytes into a message")

    def send(self, bodies: list[bytes]) -> None:
        if not self._close_sent:
            self.write(b"".join(self._framed(Op.BINARY, body) for body in bodies))

    def hang_up(self, *, clean: bool, reason: str) -> None:
        peer = self.peer
        if not isinstance(peer, WebSocketEnd):
            self.close(CloseCode.NORMAL_CLOSURE if clean else CloseCode.INTERNAL_ERROR, reason)
        elif peer._splitter.between_frames:
            self.close(CloseCode.GOING_AWAY, reason)
        else:
            self.shut()  # a close frame would land inside another frame

    def close(self, code: int, reason: str) -> None:
        """Send a close frame unless one has gone, and wait a moment for the answer."""
        if not self._close_sent:
            self._close_sent = True
            self.write(self._framed(Op.CLOSE, Close(code, reason[:120]).serialize()))
        if self._close_received:
            self.shut()
        else:
            self._close_soon()

    def eof_received(self) -> bool:
        self._end_handshake()
        stays_open = super().eof_received()
        if self.joined and not self._close_received:
            self.shut()  # a WebSocket has no half-close
        return stays_open

    def connection_lost(self, error: Exception | None) -> None:
        self._end_handshake()
        super().connection_lost(error)

    def _close_soon(self) -> None:
        """Closing with its answer unread would reset the socket, and a paused game lose data."""
        if not self.transport.is_closing():
            then = self._close_soon if self.transport.get_write_buffer_size() else self.shut
            asyncio.get_running_loop().call_later(_CLOSING_S, then)

    def _end_handshake(self) -> None:
        if not self.head.done():
            self.head.set_result(self._head)

    def _control(self, op: int, body: bytes) -> None:
        relayed = isinstance(self.peer, WebSocketEnd)
        if op == Op.OVERSIZE:
            self.connection.too_large(self.dir)
            if self.peer and not relayed:
                self._refuse(*_TOO_BIG)
        elif op == Op.PING and not (relayed or self._close_sent):
            self.write(self._framed(Op.PONG, body))
        elif op == Op.CLOSE:
            self._closed(body)

    def _closed(self, body: bytes) -> None:
        peer, self._close_received = self.peer, True
        try:
            self.blame(f"closed the connection with code {Close.parse(body).code}")
        except (ProtocolError, UnicodeDecodeError):
            self.blame("sent an illegal close frame")
        if isinstance(peer, WebSocketEnd):
            peer._close_sent = True
            if peer.gone.is_set():
                self.shut()
            return
        if not self._close_sent:
            self._close_sent = True
            self.write(self._framed(Op.CLOSE, body[:2]))
        self.shut()

    def _cross(self, bodies: list[bytes], text: bool, peer: End) -> None:
        """Forward to TCP the messages that it can carry, up to the first that it cannot."""
        fitting = list(takewhile(lambda body: not text and 0 < len(body) <= MAX_FRAME, bodies))
        if crossed := self.edited(fitting):
            peer.send(crossed)
            self.connection.heard(self.dir, crossed)
        if len(fitting) < len(bodies):
            code, problem = _IS_TEXT if text else _TOO_BIG if bodies[len(fitting)] else _IS_EMPTY
            self.connection.broken(self.dir, problem)
            self._refuse(code, problem)

    def _refuse(self, code: int, problem: str) -> None:
        self.blame(f"was closed: {problem}")
        self.close(code, problem)

    def _rewrite(self, whole: bytes, pieces: list[Piece], peer: "WebSocketEnd") -> bytes:
        assert self.rewriter
        parts, done = [], 0
        for index, (op, body, span) in enumerate(pieces):
            if op not in (_TEXT, _BINARY):
                continue
            if span is None and self.dir == "out":
                if self.rewriter.concerns(body, op == _TEXT):
                    self.rewriter.decline("it came in WebSocket fragments")
            elif (edited := self.rewriter.edit(self.dir, body, op == _TEXT)) is not body and span:
                parts += [whole[done : span[0]], peer._framed(op, edited)]
                pieces[index], done = Piece(op, edited), span[1]
        return b"".join([*parts, whole[done:]])

    def _framed(self, op: int, body: bytes) -> bytes:
        return Frame(Opcode(op), body).serialize(mask=self._masks)
