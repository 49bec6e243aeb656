"""Recognising words that were paused or discarded, when a later prompt brings them back.

A game resends a line whole, cut after a sentence, relabelled or inside a template. So the unit is
the sentence, as its words in lower case. A long one is found anywhere. A short one, such as "Yes",
is found only where it stands by itself, between stops, quotes or a label and the end of a line.

Invariants:
- Only keyed digests are held. Without the key, nobody can test a guess against them.
- What is said anew is no longer withheld. A line that may be a withheld answer, passed on to
  another character as its input, frees only what a player had said.
- At most `MAX_DIGESTS` are held, and the oldest go first.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any

from tryll_protocol.providers.model import NOT_RECORDED

MAX_DIGESTS = 200_000

_START, _INPUT, _ANSWER = range(3)
"""A digest's last two bits: it is of a long sentence's first words, or of a whole sentence."""
_START_WORDS = 3
_SHORTEST_LONG = 8
"""Letters."""
_MAX_WORDS = 48
"""A longer sentence is taken in several parts."""

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_SENTENCE = re.compile(r"(?:[^.!?…。！？\n]|[.!?](?=\w))+")
_CLAUSE = re.compile(r"""(?:[^.!?…。！？:："'“”«»「」()\[\]*<>]|(?<=\w)['.](?=\w))++(?![:：])""")
_LABEL = re.compile(r"^[^:：\n]{1,60}(?:: |：)", re.MULTILINE)
_STOPS = re.compile(r"[.!?…。！？]*")
_STRUCTURE = frozenset(
    """role type _type model model_name id call_id tool_call_id name tool_name node_name status key
    kind exit_route event_type finish_reason done_reason stop tool_choice""".split()  # noqa: SIM905
)


class Withheld:
    def __init__(self, key: bytes, digests: Iterable[int] = ()) -> None:
        self.digests = dict.fromkeys(digests)
        """Oldest first."""
        self.has_changed = False
        self._hasher = blake2b(key=key, digest_size=8)
        self._mask_line = lru_cache(4096)(self._masked)

    def __bool__(self) -> bool:
        return bool(self.digests)

    def add(self, text: str, *, is_answer: bool, unless_in: str = "") -> None:
        """`unless_in` is the author's own text, which a character may have quoted."""
        authored = _authored(unless_in)
        for words in _sentences(text):
            if words in authored:
                continue
            self.digests[self._digest(words) | (_ANSWER if is_answer else _INPUT)] = None
            if _is_long(words):
                self.digests[self._digest(words[:_START_WORDS]) | _START] = None
            self._note_change()
        if len(self.digests) > MAX_DIGESTS:
            self.digests = dict.fromkeys(
                islice(self.digests, len(self.digests) - MAX_DIGESTS * 9 // 10, None)
            )

    def release(self, text: str, *, may_be_passed_on: bool = False) -> None:
        """It has been said anew, while recording."""
        for words in _sentences(text) if self.digests else ():
            digest = self._digest(words)
            for kind in (_INPUT,) if may_be_passed_on else (_INPUT, _ANSWER):
                if digest | kind in self.digests:
                    del self.digests[digest | kind]
                    self._note_change()

    def mask(self, value: Any) -> Any:
        """A JSON value, with `NOT_RECORDED` in place of each withheld passage."""
        if isinstance(value, str):
            return "\n".join(map(self._mask_line, value.split("\n")))
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        if isinstance(value, dict):
            return {
                key: item if _is_structure(key, item) else self.mask(item)
                for key, item in value.items()
            }
        return value

    def _masked(self, line: str) -> str:
        spans = sorted([*self._long_sentences(line), *self._short_sentences(line)])
        parts: list[str] = []
        done = 0
        for start, end in spans:
            between = line[done:start]
            if not parts or _WORD.search(between):
                parts += [between, NOT_RECORDED]
            stops = _STOPS.match(line, end)
            done = max(done, stops.end() if stops else end)
        return "".join([*parts, line[done:]])

    def _long_sentences(self, line: str) -> Iterator[tuple[int, int]]:
        found = list(_WORD.finditer(line))
        words = tuple(word[0].casefold() for word in found)
        for first in range(len(words) - _START_WORDS + 1):
            if self._digest(words[first : first + _START_WORDS]) | _START in self.digests:
                for end in range(min(first + _MAX_WORDS, len(words)), first + _START_WORDS - 1, -1):
                    if _is_long(words[first:end]) and self._holds(words[first:end]):
                        yield found[first].start(), found[end - 1].end()
                        break

    def _short_sentences(self, line: str) -> Iterator[tuple[int, int]]:
        for part in (*_SENTENCE.finditer(line), *_CLAUSE.finditer(line)):
            found = list(islice(_WORD.finditer(line, *part.span()), _SHORTEST_LONG))
            words = tuple(word[0].casefold() for word in found)
            if words and not _is_long(words) and self._holds(words):
                yield found[0].start(), found[-1].end()

    def _holds(self, words: tuple[str, ...]) -> bool:
        digest = self._digest(words)
        return digest | _INPUT in self.digests or digest | _ANSWER in self.digests

    def _digest(self, words: tuple[str, ...]) -> int:
        hasher = self._hasher.copy()
        hasher.update(" ".join(words).encode(errors="replace"))
        return int.from_bytes(hasher.digest()) & ~3

    def _note_change(self) -> None:
        self.has_changed = True
        self._mask_line.cache_clear()


def _sentences(text: str) -> Iterator[tuple[str, ...]]:
    """Each as its words, with and without a label, since a game may put another in its place."""
    text = text.replace(NOT_RECORDED, "\n")
    for spelling in dict.fromkeys((text, _LABEL.sub("", text))):
        for sentence in _SENTENCE.findall(spelling):
            words = tuple(word.casefold() for word in _WORD.findall(sentence))
            for start in range(0, len(words), _MAX_WORDS):
                first = max(min(start, len(words) - _MAX_WORDS), 0)  # the last part overlaps
                yield words[first : first + _MAX_WORDS]


@lru_cache(maxsize=64)
def _authored(text: str) -> frozenset[tuple[str, ...]]:
    return frozenset(_sentences(text))


def _is_long(words: tuple[str, ...]) -> bool:
    return len(words) >= _START_WORDS and sum(map(len, words)) >= _SHORTEST_LONG


def _is_structure(key: str, value: Any) -> bool:
    """A player who typed "user" must not cost a prompt its roles."""
    return key.lower() in _STRUCTURE and isinstance(value, str)
