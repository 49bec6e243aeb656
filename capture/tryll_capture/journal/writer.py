"""The one writer of a journal: batches in, rows out, one transaction each."""

import sqlite3
from pathlib import Path

from msgspec import Struct

from tryll_capture.journal import records, store
from tryll_capture.journal.epochs import Epochs
from tryll_capture.journal.ingest import Ingester
from tryll_capture.journal.lookup import find_agent, no_such_turn
from tryll_capture.journal.records import Batch, Command, Refusal
from tryll_capture.journal.retention import Limits, Retention
from tryll_capture.journal.rows import Rows
from tryll_capture.journal.tables import Local
from tryll_protocol.agent_log.model import Evicted, Exporter, RetentionInfo
from tryll_protocol.schema import names
from tryll_protocol.schema.core import CORE
from tryll_protocol.schema.model import Schema


class Run(Struct, frozen=True):
    """What one daemon records with."""

    id: str
    limits: Limits
    schema: Schema = CORE
    exporter: Exporter = Exporter()


class Writer:
    """After any exception but a Refusal, close it: the next one starts from what was committed."""

    def __init__(self, db: sqlite3.Connection, path: Path, run: Run | None = None) -> None:
        """With no `run` it takes only commands, and evicts nothing."""
        self.ledger = store.read_ledger(db, path)
        self.db = db
        self._path = path
        self._run = run
        schema = run.schema if run else CORE
        limits = run.limits if run else Limits(*[2**40] * 4)
        self._rows = Rows(db, self.ledger)
        self._retention = Retention(self._rows, limits)
        self._epochs = Epochs(db, schema, run.exporter if run else Exporter())
        self._ingester = Ingester(self._rows, self._epochs, self._retention, schema)
        self._wal_bytes = limits.wal_bytes
        db.execute(f"PRAGMA wal_autocheckpoint = {limits.wal_bytes // 2 // 4096}")
        db.execute(f"PRAGMA journal_size_limit = {limits.wal_bytes // 2}")

    def write(self, batch: Batch) -> None:
        """Raises Refusal if the command was refused. The records are committed all the same."""
        ledger, run, refusal = self.ledger, self._run, None
        if run and ledger.run == run.id and batch.number <= ledger.batch:
            return  # the last recorder died between its commit and its receipt
        self._ingester.skew_ms = batch.skew_ms
        self.db.execute("BEGIN IMMEDIATE")
        if run and ledger.run != run.id:
            self._begin(run, batch.at)
        if ledger.replaced:
            ledger.replaced = False
            self._ingester.announce(batch.at, "journal_error")
        for record in batch.records:
            self._ingester.record(record)
        try:
            if batch.command:
                self._obey(batch.command, batch.at)
        except Refusal as error:
            refusal = error
        self._retention.trim_session()
        if lost := self._retention.trim_size():
            self._ingester.announce(batch.at, "overflow", lost)
        self._rows.save()
        self._epochs.save()
        ledger.last_at = max(ledger.last_at, batch.at)
        ledger.batch = batch.number
        store.write_ledger(self.db, ledger)
        self.db.execute("COMMIT")
        if refusal:
            raise refusal

    def tidy(self) -> bool:
        """Work between transactions. False if a reader has put it off, which none can hold up."""
        if self.ledger.unscrubbed:
            if not store.scrub(self.db, self._path):
                return False
            self.ledger.unscrubbed = False
            store.write_ledger(self.db, self.ledger)
        oversize = store.beside(self._path, "-wal").stat().st_size > self._wal_bytes
        return not oversize or store.truncate_wal(self.db)

    def _begin(self, run: Run, at: int) -> None:
        if self.ledger.run:
            self._ingester.announce(at, "unclean_shutdown")
        for epoch in self._epochs.unended():
            self._epochs.end(epoch, self.ledger.last_seq)
        for (name,) in self.db.execute("SELECT name FROM turns WHERE closed IS NULL").fetchall():
            self._ingester.close_turn(name)
        self._rows.save()
        self._retention.trim_agents()
        self.ledger.run = run.id
        limits = run.limits
        self.ledger.retention = RetentionInfo(
            limits.turns, limits.observations, limits.session_observations
        )

    def _obey(self, command: Command, at: int) -> None:
        ledger, before = self.ledger, self.ledger.mode
        ledger.mode = records.mode_after(command, before)
        match command:
            case records.Resume() if before != "recording":
                self._ingester.announce(at, before, ledger.missed)
                ledger.missed = 0
            case records.Discard():
                self._erase()
                ledger.missed = 0
            case records.Clear():
                self._erase()
            case records.Stop():
                ledger.run = ""
            case records.Mark() | records.Label() | records.Score() if before == "discarded":
                raise Refusal("nothing is recorded while the state is discarded; run `resume`")
            case records.Mark(text=text):
                self._ingester.note_always(0, at, Local(names.LOG_MARKER, {"text": text}))
            case records.Label(agent=name, text=text):
                self._rows.agent_by_row(find_agent(self._rows.one, name)[0]).label = text
            case records.Score():
                self._score(command, at)

    def _score(self, score: records.Score, at: int) -> None:
        turn = self._rows.turn(score.turn)
        if turn is None:
            raise no_such_turn(score.turn)
        payload = {"turn": score.turn, "score": score.score}
        note = {"note": score.note} if score.note else {}
        turn.score_seq = self._ingester.note_always(0, at, Local(names.LOG_SCORE, payload | note))

    def _erase(self) -> None:
        self._rows.save()
        # Zeroing half a gigabyte of pages through the WAL is slow, and the scrub drops them.
        self.db.execute("PRAGMA secure_delete = OFF")
        for table in ("events", "turns", "agents"):
            self.db.execute(f"DELETE FROM {table}")
        self._epochs.erase()
        ledger = self.ledger
        ledger.events = ledger.turns = ledger.session_events = ledger.metadata_events = 0
        ledger.evicted, ledger.lost = Evicted(), 0
        ledger.erasures += 1
        ledger.unscrubbed = True
