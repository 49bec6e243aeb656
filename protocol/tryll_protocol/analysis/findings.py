"""What a developer would otherwise hunt for in a turn. docs/findings.md lists each kind."""

from collections.abc import Iterable, Iterator

from tryll_protocol.analysis.answer_findings import of_answer
from tryll_protocol.analysis.finding import TITLES, Finding, Kind
from tryll_protocol.analysis.node_findings import of_node
from tryll_protocol.analysis.prompt_findings import LastPrompt, of_prompt, remember
from tryll_protocol.analysis.wait_findings import of_queue
from tryll_protocol.turns.turn import Turn

__all__ = ["LOOK_BACK", "TITLES", "Finding", "Kind", "findings"]

LOOK_BACK = 16
"""How many earlier turns to search for a prompt to compare a single turn's with."""

_NEVER_RESUMED = {
    "waiting": "is waiting on {}",
    "timed_out": "timed out waiting on {}",
    "disconnected": "was still waiting on {} when the connection dropped",
    "cancelled": "was cancelled while waiting on {}",
}


def findings(turn: Turn, earlier: Iterable[Turn] = ()) -> list[Finding]:
    """`earlier` holds the turns that it follows, or else its agent's latest, oldest first."""
    prompts: dict[str, LastPrompt] = {}
    for other in _predecessors(turn, earlier):
        _compare_prompts(other, prompts)
    found = [*_of_turn(turn), *of_answer(turn), *of_queue(turn)]
    of_prompts = _compare_prompts(turn, prompts)
    for node, of_its_prompt in zip(turn.nodes, of_prompts, strict=True):
        found += [*of_node(turn, node), *of_its_prompt]
    return found


def _predecessors(turn: Turn, earlier: Iterable[Turn]) -> list[Turn]:
    """One character may be in several conversations, whose prompts have nothing in common."""
    if not turn.follows:
        return [other for other in earlier if (other.agent, other.kind) == (turn.agent, turn.kind)]
    unvisited = {other.id: other for other in earlier}
    chain = [turn]
    while chain[-1].follows in unvisited:
        chain.append(unvisited.pop(chain[-1].follows))
    return chain[:0:-1]


def _compare_prompts(turn: Turn, prompts: dict[str, LastPrompt]) -> list[list[Finding]]:
    """Each node's findings. `prompts` has each node's last prompt, and is brought up to date."""
    for last in prompts.values():
        last.requests.update(turn.preceded_by)
    found: list[list[Finding]] = [[] for _ in turn.nodes]
    for step, node in enumerate(turn.nodes):
        if node.converses and node.prompt:
            before = prompts.get(node.name)
            now = remember(turn, node, before)
            found[step] += of_prompt(turn, node, now, before)
            # A request that the server refused has left its cache as it was.
            if node.prompt_tokens or not node.exchange:
                prompts[node.name] = now
        for last in prompts.values() if node.fold else ():
            last.folded = True
    return found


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
