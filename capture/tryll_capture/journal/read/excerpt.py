"""The events outside turns that go with a selection's turns.

The rule is that each chosen turn reads the same from the excerpt as from the whole. So an excerpt
has what `RecordReader` would gather, wherever it lies, and leaves out what would be taken for a
chosen turn's when it is another's: a change of history, a score or a bookmark.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable

from tryll_capture.journal.format.tables import END, UNOWNED, Pool
from tryll_capture.journal.read.contents import TURNS, Contents
from tryll_capture.journal.read.gather import RecordReader
from tryll_capture.journal.read.selection import Scope
from tryll_protocol.agent_log.model import Event
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.agent import CHANGES, UPDATE

_GAP = f"FROM events WHERE {UNOWNED} AND pool = {Pool.GAP}"


class Excerpt:
    def __init__(self, contents: Contents, scope: Scope) -> None:
        self.seqs: set[int] = set()
        self.epochs: set[int] = set()
        self.completed_turns: Counter[int] = Counter()
        """For every agent that appears, by its row's id."""
        self.superseded: dict[int, int] = {}
        """`TurnRow.superseded_seq`, by `first_seq`."""
        self.events = 0
        """How many, those of turns included."""
        self.origin = END
        """The time of the oldest."""
        self._contents, self._scope = contents, scope
        self._names: set[str] = set()
        self._starts: dict[tuple[int, int], list[int]] = {}
        """Of each agent's chosen turns."""
        self._ends: dict[tuple[int, int], int] = {}
        self._add_turns()
        self._first, self._last = self._stretch()
        self._add_stretch()
        self._add_markers()
        if contents.project.others:
            own = filter(contents.project.holds, contents.events_at(self.seqs))
            self.seqs = {event.seq for event in own}
        for agent in self._starts:
            self._add_agent_state(agent)
        self._add_context()

    def _add_turns(self) -> None:
        contents, reader = self._contents, RecordReader(self._contents)
        for turn, epoch, agent_id in map(contents.located, self._scope.rows(TURNS)):
            row = turn.row(agent_id)
            self._names.add(turn.name)
            self._starts.setdefault((epoch, agent_id), []).append(turn.first_seq)
            self._ends[epoch, agent_id] = max(self._ends.get((epoch, agent_id), 0), turn.last_seq)
            self.epochs.add(epoch)
            self.completed_turns[turn.agent] += turn.complete
            self.events += turn.events
            self.origin = min(self.origin, turn.first_at)
            around = [*reader.speech(row, epoch), *reader.interruptions(row, epoch)]
            self.seqs.update(event.seq for event in around)
            if not turn.asked:  # the gap that took its beginning
                self._add(f"SELECT max(seq) {_GAP} AND seq < {turn.first_seq}")
            if not turn.complete and reader.superseded_at(row, epoch) != END:
                self.superseded[turn.first_seq] = reader.superseded_at(row, epoch)

    def _stretch(self) -> tuple[int, int]:
        """For a set of turns, from the first one's start until the turn after the last one."""
        scope = self._scope
        if scope.chosen is None:
            return scope.first, scope.last
        if not self._starts:
            return END, 0
        following = "SELECT min(first_seq) FROM turns WHERE first_seq > ?"
        (end,) = self._contents.snapshot.one(following, max(self._ends.values()))
        return max(scope.first, self._first_turn), min(scope.last, end or END)

    @property
    def _first_turn(self) -> int:
        return min((starts[0] for starts in self._starts.values()), default=END)

    def _add_stretch(self) -> None:
        scope = self._scope
        within = f"SELECT seq FROM events WHERE seq BETWEEN {self._first} AND {self._last}"
        within += f" AND {scope.times}"
        ours = f"AND epoch IN (0, {scope.epoch})" if scope.epoch else ""
        if scope.chosen is None and not scope.agent:
            self._add(f"{within} AND turn IS NULL {ours}")
            return
        for agent in self.completed_turns if scope.chosen is not None else [scope.agent]:
            self._add(f"{within} AND agent = {agent}")
        self._add(f"{within} AND {UNOWNED} AND pool IN ({Pool.MARKER}, {Pool.GAP}) {ours}")

    def _add_markers(self) -> None:
        """A score, or a bookmark that is tied to a turn, goes where its turn goes."""
        for marker in self._contents.markers(min(self._first, self._first_turn)):
            turn = marker.payload.get("turn")
            if isinstance(turn, str) and turn in self._names:
                self.seqs.add(marker.seq)
            elif turn:
                self.seqs.discard(marker.seq)

    def _add_agent_state(self, agent: tuple[int, int]) -> None:
        """Take every update to its variables, and just the changes that precede a chosen turn."""
        needed: set[int] = set()
        for event in self._contents.agent_events(*agent, last=self._ends[agent]):
            is_answer = event.dir == "in" and event.request_id in needed
            if event.type in CHANGES and not self._is_before_chosen(event, agent):
                self.seqs.discard(event.seq)
            elif event.type in CHANGES or event.type == UPDATE:
                self.seqs.add(event.seq)
                needed.add(event.request_id)
            elif is_answer and event.type in (names.ACK, names.ERROR_RESPONSE):
                self.seqs.add(event.seq)

    def _is_before_chosen(self, change: Event, agent: tuple[int, int]) -> bool:
        """False if a turn that is left out lies between the change and the next chosen one."""
        starts = self._starts[agent]
        place = bisect_right(starts, change.seq)
        return place == len(starts) or not self._contents.snapshot.one(
            "SELECT 1 FROM turns WHERE first_seq > ? AND first_seq < ?"
            " AND agent = (SELECT id FROM agents WHERE epoch = ? AND agent_id = ?)",
            *(change.seq, starts[place], agent[0], str(agent[1])),
        )

    def _add_context(self) -> None:
        for agent, epoch, _ in self._tally():
            self.epochs.add(epoch)
            if agent:
                self.completed_turns.setdefault(agent, 0)
        agents, epochs = _listed(self.completed_turns), _listed(self.epochs - {0})
        self._add(f"SELECT seq FROM events WHERE agent IN {agents} AND pool = {Pool.LIFECYCLE}")
        self._add(
            "SELECT seq FROM events INDEXED BY events_of_connection"
            f" WHERE pool = {Pool.CONNECTION} AND epoch IN {epochs}"
        )
        self.events += len(self.seqs)
        self.origin = min((self.origin, *(at for _, _, at in self._tally())))

    def _tally(self) -> list[tuple[int | None, int, int]]:
        """Each owner of an event so far, its epoch, and the time of its oldest."""
        return self._contents.snapshot.all(
            "SELECT agent, epoch, min(at) FROM json_each(?) CROSS JOIN events ON seq = value"
            " GROUP BY agent, epoch",
            str(list(self.seqs)),
        )

    def _add(self, query: str) -> None:
        last_seq = self._contents.ledger.last_seq
        found = (seq for (seq,) in self._contents.snapshot.all(query))
        self.seqs.update(seq for seq in found if seq and seq <= last_seq)


def _listed(numbers: Iterable[int]) -> str:
    return f"(SELECT value FROM json_each('{list(numbers)}'))"
