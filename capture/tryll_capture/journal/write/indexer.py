"""Filing an event under its turn or its agent, for the recorder and the importer alike."""

from tryll_capture.journal.format.rows import StoredAgent, StoredTurn
from tryll_capture.journal.format.tables import Form, Pool, Stored, pool_of
from tryll_capture.journal.read.contents import Contents
from tryll_capture.journal.write.row_cache import Rows
from tryll_protocol.agent_log.outcome import Outcome, outcome_of
from tryll_protocol.reading.definition import definition_of
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message, Payload


class Indexer:
    def __init__(self, rows: Rows, contents: Contents) -> None:
        self._rows = rows
        self._contents = contents

    def add_to_turn(
        self, event: Stored, message: Message, agent: StoredAgent, name: str
    ) -> StoredTurn:
        turn = self._rows.turn(name) or self._rows.begin_turn(name, agent, event)
        if message.type == names.ANSWER_TEXT:
            if turn.answered_at is None:
                turn.answered_at = event.at
        elif message.type == names.SEND_MESSAGE_REQUEST:
            turn.asked = True
        self._rows.add_to_turn(event, agent, turn)
        if event.form != Form.EXPORTED:
            self._contents.run_finder.note(event.seq, message)
        return turn

    def add(
        self,
        event: Stored,
        type: str,
        payload: Payload,
        epoch: int,
        agent_id: int,
        *,
        kind: str = "",
        request_seq: int = 0,
    ) -> StoredAgent | None:
        """An event outside any turn. Gives its owner.

        `kind` matters if it did not come over the wire, and `request_seq` if it creates an agent.
        """
        pool = pool_of(type, agent_id, kind)
        is_owned = agent_id and pool in (Pool.AGENT, Pool.LIFECYCLE)
        agent = self._rows.agent(epoch, agent_id) if is_owned else None
        self._rows.add(event, epoch, pool, agent)
        if agent and type == names.CREATE_AGENT_RESPONSE:
            self._create(agent, event.seq, request_seq)
        elif agent and type == names.DESTROY_AGENT_REQUEST:
            agent.destroyed_seq = event.seq
            self._rows.save_agent(agent)
        elif pool == Pool.MARKER and type == names.LOG_SCORE:
            turn = self._rows.turn(str(payload.get("turn")))
            if turn:
                turn.score_seq = event.seq
        return agent

    def add_to_call(self, event: Stored, agent: StoredAgent, name: str) -> StoredTurn:
        """An entry of a call to a model server, a piece of its answer, or a spare number."""
        turn = self._rows.turn(name) or self._rows.begin_turn(name, agent, event)
        self._rows.add_to_turn(event, agent, turn)
        return turn

    def complete(self, turn: StoredTurn, agent: StoredAgent, end: Message) -> None:
        self.conclude(turn, agent, outcome_of(end))

    def conclude(self, turn: StoredTurn, agent: StoredAgent, outcome: Outcome) -> None:
        agent.completed_turns += not turn.complete
        agent.diagnostics = agent.diagnostics or outcome.has_diagnostics
        turn.complete, turn.status = True, outcome.status
        turn.duration_ms, turn.ttft_ms = outcome.duration_ms, outcome.ttft_ms
        turn.tokens_generated, turn.client_timed = outcome.tokens_generated, outcome.client_timed

    def reopen(self, turn: StoredTurn, agent: StoredAgent) -> None:
        """For a turn that was complete but not closed, and that goes on after all."""
        agent.completed_turns -= 1
        turn.complete, turn.status, turn.tokens_generated = False, "", 0
        turn.duration_ms = turn.ttft_ms = None

    def close(self, turn: StoredTurn) -> StoredAgent:
        agent, ledger = self._rows.agent_by_row(turn.agent), self._rows.ledger
        if turn.closed is None:
            turn.closed = ledger.last_closed = ledger.last_closed + 1
            agent.closed_turns += 1
        return agent

    def _create(self, agent: StoredAgent, seq: int, request_seq: int) -> None:
        """The request was stored before the agent had an id."""
        rows = self._rows
        rows.save_events()
        rows.db.execute("UPDATE events SET agent = ? WHERE seq = ?", (agent.id, request_seq))
        agent.created_seq, agent.destroyed_seq = seq, None
        for request in self._contents.events_at([request_seq]):
            self.define(agent, definition_of(request.payload))
        rows.save_agent(agent)

    def define(self, agent: StoredAgent, definition: str) -> None:
        rows, agent.definition = self._rows, definition
        twin = rows.one(
            "SELECT 1 FROM agents WHERE epoch = ? AND definition = ? AND destroyed_seq IS NULL"
            " AND id != ?",
            *(agent.epoch, agent.definition, agent.id),
        )
        agent.shared = bool(agent.definition and twin)
        rows.save_agent(agent)
