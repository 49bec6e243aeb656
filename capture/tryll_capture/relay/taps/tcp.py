"""An end that speaks Tryll's own TCP.

Facing TCP it passes bytes as they come, and splits them behind the guard. It holds a frame until
it is whole only if the frame may change: on its way to a WebSocket, or from the game under
`--diagnostics`.
"""

from collections.abc import Callable

from tryll_capture.relay.taps.message_end import MessageEnd
from tryll_protocol.http.requests import looks_like_http
from tryll_protocol.tryll.wire.framing import FrameSplitter, frame

_PREFIX = len(frame(b""))


class TcpEnd(MessageEnd):
    def __init__(self, on_http: Callable[[], None] | None = None) -> None:
        """`on_http` is called if the first thing that it reads is an HTTP request."""
        super().__init__()
        self._on_http = on_http
        self._splitter = FrameSplitter()
        self._unsent = bytearray()

    def start(self) -> None:
        self.only_listens = isinstance(self.peer, TcpEnd) and not self.rewriter
        super().start()

    def received_early(self, data: bytes) -> bytes:
        self._look_for_http(data)
        return super().received_early(data)

    def received(self, data: bytes) -> None:
        if self.only_listens:
            super().received(data)
        elif self.peer and not self._splitter.fault:
            self._convert(data, self.peer)

    def finished(self) -> None:
        if isinstance(self.peer, TcpEnd):
            self._give_up_holding()
        size = len(self._splitter.unfinished)
        if size:
            self.record_fault(f"the connection ended {size:,} bytes into a frame")

    def send(self, bodies: list[bytes]) -> None:
        self.write(b"".join(map(frame, bodies)))

    def listen(self, data: bytes) -> None:
        splitter = self._splitter
        if splitter.fault:
            return
        if self._on_http:
            self._look_for_http(data)
        bodies = splitter.feed(data)
        if bodies:
            self.connection.heard(self.dir, bodies)
        if splitter.fault:
            self.connection.broken(self.dir, f"{splitter.fault}; no more of it is decoded")

    def _convert(self, data: bytes, peer: MessageEnd) -> None:
        self._look_for_http(data)
        if isinstance(peer, TcpEnd) and self.dir == "in":
            peer.write(data)
            bodies = self.edited(self._splitter.feed(data))  # it only looks for the hello
        else:
            self._unsent += data
            bodies = self._splitter.feed(data)
            del self._unsent[: sum(map(len, bodies)) + _PREFIX * len(bodies)]
            bodies = self.edited(bodies)
            peer.send(bodies)
        self.record_messages(bodies)
        if self._splitter.fault:
            self.record_fault(f"{self._splitter.fault}; no more of it is decoded")
            self._give_up_holding()

    def _give_up_holding(self) -> None:
        """What is left will never be a frame."""
        assert self.peer
        if isinstance(self.peer, TcpEnd):
            self.only_listens = True
            self.peer.write(bytes(self._unsent))
        else:
            self.blame("sent a frame that cannot cross to a WebSocket")
            self.peer.hang_up(clean=False, reason=self._splitter.fault)
        self._unsent.clear()

    def _look_for_http(self, data: bytes) -> None:
        on_http, self._on_http = self._on_http, None
        if on_http and looks_like_http(data):
            on_http()
