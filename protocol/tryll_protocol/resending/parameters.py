"""Changes to a request's parameters and tools, or to a Tryll graph, between two sets of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import UNSET

from tryll_protocol.resending.edits import quoted
from tryll_protocol.values import Json, text


class Setting(NamedTuple):
    """`UNSET` stands for a member that is absent."""

    path: tuple[str, ...]
    """Keys, and in a list of named things, such as tools, names."""
    old: Any
    new: Any

    def applied(self, value: Any, depth: int = 0) -> Any:
        """What has another value than `old` there is left alone."""
        if depth == len(self.path):
            return self.new if value == self.old else value
        is_new_table = value is UNSET and self.old is UNSET and depth == 1
        members = {} if is_new_table else _members(value)
        if members is None:
            return value
        key = self.path[depth]
        changed = members | {key: self.applied(members.get(key, UNSET), depth + 1)}
        present = {name: member for name, member in changed.items() if member is not UNSET}
        return list(present.values()) if isinstance(value, list) else present

    def __str__(self) -> str:
        old, new = ("(none)" if value is UNSET else quoted(value) for value in (self.old, self.new))
        return f"{'.'.join(self.path)}: {old} -> {new}"


class VaryingText(NamedTuple):
    """A text that the game fills in, such as a tool's description that lists today's stock."""

    olds: list[str]
    news: list[str]


def settings_changed(
    olds: list[Any], news: list[Any], path: tuple[str, ...] = ()
) -> Iterator[Setting | VaryingText]:
    """Any other value that varies on either side, such as a seed, is a turn's own."""
    is_steady = all(each == side[0] for side in (olds, news) for each in side)
    if is_steady and olds[0] == news[0]:
        return
    was, now = ([each for each in side if each is not UNSET] for side in (olds, news))
    if not (was or is_steady) and len(path) == 1 and isinstance(now[0], dict):
        was = [{}]  # such as Ollama's `options`, new and with a seed in it
    old_tables, new_tables = _tables(was), _tables(now)
    if old_tables and new_tables and not (is_steady and _is_reordered(was[0], now[0])):
        for key in dict.fromkeys(key for table in old_tables + new_tables for key in table):
            members = (
                [table.get(key, UNSET) for table in side] for side in (old_tables, new_tables)
            )
            yield from settings_changed(next(members), next(members), (*path, key))
    elif is_steady:
        yield Setting(path, olds[0], news[0])
    elif was and now and path[-1] == "description" and all(type(x) is str for x in was + now):
        yield VaryingText(was, now)


def _tables(values: list[Any]) -> list[Json]:
    """Nothing, unless each has members."""
    tables = [table for table in map(_members, values) if table is not None]
    return tables if len(tables) == len(values) else []


def _members(value: Any) -> Json | None:
    if not isinstance(value, list):
        return value if isinstance(value, dict) else None
    named = {_name(item): item for item in value}
    return named if len(named) == len(value) and "" not in named else None


def _name(item: Any) -> str:
    """A tool that the server runs has only a type, and Gemini's tools have only one key."""
    only_key = next(iter(item)) if isinstance(item, dict) and len(item) == 1 else ""
    return text(item, "name") or text(item, "function", "name") or text(item, "type") or only_key


def _is_reordered(old: Any, new: Any) -> bool:
    """Whether removing members and appending others cannot make the one into the other."""
    if not (isinstance(old, list) and isinstance(new, list)):
        return type(old) is not type(new)
    was, now = list(map(_name, old)), list(map(_name, new))
    staying = [name for name in was if name in now]
    return now[: len(staying)] != staying
