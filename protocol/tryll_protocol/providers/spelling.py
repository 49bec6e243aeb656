"""Requests whose keys are spelled in a way that the server takes and its docs do not show."""

from collections.abc import Callable, Collection
from itertools import chain
from typing import Any

from tryll_protocol.values import Json, tables

_KEPT_BY_OLLAMA = frozenset(
    {"options", "arguments", "properties", "format", "schema", "input", "logit_bias", "metadata"}
)
"""Under these, keys are the game's own, or are matched exactly."""


def respelled(value: Any, spell: Callable[[str], str], kept: Collection[str]) -> Any:
    """`value`, with `spell` applied to each key that is not under one of `kept`."""
    if isinstance(value, list):
        return [respelled(item, spell, kept) for item in value]
    if not isinstance(value, dict):
        return value
    pairs = ((spell(key), item) for key, item in value.items())
    return {key: item if key in kept else respelled(item, spell, kept) for key, item in pairs}


def lower_case(body: Json) -> Json:
    """Ollama takes keys in any case, so a C# class may be serialised as it stands."""
    keys = "".join(chain(body, *tables(body, "messages"), *tables(body, "tools")))
    if keys == keys.lower():
        return body
    lowered: Json = respelled(body, str.lower, _KEPT_BY_OLLAMA)
    return lowered


def lower_case_for_ollama(body: Json) -> Json:
    """On routes that others serve too, only a request that none of them could read is changed."""
    has_prompt = not body.keys().isdisjoint(("messages", "prompt", "input"))
    has_roles = all("role" in message for message in tables(body, "messages")[:1])
    return body if has_prompt and has_roles else lower_case(body)
