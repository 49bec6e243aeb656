"""A model server's turn in Tryll's form: putting its reading in, and getting its calls out.

Journals of format 2 and all exports hold such turns as messages. Their diagnostics have each
request and answer, so they can be read anew like any other.
"""

import msgspec

from tryll_protocol.agent_log.model import Event
from tryll_protocol.agent_log.outcome import Outcome
from tryll_protocol.calls.call import Call, Result, why_not_dialogue
from tryll_protocol.calls.debug_info import first_words_ms
from tryll_protocol.calls.dialects import SESSION, UNKNOWN
from tryll_protocol.calls.projection import tokens_generated
from tryll_protocol.calls.sanitise import clipped
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import (
    ChatMessage,
    FunctionCall,
    ModelAnswer,
    ModelRequest,
    OfferedTool,
)
from tryll_protocol.reading.model import VERSION, CallText, Reading
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.debug_info import read_reading
from tryll_protocol.values import Json, count, table, tables, text


def outcome_of_calls(calls: list[Call], results: list[Result]) -> Outcome:
    duration_ms = (calls[-1].last_at - calls[0].began_at) / 1e3
    status, tokens = results[-1].status, tokens_generated(results)
    return Outcome(status, tokens, True, duration_ms, first_words_ms(calls), client_timed=True)


def diagnostics_of(events: list[Event]) -> Json:
    """Empty unless the turn is a model server's."""
    found = (table(event.payload, "debug_info") for event in reversed(events))
    return next((info for info in found if "translated_from" in info), {})


def put_reading(events: list[Event], reading: Reading) -> None:
    """It changes the events."""
    shown = msgspec.to_builtins(reading)
    for key in ("input", "is_input_a_prompt"):
        shown.pop(key, None)
    diagnostics_of(events)["reading"] = shown
    if sent := _sent(events):
        sent["text"] = clipped(reading.input)
        sent.pop("is_prompt", None)
        if reading.is_input_a_prompt:
            sent["is_prompt"] = True


def exported_reading(events: list[Event], *, is_readable: bool) -> Reading | None:
    """An export's own reading saw the whole recording, so it holds unless ours is newer."""
    reading, sent = read_reading(diagnostics_of(events)), _sent(events)
    if reading is None or (reading.version < VERSION and is_readable):
        return None
    reading.input, reading.is_input_a_prompt = text(sent, "text"), "is_prompt" in sent
    return reading


def call_texts_in(events: list[Event], character: str) -> list[CallText]:
    """None of a turn whose prompts were not recorded, or were left out."""
    info = diagnostics_of(events)
    nodes = [table(node, "diagnostics") for node in tables(info, "nodes")]
    if not (nodes and tables(nodes[0], "input", "prompt")):
        return []
    try:
        calls = [_call_text(node, character, text(info, "status")) for node in nodes]
    except msgspec.ValidationError:  # the file has been edited
        return []
    if info["translated_from"] == SESSION.name:
        calls[0].input = text(_sent(events), "text")
    return calls


def _call_text(node: Json, character: str, status: str) -> CallText:
    exchange = table(node, "exchange")
    path, body = text(exchange, "path"), table(exchange, "request")
    dialect = dialect_for(path)
    request = (dialect and dialect.read_request(body, path)) or ModelRequest()
    answer = dialect.read_answer(table(exchange, "response")) if dialect else ModelAnswer()
    if dialect:
        dialect.reconcile(request, answer)
    prompt = msgspec.convert(tables(node, "input", "prompt"), list[ChatMessage])
    request.is_raw = request.is_raw and len(prompt) == len(request.prompt)
    request.prompt, request.parameters = prompt, request.parameters or table(node, "parameters")
    request.tools = msgspec.convert(tables(node, "input", "tools"), list[OfferedTool])
    return CallText(
        request=request,
        answer=text(node, "output", "text"),
        tool_calls=msgspec.convert(tables(node, "output", "tool_calls"), list[FunctionCall]),
        answer_link=answer.link,
        is_answered=status == "success",
        path=path,
        has_dialect=exchange.get("dialect") != UNKNOWN.name,
        not_dialogue=why_not_dialogue(body, count(exchange, "status")),
        character=character,
    )


def _sent(events: list[Event]) -> Json:
    return next((event.payload for event in events if event.type == names.SEND_MESSAGE_REQUEST), {})
