"""Reading an exported file into tables of the journal's own shape.

Every reader then works on both alike, in flat memory. The tables can be kept in a file, packed and
indexed, so that the next question about the export need not parse it.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from cachetools import FIFOCache

from tryll_capture.journal.format import store, upgrade
from tryll_capture.journal.format.rows import encode_tags
from tryll_capture.journal.format.tables import VERSION, Form, Stored
from tryll_capture.journal.read.contents import Contents
from tryll_capture.journal.read.render import RenderOptions
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_capture.journal.read.summaries import Progress, stamp_of
from tryll_capture.journal.write.compaction import Compactor
from tryll_capture.journal.write.indexer import Indexer
from tryll_capture.journal.write.row_cache import Rows
from tryll_capture.journal.write.summary_writer import SummaryWriter
from tryll_capture.system.files import destroy
from tryll_protocol.agent_log.model import (
    AgentRow,
    Event,
    Header,
    TurnRow,
    default_label,
    parse_utc,
)
from tryll_protocol.errors import TryllError
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message

Item = Header | AgentRow | Event | TurnRow

_SAVE_EVERY_BYTES = 1024 * 1024
_MAX_REQUESTS = 4096
_MAX_NUMBER = 2**62


def import_file(
    items: Iterable[Item], path: Path, into: Path | None = None, progress: Progress | None = None
) -> tuple[Snapshot, Header]:
    """`path` is where the items come from. `into` is an empty file to keep the result in.

    If that cannot be written it is removed, and the snapshot serves all the same.
    """
    with _explaining(path):
        db = store.scratch_database()
        try:
            importer = _Importer(db, path)
            header = importer.add_all(items)
            if into:
                importer.compact(header, progress)
                _save(db, into)
        except BaseException:
            db.close()
            raise
    return Snapshot(db, path), header


def open_imported(kept: Path) -> tuple[Snapshot, Header]:
    """What `import_file` wrote. Raises TryllError if it is damaged or from another version."""
    with store.explaining(kept):
        db = store.connect(kept, "mode=ro&immutable=1")
        try:
            snapshot = Snapshot(db, kept)
            stamp, data = db.execute("SELECT * FROM header").fetchone()
            header = msgspec.json.decode(data, type=Header)
            contents = Contents(snapshot, RenderOptions(), file_header=header)
            if (upgrade.format_of(db), stamp) != (VERSION, stamp_of(contents, 0)):
                raise TryllError(f"{kept} was made by another version")
        except BaseException:
            db.close()
            raise
    return snapshot, header


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise TryllError(f"cannot index {path}: {error}; make room in the temp folder") from None


def _save(db: sqlite3.Connection, into: Path) -> None:
    try:
        db.execute("VACUUM INTO ?", (str(into.absolute()),))
    except sqlite3.OperationalError:
        destroy(into)


class _Importer:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db = db
        self._contents = Contents(Snapshot(db, path), RenderOptions())
        self._ledger = self._contents.ledger
        self._rows = Rows(db, self._ledger)
        self._indexer = Indexer(self._rows, self._contents)
        self._unsaved = 0
        self._epochs: dict[int, list[int]] = {}
        self._requests: FIFOCache[tuple[int, int], int] = FIFOCache(_MAX_REQUESTS)

    def add_all(self, items: Iterable[Item]) -> Header:
        self._db.execute("BEGIN")
        self._db.execute("CREATE TEMP TABLE indexes (is_turn, data)")
        for item in items:
            if isinstance(item, Header):
                header = item
            elif isinstance(item, Event):
                self._add(item)
            else:  # the indexes may come before the events, and are applied after them
                entry = (isinstance(item, TurnRow), msgspec.json.encode(item))
                self._db.execute("INSERT INTO indexes VALUES (?, ?)", entry)
        self._finish(header)
        self._commit()
        return header

    def compact(self, header: Header, progress: Progress | None) -> None:
        self._contents.file_header = header
        summaries, done = SummaryWriter(self._rows, self._contents), 0
        self._db.execute("BEGIN")
        while summaries.is_due(final=True):
            done += summaries.fill(float("inf"))
            if progress:
                progress(done, self._ledger.turns)
        compactor = Compactor(self._rows, self._contents, level=3)
        while compactor.pack():
            pass
        self._db.execute("CREATE TABLE header (stamp, data)")
        row = (stamp_of(self._contents, 0), msgspec.json.encode(header))
        self._db.execute("INSERT INTO header VALUES (?, ?)", row)
        self._commit()

    def _commit(self) -> None:
        store.write_ledger(self._db, self._ledger)
        self._db.execute("COMMIT")

    def _add(self, event: Event) -> None:
        at, body = _microseconds(event.t_ms), msgspec.json.encode(event)
        stored = Stored(event.seq, at, parse_utc(event.utc) - at // 1000, Form.EXPORTED, body)
        self._ledger.last_seq = max(self._ledger.last_seq, event.seq)
        if event.epoch:
            self._epochs.setdefault(event.epoch, [event.seq, at, 0])[2] = event.seq
        if event.turn:
            self._add_to_turn(event, stored)
        else:
            self._add_loose(event, stored)
        if event.type == names.CONNECTION_READY and event.epoch:
            protocol = Message(event.type, "in", event.payload).id("protocol_version")
            self._note_protocol(event.epoch, protocol)
        self._unsaved += len(body)
        if self._unsaved > _SAVE_EVERY_BYTES:
            self._rows.save()
            self._unsaved = 0

    def _finish(self, header: Header) -> None:
        self._rows.save()
        for is_turn, data in self._db.execute("SELECT * FROM indexes"):
            if is_turn:
                self._apply_turn(msgspec.json.decode(data, type=TurnRow))
            else:
                self._apply_agent(msgspec.json.decode(data, type=AgentRow))
            self._rows.save()
        for row in header.capture.epochs or ():
            self._note_protocol(row.epoch, row.server_protocol)
            if row.translated_from:
                dialects = (msgspec.json.encode(row.translated_from), _number(row.epoch))
                self._db.execute("UPDATE epochs SET translated_from = ? WHERE epoch = ?", dialects)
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

    def _add_to_turn(self, event: Event, stored: Stored) -> None:
        rows = self._rows
        known = rows.turn(event.turn)
        agent = rows.agent_by_row(known.agent) if known else rows.agent(event.epoch, event.agent_id)
        message = Message(event.type, "in", event.payload)
        turn = self._indexer.add_to_turn(stored, message, agent, event.turn)
        if event.t_end_ms is not None:
            turn.last_at = _microseconds(event.t_end_ms)
        if event.type == names.TURN_COMPLETE:
            self._indexer.complete(turn, agent, message)
            self._indexer.close(turn)

    def _add_loose(self, event: Event, stored: Stored) -> None:
        key, request_seq = (event.epoch, event.request_id), 0
        if event.type == names.CREATE_AGENT_REQUEST:
            self._requests[key] = event.seq
        elif event.type == names.CREATE_AGENT_RESPONSE:
            request_seq = self._requests.pop(key, 0)
        owner = (event.epoch, event.agent_id)
        self._indexer.add(
            stored, event.type, event.payload, *owner, kind=event.kind, request_seq=request_seq
        )

    def _apply_agent(self, row: AgentRow) -> None:
        """A row with no epoch stands for every agent with its id."""
        known = "SELECT epoch FROM agents WHERE agent_id = ?"
        found = [] if row.epoch else self._db.execute(known, (str(row.agent_id),)).fetchall()
        for (epoch,) in found or [(row.epoch or max(self._epochs, default=1),)]:
            agent = self._rows.agent(epoch, row.agent_id)
            agent.label = "" if row.label == default_label(row.agent_id) else row.label
            agent.diagnostics = row.diagnostics or agent.diagnostics
            agent.created_seq = agent.created_seq or _number(row.created_seq)
            agent.destroyed_seq = agent.destroyed_seq or _number(row.destroyed_seq)
            agent.definition = row.definition or agent.definition
            agent.shared = agent.shared or bool(row.shared)
        if row.definition and row.character:
            naming = (row.definition, row.character)
            self._db.execute("INSERT OR IGNORE INTO namings VALUES (?, ?, 0)", naming)

    def _apply_turn(self, row: TurnRow) -> None:
        turn = self._rows.turn(row.turn)
        if turn is None:
            return
        agent = self._indexer.close(turn) if row.complete else self._rows.agent_by_row(turn.agent)
        agent.completed_turns += row.complete - turn.complete
        turn.complete, turn.status = row.complete, row.status
        turn.last_seq = max(turn.last_seq, _number(row.last_seq) or 0)
        turn.tokens_generated = _number(row.tokens_generated) or 0
        turn.duration_ms, turn.ttft_ms = row.duration_ms, row.ttft_ms
        turn.tags, turn.superseded_seq = encode_tags(row.tags), _number(row.superseded_seq) or 0
        self._ledger.last_seq = max(self._ledger.last_seq, turn.last_seq)
        if row.timing_source == "client" and not turn.client_timed:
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
