"""Walking a JSON file of any size. Only the value being read is in memory."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from tryll_protocol.errors import FormatError
from tryll_protocol.text import MAX_JSON_DEPTH, check_depth, spell_float, tidy

MAX_ITEM = 128 * 1024 * 1024
"""In characters: the largest message that is decoded still fits with every byte escaped."""

_ENVELOPE_DEPTH = 4
"""An event wraps diagnostics that may themselves be nested to the limit."""

_LOOKAHEAD = 16
"""Longer than any literal or escape, so that a fault further from the end is not a cut."""

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_SURROGATE = re.compile(r"\\u[dD]")
# Only the standard library's decoder can read one value and say where it ended.
_DECODER = json.JSONDecoder(parse_constant=str, parse_float=lambda text: spell_float(float(text)))


class Scanner:
    def __init__(self, chunks: Iterable[bytes], name: str) -> None:
        self._name = name
        self._pieces = _decode(iter(chunks))
        self._text = ""
        self._at = 0
        self._lines_dropped = 0
        self._ended = False

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if self._ended:
                return ""
            self._read_more()
        self._at = found.start()
        return found[0]

    def object_keys(self) -> Iterator[str]:
        """An object's keys. The caller reads the value of each."""
        for _ in self._members("{}"):
            if self.peek() != '"':
                raise self._unexpected("a key in double quotes")
            key = self.value()
            self._take(":")
            yield key

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self._members("[]"))

    def skip(self) -> None:
        for _ in self.items() if self.peek() == "[" else [self.value()]:
            pass

    def value(self) -> Any:
        """The next value, tidied so that it can be written again."""
        self.peek()
        try:
            while (found := self._whole_value()) is None:
                self._read_more()
            value, end = found
            if end - self._at > 2 * MAX_JSON_DEPTH:
                check_depth(value, MAX_JSON_DEPTH + _ENVELOPE_DEPTH)
            if _SURROGATE.search(self._text, self._at, end):
                value = tidy(value)
        except (ValueError, RecursionError):
            raise self.damaged("a value is nested too deep or has too many digits") from None
        self._at = end
        return value

    def damaged(self, cause: str) -> FormatError:
        return FormatError(f"{self._name}: line {self._line()}: {cause}; export it again")

    def _whole_value(self) -> tuple[Any, int] | None:
        near_end = len(self._text) - _LOOKAHEAD
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            if error.pos < near_end and not error.msg.startswith("Unterminated"):
                self._at = error.pos
                raise self.damaged(f"not valid JSON ({error.msg.removesuffix(' at')})") from None
            if self._ended:
                raise self._cut_short() from None
            return None
        # A number at the edge of what has been read may have more digits.
        return (value, end) if end < near_end or self._ended else None

    def _members(self, brackets: str) -> Iterator[None]:
        opener, closer = brackets[0], brackets[1]
        self._take(opener)
        if self.peek() == closer:
            self._take(closer)
            return
        yield
        while self._take("," + closer) == ",":
            yield

    def _take(self, allowed: str) -> str:
        found = self.peek()
        if not found or found not in allowed:
            raise self._unexpected(" or ".join(map(repr, allowed)))
        self._at += 1
        return found

    def _read_more(self) -> None:
        """At least double what is held, so that a large value is parsed only a few times."""
        held = self._text[self._at :]
        if len(held) > MAX_ITEM:
            raise self.damaged(f"one item is over the limit of {MAX_ITEM:,} characters")
        self._lines_dropped += self._text.count("\n", 0, self._at)
        pieces, wanted = [held], min(len(held), MAX_ITEM - len(held))
        try:
            while wanted >= 0 and not self._ended:
                pieces.append(piece := next(self._pieces, ""))
                wanted -= len(piece)
                self._ended = not piece
        except UnicodeError:
            line = self._lines_dropped + sum(piece.count("\n") for piece in pieces) + 1
            raise FormatError(
                f"{self._name}: line {line} is not UTF-8 or UTF-16; save it as UTF-8"
            ) from None
        self._text, self._at = "".join(pieces), 0

    def _unexpected(self, wanted: str) -> FormatError:
        if not self.peek():
            return self._cut_short()
        return self.damaged(f"not valid JSON (expected {wanted})")

    def _cut_short(self) -> FormatError:
        self._at = len(self._text)
        return FormatError(
            f"{self._name} is truncated: it ends at line {self._line()}, before the document does;"
            " copy or export it again"
        )

    def _line(self) -> int:
        return self._lines_dropped + self._text.count("\n", 0, self._at) + 1


def _decode(chunks: Iterator[bytes]) -> Iterator[str]:
    """Pieces that are never empty. Half a character at the end is left for JSON to miss."""
    head = b""
    while len(head) < 4 and (chunk := next(chunks, None)) is not None:
        head += chunk
    decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
    for chunk in chain([head], chunks):
        before = decoder.getstate()
        try:
            if text := decoder.decode(chunk):
                yield text
        except UnicodeDecodeError:
            # What comes before the fault tells its line, and whether this is JSON at all.
            decoder.setstate(before)
            decoder.errors = "replace"
            yield decoder.decode(chunk).partition("\ufffd")[0] + "\ufffd"
            raise
