"""Recognising words that were paused or discarded, when a later prompt brings them back.

A game resends a line whole, cut short, relabelled, without its narration or inside a template. So
the unit is the sentence, and each long clause of it, as its words in lower case. A long one is
found anywhere. A short one, such as "Yes", is found only where it stands by itself, between stops,
quotes or a label and the end of a line.

Invariants:
- Only keyed digests are held. Without the key, nobody can test a guess against them.
- What is said anew is no longer withheld. An input may also be a game's own quotation of the
  past, so it frees a telling sentence only by repeating all of a line and nothing else.
- At most `MAX_DIGESTS` are held, and the oldest go first.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any

from tryll_protocol.providers.model import NOT_RECORDED
from tryll_protocol.text import parse_json

MAX_DIGESTS = 400_000

Words = tuple[str, ...]

_START, _INPUT, _ANSWER, _OPENING, _ANEW = range(5)
"""A digest's last three bits. `_START` marks the words with which any long one begins. An
`_OPENING` stands for a sentence that comes back cut. An `_ANEW` is kept, whatever it has in it."""
_START_WORDS = 3
_OPENING_WORDS = 5
_COMMONPLACE_WORDS = 4
"""Anybody might say so few again, by chance."""
_SHORTEST_LONG = 8
"""Letters."""
_MAX_WORDS = 48
"""A longer sentence is taken in several parts."""
_LONGEST_CACHED = 4096

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_SENTENCE = re.compile(r"(?:[^.!?…。！？؟।\n]|[.!?](?=\w))+")
_STANDING_ALONE = re.compile(
    r"""(?:[^.!?…。！？؟।:："'“”„«»「」()（）\[\]*<>]|(?<=\w)['.](?=\w))+(?P<is_label>[:：])?"""
)
_CLAUSE_BREAK = re.compile(r"""[,;:，、；：،"“”„«»「」()（）\[\]*—–]| - """)
_NARRATION = re.compile(r"\*[^*\n]+\*|\([^()\n]+\)|（[^（）\n]+）|\[[^\[\]\n]+\]")
_LABEL = re.compile(r"^[^:：\n]{1,60}(?:: |：)", re.MULTILINE)
_STOPS = re.compile(r"[.!?…。！？؟।]*")
# A text may have JSON in it, as a tool's arguments do.
_LINE_BREAK = re.compile(r"(\n|\\[nrt])")
_ESCAPED_LETTERS = re.compile(r"(?:\\u(?!00[01].|0022|005[cC])[0-9a-fA-F]{4})+")

_STRUCTURE = frozenset(
    """role type _type model model_name id call_id tool_call_id name tool_name node_name status key
    kind exit_route event_type finish_reason done_reason stop tool_choice""".split()  # noqa: SIM905
)
_DEFINITIONS = frozenset({"tools", "functions", "response_format", "json_schema", "grammar"})
_TOOLS_DATA = frozenset({"arguments", "args", "input", "response"})
"""Beside a tool's `name`, these hold the game's own values, under any keys."""


class Withheld:
    def __init__(self, key: bytes, digests: Iterable[int] = ()) -> None:
        self.digests = dict.fromkeys(digests)
        """Oldest first."""
        self.has_changed = False
        self._hasher = blake2b(key=key, digest_size=8)
        self._mask_short_line = lru_cache(4096)(self._masked)

    def __bool__(self) -> bool:
        return bool(self.digests)

    def add(self, text: str, *, is_answer: bool, unless_in: str = "") -> None:
        """`unless_in` is the author's own text, which may have been quoted."""
        authored = _joined(unless_in)
        for words in _units(text):
            if f" {' '.join(words)} " not in authored:
                self._drop(words, _ANEW)
                self._keep(words, _ANSWER if is_answer else _INPUT)
                opening = words[:_OPENING_WORDS]
                is_telling = words != opening and sum(map(len, opening)) > 2 * _SHORTEST_LONG
                if is_telling and f" {' '.join(opening)} " not in authored:
                    self._keep(opening, _OPENING)
        if len(self.digests) > MAX_DIGESTS:
            excess = len(self.digests) - MAX_DIGESTS * 9 // 10
            self.digests = dict.fromkeys(islice(self.digests, excess, None))

    def release(self, text: str) -> None:
        """A character has said it while we were recording, or it has proved to be the author's."""
        for words in _units(text) if self.digests else ():
            self._drop(words, _INPUT, _ANSWER)
        self._keep_whole(text, _MAX_WORDS)

    def release_input(self, text: str, *, may_be_passed_on: bool = False) -> None:
        """`may_be_passed_on`: it may be a withheld answer, given to another character."""
        if not self.digests:
            return
        kinds = (_INPUT,) if may_be_passed_on else (_INPUT, _ANSWER)
        is_repeated = all(self._has(words, *kinds) for words in _sentences(text))
        is_one_line = "\n" not in text.strip()
        for words in _units(text):
            if is_repeated or (is_one_line and len(words) <= _COMMONPLACE_WORDS):
                self._drop(words, *kinds)
        if is_one_line or is_repeated:
            self._keep_whole(text, _COMMONPLACE_WORDS)

    def mask(self, value: Any, *, is_data: bool = False) -> Any:
        """A JSON value, with `NOT_RECORDED` in place of each withheld passage."""
        if isinstance(value, str):
            return "".join(map(self._mask_line, _LINE_BREAK.split(value)))
        if isinstance(value, list):
            return [self.mask(item, is_data=is_data) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: item
            if not is_data and _is_structure(key, item)
            else self.mask(item, is_data=is_data or (key in _TOOLS_DATA and "name" in value))
            for key, item in value.items()
        }

    def _mask_line(self, line: str) -> str:
        if _LINE_BREAK.fullmatch(line):
            return line
        return self._mask_short_line(line) if len(line) < _LONGEST_CACHED else self._masked(line)

    def _masked(self, written: str) -> str:
        line = _unescaped(written)
        parts: list[str] = []
        done = 0
        for start, end in sorted([*self._long_units(line), *self._short_units(line)]):
            between = line[done:start]
            if not parts or _WORD.search(between):
                parts += [between, NOT_RECORDED]
            stops = _STOPS.match(line, end)
            done = max(done, stops.end() if stops else end)
        return "".join([*parts, line[done:]]) if parts else written

    def _long_units(self, line: str) -> Iterator[tuple[int, int]]:
        for sentence in _SENTENCE.finditer(line):
            found = list(_WORD.finditer(line, *sentence.span()))
            words = tuple(word[0].casefold() for word in found)
            for first, end in self._passages(words):
                yield found[first].start(), found[end - 1].end()

    def _passages(self, words: Words) -> Iterator[tuple[int, int]]:
        """Where a sentence has withheld words in it."""
        anew_until = 0
        for first in range(len(words) - _START_WORDS + 1):
            if first < anew_until or not self._has(words[first : first + _START_WORDS], _START):
                continue
            last = min(first + _MAX_WORDS, len(words))
            for end in range(last, first + _START_WORDS - 1, -1):
                digest = self._digest(words[first:end])
                if digest | _ANEW in self.digests:
                    anew_until = end
                    break
                is_withheld = digest | _INPUT in self.digests or digest | _ANSWER in self.digests
                if is_withheld and _is_long(words[first:end]):
                    yield first, end
                    break
                if digest | _OPENING in self.digests:
                    yield first, last
                    break

    def _short_units(self, line: str) -> Iterator[tuple[int, int]]:
        alone = (part for part in _STANDING_ALONE.finditer(line) if not part["is_label"])
        for part in (*_SENTENCE.finditer(line), *alone):
            found = list(islice(_WORD.finditer(line, *part.span()), _SHORTEST_LONG))
            words = tuple(word[0].casefold() for word in found)
            if words and not _is_long(words) and self._has(words, _INPUT, _ANSWER):
                yield found[0].start(), found[-1].end()

    def _keep_whole(self, text: str, most_words: int) -> None:
        """Its sentences that only happen to have a withheld one of so many words in them."""
        for words in _sentences(text) if self.digests else ():
            passages = [words[first:end] for first, end in self._passages(words)]
            whole = [passage for passage in passages if self._has(passage, _INPUT, _ANSWER)]
            if passages and words not in whole and all(len(each) <= most_words for each in whole):
                self._keep(words, _ANEW)

    def _has(self, words: Words, *kinds: int) -> bool:
        digest = self._digest(words)
        return any(digest | kind in self.digests for kind in kinds)

    def _keep(self, words: Words, kind: int) -> None:
        self.digests[self._digest(words) | kind] = None
        if _is_long(words):
            self.digests[self._digest(words[:_START_WORDS]) | _START] = None
        self._note_change()

    def _drop(self, words: Words, *kinds: int) -> None:
        for digest in self.digests.keys() & {self._digest(words) | kind for kind in kinds}:
            del self.digests[digest]
            self._note_change()

    def _digest(self, words: Words) -> int:
        hasher = self._hasher.copy()
        hasher.update(" ".join(words).encode(errors="replace"))
        return int.from_bytes(hasher.digest()) & ~7

    def _note_change(self) -> None:
        self.has_changed = True
        self._mask_short_line.cache_clear()


def texts_in(value: Any, but: tuple[str, ...] = ()) -> list[str]:
    """The strings in a JSON value, or in one written as text, `but` for those under some keys."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            value = parse_json(value)
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in but]
    if isinstance(value, list):
        return [said for item in value for said in texts_in(item, but)]
    return [value] if isinstance(value, str) else []


def _units(text: str) -> set[Words]:
    """Its sentences, also as a game may resend them, and their long clauses."""
    spellings = {text, _LABEL.sub("", text), _NARRATION.sub(" ", _LABEL.sub("", text))}
    clauses = _sentences(_CLAUSE_BREAK.sub("\n", text.replace(NOT_RECORDED, "\n")))
    return {
        *(words for spelling in spellings for words in _sentences(spelling)),
        *(words for words in clauses if _is_long(words)),
    }


def _sentences(text: str) -> Iterator[Words]:
    plain = _unescaped(_LINE_BREAK.sub("\n", text.replace(NOT_RECORDED, "\n")))
    for sentence in _SENTENCE.findall(plain):
        words = tuple(word.casefold() for word in _WORD.findall(sentence))
        for start in range(0, len(words), _MAX_WORDS):
            first = max(min(start, len(words) - _MAX_WORDS), 0)  # the last part overlaps
            yield words[first : first + _MAX_WORDS]


def _unescaped(text: str) -> str:
    def letters(escapes: re.Match[str]) -> str:
        return str(json.loads(f'"{escapes[0]}"')).encode(errors="replace").decode()

    return _ESCAPED_LETTERS.sub(letters, text)


@lru_cache(maxsize=16)
def _joined(text: str) -> str:
    """Its words, each between two spaces."""
    return f" {' '.join(_WORD.findall(text)).casefold()} "


def _is_long(words: Words) -> bool:
    return len(words) >= _START_WORDS and sum(map(len, words)) >= _SHORTEST_LONG


def _is_structure(key: str, value: Any) -> bool:
    """A player who typed "user" must not cost a prompt its roles."""
    return key in _DEFINITIONS or (key.lower() in _STRUCTURE and isinstance(value, str))
