"""The connections that the writer follows, and their rows in `epochs`."""

import hashlib
import sqlite3

import msgspec

from tryll_capture.journal.format.rows import decode_tags, encode_tags
from tryll_capture.system.tags import MAX_TAGS
from tryll_protocol.agent_log.model import EpochRow, Exporter, Server
from tryll_protocol.agent_log.tracker import Tracker
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.message import Message


class Epochs:
    """Trackers are saved with each transaction, so that another recorder can take over."""

    def __init__(self, db: sqlite3.Connection, schema: Schema, exporter: Exporter) -> None:
        self._db = db
        self._schema = schema
        self._exporter = msgspec.json.encode(exporter)
        self._trackers: dict[int, Tracker] = {}
        self._saved: dict[int, bytes] = {}
        self._touched: set[int] = set()
        self._begun: set[int] = set()
        self._schema_data = msgspec.msgpack.encode(schema)  # JSON would lose a default of NaN
        self._digest = hashlib.sha256(self._schema_data).digest()

    def tracker(self, epoch: int) -> Tracker:
        if epoch not in self._trackers:
            self._trackers[epoch] = self._load(epoch)
        self._touched.add(epoch)
        return self._trackers[epoch]

    def recorded(self, epoch: int, seq: int, at: int) -> None:
        """An event of this epoch has been stored."""
        if epoch not in self._begun:
            self._begun.add(epoch)
            self._update(epoch, "first_seq = ?, first_at = ?", seq, at, when="first_seq IS NULL")

    def learn(self, epoch: int, message: Message, *, recording: bool) -> None:
        """Keep what the export's header needs. Unless recording, that is only a number."""
        strings = {key: text for key, text in message.payload.items() if isinstance(text, str)}
        if message.type == names.CONNECTION_READY:
            protocol = self.tracker(epoch).protocol = message.id("protocol_version") % 2**32
            self._update(epoch, "server_protocol = ?", protocol)
            if recording:
                server = msgspec.convert(strings, Server)
                self._update(epoch, "server = ?", msgspec.json.encode(server))
        elif message.type == names.CREATE_SESSION_REQUEST and recording:
            self._update(epoch, "game_name = ?", strings.get("game_name"))

    def force_diagnostics(self, epoch: int) -> None:
        self.tracker(epoch)
        self._update(epoch, "diagnostics_forced = 1")

    def note_dialect(self, epoch: int, dialect: str) -> None:
        self.tracker(epoch)
        known = msgspec.json.decode(self._column(epoch, "translated_from") or "[]")
        if dialect not in known:
            self._update(epoch, "translated_from = ?", msgspec.json.encode([*known, dialect]))

    def tags(self, epoch: int) -> dict[str, str]:
        """The connection's own, which go over the run's. An empty value hides one of those."""
        return decode_tags(self._column(epoch, "tags"))

    def tag(self, epoch: int, changes: dict[str, str]) -> None:
        """Past the limit, those that were set the longest ago are forgotten."""
        unchanged = [pair for pair in self.tags(epoch).items() if pair[0] not in changes]
        tags = dict([*unchanged, *changes.items()][-MAX_TAGS:])
        self._update(epoch, "tags = ?", encode_tags(tags))

    def end(self, epoch: int, seq: int) -> None:
        self._update(epoch, "ended_seq = ?, tracker = NULL, tags = NULL", seq)
        self._db.execute(
            "DELETE FROM epochs WHERE epoch = ?1 AND first_seq IS NULL"
            " AND NOT EXISTS (SELECT 1 FROM agents WHERE epoch = ?1)",
            (epoch,),
        )
        self._trackers.pop(epoch, None)
        self._saved.pop(epoch, None)
        self._touched.discard(epoch)
        self._begun.discard(epoch)

    def unended(self) -> list[int]:
        return [
            epoch
            for (epoch,) in self._db.execute("SELECT epoch FROM epochs WHERE ended_seq ISNULL")
        ]

    def erase(self) -> None:
        self._db.execute("DELETE FROM epochs WHERE ended_seq IS NOT NULL")
        self._db.execute(
            "UPDATE epochs SET server = NULL, game_name = NULL, first_seq = NULL, first_at = NULL"
        )
        self._db.execute("DELETE FROM schemas WHERE id NOT IN (SELECT schema FROM epochs)")
        self._begun.clear()

    def save(self) -> None:
        for epoch in self._touched:
            state = msgspec.msgpack.encode(self._trackers[epoch])
            if state != self._saved.get(epoch):
                self._update(epoch, "tracker = ?", state)
                self._saved[epoch] = state
        self._touched.clear()

    def _load(self, epoch: int) -> Tracker:
        row = self._db.execute("SELECT tracker FROM epochs WHERE epoch = ?", (epoch,)).fetchone()
        (saved,) = row or (None,)
        if row is None:
            self._db.execute(
                "INSERT OR IGNORE INTO schemas VALUES (NULL, ?, ?, ?)",
                (self._digest, self._schema.version, self._schema_data),
            )
            self._db.execute(
                "INSERT INTO epochs (epoch, schema, exporter)"
                " SELECT ?, id, ? FROM schemas WHERE digest = ?",
                (epoch, self._exporter, self._digest),
            )
        elif saved:
            return msgspec.msgpack.decode(saved, type=Tracker)
        self._update(epoch, "ended_seq = NULL")
        return Tracker(epoch)

    def _column(self, epoch: int, name: str) -> str | None:
        row = self._db.execute(f"SELECT {name} FROM epochs WHERE epoch = ?", (epoch,)).fetchone()
        return row[0] if row else None

    def _update(self, epoch: int, assignments: str, *values: object, when: str = "1") -> None:
        sql = f"UPDATE epochs SET {assignments} WHERE epoch = ? AND {when}"
        self._db.execute(sql, (*values, epoch))


def newest_epoch(db: sqlite3.Connection) -> EpochRow | None:
    """With the protocol of the schema that it was recorded with."""
    row = db.execute(
        "SELECT epoch, server_protocol, version FROM epochs JOIN schemas ON schema = id"
        " ORDER BY epoch DESC LIMIT 1"
    ).fetchone()
    return EpochRow(*row) if row else None
