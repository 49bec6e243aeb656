"""What the index keeps of a turn: enough to list, filter, search and count it without reading it.

A summary must stay small, so it holds no prompt and no lore text. Where a turn's variables or tool
calls are too long for it, the field is None, and a question about them reads the whole turn.
"""

import json
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tryll_protocol.analysis.findings import Finding
from tryll_protocol.turns.turn import DIALOGUE, SpokenLine, Turn, TurnError, said_by

VERSION = 2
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
    generating_ms: float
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
    addresser: str = ""
    lines: list[SpokenLine] | None = None

    # These can change after a turn has closed. The journal stores them blank and fills them in as
    # it serves a summary, and the reader adds the last two.
    label: str = ""
    definition: str = ""
    """Of the agent: see `characters`."""
    tags: dict[str, str] = {}
    score: float | None = None
    note: str = ""
    character: str = ""
    recording: str = ""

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
    def tokens_per_s(self) -> float | None:
        if not (self.output_tokens and self.generating_ms):
            return None
        return self.output_tokens * 1000 / self.generating_ms

    @property
    def cache_reuse(self) -> float | None:
        """From 0 to 1."""
        return (self.cached_tokens or 0) / self.cacheable_tokens if self.cacheable_tokens else None


def summary_of(turn: Turn, found: list[Finding]) -> Summary:
    counted = [node for node in turn.nodes if node.cached_tokens is not None]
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
        generating_ms=generating_ms(turn),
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
        addresser=turn.addresser,
        lines=turn.lines,
        label=turn.label,
        tags=turn.tags,
        score=turn.score,
        note=turn.note,
        character=turn.character,
        recording=turn.recording,
    )


def call_texts(turn: Turn) -> list[str]:
    texts = []
    for call in turn.tool_calls:
        texts += [json.dumps(call.arguments, ensure_ascii=False), call.result or ""]
    return texts


def generating_ms(turn: Turn) -> float:
    """The time that the turn's tokens took, without prefill or pauses where those are known."""
    if turn.has_diagnostics:
        makers = [node for node in turn.nodes if node.converses or node.fold]
        return sum(max(node.duration_ms - (node.prefill_ms or 0), 0) for node in makers)
    if turn.ttft_ms is None:
        return 0
    waited = sum(pause.duration_ms for pause in turn.pauses if pause.start_ms >= turn.ttft_ms)
    return max(turn.duration_ms - turn.ttft_ms - waited, 0)


def _lookups(turn: Turn) -> list[Lookup]:
    lookups = []
    for retrieval in (node.retrieval for node in turn.nodes if node.retrieval):
        distances = [hit.distance for hit in retrieval.hits if hit.distance is not None]
        ids = [hit.id for hit in retrieval.hits]
        lookups.append(Lookup(retrieval.source, ids, min(distances, default=None)))
    return lookups


def _if_small(part: _Part) -> _Part | None:
    return part if len(msgspec.json.encode(part)) <= _MAX_PART_BYTES else None
