"""Reading JSON that promises nothing: a missing or ill-typed value reads as empty."""

import math
from typing import Any

Json = dict[str, Any]

MAX_COUNT = 2**32 - 1
MAX_MS = 1e15


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any, *path: str) -> str:
    found = at(value, *path)
    return found if isinstance(found, str) else ""


def table(value: Any, *path: str) -> dict[str, Any]:
    found = at(value, *path)
    return found if isinstance(found, dict) else {}


def items(value: Any, *path: str) -> list[Any]:
    found = at(value, *path)
    return found if isinstance(found, list) else []


def tables(value: Any, *path: str) -> list[dict[str, Any]]:
    return [item for item in items(value, *path) if isinstance(item, dict)]


def is_plain_message(value: Json) -> bool:
    """A role and a text, and no more. A history has hundreds, so readers take these a short way."""
    return len(value) == 2 and type(value.get("content")) is type(value.get("role")) is str


def number(value: Any, *path: str) -> float | None:
    """A finite number. Node events and components spell theirs as strings."""
    found = at(value, *path)
    if found is None or isinstance(found, bool | dict | list):
        return None
    try:
        parsed = float(found)
    except (ValueError, OverflowError):
        return None
    return parsed if math.isfinite(parsed) else None


def count(value: Any, *path: str) -> int | None:
    found = number(value, *path)
    return None if found is None or found < 0 else min(int(found), MAX_COUNT)


def span(milliseconds: float | None) -> float:
    """A length of time that every format can hold, to the microsecond."""
    return round(min(max(milliseconds or 0.0, 0.0), MAX_MS), 3)


def pairs(node_event: dict[str, Any]) -> dict[str, str]:
    return {text(pair, "key"): text(pair, "value") for pair in tables(node_event, "kv_pairs")}
