"""What a developer would otherwise hunt for in a turn."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from tryll_protocol.schema import names
from tryll_protocol.turns.agent import HISTORY_EDITS
from tryll_protocol.turns.turn import Node, PromptMessage, Turn

Kind = Literal["gap", "stuck", "busy", "cache_miss", "history_dropped", "no_hits", "parse_failure"]

TITLES: dict[str, str] = {
    "gap": "Touched by a capture gap",
    "stuck": "Stuck waiting on the game",
    "busy": "Refused as busy",
    "cache_miss": "Missed the cache",
    "history_dropped": "History fell out of the prompt",
    "no_hits": "Retrieval with no hits",
    "parse_failure": "Tool call that failed to parse",
}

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


class Finding(Struct, frozen=True):
    kind: Kind
    text: str
    node: str = ""


class _Before(Struct):
    """A node's previous run, and what has happened since."""

    turn: str
    prompt: list[PromptMessage]
    prompt_tokens: int | None
    folded: bool = False
    requests: set[str] = set()


class FindingDetector:
    """Is shown turns in order, and keeps the last prompt of each agent's nodes to compare."""

    def __init__(self) -> None:
        self._agents: dict[str, dict[str, _Before]] = {}

    def knows(self, agent: str) -> bool:
        return agent in self._agents

    def findings(self, turn: Turn) -> list[Finding]:
        runs = self._agents[turn.agent] = self._agents.pop(turn.agent, {})
        if len(self._agents) > MAX_AGENTS:
            del self._agents[next(iter(self._agents))]
        for before in runs.values():
            before.requests.update(turn.preceded_by)
        found = [*_of_turn(turn)]
        for node in turn.nodes:
            found += _of_node(node)
            if node.converses and node.prompt:
                found += _of_prompt(node, runs.get(node.name))
                runs[node.name] = _Before(turn.id, node.prompt, node.prompt_tokens)
            for before in runs.values() if node.fold else ():
                before.folded = True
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


def _of_node(node: Node) -> Iterator[Finding]:
    # A later version may list its hits under a key that we do not know.
    unlisted = node.exit == "found" and "results" not in node.output
    if (retrieval := node.retrieval) and not (retrieval.hits or unlisted):
        why = ""
        if retrieval.removed and retrieval.threshold is not None:
            why = f": the threshold of {retrieval.threshold:g} removed {retrieval.removed}"
        yield Finding("no_hits", f"{node.name} found nothing in {retrieval.source}{why}", node.name)
    if node.parse_failure:
        said = f"{node.name} could not parse the model's tool call ({node.parse_failure})"
        yield Finding("parse_failure", said, node.name)


def _of_prompt(node: Node, before: _Before | None) -> Iterator[Finding]:
    if _missed_cache(node, before):
        reuse = f"reused {node.cached_tokens} of {node.prompt_tokens} prompt tokens"
        said = f"{node.name} missed the cache: it {reuse}{_why_missed(node, before)}"
        yield Finding("cache_miss", said, node.name)
    if not before or before.folded or before.requests & HISTORY_EDITS:
        return
    if dropped := _dropped(_history(before.prompt), _dialogue(node.prompt)):
        amount = "1 message" if len(dropped) == 1 else f"{len(dropped)} messages"
        said = f"{amount} of history fell out of {node.name}'s prompt since {before.turn}"
        yield Finding("history_dropped", f'{said}, from "{dropped[0].content[:60]}"', node.name)


def _missed_cache(node: Node, before: _Before | None) -> bool:
    if node.cached_tokens is None or not node.prompt_tokens:
        return False
    if before is None:
        # A first prompt has nothing to reuse.
        return node.cached_tokens == 0 and bool(_history(node.prompt))
    old = before.prompt
    if node.cached_tokens and _shared(old, node.prompt) >= max(_history_end(old), 1):
        return False  # Only the last turn's own framing, such as its lore, was read again.
    return node.cached_tokens * 2 < min(node.prompt_tokens, before.prompt_tokens or 1)


def _why_missed(node: Node, before: _Before | None) -> str:
    if before is None:
        return ""
    if names.EVICT_AGENT_KV_CACHE_REQUEST in before.requests:
        return "; the game evicted the cache"
    if before.folded:
        return "; a summary rewrote the prompt"
    old = before.prompt
    if (shared := _shared(old, node.prompt)) < max(_history_end(old), 1):
        return f"; message {shared + 1} ({old[shared].role}) differs from {before.turn}"
    return ""


def _shared(old: list[PromptMessage], new: list[PromptMessage]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))


def _history_end(prompt: list[PromptMessage]) -> int:
    """History ends with the last answer before the last question."""
    roles = [message.role for message in prompt]
    for role in ("user", "assistant"):
        while roles and roles[-1] != role:
            roles.pop()
    return len(roles)


def _dialogue(prompt: list[PromptMessage]) -> list[PromptMessage]:
    return [message for message in prompt if message.role != "system"]


def _history(prompt: list[PromptMessage]) -> list[PromptMessage]:
    return _dialogue(prompt[: _history_end(prompt)])


def _dropped(history: list[PromptMessage], now: list[PromptMessage]) -> list[PromptMessage]:
    """Tryll trims from the front. Lining the two up first copes with a player who repeats."""
    for start in range(len(history)):
        if history[start:] == now[: len(history) - start]:
            return history[:start]
    return list(takewhile(lambda message: message not in now, history))
