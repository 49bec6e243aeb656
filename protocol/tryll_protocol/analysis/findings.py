"""What a developer would otherwise hunt for in a turn. docs/findings.md lists each kind."""

from collections.abc import Iterable, Iterator

from tryll_protocol.analysis.finding import TITLES, Finding, Kind
from tryll_protocol.analysis.node_findings import of_node
from tryll_protocol.analysis.prompt_findings import LastPrompt, of_prompt, remember
from tryll_protocol.turns.turn import Turn

__all__ = ["LOOK_BACK", "TITLES", "Finding", "FindingDetector", "Kind", "findings"]

LOOK_BACK = 16
"""How many earlier turns to search for a prompt to compare a single turn's with."""
MAX_AGENTS = 512
"""Past this, a `FindingDetector` forgets the agent that has been quiet the longest."""

_NEVER_RESUMED = {
    "waiting": "is waiting on {}",
    "timed_out": "timed out waiting on {}",
    "disconnected": "was still waiting on {} when the connection dropped",
    "cancelled": "was cancelled while waiting on {}",
}


class FindingDetector:
    """Is shown turns in order, and keeps the last prompt of each agent's nodes to compare."""

    def __init__(self) -> None:
        self._agents: dict[str, dict[str, LastPrompt]] = {}

    def knows(self, agent: str) -> bool:
        return agent in self._agents

    def findings(self, turn: Turn) -> list[Finding]:
        prompts = self._agents[turn.agent] = self._agents.pop(turn.agent, {})
        if len(self._agents) > MAX_AGENTS:
            del self._agents[next(iter(self._agents))]
        for last in prompts.values():
            last.requests.update(turn.preceded_by)
        found = [*_of_turn(turn)]
        for node in turn.nodes:
            found += of_node(turn, node)
            if node.converses and node.prompt:
                before = prompts.get(node.name)
                found += of_prompt(turn, node, before)
                # A request that the server refused has left its cache as it was.
                if node.prompt_tokens or not node.exchange:
                    prompts[node.name] = remember(turn, node, before)
            for last in prompts.values() if node.fold else ():
                last.folded = True
        return found


def findings(turn: Turn, earlier: Iterable[Turn] = ()) -> list[Finding]:
    """`earlier` holds the same agent's latest turns, oldest first."""
    detector = FindingDetector()
    for other in earlier:
        detector.findings(other)
    return detector.findings(turn)


def _of_turn(turn: Turn) -> Iterator[Finding]:
    if turn.gaps:
        yield Finding("gap", f"part of this turn may be missing ({', '.join(turn.gaps)})")
    if turn.was_refused_as_busy:
        yield Finding("busy", "the send was refused: the agent was still busy with another turn")
    for pause in turn.pauses:
        calls = [
            c.name for c in turn.tool_calls if c.node == pause.node and c.outcome == pause.ending
        ]
        # A Pause node's cancel or timeout exit is an ordinary way to end it.
        if pause.ending in _NEVER_RESUMED and (
            calls or turn.status not in ("success", "cancelled")
        ):
            awaited = f"a result for {', '.join(calls)}" if calls else f"a resume at {pause.node}"
            said = _NEVER_RESUMED[pause.ending].format(awaited)
            yield Finding("stuck", f"the turn {said}", pause.node)
