"""Where the secrets are in a piece of text.

It is searched a line at a time, because a new prompt is mostly lines of the last one.
"""

import re
from collections.abc import Iterator

from tryll_protocol.redaction import assignments, shapes
from tryll_protocol.redaction.disguises import find_disguised
from tryll_protocol.redaction.memo import Memo
from tryll_protocol.redaction.spans import Span

_HINTS = tuple(shapes.HINTS | assignments.HINTS)
_ASCII_HINTS = tuple(filter(str.isascii, _HINTS))
# A line that ends in a colon may name the value below it, so the two stay together.
_LINE_END = re.compile(r"\n(?<![:\uff1a]\n)(?<![:\uff1a]\r\n)")

_searched: Memo[tuple[Span, ...]] = Memo()


def find_secrets(text: str) -> list[Span]:
    """The spans may overlap."""
    found, offset = shapes.private_keys(text), 0
    for line in _LINE_END.split(text):
        spans = _searched.get(line)
        if spans is None:
            spans = _searched.keep(line, tuple(find_disguised(line, _in_line)))
        if spans:
            found += [span.shifted(offset) for span in spans]
        offset += len(line) + 1
    return found


def _in_line(line: str) -> Iterator[Span]:
    lower = line.lower()
    hints = set(filter(lower.__contains__, _ASCII_HINTS if lower.isascii() else _HINTS))
    if hints:
        yield from shapes.shaped_secrets(line, hints)
        yield from assignments.assigned_secrets(line, hints)
