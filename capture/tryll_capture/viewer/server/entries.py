"""Making a turn or an event into an entry of a view, if it passes the filter.

static/matching.js does the same in an exported page.
"""

from collections.abc import Iterator

from tryll_capture.journal.read.outline import TurnHead
from tryll_capture.viewer.page import present
from tryll_capture.viewer.page.shapes import FeedEntry, TurnDetail, View
from tryll_capture.viewer.server.sections import Section
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.filters import Matcher
from tryll_protocol.analysis.search import Match, texts_in, turn_texts
from tryll_protocol.analysis.summary import Summary

MAX_EVENTS = 1000
"""As many as one turn lists."""

_STRIDE = 64


class Entries:
    def __init__(self, section: Section, view: View) -> None:
        self.matcher = Matcher(view.filter)
        self._section = section
        self._filter = view.filter
        self._mode = view.mode

    def candidates(self, turns: Iterator[Summary]) -> Iterator[Summary]:
        """Those that may have an entry, and some that mark how far a long search has come."""
        matches, read = self.matcher.matches, self._section.reader.original
        stride = 1 if self._filter.prompts else _STRIDE
        for number, turn in enumerate(turns):
            if number % stride == 0 or not turn.complete or matches(turn, read):
                yield turn

    def of_turn(self, summary: Summary) -> FeedEntry | None:
        """An open turn that does not match has an empty entry, since it may yet."""
        section = self._section
        passes = self.matcher.matches(summary, section.reader.original)
        name = summary.id.removesuffix(section.reader.id_suffix)
        head = (passes or not summary.complete) and section.outline.head(name)
        if not head:
            return None
        if passes:
            return section.placed(self._card(head), head)
        return section.placed(FeedEntry(seq=head.seq), head) if section.is_open(head) else None

    def of_events(self, events: list[Event]) -> Iterator[FeedEntry]:
        """For events outside any turn."""
        for event in self._shown(sorted(events, key=lambda event: event.seq)):
            entry = self._section.presenter.event_entry(event)
            if self._mode != "conversation":
                entry.events = [present.raw(event)]
            if not self._is_listed(entry):
                continue
            if self._filter.search:
                entry.match = self._search_event(entry, event)
                if not entry.match:
                    continue
            yield self._section.placed(entry)

    def _card(self, head: TurnHead) -> FeedEntry:
        section, filter = self._section, self._filter
        searches_prompts = filter.search and filter.prompts
        turn = (
            section.reader.turn(head.name) if searches_prompts else section.listed_turn(head.name)
        )
        entry = section.presenter.entry(turn, open=section.is_open(head))
        if filter.search:
            found = self.matcher.search.find(turn_texts(turn, filter.prompts))
            entry.match = found or Match("turn", turn.id)
        if self._mode != "conversation":
            _list_events(entry, self._shown(list(section.source.turn_events(head.name))))
        return entry

    def _is_listed(self, entry: FeedEntry) -> bool:
        filter, matcher, note = self._filter, self.matcher, entry.note
        if not (matcher.since_ms or 0) <= entry.at <= (matcher.until_ms or entry.at):
            return False
        if filter.character or filter.tag:
            return note is not None and note.kind == "gap"
        chosen = filter.agent or str(filter.epoch or "")
        if note and note.turn and chosen and not note.turn.startswith(f"{chosen}:"):
            return False
        if self._mode != "conversation":
            return True
        return note is not None and (note.kind != "agent" or bool(filter.agent))

    def _search_event(self, entry: FeedEntry, event: Event) -> Match | None:
        if self._mode == "conversation" and entry.note:
            return self.matcher.search.find([(entry.note.kind, entry.note.text)])
        return self.matcher.search.find(texts_in(event.payload, event.type))

    def _shown(self, events: list[Event]) -> list[Event]:
        return events if self._mode == "unmerged" else self._section.presenter.merged(events)


def detail(section: Section, name: str) -> TurnDetail:
    turn, presenter = section.reader.turn(name), section.presenter
    head = section.outline.head(name)
    assert head
    entry = presenter.entry(turn, open=section.is_open(head))
    _list_events(entry, presenter.merged(list(section.source.turn_events(name))))
    return presenter.detail(turn, section.placed(entry, head), section.previous_with_prompt(turn))


def _list_events(entry: FeedEntry, events: list[Event]) -> None:
    """The last one is never left out, since it has the diagnostics."""
    entry.more_events = max(len(events) - MAX_EVENTS, 0)
    listed = [*events[: MAX_EVENTS - 1], events[-1]] if entry.more_events else events
    entry.events = [present.raw(event) for event in listed]
