"""Where taps hand in what they hear. It gives each message its epoch, time and place in line.

Nothing here blocks or touches a disk. A tap that forwards calls a connection's methods only
through the guard. An `at`, in Unix microseconds, is for a tap that knows better than our clock when
something happened.
"""

import asyncio
import time

import structlog

from tryll_capture.journal.write.records import (
    Broken,
    Closed,
    Forced,
    Gap,
    MessagePart,
    Opened,
    ServerNews,
    Traffic,
)
from tryll_capture.relay.backlog import Backlog
from tryll_capture.relay.guard import Recorded
from tryll_capture.system.address import Endpoint
from tryll_capture.system.clock import Clock
from tryll_protocol.agent_log.envelope import connection_state
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.codec import MAX_MESSAGE

SENDERS = {"out": "the game", "in": "the server", None: "the feed"}

_MAX_HELD_BYTES = 2 * 1024 * 1024
_MAX_WARNINGS = 20
_RECORD_BYTES = 200

_Held = Opened | Traffic | MessagePart | Broken | Gap

log = structlog.get_logger()


class Intake:
    def __init__(self, backlog: Backlog, clock: Clock, last_epoch: int) -> None:
        self.backlog = backlog
        self.guard = backlog.guard
        self.clock = clock
        self.live: set[Recorded] = set()
        self.is_closed = False
        self.probes = 0
        self.sessions = 0
        self.warnings: list[str] = []
        self.unreachable: dict[Endpoint, str] = {}
        """Why a server could not be reached, until it can be."""
        self.upstream: Endpoint | None = None
        """Where a relay takes its next connection, unless a request names a route."""
        self.relayed: set[asyncio.Task[None]] = set()
        """A task for each connection that a relay has accepted, recorded or not."""
        self.busy_until = 0.0
        """A game that speaks HTTP may still be playing between its connections. Monotonic."""
        self.http_epoch = 0
        self.http_connections = 0
        self._last_epoch = last_epoch
        self._last_at = 0

    @property
    def sockets(self) -> int:
        """The game's open connections."""
        return len(self.relayed if self.is_closed else self.live)

    async def idle(self) -> None:
        """Returns once no connection is being relayed, and the game is not about to make one."""
        while self.relayed or time.monotonic() < self.busy_until:
            if self.relayed:
                await asyncio.wait(self.relayed)
            else:
                await asyncio.sleep(self.busy_until - time.monotonic())

    def warn(self, warning: str) -> None:
        """Into the log and `status`, once."""
        if warning not in self.warnings and len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(warning)
            log.warning(warning)

    def connection(self, at: int | None = None) -> "Connection":
        return Connection(self, Opened(0, self.time(at)))

    def failed(self, server: Endpoint, reason: str) -> None:
        """The server could not be reached. Only the first of a series is recorded."""
        if server not in self.unreachable:
            log.warning(reason)
            self.server_news("failed", reason)
        self.unreachable[server] = reason

    def reached(self, server: Endpoint) -> None:
        self.unreachable.pop(server, None)

    def server_news(self, state: str, reason: str, at: int | None = None) -> None:
        self.backlog.put(ServerNews(0, self.time(at), connection_state(state, reason)))

    def gap(self, reason: str, missed: int | None = None, at: int | None = None) -> None:
        self.backlog.put(Gap(0, self.time(at), reason, missed))

    def recording_failed(self, epoch: int, error: Exception) -> None:
        """Only the error's type is told, since its text may quote a conversation."""
        self.warn(f"some traffic was forwarded but not recorded: a fault ({type(error).__name__})")
        self.backlog.put(Gap(epoch, self.time(), "journal_error"))

    def close_all(self, reason: str) -> None:
        """Close them for good: what is forwarded from now on is not recorded."""
        self.guard.catch_up()
        self.is_closed = True
        connections = [each for each in self.live if isinstance(each, Connection)]
        for connection in sorted(connections, key=lambda connection: connection.epoch):
            connection.closed(reason)
        self.live.clear()
        if self.http_epoch:
            self.backlog.put(Closed(self.http_epoch, self.time(), reason))
            self.http_epoch = 0

    def next_epoch(self) -> int:
        self._last_epoch += 1
        self.sessions += 1
        return self._last_epoch

    def time(self, at: int | None = None) -> int:
        if at is None:
            return self.guard.job_time or self.clock.now()
        self._last_at = max(self._last_at, at - 1000 * self.clock.skew_ms())
        return self._last_at


class Connection:
    """Until its client speaks it may be a launcher's probe, and what it hears is held back."""

    def __init__(self, intake: Intake, opened: Opened) -> None:
        self.epoch = 0
        self._intake = intake
        self._live = False
        self._held: list[_Held] = [opened]
        self._held_bytes = 0

    def heard(
        self,
        dir: Direction | None,
        bodies: list[bytes],
        text: bool = False,
        at: int | None = None,
        begun: int = 0,
    ) -> None:
        """Whole messages, but for the `begun` bytes of the first that were heard as parts.

        With no `dir`, as on a feed, their types will tell.
        """
        self.take(Traffic(self.epoch, self._intake.time(at), dir, text, bodies, begun))

    def take(self, traffic: Traffic) -> None:
        if self._live:
            self._intake.backlog.offer(traffic)
        else:
            self._hold(traffic, traffic.dir, sum(map(len, traffic.bodies)))

    def heard_part(self, dir: Direction | None, offset: int, data: bytes) -> None:
        self._hold(MessagePart(self.epoch, self._intake.time(), dir, offset, data), dir, len(data))

    def failed(self, error: Exception) -> None:
        self.open()
        self._intake.recording_failed(self.epoch, error)

    def broken(self, dir: Direction | None, problem: str, at: int | None = None) -> None:
        """`problem` must not quote the bytes."""
        explanation = f"from {SENDERS[dir]}: {problem}"
        self._hold(Broken(self.epoch, self._intake.time(at), explanation), dir)

    def too_large(self, dir: Direction | None) -> None:
        self.broken(dir, f"a message over the limit of {MAX_MESSAGE:,} bytes was not decoded")

    def lost(self, reason: str, missed: int | None = None, at: int | None = None) -> None:
        """A gap in this connection alone."""
        self._hold(Gap(self.epoch, self._intake.time(at), reason, missed), "in")

    def forced_diagnostics(self) -> None:
        self.open()
        if self._live:
            self._intake.backlog.put(Forced(self.epoch, self._intake.time()))

    def open(self) -> None:
        """It is no probe: give it an epoch, and record what was held back."""
        if self._live or self._intake.is_closed:
            return
        intake, self._live = self._intake, True
        self.epoch = self.epoch or intake.next_epoch()
        intake.live.add(self)
        log.info("connected", epoch=self.epoch)
        for record in self._held:
            record.epoch = self.epoch
            self._pass_on(record)
        self._held, self._held_bytes = [], 0

    def closed(self, reason: str, at: int | None = None) -> None:
        """A half-closed connection that speaks again after this is opened again, as itself."""
        intake = self._intake
        if self._live:
            self._live = False
            intake.live.remove(self)
            intake.backlog.put(Closed(self.epoch, intake.time(at), reason))
            log.info("disconnected", epoch=self.epoch, reason=reason)
        elif self._held:
            intake.probes += 1
            self._held = []

    def _hold(self, record: _Held, dir: Direction | None, size: int = 0) -> None:
        if self._live:
            self._pass_on(record)
            return
        if self._intake.is_closed:
            return
        self._held = self._held or [Opened(self.epoch, record.at)]
        self._held.append(record)
        self._held_bytes += size + _RECORD_BYTES
        if self.epoch or dir != "in" or self._held_bytes > _MAX_HELD_BYTES:
            self.open()

    def _pass_on(self, record: _Held) -> None:
        if isinstance(record, Traffic | MessagePart):
            self._intake.backlog.offer(record)
        else:
            self._intake.backlog.put(record)
