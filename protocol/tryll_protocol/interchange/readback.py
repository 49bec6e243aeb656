"""`readback`: platonic-core 0.3.1's ReadbackEntry, in the order that things happened."""

from collections.abc import Iterator
from typing import Any

import msgspec

from tryll_protocol.analysis.diff import spell
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED
from tryll_protocol.turns.turn import Fold, Node, ToolCall, Turn, TurnError

Entry = dict[str, Any]

BYTES_PER_TOKEN = 4
ACTOR = "game"


def readback(turn: Turn) -> list[Entry]:
    entries = []
    if turn.input is not None and not any(node.prompt and node.converses for node in turn.nodes):
        entries.append(_fragment(turn, "current_task", "input", turn.input))
    for step, node in enumerate(turn.nodes):
        entries += _context(turn, node)
        entries += _response(turn, node)
        entries += _calls(turn, step)
    entries += _calls(turn, None)
    if turn.answer and not any(entry["entry"] == "model_message" for entry in entries):
        entries.append(_message(turn, turn.answer, ""))
    return entries + [_failure(turn, e) for e in turn.errors if e.code == INFERENCE_FAILED]


def estimate_tokens(text: str) -> int:
    """Tryll counts whole prompts only."""
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)


def _context(turn: Turn, node: Node) -> Iterator[Entry]:
    if node.retrieval:
        for hit in node.retrieval.hits:
            yield _fragment(
                turn, "retrieved_context", f"{node.retrieval.source}#{hit.id}", hit.text
            )
    if node.prompt:
        for tool in (tool for tool in turn.tools if tool.node == node.name):
            told = {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
            }
            yield _fragment(turn, "tool_schemas", node.name, msgspec.json.encode(told).decode())
    asked = max((i for i, message in enumerate(node.prompt) if message.role == "user"), default=-1)
    for index, message in enumerate(node.prompt):
        lane = "system_contract" if message.role == "system" else "recent_turns"
        source = f"{node.name}/{message.role}"
        yield _fragment(turn, "current_task" if index == asked else lane, source, spell(message))


def _response(turn: Turn, node: Node) -> Iterator[Entry]:
    if node.fold:
        yield _compaction(turn, node.fold)
        yield _fragment(turn, "artifact_summary", node.name, node.fold.summary)
    if said := (node.converses and node.text) or node.answer:
        yield _message(turn, said, node.model if turn.has_diagnostics and node.converses else "")
    if node.parse_failure:
        yield {"entry": "tool_proposals_rejected", "turn_id": turn.id, "reason": node.parse_failure}


def _calls(turn: Turn, step: int | None) -> Iterator[Entry]:
    for call in turn.tool_calls:
        if call.step != step:
            continue
        # Tryll does not know what a tool does, so this is the effect that promises least.
        told = {"id": call.id, "tool": call.name.strip() or "unnamed"}
        told |= {"effect": "external_side_effect", "input": call.arguments}
        yield {"entry": "tool_call", "turn_id": turn.id, "call": told}
        yield from _fate(call)


def _fate(call: ToolCall) -> Iterator[Entry]:
    about = {"call_id": call.id}
    match call.outcome:
        case "resumed":
            yield {"entry": "approval_granted", **about, "actor_id": ACTOR}
        case "cancelled":
            yield {"entry": "approval_denied", **about, "actor_id": ACTOR, "reason": call.reason}
        case "skipped":
            yield {"entry": "policy_denied", **about, "reason": call.reason}
        case "timed_out" | "disconnected":
            yield {"entry": "tool_failed", **about, "reason": call.reason}
    if call.ok and call.result is not None:
        said = {"summary": call.result, "data": call.result, "artifacts": [], "visibility": "model"}
        yield {"entry": "tool_result", "result": about | said}


def _fragment(turn: Turn, lane: str, source: str, content: str) -> Entry:
    fragment = {"lane": lane, "source": source, "content": content}
    size = {"estimated_tokens": estimate_tokens(content)}
    return {"entry": "context_fragment", "turn_id": turn.id, "fragment": fragment | size}


def _message(turn: Turn, content: str, model: str) -> Entry:
    message = {"role": "assistant", "content": content}
    served = {"served_model": model} if model.strip() else {}
    return {"entry": "model_message", "turn_id": turn.id, "message": message, **served}


def _compaction(turn: Turn, fold: Fold) -> Entry:
    folded = fold.folded_turns or 0
    end = folded if fold.covered_through is None else fold.covered_through + 1
    # A summary covers all that came before it, which is the range to give if no count is known.
    start = max(end - folded, 0) if folded else 0
    return {
        "entry": "context_compacted",
        "turn_id": turn.id,
        "estimated_tokens_before": fold.tokens_before or 0,
        "estimated_tokens_after": fold.tokens_after or estimate_tokens(fold.summary),
        "dropped_turn_start": start,
        "dropped_turn_end_exclusive": end,
    }


def _failure(turn: Turn, error: TurnError) -> Entry:
    models = [node.name for node in turn.nodes if node.converses]
    step = max(
        (i for i, name in enumerate(models) if error.node in (name, "")), default=len(models)
    )
    reason = error.message or str(error)
    return {"entry": "model_failed", "turn_id": turn.id, "step": step, "reason": reason}
