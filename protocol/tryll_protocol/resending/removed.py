"""Values that were taken out of a recording, when that recording is replayed or sent again.

A *secret* is a few characters that `--redact` cut out, and the text around it still makes sense.
A *loss* is text of any length: a prompt that was left out, or words said during a pause.
Either one matches whatever a live request has in its place. Only a secret has a stand-in.
"""

import re
from typing import Any

import msgspec

from tryll_protocol.redaction.structure import embedded_json
from tryll_protocol.secrets.spans import REDACTED

STAND_IN = "REDACTED"
"""The same for every secret, so it tells nothing of any. It has letters only, so it is as valid
in a tool's name, an id or a template as in a sentence."""

_LOSS = re.compile(
    r"\[not recorded\]"
    r"|\[[\d,]+ more characters were not recorded\]"
    r"|(?<=;base64,)\[\d+ bytes\]"
    r"|<left out>"
    r"|<text \d+>"
)
_REMOVED = re.compile(rf"{REDACTED}|\[credential\]|{_LOSS.pattern}")
DROPPED = "_left_out"
"""Ends the key of a member that was taken out whole. Its value is then `true`."""


def kept_parts(recorded: str) -> list[str]:
    """The text before, between and after the removed values. One part means that it is whole."""
    return _REMOVED.split(recorded)


def has_removed(recorded: str) -> bool:
    return _REMOVED.search(recorded) is not None


def kept_length(recorded: str) -> int:
    """Of two recorded texts that match, the one that kept more is the better evidence."""
    return sum(map(len, kept_parts(recorded)))


def matches(recorded: str, live: str) -> bool:
    """Whether `live` could be what `recorded` was before values were removed from it."""
    if _matches_text(recorded, live):
        return True
    # A text that is JSON is spelt anew when a secret is cut out of it.
    recorded_json = embedded_json(recorded, 0) if REDACTED in recorded else None
    return recorded_json is not None and _matches_json(recorded_json, embedded_json(live, 0))


def with_stand_ins(value: Any) -> Any:
    """A JSON value that can be sent: each secret, in a key or a text, is `STAND_IN`."""
    if isinstance(value, dict):
        return {with_stand_ins(key): with_stand_ins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_stand_ins(item) for item in value]
    return value.replace(REDACTED, STAND_IN) if isinstance(value, str) else value


def has_loss(value: Any) -> bool:
    """Whether a JSON value lacks more than secrets, so that it would ask something else."""
    written = msgspec.json.encode(value).decode()
    return f'{DROPPED}":true' in written or _LOSS.search(written) is not None


def _matches_json(recorded: Any, live: Any) -> bool:
    if isinstance(recorded, str):
        return recorded == REDACTED or (isinstance(live, str) and matches(recorded, live))
    if isinstance(recorded, dict) and isinstance(live, dict):
        return _matches_json(list(map(list, recorded.items())), list(map(list, live.items())))
    if isinstance(recorded, list) and isinstance(live, list):
        return len(recorded) == len(live) and all(map(_matches_json, recorded, live))
    return bool(recorded == live)


def _matches_text(recorded: str, live: str) -> bool:
    first, *others = kept_parts(recorded)
    if not others:
        return live == recorded
    *middle, last = others
    position, end = len(first), len(live) - len(last)
    if position > end or not live.startswith(first) or not live.endswith(last):
        return False
    # Taking each part at its first place never rules out a match, so nothing is tried twice.
    for part in middle:
        position = live.find(part, position, end)
        if position < 0:
            return False
        position += len(part)
    return True
