"""Whether a tool call's arguments fit its JSON Schema.

jsonschema judges. The schema came over the wire, so no `$ref` is followed out of it, the work is
bounded, and a keyword that is malformed passes: a fault of the schema is not the model's.
"""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from tryll_protocol.errors import FormatError
from tryll_protocol.patterns import compile_pattern

if TYPE_CHECKING:
    from jsonschema import ValidationError

_MAX_STEPS = 10_000
_MAX_DEPTH = 64
_UNCHECKED = ("patternProperties", "unevaluatedProperties", "multipleOf")
"""The first two run patterns with no time limit. By the last, 0.3 is no multiple of 0.1."""

_Keyword = Callable[[Any, Any, Any, dict[str, Any]], Iterable["ValidationError"] | None]


class _TooMuchWork(Exception):
    pass


@dataclass
class _Work:
    steps: int = 0
    depth: int = 0


_work: ContextVar[_Work] = ContextVar("work")


def first_violation(arguments: Any, schema: dict[str, Any]) -> str:
    """A phrase that says what is wrong, or nothing."""
    from referencing import Registry

    _work.set(_Work())
    try:
        # An empty registry, because the default one fetches what a `$ref` names.
        validator = _validator_class()(_without_ids(schema), registry=Registry())
        error = next(validator.iter_errors(arguments), None)
    except (_TooMuchWork, FormatError):
        return ""
    return _phrase(error) if error else ""


@cache
def _validator_class() -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators

    usual = Draft202012Validator.VALIDATORS

    def type_in_any_case(validator: Any, types: Any, value: Any, schema: Any) -> Any:
        """Gemini writes STRING."""
        names = [name.lower() for name in _listed(types)]
        return usual["type"](validator, names, value, schema)

    def timed_pattern(validator: Any, source: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, str) and not compile_pattern(source).search(value):
            yield ValidationError("no match")

    def other_properties(validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
        if "patternProperties" not in schema:
            yield from usual["additionalProperties"](validator, allowed, value, schema)

    keywords = {
        **usual,
        **dict.fromkeys(_UNCHECKED, lambda *_: None),
        "type": type_in_any_case,
        "pattern": timed_pattern,
        "additionalProperties": other_properties,
        "oneOf": usual["anyOf"],  # tools use it for forms that overlap
    }
    guarded = {name: _guarded(check) for name, check in keywords.items()}
    return validators.extend(Draft202012Validator, guarded)  # type: ignore[no-untyped-call]


def _guarded(check: _Keyword) -> _Keyword:
    def guarded(validator: Any, wanted: Any, value: Any, schema: dict[str, Any]) -> Any:
        work = _work.get()
        work.steps += 1
        if work.steps > _MAX_STEPS or work.depth > _MAX_DEPTH:
            raise _TooMuchWork
        if value is None and schema.get("nullable") is True:  # OpenAPI's spelling
            return []
        work.depth += 1
        try:
            return list(check(validator, wanted, value, schema) or ())
        except (_TooMuchWork, FormatError):  # a pattern that was too slow would be so again
            raise
        except Exception:  # jsonschema leaves undefined what a malformed schema raises
            return []
        finally:
            work.depth -= 1

    return guarded


def _without_ids(schema: Any) -> Any:
    """A `$schema` would make jsonschema change to a validator without our guards."""
    if isinstance(schema, list):
        return [_without_ids(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_ids(value) for key, value in schema.items() if key not in ("$schema", "$id")
    }


def _phrase(error: "ValidationError") -> str:
    path = error.json_path.removeprefix("$").removeprefix(".")
    prefix = f"{path}." if path else ""
    value: Any = error.instance
    wanted: Any = error.validator_value
    schema: Any = error.schema
    match error.validator:
        case "required":
            return f"{prefix}{next(name for name in wanted if name not in value)} is missing"
        case "additionalProperties":
            unknown = next(name for name in value if name not in schema.get("properties", ()))
            return f"{prefix}{unknown} is not a parameter"
        case "type":
            fault = f"not of type {' or '.join(_listed(wanted))}"
        case "enum" | "const":
            allowed = _listed(wanted) if error.validator == "enum" else [wanted]
            fault = f"not one of {', '.join(map(_shown, allowed[:8]))}"
        case "anyOf" | "oneOf":
            fault = "which is none of its allowed forms"
        case None:  # the schema is `false`
            fault = "which is not allowed"
        case keyword:
            fault = f"outside its {keyword} of {_shown(wanted)}"
    return f"{path or 'the whole'} is {_shown(value)}, {fault}"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _shown(value: Any) -> str:
    written = msgspec.json.encode(value).decode()
    return written if len(written) <= 40 else f"{written[:39]}…"
