"""Many entries compressed as one: the form of both a block of turns and a page of summaries.

Each prompt repeats most of the last one, so turns shrink many times more together than alone.
An entry has its own length and checksum, so that the start of a cut block can still be read.
For the same reason a block is stored in parts of one page each: SQLite would put the start of
several long blobs on one page, and losing that would lose them all.
"""

import struct
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Self

import msgspec
from msgspec import Struct

from tryll_capture.journal.format.tables import PAGE_BYTES, Stored

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TURNS_PER_PAGE = 64
"""Of summaries. A turn's page is its closing number divided by this."""

DAMAGE = (zstd.ZstdError, EOFError, struct.error, msgspec.DecodeError)
"""What reading a damaged block raises."""

Entries = dict[int, bytes]
"""By their turns' `first_seq`."""

_HEAD = struct.Struct("<qII")
"""An entry's key, length and CRC-32."""
_PART_BYTES = PAGE_BYTES - 48
_MAX_PARTS = 2**24


class TextRun(Struct, array_like=True, gc=False):
    """Consecutive chunks of one answer, already joined, so that a reader need not decode each."""

    start: int
    """The index of the first among the turn's events."""
    chunks: int
    text: str


class PackedTurn(Struct, array_like=True, gc=False):
    """A turn's events by column, with times and numbers as differences, which compress better."""

    name: str
    epoch: int
    agent_id: int
    seqs: list[int]
    ats: list[int]
    skews: list[int]
    forms: bytes
    bodies: list[bytes]
    runs: list[TextRun] = []
    runs_schema: bytes = b""
    """The digest of the schema that they were read with."""

    @classmethod
    def of(cls, name: str, epoch: int, agent_id: int, events: list[Stored]) -> Self:
        seqs, ats, skews, forms, bodies = zip(*events, strict=True)
        columns = _differences(seqs), _differences(ats), _differences(skews)
        return cls(name, epoch, agent_id, *columns, bytes(forms), list(bodies))

    def events(self) -> list[Stored]:
        columns = accumulate(self.seqs), accumulate(self.ats), accumulate(self.skews)
        return list(map(Stored, *columns, self.forms, self.bodies))

    def shortened(self) -> tuple[list[Stored], dict[int, TextRun]]:
        """The events with only the first of each run, and the runs by the `seq` of those."""
        seqs, ats, skews = (list(accumulate(each)) for each in (self.seqs, self.ats, self.skews))
        kept: list[int] = []
        start = 0
        for run in self.runs:
            kept += range(start, run.start + 1)
            start = run.start + run.chunks
        kept += range(start, len(seqs))
        events = [Stored(seqs[i], ats[i], skews[i], self.forms[i], self.bodies[i]) for i in kept]
        return events, {seqs[run.start]: run for run in self.runs}


decode_turn = msgspec.msgpack.Decoder(PackedTurn).decode


def compress(entries: Mapping[int, bytes], level: int) -> bytes:
    parts = []
    for key, entry in entries.items():
        parts += [_HEAD.pack(key, len(entry), zlib.crc32(entry)), entry]
    options: dict[int, int] = {
        zstd.CompressionParameter.compression_level: level,
        zstd.CompressionParameter.checksum_flag: True,
    }
    compressor = zstd.ZstdCompressor(options=options)
    return compressor.compress(b"".join(parts), compressor.FLUSH_FRAME)


def decompress(data: bytes) -> Entries:
    return {key: entry for key, _, entry in _read(data)}


def salvage(data: bytes) -> Entries:
    """The entries that are still whole."""
    found = {}
    with suppress(*DAMAGE):
        for key, crc, entry in _read(data):
            if entry and zlib.crc32(entry) == crc:
                found[key] = entry
    return found


def rows_of(block: int, data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """For the table `blocks`."""
    for id, start in enumerate(range(0, len(data), _PART_BYTES), first_id(block)):
        yield id, block, data[start : start + _PART_BYTES]


def first_id(block: int) -> int:
    return block * _MAX_PARTS


def parts_of(block: int) -> str:
    """The condition on `blocks`."""
    return f"id >= {first_id(block)} AND id < {first_id(block + 1)}"


def _read(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """An entry at a time, which is much quicker than filling one large buffer and cutting it up."""
    decompressor = zstd.ZstdDecompressor()
    head = decompressor.decompress(data, _HEAD.size)
    while head or not decompressor.eof:
        key, length, crc = _HEAD.unpack(head)
        yield key, crc, decompressor.decompress(b"", length) if length else b""
        head = b"" if decompressor.eof else decompressor.decompress(b"", _HEAD.size)


def _differences(values: tuple[int, ...]) -> list[int]:
    return [later - earlier for earlier, later in pairwise((0, *values))]
