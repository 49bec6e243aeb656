"""The `turns` command that lists all the turns behind a figure of a report."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import asdict, replace

from tryll_protocol.analysis.filters import Filter

_BARE = re.compile(r"[\w./:=+-]+")
_ENDS_SINGLE_QUOTES = re.compile("['\"\u2018-\u201e]")
"""PowerShell takes curly quotes for straight ones, and mangles a `"` in a program's argument."""
_SPECIAL_IN_DOUBLE_QUOTES = re.compile('["$`!\\\\\u201c-\u201e]')


def pinned(filter: Filter, first_at: int, last_at: int) -> Filter:
    """The same turns at any later time, when `--since 2h` or `--last 20` would mean others."""
    if not (filter.since or filter.until or filter.last):
        return filter
    return replace(filter, last=0, since=_local(first_at), until=_local(last_at))


def narrowed(filter: Filter, by: str, key: str) -> Filter | None:
    """To one group of a grouping. None if no filter says that."""
    kind, tag = by[:3], by[4:]
    if kind == "tag":
        return replace(filter, tag=(*filter.tag, f"{tag}={key}"))
    if by == "character":
        return replace(filter, character=key)
    if by == "day":
        since, until = (at if at.startswith(key) else key for at in (filter.since, filter.until))
        return replace(filter, since=since, until=until)
    if by in ("model", "recording", "upstream"):
        return replace(filter, where=(*filter.where, f"{by}={key}"))
    return None


def turns_command(sources: Sequence[str], filter: Filter) -> str:
    """For bash and for PowerShell. Empty if a word cannot be quoted alike for both."""
    words = [_quoted(word) for word in (*sources, *_flags(filter))]
    return " ".join(["tryll-capture turns", *words]) if all(words) else ""


def _flags(filter: Filter) -> Iterator[str]:
    for name, value in asdict(filter).items():
        if value is True:
            yield f"--{name}"
        elif value:
            for each in value if isinstance(value, tuple) else [value]:
                yield from (f"--{name}", str(each))


def _quoted(word: str) -> str:
    if not word.isprintable():
        return ""
    if _BARE.fullmatch(word):
        return word
    if not _ENDS_SINGLE_QUOTES.search(word):
        return f"'{word}'"
    return "" if _SPECIAL_IN_DOUBLE_QUOTES.search(word) else f'"{word}"'


def _local(unix_ms: int) -> str:
    return datetime.fromtimestamp(unix_ms / 1000).isoformat(timespec="milliseconds")
