"""The one writer of a journal: batches in, rows out, one transaction each."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from tryll_capture.journal.format import store, upgrade
from tryll_capture.journal.format.tables import (
    ADDED_TABLES,
    PAGE_BYTES,
    UNPACKED,
    UNSUMMARISED,
    VERSION,
    Local,
)
from tryll_capture.journal.read.contents import Contents
from tryll_capture.journal.read.lookup import find_agent, no_such_turn
from tryll_capture.journal.read.render import RenderOptions
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_capture.journal.read.source import Source
from tryll_capture.journal.write import records
from tryll_capture.journal.write.compaction import Compactor
from tryll_capture.journal.write.epochs import Epochs
from tryll_capture.journal.write.filer import Filer, Ingest
from tryll_capture.journal.write.indexer import Indexer
from tryll_capture.journal.write.link_writer import LinkWriter
from tryll_capture.journal.write.records import Batch, Command
from tryll_capture.journal.write.retention import Limits, Retention
from tryll_capture.journal.write.row_cache import Rows
from tryll_capture.journal.write.summary_writer import SummaryWriter
from tryll_capture.journal.write.withheld_file import WithheldFile
from tryll_capture.system.tags import MAX_TAGS
from tryll_protocol.agent_log.model import Evicted, Exporter, RetentionInfo
from tryll_protocol.errors import Refusal
from tryll_protocol.reading.model import ReadingRules
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.message import MAX_ID

_SLICE_S = 0.04
_CHECKPOINT_S = 1.0
_PAGES_PER_SHRINK = 512
_MAX_REWRITTEN_BYTES = 32 * 1024 * 1024
"""A larger journal takes too long, and the few blocks that shrinking scatters matter less in it."""


class Run(Struct, frozen=True):
    """What one daemon records with."""

    id: str
    limits: Limits
    schema: Schema = CORE
    exporter: Exporter = Exporter()
    reading: ReadingRules = ()


MakeIngest = Callable[[Filer, Schema], Ingest]


class Writer:
    """After any exception but a Refusal, close it: the next one starts from what was committed."""

    def __init__(
        self,
        db: sqlite3.Connection,
        path: Path,
        run: Run | None = None,
        ingest: MakeIngest | None = None,
    ) -> None:
        """With no `run` it takes only commands, and evicts nothing. It upgrades an older format."""
        self.db = db
        self._path = path
        self._run = run
        self._snapshot = Snapshot(db, path)
        self.ledger = self._snapshot.ledger
        schema = run.schema if run else CORE
        self._limits = limits = run.limits if run else Limits(*[2**40] * 4)
        self._contents = contents = Contents(
            self._snapshot, RenderOptions(schema, reading=run.reading if run else ())
        )
        self._rows = rows = Rows(db, self.ledger)
        self._compactor = Compactor(rows, contents, limits.block_bytes)
        self._summaries = SummaryWriter(rows, contents, limits.summary_bytes)
        self._retention = Retention(rows, self._compactor, self._summaries, limits)
        self._epochs = Epochs(db, schema, run.exporter if run else Exporter())
        if upgrade.format_of(db) < VERSION:
            self._upgrade()
        indexer = Indexer(rows, contents)
        self._links, self._withheld = LinkWriter(rows, contents, indexer), WithheldFile(path)
        self._filer = Filer(
            rows, indexer, self._epochs, self._retention, self._links, self._withheld
        )
        self._ingest = ingest and ingest(self._filer, schema)
        self._has_reviewed_index = False
        self._checkpoint_at = 0.0
        db.execute(f"PRAGMA wal_autocheckpoint = {limits.wal_bytes // 2 // PAGE_BYTES}")
        db.execute(f"PRAGMA journal_size_limit = {limits.wal_bytes // 2}")

    @property
    def size(self) -> int:
        """Of the database, once its log is checkpointed."""
        return int(self._rows.one("PRAGMA page_count")[0]) * PAGE_BYTES

    @property
    def upgrade_percent(self) -> int:
        sql = f"SELECT count(*) FROM turns WHERE {UNSUMMARISED} AND closed <= ?"
        unsummarised = self._rows.one(sql, self.ledger.upgrading)[0]
        unpacked = self._rows.one(sql.replace(UNSUMMARISED, UNPACKED), self.ledger.upgrading)[0]
        return 100 - 50 * int(unsummarised + unpacked) // max(self.ledger.turns, 1)

    def write(self, batch: Batch) -> None:
        """Raises Refusal if the command was refused. The records are committed all the same."""
        ledger, run, refusal = self.ledger, self._run, None
        if run and ledger.run == run.id and batch.number <= ledger.batch:
            return  # the last recorder died between its commit and its receipt
        self._filer.skew_ms = batch.skew_ms
        with self._transaction():
            if run and ledger.run != run.id:
                self._begin(run, batch.at)
            if ledger.replaced:
                ledger.replaced = False
                self._filer.announce(batch.at, "journal_error")
            if self._ingest:
                self._ingest.take(batch)
            try:
                if batch.command:
                    self._obey(batch.command, batch.at)
            except Refusal as error:
                refusal = error
            self._retention.trim_session()
            if lost := self._retention.trim_size():
                self._filer.announce(batch.at, "overflow", lost)
            self._rows.save()
            self._epochs.save()
            self._withheld.save()
            ledger.last_at = max(ledger.last_at, batch.at)
            ledger.batch = batch.number if run else ledger.batch
        if refusal:
            raise refusal

    def tidy(self) -> bool:
        """Due after every batch. False if a reader has put it off, which none can hold up."""
        if self.ledger.unscrubbed:
            if not store.scrub(self.db, self._path):
                return False
            self.ledger.unscrubbed = False
            store.write_ledger(self.db, self.ledger)
        oversize = store.wal_size(self._path) > self._limits.wal_bytes
        return not oversize or store.truncate_wal(self.db)

    def work(self, *, final: bool = False) -> bool:
        """One slice of what can wait for a quiet moment. False when there was none left.

        Until it is `final`, turns wait to fill a block, and free pages are kept for the next ones.
        """
        self._contents.renderer.forget()
        has_worked = (
            self._withheld.catch_up() or self._pack_or_summarise(final) or self._shrink(final)
        )
        if time.monotonic() >= self._checkpoint_at:
            # So that a copy of the database alone lacks only the last moments.
            self.db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            self._checkpoint_at = time.monotonic() + _CHECKPOINT_S
        self.tidy()
        return has_worked

    def _pack_or_summarise(self, final: bool) -> bool:
        if not self._has_reviewed_index:
            with self._transaction():
                self._summaries.mark_outdated()
            self._has_reviewed_index = True
        elif self._compactor.is_due():
            with self._transaction():
                self._compactor.pack()
        elif self._links.is_due:
            with self._transaction():
                self._links.relink(time.monotonic() + _SLICE_S)
        elif self._summaries.is_due(final=final):
            with self._transaction():
                self._summaries.fill(time.monotonic() + _SLICE_S)
        elif final or self.ledger.upgrading:
            with self._transaction():
                self.ledger.upgrading = 0
                return self._compactor.pack()
        else:
            return False
        return True

    def _shrink(self, final: bool) -> bool:
        (free,) = self._rows.one("PRAGMA freelist_count")
        if free * PAGE_BYTES <= (0 if final else 2 * self._limits.block_bytes):
            return False
        if final and self._can_rewrite(self.size - free * PAGE_BYTES):
            # This also puts each block's pages in a row, so that damage takes few blocks.
            self.db.execute("VACUUM")
        else:
            self.db.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_SHRINK})")
        return bool(self._rows.one("PRAGMA freelist_count")[0] < free)

    def _can_rewrite(self, used: int) -> bool:
        """VACUUM passes all that is `used` through the WAL, which the size limit counts too."""
        limits = self._limits
        has_room = used < _MAX_REWRITTEN_BYTES and self.size + used < limits.database_bytes
        return has_room or used < limits.wal_bytes // 2

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        yield
        store.write_ledger(self.db, self.ledger)
        self.db.execute("COMMIT")

    def _upgrade(self) -> None:
        with self._transaction():
            old_format = upgrade.format_of(self.db)
            upgrade.add_what_is_new(self.db)
            if old_format > 1:
                return
            agents = self._contents.defined_agents.values()
            self.db.executemany(
                "UPDATE agents SET definition = ?, shared = ? WHERE id = ?",
                [(agent.definition, agent.shared, agent.id) for agent in agents],
            )
            self.ledger.upgrading = self.ledger.last_closed

    def _begin(self, run: Run, at: int) -> None:
        if self.ledger.run:
            self._filer.announce(at, "unclean_shutdown")
        for epoch in self._epochs.unended():
            self._epochs.end(epoch, self.ledger.last_seq)
        for (name,) in self.db.execute("SELECT name FROM turns WHERE closed IS NULL").fetchall():
            self._filer.close_turn(name)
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
                self._filer.announce(at, before, ledger.missed)
                ledger.missed = 0
            case records.Discard():
                self._rows.save()
                self._withheld.add_journal(Source(self._snapshot, self._contents.options))
                while not self._run and self._withheld.catch_up():  # no quiet moment will come
                    pass
                self._erase()
                ledger.missed = 0
            case records.Clear():
                self._erase()
            case records.Stop():
                ledger.run = ""
            case records.Tag(tags=tags):
                self._tag(tags)
            case records.Mark() | records.Label() | records.Score() if before == "discarded":
                raise Refusal("nothing is recorded while the state is discarded; run `resume`")
            case records.Mark(text=text, turn=turn):
                tie = {"turn": self._known(turn)} if turn else {}
                self._filer.note_always(0, at, Local(names.LOG_MARKER, {"text": text} | tie))
            case records.Label():
                self._label(command)
            case records.Score(turn=turn, score=score, note=note):
                payload = {"turn": self._known(turn), "score": score}
                noted = payload | {"note": note} if note else payload
                self._filer.note_always(0, at, Local(names.LOG_SCORE, noted))

    def _known(self, turn: str) -> str:
        if self._rows.turn(turn) is None:
            raise no_such_turn(turn)
        return turn

    def _tag(self, changes: dict[str, str]) -> None:
        tags = {key: value for key, value in (self.ledger.tags | changes).items() if value}
        if len(tags) > MAX_TAGS:
            raise Refusal(f"there would be more than {MAX_TAGS} tags; remove some with `tag KEY=`")
        self.ledger.tags = tags

    def _label(self, label: records.Label) -> None:
        name = label.agent
        if label.live:
            if not (name.isdecimal() and len(name) <= 20 and 0 < int(name) <= MAX_ID):
                raise Refusal(f"{name!r} is no agent's id; a live label takes the bare number")
            if epoch := max(self._epochs.unended(), default=0):
                self._filer.label(epoch, int(name), label.text)
                return
            # A game's last labels may arrive just after it has hung up.
            name = f"{self.ledger.last_epoch}:{name}"
        self._rows.save()
        id, _, _ = find_agent(self._snapshot, name)
        self._rows.agent_by_row(id).label = label.text

    def _erase(self) -> None:
        self._rows.save()
        # Zeroing half a gigabyte of pages through the WAL is slow, and the scrub drops them.
        self.db.execute("PRAGMA secure_delete = OFF")
        for table in ("events", "turns", "agents", *ADDED_TABLES):
            self.db.execute(f"DELETE FROM {table}")
        self.db.execute("PRAGMA secure_delete = ON")
        self._epochs.erase()
        self._summaries.forget()
        self._links.forget()
        self._contents.forget()
        ledger = self.ledger
        ledger.forget_events()
        ledger.evicted, ledger.lost, ledger.undecoded, ledger.other_requests = Evicted(), 0, 0, {}
        ledger.unscrubbed = True
