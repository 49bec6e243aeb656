"""A user's regular expression: Python's syntax, with limits on its size and its time."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from tryll_protocol.errors import FormatError
from tryll_protocol.text import one_line

TIMEOUT_S = 2.0
"""For one pattern on one text."""
MAX_REPEATS = 100_000
"""The engine writes out every repeat that must occur, so `(a{9999}){9999}` would fill memory."""

# An escape, or else a brace that `re` takes literally and `regex` may read as fuzzy matching.
_LITERAL_BRACE = re.compile(r"(\\[NpP]\{[^}]*\}|\\.)|\{(?!\d*,?\d*\})", re.DOTALL)
_REPEAT = re.compile(r"\\.|(\))?\{(\d+)[,}]", re.DOTALL)
_SHOWN_LENGTH = 60


class Pattern:
    """Every failure is a FormatError that begins with `what`, such as "the redaction pattern"."""

    def __init__(self, source: str, what: str = "the pattern") -> None:
        import regex  # slow to import, and most commands are given no pattern

        shown = source if len(source) <= _SHOWN_LENGTH else source[:_SHOWN_LENGTH] + "..."
        self._name = f"{what} '{one_line(shown)}'"
        try:
            if _repeats(source) > MAX_REPEATS:
                raise FormatError(f"{self._name} repeats more than {MAX_REPEATS:,} times")
            escaped = _LITERAL_BRACE.sub(lambda match: match[1] or r"\{", source)
            self._compiled = regex.compile(escaped, regex.VERSION0)
        except RecursionError:
            raise FormatError(f"{self._name} is nested too deeply; use fewer brackets") from None
        except (regex.error, OverflowError, ValueError, KeyError) as error:
            raise FormatError(
                f"{self._name} is not a regular expression ({error});"
                " put a backslash before each character that is meant literally"
            ) from None

    def search(self, text: str) -> bool:
        with self._limits():
            return self._compiled.search(text, timeout=TIMEOUT_S) is not None

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and end of every match that is not empty."""
        with self._limits():
            matches = self._compiled.finditer(text, timeout=TIMEOUT_S)
            return [match.span() for match in matches if match[0]]

    @contextmanager
    def _limits(self) -> Iterator[None]:
        try:
            yield
        except (TimeoutError, MemoryError):
            raise FormatError(
                f"{self._name} takes more than {TIMEOUT_S:g} s on one text;"
                " avoid a repeat inside a repeat, as in (a+)+"
            ) from None


compile_pattern = lru_cache(maxsize=256)(Pattern)


def _repeats(source: str) -> int:
    """An upper bound, which takes every repeated group to be inside the next."""
    counts = [(bracket, max(1, int(n))) for bracket, n in _REPEAT.findall(source) if n]
    longest = max((count for bracket, count in counts if not bracket), default=1)
    return longest * math.prod(count for bracket, count in counts if bracket)
