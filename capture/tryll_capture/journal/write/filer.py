"""Numbering events, and filing those that need no decoding: markers, gaps and labels."""

from typing import Protocol

import msgspec

from tryll_capture.journal.format.tables import Form, Local, Stored
from tryll_capture.journal.write.epochs import Epochs
from tryll_capture.journal.write.indexer import Indexer
from tryll_capture.journal.write.link_writer import LinkWriter
from tryll_capture.journal.write.records import Batch
from tryll_capture.journal.write.retention import Retention
from tryll_capture.journal.write.row_cache import Rows
from tryll_capture.journal.write.withheld_file import WithheldFile
from tryll_protocol.agent_log import envelope
from tryll_protocol.tryll.schema import names


class Ingest(Protocol):
    """What turns a batch's records into events. The recorder brings it to the writer."""

    def take(self, batch: Batch) -> None: ...


class Filer:
    """It files events, within the writer's transaction."""

    def __init__(
        self,
        rows: Rows,
        indexer: Indexer,
        epochs: Epochs,
        retention: Retention,
        links: LinkWriter,
        withheld: WithheldFile,
    ) -> None:
        self.links = links
        self.withheld = withheld
        self.skew_ms = 0
        self.ledger = rows.ledger
        self.rows = rows
        self.indexer = indexer
        self.epochs = epochs
        self.retention = retention

    def number(self, epoch: int, at: int, form: int, body: bytes) -> Stored:
        seq = self.ledger.last_seq = self.ledger.last_seq + 1
        if epoch:
            self.epochs.recorded(epoch, seq, at)
        return Stored(seq, at, self.skew_ms, form, body)

    def label(self, epoch: int, agent_id: int, text: str) -> None:
        """The agent need not have been recorded, as during a pause."""
        if self.ledger.mode != "discarded":
            self.epochs.tracker(epoch)
            self.rows.agent(epoch, agent_id).label = text

    def announce(self, at: int, reason: str, missed: int | None = None) -> None:
        """A gap in what was recorded earlier, which a pause is no reason to keep quiet about."""
        if self.ledger.mode != "discarded":
            self.note_always(
                0, at, Local(names.LOG_CAPTURE_GAP, envelope.capture_gap(reason, missed))
            )

    def note_always(self, epoch: int, at: int, event: Local, agent_id: int = 0) -> None:
        if epoch:
            self.epochs.tracker(epoch)
        stored = self.number(epoch, at, Form.LOCAL, msgspec.json.encode(event))
        kind = envelope.LOCAL_KINDS[event.type]
        if agent := self.indexer.add(stored, event.type, event.payload, epoch, agent_id, kind=kind):
            self.retention.trim_agent(agent)

    def close_turn(self, name: str) -> None:
        if turn := self.rows.turn(name):
            self.retention.trim_agent(self.indexer.close(turn))

    def close_turns_of(self, epoch: int) -> int:
        """Close the epoch's open turns as they stand. Counts those that have no end."""
        self.rows.save()
        open_turns = self.rows.db.execute(
            "SELECT name, complete FROM turns CROSS JOIN agents ON id = agent"
            " WHERE closed IS NULL AND epoch = ?",
            (epoch,),
        ).fetchall()
        for name, _ in open_turns:
            self.close_turn(name)
        return sum(not complete for _, complete in open_turns)
