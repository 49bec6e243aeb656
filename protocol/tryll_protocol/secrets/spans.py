"""Stretches of a text, and cutting them out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

REDACTED = "<redacted>"


class Span(NamedTuple):
    start: int
    end: int
    kind: str

    def shifted(self, offset: int) -> "Span":
        return Span(self.start + offset, self.end + offset, self.kind)


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap made one."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if result and span.start < result[-1].end:
            result[-1] = result[-1]._replace(end=max(span.end, result[-1].end))
        else:
            result.append(span)
    return result


def cut(texts: list[str], spans: list[Span], filler: str = REDACTED) -> Iterator[str]:
    """Each of `texts` without its share of the merged spans, which count through all of them."""
    index = offset = 0
    for text in texts:
        kept, at, end = [], 0, offset + len(text)
        while index < len(spans) and spans[index].start < end:
            start, stop, _ = spans[index]
            if start >= offset:
                kept += [text[at : start - offset], filler]
            at = stop - offset
            if stop > end:
                break
            index += 1
        yield "".join(kept) + text[at:]
        offset = end
