"""The recordings behind a page, one after another, each with a range of positions of its own."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from tryll_capture.journal.format.locks import daemon_runs
from tryll_capture.journal.read.gather import RecordReader
from tryll_capture.journal.read.outline import Outline, TurnHead
from tryll_capture.journal.read.selection import Selection
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.recordings.several import Recordings
from tryll_capture.viewer.page.shapes import SPAN, FeedEntry
from tryll_capture.viewer.page.turns import Presenter
from tryll_protocol.analysis.findings import LOOK_BACK
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.errors import Refusal
from tryll_protocol.turns.turn import Turn


class Section:
    """One recording."""

    def __init__(self, reader: TurnReader, number: int) -> None:
        self.reader, self.source = reader, reader.source
        self.base = number * SPAN
        self.outline = Outline(reader.source)
        self.presenter = Presenter(reader)
        self.copies: set[int] = set()
        """The turns that another recording shows."""
        self.version = self._version()
        self._erasures = self.source.ledger.id, self.source.ledger.erasures

    @property
    def name(self) -> str:
        """Empty if it is the only one."""
        return self.reader.name if self.reader.id_suffix else ""

    def refresh(self) -> bool:
        """Move on to the present. False if that is as it was."""
        self.source.refresh()
        if not self.source.file_header:  # a daemon may have started or died since it was opened
            self.source.live = daemon_runs(self.source.snapshot.path)
        if self._version() == self.version:
            return False
        self.reader.refresh()
        self.version = self._version()
        erasures = self.source.ledger.id, self.source.ledger.erasures
        if erasures != self._erasures:
            self._erasures, self.presenter, self.copies = erasures, Presenter(self.reader), set()
        self.presenter.catch_up()
        return True

    def summaries(
        self, stretch: Selection, beyond: int = 0, newest_first: bool = False
    ) -> Iterator[Summary]:
        try:
            stored = self.source.summaries(stretch, newest_first=newest_first, beyond=beyond)
        except Refusal:
            if not self.name:
                raise
            return iter(())  # the agent may be in another recording
        return (self.reader.named(each) for each in stored if each.first_seq not in self.copies)

    def listed_turn(self, name: str) -> Turn:
        """Without its variables, which take a replay of all that its agent was told."""
        record = RecordReader(self.source, with_variables=False).find(name)
        return self.reader.turn_of(record, None)

    def previous_with_prompt(self, turn: Turn) -> str:
        earlier = self.source.summaries(
            Selection(agent=turn.agent), newest_first=True, beyond=turn.first_seq
        )
        for summary in islice(earlier, LOOK_BACK):
            if summary.has_diagnostics:
                other = self.listed_turn(summary.id)
                if any(node.prompt for node in other.nodes):
                    return other.id
        return ""

    def is_open(self, head: TurnHead) -> bool:
        return head.open and not self.source.file_header

    def version_of(self, head: TurnHead) -> str:
        """A pause changes what is said of a turn that has no end."""
        bookmarks = len(self.presenter.bookmarks.get(head.name, ()))
        return f"{head.version}.{head.evicted_before}.{bookmarks}.{head.open and self.source.state}"

    def placed(self, entry: FeedEntry, head: TurnHead | None = None) -> FeedEntry:
        if head:
            entry.version, entry.evicted_before = self.version_of(head), head.evicted_before
        return replace(entry, seq=self.base + entry.seq, recording=self.name)

    def _version(self) -> str:
        return f"{self.outline.version}.{self.source.live}"


def sections_of(recordings: Recordings) -> list[Section]:
    """The oldest first. A turn that several of them hold is listed in one."""
    if len(recordings.readers) == 1:
        return [Section(recordings.readers[0], 0)]
    shown: dict[str, set[int]] = {}
    for summary in recordings.summaries():
        shown.setdefault(summary.recording, set()).add(summary.first_seq)
    order = {name: number for number, name in enumerate(shown)}
    readers = sorted(recordings.readers, key=lambda reader: order.get(reader.name, len(order)))
    sections = [Section(reader, number) for number, reader in enumerate(readers)]
    for section in sections:
        own = {summary.first_seq for summary in section.source.summaries()}
        section.copies = own - shown.get(section.name, set())
    return sections
