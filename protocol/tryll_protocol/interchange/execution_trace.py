"""`execution-trace`: dspy-rs 0.7.3's ExecutionTrace, and its text form for a prompt optimiser."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import to_builtins

from tryll_protocol.analysis.rules import Verdict
from tryll_protocol.turns.turn import Node, ToolCall, Turn

MAX_SCORE = 3.4e38
"""A score is an f32."""


def execution_trace(turn: Turn, verdicts: Sequence[Verdict] = ()) -> dict[str, Any]:
    given = _known({"input": turn.input, "variables": turn.variables})
    return {
        "inputs": {"data": given, "input_keys": list(given), "output_keys": []},
        "outputs": _prediction(turn),
        "feedback": _feedback(turn, verdicts),
        "intermediate_steps": [
            [node.name, _step(node, [call for call in turn.tool_calls if call.step == step])]
            for step, node in enumerate(turn.nodes)
        ],
        "errors": turn.problems,
        "metadata": {
            "turn": turn.id,
            "agent": turn.agent,
            "label": turn.label,
            "character": turn.character,
            "tags": turn.tags,
            "translated_from": turn.translated_from,
            "model": turn.model,
            "status": turn.status,
            "started_at": turn.started_at,
            "duration_ms": turn.duration_ms,
            "ttft_ms": turn.ttft_ms,
            "timing_source": turn.timing_source,
            "has_diagnostics": turn.has_diagnostics,
            "gaps": turn.gaps,
        },
    }


def format_for_reflection(trace: dict[str, Any]) -> str:
    """The sections are dspy-rs's. Values are JSON on one line, where it has Rust's Debug text."""
    return "\n".join(_reflection_lines(trace)) + "\n"


def _reflection_lines(trace: dict[str, Any]) -> Iterator[str]:
    steps = enumerate(trace["intermediate_steps"], 1)
    sections = {
        "Input:": [_json(trace["inputs"])],
        "Execution Steps:": [f"{n}. {_flat(name)}: {_json(value)}" for n, (name, value) in steps],
        "Output:": [_json(trace["outputs"])] if trace["outputs"] else [],
        "Errors:": [f"- {_flat(error)}" for error in trace["errors"]],
    }
    for heading, lines in sections.items():
        if lines:
            yield from (heading, *lines, "")
    if feedback := trace["feedback"]:
        yield "Evaluation:"
        yield f"Score: {feedback['score']:.3f}"
        yield f"Feedback: {_flat(feedback['feedback'])}"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _flat(text: str) -> str:
    """So that no text can pass for a heading."""
    return " ".join(text.splitlines())


def _prediction(turn: Turn) -> dict[str, Any] | None:
    if turn.status != "success" and not turn.answer and not turn.tool_calls:
        return None
    prompt, completion = turn.prompt_tokens or 0, turn.output_tokens or 0
    return {
        "data": _known({"answer": turn.answer, "tool_calls": [*map(_call, turn.tool_calls)]}),
        "lm_usage": {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        },
    }


def _feedback(turn: Turn, verdicts: Sequence[Verdict]) -> dict[str, Any] | None:
    """A person's score outranks the share of rules that passed."""
    failures = [f"{verdict.rule}: {fault}" for verdict in verdicts for fault in verdict.failures]
    if turn.score is not None:
        source, score, said = "score", max(-MAX_SCORE, min(turn.score, MAX_SCORE)), turn.note
    elif verdicts:
        passed = sum(verdict.passed for verdict in verdicts)
        source, score = "rules", passed / len(verdicts)
        said = f"{passed} of {len(verdicts)} rules passed"
    else:
        return None
    return {
        "score": score,
        "feedback": "; ".join(filter(None, (said, *failures))),
        "metadata": _known({"source": source, "rules": {v.rule: v.passed for v in verdicts}}),
    }


def _step(node: Node, calls: list[ToolCall]) -> dict[str, Any]:
    step = {
        "type": node.type or None,
        "exit": node.exit or None,
        "duration_ms": node.duration_ms,
        "model": node.model or None,
        "prompt": [_known(to_builtins(message)) for message in node.prompt],
        "text": node.text or node.answer or None,
        "retrieval": to_builtins(node.retrieval),
        "intent": to_builtins(node.intent),
        "fold": to_builtins(node.fold),
        "tool_calls": [*map(_call, calls)],
        "parse_failure": node.parse_failure or None,
    }
    if not (node.converses or node.retrieval or node.intent or node.fold):
        step["output"] = node.output
    return _known(step)


def _call(call: ToolCall) -> dict[str, Any]:
    told = {"name": call.name, "arguments": call.arguments, "outcome": call.outcome}
    return told | _known({"result": call.result})


def _known(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}
