"""What flatc's C++ and C# have in common: braces, namespaces and numbers."""

import math
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.schema.declarations import Enum, Union, Unreadable
from tryll_protocol.tryll.schema.model import SCALARS, Table

_COMMENT = r"//[^\n]*|/\*.*?\*/"
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_NOT_CODE = re.compile(rf"{_COMMENT}|{_STRING}|#[^\n]*", re.DOTALL)
_COMMENT_OR_STRING = re.compile(rf"({_STRING})|{_COMMENT}", re.DOTALL)
_BRACE = re.compile("[{}]")
_NAMESPACE = re.compile(r"namespace ([\w.:@]+)")
_INTEGER = re.compile(r"([-+]?)(0[xX][0-9a-fA-F]+|\d+)[uUlL]*")
# C++ has no literal for the lowest integer, so flatc writes `(-2147483647 - 1)`.
_LOWEST = re.compile(r"\((-\d+)L* ?- ?1L*\)")


class CodeBlock(NamedTuple):
    """Braces directly inside a namespace. Each run of white space is one space."""

    scope: tuple[str, ...]
    head: str
    body: str

    def full_name(self, name: str) -> str:
        return ".".join((*self.scope, name))


def blocks(file: str, text: str) -> Iterator[CodeBlock]:
    code = " ".join(_NOT_CODE.sub(" ", text).split())
    scopes: list[tuple[str, ...]] = [()]
    depth, start, head = 0, 0, ""
    for brace in _BRACE.finditer(code):
        if depth:
            depth += 1 if brace[0] == "{" else -1
            if depth:
                continue
            yield CodeBlock(scopes[-1], head, code[start : brace.start()])
        elif brace[0] == "{":
            head = code[start : brace.start()].rpartition(";")[2].strip()
            if namespace := _NAMESPACE.fullmatch(head):
                scopes.append((*scopes[-1], *re.findall(r"\w+", namespace[1])))
            else:
                depth = 1
        elif len(scopes) > 1:
            scopes.pop()
        else:
            raise FormatError(f"{file}: a brace closes that never opened; reinstall the plugin")
        start = brace.end()
    if depth or len(scopes) > 1:
        inside = head[:80] if depth else f"namespace {'.'.join(scopes[-1])}"
        raise FormatError(f"{file}: it ends inside `{inside}`; reinstall the plugin")


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", text)


def attempt(read: Callable[[], Table | Enum | Union]) -> Table | Enum | Union | Unreadable:
    try:
        return read()
    except FormatError as error:
        return Unreadable(str(error))


def slot_at(offset: str, name: str) -> int:
    slot, odd = divmod(int(offset) - 4, 2)
    if odd or not 0 <= slot < 2**15:
        raise FormatError(f"{name} has the impossible vtable offset {offset}")
    return slot


def number(literal: str, kind: str, name: str) -> int | float:
    """The value of a literal of a scalar `kind`. `name` is whose it is."""
    try:
        value = _real(literal) if kind in ("f32", "f64") else integer(literal)
        struct.pack(f"<{SCALARS[kind]}", value)
    except (ValueError, OverflowError, struct.error):
        raise FormatError(f"cannot read `{literal[:60]}` as the {kind} value of {name}") from None
    return value


def integer(literal: str) -> int:
    """Raises ValueError."""
    if literal in ("false", "true"):
        return int(literal == "true")
    if lowest := _LOWEST.fullmatch(literal):
        return int(lowest[1]) - 1
    if not (found := _INTEGER.fullmatch(literal)):
        raise ValueError(literal)
    return int(found[1] + found[2], 16 if "x" in found[2].lower() else 10)


def _real(literal: str) -> float:
    word = literal.lower()
    if word.endswith(("nan", "nan()")):
        return math.nan
    if word.endswith(("infinity", "infinity()")):
        return -math.inf if word.startswith("-") or "negative" in word else math.inf
    digits = word.removesuffix("f")
    return float.fromhex(digits) if "0x" in word else float(digits)
