"""Turns and events in the shapes that the page draws."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from tryll_capture.page.shapes import Badge, Card, Connection, Entry, Line, Note, Raw
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.diff import spell
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.stats import generating_ms
from tryll_protocol.schema import names
from tryll_protocol.turns.build import is_drop, read_error, unix_ms
from tryll_protocol.turns.turn import Node, PromptMessage, ToolCall, Turn
from tryll_protocol.turns.values import count, text

BADGES = {
    "gap": "gap",
    "stuck": "stuck",
    "busy": "busy",
    "cache_miss": "cache miss",
    "history_dropped": "history dropped",
    "no_hits": "no hits",
    "parse_failure": "parse failure",
}

_GAPS = {
    "paused": "recording was paused",
    "discarded": "the history was discarded",
    "overflow": "the recorder could not keep up",
    "journal_error": "the journal could not be written",
    "unclean_shutdown": "the daemon ended without warning",
    "epoch_change": "the connection changed",
    "reload_discard": "the editor reloaded",
}
_STATES = {"connected": "began", "dropped": "ended"}


def turn_entry(turn: Turn, found: list[Finding], *, open: bool = False) -> Entry:
    card = Card(
        id=turn.id,
        status=turn.status,
        open=open,
        input=turn.input,
        lines=list(_lines(turn)),
        findings=[Badge(f.kind, BADGES.get(f.kind, f.kind), f.text) for f in found],
        duration_ms=turn.duration_ms,
        ttft_ms=turn.ttft_ms,
        tokens_per_s=tokens_per_s(turn),
        score=turn.score,
        note=turn.note,
    )
    return Entry(
        seq=turn.first_seq, at=turn.started_at, agent=turn.agent, label=turn.label, card=card
    )


def event_entry(event: Event) -> Entry:
    agent = f"{event.epoch}:{event.agent_id}" if event.agent_id else str(event.epoch or "")
    return Entry(seq=event.seq, at=unix_ms(event), agent=agent, note=_note(event))


def raw(event: Event) -> Raw:
    envelope = msgspec.to_builtins(replace(event, payload={}))
    del envelope["payload"]
    heading = (event.seq, unix_ms(event), event.dir or "", event.kind, event.type, event.chunks)
    return Raw(*heading, _json(envelope), _json(event.payload))


def spelled(turn: Turn) -> Turn:
    """Without the diagnostics, which the page has in the turn's events."""
    calls = [replace(call, arguments=_arguments(call)) for call in turn.tool_calls]
    nodes = [_spelled_node(node) for node in turn.nodes]
    variables = _texts(turn.variables)
    return replace(turn, nodes=nodes, tool_calls=calls, variables=variables, diagnostics=None)


def connection(epoch: int, context: list[Event]) -> Connection:
    sessions = (event for event in context if event.type == names.CREATE_SESSION_REQUEST)
    game = next((text(event.payload, "game_name") for event in sessions), "")
    at = unix_ms(context[0]) if context else 0
    return Connection(epoch, game, at, any(map(is_drop, context)))


def tokens_per_s(turn: Turn) -> float | None:
    spent_ms = generating_ms(turn)
    return (
        round(turn.output_tokens * 1000 / spent_ms, 1) if turn.output_tokens and spent_ms else None
    )


def _lines(turn: Turn) -> Iterator[Line]:
    by_node = "\n".join(node.answer for node in turn.nodes if node.answer) == turn.answer
    for step, node in enumerate(turn.nodes):
        if node.answer and by_node:
            yield Line("answer", node.answer, node.name)
        yield from (_call(call) for call in turn.tool_calls if call.step == step)
    yield from (_call(call) for call in turn.tool_calls if call.step is None)
    if not by_node:
        yield Line("answer", turn.answer)
    for pause in turn.pauses:
        if pause.cause != "tool_call":
            yield Line("pause", pause.ending.replace("_", " "), pause.node)
    yield from (Line("error", str(error)) for error in turn.errors)


def _call(call: ToolCall) -> Line:
    given = call.arguments
    if isinstance(given, dict):
        said = ", ".join(f"{name}: {_json(value)}" for name, value in given.items())
    else:
        said = "" if given is None else _text(given)
    return Line("call", said, call.name, call.result, "" if call.ok else call.reason)


def _arguments(call: ToolCall) -> dict[str, str]:
    if isinstance(call.arguments, dict):
        return _texts(call.arguments)
    return {} if call.arguments is None else {"(as written)": _text(call.arguments)}


def _spelled_node(node: Node) -> Node:
    """What has a field of its own is not repeated in `output`."""
    explained = node.converses or node.retrieval or node.intent or node.fold or node.text
    return replace(
        node,
        parameters={name: _setting(value) for name, value in node.parameters.items()},
        output={} if explained else _texts(node.output),
        prompt=[PromptMessage(message.role, spell(message)) for message in node.prompt],
        replacements=[_texts(each) for each in node.replacements],
        removals=[_texts(each) for each in node.removals],
    )


def _setting(value: Any) -> str:
    """Tryll describes a node's tools as a list of lines."""
    is_prose = isinstance(value, list) and any(isinstance(v, str) and " " in v for v in value)
    return "\n".join(map(_text, value)) if is_prose else _text(value)


def _gap(event: Event) -> Note:
    reason, missed = text(event.payload, "reason"), count(event.payload, "missed")
    lost = "" if missed is None else f"; {missed:,} message{'s' * (missed != 1)} not recorded"
    return Note("gap", f"Capture gap: {_GAPS.get(reason, reason)}{lost}")


def _connection(event: Event) -> Note:
    state, reason = text(event.payload, "state"), text(event.payload, "reason")
    name = f"Connection {event.epoch}" if event.epoch else "Connection"
    said = f"{name} {_STATES.get(state, state)}{reason and f': {reason}'}"
    return Note("error" if state == "failed" else "connection", said)


def _error(event: Event) -> Note:
    return Note("error", str(read_error(event)))


_NOTES: dict[str, Callable[[Event], Note]] = {
    names.LOG_MARKER: lambda event: Note("bookmark", text(event.payload, "text")),
    names.LOG_CAPTURE_GAP: _gap,
    names.LOG_CONNECTION_STATE: _connection,
    names.LOG_LOCAL_ERROR: _error,
    names.ERROR_RESPONSE: _error,
    names.CREATE_AGENT_RESPONSE: lambda _: Note("agent", "created"),
    names.DESTROY_AGENT_REQUEST: lambda _: Note("agent", "destroyed"),
}


def _note(event: Event) -> Note | None:
    return _NOTES[event.type](event) if event.type in _NOTES else None


def _texts(values: dict[str, Any]) -> dict[str, str]:
    return {name: _text(value) for name, value in values.items()}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
