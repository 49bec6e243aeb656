"""Finding words in any text of some events. static/search.js does it for an exported page."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from tryll_capture.page.shapes import Match
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.search import contains
from tryll_protocol.text import parse_json

_PROMPTS = ("debug_info.nodes", "debug_info.interaction")
_BEFORE, _AFTER = 40, 120


def find(events: Iterable[Event], words: str, *, prompts: bool = True) -> Match | None:
    """The first text that has `words`. Merge the events first, or a token may end in a word."""
    escaped = msgspec.json.encode(words).decode()[1:-1]
    for event in events:
        whole = msgspec.json.encode(event.payload).decode()
        if "\\\\" not in whole and not contains(whole, escaped):
            continue  # ten times quicker than the walk, and nearly always the answer
        for path, text in _texts(event.payload, "", () if prompts else _PROMPTS):
            if contains(text, words):
                return Match(f"{event.type}.{path}", _excerpt(text, words))
    return None


def _texts(value: Any, path: str, skipped: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if (inner := f"{path}.{key}" if path else key) not in skipped:
                yield from _texts(item, inner, skipped)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, f"{path}[{index}]", skipped)
    elif isinstance(value, str):
        yield path, value
        if value.startswith("{") and "\\" in value:  # a tool's arguments, with escapes
            with suppress(ValueError):
                yield from _texts(parse_json(value), path, skipped)


def _excerpt(text: str, words: str) -> str:
    text, words = (unicodedata.normalize("NFC", each) for each in (text, words))
    hit = re.search(re.escape(words), text, re.IGNORECASE)
    start, end = (max(hit.start() - _BEFORE, 0), hit.end() + _AFTER) if hit else (0, _AFTER)
    return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"
