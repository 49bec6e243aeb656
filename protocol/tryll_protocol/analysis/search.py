"""The one search: every word somewhere in a turn, in any order, however it was typed.

The exported page does the same in JavaScript, and one table of cases tests both.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from tryll_protocol.analysis.summary import Summary, call_texts
from tryll_protocol.analysis.typography import fold, fold_letters, locate, one_space, readings
from tryll_protocol.text import parse_json
from tryll_protocol.turns.turn import Turn

Texts = Iterable[tuple[str, str]]
"""Each with the name of the place where it stands."""

_WORD = re.compile(r'"([^"]+)"|(\S+)')
_BEFORE, _AFTER = 40, 120


class Match(Struct):
    where: str
    excerpt: str


class Search:
    def __init__(self, query: str) -> None:
        self.words = [phrase or word for phrase, word in _WORD.findall(fold(query))]
        """Folded. What stood in double quotes is one word."""
        self._pieces = " ".join(self.words).split()

    def is_in(self, texts: Texts) -> bool:
        whole = "\0".join([text for _, text in texts])
        letters = fold_letters("\0".join(readings(whole)))
        for piece in self._pieces:  # this rejects most turns, and folding their spaces is slow
            if piece not in letters:
                return False
        folded = one_space(letters)
        return all(word in folded for word in self.words)

    def find(self, texts: Texts) -> Match | None:
        """If the texts have every word between them, the first text that has one."""
        texts = list(texts)
        if not self.is_in(texts):
            return None
        for where, text in texts:
            if spans := self.spans(text):
                start, end = max(spans[0][0] - _BEFORE, 0), spans[0][1] + _AFTER
                before, after = "…" if start else "", "…" if end < len(text) else ""
                return Match(where, f"{before}{text[start:end]}{after}")
        return None

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where each word first stands in `text`, from left to right."""
        return sorted(filter(None, (locate(text, word) for word in self.words)))


def turn_texts(turn: Turn, prompts: bool = False) -> Iterator[tuple[str, str]]:
    """What was said and done. `prompts` adds what the models were given and what they wrote."""
    yield from _dialogue(turn, [*(call.name for call in turn.tool_calls), *call_texts(turn)])
    if not prompts:
        return
    for node in turn.nodes:
        yield from ((f"{node.name}: {each.role}", each.content) for each in node.prompt)
        yield f"{node.name}: reasoning", node.reasoning
        yield f"{node.name}: output", node.text
        for hit in node.retrieval.hits if node.retrieval else ():
            yield f"{node.name}: {hit.id}", hit.text
    yield from texts_in(turn.variables, "variables")
    yield from texts_in(turn.diagnostics, "diagnostics")


def summary_texts(summary: Summary) -> list[tuple[str, str]]:
    """The same as `turn_texts` without prompts, if the summary has its `call_texts`."""
    return _dialogue(summary, summary.called + (summary.call_texts or []))


def texts_in(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Every string of a JSON value, by its path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from texts_in(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from texts_in(item, f"{path}[{index}]")
    elif isinstance(value, str):
        yield path, value
        if value.startswith("{") and "\\" in value:  # JSON within JSON hides letters in escapes
            with suppress(ValueError):
                yield from texts_in(parse_json(value), path)


def _dialogue(turn: Turn | Summary, calls: list[str]) -> list[tuple[str, str]]:
    texts = [("input", turn.input or ""), ("answer", turn.answer), ("note", turn.note)]
    for line in turn.lines or ():  # an answer in JSON may hide their letters in escapes
        texts.append(("answer", line.text))
    for error in turn.errors:
        texts.append(("error", str(error)))
    for text in calls:
        texts += texts_in(text, "tool call")
    return texts
