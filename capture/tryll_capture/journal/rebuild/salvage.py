"""Reading rows straight from the pages of a damaged SQLite file.

SQLite reaches a row through its table's tree, so one lost page can hide thousands of whole rows.
Here every leaf page is read on its own. The layout is that of https://sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from tryll_capture.journal.format.tables import PAGE_BYTES

Value = int | float | str | bytes | None

_TABLE_LEAF = 13
_FILE_HEADER_BYTES = 100
_FREE_PAGE, _CHILD_PAGE = 2, 5
"""Kinds of entry in the pointer map, which says of each page what it is and which is its parent."""
_MAX_TREE_DEPTH = 20
_PAGES_PER_MAP = PAGE_BYTES // 5 + 1
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_LOG_HEADER_BYTES = 32
_FRAME = struct.Struct(">II8s8x")
"""In the log: the page's number, the database's size if this ends a commit, and the log's salt."""
_MALFORMED = (struct.error, IndexError, ValueError)


class PageRow(NamedTuple):
    id: int
    values: list[Value]


class Pages:
    """A database, with what its log has committed laid over it."""

    def __init__(self, database: BinaryIO, log: BinaryIO | None) -> None:
        self._database = database
        self._logged: dict[int, tuple[BinaryIO, int]] = {}
        self.count = -(-database.seek(0, 2) // PAGE_BYTES)
        if log:
            self._read_log(log)

    def read(self, number: int) -> bytes:
        """Short or empty where the file is cut, and empty where it was zeroed."""
        file, start = self._logged.get(number) or (self._database, (number - 1) * PAGE_BYTES)
        file.seek(start)
        page = file.read(PAGE_BYTES)
        return page if page.strip(b"\0") else b""

    def rows(self, number: int) -> Iterator[PageRow]:
        """The whole ones on a page, if it is a leaf of any table."""
        page, head = self.read(number), _FILE_HEADER_BYTES if number == 1 else 0
        if len(page) < head + 8 or page[head] != _TABLE_LEAF:
            return
        if self._pointer(number) == (_FREE_PAGE, 0):  # it may still hold rows that were evicted
            return
        cells = min(int.from_bytes(page[head + 3 : head + 5]), (len(page) - head - 8) // 2)
        for start in struct.unpack_from(f">{cells}H", page, head + 8):
            with suppress(*_MALFORMED):
                yield self._row(page, start)

    def root_of(self, number: int) -> int:
        """The top of a page's tree, or the highest page in it that can still be traced."""
        for _ in range(_MAX_TREE_DEPTH):
            kind, parent = self._pointer(number)
            if kind != _CHILD_PAGE or not parent:
                break
            number = parent
        return number

    def _read_log(self, log: BinaryIO) -> None:
        salt, uncommitted = log.read(_LOG_HEADER_BYTES)[16:24], {}
        while len(frame := log.read(_FRAME.size + PAGE_BYTES)) == _FRAME.size + PAGE_BYTES:
            number, pages, frame_salt = _FRAME.unpack_from(frame)
            if frame_salt != salt:
                break
            uncommitted[number] = (log, log.tell() - PAGE_BYTES)
            if pages:
                self._logged |= uncommitted
                self.count, uncommitted = min(pages, self.count + len(self._logged)), {}

    def _pointer(self, number: int) -> tuple[int, int]:
        """A page's kind and parent, from the pointer map. Both are 0 where that is lost."""
        if number < 2:
            return 0, 0
        map_page = (number - 2) // _PAGES_PER_MAP * _PAGES_PER_MAP + 2
        if number == map_page:
            return _FREE_PAGE, 0  # it has no rows either
        start = 5 * (number - map_page - 1)
        entry = self.read(map_page)[start : start + 5]
        return int.from_bytes(entry[:1]), int.from_bytes(entry[1:])

    def _row(self, page: bytes, start: int) -> PageRow:
        size, start = _varint(page, start)
        id, start = _varint(page, start)
        if size > self.count * PAGE_BYTES + 2**26:
            raise ValueError("no row is that long")
        end = start + _local_size(size)
        record = bytearray(page[start:end])
        following = int.from_bytes(page[end : end + 4]) if end + 4 <= len(page) else 0
        while len(record) < size and following > 1:
            overflow = self.read(following)
            record += overflow[4:]
            following = int.from_bytes(overflow[:4]) if len(overflow) == PAGE_BYTES else 0
        if len(record) < size:
            raise ValueError("its end is missing")
        return PageRow(id, _values(bytes(record[:size])))


def _local_size(size: int) -> int:
    """How much of a record lies in its leaf."""
    most, least = PAGE_BYTES - 35, (PAGE_BYTES - 12) * 32 // 255 - 23
    if size <= most:
        return size
    local = least + (size - least) % (PAGE_BYTES - 4)
    return local if local <= most else least


def _values(record: bytes) -> list[Value]:
    header_size, at = _varint(record, 0)
    values: list[Value] = []
    start = header_size
    while at < header_size:
        kind, at = _varint(record, at)
        size = 8 if kind == 7 else _INTEGER_SIZES.get(kind, max(kind - 12, 0) // 2)
        values.append(_value(kind, record[start : start + size]))
        start += size
    return values


def _value(kind: int, data: bytes) -> Value:
    if kind in _CONSTANTS:
        return _CONSTANTS[kind]
    if kind in _INTEGER_SIZES:
        return int.from_bytes(data, signed=True)
    if kind == 7:
        return float(struct.unpack(">d", data)[0])
    return data.decode() if kind % 2 else data


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends. None of ours needs the ninth byte."""
    number = 0
    for end in range(at, at + 8):
        number = number << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return number, end + 1
    raise ValueError("the number is too long")
