"""A recording's turns as the page has them, whether it is served or exported."""

from collections import defaultdict
from itertools import islice

from msgspec.structs import replace

from tryll_capture.journal.read.selection import EVERYTHING
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.viewer.page import present
from tryll_capture.viewer.page.shapes import FeedEntry, TurnDetail
from tryll_protocol.agent_log.coalesce import coalesce_in_order
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.summary import Summary, summary_of
from tryll_protocol.analysis.timeline import REACH_MS
from tryll_protocol.errors import Refusal
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.turn import Turn
from tryll_protocol.values import text

_MAX_SIDE_CALLS = 100
"""On each side of a turn."""


class Presenter:
    """It keeps the bookmarks, so that no turn has to look for them."""

    def __init__(self, reader: TurnReader) -> None:
        self.reader = reader
        self.bookmarks: dict[str, list[str]] = defaultdict(list)
        """Their texts, by the turn that they are tied to."""
        self._read_to = 0
        self.catch_up()

    def catch_up(self) -> None:
        source, redactor = self.reader.source, self.reader.redactor
        markers = source.markers(self._read_to + 1)
        for event in redactor.events(markers) if redactor else markers:
            self._read_to = event.seq
            if event.type == names.LOG_MARKER and text(event.payload, "turn"):
                self.bookmarks[event.payload["turn"]].append(text(event.payload, "text"))

    def entry(self, turn: Turn, *, open: bool = False) -> FeedEntry:
        summary = summary_of(turn, self.reader.findings(turn))
        bookmarks = self.bookmarks.get(turn.id.removesuffix(self.reader.id_suffix), [])
        return present.turn_entry(turn, summary, bookmarks, open=open)

    def detail(self, turn: Turn, entry: FeedEntry, previous: str) -> TurnDetail:
        around = self._around(turn) if turn.translated_from else []
        return present.turn_detail(turn, entry, previous, around)

    def event_entry(self, event: Event) -> FeedEntry:
        entry = present.event_entry(event)
        if ":" in entry.agent:
            entry.character = self._character(entry.agent)
        if entry.note and entry.note.turn:
            entry.note.turn += self.reader.id_suffix
        return entry

    def merged(self, events: list[Event]) -> list[Event]:
        return coalesce_in_order(events, self.reader.source.merge_rule)

    def _character(self, agent: str) -> str:
        try:
            return self.reader.character(self.reader.source.agent(agent))
        except Refusal:  # it has been evicted
            return f"Agent {agent}"

    def _around(self, turn: Turn) -> list[Summary]:
        """Only the calls up to the next line of dialogue, on either side, can have served it."""
        around = []
        for backwards in (True, False):
            others = self.reader.scan(EVERYTHING, backwards, turn.first_seq)
            for other in islice(others, _MAX_SIDE_CALLS):
                if turn.started_at - REACH_MS <= other.started_at <= turn.ended_at + REACH_MS:
                    around.append(replace(other, model=""))  # which has not been redacted
                if other.is_dialogue:
                    break
        return around
