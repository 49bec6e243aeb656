"""Finding the agent or turn that a user names."""

import re

from tryll_capture.journal.read.snapshot import Snapshot
from tryll_protocol.errors import Refusal

_AGENT = re.compile(r"(?:([0-9]{1,18}):)?([0-9]{1,20})")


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
        sql = f"SELECT id, epoch, agent_id FROM agents WHERE agent_id = ? {newest_first} LIMIT 1"
        found = snapshot.all(sql, str(int(match[2])), epoch)
    else:
        sql = f"SELECT id, epoch, agent_id, label FROM agents WHERE label != '' {newest_first}"
        alike = [row for row in snapshot.all(sql, epoch) if row[3].casefold() == text.casefold()]
        found = [row for row in alike if row[3] == text] or alike
    if not found:
        raise Refusal(f"no agent {text!r} is recorded; give EPOCH:ID, as `turns` shows them")
    return found[0][0], found[0][1], int(found[0][2])


def no_such_turn(name: str) -> Refusal:
    return Refusal(f"no turn {name!r} is recorded; give EPOCH:AGENT:REQUEST, as `turns` shows them")
