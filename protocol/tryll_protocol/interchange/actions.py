"""`agent-actions`: llmtrace-core 0.1.5's AgentAction, from turns and from the game's requests."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from uuid import UUID, uuid5

import msgspec

from tryll_protocol.agent_log.model import Event, format_utc
from tryll_protocol.agent_log.tracker import MAX_PENDING
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.build import read_error, unix_ms
from tryll_protocol.turns.turn import Node, ToolCall, Turn
from tryll_protocol.values import span, text

Action = dict[str, Any]

MAX_RESULT_BYTES = 4096

_NAMESPACE = UUID("6f1d0c0e-52b7-4b0e-9a43-7c1e5d2a8b64")
_LAST_MS = 253_402_300_799_999
"""The end of the year 9999."""


class _Kind(NamedTuple):
    action_type: str
    reply: str
    file_operation: str | None = None


_REQUESTS = {
    names.DOWNLOAD_MODEL_REQUEST: _Kind("web_access", names.DOWNLOAD_COMPLETE),
    names.SAVE_DIALOG_REQUEST: _Kind("file_access", names.SAVE_DIALOG_RESPONSE, "write"),
    names.LOAD_DIALOG_REQUEST: _Kind("file_access", names.LOAD_DIALOG_RESPONSE, "read"),
    names.SAVE_GAME_MEMORY_REQUEST: _Kind("file_access", names.SAVE_GAME_MEMORY_RESPONSE, "write"),
    names.LOAD_GAME_MEMORY_REQUEST: _Kind("file_access", names.LOAD_GAME_MEMORY_RESPONSE, "read"),
    names.DEBUG_COMMAND_REQUEST: _Kind("command_execution", names.DEBUG_COMMAND_RESPONSE),
}
_REPLIES = {kind.reply: request for request, kind in _REQUESTS.items()}
_SUBJECTS = ("path", "command", "model_name")
_NOT_CONTENT = frozenset({"request_id", "agent_id", "undecoded"})


class ActionExchange(NamedTuple):
    """A request that is an action, and its answer. Either may not have been recorded."""

    type: str
    events: list[Event]


def turn_actions(turn: Turn) -> list[Action]:
    actions = []
    for step, node in enumerate(turn.nodes):
        if node.retrieval or node.intent or node.type.startswith("Classify"):
            actions.append(_skill(turn, step, node))
        actions += (_tool(turn, call) for call in turn.tool_calls if call.step == step)
    return actions + [_tool(turn, call) for call in turn.tool_calls if call.step is None]


def exchanges(events: Iterable[Event]) -> Iterator[ActionExchange]:
    """Each as soon as it is answered, then those that never were."""
    pending: dict[tuple[int, int], Event] = {}
    for event in events:
        key = event.epoch, event.request_id
        request = pending.get(key)
        if event.type in _REQUESTS:
            if request or len(pending) >= MAX_PENDING:
                forgotten = pending.pop(key if request else next(iter(pending)))
                yield ActionExchange(forgotten.type, [forgotten])
            pending[key] = event
        elif request and event.kind in ("reply", "error", "local_error"):
            yield ActionExchange(request.type, [pending.pop(key), event])
        elif event.type in _REPLIES:
            yield ActionExchange(_REPLIES[event.type], [event])
    yield from (ActionExchange(request.type, [request]) for request in pending.values())


def request_action(exchange: ActionExchange) -> Action:
    kind, events = _REQUESTS[exchange.type], exchange.events
    first, last = events[0], events[-1]
    given = _content(first) if first.kind == "request" else {}
    result, success = _answer(last)
    # The first text will do where a release has renamed the field.
    subjects = (text(first.payload, key) for key in (*_SUBJECTS, *given))
    return _action(
        f"{first.epoch}/{first.seq}/{first.utc}",
        kind.action_type,
        next(filter(None, subjects), exchange.type.removesuffix("Request")),
        arguments=given or None,
        result=result,
        duration_ms=span(last.t_ms - first.t_ms) if len(events) == 2 else None,
        success=success,
        file_operation=kind.file_operation,
        at=unix_ms(first),
        metadata={
            "request": exchange.type,
            "epoch": first.epoch,
            "request_id": first.request_id,
            "agent": first.agent_id and f"{first.epoch}:{first.agent_id}",
            "outcome": last.kind == "request" and "unanswered",
            "undecoded": any(event.payload.get("undecoded") for event in events) and "true",
        },
    )


def cut(result: str) -> str:
    """llmtrace cuts at this byte itself, and panics if that splits a character."""
    return result.encode(errors="replace")[:MAX_RESULT_BYTES].decode(errors="ignore")


def _content(event: Event) -> dict[str, Any]:
    return {key: value for key, value in event.payload.items() if key not in _NOT_CONTENT}


def _answer(event: Event) -> tuple[Any, bool]:
    if event.kind == "request":
        return None, False
    if event.kind != "reply":
        return str(read_error(event)), False
    refused = event.payload.get("success") is False or event.payload.get("ok") is False
    return _content(event) or None, not refused


def _tool(turn: Turn, call: ToolCall) -> Action:
    return _action(
        f"{turn.id}/{turn.started_at}/call/{turn.tool_calls.index(call)}",
        "tool_call",
        call.name,
        arguments=call.arguments,
        result=call.result,
        duration_ms=call.duration_ms,
        success=call.ok,
        at=turn.started_at + round(call.start_ms),
        metadata=_about(turn, call.node)
        | {"call_id": call.id, "disposition": call.disposition, "outcome": call.outcome},
    )


def _skill(turn: Turn, step: int, node: Node) -> Action:
    found = node.retrieval or node.intent
    return _action(
        f"{turn.id}/{turn.started_at}/node/{step}",
        "skill_invocation",
        node.name,
        arguments={"query": found.query} if found and found.query else None,
        result=node.retrieval.hits if node.retrieval else node.intent or node.output or None,
        duration_ms=node.duration_ms if turn.has_diagnostics else None,
        success=not any(error.node == node.name for error in turn.errors),
        at=turn.started_at + round(node.start_ms),
        metadata=_about(turn, node.name) | {"node_type": node.type, "exit": node.exit},
    )


def _about(turn: Turn, node: str) -> dict[str, Any]:
    return {"turn": turn.id, "agent": turn.agent, "node": node, "gaps": ",".join(turn.gaps)}


def _action(
    identity: str,
    action_type: str,
    name: str,
    *,
    arguments: Any,
    result: Any,
    duration_ms: float | None,
    success: bool,
    file_operation: str | None = None,
    at: int,
    metadata: dict[str, Any],
) -> Action:
    whole = _string(result)
    kept = whole and cut(whole)
    metadata |= {"result_truncated": kept != whole and "true"}
    return {
        "id": str(uuid5(_NAMESPACE, identity)),
        "action_type": action_type,
        "name": name,
        "arguments": _string(arguments),
        "result": kept,
        "duration_ms": None if duration_ms is None else round(duration_ms),
        "success": success,
        "exit_code": None,
        "http_method": None,
        "http_status": None,
        "file_operation": file_operation,
        "timestamp": format_utc(min(at, _LAST_MS)),
        "metadata": {key: str(value) for key, value in metadata.items() if value},
    }


def _string(value: Any) -> str | None:
    return value if isinstance(value, str | None) else msgspec.json.encode(value).decode()
