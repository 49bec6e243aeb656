"""Making a turn or an event into an entry of the conversation, if it passes the filter."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from tryll_capture.journal.source import Source
from tryll_capture.page import present
from tryll_capture.page.search import find
from tryll_capture.page.shapes import Detail, Entry, Filter, Match
from tryll_capture.reading.turns import RecordReader, earlier_rows
from tryll_protocol.agent_log.coalesce import coalesce_in_order
from tryll_protocol.agent_log.model import Event, TurnRow, default_label
from tryll_protocol.analysis.findings import LOOK_BACK, findings
from tryll_protocol.analysis.search import Query, contains
from tryll_protocol.turns.build import build_turn
from tryll_protocol.turns.turn import Turn

MAX_EVENTS = 1000
"""As many as one turn lists."""

HEADS = """
    SELECT first_seq, name, turns.closed IS NULL, printf('%d.%d.%d', last_seq, closed, score_seq),
        closed - 1 - (SELECT max(closed) FROM turns t WHERE t.closed < turns.closed)
    FROM turns"""
"""A query for `Head`s. Turns are numbered as they close, so a hole is an eviction."""


class Head(NamedTuple):
    seq: int
    name: str
    open: int
    changes: str
    evicted_before: int | None

    def version(self, source: Source) -> str:
        """A pause changes what is said of a turn that has no end."""
        return f"{self.changes}.{self.evicted_before}.{self.open and source.state}"


def head_of(source: Source, turn_id: str) -> Head:
    return Head(*source.snapshot.one(f"{HEADS} WHERE name = ?", turn_id))


class Entries:
    """For one query: it remembers the turns that it has built."""

    def __init__(self, source: Source, filter: Filter) -> None:
        self._source = source
        self._filter = filter
        self._query = Query(status=filter.status, finding=filter.finding)
        self._reader = RecordReader(source, glance=True)
        self._built: dict[str, Turn | None] = {}
        self._label = cache(self._read_label)

    def of_turn(self, head: Head) -> Entry | None:
        is_open = bool(head.open) and not self._source.file_header
        entry = self._turn_entry(head.name, is_open) or (Entry(seq=head.seq) if is_open else None)
        if entry:
            entry.version = head.version(self._source)
            entry.evicted_before = head.evicted_before or 0
        return entry

    def of_events(self, events: Iterable[Event]) -> Iterator[Entry]:
        """For events outside any turn."""
        filter = self._filter
        for event in self._shown(list(events)):
            entry = present.event_entry(event)
            if filter.text:
                if not (match := find([event], filter.text)):
                    continue
                entry.match = match
            if filter.mode != "conversation" or (entry.match and not entry.note):
                entry.events = [present.raw(event)]
            if entry.note or entry.events:
                entry.label = self._label(event.epoch, event.agent_id) if event.agent_id else ""
                yield entry

    def detail(self, reader: RecordReader, turn_id: str) -> Detail:
        """`reader` is kept from one query to the next, so as not to replay the agent's past."""
        record = reader.find(turn_id)
        turn = build_turn(record)
        entry = self.of_turn(head_of(self._source, turn_id))
        assert entry
        _list_events(entry, coalesce_in_order(record.events, self._source.merge_rule))
        prompted = (t.id for t in self._earlier(turn_id) if any(n.prompt for n in t.nodes))
        return Detail(present.spelled(turn), entry, next(prompted, ""))

    def _turn_entry(self, name: str, is_open: bool) -> Entry | None:
        source, filter = self._source, self._filter
        events = list(source.turn_events(name)) if filter.text or self._is_raw else []
        match = self._search(name, events) if filter.text else None
        if (filter.text and not match) or not (row := source.turn_row(name)):
            return None
        if turn := self._turn(row):
            found = findings(turn, self._looking_back(turn))
            if not self._query.matches(turn, found):
                return None
            entry = present.turn_entry(turn, found, open=is_open)
        elif events and self._query == Query():  # a plugin gives turns to mere requests too
            entry = present.event_entry(events[0])
        else:
            return None
        entry.match = match
        if self._is_raw or not turn:
            _list_events(entry, self._shown(events))
        return entry

    def _search(self, name: str, events: list[Event]) -> Match | None:
        words = self._filter.text
        if contains(name, words) and contains(words, name):
            return Match("turn", name)
        score = filter(None, [self._source.score(name)])
        merged = [*coalesce_in_order(events, self._source.merge_rule), *score]
        return find(merged, words, prompts=self._filter.prompts)

    @property
    def _is_raw(self) -> bool:
        return self._filter.mode != "conversation"

    def _shown(self, events: list[Event]) -> list[Event]:
        if self._filter.mode == "unmerged":
            return events
        return coalesce_in_order(events, self._source.merge_rule)

    def _turn(self, row: TurnRow) -> Turn | None:
        if row.turn not in self._built:
            record = self._reader.read(row)
            self._built[row.turn] = record and build_turn(record)
        return self._built[row.turn]

    def _earlier(self, turn_id: str) -> Iterator[Turn]:
        rows = islice(earlier_rows(self._source, turn_id), LOOK_BACK)
        return filter(None, map(self._turn, rows))

    def _looking_back(self, turn: Turn) -> list[Turn]:
        """Findings compare a node with its last run, so the turns before that need no reading."""
        wanted = {node.name for node in turn.nodes if node.converses and turn.has_diagnostics}
        earlier: list[Turn] = []
        turns = self._earlier(turn.id)
        while wanted and (other := next(turns, None)):
            earlier.insert(0, other)
            wanted -= {node.name for node in other.nodes if node.prompt}
        return earlier

    def _read_label(self, epoch: int, agent_id: int) -> str:
        sql = "SELECT label FROM agents WHERE agent_id = ? AND epoch = ?"
        row = self._source.snapshot.one(sql, str(agent_id), epoch)
        return (row and row[0]) or default_label(agent_id)


def _list_events(entry: Entry, events: list[Event]) -> None:
    """The last one is never left out, since it has the diagnostics."""
    entry.more_events = max(len(events) - MAX_EVENTS, 0)
    listed = [*events[: MAX_EVENTS - 1], events[-1]] if entry.more_events else events
    entry.events = [present.raw(event) for event in listed]
