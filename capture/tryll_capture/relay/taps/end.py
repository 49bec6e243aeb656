"""One socket of a tap. What it reads goes to its peer first, and to the intake second."""

import asyncio
import socket
import ssl
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeVar, cast

from tryll_capture.relay.intake import Connection
from tryll_capture.relay.taps.rewrite import DiagnosticsRewriter
from tryll_capture.system.address import Endpoint, explain
from tryll_protocol.schema.model import Direction

DIAL_S = 10.0

_HALF_CLOSED_S = {"out": 3.0, "in": 1.0, None: 0.0}
"""By the direction that has ended. After the game's, an answer may still be on its way."""
_NAMES = {"out": "the game", "in": "the server", None: "the feed"}
_RESET_ON_CLOSE = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)
# Every read is dealt with before the next begins, so one buffer serves all connections.
_BUFFER = memoryview(bytearray(64 * 1024))


class End(asyncio.BufferedProtocol):
    """It reads nothing of the conversation until it is joined."""

    transport: asyncio.Transport
    connection: Connection
    dir: Direction | None

    def __init__(self) -> None:
        self.peer: End | None = None
        self.rewriter: DiagnosticsRewriter | None = None
        self.joined = False
        self.made = asyncio.Event()
        self.gone = asyncio.Event()
        self._early = b""
        self._error: Exception | None = None
        self._eof = False
        self._reason = ""
        self._quiet: asyncio.TimerHandle | None = None

    def join(self, peer: "End | None", connection: Connection, dir: Direction | None) -> None:
        """`dir` is the way that what this end reads is going."""
        self.peer, self.connection, self.dir = peer, connection, dir

    def start(self) -> None:
        """Once both ends are joined: catch up with what happened while they were not."""
        self.joined = True
        if not self.transport.is_closing():
            self.transport.resume_reading()
        if early := self._early:
            self._early = b""
            self.received(early)
        if self.gone.is_set():
            self.connection_lost(self._error)
        elif self._eof:
            self.eof_received()

    # What each kind of end does in its own way.

    def received(self, data: bytes) -> None:
        raise NotImplementedError

    def finished(self) -> None:
        """Nothing more will be received."""
        raise NotImplementedError

    def send(self, bodies: list[bytes]) -> None:
        """Binary messages from a peer of the other kind."""
        raise NotImplementedError

    def hang_up(self, *, clean: bool, reason: str) -> None:
        """The peer will send nothing more."""
        raise NotImplementedError

    def greeted(self, data: bytes) -> bytes:
        """Take what belongs to a handshake from bytes that came early, and give the rest."""
        self.stop_reading()
        return data

    # What they share.

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def edited(self, bodies: list[bytes]) -> list[bytes]:
        """Binary messages, as `--diagnostics` would have them."""
        rewriter = self.rewriter
        return [rewriter.edit(self.dir, body) for body in bodies] if rewriter else bodies

    def stop_reading(self) -> None:
        if not self.transport.is_closing():
            self.transport.pause_reading()

    def shut(self) -> None:
        """Close once what we owe is written. A TLS transport must not be told twice."""
        if not self.transport.is_closing():
            self.transport.close()

    def reset(self) -> None:
        """A reset, unless that would throw away bytes that we still owe."""
        if self.transport.is_closing() or self.transport.get_write_buffer_size():
            self.shut()
            return
        raw = self.transport.get_extra_info("socket")
        self.transport.abort()  # it closes the socket in the loop's next pass
        with suppress(OSError, AttributeError):
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            if sys.platform == "win32":  # where asyncio would first send an orderly FIN
                raw._sock.close()

    def blame(self, what: str) -> None:
        """Say why the connection is ending. The first cause is the one that is recorded."""
        for end in (self, self.peer or self):
            end._reason = end._reason or f"{_NAMES[self.dir]} {what}"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.made.set()
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        data = _BUFFER[:nbytes].tobytes()
        if not self.joined:
            self._early += self.greeted(data)
            return
        self.received(data)
        if self.peer and self.peer._eof:
            self.peer._close_when_quiet()

    def pause_writing(self) -> None:
        """Back-pressure: a game at a breakpoint holds up the server, not our memory."""
        (self.peer or self).stop_reading()

    def resume_writing(self) -> None:
        if not (source := (self.peer or self).transport).is_closing():
            source.resume_reading()

    def eof_received(self) -> bool:
        self._eof, can_stay_open = True, self.transport.get_extra_info("sslcontext") is None
        if self.joined:
            self.blame("closed the connection")
            self.finished()
            if self.peer is None or self.peer._eof or self.peer.gone.is_set():
                for end in (self, self.peer or self):
                    end.shut()
            else:
                self.peer.hang_up(clean=True, reason=self._reason)
                self._close_when_quiet()
        return can_stay_open

    def connection_lost(self, error: Exception | None) -> None:
        self.gone.set()
        self._error = error
        if not self.joined:
            return
        self.blame(f"was lost: {explain(error)}" if error else "closed the connection")
        if not self._eof:
            self.finished()
        if self.peer and not self.peer.gone.is_set():
            self.resume_writing()
            self.peer.hang_up(clean=error is None, reason=self._reason)
        else:
            self._record_close()

    def _close_when_quiet(self) -> None:
        """A half-closed connection still passes bytes, but once silent it is over for the log."""
        if self._quiet:
            self._quiet.cancel()
        loop = asyncio.get_running_loop()
        self._quiet = loop.call_later(_HALF_CLOSED_S[self.dir], self._record_close)

    def _record_close(self) -> None:
        self.connection.closed(self._reason)


E = TypeVar("E", bound=End)


async def dial(endpoint: Endpoint, make: Callable[[], E]) -> E:
    """Straight to the endpoint: no proxy setting is ever consulted. Raises OSError."""
    loop = asyncio.get_running_loop()
    secure = await loop.run_in_executor(None, _tls) if endpoint.scheme == "wss" else None
    errors = []
    for host in endpoint.hosts:
        try:
            async with asyncio.timeout(DIAL_S):
                name = endpoint.host if secure else None
                made = await loop.create_connection(
                    make, host, endpoint.port, ssl=secure, server_hostname=name
                )
            return made[1]
        except OSError as error:
            errors.append(error)
    raise errors[0]


def unreachable(what: str, endpoint: Endpoint, error: OSError, cure: str) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause, cure = error.verify_message, "name its authority's certificate in SSL_CERT_FILE"
    else:
        cause = explain(error)
    return f"cannot reach {what} at {endpoint}: {cause}; {cure}"


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
