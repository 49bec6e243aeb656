"""Values that were taken out of a recording, when that recording is replayed or sent again.

A *secret* is a few characters that `--redact` cut out, and the text around it still makes sense.
A *loss* is text of any length: a prompt that was left out, or words said during a pause.
Either one matches whatever a live request has in its place. Only a secret has a stand-in.
"""

import re
from typing import Any

import msgspec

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
_DROPPED_KEY = '_left_out":true'


def kept_parts(recorded: str) -> list[str]:
    """The text before, between and after the removed values. One part means that it is whole."""
    return _REMOVED.split(recorded)


def matches(recorded: str, live: str) -> bool:
    """Whether `live` could be what `recorded` was before values were removed from it."""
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
    return _DROPPED_KEY in written or _LOSS.search(written) is not None
