"""Edits to the texts of a request or of a Tryll graph. An edit is text, and never a pattern."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from tryll_protocol.errors import Refusal
from tryll_protocol.values import items, table

EDGE = "\0"
"""In an edit's context, the start or the end of a text."""

_NOT_TEXT = re.compile(
    r"(^|_)(role|type|name|id|key|model|url|uri|signature|format|status|node|exit|route|choice"
    r"|effort|verbosity|tier|mode|alive|category|threshold|encrypted_content|grammar)$"
    r"|[a-z](Type|Id|Names?|Uri|Signature|Level)$"
)
"""Keys whose strings are for the server, not for the model."""
_SCHEMA_KEY = re.compile(r"parameters|format|.*[sS]chema")
_SCHEMA_WORDS = frozenset({"type", "properties", "anyOf", "oneOf", "$ref"})
_GEMINI_TYPE = re.compile(rb'"type":"[A-Z]+"')
_MAX_QUOTED = 200


class Edit(Struct, frozen=True):
    old: str
    new: str
    before: str = ""
    """What must stand before `old`, as `after` must behind it."""
    after: str = ""


class Editor:
    """It makes all its edits at once, so that none edits what another wrote."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits = edits
        self.hits: Counter[Edit] = Counter()

    def edited(self, value: Any) -> Any:
        """A JSON value. Raises Refusal if that would break a schema in it."""
        return _with_texts(value, self._text) if self._edits else value

    def _text(self, text: str) -> str:
        framed = f"{EDGE}{text}{EDGE}"
        places = [(start, edit) for edit in self._edits for start in _starts(edit, framed)]
        pieces, done = [], len(EDGE)
        for start, edit in sorted(places, key=lambda place: (place[0], -len(place[1].old))):
            if start >= done:
                pieces += [framed[done:start], edit.new]
                done = start + len(edit.old)
                self.hits[edit] += 1
        return "".join([*pieces, framed[done : -len(EDGE)]])


def texts_in(value: Any) -> list[str]:
    """All that an edit could change in a JSON value."""
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    _with_texts(value, note)
    return found


def nearest_text(wanted: str, texts: Iterable[str]) -> str:
    """The run of whole words that is most like `wanted`."""
    from rapidfuzz import fuzz

    best, best_score = "", 0.0
    for text in dict.fromkeys(texts):
        place = fuzz.partial_ratio_alignment(wanted, text, processor=None)
        if place is None:
            continue
        start, end = place.dest_start, place.dest_end
        score = fuzz.ratio(wanted.casefold(), text[start:end].casefold())
        if score > best_score:
            lead = re.search(r"\w{0,20}\Z", text[max(start - 20, 0) : start + 1])
            tail = re.match(r"\w{0,20}", text[end - 1 :])
            assert lead and tail  # noqa: PT018 (both match nothing too)
            start, end = start - max(len(lead[0]) - 1, 0), end + max(len(tail[0]) - 1, 0)
            best, best_score = text[start:end].strip(), score
    return best


def quoted(value: Any) -> str:
    """As JSON, which shows white space, and without the middle of a long one."""
    written, half = msgspec.json.encode(value).decode(), _MAX_QUOTED // 2
    return written if len(written) <= _MAX_QUOTED else f"{written[:half]} ... {written[-half:]}"


def _starts(edit: Edit, text: str) -> Iterator[int]:
    sought = edit.before + edit.old + edit.after
    found = text.find(sought)
    while found >= 0:
        yield found + len(edit.before)
        found = text.find(sought, found + 1)


def _with_texts(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    if isinstance(value, list):
        return [_with_texts(item, change, key) for item in value]
    if isinstance(value, dict):
        if _SCHEMA_KEY.fullmatch(key) and not _SCHEMA_WORDS.isdisjoint(value):
            is_wrapper = "schema" in value and "properties" not in value  # as in OpenAI's `format`
            if not is_wrapper:
                return _edited_schema(value, change)
        return {name: _with_texts(item, change, name) for name, item in value.items()}
    if not isinstance(value, str) or _NOT_TEXT.search(key):
        return value
    if key == "arguments":  # JSON inside a string, which a quotation mark would break
        with suppress(msgspec.DecodeError):
            arguments = msgspec.json.decode(value)
            edited = _with_strings(arguments, change)
            return value if edited == arguments else msgspec.json.encode(edited).decode()
    return change(value)


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_with_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {name: _with_strings(item, change) for name, item in value.items()}
    return change(value) if isinstance(value, str) else value


def _edited_schema(schema: Any, change: Callable[[str], str]) -> Any:
    edited = _with_strings(schema, change)
    if edited != schema:
        had, has = (_faults(msgspec.json.encode(each)) for each in (schema, edited))
        for place in has.keys() - had.keys():
            raise Refusal(
                f"the edit would make a tool's schema invalid: {has[place]};"
                " give more of the sentence that is to change"
            )
    return edited


@lru_cache(maxsize=256)
def _faults(written: bytes) -> dict[object, str]:
    """By their place in the schema."""
    from jsonschema import Draft202012Validator as Validator

    schema = msgspec.json.decode(_GEMINI_TYPE.sub(lambda found: found[0].lower(), written))
    meta = Validator(Validator.META_SCHEMA, format_checker=Validator.FORMAT_CHECKER)
    faults: dict[object, str] = {e.json_path: e.message for e in meta.iter_errors(schema)}
    return faults | {fault: fault for fault in _dangling_names(schema, schema)}


def _dangling_names(part: Any, whole: Any) -> Iterator[str]:
    """An edit changes values and no keys, so it can part a name from what it names."""
    if isinstance(part, list):
        for item in part:
            yield from _dangling_names(item, whole)
    elif isinstance(part, dict):
        for name in map(str, items(part, "required")):
            if name not in table(part, "properties"):
                yield f"{name!r} is required, and is no property"
        reference = part.get("$ref")
        if isinstance(reference, str) and not table(whole, *reference.split("/")[1:]):
            yield f"{reference!r} refers to nothing"
        yield from _dangling_names(list(part.values()), whole)
