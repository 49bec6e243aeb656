"""`turn-trace`: navi-core 0.3.7's TurnTrace."""

from collections.abc import Sequence
from typing import Any

from tryll_protocol.analysis.rules import Verdict
from tryll_protocol.interchange.provider import provider_of
from tryll_protocol.turns.turn import ToolCall, Turn

# By a paused call's outcome: the approval's decision, and the ledger's if one was reached.
_DECISIONS = {
    "resumed": ("approved", "Granted"),
    "cancelled": ("denied", "Denied"),
    "skipped": ("denied", "Denied"),
    "timed_out": ("requested", "Expired"),
    "disconnected": ("requested", "Expired"),
    "waiting": ("requested", None),
    "unknown": ("requested", None),
}


def turn_trace(turn: Turn, verdicts: Sequence[Verdict] = ()) -> dict[str, Any]:
    paused = [call for call in turn.tool_calls if call.outcome in _DECISIONS]
    tools = list(dict.fromkeys(tool.name for tool in turn.tools))
    return {
        "version": 1,
        "turn_id": turn.id,
        # navi names a file after it, so it has no colon.
        "session_id": f"epoch-{turn.epoch}-agent-{turn.agent_id}",
        "started_at": turn.started_at,
        "ended_at": turn.ended_at,
        "model_provider": provider_of(turn),
        "model_name": turn.model,
        "task": turn.input or "",
        "visible_tool_count": len(tools),
        "visible_tools": tools,
        "deferred_tools_discovered": [],
        "tool_calls": [_call(call) for call in turn.tool_calls],
        "approvals": [_approval(call) for call in paused],
        "capabilities": [entry for call in paused for entry in _ledger(turn, call)],
        "verifier_results": [_verifier(verdict) for verdict in verdicts],
        "metrics": {
            "input_tokens": turn.prompt_tokens or 0,
            "output_tokens": turn.output_tokens or 0,
            "cache_creation_tokens": 0,
            "cache_read_tokens": turn.cached_tokens or 0,
            "tool_call_count": len(turn.tool_calls),
            "failed_tool_calls": sum(not call.ok for call in turn.tool_calls),
            "approval_count": len(paused),
            "verifier_count": len(verdicts),
            "retry_count": 0,
            "rollback_count": 0,
            "wall_time_ms": turn.ended_at - turn.started_at,
        },
        "outcome": _outcome(turn),
        "final_message": turn.answer,
    }


def _call(call: ToolCall) -> dict[str, Any]:
    return {
        "invocation": {"id": call.id, "tool_name": call.name, "input": call.arguments},
        "result": {"invocation_id": call.id, "ok": call.ok, "output": call.result},
        "duration_ms": round(call.duration_ms or 0),
        "was_retry": False,
        "was_rolled_back": False,
        "error_code": None if call.ok else call.outcome,
    }


def _approval(call: ToolCall) -> dict[str, Any]:
    return {
        "tool_name": call.name,
        "risk": "tool",
        "decision": _DECISIONS[call.outcome][0],
        "duration_ms": round(call.duration_ms or 0),
    }


def _ledger(turn: Turn, call: ToolCall) -> list[dict[str, Any]]:
    entries = [
        ("Requested", call.start_ms, ""),
        (_DECISIONS[call.outcome][1], call.start_ms + (call.duration_ms or 0), call.reason),
    ]
    return [
        {
            "capability": {"Custom": call.name},
            "scope": {"SingleCall": call.id},
            "decision": decision,
            "at_ms": turn.started_at + round(at_ms),
            "justification": reason,
        }
        for decision, at_ms, reason in entries
        if decision
    ]


def _verifier(verdict: Verdict) -> dict[str, Any]:
    return {
        "verifier": verdict.rule,
        "command": verdict.demands,
        "passed": verdict.passed,
        "duration_ms": 0,
        "exit_code": None,
    }


def _outcome(turn: Turn) -> str | dict[str, str]:
    if turn.status == "success":
        whole = turn.is_successful and all(call.ok for call in turn.tool_calls)
        return "Success" if whole else "PartialSuccess"
    if turn.status == "error":
        return {"Failed": "; ".join(turn.problems)}
    return {"Stopped": turn.problems[-1]}
