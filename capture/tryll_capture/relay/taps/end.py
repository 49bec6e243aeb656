"""One socket of a tap. What it reads goes to its peer at once, and to the intake later.

    new ──connection_made──> made ──start──> joined ──eof_received──> half-closed
                               └──────────────┴──────connection_lost──────┴──> gone

Invariants:

- Until it is joined it forwards nothing. Bytes, an end of input or a loss that come early are
  kept, with reading paused, and `start` plays them back.
- It buffers no more than its transport does: while a peer cannot write, its source does not read.
- Whatever it tells the intake goes through `record`, and so through the guard.
- An ending is mirrored: a close as a close, a half-close as a half-close, a reset as a reset.
- The first cause of an ending is the one that is recorded, once both ends are gone or a
  half-closed connection has fallen silent.
"""

import asyncio
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Generic, TypeVar, cast

from tryll_capture.relay.guard import Guard, Recorded
from tryll_capture.relay.intake import SENDERS
from tryll_capture.system.address import explain
from tryll_protocol.tryll.schema.model import Direction

_RESET_ON_CLOSE = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)
# Every read is dealt with before the next begins, so one buffer serves all connections.
_BUFFER = memoryview(bytearray(64 * 1024))

C = TypeVar("C", bound=Recorded)


class End(asyncio.BufferedProtocol, Generic[C]):
    """As it stands, it is a plain stream of bytes. `C` is what it is recorded as."""

    HALF_CLOSED_S: ClassVar = {"out": 3.0, "in": 1.0, None: 0.0}
    """By the direction that has ended. After the game's, an answer may still be on its way."""

    transport: asyncio.Transport
    connection: C
    dir: Direction | None
    guard: Guard

    def __init__(self) -> None:
        self.peer: End[C] | None = None
        self.joined = False
        self.only_listens = False
        """Its bytes go to the peer as they are, and to `listen`."""
        self._passes = False
        """It only listens, and neither end has begun to close: the path of nearly every read."""
        self._is_ending = False
        self._is_full = False
        """What it has to write has piled up, so its peer must not read."""
        self.gone = asyncio.Event()
        self.ended_by: Direction | None = None
        self.reason = ""
        self.eof = False
        self._early = b""
        self._error: Exception | None = None
        self._finished = False
        self._sent_eof = False
        self._quiet: asyncio.TimerHandle | None = None

    def join(
        self, peer: "End[C] | None", dir: Direction | None, connection: C, guard: Guard
    ) -> None:
        """`dir` is the way that what this end reads is going."""
        self.peer, self.dir, self.connection, self.guard = peer, dir, connection, guard

    def start(self) -> None:
        """Once both ends are joined: catch up with what happened while they were not."""
        self.joined = True
        self.listen_only(self.only_listens)
        self.resume_reading()
        if self.peer and self.peer._is_full:
            self.stop_reading()
        early, self._early = self._early, b""
        if early:
            self.received(early)
        if self.gone.is_set():
            self.connection_lost(self._error)
        elif self.eof:
            self.eof_received()

    def detach(self) -> None:
        """Leave the peer and stay open, as before the join. It reads on, to notice an ending."""
        if self._quiet:
            self._quiet.cancel()
        self.joined = self._passes = False
        self.peer = self._quiet = None
        self.resume_reading()

    def release(self) -> None:
        """Close, and break the cycle with the peer so that no garbage collection has to."""
        self.shut()
        self.detach()

    def listen_only(self, only_listens: bool) -> None:
        self.only_listens = only_listens
        is_ending = self._is_ending or (self.peer and self.peer.eof)
        self._passes = only_listens and self.joined and not is_ending

    @property
    def has_ended(self) -> bool:
        return self.eof or self.gone.is_set()

    @property
    def is_fresh(self) -> bool:
        """While it is not joined: nothing has come, not even an ending."""
        return not (self._early or self.has_ended)

    # What each kind of end does in its own way.

    def received(self, data: bytes) -> None:
        assert self.peer
        self.peer.write(data)
        self.record(self.listen, data, len(data))

    def listen(self, data: bytes) -> None:
        """Behind the guard: record bytes that have been forwarded."""
        raise NotImplementedError

    def finished(self) -> None:
        """Nothing more will be received."""

    def record_close(self) -> None:
        raise NotImplementedError

    def received_early(self, data: bytes) -> bytes:
        """Take what belongs to a handshake from bytes that came before the join; give the rest."""
        self.stop_reading()
        return data

    def hang_up(self, *, clean: bool, reason: str) -> None:
        """The peer will send nothing more."""
        assert self.peer
        if not clean:
            self.reset()
        elif self.peer.gone.is_set():
            self.shut()
        else:
            self.end_output()

    # What they share.

    def record(self, job: Callable[[Any], None], argument: Any = None, size: int = 0) -> None:
        self.guard.later(self.connection, job, argument, size)

    def write(self, data: bytes) -> None:
        if not (self._sent_eof or self.transport.is_closing()):
            self.transport.write(data)

    def stop_reading(self) -> None:
        if not self.transport.is_closing():
            self.transport.pause_reading()

    def resume_reading(self) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()

    def end_output(self) -> None:
        if self._sent_eof or self.transport.is_closing():
            return
        self._sent_eof = True
        self._leave_fast_path()
        if self.transport.can_write_eof():
            with suppress(OSError):
                self.transport.write_eof()
        elif self.transport.get_write_buffer_size():
            self.transport.close()
        else:  # TLS would keep the socket open until a busy server answered its goodbye
            self.transport.abort()

    def shut(self) -> None:
        """Close once what we owe is written. A TLS transport must not be told twice."""
        self._leave_fast_path()
        if not self.transport.is_closing():
            self.transport.close()

    def reset(self) -> None:
        """A reset, unless that would throw away bytes that we still owe."""
        if self.transport.is_closing() or self.transport.get_write_buffer_size():
            self.shut()
            return
        raw = self.transport.get_extra_info("socket")
        with suppress(OSError, AttributeError):
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        self.transport.abort()  # it closes the socket in the loop's next pass
        if sys.platform == "win32":  # where asyncio would first send an orderly FIN
            with suppress(OSError, AttributeError):
                raw._sock.close()

    def blame(self, what: str) -> None:
        """Say why the connection is ending, unless that is known already."""
        for end in (self, self.peer or self):
            if not end.reason:
                end.ended_by, end.reason = self.dir, f"{SENDERS[self.dir]} {what}"

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        data = _BUFFER[:nbytes].tobytes()
        if self._passes and self.peer:
            self.peer.transport.write(data)
            self.guard.later(self.connection, self.listen, data, nbytes)
        elif self.joined:
            self.received(data)
            if self.peer and self.peer.eof:
                self.peer._record_close_when_quiet()
        else:
            self._early += self.received_early(data)

    def pause_writing(self) -> None:
        """Back-pressure: a game at a breakpoint holds up the server, not our memory."""
        self._is_full = True
        (self.peer or self).stop_reading()

    def resume_writing(self) -> None:
        self._is_full = False
        (self.peer or self).resume_reading()

    def eof_received(self) -> bool:
        self.eof = True
        can_stay_open = self.transport.get_extra_info("sslcontext") is None
        if self.joined:
            self._end_input("closed the connection")
            if self.peer is None or self.peer.eof or self.peer.gone.is_set():
                for end in (self, self.peer or self):
                    end.shut()
            else:
                self.peer.hang_up(clean=True, reason=self.reason)
                self._record_close_when_quiet()
        return can_stay_open

    def connection_lost(self, error: Exception | None) -> None:
        self.gone.set()
        self._error = error
        # Cycles that only a full collection would undo: on Windows a closed transport still refers
        # to us, and in Python 3.11 to itself.
        self.transport.set_protocol(asyncio.Protocol())
        getattr(self.transport, "__dict__", {}).pop("_read_ready_cb", None)
        if not self.joined:
            return
        if not self._finished:
            self._end_input(f"was lost: {explain(error)}" if error else "closed the connection")
        if self.peer and not self.peer.gone.is_set():
            self.peer.resume_reading()
            self.peer.hang_up(clean=error is None, reason=self.reason)
        else:
            self.record_close()

    def _end_input(self, what: str) -> None:
        self._leave_fast_path()
        self.guard.catch_up()  # a close frame among the last reads tells a better reason
        self.blame(what)
        self._finished = True
        self.finished()

    def _leave_fast_path(self) -> None:
        """From now on each read goes through `received`, which knows about endings."""
        for end in (self, self.peer or self):
            end._passes, end._is_ending = False, True

    def _record_close_when_quiet(self) -> None:
        """A half-closed connection still passes bytes, but once silent it is over for the log."""
        if self._quiet:
            self._quiet.cancel()
        loop = asyncio.get_running_loop()
        self._quiet = loop.call_later(self.HALF_CLOSED_S[self.dir], self.record_close)
