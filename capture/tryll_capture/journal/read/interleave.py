"""Merging many streams of events, of which only a few overlap at a time."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush, heapreplace
from typing import Protocol, TypeVar

from tryll_capture.journal.format.tables import END


class _Numbered(Protocol):
    @property
    def seq(self) -> int: ...


_Item = TypeVar("_Item", bound=_Numbered)


def interleaved(steady: Iterator[_Item], streams: Iterable[Iterator[_Item]]) -> Iterator[_Item]:
    """In `seq` order. `streams` come in the order in which they begin, and are opened only then."""
    heap: list[tuple[int, int, _Item, Iterator[_Item]]] = []

    def add(number: int, stream: Iterator[_Item]) -> int:
        first = next(stream, None)
        if first is None:
            return 0
        heappush(heap, (first.seq, number, first, stream))
        return first.seq

    def take_before(seq: int) -> Iterator[_Item]:
        while heap and heap[0][0] < seq:
            _, number, item, stream = heap[0]
            yield item
            following = next(stream, None)
            if following is None:
                heappop(heap)
            else:
                heapreplace(heap, (following.seq, number, following, stream))

    add(0, steady)
    for number, stream in enumerate(streams, 1):
        yield from take_before(add(number, stream))
    yield from take_before(END)
