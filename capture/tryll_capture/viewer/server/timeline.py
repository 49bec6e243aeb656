"""The conversation, a page at a time. A page costs the same however long the journal is."""

import time
from collections.abc import Iterable, Iterator
from heapq import merge

import msgspec

from tryll_capture.journal.format.tables import Pool
from tryll_capture.journal.read.selection import Selection
from tryll_capture.recordings.reader import stretch_of
from tryll_capture.viewer.page.shapes import SPAN, AskNews, AskPage, FeedEntry, News, Page, View
from tryll_capture.viewer.server.entries import Entries
from tryll_capture.viewer.server.sections import Section
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.errors import Refusal

SLICE_S = 0.25
"""After this a query answers with what it has, so that others get their turn."""

_ENTRIES = 40
_BYTES = 512 * 1024
_MERGED_EVENTS = 200
_NOTED = (Pool.CONNECTION, Pool.MARKER, Pool.GAP, Pool.SESSION, Pool.AGENT)
"""The last two have the errors outside turns."""

Step = tuple[int, list[FeedEntry]]
"""Some entries, and the position at which a page that ends with them has arrived."""


def page(sections: list[Section], query: AskPage) -> Page:
    deadline = time.monotonic() + SLICE_S
    last = sections[-1].base + sections[-1].source.ledger.last_seq
    forwards = query.after is not None
    start = query.after if query.after is not None else query.before or last + 1
    entries: list[FeedEntry] = []
    size = 0
    for position, found in _steps(sections, query.view, start, forwards):
        if found:
            entries += found
            size += len(msgspec.json.encode(found))
        if len(entries) >= _ENTRIES or size >= _BYTES or time.monotonic() > deadline:
            return Page(entries, position, False, last, _share_before(sections, position))
    return Page(entries, last if forwards else 0, True, last, float(forwards))


def review(sections: list[Section], query: AskNews, news: News) -> None:
    """Tell `news` what has become of the entries that the page holds."""
    for section in sections:
        base, entries = section.base, Entries(section, query.view)
        held = {at - base: version for at, version in query.held if base <= at < base + SPAN}
        if not held:
            continue
        gone = held.keys() - section.outline.kept(held)
        for head in section.outline.heads_at(held):
            stale = section.version_of(head) != held[head.seq]
            summary = stale and section.source.summary(head.name)
            if not summary:
                continue
            if entry := entries.of_turn(section.reader.named(summary)):
                news.changed.append(entry)
            else:
                gone.add(head.seq)
        news.gone += sorted(base + seq for seq in gone)


def _share_before(sections: list[Section], position: int) -> float:
    number, seq = divmod(position, SPAN)
    return (number + seq / (sections[number].source.ledger.last_seq or 1)) / len(sections)


def _steps(sections: list[Section], view: View, start: int, forwards: bool) -> Iterator[Step]:
    number, seq = divmod(start, SPAN)
    for section in sections[number:] if forwards else sections[number::-1]:
        if view.recording in ("", section.name):
            beyond = seq if section.base == number * SPAN else 0
            for reached, entries in _walk(section, view, beyond, forwards):
                yield section.base + reached, entries


def _walk(section: Section, view: View, beyond: int, forwards: bool) -> Iterator[Step]:
    """A run of events outside turns merges only until the next turn begins."""
    entries = Entries(section, view)
    stretch = stretch_of(entries.matcher)
    turns = entries.candidates(section.summaries(stretch, beyond, not forwards))
    events = _other_events(section, view, stretch, beyond, forwards)
    run: list[Event] = []
    items: Iterable[Summary | Event] = merge(turns, events, key=_seq, reverse=not forwards)
    for item in items:
        if run and (isinstance(item, Summary) or len(run) == _MERGED_EVENTS):
            yield run[-1].seq, list(entries.of_events(run))
            run = []
        if isinstance(item, Event):
            run.append(item)
        else:
            entry = entries.of_turn(item)
            yield item.first_seq, [entry] if entry else []
    if run:
        yield run[-1].seq, list(entries.of_events(run))


def _other_events(
    section: Section, view: View, stretch: Selection, beyond: int, forwards: bool
) -> Iterator[Event]:
    filter, raw = view.filter, view.mode != "conversation"
    if filter.status or filter.finding or filter.kind or filter.where:
        return
    epoch, agent_id = filter.epoch, 0
    if filter.agent:
        try:
            agent = section.source.agent(filter.agent)
        except Refusal:  # it is in another recording
            return
        epoch, agent_id = agent.epoch, agent.agent_id
    if filter.character or filter.tag:
        pools: tuple[Pool, ...] = (Pool.GAP,)
    elif raw:
        pools = tuple(pool for pool in Pool if pool != Pool.TURN)
    else:
        pools = (*_NOTED, Pool.LIFECYCLE) if agent_id else _NOTED
    events = section.outline.loose_events(
        beyond,
        newest_first=not forwards,
        pools=pools,
        epoch=epoch,
        agent_id=agent_id,
        heard_only=not raw,
    )
    if raw and section.source.file_header:
        requests = _mere_requests(section, stretch, beyond, forwards)
        events = merge(events, requests, key=_seq, reverse=not forwards)
    yield from events


def _mere_requests(
    section: Section, stretch: Selection, beyond: int, forwards: bool
) -> Iterator[Event]:
    """A plugin's file gives turns to requests that are no conversation."""
    source = section.source
    rows = (row for row in source.turn_rows(stretch) if not row.complete)
    requests = (row.turn for row in rows if not source.summary(row.turn))
    events = [event for name in requests for event in source.turn_events(name)]
    wanted = (e for e in events if not beyond or (e.seq > beyond if forwards else e.seq < beyond))
    return iter(sorted(wanted, key=_seq, reverse=not forwards))


def _seq(item: Summary | Event) -> int:
    return item.first_seq if isinstance(item, Summary) else item.seq
