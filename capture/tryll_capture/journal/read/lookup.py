"""Finding the agent or turn that a user names."""

import re
from typing import NamedTuple

from tryll_capture.journal.read.snapshot import Snapshot
from tryll_protocol.errors import Refusal

_AGENT = re.compile(r"(?:([0-9]{1,18}):)?([0-9]{1,20})")
_AGENTS = "SELECT id, epoch, agent_id, label FROM agents"


class _FoundAgent(NamedTuple):
    id: int
    epoch: int
    agent_id: str
    label: str


def find_agent(
    snapshot: Snapshot, text: str, epoch: int = 0, among: str = "1"
) -> tuple[int, int, int]:
    """The row id, epoch and agent id of `EPOCH:ID`, or of the newest agent with that id or label.

    A bare id or a label is looked for in `epoch` alone, if that is given, or else `among` the
    agents that meet that condition.
    """
    match = _AGENT.fullmatch(text.strip())
    if match and match[1]:
        epoch = int(match[1]) or -1
    within = "1" if epoch else among
    newest_first = f"AND ? IN (0, epoch) AND {within} ORDER BY epoch DESC, id DESC"
    if match:
        sql = f"{_AGENTS} WHERE agent_id = ? {newest_first} LIMIT 1"
        found = [_FoundAgent(*row) for row in snapshot.all(sql, str(int(match[2])), epoch)]
    else:
        sql = f"{_AGENTS} WHERE label != '' {newest_first}"
        labelled = map(_FoundAgent._make, snapshot.all(sql, epoch))
        alike = [agent for agent in labelled if agent.label.casefold() == text.casefold()]
        found = [agent for agent in alike if agent.label == text] or alike
    if not found:
        raise Refusal(f"no agent {text!r} is recorded; give EPOCH:ID, as `turns` shows them")
    newest = found[0]
    return newest.id, newest.epoch, int(newest.agent_id)


def no_such_turn(name: str) -> Refusal:
    return Refusal(f"no turn {name!r} is recorded; give EPOCH:AGENT:REQUEST, as `turns` shows them")
