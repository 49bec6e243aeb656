"""Where taps hand in what they hear. It gives each message its epoch, time and place in line.

Nothing here blocks or touches a disk. An `at`, in Unix microseconds, is for a tap that knows
better than our clock when something happened.
"""

import structlog

from tryll_capture.journal.records import Broken, Closed, Forced, Gap, Opened, ServerNews, Traffic
from tryll_capture.relay.backlog import Backlog
from tryll_capture.system.clock import Clock
from tryll_protocol.agent_log.envelope import connection_state
from tryll_protocol.schema.model import Direction
from tryll_protocol.wire.codec import MAX_MESSAGE

_MAX_HELD_BYTES = 2 * 1024 * 1024
_RECORD_BYTES = 200
_SENDERS = {"out": "the game", "in": "the server", None: "the feed"}

log = structlog.get_logger()


class Intake:
    def __init__(self, backlog: Backlog, clock: Clock, last_epoch: int) -> None:
        self.backlog = backlog
        self.clock = clock
        self.live: set[Connection] = set()
        self.is_closed = False
        self.probes = 0
        self.sessions = 0
        self.unreachable = ""
        """Why the server could not be reached, until it can be."""
        self._last_epoch = last_epoch
        self._last_at = 0

    def connection(self, at: int | None = None) -> "Connection":
        self.unreachable = ""
        return Connection(self, self.time(at))

    def failed(self, reason: str) -> None:
        """The server could not be reached. Only the first of a series is recorded."""
        if not self.unreachable:
            log.warning(reason)
            self.server_news("failed", reason)
        self.unreachable = reason

    def server_news(self, state: str, reason: str, at: int | None = None) -> None:
        self.backlog.put(ServerNews(0, self.time(at), connection_state(state, reason)))

    def gap(self, reason: str, missed: int | None = None, at: int | None = None) -> None:
        self.backlog.put(Gap(0, self.time(at), reason, missed))

    def close_all(self, reason: str) -> None:
        """For good: what a dying socket still delivers opens nothing."""
        self.is_closed = True
        for connection in sorted(self.live, key=lambda connection: connection.epoch):
            connection.closed(reason)

    def next_epoch(self) -> int:
        self._last_epoch += 1
        self.sessions += 1
        return self._last_epoch

    def time(self, at: int | None) -> int:
        if at is None:
            return self.clock.now()
        self._last_at = max(self._last_at, at - 1000 * self.clock.skew_ms())
        return self._last_at


class Connection:
    """Until its client speaks it may be a launcher's probe, and what it hears is held back."""

    def __init__(self, intake: Intake, at: int) -> None:
        self.epoch = 0
        self._intake = intake
        self._now, self._offer = intake.clock.now, intake.backlog.offer
        self._live = False
        self._held: list[Opened | Traffic | Broken | Gap] = [Opened(0, at)]
        self._held_bytes = 0

    def heard(
        self, dir: Direction | None, bodies: list[bytes], text: bool = False, at: int | None = None
    ) -> None:
        """Whole messages. With no `dir`, as on a feed, their types will tell."""
        at = self._now() if at is None else self._intake.time(at)
        traffic = Traffic(self.epoch, at, dir, text, bodies)
        if self._live:
            self._offer(traffic)
        else:
            self._hold(traffic, dir, sum(map(len, bodies)))

    def broken(self, dir: Direction | None, problem: str, at: int | None = None) -> None:
        """`problem` must not quote the bytes."""
        explanation = f"from {_SENDERS[dir]}: {problem}"
        self._hold(Broken(self.epoch, self._intake.time(at), explanation), dir)

    def too_large(self, dir: Direction | None) -> None:
        self.broken(dir, f"a message over the limit of {MAX_MESSAGE:,} bytes was not decoded")

    def lost(self, reason: str, missed: int | None = None, at: int | None = None) -> None:
        """A gap in this connection alone."""
        self._hold(Gap(self.epoch, self._intake.time(at), reason, missed), "in")

    def forced_diagnostics(self) -> None:
        self.open()
        if self._live:
            self._intake.backlog.put(Forced(self.epoch, self._intake.clock.now()))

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

    def _hold(self, record: Traffic | Broken | Gap, dir: Direction | None, size: int = 0) -> None:
        if self._live:
            self._pass_on(record)
            return
        self._held = self._held or [Opened(self.epoch, record.at)]
        self._held.append(record)
        self._held_bytes += size + _RECORD_BYTES
        if self.epoch or dir != "in" or self._held_bytes > _MAX_HELD_BYTES:
            self.open()

    def _pass_on(self, record: Opened | Traffic | Broken | Gap) -> None:
        if isinstance(record, Traffic):
            self._offer(record)
        else:
            self._intake.backlog.put(record)
