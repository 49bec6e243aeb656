"""A model server's turn as Tryll's `debug_info`, with a node for each call."""

import msgspec

from tryll_protocol.calls.call import Call, Result, with_ids
from tryll_protocol.calls.dialects import SESSION
from tryll_protocol.reading.definition import NODE
from tryll_protocol.tryll.wire.codec import MAX_MESSAGE
from tryll_protocol.tryll.wire.message import omitted
from tryll_protocol.values import Json

_BUDGET = MAX_MESSAGE - 64 * 1024
_BULKIEST_FIRST = (
    ("exchange", "request"),
    ("exchange", "response"),
    ("input", "prompt"),
    ("input", "tools"),
    ("", "parameters"),
    ("", "output"),
)


def debug_info(calls: list[Call], results: list[Result]) -> Json:
    began_at, last = calls[0].began_at, calls[-1]
    duration = last.last_at - began_at
    working = sum(call.last_at - call.began_at for call in calls)
    info = {
        "schema_version": 2,
        "translated_from": calls[0].dialect.name,
        "timing_source": "client",
        "status": results[-1].status if last.ended else "incomplete",
        "duration_s": duration / 1e6,
        "time_to_first_token_ms": first_words_ms(calls),
        "paused_duration_s": (duration - working) / 1e6,
        "pause_count": len(calls) - 1,
        "tool_calls": [],
        "nodes": [
            _node(*pair, step) for step, pair in enumerate(zip(calls, results, strict=True), 1)
        ],
        "errors": [{"message": each.error, "node_name": NODE} for each in results if each.error],
    }
    if overlapping := _overlapping(calls):
        info["overlapping"] = overlapping
    return _fitted(msgspec.to_builtins(info))


def first_words_ms(calls: list[Call]) -> float:
    """0 if none were streamed, as Tryll has it."""
    times = (call.first_words_at for call in calls if call.first_words_at is not None)
    return (next(times, calls[0].began_at) - calls[0].began_at) / 1e3


def _node(call: Call, result: Result, step: int) -> Json:
    request, answer = call.request, result.answer
    parameters = dict(request.parameters)
    asked_for = parameters.get("model_name")
    if answer.model and answer.model != asked_for:
        parameters |= _present(model_name=answer.model, requested_model=asked_for)
    found: Json = {"parameters": parameters}
    if call.sent.body is not None:
        found["input"] = _present(prompt=request.prompt, tools=request.tools)
    if call.first_audio_at is not None:
        found["tts"] = {"time_to_first_audio_ms": (call.first_audio_at - call.began_at) / 1e3}
    if call.first_token_at is not None:
        found["first_token_ms"] = (call.first_token_at - call.began_at) / 1e3
    found["output"] = _present(
        finish_reason=answer.finish_reason,
        error_type=result.error_type,
        text=answer.text,
        reasoning_content=answer.reasoning,
        tool_calls=with_ids(answer.calls, step),
    )
    found["usage"] = answer.usage
    found["exchange"] = _present(
        dialect=call.dialect.name,
        upstream=call.sent.upstream,
        path=call.sent.path,
        request=None if call.dialect is SESSION else call.body,
        status=call.http_status,
        headers=call.received and call.received.headers,
        response=result.response,
        is_cut=call.ended and call.ended.by == "drop",
    )
    return {
        "_type": "GenerateNode" if call.first_audio_at is None else "GenerateAndSpeakNode",
        "name": NODE,
        "exit_route": "tool_called" if answer.calls else "default",
        "duration_s": (call.last_at - call.began_at) / 1e6,
        "diagnostics": found,
    }


def _overlapping(calls: list[Call]) -> list[Json]:
    """Times count from the turn's start."""
    found = []
    for call in calls:
        start = call.began_at - calls[0].began_at
        for other in call.ended.overlaps if call.ended else ():
            end_ms = None if other.ended_us is None else (start + other.ended_us) / 1e3
            found.append(
                {"turn": other.turn, "start_ms": (start + other.began_us) / 1e3, "end_ms": end_ms}
            )
    return found


def _present(**values: object) -> Json:
    return {key: value for key, value in values.items() if value}


def _fitted(info: Json) -> Json:
    """Put sizes in place of the bulkiest parts, oldest first, until a reader would take it."""
    excess = len(msgspec.json.encode(info)) - _BUDGET
    for section, key in _BULKIEST_FIRST if excess > 0 else ():
        for node in info["nodes"]:
            holder = node["diagnostics"].get(section, {}) if section else node["diagnostics"]
            if excess > 0 and key in holder:
                size = len(msgspec.json.encode(holder[key]))
                holder[key] = omitted(size, size)
                excess -= size - len(msgspec.json.encode(holder[key]))
    return info
