"""Reading an exported file into scratch tables of the journal's own shape.

Every reader then works on both alike, in flat memory. SQLite deletes the scratch file itself.
"""

import sqlite3
from collections.abc import Iterable

import msgspec

from tryll_capture.journal import store
from tryll_capture.journal.rows import Rows, StoredAgent
from tryll_capture.journal.tables import Form, Ledger, Pool, pool_of
from tryll_protocol.agent_log.model import (
    AgentRow,
    Event,
    Header,
    TurnRow,
    default_label,
    parse_utc,
)
from tryll_protocol.agent_log.outcome import outcome_of
from tryll_protocol.schema import names
from tryll_protocol.wire.message import Message

_SAVE_EVERY_BYTES = 1024 * 1024
_MAX_REQUESTS = 4096
_MAX_NUMBER = 2**62


def import_log(
    items: Iterable[Header | AgentRow | Event | TurnRow],
) -> tuple[sqlite3.Connection, Header]:
    db = scratch_database()
    try:
        importer = _Importer(db)
        for item in items:
            if isinstance(item, Header):
                header = item
            elif isinstance(item, Event):
                importer.add(item)
            else:  # the indexes may come before the events, and are applied after them
                entry = (isinstance(item, TurnRow), msgspec.json.encode(item))
                db.execute("INSERT INTO indexes VALUES (?, ?)", entry)
        importer.finish(header)
    except BaseException:
        db.close()
        raise
    return db, header


def scratch_database() -> sqlite3.Connection:
    db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    store.create_tables(db, Ledger())
    return db


class _Importer:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._ledger = Ledger()
        self._rows = Rows(db, self._ledger)
        self._unsaved = 0
        self._epochs: dict[int, list[int]] = {}
        self._requests: dict[tuple[int, int], int] = {}
        db.execute("BEGIN")
        db.execute("CREATE TEMP TABLE indexes (is_turn, data)")

    def add(self, event: Event) -> None:
        at, body = _microseconds(event.t_ms), msgspec.json.encode(event)
        skew_ms = parse_utc(event.utc) - at // 1000
        self._ledger.last_seq = event.seq
        if event.epoch:
            self._epochs.setdefault(event.epoch, [event.seq, at, 0])[2] = event.seq
        if event.turn:
            self._add_to_turn(event, at, skew_ms, body)
        else:
            pool = pool_of(event.type, event.agent_id, event.kind)
            owned = event.agent_id and pool in (Pool.AGENT, Pool.LIFECYCLE)
            agent = self._rows.agent(event.epoch, event.agent_id) if owned else None
            self._rows.add(event.seq, at, skew_ms, event.epoch, pool, agent, Form.EXPORTED, body)
            self._follow(event, agent)
        if event.type == names.CONNECTION_READY and event.epoch:
            protocol = Message(event.type, "in", event.payload).id("protocol_version")
            self._note_protocol(event.epoch, protocol)
        self._unsaved += len(body)
        if self._unsaved > _SAVE_EVERY_BYTES:
            self._rows.save()
            self._unsaved = 0

    def finish(self, header: Header) -> None:
        self._rows.save()
        for is_turn, data in self._db.execute("SELECT * FROM indexes"):
            if is_turn:
                self._apply_turn(msgspec.json.decode(data, type=TurnRow))
            else:
                self._apply_agent(msgspec.json.decode(data, type=AgentRow))
            self._rows.save()
        for row in header.capture.epochs or ():
            self._note_protocol(row.epoch, row.server_protocol)
        # An epoch's end is not marked here, and markers after its last event still concern it.
        ends = [first - 1 for first, _, _ in self._epochs.values()][1:]
        for index, (epoch, (first, at, last)) in enumerate(self._epochs.items()):
            ended = max(last, ends[index]) if index < len(ends) else None
            self._note_protocol(epoch, 0)
            self._db.execute(
                "UPDATE epochs SET first_seq = ?, first_at = ?, ended_seq = ? WHERE epoch = ?",
                (first, at, ended, epoch),
            )
        self._ledger.evicted = header.capture.evicted
        store.write_ledger(self._db, self._ledger)
        self._db.execute("COMMIT")

    def _add_to_turn(self, event: Event, at: int, skew_ms: int, body: bytes) -> None:
        rows = self._rows
        known = rows.turn(event.turn)
        agent = rows.agent_by_row(known.agent) if known else rows.agent(event.epoch, event.agent_id)
        turn = rows.add_to_turn(
            event.seq, at, skew_ms, agent, event.turn, event.type, Form.EXPORTED, body
        )
        if event.t_end_ms is not None:
            turn.last_at = _microseconds(event.t_end_ms)
        if event.type == names.TURN_COMPLETE:
            rows.complete(turn, agent, outcome_of(Message(event.type, "in", event.payload)))
            rows.close(turn)

    def _follow(self, event: Event, agent: StoredAgent | None) -> None:
        key = (event.epoch, event.request_id)
        if event.type == names.CREATE_AGENT_REQUEST:
            self._requests[key] = event.seq
            if len(self._requests) > _MAX_REQUESTS:
                del self._requests[next(iter(self._requests))]
        elif agent and event.type == names.CREATE_AGENT_RESPONSE:
            agent.created_seq = event.seq
            self._rows.adopt(agent, self._requests.pop(key, 0))
        elif agent and event.type == names.DESTROY_AGENT_REQUEST:
            agent.destroyed_seq = event.seq
        elif event.type == names.LOG_SCORE and (
            turn := self._rows.turn(str(event.payload.get("turn")))
        ):
            turn.score_seq = event.seq

    def _apply_agent(self, row: AgentRow) -> None:
        """Unreal's rows have no epoch, and stand for every agent with their id."""
        known = "SELECT epoch FROM agents WHERE agent_id = ?"
        found = [] if row.epoch else self._db.execute(known, (str(row.agent_id),)).fetchall()
        for (epoch,) in found or [(row.epoch or max(self._epochs, default=1),)]:
            agent = self._rows.agent(epoch, row.agent_id)
            agent.label = "" if row.label == default_label(row.agent_id) else row.label
            agent.diagnostics = row.diagnostics or agent.diagnostics
            agent.created_seq = agent.created_seq or _number(row.created_seq)
            agent.destroyed_seq = agent.destroyed_seq or _number(row.destroyed_seq)

    def _apply_turn(self, row: TurnRow) -> None:
        turn = self._rows.turn(row.turn)
        if turn is None:
            return
        agent = self._rows.close(turn) if row.complete else self._rows.agent_by_row(turn.agent)
        agent.completed_turns += row.complete - turn.complete
        turn.complete, turn.status = row.complete, row.status
        turn.last_seq = max(turn.last_seq, _number(row.last_seq) or 0)
        turn.tokens_generated = _number(row.tokens_generated) or 0
        turn.duration_ms, turn.ttft_ms = row.duration_ms, row.ttft_ms
        if row.timing_source == "client":
            turn.duration_ms = turn.ttft_ms = None
            turn.last_at = turn.first_at + _microseconds(row.duration_ms)
            if row.ttft_ms is not None:
                turn.answered_at = turn.first_at + _microseconds(row.ttft_ms)

    def _note_protocol(self, epoch: int, protocol: int) -> None:
        self._db.execute(
            "INSERT INTO epochs (epoch, server_protocol) VALUES (?1, ?2)"
            " ON CONFLICT DO UPDATE SET server_protocol = max(server_protocol, ?2)",
            (_number(epoch), _number(protocol)),
        )


def _microseconds(milliseconds: float) -> int:
    return round(max(-1e15, min(milliseconds, 1e15)) * 1000)


def _number(value: int | None) -> int | None:
    """Within what SQLite can hold."""
    return value and max(0, min(value, _MAX_NUMBER))
