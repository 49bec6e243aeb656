"""Typed turns from a source. Memory holds one turn, and a little for each recent agent."""

import os
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from tryll_capture.journal.lookup import no_such_turn
from tryll_capture.journal.records import Refusal
from tryll_capture.journal.selection import END, EVERYTHING, Selection
from tryll_capture.journal.source import Source
from tryll_capture.system.files import read_text
from tryll_protocol.agent_log.envelope import capture_gap
from tryll_protocol.agent_log.model import AgentRow, Event, TurnRow
from tryll_protocol.analysis.findings import LOOK_BACK, Finding, FindingDetector, findings
from tryll_protocol.analysis.rules import Rule, parse_rules
from tryll_protocol.formats.actions import Action, Exchange, exchanges, request_action, turn_actions
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.schema import names
from tryll_protocol.turns.agent import Past
from tryll_protocol.turns.build import Record, build_turn, is_conversation, is_drop
from tryll_protocol.turns.turn import Turn

MAX_AGENTS = 512
"""Past this, the agent that has been quiet the longest is read again when it next speaks."""
MAX_GAPS = 16
"""As many as one turn lists."""
_FEW_AGENTS = 8


def iter_turns(
    source: Source, selection: Selection = EVERYTHING, redactor: Redactor | None = None
) -> Iterator[Turn]:
    """In the order in which they began."""
    return (build_turn(record.redacted(redactor)) for record in iter_records(source, selection))


def iter_records(source: Source, selection: Selection = EVERYTHING) -> Iterator[Record]:
    return filter(None, map(RecordReader(source).read, source.turn_rows(selection)))


def load_turn(source: Source, turn_id: str, redactor: Redactor | None = None) -> Turn:
    """Raises Refusal if there is no such turn."""
    return build_turn(RecordReader(source).find(turn_id).redacted(redactor))


def load_with_findings(
    source: Source, turn_id: str, redactor: Redactor | None = None
) -> tuple[Turn, list[Finding]]:
    """Like `load_turn`."""
    reader = RecordReader(source)
    earlier = [build_turn(record.redacted(redactor)) for record in reader.before(turn_id)]
    turn = build_turn(reader.find(turn_id).redacted(redactor))
    return turn, findings(turn, earlier)


def iter_with_findings(
    source: Source, selection: Selection = EVERYTHING, redactor: Redactor | None = None
) -> Iterator[tuple[Turn, list[Finding]]]:
    detector = FindingDetector()
    for turn in iter_turns(source, selection, redactor):
        yield turn, examine(source, turn, detector, redactor)


def examine(
    source: Source, turn: Turn, detector: FindingDetector, redactor: Redactor | None = None
) -> list[Finding]:
    """A detector that does not know the agent is first shown its latest turns."""
    if not detector.knows(turn.agent):
        for record in RecordReader(source, glance=True).before(turn.id):
            detector.findings(build_turn(record.redacted(redactor)))
    return detector.findings(turn)


def iter_actions(
    records: Iterable[Record], events: Iterable[Event], redactor: Redactor | None = None
) -> Iterator[Action]:
    """A turn's actions come where it began, and a request's where it was answered."""

    def of_turns() -> Iterator[tuple[int, list[Action]]]:
        for record in records:
            yield record.row.first_seq, turn_actions(build_turn(record.redacted(redactor)))

    def of_requests() -> Iterator[tuple[int, list[Action]]]:
        for type, own in exchanges(events):
            shown = list(redactor.events(own)) if redactor else own
            yield own[-1].seq, [request_action(Exchange(type, shown))]

    for _, actions in merge(of_turns(), of_requests(), key=lambda pair: pair[0]):
        yield from actions


def read_ahead(source: Source, selection: Selection, redactor: Redactor) -> None:
    """Show it the secrets to come, and those that a chosen turn's prompt may quote from before."""
    whole = replace(selection, turn="", last=0, since_ms=None)
    parts = [whole]
    if selection != whole:
        agents = list(islice(source.agents(selection), _FEW_AGENTS + 1))
        if len(agents) <= _FEW_AGENTS:
            parts = [Selection(agent=f"{agent.epoch}:{agent.agent_id}") for agent in agents]
        parts.append(selection)  # last, since the oldest secrets are the first to be forgotten
    for part in parts:
        redactor.learn(source.events(part))


def load_rules(path: str | os.PathLike[str]) -> list[Rule]:
    return parse_rules(read_text(Path(path)), str(path))


def earlier_rows(source: Source, turn_id: str) -> Iterator[TurnRow]:
    """The same agent's turns before this one, newest first."""
    while row := source.previous_turn(turn_id):
        yield row
        turn_id = row.turn


class RecordReader:
    """Gathers what a turn is made from. It is quickest when each agent's turns come in order."""

    def __init__(self, source: Source, *, glance: bool = False) -> None:
        """A `glance` is quick in any order, and may miss updates to a turn's variables."""
        self._source, self._glance = source, glance
        self._pasts: dict[tuple[int, int], Past] = {}

    def find(self, turn_id: str) -> Record:
        row = self._source.turn_row(turn_id)
        if not (record := row and self.read(row)):
            raise no_such_turn(turn_id)
        return record

    def before(self, turn_id: str) -> Iterator[Record]:
        """The same agent's latest turns before this one, oldest first."""
        rows = list(islice(earlier_rows(self._source, turn_id), LOOK_BACK))
        return filter(None, map(self.read, reversed(rows)))

    def read(self, row: TurnRow) -> Record | None:
        """None for a turn that is no conversation."""
        source = self._source
        events = list(source.turn_events(row.turn))
        if not is_conversation(events):
            return None
        epoch = events[0].epoch
        around = self._past(row, epoch) + self._interruptions(row, events[0])
        if score := source.score(row.turn):
            around.append(score)
        return Record(row, self._agent(row, epoch), events, around)

    def _agent(self, row: TurnRow, epoch: int) -> AgentRow:
        try:
            return self._source.agent(f"{epoch}:{row.agent_id}")
        except Refusal:  # a file whose events have no epoch
            return AgentRow(agent_id=row.agent_id)

    def _past(self, row: TurnRow, epoch: int) -> list[Event]:
        source, key = self._source, (epoch, row.agent_id)
        past = self._pasts.pop(key, None)
        if past is None or past.seq > row.first_seq:
            past = Past(source.context(*key))
        self._pasts[key] = past
        if len(self._pasts) > MAX_AGENTS:
            del self._pasts[next(iter(self._pasts))]
        since, asides = self._since_last_turn(row)
        first = max(past.seq, since) if self._glance else past.seq
        # The refusal of a request that was made just before the turn comes during it.
        loose = source.agent_events(*key, first, row.last_seq)
        past.advance(merge(loose, asides, key=lambda event: event.seq), row.first_seq)
        return past.events(since)

    def _since_last_turn(self, row: TurnRow) -> tuple[int, list[Event]]:
        """Where it began, and the requests since that a plugin has given turns of their own."""
        asides: list[Event] = []
        for earlier in earlier_rows(self._source, row.turn):
            events = [] if earlier.complete else list(self._source.turn_events(earlier.turn))
            if earlier.complete or is_conversation(events):
                return earlier.first_seq, asides
            asides[:0] = events
        return 0, asides

    def _interruptions(self, row: TurnRow, first: Event) -> list[Event]:
        """The gaps within the turn and, if it has no end, whatever took that."""
        source, end, drop = self._source, row.last_seq, None
        if not row.complete:
            drops = filter(is_drop, source.context(first.epoch))
            drop = next((event for event in drops if event.seq > row.last_seq), None)
            end = min(self._next_answered(row, first.epoch), drop.seq if drop else END)
        ours = (gap for gap in source.gaps(row.first_seq, end) if gap.epoch in (0, first.epoch))
        gaps = list(islice(ours, MAX_GAPS))
        if drop and drop.seq == end and not any(gap.seq > row.last_seq for gap in gaps):
            return [*gaps, drop]
        if end == END and source.state == "paused":  # its marker is written when it ends
            marker = replace(first, kind="marker", type=names.LOG_CAPTURE_GAP, turn="")
            gaps.append(replace(marker, payload=capture_gap("paused")))
        return gaps

    def _next_answered(self, row: TurnRow, epoch: int) -> int:
        """Where the agent went on to a later turn, so that this one was surely over."""
        if not epoch:
            return END
        agent = Selection(agent=f"{epoch}:{row.agent_id}")
        for later in self._source.turn_rows(agent, beyond=row.first_seq):
            if later.ttft_ms is not None or later.status not in ("", "error"):
                return later.first_seq
        return END
