"""Gathering the `Record` of a turn: its own events, and those around it that it depends on.

Whatever is added to `Record.around` here must also go into a filtered export, in excerpt.py.
"""

from collections.abc import Iterator
from itertools import islice

from cachetools import LRUCache
from msgspec.structs import replace

from tryll_capture.journal.format.tables import END
from tryll_capture.journal.read.contents import Contents
from tryll_capture.journal.read.lookup import no_such_turn
from tryll_protocol.agent_log.envelope import capture_gap
from tryll_protocol.agent_log.model import Event, TurnRow
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.agent import AgentState
from tryll_protocol.turns.build import Record, is_conversation, is_drop

MAX_AGENTS = 512
"""Past this, the agent that has been quiet the longest is read again when it next speaks."""
MAX_GAPS = 16
"""As many as one turn lists."""

_SPEECH_DISTANCE = 64
_FINAL_TRANSCRIPTS = ("UtteranceFinal", "SegmentFinal")
_NEXT_ANSWERED = """
    SELECT first_seq FROM turns
    WHERE agent = (SELECT id FROM agents WHERE agent_id = ? AND epoch = ?)
    AND first_seq > ? AND first_seq <= ?
    AND (answered_at IS NOT NULL OR ttft_ms IS NOT NULL OR status NOT IN ('', 'error'))
    ORDER BY first_seq LIMIT 1"""


def earlier_rows(contents: Contents, turn_id: str) -> Iterator[TurnRow]:
    """The same agent's turns before this one, newest first."""
    while row := contents.previous_turn(turn_id):
        yield row
        turn_id = row.turn


class RecordReader:
    """It is quickest when each agent's turns come in order."""

    def __init__(self, contents: Contents, *, with_variables: bool = True) -> None:
        """Without variables it is quick in any order, and may miss updates to them."""
        self._contents = contents
        self._with_variables = with_variables
        self._states: LRUCache[tuple[int, int], AgentState] = LRUCache(MAX_AGENTS)
        self._unanswered: LRUCache[tuple[int, int], tuple[int, int, int]] = LRUCache(MAX_AGENTS)
        """By agent: a stretch with no answered turn, and the `last_seq` when that was seen."""

    def find(self, turn_id: str) -> Record:
        """Raises Refusal if there is no such turn."""
        row = self._contents.turn_row(turn_id)
        record = self.read(row) if row else None
        if record is None:
            raise no_such_turn(turn_id)
        return record

    def read(self, row: TurnRow) -> Record | None:
        """None for a turn that is no conversation, or that has just been evicted."""
        contents = self._contents
        with contents.snapshot.atomic():
            events = list(contents.turn_events(row.turn, joined=True))
            if not is_conversation(events):
                return None
            epoch = events[0].epoch
            around = []
            if not contents.is_translated(epoch):  # a model server is sent everything each time
                around += [*self._agent_state(row, epoch), *self.speech(row, epoch)]
            around += self.interruptions(row, epoch)
            if contents.state == "paused" and self.end_of(row, epoch) == END:
                # A pause's own marker is written only when it ends.
                marker = replace(events[0], kind="marker", type=names.LOG_CAPTURE_GAP, turn="")
                around.append(replace(marker, seq=row.last_seq, payload=capture_gap("paused")))
            if score := contents.score(row.turn):
                around.append(score)
            return Record(row, contents.agent_at(epoch, row.agent_id), events, around)

    def speech(self, row: TurnRow, epoch: int) -> list[Event]:
        """The last transcript just before the turn, which may be where its input came from."""
        before = self._contents.session_events(row.first_seq - _SPEECH_DISTANCE, row.first_seq)
        transcripts = [
            event
            for event in before
            if event.type == names.WIRE_TRANSCRIPT_UPDATE
            and event.epoch == epoch
            and event.payload.get("kind") in _FINAL_TRANSCRIPTS
        ]
        return transcripts[-1:]

    def interruptions(self, row: TurnRow, epoch: int) -> list[Event]:
        """The gaps within the turn and, if it has no end, whatever took that."""
        end = self.end_of(row, epoch)
        ours = (gap for gap in self._contents.gaps(row.first_seq, end) if gap.epoch in (0, epoch))
        gaps = list(islice(ours, MAX_GAPS))
        drop = None if row.complete else self._drop_after(row, epoch)
        if drop and drop.seq == end and not any(gap.seq > row.last_seq for gap in gaps):
            return [*gaps, drop]
        return gaps

    def end_of(self, row: TurnRow, epoch: int) -> int:
        """The `seq` by which the turn was surely over, or END."""
        if row.complete:
            return row.last_seq
        drop = self._drop_after(row, epoch)
        return min(self.superseded_at(row, epoch), drop.seq if drop else END)

    def superseded_at(self, row: TurnRow, epoch: int) -> int:
        """Where the agent went on to answer a later turn, or END."""
        if row.superseded_seq:
            return row.superseded_seq
        key, now = (epoch, row.agent_id), self._contents.ledger.last_seq
        start, answered, seen_at = self._unanswered.get(key, (END, END, now))
        if seen_at != now or row.first_seq >= answered:
            start = answered = END
        if row.first_seq < start:
            found = self._contents.snapshot.one(
                _NEXT_ANSWERED, str(row.agent_id), epoch, row.first_seq, min(start, now)
            )
            start, answered = row.first_seq, found[0] if found else answered
        self._unanswered[key] = start, answered, now
        return answered

    def _drop_after(self, row: TurnRow, epoch: int) -> Event | None:
        drops = filter(is_drop, self._contents.connection_events(epoch))
        return next((event for event in drops if event.seq > row.last_seq), None)

    def _agent_state(self, row: TurnRow, epoch: int) -> list[Event]:
        contents, key = self._contents, (epoch, row.agent_id)
        state = self._states.get(key)
        if state is None or state.seq > row.first_seq:
            state = AgentState(contents.context(*key))
        self._states[key] = state
        previous = contents.previous_turn(row.turn)
        since = previous.first_seq if previous else 0
        first = state.seq if self._with_variables else max(state.seq, since)
        # The refusal of a request that was made just before the turn comes during it.
        state.advance(contents.agent_events(*key, first, row.last_seq), row.first_seq)
        return state.events(since)
