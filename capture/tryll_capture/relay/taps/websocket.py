"""An end that speaks WebSocket. It has one of three roles:

listens   Facing a WebSocket. Bytes pass as they come, pings and closes too, and are split
          behind the guard.
edits     The same under `--diagnostics`, but split at once, since the game's messages wait
          until they are whole and the server's hello must be known before them.
answers   Facing TCP, or on a feed. We are the other side, and keep RFC 6455's rules ourselves.
"""

import asyncio
from itertools import groupby, takewhile

from websockets.exceptions import ProtocolError
from websockets.frames import Close, CloseCode, Frame, Opcode

from tryll_capture.relay.guard import Guard
from tryll_capture.relay.intake import Connection
from tryll_capture.relay.taps.end import End
from tryll_capture.relay.taps.message_end import MessageEnd
from tryll_capture.relay.taps.rewrite import WebSocketEditor
from tryll_protocol.http.requests import MAX_HEAD
from tryll_protocol.http.websocket import Op, Piece, WebSocketSplitter
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.framing import MAX_FRAME

try:
    from websockets.speedups import apply_mask
except ImportError:
    from websockets.utils import apply_mask

_CLOSING_S = 1.0
_PART_SIZE = 256 * 1024
_MAX_REASON = 123
_TEXT, _BINARY = int(Op.TEXT), int(Op.BINARY)
_IS_TEXT = CloseCode.UNSUPPORTED_DATA, "a text message cannot cross to TCP"
_IS_EMPTY = CloseCode.UNSUPPORTED_DATA, "an empty message cannot cross to TCP"
_TOO_BIG = CloseCode.MESSAGE_TOO_BIG, "a message over 1 MiB cannot cross to TCP"


class WebSocketEnd(MessageEnd):
    _splitter: WebSocketSplitter

    def __init__(self, *, is_client: bool) -> None:
        super().__init__()
        self.head: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        """The other side's half of the handshake, or as much as came of it."""
        self._head = b""
        self._is_client = is_client
        self._close_sent = self._close_received = False
        self._begun = 0
        """How much of the open message has been recorded as parts."""
        self._editor: WebSocketEditor | None = None

    def join(
        self,
        peer: End[Connection] | None,
        dir: Direction | None,
        connection: Connection,
        guard: Guard,
    ) -> None:
        super().join(peer, dir, connection, guard)
        answers = not isinstance(peer, WebSocketEnd)
        if self.rewriter and dir == "out" and not answers:
            self._editor = WebSocketEditor(self.rewriter)
        self.only_listens = not (answers or self.rewriter)
        needs_whole = self.rewriter is not None or (answers and peer is not None)
        self._splitter = WebSocketSplitter(
            apply_mask,
            masked=not self._is_client if answers or self.rewriter else None,
            part_size=MAX_FRAME if needs_whole else _PART_SIZE,
        )

    def received_early(self, data: bytes) -> bytes:
        if self.head.done():
            return super().received_early(data)
        self._head += data
        head, blank, rest = self._head.partition(b"\r\n\r\n")
        is_http = any(start.startswith(head[:4]) for start in (b"GET ", b"HTTP"))
        if blank or len(head) > MAX_HEAD or not is_http:
            self.head.set_result(head + blank)
            return super().received_early(rest)
        return b""

    def received(self, data: bytes) -> None:
        peer = self.peer
        if not isinstance(peer, WebSocketEnd):
            self._answer(data)
        elif self.rewriter:
            self._edit(data, peer)
        else:
            super().received(data)
            if peer.gone.is_set():  # this may be the answer to our close frame
                self.guard.catch_up()

    def finished(self) -> None:
        size = self._splitter.unfinished
        if size:
            self.record_fault(f"the connection ended {size:,} bytes into a message")

    def send(self, bodies: list[bytes]) -> None:
        if not self._close_sent:
            self.write(b"".join(self._framed(Op.BINARY, body) for body in bodies))

    def hang_up(self, *, clean: bool, reason: str) -> None:
        peer = self.peer
        self.guard.catch_up()
        if not isinstance(peer, WebSocketEnd):
            self.close(CloseCode.NORMAL_CLOSURE if clean else CloseCode.INTERNAL_ERROR, reason)
        elif peer._splitter.between_frames or (peer._editor and peer._editor.held):
            self.close(CloseCode.GOING_AWAY, reason)
        else:
            self.shut()  # a close frame would land inside another frame

    def close(self, code: int, reason: str) -> None:
        """Send a close frame unless one has gone, and wait a moment for the answer."""
        fitting = reason.encode()[:_MAX_REASON].decode(errors="ignore")
        self._send_close(Close(code, fitting).serialize())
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

    # The three roles.

    def listen(self, data: bytes) -> None:
        if not self._splitter.fault:
            pieces = self._splitter.feed(data)
            self._note_close(pieces)
            self._hear((pieces, self._splitter.fault))

    def _edit(self, data: bytes, peer: "WebSocketEnd") -> None:
        assert self.rewriter
        if self._splitter.fault:
            peer.write(data)
            return
        pieces = self._splitter.feed(data)
        if self._editor:
            peer.write(self._editor.passed(data, pieces, self._splitter))
        else:
            peer.write(data)
            for op, body, _ in pieces:
                if op in (_TEXT, _BINARY):
                    self.rewriter.edit(self.dir, body, op == _TEXT)  # it only looks for the hello
        self._note_close(pieces)
        self.record(self._hear, (pieces, self._splitter.fault), len(data))

    def _answer(self, data: bytes) -> None:
        if self._splitter.fault or self._close_received:
            return
        for op, group in groupby(self._splitter.feed(data), lambda piece: piece.op):
            pieces = list(group)
            if op == Op.CLOSE:
                self._answer_close(pieces[0].body)
                return
            if op == Op.PING:
                self._answer_pings(pieces)
            elif self.peer is None:
                self.record(self._hear, (pieces, ""), len(data))
            elif op != Op.PONG and not self._close_sent:
                self._cross(op, [piece.body for piece in pieces], self.peer)
        if self._splitter.fault:
            self.record(self._hear, ([], self._splitter.fault))
            self._refuse(CloseCode.PROTOCOL_ERROR, "an illegal frame")

    # Their parts.

    def _hear(self, found: tuple[list[Piece], str]) -> None:
        """Behind the guard: record pieces, and the fault that followed them if there was one."""
        pieces, fault = found
        for op, group in groupby(pieces, lambda piece: piece.op):
            bodies = [piece.body for piece in group]
            if op in (_TEXT, _BINARY):
                begun, self._begun = self._begun, 0
                self.connection.heard(self.dir, bodies, op == _TEXT, begun=begun)
            elif op == Op.PART:
                for body in bodies:
                    self._begun += len(body)
                    self.connection.heard_part(self.dir, self._begun - len(body), body)
            elif op == Op.OVERSIZE:
                self._begun = 0
                self.connection.too_large(self.dir)
        if fault:
            self.connection.broken(self.dir, f"{fault}; no more of it is decoded")

    def _note_close(self, pieces: list[Piece]) -> None:
        """Between two WebSockets a close frame has passed like any other."""
        for op, body, _ in pieces:
            if op == Op.CLOSE:
                self._read_close(body)
                if isinstance(self.peer, WebSocketEnd):
                    self.peer._close_sent = True
                    if self.peer.gone.is_set():
                        self.shut()

    def _cross(self, op: int, bodies: list[bytes], peer: MessageEnd) -> None:
        """Forward to TCP the messages that it can carry, up to the first that it cannot."""
        fitting = list(takewhile(lambda body: op == _BINARY and 0 < len(body) <= MAX_FRAME, bodies))
        crossed = self.edited(fitting)
        peer.send(crossed)
        self.record_messages(crossed)
        if len(fitting) < len(bodies):
            is_empty = not bodies[len(fitting)]
            code, problem = _IS_TEXT if op == _TEXT else _IS_EMPTY if is_empty else _TOO_BIG
            self.record_fault(problem)
            self._refuse(code, problem)

    def _answer_pings(self, pings: list[Piece]) -> None:
        # A sender that never reads must not fill our memory with pongs.
        if not self._close_sent and self.transport.get_write_buffer_size() < MAX_FRAME:
            self.write(b"".join(self._framed(Op.PONG, ping.body) for ping in pings))

    def _answer_close(self, body: bytes) -> None:
        complaint = self._read_close(body)
        self._send_close(Close(complaint, "").serialize() if complaint else body[:2])
        self.shut()

    def _read_close(self, body: bytes) -> CloseCode | None:
        """Gives the code that an illegal close frame deserves."""
        self._close_received = True
        try:
            self.blame(f"closed the connection with code {Close.parse(body).code}")
        except (ProtocolError, UnicodeDecodeError) as error:
            self.blame("sent an illegal close frame")
            is_text = isinstance(error, UnicodeDecodeError)
            return CloseCode.INVALID_DATA if is_text else CloseCode.PROTOCOL_ERROR
        return None

    def _send_close(self, body: bytes) -> None:
        if not self._close_sent:
            self._close_sent = True
            self.write(self._framed(Op.CLOSE, body))

    def _close_soon(self) -> None:
        """Closing with its answer unread would reset the socket, and a paused game lose data."""
        if not self.transport.is_closing():
            then = self._close_soon if self.transport.get_write_buffer_size() else self.shut
            asyncio.get_running_loop().call_later(_CLOSING_S, then)

    def _end_handshake(self) -> None:
        if not self.head.done():
            self.head.set_result(self._head)

    def _refuse(self, code: int, problem: str) -> None:
        self.blame(f"was closed: {problem}")
        self.close(code, problem)

    def _framed(self, op: int, body: bytes) -> bytes:
        return Frame(Opcode(op), body).serialize(mask=self._is_client)
