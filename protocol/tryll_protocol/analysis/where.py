"""`--where FIELD OP VALUE`: one condition on a turn.

A field has any number of values: none if it was not recorded, several for `tool` or a set
variable. A condition holds if it holds for one of them, and `!=` and `!~` if `=` and `~` do not.
"""

import difflib
import math
import operator
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from tryll_protocol.analysis.summary import Summary
from tryll_protocol.analysis.typography import fold
from tryll_protocol.errors import TryllError

_Read = Callable[[Summary], Any]

_FIGURES = """duration_ms ttft_ms paused_ms first_audio_ms prompt_tokens cached_tokens
    output_tokens tokens_per_s cache_reuse score queue_ms load_ms prefill_ms generation_ms
    cost_usd"""
_WORDS = """status model character label recording input answer note finish_reason kind
    conversation upstream"""

NUMBERS: dict[str, _Read] = {
    **{name: operator.attrgetter(name) for name in _FIGURES.split()},
    "errors": lambda turn: len(turn.errors),
    "calls": lambda turn: len(turn.called),
    "hits": lambda turn: [len(lookup.hits) for lookup in turn.lookups],
    "distance": lambda turn: [lookup.distance for lookup in turn.lookups],
}
TEXTS: dict[str, _Read] = {
    **{name: operator.attrgetter(name) for name in _WORDS.split()},
    "said": lambda turn: [line.text for line in turn.said],
    "speaker": lambda turn: [line.speaker for line in turn.said],
    "tool": lambda turn: turn.called,
    "node": lambda turn: turn.route,
    "finding": lambda turn: [finding.kind for finding in turn.findings],
    "error": lambda turn: [str(error) for error in turn.errors],
    "hit": lambda turn: [hit for lookup in turn.lookups for hit in lookup.hits],
    "source": lambda turn: [lookup.source for lookup in turn.lookups],
}
FIELDS = [*NUMBERS, *TEXTS, "var.NAME", "tag.NAME"]

_LOWER_IS_WORSE = ("tokens_per_s", "cache_reuse", "cached_tokens", "score", "hits")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"([^=!<>~]+)(==|!=|!~|<=|>=|=|<|>|~)(.*)")
_fold_name = lru_cache(maxsize=1024)(fold)


class Condition:
    def __init__(self, expression: str) -> None:
        """Raises TryllError."""
        parts = _CONDITION.fullmatch(fold(expression))
        if not parts:
            raise TryllError(
                f'--where {expression!r} is not FIELD OP VALUE; write "ttft_ms>500" or'
                ' "var.mood=angry", in quotes, since a shell takes > and < for itself'
            )
        self.field = parts[1].strip()
        self._negated = parts[2].startswith("!")
        self._operator = parts[2].lstrip("!").replace("==", "=")
        self._text = _unquoted(parts[3].strip())
        self._number = _number(self._text)
        if complaint := self._complaint():
            raise TryllError(f"--where {expression!r}: {complaint}")

    @property
    def is_on_variable(self) -> bool:
        return self.field.startswith("var.")

    def holds(self, turn: Summary) -> bool:
        return any(map(self._holds_for, values_of(turn, self.field))) != self._negated

    def _holds_for(self, value: Any) -> bool:
        if isinstance(value, bool):
            value = str(value)
        elif isinstance(value, float) and math.isclose(value, self._number, rel_tol=1e-7):
            value = self._number  # a game's floats have 32 bits, so its 0.1 is not ours
        if self._operator in _ORDERS:
            return bool(_ORDERS[self._operator](_number(value), self._number))
        if self._operator == "~":
            return self._text in fold(str(value))
        if isinstance(value, int | float):
            return _number(value) == self._number
        return fold(str(value)).strip() == self._text

    def _complaint(self) -> str:
        kind, _, name = self.field.partition(".")
        if not (self.field in NUMBERS or self.field in TEXTS or (kind in ("var", "tag") and name)):
            close = difflib.get_close_matches(self.field, FIELDS, 1)
            hint = f" (did you mean {close[0]}?)" if close else ""
            return f"there is no field {self.field!r}{hint}; the fields are {', '.join(FIELDS)}"
        if self.field in TEXTS and self._operator in _ORDERS:
            return f"{self.field} is text; use =, !=, ~ (contains) or !~"
        if self.field in NUMBERS and self._operator == "~":
            return f"{self.field} is a number; use =, !=, <, <=, > or >="
        if (self.field in NUMBERS or self._operator in _ORDERS) and math.isnan(self._number):
            return f"{self._text!r} is not a number; write it like 500 or 0.75, with no unit"
        return ""


def values_of(turn: Summary, field: str) -> list[Any]:
    """`field` is folded."""
    read = NUMBERS.get(field) or TEXTS.get(field)
    if read:
        found = read(turn)
    else:
        kind, _, name = field.partition(".")
        named = turn.tags if kind == "tag" else turn.variables or {}
        found = next((value for key, value in named.items() if _fold_name(key) == name), None)
    return [value for value in (found if isinstance(found, list) else [found]) if value is not None]


def sort_field(written: str) -> str:
    """The field that `--sort` names, with or without its unit. Raises TryllError."""
    stem = fold(written).strip()
    for field in (stem, f"{stem}_ms", f"{stem}_usd"):
        if field in NUMBERS:
            return field
    raise TryllError(f"cannot sort by {written!r}; use {', '.join(NUMBERS)}")


def worst_first(turns: Iterable[Summary], field: str) -> list[Summary]:
    """The slowest, dearest or lowest first. Those with no value come last."""
    sign = 1 if field in _LOWER_IS_WORSE else -1

    def rank(turn: Summary) -> float:
        return min((sign * float(value) for value in values_of(turn, field)), default=math.inf)

    return sorted(turns, key=rank)


def tag_value(tags: dict[str, str], key: str) -> str:
    """`key` is folded. Empty if there is no such tag."""
    return next((value for name, value in tags.items() if _fold_name(name) == key), "")


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _number(value: Any) -> float:
    """NaN for what is none, since no comparison with that holds."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
