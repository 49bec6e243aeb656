"""Part of a recording, copied to a temporary file so that memory need not hold it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import msgspec

from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.system.scratch import temporary
from tryll_protocol.errors import TryllError

_Item = TypeVar("_Item")


class SpillPlace(NamedTuple):
    offset: int
    size: int


class Spill:
    """The journal may go on growing and evicting meanwhile. Erasing it empties this too."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = 0

    def add(self, item: object) -> SpillPlace:
        data = msgspec.json.encode(item)
        self._check()
        try:
            self._file.write(data)
        except OSError as error:
            raise _no_room(error) from None
        self._size += len(data)
        return SpillPlace(self._size - len(data), len(data))

    def read(self, place: SpillPlace, type: type[_Item]) -> _Item:
        """Raises Erased."""
        self._check()
        self._file.seek(place.offset)
        return msgspec.json.decode(self._file.read(place.size), type=type)

    def _check(self) -> None:
        if self._file.seek(0, os.SEEK_END) < self._size:
            raise Erased


@contextmanager
def spilling(journal: Path | None) -> Iterator[Spill]:
    with ExitStack() as stack:
        try:
            path = stack.enter_context(temporary(journal))
            file = stack.enter_context(path.open("r+b", buffering=0))
        except OSError as error:
            raise _no_room(error) from None
        yield Spill(file)


def _no_room(error: OSError) -> TryllError:
    return TryllError(f"cannot copy the recording: {error.strerror}; make room on the disk")
