"""Turns and events in the shapes that the page draws."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import msgspec
from msgspec.structs import replace

from tryll_capture.viewer.page.shapes import (
    Badge,
    Card,
    CardLine,
    FeedEntry,
    ListedConnection,
    Note,
    Raw,
    RawCall,
    TurnDetail,
)
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.diff import setup_of, spell
from tryll_protocol.analysis.prompt_cuts import why_cuts_cannot_be_told
from tryll_protocol.analysis.summary import Summary, summary_of
from tryll_protocol.analysis.timeline import timeline
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.build import read_error, unix_ms
from tryll_protocol.turns.details import details, duration, missing_diagnostics
from tryll_protocol.turns.turn import Node, PromptMessage, Speech, ToolCall, Turn
from tryll_protocol.turns.wait import wait_of
from tryll_protocol.values import count, text

HOLE = "[… not recorded …]"
"""It stands where a capture gap took part of an answer. static/cards.js marks it."""

GAPS = {
    "paused": "recording was paused",
    "discarded": "the history was discarded",
    "overflow": "the recorder could not keep up",
    "journal_error": "the journal could not be written",
    "unclean_shutdown": "the daemon ended without warning",
    "epoch_change": "the connection changed",
    "reload_discard": "the editor reloaded",
}
_STATES = {"connected": "began", "dropped": "ended"}


def turn_entry(
    turn: Turn, summary: Summary, bookmarks: list[str], *, open: bool = False
) -> FeedEntry:
    speed = summary.tokens_per_s
    heard = turn.speech and turn.speech.heard
    card = Card(
        id=turn.id,
        kind=turn.kind,
        status=turn.status,
        open=open,
        failed=summary.failed,
        input=turn.input or heard or turn.input,
        addresser=turn.addresser,
        spoken=bool(heard) and turn.input in (None, "", heard),
        lines=list(_lines(turn)),
        findings=[Badge(f.kind, f.kind.replace("_", " "), f.text) for f in summary.findings],
        duration_ms=turn.duration_ms,
        ttft_ms=first_token_ms(summary),
        tokens_per_s=speed and round(speed, 1),
        cost_usd=summary.cost_usd,
        score=turn.score,
        note=turn.note,
        tags=turn.tags,
        bookmarks=bookmarks,
    )
    return FeedEntry(
        seq=turn.first_seq,
        at=turn.started_at,
        agent=turn.agent,
        character=turn.character,
        card=card,
    )


def turn_detail(turn: Turn, entry: FeedEntry, previous: str, around: list[Summary]) -> TurnDetail:
    """`around` are the calls that may have served it."""
    advice = [*missing_diagnostics(turn), why_cuts_cannot_be_told(turn)]
    return TurnDetail(
        turn=_spelled(turn),
        entry=entry,
        previous=previous,
        setups=[setup_of(node, turn) if node.prompt else [] for node in turn.nodes],
        advice=[sentence for sentence in advice if sentence],
        wait=list(wait_of(turn).breakdown(turn.duration_ms, turn.paused_ms).items()),
        timeline=timeline(summary_of(turn, []), around) if around else None,
        calls=_raw_calls(turn),
    )


def first_token_ms(turn: Summary) -> float | None:
    """The first token of an answer that was not streamed came with its last."""
    if turn.ttft_ms is None and turn.status == "success" and (turn.answer or turn.called):
        return turn.duration_ms
    return turn.ttft_ms


def event_entry(event: Event) -> FeedEntry:
    """A bookmark that is tied to a turn belongs to that turn's agent."""
    note = _note(event)
    if note and note.turn:
        agent = ":".join(note.turn.split(":")[:2])
    else:
        agent = f"{event.epoch}:{event.agent_id}" if event.agent_id else str(event.epoch or "")
    return FeedEntry(seq=event.seq, at=unix_ms(event), agent=agent, note=note)


def raw(event: Event) -> Raw:
    envelope = msgspec.to_builtins(replace(event, payload={}))
    del envelope["payload"]
    heading = (event.seq, unix_ms(event), event.dir or "", event.kind, event.type, event.chunks)
    return Raw(*heading, _json(envelope), _json(event.payload))


def _spelled(turn: Turn) -> Turn:
    """With every free-form value as text, and without what the page has in the turn's events."""
    turn = _with_holes(turn)
    calls = [replace(call, arguments=_arguments(call)) for call in turn.tool_calls]
    nodes = [_spelled_node(node) for node in turn.nodes]
    variables = _texts(turn.variables)
    tools = [replace(tool, schema=None) for tool in turn.tools]
    return replace(
        turn, nodes=nodes, tools=tools, tool_calls=calls, variables=variables, diagnostics=None
    )


def connection(epoch: int, context: list[Event], *, ended: bool) -> ListedConnection:
    sessions = (event for event in context if event.type == names.CREATE_SESSION_REQUEST)
    game = next((text(event.payload, "game_name") for event in sessions), "")
    began = unix_ms(context[0]) if context and _is_beginning(context[0]) else 0
    return ListedConnection(epoch, game, began, ended)


def _is_beginning(event: Event) -> bool:
    """A connection that was made during a pause has only its later events on record."""
    return event.type == names.CONNECTION_READY or text(event.payload, "state") == "connected"


def _raw_calls(turn: Turn) -> list[RawCall]:
    calls = []
    for call in (node.exchange for node in turn.nodes if node.exchange):
        about = f"{call.upstream}{call.path} · {call.status or 'no answer'}"
        bodies = ["" if body is None else _json(body) for body in (call.request, call.response)]
        calls.append(RawCall(about, *bodies))
    return calls


def _with_holes(turn: Turn) -> Turn:
    """So that the words on the two sides of a gap are never read as one sentence."""
    if not turn.answer_gaps:
        return turn

    def holed(start: int, end: int) -> str:
        edges = [start, *(gap for gap in turn.answer_gaps if start <= gap <= end), end]
        return f" {HOLE} ".join(turn.answer[i:j].strip() for i, j in pairwise(edges)).strip()

    nodes, end = [], 0
    for node in turn.nodes:
        start = turn.answer.find(node.answer, end)
        if node.answer and start >= 0:
            end = start + len(node.answer)
            answer = holed(start, end)
            node = replace(
                node, answer=answer, text=answer if node.text == node.answer else node.text
            )
        nodes.append(node)
    return replace(turn, nodes=nodes, answer=holed(0, len(turn.answer)), answer_gaps=[])


def _lines(whole: Turn) -> Iterator[CardLine]:
    turn = _with_holes(whole)
    is_plain = turn.is_dialogue and (turn.lines is None or bool(whole.answer_gaps))
    answers = [node.answer for node in turn.nodes if node.answer]
    by_node = is_plain and "\n".join(answers) == turn.answer
    for step, node in enumerate(turn.nodes):
        if node.answer and by_node:
            yield CardLine("answer", node.answer)
        yield from (_call(call) for call in turn.tool_calls if call.step == step)
    yield from (_call(call) for call in turn.tool_calls if call.step is None)
    if not is_plain:
        yield from _said(turn)
    elif not by_node:
        yield CardLine("answer", turn.answer)
    for pause in turn.pauses:
        if pause.cause != "tool_call":
            yield CardLine("pause", pause.ending.replace("_", " "), pause.node)
    if turn.speech and (voice := _voice(turn.speech)):
        yield CardLine("speech", voice)
    yield from (CardLine("error", str(error)) for error in turn.errors)


def _said(turn: Turn) -> Iterator[CardLine]:
    said = turn.said if turn.is_dialogue else []
    has_others = any(line.speaker != turn.character for line in said)
    for line in said:
        yield CardLine("answer", line.text, speaker=line.speaker if has_others else "")
    if turn.answer and not said:
        yield CardLine("output", turn.answer)


def _voice(speech: Speech) -> str:
    times = {
        "first audio after": speech.first_audio_ms,
        "played for" if speech.interrupted_ms is None else "interrupted after": speech.played_ms,
    }
    return " · ".join(f"{what} {duration(ms)}" for what, ms in times.items() if ms is not None)


def _call(call: ToolCall) -> CardLine:
    given = call.arguments
    if isinstance(given, dict):
        said = ", ".join(f"{name}: {_json(value)}" for name, value in given.items())
    else:
        said = "" if given is None else _text(given)
    return CardLine("call", said, call.name, call.result, "" if call.ok else call.reason)


def _arguments(call: ToolCall) -> dict[str, str]:
    if isinstance(call.arguments, dict):
        return _texts(call.arguments)
    return {} if call.arguments is None else {"(as written)": _text(call.arguments)}


def _spelled_node(node: Node) -> Node:
    """Its `output` becomes all that it reported and that has no field of its own."""
    explained = node.converses or node.retrieval or node.intent or node.fold or node.text
    nested = {key: value for key, value in node.output.items() if isinstance(value, dict | list)}
    reported = {detail.label: detail.text for detail in details(node)}
    return replace(
        node,
        engine={},
        exchange=None,
        parameters={name: _setting(value) for name, value in node.parameters.items()},
        output=reported if explained or reported else _texts(nested),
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
    return Note("gap", f"Capture gap: {GAPS.get(reason, reason)}{lost}")


def _connection(event: Event) -> Note:
    state, reason = text(event.payload, "state"), text(event.payload, "reason")
    name = f"Connection {event.epoch}" if event.epoch else "Connection"
    said = f"{name} {_STATES.get(state, state)}{reason and f': {reason}'}"
    return Note("error" if state == "failed" else "connection", said)


def _bookmark(event: Event) -> Note:
    return Note("bookmark", text(event.payload, "text"), text(event.payload, "turn"))


def _error(event: Event) -> Note:
    return Note("error", str(read_error(event)))


_NOTES: dict[str, Callable[[Event], Note]] = {
    names.LOG_MARKER: _bookmark,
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
