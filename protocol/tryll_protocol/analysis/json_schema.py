"""Whether a tool call's arguments fit its JSON Schema.

It knows the keywords that tools use, and passes whatever it does not know. It runs no `pattern`
and follows no `$ref` out of the schema, since both came over the wire.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from tryll_protocol.values import at, items, number, table, text

_MAX_STEPS = 10_000
_MAX_DEPTH = 64
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def first_violation(arguments: Any, schema: dict[str, Any]) -> str:
    """As a phrase, or nothing."""
    return next(_Checker(schema).check(arguments, schema, "", 0), "")


class _Checker:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._steps = 0

    def check(self, value: Any, schema: Any, path: str, depth: int) -> Iterator[str]:
        self._steps += 1
        if not isinstance(schema, dict) or self._steps > _MAX_STEPS or depth > _MAX_DEPTH:
            return
        if value is None and schema.get("nullable") is True:
            return
        it = f"{path or 'the whole'} is {_shown(value)}"
        kinds = items(schema, "type") or [schema.get("type")]
        if not any(_is_of(value, kind) for kind in kinds):
            yield f"{it}, not of type {' or '.join(map(str, kinds))}"
        allowed = [schema["const"]] if "const" in schema else items(schema, "enum")
        if allowed and value not in allowed:
            yield f"{it}, not one of {', '.join(map(_shown, allowed[:8]))}"
        yield from (f"{it}, {excess}" for excess in _out_of_bounds(value, schema))
        wholes = list(items(schema, "allOf"))
        if text(schema, "$ref").startswith("#"):
            wholes.append(at(self._root, *schema["$ref"].split("/")[1:]))
        for whole in wholes:
            yield from self.check(value, whole, path, depth + 1)
        options = items(schema, "anyOf") or items(schema, "oneOf")
        if options and all(any(self.check(value, one, path, depth + 1)) for one in options):
            yield f"{it}, which is none of its allowed forms"
        if isinstance(value, dict):
            yield from self._members(value, schema, f"{path}." if path else "", depth)
        elif isinstance(value, list) and "prefixItems" not in schema:
            for index, item in enumerate(value):
                yield from self.check(item, schema.get("items"), f"{path}[{index}]", depth + 1)

    def _members(
        self, value: dict[str, Any], schema: dict[str, Any], prefix: str, depth: int
    ) -> Iterator[str]:
        for name in items(schema, "required"):
            if isinstance(name, str) and name not in value:
                yield f"{prefix}{name} is missing"
        known = table(schema, "properties")
        others = None if "patternProperties" in schema else schema.get("additionalProperties")
        for name, member in value.items():
            if name not in known and others is False:
                yield f"{prefix}{name} is not a parameter"
            yield from self.check(member, known.get(name, others), prefix + name, depth + 1)


def _is_of(value: Any, kind: Any) -> bool:
    types = _TYPES.get(str(kind).lower())
    is_whole = kind == "integer" and isinstance(value, float) and value.is_integer()
    return types is None or type(value) in types or is_whole


def _out_of_bounds(value: Any, schema: dict[str, Any]) -> Iterator[str]:
    if isinstance(value, str | list):
        stem = "Length" if isinstance(value, str) else "Items"
        size, least, most = len(value), f"min{stem}", f"max{stem}"
    elif type(value) in (int, float):
        size, least, most = value, "minimum", "maximum"
    else:
        return
    breaches = {least: float.__gt__, most: float.__lt__}
    if least == "minimum":
        breaches |= {"exclusiveMinimum": float.__ge__, "exclusiveMaximum": float.__le__}
    for keyword, is_breach in breaches.items():
        bound = number(schema, keyword)
        if bound is not None and is_breach(bound, size):
            yield f"outside its {keyword} of {bound:g}"


def _shown(value: Any) -> str:
    written = msgspec.json.encode(value).decode()
    return written if len(written) <= 40 else f"{written[:39]}…"
