"""A decoded message, and the few conventions that both of its wire forms share."""

import struct
from typing import Any

import msgspec
from msgspec import Struct

from tryll_protocol.text import spell_float
from tryll_protocol.tryll.schema.model import Direction

Payload = dict[str, Any]

UNDECODED = "undecoded"
"""The key that is true in a table of which we know only part of the layout."""

INFERENCE_FAILED = 4001
"""The one error that a TurnComplete still follows."""

MAX_DEPTH = 64
MAX_ID = 2**64 - 1

_F32 = struct.Struct("<f")


class Message(Struct, gc=False):
    type: str
    dir: Direction
    payload: Payload
    had_media: bool = False
    """Its bytes hold media that its payload has only the size of, so they must not be stored."""

    def id(self, name: str) -> int:
        """The id of that name, or 0. A game's own type may hold anything under it."""
        value = self.payload.get(name, 0)
        if type(value) is not int:
            value = whole_number(value)
        return value if value is not None and 0 <= value <= MAX_ID else 0


def whole_number(value: object) -> int | None:
    """Godot writes every number as a float, and JavaScript sends 64 bits as a string of digits."""
    if type(value) is int:
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    if isinstance(value, str) and len(value) < 22 and value.removeprefix("-").isdecimal():
        return int(value)
    return None


def encode_text(name: str, payload: Payload) -> bytes:
    """The JSON form. `bytes` values become base64."""
    return msgspec.json.encode({"type": name, "payload": payload})


def omitted(count: int, size: int) -> Payload:
    """What stands for a bulk vector."""
    return {"omitted": True, "count": count, "bytes": size}


def is_omitted(value: object) -> bool:
    return (
        isinstance(value, dict)
        and value.get("omitted") is True
        and all(type(value.get(key)) is int and value[key] >= 0 for key in ("count", "bytes"))
    )


def spell_f32(value: float) -> float | str:
    """The shortest decimal that is the same 32-bit float: 0.1, not 0.10000000149011612."""
    try:
        exact = _F32.pack(value)
        for digits in range(6, 10):
            short = float(f"{value:.{digits}g}")
            if _F32.pack(short) == exact:
                return spell_float(short)
    except OverflowError:
        pass
    return spell_float(value)
