"""Which recorded request is most like a live one, judged by what varies between requests.

A request is cut into sentences, and a sentence counts for more

- the fewer recorded requests have it, so a template counts for nothing, however long it is;
- the newer it is in its conversation, so a history that is resent fades;
- in the last user message than in the rest of the prompt.

Requests are then compared as vectors of words and pairs of words (tf-idf and cosine). No rule here
knows a language.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex

from tryll_protocol.analysis.typography import fold
from tryll_protocol.resending.removed import kept_parts

_CONTEXT_WEIGHT = 0.1
_FADING = 0.25
"""A sentence's weight is multiplied by this each time that it is sent again."""
_OLDEST = 3
"""At this age a sentence fades no further, and is no longer indexed."""
_RAREST = 2.0
"""The greatest weight, so that a rare sentence that has faded never outweighs a new one."""
_MAX_RESPELLINGS = 32
_LEAST_LIKENESS = 75
"""In percent, of a misspelt word to a recorded one."""

# In these scripts a space does not set off each word, so each letter is taken for one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"(?V1){_UNSPACED}|[\w--{_UNSPACED}]+")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?\u061f\u0964]) |(?<=[\u3002\uff01\uff1f])")


class Sentence(NamedTuple):
    text: str
    is_in_line: bool


Ages = dict[Sentence, int]
"""For each sentence of a request, how many requests in a row had it before."""


@lru_cache(maxsize=1024)
def sentences_of(text: str) -> tuple[str, ...]:
    pieces = (piece.strip() for piece in _SENTENCE_END.split(text))
    return tuple(filter(None, pieces))


@lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[str, ...]:
    """The words of a text, folded. What stands for a removed value is not one."""
    return tuple(_WORD.findall(fold(" ".join(kept_parts(text)))))


def terms_of(words: Sequence[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


class Ageing:
    """Follows one character's requests in order, to tell what is new in each."""

    def __init__(self) -> None:
        self._ages: Ages = {}
        self._answer: tuple[str, ...] = ()

    def asked(self, line: str, context: Iterable[str] = ()) -> Ages:
        self._ages = self._aged([line], is_in_line=True) | self._aged(context, is_in_line=False)
        return self._ages

    def answered(self, said: str) -> None:
        """The next request may quote this, which says nothing of what it asks."""
        self._answer = sentences_of(said)

    def _aged(self, texts: Iterable[str], *, is_in_line: bool) -> Ages:
        ages = {}
        for text in texts:
            for piece in sentences_of(text):
                sentence = Sentence(piece, is_in_line)
                if sentence in self._ages:
                    ages[sentence] = self._ages[sentence] + 1
                else:
                    ages[sentence] = 2 if piece.endswith(self._answer) else 0
        # A request that is sent again unchanged still asks something.
        youngest = min(ages.values(), default=0)
        return {sentence: age - youngest for sentence, age in ages.items()}


class NearestIndex:
    """Memory holds the terms of each request's new sentences."""

    def __init__(self, requests: Iterable[Ages]) -> None:
        self._requests_with = Counter[Sentence]()
        recent = []
        for ages in requests:
            self._requests_with.update(ages.keys())
            recent.append({sentence: age for sentence, age in ages.items() if age < _OLDEST})
        self._size = len(recent)
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        """For each term, its weight in each request that has it."""
        for number, ages in enumerate(recent):
            for term, weight in self._weights(ages, {}).items():
                self._postings[term][number] = weight
        self._squared_lengths = [0.0] * self._size
        for posting in self._postings.values():
            rarity = self._rarity(posting)
            for number, weight in posting.items():
                self._squared_lengths[number] += (weight * rarity) ** 2
        self._vocabulary = [term for term in self._postings if term.isalpha()]

    def ranked(self, request: Ages) -> list[int]:
        """The numbers of all recorded requests, nearest first. The earlier wins a tie."""
        products = [0.0] * self._size
        for term, live_weight in self._weights(request, self._respellings(request)).items():
            if posting := self._postings.get(term):
                factor = live_weight * self._rarity(posting) ** 2
                for number, weight in posting.items():
                    products[number] += factor * weight

        def nearness(number: int) -> float:
            return round(products[number] / math.sqrt(self._squared_lengths[number] or 1), 9)

        return sorted(range(self._size), key=nearness, reverse=True)

    def _weights(self, request: Ages, respellings: dict[str, str]) -> dict[str, float]:
        weights: dict[str, float] = {}
        continues = any(request.values())
        for sentence, age in request.items():
            share = (self._requests_with[sentence] or 1) / max(self._size, 1)
            weight = min(-math.log(share), _RAREST)
            if weight and continues and not age:
                weight = max(weight, 1)  # an early line of a history is in most requests too
            weight *= _FADING ** min(age, _OLDEST) * (1 if sentence.is_in_line else _CONTEXT_WEIGHT)
            if weight:
                words = [respellings.get(word, word) for word in words_of(sentence.text)]
                for term in terms_of(words):
                    weights[term] = max(weight, weights.get(term, 0))
        return weights

    def _rarity(self, posting: dict[int, float]) -> float:
        """A request in which the term has faded counts as that much less of one."""
        requests = sum(posting.values()) / max(posting.values())
        return math.log((self._size + 1) / requests)

    def _respellings(self, request: Ages) -> dict[str, str]:
        """For the newest words that were never recorded, the recorded word that is most alike."""
        from rapidfuzz import fuzz, process

        novel = [sentence for sentence in request if sentence not in self._requests_with]
        novel.sort(key=lambda sentence: (not sentence.is_in_line, request[sentence]))
        words = dict.fromkeys(word for sentence in novel for word in words_of(sentence.text))
        unknown = [word for word in words if word.isalpha() and word not in self._postings]
        respellings = {}
        for word in unknown[:_MAX_RESPELLINGS]:
            found = process.extractOne(
                word, self._vocabulary, scorer=fuzz.ratio, score_cutoff=_LEAST_LIKENESS
            )
            if found:
                respellings[word] = found[0]
        return respellings
