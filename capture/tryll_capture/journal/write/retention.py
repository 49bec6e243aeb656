"""The four limits.

| Over the limit of           | What goes, oldest first                                         |
|-----------------------------|-----------------------------------------------------------------|
| an agent's turns            | its closed turns                                                |
| an agent's observations     | its closed turns, and its events outside turns                  |
| the session's observations  | events of no agent; audio has an allowance of its own           |
| size                        | all of those, a block at a time, and ended agents and epochs;   |
|                             | then an open turn, with a gap; then markers; then anything      |

Invariants, which hold at every commit:

- A turn goes whole or not at all: from its rows, its block, the index and the named secrets.
- Every event that was ever stored is counted in `ledger.events` or in `ledger.evicted`.
- Nothing is evicted for size while packing a block could make the room.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from msgspec import Struct

from tryll_capture.journal.format.rows import StoredAgent, StoredTurn
from tryll_capture.journal.format.tables import END, UNOWNED, Pool
from tryll_capture.journal.write.compaction import Compactor
from tryll_capture.journal.write.row_cache import Rows
from tryll_capture.journal.write.summary_writer import SummaryWriter

_MIB = 1024 * 1024
_MAX_NAMINGS = 4096

_Candidate = tuple[int, Callable[[], None]]
"""The `seq` by which something is old, and how to evict it."""


class Limits(Struct, frozen=True):
    turns: int
    observations: int
    session_observations: int
    journal_mb: int

    @property
    def wal_bytes(self) -> int:
        """The part of the size limit that is left to the WAL."""
        return min(self.journal_mb * _MIB // 4, 8 * _MIB)

    @property
    def database_bytes(self) -> int:
        return self.journal_mb * _MIB - self.wal_bytes

    @property
    def batch_bytes(self) -> int:
        """Small enough that one transaction fits the WAL."""
        return min(self.wal_bytes // 8, _MIB // 4)

    @property
    def block_bytes(self) -> int:
        """Before compression. Erasing that many bytes of rows must fit the WAL too."""
        return self.wal_bytes // 4

    @property
    def summary_bytes(self) -> int:
        """And so must a page of summaries."""
        return max(self.wal_bytes // 512, 1024)


class Retention:
    def __init__(
        self, rows: Rows, compactor: Compactor, summaries: SummaryWriter, limits: Limits
    ) -> None:
        self._compactor = compactor
        self._summaries = summaries
        self._rows = rows
        self._db = rows.db
        self._limits = limits

    def trim_agent(self, agent: StoredAgent) -> None:
        """Cheap when there is nothing to do, so it runs for every message."""
        limits = self._limits
        while agent.closed_turns > limits.turns:
            self._rows.save_agent(agent)
            self._evict_turn(StoredTurn(*self._oldest_closed("agent = ?", agent.id)))
        while agent.observations > limits.observations and (agent.closed_turns or agent.loose):
            self._rows.save_agent(agent)
            turn = self._oldest_closed("agent = ?", agent.id)
            (loose,) = self._rows.one(
                f"SELECT min(seq) FROM events WHERE agent = ? AND pool = {Pool.AGENT}", agent.id
            )
            if turn and turn[0] < (loose or END):
                self._evict_turn(StoredTurn(*turn))
            else:
                self._evict_events("seq = ?", loose)

    def trim_agents(self) -> None:
        """For limits that have been lowered since the last run."""
        over = "SELECT id FROM agents WHERE closed_turns > ? OR observations > ?"
        limits = (self._limits.turns, self._limits.observations)
        for (id,) in self._db.execute(over, limits).fetchall():
            self.trim_agent(self._rows.agent_by_row(id))

    def trim_session(self) -> None:
        ledger = self._rows.ledger
        counts = {Pool.SESSION: ledger.session_events, Pool.METADATA: ledger.metadata_events}
        for pool, count in counts.items():
            if (excess := count - self._limits.session_observations) > 0:
                self._rows.save()
                oldest = f"SELECT seq FROM events WHERE {UNOWNED} AND pool = {pool} ORDER BY seq"
                self._evict_events(f"seq IN ({oldest} LIMIT ?)", excess)

    def trim_size(self) -> int:
        """Gives the number of messages that went with turns that were still open.

        It ends every batch, and also erases the text of all that the other limits evicted.
        """
        self._save()
        budget, lost = self._limits.database_bytes, 0
        while self._bytes("page_count - freelist_count") > budget:
            if self._compactor.is_due():
                self._compactor.pack()
            elif oldest := min(self._candidates(), key=itemgetter(0), default=None):
                _, evict = oldest
                evict()
            elif row := self._rows.one("SELECT * FROM turns ORDER BY events DESC LIMIT 1"):
                self._evict_turn(turn := StoredTurn(*row))
                lost += turn.events
            elif not (self._evict_marker() or self._evict_any()):
                break
            self._save()
        while self._bytes("page_count") > budget and self._bytes("freelist_count"):
            self._db.execute("PRAGMA incremental_vacuum(64)").fetchall()
        return lost

    def _save(self) -> None:
        self._rows.save()
        self._compactor.save()
        self._summaries.save()

    def _candidates(self) -> Iterator[_Candidate]:
        """The oldest of each sort of thing that the size limit may take without a gap."""
        one = self._rows.one
        if row := self._oldest_closed("1"):
            turn = StoredTurn(*row)
            yield turn.first_seq, partial(self._evict_block, turn)
        for where in (
            f"{UNOWNED} AND pool = {Pool.SESSION}",
            f"{UNOWNED} AND pool = {Pool.METADATA}",
            f"pool = {Pool.AGENT}",
            f"pool = {Pool.CONNECTION} AND epoch = 0",
        ):
            if seq := one(f"SELECT min(seq) FROM events WHERE {where}")[0]:
                yield seq, partial(self._evict_events, "seq = ?", seq)
        if agent := one(
            "SELECT destroyed_seq, id FROM agents WHERE destroyed_seq IS NOT NULL"
            " AND NOT observations ORDER BY destroyed_seq LIMIT 1"
        ):
            destroyed_seq, agent_row = agent
            yield destroyed_seq, partial(self._evict_agent, agent_row)
        # All of a connection's turns are older than its end, so they have gone by then.
        if epoch := one(
            "SELECT ended_seq, epoch FROM epochs WHERE ended_seq IS NOT NULL"
            " ORDER BY ended_seq LIMIT 1"
        ):
            yield epoch[0], partial(self._evict_epoch, epoch[1])

    def _oldest_closed(self, where: str, *parameters: int) -> Any:
        # `+closed` keeps SQLite from sorting every closed turn to find the first.
        sql = f"SELECT * FROM turns WHERE {where} AND +closed ORDER BY first_seq LIMIT 1"
        return self._rows.one(sql, *parameters)

    def _evict_block(self, turn: StoredTurn) -> None:
        """The turn and those packed with it, since one alone would free next to nothing."""
        for first_seq in self._compactor.turns_in(turn.block) if turn.block else ():
            row = self._rows.one("SELECT * FROM turns WHERE first_seq = ?", first_seq)
            if row and first_seq != turn.first_seq:
                self._evict_turn(StoredTurn(*row))
        self._evict_turn(turn)

    def _evict_turn(self, turn: StoredTurn) -> None:
        self._compactor.remove(turn)
        self._summaries.remove(turn)
        self._db.execute("DELETE FROM turns WHERE first_seq = ?", (turn.first_seq,))
        agent, ledger = self._rows.agent_by_row(turn.agent), self._rows.ledger
        agent.observations -= turn.events
        agent.closed_turns -= turn.closed is not None
        agent.completed_turns -= turn.complete
        if turn.link and not agent.observations:  # nobody destroys a model server's agent
            agent.destroyed_seq = turn.last_seq
        ledger.turns -= 1
        ledger.events -= turn.events
        ledger.evicted.turns += 1
        ledger.evicted.observations += turn.events

    def _evict_events(self, where: str, *parameters: int) -> None:
        """Only for events outside any turn."""
        tally = f"SELECT pool, agent, count(*) FROM events WHERE {where} GROUP BY +pool, +agent"
        for pool, owner, count in self._db.execute(tally, parameters).fetchall():
            agent = self._rows.agent_by_row(owner) if pool == Pool.AGENT else None
            self._rows.count(pool, agent, -count)
            self._rows.ledger.evicted.observations += count
        evicted = f"SELECT seq FROM events WHERE {where}"
        self._db.execute(f"DELETE FROM secrets WHERE seq IN ({evicted})", parameters)
        self._db.execute(f"DELETE FROM events WHERE {where}", parameters)

    def _evict_agent(self, id: int) -> None:
        self._evict_events("agent = ?", id)
        self._rows.save()
        # Later agents of its definition still inherit its name.
        self._db.execute(
            "INSERT OR REPLACE INTO namings SELECT definition, label, shared FROM agents"
            " WHERE id = ? AND definition != '' AND (label != '' OR shared)",
            (id,),
        )
        self._db.execute(
            f"DELETE FROM namings WHERE rowid <= (SELECT max(rowid) FROM namings) - {_MAX_NAMINGS}"
        )
        self._db.execute("DELETE FROM agents WHERE id = ?", (id,))

    def _evict_epoch(self, epoch: int) -> None:
        for (id,) in self._db.execute("SELECT id FROM agents WHERE epoch = ?", (epoch,)).fetchall():
            self._evict_agent(id)
        self._evict_events(f"pool = {Pool.CONNECTION} AND epoch = ?", epoch)
        self._evict_events(f"{UNOWNED} AND pool = {Pool.LIFECYCLE} AND +epoch = ?", epoch)
        self._db.execute("DELETE FROM epochs WHERE epoch = ?", (epoch,))
        self._db.execute(
            "DELETE FROM schemas WHERE id < (SELECT max(id) FROM schemas)"
            " AND NOT EXISTS (SELECT 1 FROM epochs WHERE schema = schemas.id)"
        )

    def _evict_marker(self) -> bool:
        markers = f"{UNOWNED} AND pool IN ({Pool.MARKER}, {Pool.GAP})"
        (seq,) = self._rows.one(f"SELECT min(seq) FROM events WHERE {markers}")
        if seq:
            self._evict_events("seq = ?", seq)
        return bool(seq)

    def _evict_any(self) -> bool:
        """All that is left is what live connections began with."""
        row = self._rows.one("SELECT seq, agent FROM events ORDER BY agent IS NULL, seq LIMIT 1")
        if not row:
            return False
        seq, agent = row
        if agent:
            self._evict_agent(agent)
        else:
            self._evict_events("seq = ?", seq)
        return True

    def _bytes(self, pages: str) -> int:
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self._rows.one(f"SELECT ({pages}) * page_size FROM {pragmas}")[0])
