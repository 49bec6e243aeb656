"""A new journal from what is left of a damaged one. The old files are only read.

The events that survive keep their numbers and are filed again, so a lost row of `turns` or
`agents` loses no message. If any event is missing, each hole in the numbers gets a gap.
"""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tryll_capture.journal.format import store
from tryll_capture.journal.format.locks import daemon_runs
from tryll_capture.journal.format.tables import APPLICATION_ID, VERSION, Form, Ledger, Local, Stored
from tryll_capture.journal.read.contents import Contents
from tryll_capture.journal.read.render import RenderOptions
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_capture.journal.read.summaries import Progress
from tryll_capture.journal.rebuild.ownership import NamedRow, salvaged_rows
from tryll_capture.journal.rebuild.remains import Remains, SalvagedEvent, TurnLabel
from tryll_capture.journal.rebuild.salvage import Pages
from tryll_capture.journal.write.compaction import Compactor
from tryll_capture.journal.write.indexer import Indexer
from tryll_capture.journal.write.row_cache import Rows
from tryll_capture.journal.write.writer import Writer
from tryll_capture.system.files import destroy
from tryll_protocol.agent_log import envelope
from tryll_protocol.agent_log.model import Event
from tryll_protocol.agent_log.tracker import Placement, Tracker
from tryll_protocol.calls.dialects import dialect_of
from tryll_protocol.calls.entries import Sent, decode_entry
from tryll_protocol.errors import FormatError, TryllError
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message

_COMMIT_EVERY_BYTES = 1024 * 1024
_GAP = Local(names.LOG_CAPTURE_GAP, envelope.capture_gap("journal_error"))
_NO_LABEL = TurnLabel(0, "")


class Recovered(NamedTuple):
    turns: int
    events: int
    losses: list[str]
    """Each a sentence. Empty if nothing was lost."""


def recover(damaged: Path, new: Path, progress: Progress) -> Recovered:
    if new.exists() or store.is_part_of(damaged, new):
        raise TryllError(f"{new} is taken; give -o the name of a new file")
    if daemon_runs(damaged):
        raise TryllError(f"a daemon is recording into {damaged}; run `tryll-capture stop` first")
    with store.explaining(new), closing(sqlite3.connect("")) as scratch:
        remains = _salvage(damaged, scratch)
        try:
            with closing(store.open_to_write(new)) as db:
                recovered = _Rebuilder(db, new, remains).rebuild(progress)
                writer = Writer(db, new)
                while writer.work(final=True):
                    progress(remains.count, remains.count)
        except BaseException:
            for suffix in ("", "-wal", "-shm"):
                destroy(store.beside(new, suffix))
            raise
    return recovered


def _salvage(path: Path, scratch: sqlite3.Connection) -> Remains:
    remains, log = Remains(scratch), store.beside(path, "-wal")
    try:
        with ExitStack() as files:
            database = files.enter_context(path.open("rb"))
            pages = Pages(database, files.enter_context(log.open("rb")) if log.exists() else None)
            header = pages.read(1)
            is_ours = header[68:72] == APPLICATION_ID.to_bytes(4)
            if is_ours and int.from_bytes(header[60:64]) > VERSION:
                raise FormatError(f"{path} is of a newer format; upgrade tryll-capture")
            for table, row in salvaged_rows(pages):
                remains.add(table, row)
    except OSError as error:
        raise TryllError(f"cannot read {path}: {error.strerror}; check the path") from None
    remains.count_blocks()
    if not (remains.ledger or remains.count):
        raise FormatError(f"nothing of a tryll-capture journal can be read in {path}")
    return remains


class _Rebuilder:
    def __init__(self, db: sqlite3.Connection, path: Path, remains: Remains) -> None:
        self._db, self._remains = db, remains
        snapshot = Snapshot(db, path)
        self._old = remains.ledger or Ledger(id=snapshot.ledger.id)
        # Until the end it counts as a run that was cut off, in case that happens to us.
        self._ledger = snapshot.ledger = replace(
            self._old, run="recover", last_seq=0, last_closed=0, scanned_seq=0, unscrubbed=False
        )
        self._ledger.forget_events()
        self._ledger.linked_with = 0
        self._contents = Contents(snapshot, RenderOptions())
        self._rows = Rows(db, self._ledger)
        self._indexer = Indexer(self._rows, self._contents)
        self._compactor = Compactor(self._rows, self._contents)
        self._trackers: dict[int, Tracker] = {}
        self._names: dict[int, str] = {}
        """Of the turns met so far, by the `first_seq` that they had."""
        self._missing = self._old.events - remains.count
        self._has_loss = remains.ledger is None or self._missing > 0
        self._has_gap = False

    def rebuild(self, progress: Progress) -> Recovered:
        remains, ledger = self._remains, self._ledger
        self._db.execute("BEGIN")
        for schema in remains.schemas.values():
            self._insert("schemas", schema)
        for naming in remains.namings:
            self._insert("namings", naming)
        for _, agent in sorted(remains.agents.items()):
            self._rows.agent(agent.epoch, int(agent.agent_id)).label = agent.label
        last, unsaved = Stored(0, self._old.last_at, 0, Form.LOCAL, b""), 0
        for done, found in enumerate(remains.events()):
            last = found.event
            if self._has_loss and found.seq > ledger.last_seq + 1:
                self._add_gap(last)
            self._add(found)
            unsaved += len(last.body)
            if unsaved > _COMMIT_EVERY_BYTES:
                self._commit()
                self._db.execute("BEGIN")
                unsaved = 0
                progress(done, remains.count)
        is_end_missing = remains.ledger is None or self._old.last_seq > ledger.last_seq
        if self._has_loss and (is_end_missing or not self._has_gap):
            self._add_gap(last)
        self._finish(last)
        return Recovered(ledger.turns, remains.count, self._losses())

    def _add(self, found: SalvagedEvent) -> None:
        self._ledger.last_seq = found.seq
        tracker = self._tracker(found)
        if found.event.form >= Form.ENTRY:
            self._add_to_call(found)
            return
        (event,) = self._contents.renderer.events([found.event], 0, found.epoch, 0)
        message = Message(event.type, event.dir or "in", event.payload)
        place = tracker.place(message, found.seq) if event.dir else Placement(0)
        label = self._remains.turns.get(found.turn, _NO_LABEL)
        known = found.name or label.name or self._names.get(found.turn)
        name = found.turn and (known or place.turn)
        if name:
            self._names[found.turn] = name
            agent = self._rows.agent(found.epoch, int(name.split(":")[1]))
            turn = self._indexer.add_to_turn(found.event, message, agent, name)
            turn.tags = label.tags
            if event.type == names.TURN_COMPLETE or (place.completes and place.turn == name):
                self._indexer.complete(turn, agent, message)
                self._indexer.close(turn)
        else:
            self._add_loose(found, event, place)
        tracker.just_ended.clear()

    def _add_to_call(self, found: SalvagedEvent) -> None:
        """The writer's pass over the links then gives each such turn its outcome."""
        event, label = found.event, self._remains.turns.get(found.turn, _NO_LABEL)
        entry = decode_entry(event.body) if event.form == Form.ENTRY else None
        if isinstance(entry, Sent) and found.turn not in self._names:
            self._names[found.turn] = entry.turn
            dialects = msgspec.json.encode([dialect_of(entry).name])
            self._db.execute(
                "UPDATE epochs SET translated_from = coalesce(translated_from, ?) WHERE epoch = ?",
                (dialects, found.epoch),
            )
        name = self._names.get(found.turn)
        if name is None:  # without its request, nothing says how to read it
            self._missing += 1
            return
        agent = self._rows.agent(found.epoch, int(name.split(":")[1]))
        agent.label = agent.label or (entry.character if isinstance(entry, Sent) else "")
        self._indexer.add_to_call(event, agent, name).tags = label.tags

    def _add_loose(self, found: SalvagedEvent, event: Event, place: Placement) -> None:
        owner, request = self._remains.agents.get(found.agent), place.answers
        agent_id = int(owner.agent_id) if owner else place.agent_id if found.agent else 0
        if event.type == names.CREATE_AGENT_REQUEST and not owner:
            agent_id = 0  # its response adopts it
        agent = self._indexer.add(
            *(found.event, event.type, event.payload, found.epoch, agent_id),
            kind=event.kind,
            request_seq=request.seq if request else 0,
        )
        if agent and request and request.diagnostics:
            agent.diagnostics = True

    def _add_gap(self, near: Stored) -> None:
        seq = self._ledger.last_seq = self._ledger.last_seq + 1
        gap = Stored(seq, near.at, near.skew_ms, Form.LOCAL, msgspec.json.encode(_GAP))
        self._indexer.add(gap, _GAP.type, _GAP.payload, 0, 0, kind="marker")
        self._has_gap = True
        for tracker in self._trackers.values():
            tracker.note_gap()

    def _tracker(self, found: SalvagedEvent) -> Tracker:
        """The first call for an epoch restores its row. One that is lost gets the newest schema."""
        epoch, schemas = found.epoch, self._remains.schemas
        if epoch and epoch not in self._trackers:
            row = self._remains.epochs.get(epoch, {"epoch": epoch, "exporter": b"{}"})
            schema = row["schema"] if row.get("schema") in schemas else max(schemas, default=None)
            start: NamedRow = {"first_seq": found.seq, "first_at": found.event.at}
            self._insert("epochs", row | start | {"schema": schema, "tracker": None, "tags": None})
        return self._trackers.get(epoch) or self._trackers.setdefault(epoch, Tracker(epoch))

    def _insert(self, table: str, row: NamedRow) -> None:
        values = ", ".join(f":{column}" for column in row)
        self._db.execute(f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({values})", row)

    def _finish(self, last: Stored) -> None:
        ledger = self._ledger
        self._rows.save()
        for (name,) in self._db.execute("SELECT name FROM turns WHERE closed IS NULL").fetchall():
            if turn := self._rows.turn(name):
                self._indexer.close(turn)
        ledger.last_seq = max(ledger.last_seq, self._old.last_seq)
        ledger.last_epoch = max((ledger.last_epoch, *self._trackers))
        ledger.last_at = max(ledger.last_at, last.at)
        ledger.run, ledger.lost = self._old.run, ledger.lost + max(self._missing, 0)
        self._commit()

    def _commit(self) -> None:
        self._rows.save()
        while self._compactor.is_due():
            self._compactor.pack()
        store.write_ledger(self._db, self._ledger)
        self._db.execute("COMMIT")

    def _losses(self) -> list[str]:
        remains, old, losses = self._remains, self._old, []
        if remains.ledger is None:
            losses.append("The journal's own count is gone, so how much is missing is not known.")
        elif self._has_loss:
            turns = max(old.turns - self._ledger.turns, 0)
            losses.append(f"Lost: {self._missing:,} messages, among them {turns:,} whole turns.")
        (agents,) = self._rows.one("SELECT count(*) FROM agents")
        if agents > len(remains.agents):
            losses.append("Some agents may have lost their labels.")
        has_tags = old.tags or any(turn.tags for turn in remains.turns.values())
        if has_tags and self._names.keys() - remains.turns.keys():
            losses.append("Some turns have lost their tags.")
        if self._trackers.keys() - {0, *remains.epochs} or (remains.epochs and not remains.schemas):
            losses.append("Some connections have lost their schema; give --project or --schema.")
        return losses
