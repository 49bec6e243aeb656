"""Packing closed turns into blocks, and taking evicted ones out again.

A turn's events are in one of three states:

- *loose*: they are rows of `events`. An open turn always is, and a closed one until `pack`.
- *packed*: they are one entry of a compressed block, and the turn's `block` says which.
- *evicted*: the turn is gone, and its entry stays in the block until `Compactor.save`.

Invariants:
- One transaction fills a block, points its turns at it and deletes their rows. So a kill leaves
  each turn wholly loose or wholly packed.
- Turns are packed in the order in which they closed.
- A block takes no more once it has `MAX_TURNS` turns or `MAX_BYTES`. A turn is never split.
- After `save`, no block holds an evicted turn, and no block is empty.
"""

import msgspec

from tryll_capture.journal.format import blocks
from tryll_capture.journal.format.rows import StoredTurn
from tryll_capture.journal.format.tables import UNPACKED, seqs_of_turns
from tryll_capture.journal.read.contents import TURNS, Contents
from tryll_capture.journal.write.row_cache import Rows

MAX_TURNS, MAX_BYTES = 128, 2 * 1024 * 1024
"""In one block, before compression. Reading one turn costs decompressing its block."""

DELETE_EVENTS = f"DELETE FROM events WHERE seq IN ({seqs_of_turns('first_seq = ?')})"


class Compactor:
    """It reads the tables within the writer's transaction, so rows must have been saved."""

    def __init__(
        self, rows: Rows, contents: Contents, block_bytes: int = MAX_BYTES, level: int = 9
    ) -> None:
        self._level = level
        self._db = rows.db
        self._contents = contents
        self._block_bytes = block_bytes
        self._evicted: dict[int, set[int]] = {}

    def is_due(self) -> bool:
        """Whether enough turns wait to fill a block."""
        waiting = f"SELECT size FROM turns WHERE {UNPACKED} ORDER BY closed LIMIT {MAX_TURNS}"
        turns, size = self._db.execute(f"SELECT count(*), total(size) FROM ({waiting})").fetchone()
        return bool(turns == MAX_TURNS or size >= self._block_bytes)

    def pack(self) -> bool:
        """Fill one block with the turns that have waited the longest. False if none waits."""
        sql = f"{TURNS} WHERE {UNPACKED} ORDER BY closed LIMIT {MAX_TURNS}"
        waiting = self._db.execute(sql).fetchall()
        if not waiting:
            return False
        self.save()
        block, entries = self._block_with_room()
        size = sum(map(len, entries.values()))
        packed_now = []
        for turn, epoch, agent_id in map(self._contents.located, waiting):
            if len(entries) >= MAX_TURNS or size >= self._block_bytes:
                break
            packed = self._contents.pack((turn, epoch, agent_id))
            entry = msgspec.msgpack.encode(packed)
            entries[turn.first_seq] = entry
            size += len(entry)
            packed_now.append((turn.first_seq,))
            self._db.execute(
                "UPDATE turns SET block = ?, skew_ms = ? WHERE first_seq = ?",
                (block, packed.skews[0], turn.first_seq),
            )
        self._write(block, entries)
        # Only now, or the block would be strewn over the pages that its events leave free. At the
        # end of the file its parts lie in a row, and damage to one place takes few blocks.
        self._db.executemany(DELETE_EVENTS, packed_now)
        return True

    def turns_in(self, block: int) -> list[int]:
        return sorted(self._contents.read_block(block).keys() - self._evicted.get(block, set()))

    def remove(self, turn: StoredTurn) -> None:
        """The turn's text stays in its block until `save`."""
        self._db.execute(DELETE_EVENTS, (turn.first_seq,))
        if turn.block:
            self._evicted.setdefault(turn.block, set()).add(turn.first_seq)

    def save(self) -> None:
        for block, evicted in self._evicted.items():
            entries = self._contents.read_block(block)
            self._write(block, {key: entries[key] for key in entries if key not in evicted})
        self._evicted.clear()

    def _block_with_room(self) -> tuple[int, blocks.Entries]:
        """A short run leaves a small block, which the next one fills up."""
        newest = self._db.execute("SELECT block FROM blocks ORDER BY id DESC LIMIT 1").fetchone()
        if newest is None:
            return 1, {}
        (block,) = newest
        entries = self._contents.read_block(block)
        size = sum(map(len, entries.values()))
        has_room = len(entries) < MAX_TURNS // 2 and size < self._block_bytes // 2
        return (block, entries) if has_room else (block + 1, {})

    def _write(self, block: int, entries: blocks.Entries) -> None:
        self._db.execute(f"DELETE FROM blocks WHERE {blocks.parts_of(block)}")
        if entries:
            rows = blocks.rows_of(block, blocks.compress(entries, self._level))
            self._db.executemany("INSERT INTO blocks VALUES (?, ?, ?)", rows)
