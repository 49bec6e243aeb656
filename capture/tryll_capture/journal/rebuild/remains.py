"""What is left of a damaged journal: its salvaged rows, checked and gathered by table."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple

from tryll_capture.journal.format import blocks
from tryll_capture.journal.format.rows import StoredAgent
from tryll_capture.journal.format.tables import Form, Ledger, Stored
from tryll_capture.journal.read.interleave import interleaved
from tryll_capture.journal.rebuild.ownership import NamedRow
from tryll_protocol.tryll.schema.model import Schema

_Row = TypeVar("_Row", bound=Struct)
_Time = Annotated[int, Meta(ge=0, le=2**55)]


class _BlockRow(Struct):
    id: int
    block: Annotated[int, Meta(gt=0, lt=2**32)]
    data: bytes


class _StoredEpoch(Struct):
    """What a reader needs of one, beyond the types that the table declares."""

    epoch: int
    exporter: bytes
    tags: str | None = None
    translated_from: bytes | None = None


class TurnLabel(Struct):
    """What a row of `turns` says that its events do not."""

    first_seq: int
    name: str
    tags: str | None = None


class _EventRow(Struct):
    seq: int
    at: _Time
    skew_ms: Annotated[int, Meta(ge=-(2**42), le=2**42)]
    epoch: int
    pool: int
    agent: int | None
    turn: int | None
    back: int | None
    form: Form
    body: bytes


class SalvagedEvent(NamedTuple):
    """An event, and what its own row or block says of its owner."""

    seq: int
    event: Stored
    epoch: int
    agent: int = 0
    """The id of a row of `agents`."""
    turn: int = 0
    """A `first_seq`."""
    name: str = ""


class Remains:
    """Events and blocks wait in `scratch`, and the small rows in memory."""

    def __init__(self, scratch: sqlite3.Connection) -> None:
        self.ledger: Ledger | None = None
        self.schemas: dict[int, NamedRow] = {}
        self.epochs: dict[int, NamedRow] = {}
        self.agents: dict[int, StoredAgent] = {}
        self.turns: dict[int, TurnLabel] = {}
        """By `first_seq`."""
        self.namings: list[NamedRow] = []
        self.count = 0
        """Of the events found."""
        self._db = scratch
        scratch.execute("CREATE TABLE events (seq INTEGER PRIMARY KEY, row BLOB)")
        scratch.execute("CREATE TABLE blocks (id INTEGER PRIMARY KEY, block INTEGER, data BLOB)")
        self._blocks: list[tuple[int, int]] = []
        """Each one's oldest `seq`, and its number."""

    def add(self, table: str, row: NamedRow) -> None:
        """A row whose values make no sense is damaged. Other tables are derived from these."""
        with suppress(msgspec.DecodeError):
            match table, row:
                case "events", _:
                    self._add_event(_as(_EventRow, row))
                case "blocks", _:
                    part = astuple(_as(_BlockRow, row))
                    self._db.execute("INSERT OR IGNORE INTO blocks VALUES (?, ?, ?)", part)
                case "turns", _:
                    turn = _as(TurnLabel, row)
                    self.turns[turn.first_seq] = turn
                case "agents", _:
                    agent = _as(StoredAgent, row)
                    self.agents[agent.id] = agent
                case "epochs", _:
                    self.epochs[_as(_StoredEpoch, row).epoch] = row
                case "namings", _ if None not in row.values():
                    self.namings.append(row)
                case "schemas", {"id": int(id), "data": bytes(data)}:
                    msgspec.msgpack.decode(data, type=Schema)
                    self.schemas[id] = row
                case "ledger", {"data": bytes(data)}:
                    self.ledger = msgspec.json.decode(data, type=Ledger)

    def count_blocks(self) -> None:
        """Once every row has been added."""
        for (block,) in self._db.execute("SELECT DISTINCT block FROM blocks").fetchall():
            if turns := self._turns_in(block):
                self._blocks.append((min(turns), block))
                self.count += sum(len(turn.bodies) for turn in turns.values())

    def events(self) -> Iterator[SalvagedEvent]:
        """In `seq` order, each once."""
        packed = (self._unpack(block) for _, block in sorted(self._blocks))
        last = 0
        for found in interleaved(self._unpacked(), packed):
            if found.seq > last:
                last = found.seq
                yield found

    def _add_event(self, row: _EventRow) -> None:
        if row.form != Form.EXPORTED:
            event = (row.seq, msgspec.msgpack.encode(row))
            added = self._db.execute("INSERT OR IGNORE INTO events VALUES (?, ?)", event)
            self.count += added.rowcount

    def _turns_in(self, block: int) -> dict[int, blocks.PackedTurn]:
        """Nothing after a missing part can be decompressed."""
        parts = self._db.execute(f"SELECT id, data FROM blocks WHERE {blocks.parts_of(block)}")
        numbered = enumerate(sorted(parts), blocks.first_id(block))
        data = b"".join(part for expected, (id, part) in numbered if id == expected)
        return {key: blocks.decode_turn(entry) for key, entry in blocks.salvage(data).items()}

    def _unpack(self, block: int) -> Iterator[SalvagedEvent]:
        found = []
        for first_seq, turn in self._turns_in(block).items():
            found += [
                SalvagedEvent(e.seq, e, turn.epoch, 0, first_seq, turn.name) for e in turn.events()
            ]
        return iter(sorted(found))

    def _unpacked(self) -> Iterator[SalvagedEvent]:
        for (data,) in self._db.execute("SELECT row FROM events ORDER BY seq"):
            row = msgspec.msgpack.decode(data, type=_EventRow)
            event = Stored(row.seq, row.at, row.skew_ms, row.form, row.body)
            yield SalvagedEvent(row.seq, event, row.epoch, row.agent or 0, row.turn or 0)


def _as(kind: type[_Row], row: NamedRow) -> _Row:
    return msgspec.convert(row, kind, strict=False)
