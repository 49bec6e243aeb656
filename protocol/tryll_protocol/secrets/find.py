"""Where the secrets are in a piece of text.

It is searched a line at a time, because a new prompt is mostly lines of the last one.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from tryll_protocol.secrets import assignments, shapes
from tryll_protocol.secrets.disguises import find_disguised
from tryll_protocol.secrets.numbers import personal_numbers
from tryll_protocol.secrets.spans import Span

_HINTS = tuple(shapes.HINTS | assignments.HINTS)
_ASCII_HINTS = tuple(filter(str.isascii, _HINTS))
# A line that ends in a colon may name the value below it, so the two stay together.
_LINE_END = re.compile(r"\n(?<![:\uff1a]\n)(?<![:\uff1a]\r\n)")
_LONGEST_CACHED_LINE = 4000


def find_secrets(text: str) -> list[Span]:
    """The spans may overlap."""
    found, offset = shapes.private_keys(text), 0
    for line in _LINE_END.split(text):
        spans = _search_once(line) if len(line) <= _LONGEST_CACHED_LINE else _search(line)
        if spans:
            found += [span.shifted(offset) for span in spans]
        offset += len(line) + 1
    return found


def _search(line: str) -> tuple[Span, ...]:
    return tuple(find_disguised(line, _in_line))


_search_once = lru_cache(maxsize=8192)(_search)


def _in_line(line: str) -> Iterator[Span]:
    yield from personal_numbers(line)
    lower = line.lower()
    hints = set(filter(lower.__contains__, _ASCII_HINTS if lower.isascii() else _HINTS))
    if hints:
        yield from shapes.shaped_secrets(line, hints)
        yield from assignments.assigned_secrets(line, hints)
