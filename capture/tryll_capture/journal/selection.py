"""Which part of a source to read, and the rows that this comes to."""

from itertools import count

from msgspec import Struct

from tryll_capture.journal.lookup import find_agent, no_such_turn
from tryll_capture.journal.records import Refusal
from tryll_capture.journal.snapshot import Snapshot
from tryll_capture.journal.tables import UNOWNED, Pool, seqs_of_turns

END = 2**63 - 1

_table_numbers = count()


class Selection(Struct, frozen=True, kw_only=True):
    """Each filter narrows the others. Turns are always taken whole."""

    agent: str = ""
    """`EPOCH:ID`, or a bare id or a label for the newest agent that has it."""
    turn: str = ""
    epoch: int = 0
    last: int = 0
    """The newest so many turns."""
    since_ms: int | None = None
    """Unix milliseconds."""


EVERYTHING = Selection()


class Scope:
    """A selection worked out against one snapshot. Only numbers are ever put into its SQL."""

    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self._snapshot = snapshot
        self._table = ""
        self.first, self.last = 0, END
        """The stretch of `seq` from which events outside turns are taken."""
        self.epoch, self.agent = selection.epoch, 0
        self.turns = "1"
        """The condition on `turns`."""
        if self.epoch and not (self.epoch <= END and self._lifetime(self.epoch)):
            raise Refusal(f"no epoch {self.epoch} is recorded; `turns` shows which are")
        if selection.agent:
            self.agent, self.epoch, _ = find_agent(snapshot.one, selection.agent, self.epoch)
            self.turns = f"agent = {self.agent}"
            if selection.epoch not in (0, self.epoch):
                raise Refusal(f"agent {selection.agent} is not in epoch {selection.epoch}")
        elif self.epoch:
            self.turns = f"+agent IN (SELECT id FROM agents WHERE epoch = {self.epoch})"
        if self.epoch:
            self.first, self.last = self._lifetime(self.epoch) or (0, END)
            self.turns += f" AND first_seq BETWEEN {self.first} AND {self.last}"
        if selection.turn:
            self._narrow_to_turn(selection.turn)
        if selection.since_ms is not None:
            self._narrow_to_time(selection.since_ms)
        if selection.last:
            self._narrow_to_last(min(selection.last, END))

    @property
    def events(self) -> str:
        """A temporary table of the `seq` of every event, with the context to make sense of it."""
        if not self._table:
            self._table = f"picked{next(_table_numbers)}"
            self._snapshot.all(f"CREATE TEMP TABLE {self._table} (seq INTEGER PRIMARY KEY)")
            for query in self._queries():
                self._snapshot.all(f"INSERT OR IGNORE INTO {self._table} {query}")
        return self._table

    @property
    def agents(self) -> str:
        """A query for the row ids of the agents that appear."""
        return (
            f"SELECT agent FROM turns WHERE {self.turns} UNION SELECT agent FROM {self.events}"
            " CROSS JOIN events USING (seq) WHERE agent IS NOT NULL"
        )

    @property
    def epochs(self) -> str:
        return f"SELECT DISTINCT epoch FROM {self.events} CROSS JOIN events USING (seq)"

    def _queries(self) -> list[str]:
        within = f"seq BETWEEN {self.first} AND {self.last}"
        markers = f"{UNOWNED} AND pool IN ({Pool.MARKER}, {Pool.GAP})"
        ours = f"AND epoch IN (0, {self.epoch})" if self.epoch else ""
        loose = f"agent = {self.agent}" if self.agent else f"turn IS NULL {ours}"
        gaps = f"FROM events WHERE {UNOWNED} AND pool = {Pool.GAP} AND seq"
        turns = f"FROM turns WHERE {self.turns}"
        return [
            seqs_of_turns(self.turns),
            f"SELECT seq FROM events WHERE {within} AND {loose}",
            f"SELECT seq FROM events WHERE {within} AND {markers} {ours}",
            f"SELECT seq {gaps} BETWEEN (SELECT min(first_seq) {turns}) AND {self.first} {ours}",
            f"SELECT score_seq {turns} AND score_seq IN (SELECT seq FROM events)",
            # The gap that took a turn's beginning or its end may lie outside the stretch.
            f"SELECT seq {gaps} IN ("
            f"SELECT (SELECT max(seq) {gaps} < first_seq) {turns} AND NOT asked"
            f" UNION SELECT (SELECT min(seq) {gaps} > last_seq) {turns} AND NOT complete)",
            f"SELECT seq FROM events WHERE agent IN ({self.agents}) AND pool = {Pool.LIFECYCLE}",
            f"SELECT seq FROM events INDEXED BY events_of_connection"
            f" WHERE pool = {Pool.CONNECTION} AND epoch IN ({self.epochs} WHERE epoch)",
        ]

    def _lifetime(self, epoch: int) -> tuple[int, int] | None:
        sql = "SELECT coalesce(first_seq, 0), coalesce(ended_seq, ?) FROM epochs WHERE epoch = ?"
        row: tuple[int, int] | None = self._snapshot.one(sql, END, epoch)
        return row

    def _narrow_to_turn(self, name: str) -> None:
        row = self._snapshot.one(
            f"SELECT first_seq, last_seq, agent FROM turns WHERE name = ? AND {self.turns}", name
        )
        if row is None:
            raise no_such_turn(name)
        self.first, self.last, self.agent = row
        self.turns = f"first_seq = {self.first}"

    def _narrow_to_time(self, since_ms: int) -> None:
        # A hello is older than its place in the order, so it must not end the search.
        row = self._snapshot.one(
            "SELECT seq FROM events WHERE at / 1000 + skew_ms < ?"
            f" AND pool != {Pool.CONNECTION} ORDER BY seq DESC LIMIT 1",
            max(-END, min(since_ms, END)),
        )
        if row:
            self.first = max(self.first, row[0] + 1)
            self.turns += f" AND last_seq > {row[0]}"

    def _narrow_to_last(self, number: int) -> None:
        # The plugins' files have turns that are no conversation and never end.
        self.turns += " AND (asked OR complete OR answered_at IS NOT NULL)"
        newest = f"SELECT first_seq FROM turns WHERE {self.turns} ORDER BY first_seq DESC LIMIT ?"
        (oldest,) = self._snapshot.one(f"SELECT min(first_seq) FROM ({newest})", number)
        if oldest:
            self.first = max(self.first, oldest)
            self.turns += f" AND first_seq >= {oldest}"
