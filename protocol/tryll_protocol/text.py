"""Text as it arrives from other programs: any ordinary encoding, and JSON at its edges."""

import json
import math
import re
from typing import Any

import msgspec

from tryll_protocol.errors import FormatError

MAX_JSON_DEPTH = 100

# C0 and C1 controls but tab and newline, and the marks that end or reorder a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Those of them that JSON may hold raw, in UTF-8.
_RAW_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")
_MAY_NEED_MENDING = re.compile(r"\\u[dD]|NaN|Infinity|[eE]\+?\d{3}|(?<!\d)\d{200}")
_TOKEN = re.compile(
    r'(?s)"(?:[^"\\]++|\\.)*+"?|(?P<constant>NaN|-?Infinity)|-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?'
)
_ESCAPE = re.compile(r"(?is)\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f][\da-f]{2})|\\.")
_CONTAINERS = frozenset({dict, list})
_decode = msgspec.json.Decoder().decode
_TOO_DEEP = f"JSON is nested more than {MAX_JSON_DEPTH} deep"


def decode_text(data: bytes, name: str) -> str:
    """A whole text file, with LF line ends."""
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FormatError(f"{name}: line {line} is not UTF-8 or UTF-16; save it as UTF-8") from None


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a terminal cannot obey them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """Like `printable`, and on one line."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spell_float(value: float) -> float | str:
    """JSON has no NaN or infinity, so the log spells them."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def printable_json(data: bytes) -> bytes:
    """The same JSON, with the characters escaped that a terminal or a line splitter would obey."""
    if data.isascii() and b"\x7f" not in data:
        return data
    return _RAW_IN_JSON.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), data)


def json_line(value: Any) -> bytes:
    """One line of JSON Lines, with its end."""
    return printable_json(msgspec.json.encode(value)) + b"\n"


def parse_json(text: str | bytes, *, allow_nan: bool = False) -> Any:
    """Parse JSON into values that can always be written again. Raises ValueError."""
    try:
        try:
            value = _decode(text)
        except ValueError:
            value = _decode(_standard(text, allow_nan))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if len(text) > 2 * MAX_JSON_DEPTH and _openers(text) > MAX_JSON_DEPTH:
        check_depth(value)
    return value


def _standard(text: str | bytes, allow_nan: bool) -> str:
    """Without what real senders write and JSON forbids: a BOM, half an emoji, NaN and 1e999."""

    def mend(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith('"'):
            return _ESCAPE.sub(lambda escape: r"\ufffd" if escape["half"] else escape[0], token)
        if match["constant"] and not allow_nan:
            raise ValueError(f"{token} is not JSON")
        spelled = spell_float(float(token)) if token.strip("-0123456789") else None
        return f'"{spelled}"' if isinstance(spelled, str) else token

    whole = text.decode("utf-8-sig", "replace") if isinstance(text, bytes) else tidy(text)
    return _TOKEN.sub(mend, whole) if _MAY_NEED_MENDING.search(whole) else whole


def check_depth(value: Any, limit: int = MAX_JSON_DEPTH) -> None:
    """Raises ValueError if `value` is nested deeper."""
    level = [value] if type(value) in _CONTAINERS else []
    for _ in range(limit):
        members = [each.values() if type(each) is dict else each for each in level]
        level = [item for items in members for item in items if type(item) in _CONTAINERS]
        if not level:
            return
    raise ValueError(_TOO_DEEP)


def _openers(text: str | bytes) -> int:
    if isinstance(text, bytes):
        return text.count(b"{") + text.count(b"[")
    return text.count("{") + text.count("[")


def tidy(value: Any) -> Any:
    """`value` without lone surrogates or bare NaN."""
    if isinstance(value, str):
        if value.isascii():
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, float):
        return spell_float(value)
    if isinstance(value, list):
        return [tidy(item) for item in value]
    if isinstance(value, dict):
        return {tidy(key): tidy(item) for key, item in value.items()}
    return value
