"""What a live page asks again and again, each at the cost of its answer."""

from collections.abc import Iterable, Iterator
from heapq import merge
from typing import NamedTuple

from tryll_capture.journal.format.tables import ADDRESSED, END, UNOWNED, Form, Pool
from tryll_capture.journal.read.source import Source
from tryll_protocol.agent_log.model import AgentRow, Event

_LOOSE_POOLS = tuple(pool for pool in Pool if pool != Pool.TURN)
_SHARED_POOLS = (Pool.CONNECTION, Pool.MARKER, Pool.GAP)
_AMONG = "IN (SELECT value FROM json_each(?))"
# Turns are numbered as they close, so a hole in the numbers is an eviction.
_HEADS = """
    SELECT first_seq, name, closed IS NULL,
        printf('%d.%d.%d.%d', last_seq, closed, score_seq, length(tags)),
        coalesce(closed - 1 - (SELECT max(closed) FROM turns t WHERE t.closed < turns.closed), 0)
    FROM turns"""
# An editor makes many connections with no agent, and only the latest are of interest.
_EPOCHS = """
    SELECT * FROM (SELECT epoch FROM epochs ORDER BY epoch DESC LIMIT 2)
    UNION SELECT epoch FROM agents ORDER BY 1 DESC LIMIT ?"""
_AGENTS = f"""
    SELECT *, closed_turns + (
        SELECT count(*) FROM turns WHERE closed IS NULL AND +agent = agents.id AND {ADDRESSED}
    )
    FROM agents WHERE agent_id != '0' ORDER BY epoch DESC, id DESC LIMIT ?"""


class TurnHead(NamedTuple):
    seq: int
    name: str
    open: bool
    version: str
    """It changes when the turn does."""
    evicted_before: int
    """How many turns that closed just before this one are gone."""


class Outline:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._snapshot = source.snapshot

    @property
    def version(self) -> str:
        """It changes with every batch of messages and every command."""
        ledger = self._source.ledger
        return f"{ledger.id}.{ledger.erasures}.{ledger.last_at}.{ledger.batch}"

    def head(self, name: str) -> TurnHead | None:
        return next(iter(self._heads("name = ?", name)), None)

    def heads_at(self, seqs: Iterable[int]) -> list[TurnHead]:
        """Of the turns that begin there."""
        return self._heads(f"first_seq {_AMONG}", str(list(seqs)))

    def kept(self, seqs: Iterable[int]) -> set[int]:
        """Those that are still the start of a turn, or an event outside any."""
        listed = str(list(seqs))
        sql = (
            f"SELECT seq FROM events WHERE seq {_AMONG}"
            f" UNION SELECT first_seq FROM turns WHERE first_seq {_AMONG}"
        )
        return {seq for (seq,) in self._snapshot.all(sql, listed, listed)}

    def loose_events(
        self,
        beyond: int = 0,
        *,
        newest_first: bool = False,
        pools: Iterable[Pool] = _LOOSE_POOLS,
        epoch: int = 0,
        agent_id: int = 0,
        heard_only: bool = False,
    ) -> Iterator[Event]:
        """Events outside any turn, starting after `beyond` (or before it, going backwards).

        With `epoch`, that connection's and the markers of none. With `agent_id` too, only that
        agent's, beside markers and the connection's own. `heard_only` leaves out the game's
        requests, but for those that create and destroy agents.
        """
        order = "< ? ORDER BY seq DESC" if newest_first else "> ? ORDER BY seq"
        start = beyond or (END if newest_first else 0)
        streams = [
            self._snapshot.scan(f"SELECT seq FROM events {where} AND seq {order}", start)
            for pool in pools
            for where in _searches(pool, epoch, agent_id, heard_only)
        ]
        for (seq,) in merge(*streams, reverse=newest_first):
            if seq <= self._source.ledger.last_seq:
                yield from self._source.loose("1", first=seq, last=seq)

    def connections(self, limit: int) -> list[tuple[int, bool]]:
        """The newest epochs first, each with whether it has ended."""
        epochs = self._snapshot.all(_EPOCHS, limit)
        return [(epoch, not self._source.is_connected(epoch)) for (epoch,) in epochs]

    def newest_agents(self, limit: int) -> list[tuple[AgentRow, int]]:
        """Newest first, each with its number of turns."""
        rows = self._snapshot.all(_AGENTS, limit)
        return [(self._source.agent_row(tuple(agent)), turns) for *agent, turns in rows]

    def _heads(self, condition: str, parameter: str) -> list[TurnHead]:
        rows = self._snapshot.all(f"{_HEADS} WHERE {condition}", parameter)
        return [TurnHead(seq, name, bool(is_open), *rest) for seq, name, is_open, *rest in rows]


def _searches(pool: Pool, epoch: int, agent_id: int, heard_only: bool) -> Iterator[str]:
    """The ends of the queries that between them find a pool's events, each through an index."""
    wanted = f"pool = {pool}"
    if epoch:
        wanted += f" AND epoch IN ({0 if pool in (Pool.MARKER, Pool.GAP) else epoch:d}, {epoch:d})"
    if heard_only and pool != Pool.LIFECYCLE:
        wanted += f" AND form NOT IN ({Form.BINARY_OUT}, {Form.TEXT_OUT})"
    if pool != Pool.AGENT and (pool in _SHARED_POOLS or not agent_id):
        yield f"INDEXED BY events_of_nobody WHERE {UNOWNED} AND {wanted}"
    if agent_id and pool in (Pool.AGENT, Pool.LIFECYCLE):
        owner = f"SELECT id FROM agents WHERE agent_id = '{agent_id:d}' AND epoch = {epoch:d}"
        yield f"WHERE agent = ({owner}) AND {wanted}"
    elif pool == Pool.AGENT:
        yield f"INDEXED BY loose_events WHERE {wanted}"
    elif pool == Pool.LIFECYCLE:
        yield f"INDEXED BY events_of_agent WHERE agent IS NOT NULL AND {wanted}"
