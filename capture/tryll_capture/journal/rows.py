"""Adding events to the tables, and keeping the agents, turns and counters in step with them."""

import sqlite3
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from tryll_capture.journal.tables import Ledger, Pool
from tryll_protocol.agent_log.outcome import Outcome
from tryll_protocol.schema import names


class StoredAgent(Struct, gc=False):
    """A row of `agents`."""

    id: int
    epoch: int
    agent_id: str
    """As text, since SQLite's integers stop short of a u64."""
    label: str = ""
    created_seq: int | None = None
    destroyed_seq: int | None = None
    diagnostics: bool = False
    observations: int = 0
    loose: int = 0
    """Those of its observations that are outside any turn."""
    closed_turns: int = 0
    completed_turns: int = 0


class StoredTurn(Struct, gc=False):
    """A row of `turns`."""

    first_seq: int
    name: str
    agent: int
    first_at: int
    last_at: int
    answered_at: int | None = None
    last_seq: int = 0
    tail_seq: int = 0
    """Its last event. In a coalesced file that is not always `last_seq`."""
    events: int = 0
    asked: bool = False
    closed: int | None = None
    """Counts the turns in the order in which they closed."""
    complete: bool = False
    status: str = ""
    duration_ms: float | None = None
    """None unless the server timed the turn."""
    ttft_ms: float | None = None
    tokens_generated: int = 0
    score_seq: int | None = None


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

    def add_to_turn(
        self, seq: int, at: int, skew_ms: int, agent: StoredAgent, name: str, type: str, form: int,
        body: bytes,
    ) -> StoredTurn:  # fmt: skip
        turn = self.turn(name)
        if turn is None:
            turn = self._turns[name] = StoredTurn(seq, name, agent.id, at, at, tail_seq=seq)
            self.ledger.turns += 1
        if type == names.ANSWER_TEXT:
            if turn.answered_at is None:
                turn.answered_at = at
        elif type == names.SEND_MESSAGE_REQUEST:
            turn.asked = True
        back = seq - turn.tail_seq
        self._events.append(
            (seq, at, skew_ms, agent.epoch, 0, None, turn.first_seq, back, form, body)
        )
        turn.last_seq = turn.tail_seq = seq
        turn.last_at = at
        turn.events += 1
        agent.observations += 1
        self.ledger.events += 1
        return turn

    def add(
        self, seq: int, at: int, skew_ms: int, epoch: int, pool: Pool, agent: StoredAgent | None,
        form: int, body: bytes,
    ) -> None:  # fmt: skip
        """An event outside any turn."""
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

    def adopt(self, agent: StoredAgent, request_seq: int) -> None:
        """Give the agent the CreateAgentRequest that was recorded before it had an id."""
        self._save_events()
        self.db.execute("UPDATE events SET agent = ? WHERE seq = ?", (agent.id, request_seq))

    def complete(self, turn: StoredTurn, agent: StoredAgent, outcome: Outcome) -> None:
        agent.completed_turns += not turn.complete
        agent.diagnostics = agent.diagnostics or outcome.has_diagnostics
        turn.complete, turn.status = True, outcome.status
        turn.duration_ms, turn.ttft_ms = outcome.duration_ms, outcome.ttft_ms
        turn.tokens_generated = outcome.tokens_generated

    def close(self, turn: StoredTurn) -> StoredAgent:
        agent = self.agent_by_row(turn.agent)
        if turn.closed is None:
            turn.closed = self.ledger.last_closed = self.ledger.last_closed + 1
            agent.closed_turns += 1
        return agent

    def save_agent(self, agent: StoredAgent) -> None:
        """Less than `save`: enough for queries about this agent alone."""
        self._save_events()
        turns = [turn for turn in self._turns.values() if turn.agent == agent.id]
        self.db.executemany(_SAVE_TURN, map(astuple, turns))
        for turn in turns:
            del self._turns[turn.name]

    def save(self) -> None:
        """Write everything out. Rows that were handed out before are stale afterwards."""
        self._save_events()
        self.db.executemany(_SAVE_TURN, map(astuple, self._turns.values()))
        self.db.executemany(_SAVE_AGENT, map(astuple, self._agents.values()))
        self._turns.clear()
        self._agents.clear()

    def one(self, sql: str, *parameters: object) -> Any:
        return self.db.execute(sql, parameters).fetchone()

    def _save_events(self) -> None:
        self.db.executemany(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", self._events
        )
        self._events.clear()
