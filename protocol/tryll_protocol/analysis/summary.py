"""What the index keeps of a turn: enough to list, filter, search and count it without reading it.

A summary must stay small, so it holds no prompt and no lore text. Where a turn's variables or tool
calls are too long for it, the field is None, and a question about them reads the whole turn.
"""

import json
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tryll_protocol.analysis.findings import Finding
from tryll_protocol.reading.model import DIALOGUE, SpokenLine
from tryll_protocol.turns.price import Price, TokenUse, cost_at, listed_cost
from tryll_protocol.turns.turn import Turn, TurnError, said_by
from tryll_protocol.turns.wait import Wait, timed_tokens, wait_of

VERSION = 4
"""Raise it when `summary_of` would give a turn another summary. Indexes are then rebuilt."""

_MAX_PART_BYTES = 300

_Part = TypeVar("_Part")


class Lookup(Struct, array_like=True, gc=False):
    """One retrieval."""

    source: str
    hits: list[str]
    """Their ids."""
    distance: float | None
    """Of the closest hit."""


class Summary(Struct, kw_only=True, array_like=True, omit_defaults=True, gc=False):
    """A field that `Turn` also has means the same here."""

    id: str
    epoch: int
    agent_id: int
    first_seq: int
    started_at: int
    status: str
    complete: bool
    input: str | None
    answer: str
    model: str
    route: list[str]
    duration_ms: float
    paused_ms: float
    ttft_ms: float | None
    queue_ms: float | None
    load_ms: float | None
    prefill_ms: float | None
    generation_ms: float | None
    timed_tokens: int
    """Those that were made in `generation_ms`."""
    prompt_tokens: int | None
    cached_tokens: int | None
    cacheable_tokens: int
    """The prompt tokens of those nodes that said how many they reused."""
    output_tokens: int | None
    has_diagnostics: bool
    was_refused_as_busy: bool
    variables: dict[str, Any] | None
    offered: list[str]
    """The names of the agent's tools."""
    called: list[str]
    call_texts: list[str] | None
    """Each call's arguments and result."""
    lookups: list[Lookup]
    errors: list[TurnError]
    gaps: list[str]
    findings: list[Finding]
    finish_reason: str = ""
    first_audio_ms: float | None = None
    answer_gaps: list[int] = []
    kind: str = DIALOGUE
    conversation: str = ""
    upstream: str = ""
    speaker: str = ""
    addresser: str = ""
    lines: list[SpokenLine] | None = None
    usage: list[TokenUse] = []
    """Of each call to a model server. Empty unless all of them gave their counts."""
    is_self_hosted: bool = False
    """The server answered as Ollama or llama-server does, whatever it calls its model."""

    # These can change after a turn has closed. The journal stores them blank and fills them in as
    # it serves a summary, and the reader adds the last three.
    label: str = ""
    definition: str = ""
    """Of the agent, unless the turn has its own: see `characters`."""
    tags: dict[str, str] = {}
    score: float | None = None
    note: str = ""
    character: str = ""
    recording: str = ""
    price: Price | None = None

    @property
    def agent(self) -> str:
        return f"{self.epoch}:{self.agent_id}"

    @property
    def is_dialogue(self) -> bool:
        return self.kind == DIALOGUE

    @property
    def said(self) -> list[SpokenLine]:
        return said_by(self.character, self.lines, self.answer)

    @property
    def has_error(self) -> bool:
        return self.status == "error" or bool(self.errors)

    @property
    def failed(self) -> bool:
        """It ended, and not well. A turn that is incomplete may still be running."""
        return bool(self.errors) or self.status not in ("success", "incomplete")

    @property
    def wait(self) -> Wait:
        return Wait(self.queue_ms, self.load_ms, self.prefill_ms, self.generation_ms)

    @property
    def tokens_per_s(self) -> float | None:
        """While it generated: the time before the first token is left out."""
        if not (self.timed_tokens and self.generation_ms):
            return None
        return self.timed_tokens * 1000 / self.generation_ms

    @property
    def cost_usd(self) -> float | None:
        """The cost at the user's price, or else at the list price. None if it is not known."""
        if not self.usage:
            return None
        if self.price:
            return sum(cost_at(self.price, use) for use in self.usage)
        return listed_cost(
            self.usage,
            self.model,
            self.upstream,
            self.started_at,
            is_self_hosted=self.is_self_hosted,
        )

    @property
    def cache_reuse(self) -> float | None:
        """The share of the prompt that the cache held, from 0 to 1."""
        return (self.cached_tokens or 0) / self.cacheable_tokens if self.cacheable_tokens else None


def summary_of(turn: Turn, found: list[Finding]) -> Summary:
    counted = [node for node in turn.nodes if node.cached_tokens is not None]
    wait = wait_of(turn)
    return Summary(
        id=turn.id,
        epoch=turn.epoch,
        agent_id=turn.agent_id,
        first_seq=turn.first_seq,
        started_at=turn.started_at,
        status=turn.status,
        complete=turn.complete,
        input=turn.input,
        answer=turn.answer,
        model=turn.model,
        route=turn.route,
        duration_ms=turn.duration_ms,
        paused_ms=turn.paused_ms,
        ttft_ms=turn.ttft_ms,
        queue_ms=wait.queue_ms,
        load_ms=wait.load_ms,
        prefill_ms=wait.prefill_ms,
        generation_ms=wait.generation_ms,
        timed_tokens=timed_tokens(turn),
        prompt_tokens=turn.prompt_tokens,
        cached_tokens=turn.cached_tokens,
        cacheable_tokens=sum(node.prompt_tokens or 0 for node in counted),
        output_tokens=turn.output_tokens,
        has_diagnostics=turn.has_diagnostics,
        was_refused_as_busy=turn.was_refused_as_busy,
        variables=_if_small(turn.variables),
        offered=[tool.name for tool in turn.tools],
        called=[call.name for call in turn.tool_calls],
        call_texts=_if_small(call_texts(turn)),
        lookups=_lookups(turn),
        errors=turn.errors,
        gaps=turn.gaps,
        findings=found,
        finish_reason=next((n.finish_reason for n in reversed(turn.nodes) if n.finish_reason), ""),
        first_audio_ms=turn.speech.first_audio_ms if turn.speech else None,
        answer_gaps=turn.answer_gaps,
        kind=turn.kind,
        conversation=turn.conversation,
        upstream=turn.upstream,
        speaker=turn.speaker,
        definition=turn.definition,
        addresser=turn.addresser,
        lines=turn.lines,
        usage=_usage(turn),
        is_self_hosted=any(node.is_self_hosted for node in turn.nodes),
        label=turn.label,
        tags=turn.tags,
        score=turn.score,
        note=turn.note,
        character=turn.character,
        recording=turn.recording,
        price=turn.price,
    )


def call_texts(turn: Turn) -> list[str]:
    texts = []
    for call in turn.tool_calls:
        texts += [json.dumps(call.arguments, ensure_ascii=False), call.result or ""]
    return texts


def _usage(turn: Turn) -> list[TokenUse]:
    uses = []
    for node in turn.nodes:
        output = 0 if turn.kind == "embedding" else node.output_tokens
        # Audio is charged at other rates than text, and the counts do not tell the two apart.
        has_audio = node.first_audio_ms is not None or turn.speech is not None
        if not node.exchange or node.prompt_tokens is None or output is None or has_audio:
            return []
        cached, written = node.cached_tokens or 0, node.cache_write_tokens or 0
        uses.append(TokenUse(node.prompt_tokens, output, cached, written))
    return uses


def _lookups(turn: Turn) -> list[Lookup]:
    lookups = []
    for retrieval in (node.retrieval for node in turn.nodes if node.retrieval):
        distances = [hit.distance for hit in retrieval.hits if hit.distance is not None]
        ids = [hit.id for hit in retrieval.hits]
        lookups.append(Lookup(retrieval.source, ids, min(distances, default=None)))
    return lookups


def _if_small(part: _Part) -> _Part | None:
    return part if len(msgspec.json.encode(part)) <= _MAX_PART_BYTES else None
