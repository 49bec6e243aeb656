"""Findings that come of comparing a node's prompt with its last one.

Tryll builds its prompts from a history that it keeps, so history that falls out is a finding.
A game that calls a model server builds them itself, and there the question is what the server read.
"""

from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct

from tryll_protocol.analysis.finding import Finding
from tryll_protocol.analysis.prompt_cuts import PromptLength, measure_prompt
from tryll_protocol.text import one_line, plural
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.agent import HISTORY_EDITS
from tryll_protocol.turns.turn import Node, PromptMessage, Turn

_SMALLEST_HOSTED_CACHE = 1024
"""OpenAI caches no shorter prompt."""
_EXCERPT = 24


class LastPrompt(Struct):
    """A node's previous run, and what has happened since."""

    turn: str
    prompt: list[PromptMessage]
    prompt_tokens: int | None
    length: PromptLength | None = None
    """Of a call to a model server."""
    has_cache: bool = False
    folded: bool = False
    requests: set[str] = set()


def remember(turn: Turn, node: Node, before: LastPrompt | None) -> LastPrompt:
    last = LastPrompt(turn.id, node.prompt, node.prompt_tokens)
    if node.exchange:
        last.length = measure_prompt(turn, node, before.length if before else None)
        last.has_cache = bool(node.cached_tokens or (before and before.has_cache))
    return last


def of_prompt(
    turn: Turn, node: Node, now: LastPrompt, before: LastPrompt | None
) -> Iterator[Finding]:
    if now.length and now.length.cut:
        yield Finding("prompt_cut", now.length.cut, node.name)
    if node.exchange:
        missed = before is not None and _server_missed_cache(node, before)
    else:
        missed = turn.keeps_history and _tryll_missed_cache(node, before)
    if missed:
        reuse = f"reused {node.cached_tokens} of {node.prompt_tokens} prompt tokens"
        said = f"{node.name} missed the cache: it {reuse}{_why_missed(node, before)}"
        yield Finding("cache_miss", said, node.name)
    if before and turn.keeps_history and not node.exchange:
        yield from _of_history(node, before)


def _of_history(node: Node, before: LastPrompt) -> Iterator[Finding]:
    if before.folded or before.requests & HISTORY_EDITS:
        return
    if dropped := _dropped(_history(before.prompt), _dialogue(node.prompt)):
        amount = plural(len(dropped), "message")
        said = f"{amount} of history fell out of {node.name}'s prompt since {before.turn}"
        yield Finding("history_dropped", f'{said}, from "{dropped[0].content[:60]}"', node.name)


def _server_missed_cache(node: Node, before: LastPrompt) -> bool:
    if node.cached_tokens is None or not (node.prompt_tokens and before.prompt_tokens):
        return False
    if node.cached_tokens * 2 >= min(node.prompt_tokens, before.prompt_tokens):
        return False
    if not (node.exchange and node.exchange.request):
        return before.has_cache
    shared = _shared(before.prompt, node.prompt)
    if shared < len(before.prompt):
        # With no history it starts afresh, and only its system prompt could have been reused.
        return bool(_history(node.prompt)) or before.prompt[shared].role == "system"
    # llama-server times the prompt, and always has a cache.
    is_local = node.prefill_ms is not None
    return before.has_cache or is_local or before.prompt_tokens >= _SMALLEST_HOSTED_CACHE


def _tryll_missed_cache(node: Node, before: LastPrompt | None) -> bool:
    if node.cached_tokens is None or not node.prompt_tokens:
        return False
    if before is None:
        # A first prompt has nothing to reuse.
        return node.cached_tokens == 0 and bool(_history(node.prompt))
    old = before.prompt
    if node.cached_tokens and _shared(old, node.prompt) >= max(_history_end(old), 1):
        return False  # Only the last turn's own framing, such as its lore, was read again.
    return node.cached_tokens * 2 < min(node.prompt_tokens, before.prompt_tokens or 1)


def _why_missed(node: Node, before: LastPrompt | None) -> str:
    if before is None:
        return ""
    if names.EVICT_AGENT_KV_CACHE_REQUEST in before.requests:
        return "; the game evicted the cache"
    if before.folded:
        return "; a summary rewrote the prompt"
    old, new = before.prompt, node.prompt
    shared = _shared(old, new)
    reusable = len(old) if node.exchange else max(_history_end(old), 1)
    if shared >= reusable:
        return f"; the prompt only adds to that of {before.turn}" if node.exchange else ""
    differs = f"; message {shared + 1} ({old[shared].role}) differs from {before.turn}"
    if not node.exchange or shared == len(new):
        return differs
    return differs + _first_difference(old[shared].content, new[shared].content)


def _first_difference(old: str, new: str) -> str:
    if old == new:
        return ""
    pairs = enumerate(zip(old, new, strict=False))
    offset = next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
    # From the start of the word, so that the excerpts can be read.
    start = max(old.rfind(" ", 0, offset) + 1, offset - _EXCERPT // 2)
    was, now = (one_line(content[start : start + _EXCERPT]) for content in (old, new))
    return f' at character {offset + 1}: "{was}" became "{now}"'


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
