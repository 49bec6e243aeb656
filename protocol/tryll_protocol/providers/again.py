"""Sending a recorded request anew."""

from itertools import dropwhile, takewhile
from typing import Any

from tryll_protocol.providers import common
from tryll_protocol.providers.model import SYSTEM_ROLES, Dialect
from tryll_protocol.values import Json, at, items

BUSY_STATUSES = (429, 503, 529)
"""The server may well answer the same request a little later."""


def with_definition(dialect: Dialect, recorded: Json, newer: Json) -> Json:
    """What was said in one request, with the system prompt, tools and parameters of another.

    A system message within the dialogue is that turn's own lore, and stays where it was.
    """
    body = common.without(newer, *dialect.dialogue_keys)
    old, new = dialect.read_request(recorded, ""), dialect.read_request(newer, "")
    for key in filter(recorded.__contains__, dialect.dialogue_keys):
        said = body[key] = recorded[key]
        system = list(takewhile(_is_system, items(newer, key)))
        if isinstance(said, list):
            body[key] = [*system, *dropwhile(_is_system, said)]
        elif isinstance(said, str) and system:
            body[key] = [*system, {"role": "user", "content": said}]
        elif isinstance(said, str) and old and new and old.system and not old.is_raw:
            body[key] = said.replace(old.system, new.system, 1)  # it is inside a template
    return body


def _is_system(message: Any) -> bool:
    return at(message, "role") in SYSTEM_ROLES
