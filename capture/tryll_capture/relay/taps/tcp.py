"""An end that speaks Tryll's own TCP."""

from contextlib import suppress

from tryll_capture.relay.taps.end import End
from tryll_protocol.wire.framing import FrameSplitter, frame

_PREFIX = len(frame(b""))


class TcpEnd(End):
    def __init__(self) -> None:
        super().__init__()
        self._splitter = FrameSplitter()
        self._unsent = bytearray()
        self._sent_eof = False

    def received(self, data: bytes) -> None:
        peer, splitter = self.peer, self._splitter
        assert peer
        if splitter.fault:
            if isinstance(peer, TcpEnd):
                peer.write(data)
            return
        if isinstance(peer, TcpEnd) and not self.rewriter:
            peer.write(data)
            bodies = splitter.feed(data)
        elif isinstance(peer, TcpEnd) and self.dir == "in":
            peer.write(data)
            bodies = self.edited(splitter.feed(data))  # it only looks for the hello
        else:
            bodies = self._forward_whole_frames(data, peer)
        if bodies:
            self.connection.heard(self.dir, bodies)
        if splitter.fault:
            self.connection.broken(self.dir, f"{splitter.fault}; no more of it is decoded")
            self._give_up_holding()

    def finished(self) -> None:
        if isinstance(self.peer, TcpEnd):
            self._give_up_holding()
        if size := len(self._splitter.unfinished):
            self.connection.broken(self.dir, f"the connection ended {size:,} bytes into a frame")

    def write(self, data: bytes) -> None:
        if not (self._sent_eof or self.transport.is_closing()):
            self.transport.write(data)

    def send(self, bodies: list[bytes]) -> None:
        self.write(b"".join(map(frame, bodies)))

    def hang_up(self, *, clean: bool, reason: str) -> None:
        assert self.peer
        if not clean:
            self.reset()
        elif self.peer.gone.is_set():
            self.shut()
        elif not self.transport.is_closing():
            self._sent_eof = True
            with suppress(OSError):
                self.transport.write_eof()

    def _forward_whole_frames(self, data: bytes, peer: End) -> list[bytes]:
        """For when a frame changes its form or its length."""
        self._unsent += data
        bodies = self._splitter.feed(data)
        del self._unsent[: sum(map(len, bodies)) + _PREFIX * len(bodies)]
        peer.send(bodies := self.edited(bodies))
        return bodies

    def _give_up_holding(self) -> None:
        """What is left will never be a frame."""
        assert self.peer
        if isinstance(self.peer, TcpEnd):
            self.peer.write(bytes(self._unsent))
        else:
            self.blame("sent a frame that cannot cross to a WebSocket")
            self.peer.hang_up(clean=False, reason=self._splitter.fault)
        self._unsent.clear()
