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
_SURROGATE = re.compile("[\ud800-\udfff]")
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


def _read_float(written: str) -> float | str:
    return spell_float(float(written))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


# The standard library's parser, since msgspec's refuses the half emoji that real senders write.
JSON_WITH_NAN = json.JSONDecoder(parse_float=_read_float, parse_constant=str)
_JSON = json.JSONDecoder(parse_float=_read_float, parse_constant=_refuse_constant)


def parse_json(text: str | bytes, *, allow_nan: bool = False) -> Any:
    """Parse JSON into values that can always be written again. Raises ValueError."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace").removeprefix("\ufeff")
    elif not text.isascii() and _SURROGATE.search(text):
        text = tidy(text)
    try:
        value = (JSON_WITH_NAN if allow_nan else _JSON).decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    return writable(value, text)


def writable(value: Any, source: str, max_depth: int = MAX_JSON_DEPTH) -> Any:
    """`value`, parsed from `source`, made fit to write. Raises ValueError if it is too deep."""
    if len(source) > 2 * max_depth and source.count("{") + source.count("[") > max_depth:
        level = [value] if type(value) in (dict, list) else []
        for _ in range(max_depth):
            members = (each.values() if type(each) is dict else each for each in level)
            level = [item for items in members for item in items if type(item) in (dict, list)]
            if not level:
                break
        else:
            raise ValueError(_TOO_DEEP)
    return tidy(value) if "\\ud" in source or "\\uD" in source else value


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
