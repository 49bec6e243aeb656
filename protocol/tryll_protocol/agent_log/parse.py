"""Reading a document back, ours or a plugin's, a part at a time."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tryll_protocol.agent_log.model import (
    FORMAT,
    FORMAT_VERSION,
    AgentRow,
    Event,
    Header,
    TurnRow,
    default_label,
    parse_utc,
)
from tryll_protocol.agent_log.plugin_log import Part, mended
from tryll_protocol.agent_log.scanner import Scanner
from tryll_protocol.errors import FormatError
from tryll_protocol.text import one_line
from tryll_protocol.tryll.wire.message import MAX_ID

__all__ = ["Part", "read_as_written", "read_log"]

MAX_PREAMBLE = 1024 * 1024
"""In bytes. A file that has shown neither its format nor a row by then is not read further."""

_Part = TypeVar("_Part", bound=Part)

_ARRAYS: dict[str, type[AgentRow | Event | TurnRow]] = {
    "agents": AgentRow,
    "events": Event,
    "turns": TurnRow,
}
_HEADER_KEYS = Header.__struct_fields__
_CAPTURE_DEFAULTS = {
    "history_discarded_by_reload": False,
    "retention": {},
    "evicted": {},
    "coalesced": True,
}

_MAX_COUNT = 2**63 - 1
_MAX_MS = 253_402_300_799_999
"""The end of the year 9999."""
_TURN_EPOCH = re.compile(r"([0-9]{1,18}):")


def read_log(chunks: Iterable[bytes], name: str) -> Iterator[Part]:
    """The parts, with exactly one Header, and a plugin's ways mended. Raises only FormatError.

    Whatever is yielded is well typed and in range, and events rise by `seq`. A fault can come
    after any number of good parts.
    """
    return mended(part for part, _ in read_as_written(chunks, name))


def read_as_written(chunks: Iterable[bytes], name: str) -> Iterator[tuple[Part, dict[str, Any]]]:
    """Each part as it stands in the file, with the object that it was made from."""
    is_log = False

    def until_foreign() -> Iterator[bytes]:
        size = 0
        for chunk in chunks:
            if size > MAX_PREAMBLE and not is_log:
                raise _foreign(name)
            size += len(chunk)
            yield chunk

    scanner = Scanner(until_foreign(), name)
    if not scanner.peek():
        raise FormatError(f"{name} is empty; export it again")
    if scanner.peek() != "{":
        raise _foreign(name)
    root: dict[str, Any] = {}
    for key in scanner.object_keys():
        if key in root:
            raise scanner.damaged(f'"{key}" appears twice')
        if key in _ARRAYS and scanner.peek() == "[":
            root[key] = None
            for row in _rows(scanner, key):
                is_log = True
                yield row
        elif key in _HEADER_KEYS:
            root[key] = scanner.value()
            _recognise(root, name)
            is_log = is_log or key == "format"
            if all(key in root for key in _HEADER_KEYS):
                yield _convert(root, Header, "", scanner), root
        else:
            scanner.skip()
    if "format" not in root:
        raise _foreign(name)
    for key in (*_HEADER_KEYS, *_ARRAYS):
        if key not in root:
            what = f'"{key}" array' if key in _ARRAYS else f'"{key}"'
            raise FormatError(f"{name} has no {what}; export it again")
    if scanner.peek():
        raise scanner.damaged("more text follows the end of the document")


def _foreign(name: str) -> FormatError:
    return FormatError(
        f"{name} is not a {FORMAT} file; give one from `tryll-capture export` or from the"
        " editor's Agent Log window"
    )


def _recognise(root: dict[str, Any], name: str) -> None:
    if root.get("format", FORMAT) != FORMAT:
        raise _foreign(name)
    version = root.get("format_version")
    if "format" in root and type(version) is int and version > FORMAT_VERSION:
        raise FormatError(
            f"{name} is format_version {version} and this version reads up to {FORMAT_VERSION};"
            " upgrade tryll-capture"
        )


def _rows(scanner: Scanner, key: str) -> Iterator[tuple[Part, dict[str, Any]]]:
    seq = 0
    for index, written in enumerate(scanner.items()):
        row = _convert(written, _ARRAYS[key], f"{key}[{index}]", scanner)
        if isinstance(row, Event):
            if row.seq <= seq:
                raise scanner.damaged(
                    f"events[{index}].seq is {row.seq} after {seq}, and must be unique and rising"
                )
            seq = row.seq
            if not row.epoch and (found := _TURN_EPOCH.match(row.turn)):
                row.epoch = int(found[1])
        elif isinstance(row, AgentRow):
            row.label = row.label or default_label(row.agent_id)
        yield row, written


def _convert(written: Any, kind: type[_Part], place: str, scanner: Scanner) -> _Part:
    try:
        part = msgspec.convert(_filled(written, kind), kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        where = f"{place}{path.rstrip('`')}".lstrip(".")
        raise scanner.damaged(f"{where}: {one_line(cause[:200])}".lstrip(": ")) from None
    if fault := next(_out_of_range(part), ""):
        raise scanner.damaged(f"{place}.{fault}".lstrip("."))
    return part


def _filled(written: Any, kind: type) -> Any:
    """A null is as good as a key left out, and some keys that we always write are optional."""
    if not isinstance(written, dict):
        return written
    given = _without_nulls(written)
    if kind is TurnRow:
        return {"agent_id": 0, "duration_ms": 0} | given
    if kind is Header:
        given = {k: _without_nulls(v) if isinstance(v, dict) else v for k, v in given.items()}
        if isinstance(given.get("capture"), dict):
            given["capture"] = _CAPTURE_DEFAULTS | given["capture"]
    return given


def _without_nulls(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value is not None}


def _out_of_range(part: Struct) -> Iterator[str]:
    for key in part.__struct_fields__:
        value = getattr(part, key)
        if type(value) is int:
            lowest = int(key in ("seq", "format_version"))
            highest = MAX_ID if key.endswith("_id") else _MAX_COUNT
            if not lowest <= value <= highest:
                yield f"{key} is outside {lowest} to {highest}"
        elif type(value) is str:
            if (key in ("utc", "exported_at") or (value and key.endswith("_utc"))) and (
                not _is_time(value)
            ):
                yield f"{key} is not a time like 2026-01-02T03:04:05.678Z"
        elif type(value) is float:
            # A turn's durations are the server's word, and are never added to a date.
            if key.startswith("t_") and abs(value) > _MAX_MS:
                yield f"{key} is longer than any recording"
        elif isinstance(value, Struct | list):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, Struct):
                    yield from (f"{key}.{fault}" for fault in _out_of_range(child))


def _is_time(text: str) -> bool:
    try:
        return 0 <= parse_utc(text) <= _MAX_MS
    except (ValueError, OverflowError):
        return False
