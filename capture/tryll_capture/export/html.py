"""The viewer as one read-only page with the selection inside it, written a turn at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from tryll_capture.export.job import ExportJob
from tryll_capture.page import present
from tryll_capture.page.assets import standalone_page
from tryll_capture.page.entries import head_of
from tryll_capture.page.overview import outline
from tryll_capture.page.shapes import Agent, Entry, Item, Overview
from tryll_capture.reading.turns import RecordReader, examine
from tryll_protocol.agent_log.coalesce import coalesce, coalesce_in_order
from tryll_protocol.agent_log.model import Event, TurnRow
from tryll_protocol.analysis.findings import FindingDetector
from tryll_protocol.errors import TryllError
from tryll_protocol.turns.build import build_turn

_PROGRESS_EVERY = 100


def render(job: ExportJob) -> Iterator[bytes]:
    if job.rules:
        raise TryllError("html has no place for --rules; use turn-trace or execution-trace")
    total = job.source.count_turns(job.selection)
    before, after = standalone_page()
    yield before.encode()
    page = _Page(job)
    for done, row in enumerate(job.source.turn_rows(job.selection)):
        if not done % _PROGRESS_EVERY:
            job.progress(done, total)
        yield _embedded(page.turn(row))
    yield from map(_embedded, page.other_events())
    yield _embedded(Item(overview=page.overview()))
    yield after.encode()


def _embedded(item: Item) -> bytes:
    """With no `<` in it, nothing that the game said can end the element."""
    data = msgspec.json.encode(item).replace(b"<", b"\\u003c")
    return b'<script type="application/json">%b</script>\n' % data


class _Page:
    def __init__(self, job: ExportJob) -> None:
        self._job = job
        self._source = job.source
        self._reader = RecordReader(job.source)
        self._detector = FindingDetector()
        self._turns: Counter[str] = Counter()
        self._prompted: dict[str, str] = {}

    def turn(self, row: TurnRow) -> Item:
        job = self._job
        if not (record := self._reader.read(row)):  # a plugin gives turns to mere requests too
            events = list(self._redacted(self._source.turn_events(row.turn)))
            return self._item(present.event_entry(events[0]), events)
        record = record.redacted(job.redactor)
        turn = build_turn(record)
        entry = present.turn_entry(turn, examine(self._source, turn, self._detector, job.redactor))
        if not (job.selection.agent or job.selection.epoch or job.selection.turn):
            entry.evicted_before = head_of(self._source, turn.id).evicted_before or 0
        item = self._item(entry, record.events)
        item.turn, item.previous = present.spelled(turn), self._prompted.get(turn.agent, "")
        self._turns[turn.agent] += 1
        if any(node.prompt for node in turn.nodes):
            self._prompted[turn.agent] = turn.id
        return item

    def other_events(self) -> Iterator[Item]:
        source = self._source
        events: Iterable[Event] = (e for e in source.events(self._job.selection) if not e.turn)
        if self._job.coalesce:
            events = coalesce(events, source.merge_rule)
        return (self._item(present.event_entry(e), [e]) for e in self._redacted(events))

    def overview(self) -> Overview:
        source, job = self._source, self._job
        header = source.header(job.selection, coalesced=job.coalesce)
        rows = source.agents(job.selection)
        if job.redactor:
            header, rows = job.redactor.header(header), map(job.redactor.agent, rows)
        agents, epochs = [], {epoch.epoch for epoch in header.capture.epochs or ()}
        for row in rows:
            key, destroyed = f"{row.epoch}:{row.agent_id}", row.destroyed_seq is not None
            agents.append(Agent(key, row.label, self._turns[key], row.diagnostics, destroyed))
            epochs.add(row.epoch)
        connections = (
            present.connection(epoch, list(self._redacted(source.context(epoch))))
            for epoch in sorted(epochs, reverse=True)
        )
        found = outline(header, connections, agents)
        found.turns, found.events = self._turns.total(), source.count_events(job.selection)
        found.redacted = job.redactor is not None
        return found

    def _item(self, entry: Entry, events: list[Event]) -> Item:
        events = sorted(events, key=lambda event: event.seq)
        merged = coalesce_in_order(events, self._source.merge_rule)
        entry.events = [present.raw(event) for event in merged]
        whole = {event.seq for event in merged if not event.chunks}
        chunks = [] if self._job.coalesce else [e for e in events if e.seq not in whole]
        return Item(entry=entry, chunks=[present.raw(chunk) for chunk in chunks])

    def _redacted(self, events: Iterable[Event]) -> Iterable[Event]:
        return self._job.redactor.events(events) if self._job.redactor else events
