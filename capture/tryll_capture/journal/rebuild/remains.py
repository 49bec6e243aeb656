"""What is left of a damaged journal: salvaged rows, told apart by their shapes."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct

from tryll_capture.journal.format import blocks
from tryll_capture.journal.format.rows import StoredAgent, StoredTurn
from tryll_capture.journal.format.tables import Form, Ledger, Stored
from tryll_capture.journal.read.interleave import interleaved
from tryll_capture.journal.rebuild.salvage import Row
from tryll_protocol.tryll.schema.model import Schema

_Shape = TypeVar("_Shape", bound=Struct)
_Time = Annotated[int, Meta(ge=0, le=2**55)]


class EpochRemains(Struct):
    """A row of `epochs`."""

    epoch: int
    schema: int | None
    exporter: bytes
    server: bytes | None
    game_name: str | None
    server_protocol: int
    diagnostics_forced: int
    first_seq: int | None
    first_at: int | None
    ended_seq: int | None
    tracker: bytes | None
    tags: str | None = None
    translated_from: bytes | None = None


class _EventRow(Struct):
    seq: int
    at: _Time
    skew_ms: Annotated[int, Meta(ge=-(2**42), le=2**42)]
    epoch: int
    pool: int
    agent: int | None
    turn: int | None
    back: int | None
    form: Annotated[int, Meta(ge=0, le=int(Form.LOCAL))]
    body: bytes


class Found(NamedTuple):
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
        self.schemas: dict[int, tuple[Any, ...]] = {}
        self.epochs: dict[int, EpochRemains] = {}
        self.agents: dict[int, StoredAgent] = {}
        self.turns: dict[int, tuple[str, str | None]] = {}
        """Each one's name and tags, by its `first_seq`."""
        self.namings: list[tuple[str, str, int]] = []
        self.count = 0
        """Of the events found."""
        self._db = scratch
        scratch.execute("CREATE TABLE events (seq INTEGER PRIMARY KEY, row BLOB)")
        scratch.execute("CREATE TABLE blocks (id INTEGER PRIMARY KEY, block INTEGER, data BLOB)")
        self._blocks: list[tuple[int, int]] = []
        """Each one's oldest `seq`, and its number."""

    def add(self, row: Row) -> None:
        """A row that fits no shape is derived data, or is damaged."""
        with suppress(msgspec.DecodeError):
            match row.values:
                case [None, int(block), bytes(data)] if 0 < block < 2**32:
                    part = (row.id, block, data)
                    self._db.execute("INSERT OR IGNORE INTO blocks VALUES (?, ?, ?)", part)
                case [bytes(data)]:
                    self.ledger = msgspec.json.decode(data, type=Ledger)
                case [str(definition), str(name), int(shared)]:
                    self.namings.append((definition, name, shared))
                case [None, bytes(digest), int(version), bytes(data)]:
                    msgspec.msgpack.decode(data, type=Schema)
                    self.schemas[row.id] = (row.id, digest, version, data)
                case [None, str(), *_]:
                    turn = _as(StoredTurn, row)
                    self.turns[row.id] = turn.name, turn.tags
                case [None, int(), str(), *_]:
                    self.agents[row.id] = _as(StoredAgent, row)
                case [None, _, bytes(), *_]:
                    self.epochs[row.id] = _as(EpochRemains, row)
                case _:
                    event = (row.id, msgspec.msgpack.encode(_as(_EventRow, row)))
                    added = self._db.execute("INSERT OR IGNORE INTO events VALUES (?, ?)", event)
                    self.count += added.rowcount

    def count_blocks(self) -> None:
        """Once every row has been added."""
        for (block,) in self._db.execute("SELECT DISTINCT block FROM blocks").fetchall():
            if turns := self._turns_in(block):
                self._blocks.append((min(turns), block))
                self.count += sum(len(turn.bodies) for turn in turns.values())

    def events(self) -> Iterator[Found]:
        """In `seq` order, each once."""
        packed = (self._unpack(block) for _, block in sorted(self._blocks))
        last = 0
        for found in interleaved(self._unpacked(), packed):
            if found.seq > last:
                last = found.seq
                yield found

    def _turns_in(self, block: int) -> dict[int, blocks.PackedTurn]:
        """Nothing after a missing part can be decompressed."""
        parts = self._db.execute(f"SELECT id, data FROM blocks WHERE {blocks.parts_of(block)}")
        numbered = enumerate(sorted(parts), blocks.first_id(block))
        data = b"".join(part for expected, (id, part) in numbered if id == expected)
        return {key: blocks.decode_turn(entry) for key, entry in blocks.salvage(data).items()}

    def _unpack(self, block: int) -> Iterator[Found]:
        found = []
        for first_seq, turn in self._turns_in(block).items():
            found += [Found(e.seq, e, turn.epoch, 0, first_seq, turn.name) for e in turn.events()]
        return iter(sorted(found))

    def _unpacked(self) -> Iterator[Found]:
        for (data,) in self._db.execute("SELECT row FROM events ORDER BY seq"):
            row = msgspec.msgpack.decode(data, type=_EventRow)
            event = Stored(row.seq, row.at, row.skew_ms, row.form, row.body)
            yield Found(row.seq, event, row.epoch, row.agent or 0, row.turn or 0)


def _as(shape: type[_Shape], row: Row) -> _Shape:
    """SQLite keeps a row's id apart, and leaves its first column empty."""
    fields = dict(zip(shape.__struct_fields__, [row.id, *row.values[1:]], strict=False))
    return msgspec.convert(fields, shape, strict=False)
