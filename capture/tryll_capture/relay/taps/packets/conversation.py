"""One Tryll connection: both of its streams, handed to the intake in the order of cause."""

from collections.abc import Callable
from typing import NamedTuple

from tryll_capture.relay.intake import Connection
from tryll_capture.relay.taps.packets.frames import Frames
from tryll_capture.relay.taps.packets.greeting import Origins
from tryll_capture.relay.taps.packets.segments import ACK, FIN, RST, SYN, Segment
from tryll_capture.relay.taps.packets.stream import LONG_WAIT, SHORT_WAIT, Stream
from tryll_protocol.tryll.schema.model import Direction

GAP_REASON = "overflow"

_LOSS = (
    "packets of a Tryll connection are missing or cut short, and a gap marks each place;"
    " capture with a narrower filter, and with no snap length"
)


class _Speaker(NamedTuple):
    name: str
    dir: Direction
    stream: Stream
    frames: Frames


class SequenceRanges(NamedTuple):
    """The sequence numbers that each end of a past connection used, to know its stragglers by."""

    ranges: dict[bytes, tuple[int, int]]
    last_at: int

    def holds(self, segment: Segment) -> bool:
        origin, size = self.ranges[segment.source]
        return (segment.seq - origin) % 2**32 <= size + 1

    def began_with(self, syn: Segment) -> bool:
        """No copy of a SYN comes that late, so one that does starts anew with the old numbers."""
        return self.ranges[syn.source][0] == syn.seq and syn.at - self.last_at <= SHORT_WAIT


class TcpConversation:
    def __init__(
        self, origins: Origins, connection: Connection, warn: Callable[[str], None]
    ) -> None:
        self.last_at = 0
        self._connection = connection
        self._warn = warn
        self._game = _Speaker("the game", "out", Stream(origins.game_seq), Frames("out"))
        self._server = _Speaker("the server", "in", Stream(origins.server_seq), Frames("in"))
        self._sides = {origins.game: self._game, origins.server: self._server}
        self._close_reason = ""
        self._reset = False
        self._in_gap = False

    @property
    def weight(self) -> int:
        return self._game.stream.weight + self._server.stream.weight

    @property
    def span(self) -> SequenceRanges:
        ranges = {end: (side.stream.origin, side.stream.sent) for end, side in self._sides.items()}
        return SequenceRanges(ranges, self.last_at)

    @property
    def is_over(self) -> bool:
        if not self._close_reason or self._waiting_for():
            return False
        return self._reset or (self._game.stream.ended and self._server.stream.ended)

    def fits(self, segment: Segment) -> bool:
        stream = self._sides[segment.source].stream
        if segment.flags & SYN:
            return segment.seq == stream.origin
        return stream.offset(segment.seq) is not None

    def add(self, segment: Segment) -> None:
        side, other = self._sides[segment.source], self._sides[segment.target]
        self.last_at = max(self.last_at, segment.at)
        after = other.stream.acknowledge(segment.ack, segment.at) if segment.flags & ACK else 0
        side.stream.add(segment, after)
        if segment.flags & (FIN | RST):
            self._reset |= bool(segment.flags & RST)
            verb = "reset" if self._reset else "closed"
            self._close_reason = self._close_reason or f"{side.name} {verb} the connection"
        self._deliver()

    def skip_overdue_holes(self, now: int) -> None:
        """Give up the holes that have been waited for long enough."""
        while waiting := self._waiting_for():
            side, since = waiting
            crossed = side.stream.acknowledged > side.stream.position
            if now - since <= (SHORT_WAIT if crossed or self._reset else LONG_WAIT):
                return
            self.skip_hole()

    def skip_holes(self) -> None:
        while self._waiting_for():
            self.skip_hole()

    def skip_hole(self) -> None:
        """The one that has held things up the longest. There must be one."""
        waiting = self._waiting_for()
        assert waiting
        side, since = waiting
        if (size := side.stream.skip_hole()) and (missed := side.frames.skip(size)) != 0:
            self._warn(_LOSS)
            if side is self._game:
                self._connection.open()  # it spoke, so it is no probe
            self.gap(missed, since)
        self._deliver()

    def close(self, reason: str, at: int, *, cut: bool = False) -> None:
        """`cut` says that it went on beyond what we have."""
        self.skip_holes()
        for side in self._sides.values():
            if not (size := len(side.frames.splitter.unfinished)):
                continue
            if side.stream.ended or self._reset:
                problem = f"the connection ended {size:,} bytes into a frame"
                self._connection.broken(side.dir, problem, at)
            else:
                cut = True
        if cut:
            self.gap(None, at)
        self._connection.closed(self._close_reason or reason, at)

    def gap(self, missed: int | None, at: int) -> None:
        """Losses of unknown size with no message between them are one gap."""
        if missed or not self._in_gap:
            self._connection.lost(GAP_REASON, missed, at)
        self._in_gap = missed is None

    def _deliver(self) -> None:
        while turn := self._whose_turn():
            side, at = turn
            splitter = side.frames.splitter
            was_broken = splitter.fault
            if bodies := side.frames.feed(side.stream.take()):
                self._in_gap = False
                self._connection.heard(side.dir, bodies, at=at)
            if splitter.fault and not was_broken:
                self._connection.broken(side.dir, f"{splitter.fault}; no more of it is decoded", at)

    def _whose_turn(self) -> tuple[_Speaker, int] | None:
        """A piece waits for all that its sender had received, so no reply precedes its request."""
        game, server = self._game.stream, self._server.stream
        asked, told = game.ready and game.head, server.ready and server.head
        if told and game.reached(told.after):
            game_first = asked and server.reached(asked.after) and asked.at < told.at
            if not game_first:
                return self._server, told.at
        # Retransmissions can each claim to follow the other, and then the game goes first.
        if asked and (told or server.reached(asked.after)):
            return self._game, asked.at
        return None

    def _waiting_for(self) -> tuple[_Speaker, int] | None:
        """The side whose hole has held things up the longest, and since when."""
        waits = []
        for side, other in (self._game, self._server), (self._server, self._game):
            if head := side.stream.head:
                waits.append((other if side.stream.ready else side, head.at))
            elif not side.stream.reached(side.stream.sent):
                waits.append((side, side.stream.sent_at))
        return min(waits, key=lambda wait: wait[1], default=None)
