"""Reading the few values that we need from Unity's and Unreal's files. A missing file has none."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tryll_protocol.text import parse_json

# Unity folds a long value onto further lines, which are indented more and have no key.
_YAML_PAIR = re.compile(r"^([ \t]*)(\w+):(.*(?:\n\1[ \t]+(?!\w+:(?:\s|$))\S.*)*)", re.MULTILINE)
_YAML_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'(?!')""")
_INI_PAIR = re.compile(r'\s*(\w+)\s*=\s*(?:"([^"]*)|([^;]*))')


def read_source(path: Path) -> str:
    """Raises OSError. Only ASCII has meaning here, so a stray byte in a comment is no fault."""
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def json_string(path: Path, *keys: str) -> str:
    """The string at `keys`, if the file has one there."""
    try:
        value: Any = parse_json(_optional_text(path))
        for key in keys:
            value = value[key]
    except (ValueError, LookupError, TypeError):
        return ""
    return value if isinstance(value, str) else ""


def yaml_scalars(path: Path) -> dict[str, str]:
    """The scalars of a Unity asset, whose tags a YAML library would refuse. The first key wins."""
    values: dict[str, str] = {}
    for _, key, folded in _YAML_PAIR.findall(_optional_text(path)):
        values.setdefault(key, _unquote(re.sub(r"\s*\n\s*", " ", folded.strip())))
    return values


def ini_values(path: Path, section: str) -> dict[str, str]:
    """Unreal repeats sections and keys and has `+Key=` lines, which configparser refuses."""
    lines = _optional_text(path).split("\n")
    values = {}
    for index in ini_section(lines, section):
        if pair := _INI_PAIR.match(lines[index]):
            key, quoted, bare = pair.groups()
            values[key] = bare.strip() if quoted is None else quoted.replace("\\\\", "\\")
    return values


def ini_section(lines: Iterable[str], section: str) -> Iterator[int]:
    """The indexes of the lines in every run of that section, its headers included."""
    inside = False
    for index, line in enumerate(lines):
        if line.lstrip().startswith("["):
            inside = line.lstrip().lower().startswith(f"[{section}]".lower())
        if inside:
            yield index


def is_on(switch: str | None) -> bool:
    """Each of the switches that we read is on by default."""
    return (switch or "").lower() not in ("0", "false", "no", "off")


def _optional_text(path: Path) -> str:
    try:
        return read_source(path)
    except OSError:
        return ""


def _unquote(value: str) -> str:
    """A scalar without its quotes or its comment."""
    quoted = _YAML_QUOTED.match(value)
    value = quoted[0] if quoted else re.sub(r"(^|\s+)#.*", "", value)
    if re.fullmatch("'.*'", value):
        return value[1:-1].replace("''", "'")
    if re.fullmatch('".*"', value):
        # YAML's escapes are JSON's, and \xE9 besides.
        as_json = re.sub(r"\\(\\)|\\x", lambda found: found[0] if found[1] else r"\u00", value)
        with suppress(ValueError):
            return str(parse_json(as_json))
    return value
