"""A recorded answer of a model server, as the bytes that a live request is sent.

| The recorded call               | A request for a stream gets   | Any other gets            |
|---------------------------------|-------------------------------|---------------------------|
| was answered                    | events that fold to its body  | its body                  |
| was refused with a status       | that status, headers and body | the same                  |
| failed within its stream        | the words, then the error     | the error, with a status  |
| ended with no finish            | the words, and no finish      | its body                  |
| lost its connection, or hung up | the words, then a hang-up     | a hang-up                 |
"""

from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from tryll_protocol.http.bodies import JSON_ARRAY, NDJSON, SSE, parse_object
from tryll_protocol.providers import common, kobold
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import Dialect
from tryll_protocol.resending.stand_ins import StandIns
from tryll_protocol.tryll.wire.message import is_omitted
from tryll_protocol.turns.turn import Node, Turn
from tryll_protocol.values import Json, count, text

_JSON = "application/json"
_SERVED_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry", "x-request-id")
_CONNECTION_LOST = "the connection ended before"
"""How the error begins in a recording that does not say `is_cut`."""

CallEnding = Literal["whole", "failed", "cut", "cancelled"]


class RecordedReply(Struct, kw_only=True):
    status: int | None = 200
    """None if no response came."""
    headers: dict[str, str] = {}
    body: Json | None = None
    page: str = ""
    """The text of a refusal that was not JSON."""
    ending: CallEnding = "whole"
    was_streamed: bool = False
    wait_ms: float = 0.0
    """Before its first word."""
    duration_ms: float = 0.0


class Delivery(NamedTuple):
    status: int | None
    """None if no response is to be sent."""
    headers: dict[str, str]
    chunks: list[bytes]
    is_stream: bool = False
    hangs_up: bool = False
    """The connection is then closed, with the body unfinished."""


def reply_of(turn: Turn, node: Node) -> RecordedReply | None:
    """The reply to one of a turn's calls, or None if the recording does not hold it."""
    exchange = node.exchange
    if exchange is None:
        return None
    errors = [error.message for error in turn.errors]
    ending: CallEnding = "whole"
    if node is turn.nodes[-1] and turn.status == "cancelled":
        ending = "cancelled"
    elif node is turn.nodes[-1] and turn.status == "error":
        is_cut = exchange.is_cut or any(error.startswith(_CONNECTION_LOST) for error in errors)
        ending = "cut" if is_cut else "failed"
    is_audio = exchange.headers.get("content-type", "").startswith("audio/")
    if exchange.response is None and ending == "whole" and not is_audio:
        return None
    first_word_ms = node.first_token_ms or (turn.ttft_ms or 0) - node.start_ms
    return RecordedReply(
        status=exchange.status or (200 if ending in ("whole", "failed") else None),
        headers=exchange.headers,
        body=exchange.response,
        page="".join(errors).removeprefix(f"HTTP {exchange.status}").removeprefix(": "),
        ending=ending,
        was_streamed=wants_stream(exchange.path, exchange.request),
        wait_ms=min(max(first_word_ms, 0), node.duration_ms),
        duration_ms=node.duration_ms,
    )


def wants_stream(target: str, body: Json | None) -> bool:
    dialect = dialect_for(target)
    request = dialect.read_request(body, target) if dialect and body else None
    return request is not None and request.stream


def delivery_of(
    reply: RecordedReply, target: str, stand_ins: StandIns, *, stream: bool
) -> Delivery:
    """`target` and `stream` are the live request's."""
    recorded = {name: value for name, value in reply.headers.items() if _is_header_value(value)}
    headers = {name: recorded[name] for name in _SERVED_HEADERS if name in recorded}
    content_type, status = recorded.get("content-type", "text/plain"), reply.status
    hangs_up = reply.ending in ("cut", "cancelled")
    dialect, body = dialect_for(target), stand_ins.filled(reply.body)
    is_refusal = status is not None and status >= 300
    if status and dialect and stream and not is_refusal:
        content_type, chunks = _stream(dialect, target, body or {}, reply.ending)
        return Delivery(status, headers | {"content-type": content_type}, chunks, True, hangs_up)
    if status is None or (hangs_up and not is_refusal):
        return Delivery(None, {}, [], hangs_up=True)
    if body is not None:
        if reply.was_streamed and body.get("error") and not is_refusal:
            code = count(body, "error", "code") or 0
            status, body = code if 400 <= code < 600 else 500, {"error": body["error"]}
        content_type, data = _JSON, msgspec.json.encode(body)
    elif reply.ending == "whole":
        size = reply.body["bytes"] if reply.body and is_omitted(reply.body) else 0
        data = stand_ins.silence(content_type, size)
    else:
        data = reply.page.encode() if is_refusal else b""
    return Delivery(status, headers | {"content-type": content_type}, [data])


def _is_header_value(value: str) -> bool:
    return value.isascii() and value.isprintable() and value == value.strip()


def _stream(
    dialect: Dialect, target: str, body: Json, ending: CallEnding
) -> tuple[str, list[bytes]]:
    """The content type and chunks of an answer, however it was first sent."""
    events, is_finished = _events(dialect, body, ending)
    stream_type = dialect.stream_type_for(target)
    if stream_type == NDJSON:
        return NDJSON, [msgspec.json.encode(event) + b"\n" for event in events]
    if stream_type == JSON_ARRAY:
        items = [b"," * bool(n) + msgspec.json.encode(event) for n, event in enumerate(events)]
        return _JSON, [b"[", *items, b"]"]
    usual_name = "message" if dialect is kobold.DIALECT else ""
    chunks = [_server_sent(event, text(event, "type") or usual_name) for event in events]
    if dialect.end_mark and is_finished:
        chunks.append(b"data: %s\n\n" % dialect.end_mark)
    return SSE, chunks


def _events(dialect: Dialect, body: Json, ending: CallEnding) -> tuple[list[Json], bool]:
    """The events of an answer, and whether they reach its finish."""
    error, answer = body.get("error"), common.without(body, "error")
    has_finish = bool(dialect.read_answer(answer).finish_reason)
    if not error and (ending == "whole" or has_finish):
        return list(dialect.unfold(body)), True
    events = list(dialect.unfold(answer))
    if has_finish and events and dialect.is_last(events[-1]):
        # Nothing is read after a last event, so the error was inside it.
        return [*events[:-1], list(dialect.unfold(body))[-1]], True
    names_events = any("type" in event for event in events)
    events = _without_finish(dialect, events) if answer else []
    if error and text(error, "type") == "error":  # the whole event was kept
        events.append(error)
    elif error:
        events.append({"type": "error", "error": error} if names_events else {"error": error})
    return events, False


def _without_finish(dialect: Dialect, events: list[Json]) -> list[Json]:
    """Drops the events at the end that say nothing, and only close the answer."""

    def content(some: list[Json]) -> object:
        folded: Json = {}
        for event in some:
            dialect.fold(folded, parse_object(msgspec.json.encode(event)))  # folding keeps parts
        answer = dialect.read_answer(common.joined(folded))
        return answer.text, answer.reasoning, answer.calls

    events = [event for event in events if not dialect.is_last(event)]
    said = content(events)
    while len(events) > 1 and content(events[:-1]) == said:
        events.pop()
    return events


def _server_sent(event: Json, name: str) -> bytes:
    named = f"event: {name}\n".encode() if name else b""
    return b"%sdata: %s\n\n" % (named, msgspec.json.encode(event))
