"""Putting rendered events back in order, in flat memory.

A run is whole only when it ends, but belongs where it began. So events come nearly in order, and
the blocks that are written of them overlap little: reading back holds only those that do.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from heapq import heappop, heappush
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from tryll_capture.system import scratch

MAX_HELD_BYTES = 4 * 1024 * 1024
_BLOCK_BYTES = 128 * 1024
_ITEM_BYTES = 100

Item = tuple[int, bytes]
_decode = msgspec.msgpack.Decoder(list[Item]).decode


class _SortedBlock(NamedTuple):
    first: int
    offset: int
    size: int


def in_order(items: Iterable[Item], journal: Path | None) -> Iterator[bytes]:
    """The texts, by their keys. Raises OSError, as when erasing `journal` empties the file."""
    with ExitStack() as stack:
        file: BinaryIO | None = None
        blocks: list[_SortedBlock] = []
        held: list[Item] = []
        size = 0
        for item in items:
            held.append(item)
            size += len(item[1]) + _ITEM_BYTES
            if size > MAX_HELD_BYTES:
                if file is None:
                    path = stack.enter_context(scratch.temporary(journal))
                    file = stack.enter_context(path.open("r+b"))
                blocks += _write(file, sorted(held))
                held, size = [], 0
        held.sort()  # which makes it a heap
        for block in sorted(blocks):
            while held and held[0][0] < block.first:
                yield heappop(held)[1]
            assert file
            for item in _read(file, block):
                heappush(held, item)
        yield from (text for _, text in sorted(held))


def _write(file: BinaryIO, items: list[Item]) -> Iterator[_SortedBlock]:
    start = size = 0
    for end, (_, text) in enumerate(items, 1):
        size += len(text)
        if size > _BLOCK_BYTES or end == len(items):
            data = msgspec.msgpack.encode(items[start:end])
            yield _SortedBlock(items[start][0], file.tell(), len(data))
            file.write(data)
            start, size = end, 0


def _read(file: BinaryIO, block: _SortedBlock) -> list[Item]:
    file.seek(block.offset)
    try:
        return _decode(file.read(block.size))
    except msgspec.DecodeError:
        raise OSError(0, "its temporary file was emptied") from None
