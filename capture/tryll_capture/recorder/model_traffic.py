"""Telling a model server's records from Tryll's, and following each epoch of them.

What follows a wire is in memory only, since it holds words and credentials. A recorder that takes
over from another therefore ends the turns that were under way, and says so with a gap.
"""

from collections.abc import Mapping
from typing import Protocol
from urllib.parse import unquote

from tryll_capture.journal.write import records
from tryll_capture.journal.write.filer import Filer
from tryll_capture.journal.write.records import HttpBytes, HttpClosed, Record, Traffic
from tryll_capture.recorder.open_turns import OpenTurns
from tryll_capture.recorder.recorded_call import RecordedCall, Surroundings
from tryll_capture.recorder.withholding import CallWithholding
from tryll_capture.system.tags import parse_tags
from tryll_protocol.calls.call import Call
from tryll_protocol.calls.exchange import RequestHead
from tryll_protocol.calls.http import HttpConnections
from tryll_protocol.calls.listener import Listener, Mark
from tryll_protocol.calls.realtime import Realtime, is_realtime, is_realtime_route
from tryll_protocol.errors import TryllError
from tryll_protocol.tryll.wire.message import Message

MAX_ROUTES = 32
"""Further routes are counted together."""


class TrafficSink(Protocol):
    """It takes what a model server's traffic has beside its calls."""

    def record_plainly(self, record: Record) -> None: ...

    def store_message(self, epoch: int, at: int, message: Message) -> None: ...


class _EpochListener(Listener):
    wire: HttpConnections | Realtime

    def __init__(
        self, number: int, recorder: TrafficSink, filer: Filer, withholding: CallWithholding
    ) -> None:
        super().__init__()
        self.turns = OpenTurns(number, filer)
        self.erasures = filer.ledger.erasures
        self._number = number
        self._recorder = recorder
        self._ledger = filer.ledger
        self._surroundings = Surroundings(filer, self, self.turns, withholding, {})
        self._lost_at: int | None = None

    def catch_up(self, at: int) -> None:
        """Catch up with the time, and with any command since the last record."""
        self.now, self.recording = at, self._ledger.mode == "recording"
        if self.erasures != self._ledger.erasures:
            self.erasures = self._ledger.erasures
            self.turns.close_waiting()
            self._surroundings.withholding.forget()

    def begin(self, call: Call, asked: Mark, tags: Mapping[str, str]) -> RecordedCall:
        return RecordedCall(call, tags, asked, self._surroundings)

    def message(self, message: Message) -> None:
        self._recorder.store_message(self._number, self.now, message)

    def withhold(self, said: str) -> None:
        self._surroundings.filer.withheld.words.add(said, is_answer=False)

    def count(self, route: str) -> None:
        counts = self._ledger.other_requests
        if route not in counts and len(counts) >= MAX_ROUTES:
            route = "other"
        # A new table, since a receipt may hold the old one.
        self._ledger.other_requests = counts | {route: counts.get(route, 0) + 1}

    def unread(self, explanation: str) -> None:
        self._recorder.record_plainly(records.Broken(self._number, self.now, explanation))

    def lost(self) -> None:
        if self._lost_at != self.now:  # one gap will do for one record
            self._lost_at = self.now
            self._recorder.record_plainly(records.Gap(self._number, self.now, "journal_error"))

    def read_tags(self, header: str) -> dict[str, str]:
        """A comma or a letter outside ASCII can be percent-encoded."""
        try:
            return parse_tags(unquote(pair) for pair in header.split(",") if pair.strip())
        except TryllError:
            self.unread("an X-Tryll-Tags header was left out: write it as KEY=VALUE,KEY=VALUE")
            return {}


class ModelTraffic:
    def __init__(self, recorder: TrafficSink, filer: Filer) -> None:
        self._recorder = recorder
        self._filer = filer
        self._withholding = CallWithholding(filer.withheld)
        self._epochs: dict[int, _EpochListener] = {}
        self._undecided: dict[int, records.Opened] = {}
        """Epochs that have opened, and have yet to show what they speak."""
        self._tryll: set[int] = set()
        """Epochs whose text is Tryll's, and need not be parsed here as well."""

    def takes(self, record: Record) -> bool:
        """Shown every record. True for one that it has dealt with."""
        if isinstance(record, Traffic):
            return self._takes_traffic(record)
        if isinstance(record, HttpBytes | HttpClosed):
            self._http(record)
            return True
        if isinstance(record, records.Opened):
            self._undecided[record.epoch] = record
        elif isinstance(record, records.Closed):
            self._close(record)
        elif isinstance(record, records.Gap):
            for number, epoch in self._epochs.items():
                if record.epoch in (0, number):
                    epoch.wire.doubt()
        return False

    def tick(self, at: int) -> None:
        for epoch in self._epochs.values():
            epoch.catch_up(at)
            epoch.turns.expire(at)

    def _takes_traffic(self, traffic: Traffic) -> bool:
        if traffic.epoch in self._tryll or not (traffic.text and traffic.dir and traffic.bodies):
            return False
        epoch = self._epochs.get(traffic.epoch)
        if epoch is None and not self._speaks_realtime(traffic.epoch, traffic.bodies[0]):
            return False
        epoch = epoch or self._begin_realtime(traffic)
        epoch.catch_up(traffic.at)
        if isinstance(epoch.wire, Realtime):
            for body in traffic.bodies:
                epoch.wire.feed(traffic.dir, body)
        return True

    def _speaks_realtime(self, epoch: int, message: bytes) -> bool:
        if is_realtime(message):
            return True
        if b'"payload"' in message:
            self._tryll.add(epoch)
            return False
        opened = self._undecided.get(epoch)
        return opened is not None and is_realtime_route(opened.path)

    def _begin_realtime(self, traffic: Traffic) -> _EpochListener:
        opened = self._undecided.get(traffic.epoch)
        epoch = self._begin(traffic)
        given = opened or records.Opened(traffic.epoch, traffic.at)
        head = RequestHead("GET", given.path, [], given.character, epoch.read_tags(given.tags), "")
        epoch.wire = Realtime(epoch, head)
        if opened is None:
            epoch.wire.doubt()
        return epoch

    def _http(self, record: HttpBytes | HttpClosed) -> None:
        epoch = self._epochs.get(record.epoch)
        if epoch is None:
            epoch = self._begin(record)
            epoch.wire = HttpConnections(epoch, epoch.read_tags)
        epoch.catch_up(record.at)
        assert isinstance(epoch.wire, HttpConnections)
        if isinstance(record, HttpClosed):
            epoch.wire.close(record.connection, record.by, record.reason)
            return
        connection = epoch.wire.get(record.connection)
        if record.starts_request:
            connection.upstream = record.upstream
        if record.skipped:
            connection.skip(record.dir, record.offset, record.skipped)
        else:
            connection.feed(
                record.dir, record.offset, record.data, starts_request=record.starts_request
            )

    def _begin(self, first: Record) -> _EpochListener:
        epoch = _EpochListener(first.epoch, self._recorder, self._filer, self._withholding)
        self._epochs[first.epoch] = epoch
        epoch.catch_up(first.at)
        has_taken_over = self._undecided.pop(first.epoch, None) is None
        if has_taken_over and self._filer.close_turns_of(first.epoch):
            epoch.lost()
        return epoch

    def _close(self, closed: records.Closed) -> None:
        self._undecided.pop(closed.epoch, None)
        self._tryll.discard(closed.epoch)
        epoch = self._epochs.pop(closed.epoch, None)
        if epoch is None:
            return
        epoch.catch_up(closed.at)
        if isinstance(epoch.wire, Realtime) and closed.reason.startswith("the game"):
            epoch.wire.close(by_game=True, reason=closed.reason)
        else:
            epoch.wire.abandon()
        epoch.turns.close_waiting()
