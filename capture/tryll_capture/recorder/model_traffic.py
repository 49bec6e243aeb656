"""Model servers' traffic, translated into messages that are stored like Tryll's own.

The translators' state is in memory only, since it holds words and credentials. A recorder that
takes over from another therefore ends the turns that were under way, and says so with a gap.
"""

from collections.abc import Mapping
from typing import Protocol
from urllib.parse import unquote

from tryll_capture.journal.format.tables import Mode
from tryll_capture.journal.write import records
from tryll_capture.journal.write.records import HttpBytes, HttpClosed, Record, Traffic
from tryll_capture.system.tags import parse_tags
from tryll_protocol.calls import output
from tryll_protocol.calls.http import HttpTranslator
from tryll_protocol.calls.output import Ids, Output, Unread
from tryll_protocol.calls.realtime import Realtime, is_realtime, is_realtime_route
from tryll_protocol.errors import TryllError
from tryll_protocol.tryll.wire.message import Message

MAX_ROUTES = 32
"""Further routes are counted together."""


class Sink(Protocol):
    def record(self, record: Record) -> None: ...

    def store_translated(
        self,
        epoch: int,
        at: int,
        message: Message,
        *,
        tags: Mapping[str, str],
        provisional: bool,
    ) -> None: ...

    def end_turns(self, epoch: int, agent_id: int = 0) -> int: ...

    def label(self, epoch: int, agent_id: int, text: str) -> None: ...

    def translated(self, epoch: int, dialect: str) -> None: ...


class Counters(Ids, Protocol):
    """The part of the ledger that this reads and keeps."""

    mode: Mode
    erasures: int
    other_requests: dict[str, int]


class ModelTraffic:
    def __init__(self, sink: Sink, ledger: Counters) -> None:
        self._sink = sink
        self._ledger = ledger
        self._output = Output(ledger)
        self._translators: dict[int, HttpTranslator | Realtime] = {}
        """By epoch."""
        self._undecided: dict[int, records.Opened] = {}
        """Epochs that have opened, and have yet to show what they speak."""
        self._tryll: set[int] = set()
        """Epochs whose text is Tryll's, and need not be parsed here as well."""
        self._is_storing = False

    def takes(self, record: Record) -> bool:
        """Shown every record. True for one that it has dealt with."""
        if isinstance(record, Traffic):
            return self._takes_traffic(record)
        if self._is_storing:
            return False
        self._catch_up(record.at)
        match record:
            case HttpBytes() | HttpClosed():
                self._http(record)
                return True
            case records.Opened():
                self._undecided[record.epoch] = record
            case records.Closed():
                self._close(record)
            case records.Gap():
                for epoch, translator in self._translators.items():
                    if record.epoch in (0, epoch):
                        translator.doubt()
        return False

    def tick(self, at: int) -> None:
        """Close the turns whose tool results are overdue."""
        self._catch_up(at)
        for epoch, translator in self._translators.items():
            translator.expire()
            self._store(epoch)

    def _takes_traffic(self, traffic: Traffic) -> bool:
        epoch, session = traffic.epoch, self._translators.get(traffic.epoch)
        if epoch in self._tryll or not (traffic.text and traffic.dir and traffic.bodies):
            return False
        if session is None and not self._speaks_realtime(epoch, traffic.bodies[0]):
            return False
        self._catch_up(traffic.at)
        if not isinstance(session, Realtime):
            session = self._translators[epoch] = self._realtime(epoch)
        for body in traffic.bodies:
            session.feed(traffic.dir, body)
        self._store(epoch)
        return True

    def _speaks_realtime(self, epoch: int, message: bytes) -> bool:
        if is_realtime(message):
            return True
        if b'"payload"' in message:
            self._tryll.add(epoch)
            return False
        opened = self._undecided.get(epoch)
        return opened is not None and is_realtime_route(opened.path)

    def _realtime(self, epoch: int) -> Realtime:
        opened = self._undecided.pop(epoch, None)
        if opened:
            return Realtime(self._output, opened.character, self._tags(opened.tags), opened.path)
        self._take_over(epoch)
        session = Realtime(self._output)
        session.doubt()
        return session

    def _http(self, record: HttpBytes | HttpClosed) -> None:
        epoch, http = record.epoch, self._translators.get(record.epoch)
        if not isinstance(http, HttpTranslator):
            http = self._translators[epoch] = HttpTranslator(self._output, self._tags)
            if not self._undecided.pop(epoch, None):
                self._take_over(epoch)
        if isinstance(record, HttpClosed):
            http.close(record.connection, record.by, record.reason)
        elif record.skipped:
            http.skip(record.connection, record.dir, record.offset, record.skipped)
        else:
            starts = record.starts_request
            http.feed(
                record.connection, record.dir, record.offset, record.data, starts_request=starts
            )
        self._store(epoch)

    def _take_over(self, epoch: int) -> None:
        if self._sink.end_turns(epoch):
            self._output.items.append(output.Lost())

    def _close(self, closed: records.Closed) -> None:
        self._undecided.pop(closed.epoch, None)
        self._tryll.discard(closed.epoch)
        translator = self._translators.pop(closed.epoch, None)
        if isinstance(translator, Realtime) and closed.reason.startswith("the game"):
            translator.close(by_game=True, reason=closed.reason)
        elif translator:
            translator.abandon()
        self._store(closed.epoch)

    def _catch_up(self, at: int) -> None:
        """With the time, and with any command since the last record."""
        ledger, state = self._ledger, self._output
        state.now, state.recording = at, ledger.mode == "recording"
        if state.erasures != ledger.erasures:
            state.erasures = ledger.erasures
            for epoch, translator in self._translators.items():
                translator.forget()
                self._store(epoch)

    def _tags(self, header: str) -> dict[str, str]:
        """A comma or a letter outside ASCII can be percent-encoded."""
        try:
            return parse_tags(unquote(pair) for pair in header.split(",") if pair.strip())
        except TryllError:
            explanation = "an X-Tryll-Tags header was left out: write it as KEY=VALUE,KEY=VALUE"
            self._output.items.append(Unread(explanation))
            return {}

    def _store(self, epoch: int) -> None:
        sink, now = self._sink, self._output.now
        self._is_storing, has_lost = True, False
        for item in self._output.take():
            match item:
                case output.Translated(at, message, tags, provisional):
                    sink.store_translated(epoch, at, message, tags=tags, provisional=provisional)
                case output.Named(agent_id, name):
                    sink.label(epoch, agent_id, name)
                case output.Spoken(dialect):
                    sink.translated(epoch, dialect)
                case output.Ended(agent_id):
                    sink.end_turns(epoch, agent_id)
                case Unread(explanation):
                    sink.record(records.Broken(epoch, now, explanation))
                case output.Lost() if not has_lost:
                    has_lost = True
                    sink.record(records.Gap(epoch, now, "journal_error"))
                case output.Passed(route):
                    self._count(route)
        self._is_storing = False

    def _count(self, route: str) -> None:
        counts = self._ledger.other_requests
        if route not in counts and len(counts) >= MAX_ROUTES:
            route = "other"
        # A new table, since a receipt may hold the old one.
        self._ledger.other_requests = counts | {route: counts.get(route, 0) + 1}
