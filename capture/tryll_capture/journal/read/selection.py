"""Which part of a source to read, and the turns that this comes to."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tryll_capture.journal.format.tables import ADDRESSED, END, TURN_SKEW
from tryll_capture.journal.read.lookup import find_agent, no_such_turn
from tryll_capture.journal.read.projects import ProjectScope
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_protocol.errors import Refusal

_TURNS_PER_QUERY = 1000


class Selection(Struct, frozen=True, kw_only=True):
    """Each filter narrows the others. Turns are always taken whole."""

    agent: str = ""
    """`EPOCH:ID`, or a bare id or a label for the newest agent that has it."""
    turn: str = ""
    turns: frozenset[int] | None = None
    """Any set of turns, each by its `first_seq`."""
    epoch: int = 0
    last: int = 0
    """The newest so many turns."""
    since_ms: int | None = None
    """Unix milliseconds. A turn that was still going on then is taken."""
    until_ms: int | None = None
    """A turn that had begun by then is taken."""
    unsuccessful: bool = False
    """Only turns whose status is not `success`."""


EVERYTHING = Selection()


class Scope:
    """A selection worked out against one snapshot. Only numbers are ever put into its SQL."""

    def __init__(self, snapshot: Snapshot, selection: Selection, project: ProjectScope) -> None:
        self._snapshot = snapshot
        self.first, self.last = 0, snapshot.ledger.last_seq
        """The stretch of `seq` from which events outside turns are taken."""
        self.epoch, self.agent = selection.epoch, 0
        self.chosen = None if selection.turns is None else sorted(selection.turns)
        self.times = "1"
        """The condition on the times of events outside turns."""
        self._turns = f"+first_seq <= {self.last}"
        if self.epoch and not (self.epoch <= END and self._lifetime(self.epoch)):
            raise Refusal(f"no epoch {self.epoch} is recorded; `turns` shows which are")
        if selection.agent:
            self.agent, self.epoch, _ = find_agent(
                snapshot, selection.agent, self.epoch, project.epochs
            )
            self._turns += f" AND agent = {self.agent}"
            if selection.epoch not in (0, self.epoch):
                raise Refusal(f"agent {selection.agent} is not in epoch {selection.epoch}")
        elif self.epoch:
            self._turns += f" AND +agent IN (SELECT id FROM agents WHERE epoch = {self.epoch})"
        if self.epoch in project.others:
            raise Refusal(f"epoch {self.epoch} is another project's; give the journal as a source")
        if project.others:
            self._turns += f" AND +agent IN (SELECT id FROM agents WHERE {project.epochs})"
        if self.epoch:
            self.first, end = self._lifetime(self.epoch) or (0, END)
            self.last = min(self.last, end)
        self._lowest, self._highest = self.first, self.last
        if selection.turn:
            self._narrow_to_turn(selection.turn)
        if selection.since_ms is not None:
            self._narrow_to_time("last_at", ">=", selection.since_ms)
        if selection.until_ms is not None:
            self._narrow_to_time("first_at", "<=", selection.until_ms)
        if selection.unsuccessful:
            self._turns += " AND status != 'success'"
        if selection.last:
            self._narrow_to_last(selection.last)

    def pages(
        self, query: str, *, newest_first: bool = False, beyond: int = 0, also: str = "1"
    ) -> Iterator[list[Any]]:
        """The chosen turns' rows, from a query of `turns` whose first column is `first_seq`."""
        if newest_first:
            start = min(beyond or END, self._highest + 1)
            order = f"first_seq < ? AND first_seq >= {self._lowest} ORDER BY first_seq DESC"
        else:
            start = max(beyond, self._lowest - 1)
            order = f"first_seq > ? AND first_seq <= {self._highest} ORDER BY first_seq"
        for among in self._sets(newest_first):
            sql = f"{query} WHERE {self._turns} {among} AND {also} AND {order}"
            yield from self._snapshot.pages(sql, start)

    def rows(self, query: str, *, newest_first: bool = False, beyond: int = 0) -> Iterator[Any]:
        for page in self.pages(query, newest_first=newest_first, beyond=beyond):
            yield from page

    def _sets(self, newest_first: bool) -> Iterator[str]:
        if self.chosen is None:
            yield ""
            return
        starts = range(0, len(self.chosen), _TURNS_PER_QUERY)
        for start in reversed(starts) if newest_first else starts:
            listed = ", ".join(f"{seq:d}" for seq in self.chosen[start : start + _TURNS_PER_QUERY])
            yield f"AND first_seq IN ({listed})"

    def _lifetime(self, epoch: int) -> tuple[int, int] | None:
        sql = "SELECT coalesce(first_seq, 0), coalesce(ended_seq, ?) FROM epochs WHERE epoch = ?"
        row: tuple[int, int] | None = self._snapshot.one(sql, END, epoch)
        return row

    def _narrow_to_turn(self, name: str) -> None:
        row = self._snapshot.one(
            f"SELECT first_seq, last_seq, agent FROM turns WHERE name = ? AND {self._turns}", name
        )
        if row is None:
            raise no_such_turn(name)
        self.first, self.last, self.agent = row
        self._lowest = self._highest = self.first

    def _narrow_to_time(self, column: str, relation: str, unix_ms: int) -> None:
        bound = f"{relation} {max(-END, min(unix_ms, END)):d}"
        self._turns += f" AND {column} / 1000 + {TURN_SKEW} {bound}"
        self.times += f" AND at / 1000 + skew_ms {bound}"

    def _narrow_to_last(self, number: int) -> None:
        self._turns += f" AND {ADDRESSED}"
        newest = self.rows("SELECT first_seq FROM turns", newest_first=True)
        oldest = min((seq for _, (seq, *_) in zip(range(number), newest, strict=False)), default=0)
        self._lowest = max(self._lowest, oldest)
        self.first = max(self.first, oldest)
