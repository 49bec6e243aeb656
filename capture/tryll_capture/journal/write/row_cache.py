"""A cache of the rows that one transaction changes."""

import sqlite3
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from tryll_capture.journal.format.rows import StoredAgent, StoredTurn
from tryll_capture.journal.format.tables import Ledger, Pool, Stored


def _upsert(table: str, row: type[Struct], fixed: int) -> str:
    """The first `fixed` columns never change, and leaving them out spares their indexes."""
    columns = row.__struct_fields__
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns[fixed:])
    key, marks = columns[0], ", ".join("?" * len(columns))
    return f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT ({key}) DO UPDATE SET {updates}"


_SAVE_AGENT = _upsert("agents", StoredAgent, 3)
_SAVE_TURN = _upsert("turns", StoredTurn, 4)


class Rows:
    """A write-back cache for one transaction. Call `save` before any query of your own."""

    def __init__(self, db: sqlite3.Connection, ledger: Ledger) -> None:
        self.db = db
        self.ledger = ledger
        self._agents: dict[tuple[int, int], StoredAgent] = {}
        self._turns: dict[str, StoredTurn] = {}
        self._events: list[tuple[Any, ...]] = []

    def agent(self, epoch: int, agent_id: int) -> StoredAgent:
        """Made on first mention."""
        agent = self._agents.get((epoch, agent_id))
        if agent is None:
            key = (str(agent_id), epoch)
            row = self.one("SELECT * FROM agents WHERE agent_id = ? AND epoch = ?", *key)
            if row is None:
                (newest,) = self.one("SELECT coalesce(max(id), 0) FROM agents")
                row = astuple(StoredAgent(newest + 1, epoch, str(agent_id)))
                self.db.execute(_SAVE_AGENT, row)
            agent = self._agents[epoch, agent_id] = StoredAgent(*row)
        return agent

    def agent_by_row(self, id: int) -> StoredAgent:
        epoch, agent_id = self.one("SELECT epoch, agent_id FROM agents WHERE id = ?", id)
        return self.agent(epoch, int(agent_id))

    def turn(self, name: str) -> StoredTurn | None:
        turn = self._turns.get(name)
        if turn is None and (row := self.one("SELECT * FROM turns WHERE name = ?", name)):
            turn = self._turns[name] = StoredTurn(*row)
        return turn

    def begin_turn(self, name: str, agent: StoredAgent, first: Stored) -> StoredTurn:
        seq, at = first.seq, first.at
        turn = StoredTurn(seq, name, agent.id, at, at, tail_seq=seq, skew_ms=first.skew_ms)
        self._turns[name] = turn
        self.ledger.turns += 1
        return turn

    def add_to_turn(self, event: Stored, agent: StoredAgent, turn: StoredTurn) -> None:
        seq, at, skew_ms, form, body = event
        back = seq - turn.tail_seq
        self._events.append(
            (seq, at, skew_ms, agent.epoch, 0, None, turn.first_seq, back, form, body)
        )
        turn.last_seq = turn.tail_seq = seq
        turn.last_at = at
        turn.events += 1
        turn.size += len(body)
        turn.stamp = 0
        agent.observations += 1
        self.ledger.events += 1

    def add(self, event: Stored, epoch: int, pool: Pool, agent: StoredAgent | None) -> None:
        """An event outside any turn."""
        seq, at, skew_ms, form, body = event
        owner = agent.id if agent else None
        self._events.append((seq, at, skew_ms, epoch, int(pool), owner, None, None, form, body))
        self.count(pool, agent, 1)

    def count(self, pool: int, agent: StoredAgent | None, change: int) -> None:
        self.ledger.events += change
        if pool == Pool.SESSION:
            self.ledger.session_events += change
        elif pool == Pool.METADATA:
            self.ledger.metadata_events += change
        elif pool == Pool.AGENT and agent:
            agent.observations += change
            agent.loose += change

    def save_agent(self, agent: StoredAgent) -> None:
        """Less than `save`: enough for queries about this agent alone."""
        self.save_events()
        self.db.execute(_SAVE_AGENT, astuple(agent))
        turns = [turn for turn in self._turns.values() if turn.agent == agent.id]
        self.db.executemany(_SAVE_TURN, map(astuple, turns))
        for turn in turns:
            del self._turns[turn.name]

    def save(self) -> None:
        """Write everything out. Rows that were handed out before are stale afterwards."""
        self.save_events()
        self.db.executemany(_SAVE_TURN, map(astuple, self._turns.values()))
        self.db.executemany(_SAVE_AGENT, map(astuple, self._agents.values()))
        self._turns.clear()
        self._agents.clear()

    def one(self, sql: str, *parameters: object) -> Any:
        return self.db.execute(sql, parameters).fetchone()

    def save_events(self) -> None:
        self.db.executemany(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", self._events
        )
        self._events.clear()
