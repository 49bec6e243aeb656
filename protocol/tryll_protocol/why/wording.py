"""Finding some words in a text, as they are or nearly: in another order, case or inflection.

Only *key words* count, which are all but the commonest English ones. In other languages every
word is a key word, and in scripts without spaces every character is.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tryll_protocol.analysis.typography import fold, fold_letters

Span = tuple[int, int]

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0dff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}_])[\w{_MARKS}])+")
_SENTENCE_END = re.compile(r"""(?<=[.!?…])["'”\u2019)*]*[ \t]+(?![a-z])|(?<=[。\uff01\uff1f])|\n""")
_TITLE = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|St|[A-Z]|\d+)\.$")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """a about all also am an and any are as at be been but by can could d did do does for
        from had has have he her here him his how i if in into is it its just ll m me my of on or
        our re s she should so some t than that the their them then there these they this those to
        us ve very was we were what when where which who why will with would you your""",
    )
)
_SHORTEST_STEM, _LONGEST_ENDING = 4, 3
_ENDINGS = {"", "s", "e", "es", "d", "ed", "ing", "y", "ies", "ied", "en", "a", "as", "o", "os"}
"""Of ASCII words, so that `barrel` is not `barren`. In other scripts any short ending is one."""


class Word(NamedTuple):
    folded: str
    start: int
    end: int


class Wording:
    """A phrase, prepared for searching."""

    def __init__(self, phrase: str) -> None:
        self.phrase = phrase
        words = words_in(phrase)
        self._keys = list(dict.fromkeys(word.folded for word in key_words(words) or words))
        self._stems = [_stem(key) for key in self._keys]
        self._reach = 2 * len(words) + 4
        """How many words the key words may be spread over."""

    def is_said_in(self, text: str) -> bool:
        """Stricter than `find`, since one changed word can make it another statement."""
        needed = math.ceil(0.8 * len(self._keys))
        return self._find(text, needed) is not None

    def find(self, text: str) -> Span | None:
        """Where most of the key words stand together, if two thirds of them do."""
        return self._find(text, self._two_thirds)

    def may_be_in(self, text: str) -> bool:
        """A quick test, which is never false where `find` succeeds."""
        return self._has_stems(fold_letters(text))

    def may_be_among(self, data: bytes) -> bool:
        """The same, for UTF-8 that stands among other bytes."""
        if self.phrase.isascii():  # folding is slow, and only case can then differ in practice
            return self._has_stems(data.lower().decode("latin-1"))
        return self.may_be_in(data.decode(errors="replace"))

    def _has_stems(self, folded: str) -> bool:
        if not self._keys:
            return fold_letters(self.phrase) in folded
        return sum(map(folded.__contains__, self._stems)) >= self._two_thirds

    @property
    def _two_thirds(self) -> int:
        return math.ceil(2 * len(self._keys) / 3)

    def _find(self, text: str, needed: int) -> Span | None:
        if not self._keys:  # such as an emoji, or a row of stars
            start = text.find(self.phrase)
            return (start, start + len(self.phrase)) if start >= 0 else None
        if not self.may_be_in(text):
            return None
        hits = [
            (index, key, word)
            for index, word in enumerate(words_in(text))
            for key in self._keys
            if _are_alike(key, word.folded)
        ]
        best: tuple[int, int] = (needed, -len(text) - 1)
        found = None
        for first, (index, _, word) in enumerate(hits):
            seen: set[str] = set()
            for later, key, last in hits[first : first + self._reach]:
                if later - index >= self._reach:
                    break
                seen.add(key)
                merit = (len(seen), word.start - last.end)
                if merit > best:
                    best, found = merit, (word.start, last.end)
        return found


def words_in(text: str) -> list[Word]:
    return [Word(fold(match[0]), *match.span()) for match in _WORD.finditer(text)]


def key_words(words: list[Word]) -> list[Word]:
    return [word for word in words if word.folded not in _COMMON]


def sentences(text: str) -> Iterator[Span]:
    """Without the space around them. A line's end is always a sentence's."""
    start = 0
    for end in _SENTENCE_END.finditer(text):
        if end[0] == "\n" or not _TITLE.search(text, max(end.start() - 8, 0), end.start()):
            yield from trimmed(text, start, end.end())
            start = end.end()
    yield from trimmed(text, start, len(text))


def trimmed(text: str, start: int, end: int) -> Iterator[Span]:
    """That span without the space around it, unless it is nothing else."""
    piece = text[start:end]
    if piece.strip():
        yield end - len(piece.lstrip()), start + len(piece.rstrip())


def most_unusual(answer: str, others: list[str]) -> str:
    """The two neighbouring key words that are rarest in the `others`, with what joins them.

    Among words that are equally rare, a long one is taken to be more telling than a short one.
    """
    uses = Counter(word for other in others for word in set(_WORD.findall(fold(other))))

    def rarity(word: Word) -> float:
        return (
            math.log((len(others) + 2) / (uses[word.folded] + 1)) + min(len(word.folded), 10) / 10
        )

    candidates: list[tuple[float, str]] = []
    for clause in re.split(r"[.,;:!?\n\"()*]\s|[\n。]", answer):
        keys = key_words(words_in(clause))
        for index, first in enumerate(keys):
            pair = keys[index : index + 2]
            candidates.append((sum(map(rarity, pair)), clause[first.start : pair[-1].end]))
    return max(candidates, key=lambda each: each[0])[1] if candidates else answer.strip()


def _stem(word: str) -> str:
    """What every word that is like this one begins with."""
    return word[: max(_SHORTEST_STEM - 1, len(word) - _LONGEST_ENDING)] if word.isalpha() else word


@lru_cache(maxsize=8192)
def _are_alike(one: str, other: str) -> bool:
    """The same but for an ending, as `poisons` and `poisoned` are, or `key` and `keys`."""
    if one == other or not (one.isalpha() and other.isalpha()):
        return one == other
    shorter, longer = sorted((one, other), key=len)
    if len(shorter) == _SHORTEST_STEM - 1:
        return longer == f"{shorter}s"
    fewest = max(_SHORTEST_STEM, len(longer) - _LONGEST_ENDING)
    return any(
        shorter[:shared] == longer[:shared]
        and (not longer.isascii() or {shorter[shared:], longer[shared:]} <= _ENDINGS)
        for shared in range(fewest, len(shorter) + 1)
    )
