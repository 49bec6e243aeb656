"""Finding the agent or turn that a user names."""

import re
from collections.abc import Callable
from typing import Any

from tryll_capture.journal.records import Refusal

_AGENT = re.compile(r"(?:([0-9]{1,18}):)?([0-9]{1,20})")


def find_agent(one: Callable[..., Any], text: str, epoch: int = 0) -> tuple[int, int, int]:
    """The row id, epoch and agent id of `EPOCH:ID`, or of the newest agent with that id or label.

    `one` runs a query for one row. A bare id is looked for in `epoch` alone, if that is given.
    """
    match = _AGENT.fullmatch(text.strip())
    column, value = ("agent_id", str(int(match[2]))) if match else ("label", text)
    if match and match[1]:
        epoch = int(match[1]) or -1
    row = value and one(
        f"SELECT id, epoch, agent_id FROM agents WHERE {column} = ? AND ? IN (0, epoch)"
        " ORDER BY epoch DESC LIMIT 1",
        value,
        epoch,
    )
    if not row:
        raise Refusal(f"no agent {text!r} is recorded; give EPOCH:ID, as `turns` shows them")
    return row[0], row[1], int(row[2])


def no_such_turn(name: str) -> Refusal:
    return Refusal(f"no turn {name!r} is recorded; give EPOCH:AGENT:REQUEST, as `turns` shows them")
