"""A translated turn's `debug_info`: Tryll's envelope, with a node for each call to the model."""

from typing import Literal

import msgspec
from msgspec import Struct, field

from tryll_protocol.calls.output import Mark
from tryll_protocol.providers.model import ModelAnswer, ModelRequest
from tryll_protocol.tryll.wire.codec import MAX_MESSAGE
from tryll_protocol.tryll.wire.message import omitted
from tryll_protocol.values import Json

NODE = "model"

Status = Literal["Success", "Error", "Cancelled"]

_BUDGET = MAX_MESSAGE - 64 * 1024
_BULKIEST_FIRST = (
    ("exchange", "request"),
    ("exchange", "response"),
    ("input", "prompt"),
    ("input", "tools"),
    ("", "parameters"),
    ("", "output"),
)


class Step(Struct, kw_only=True):
    """One call to the model. Times are microseconds."""

    dialect: str
    request: ModelRequest
    began_at: int
    asked: Mark
    path: str = ""
    body: Json | None = None
    answered: Mark = None
    ended_at: int = 0
    first_audio_at: int | None = None
    said: list[str] = []
    status: int | None = None
    headers: dict[str, str] = {}
    response: Json | None = None
    answer: ModelAnswer = field(default_factory=ModelAnswer)
    error: str = ""
    error_type: str = ""


def debug_info(steps: list[Step], status: Status, first_text_at: int | None, now: Mark) -> Json:
    """It has only the words whose mark is `now`."""
    began_at = steps[0].began_at
    duration = steps[-1].ended_at - began_at
    working = sum(step.ended_at - step.began_at for step in steps)
    errors = [step.error for step in steps if step.error and step.answered == now]
    info = {
        "schema_version": 2,
        "translated_from": steps[0].dialect,
        "timing_source": "client",
        "status": status.lower(),
        "duration_s": duration / 1e6,
        "time_to_first_token_ms": 0 if first_text_at is None else (first_text_at - began_at) / 1e3,
        "paused_duration_s": (duration - working) / 1e6,
        "pause_count": len(steps) - 1,
        "tool_calls": [],
        "nodes": [_node(step, now) for step in steps],
        "errors": [{"message": error, "node_name": NODE} for error in errors],
    }
    return _fitted(msgspec.to_builtins(info))


def _node(step: Step, now: Mark) -> Json:
    request, answer = step.request, step.answer
    exchange: Json = {"dialect": step.dialect, "path": step.path}
    output: Json = {"finish_reason": answer.finish_reason, "error_type": step.error_type}
    found: Json = {"parameters": {}}
    if step.asked == now:
        found["parameters"] |= request.parameters
        found["input"] = _present({"prompt": request.prompt, "tools": request.tools})
        exchange["request"] = step.body
    if step.answered == now:
        output |= {"text": answer.text, "reasoning_content": answer.reasoning}
        output["tool_calls"] = answer.calls
        exchange |= {"status": step.status, "headers": step.headers, "response": step.response}
    asked_for = found["parameters"].get("model_name")
    if answer.model and answer.model != asked_for:
        found["parameters"] |= _present({"model_name": answer.model, "requested_model": asked_for})
    if step.first_audio_at is not None:
        found["tts"] = {"time_to_first_audio_ms": (step.first_audio_at - step.began_at) / 1e3}
    found |= {"output": _present(output), "usage": answer.usage, "exchange": _present(exchange)}
    return {
        "_type": "GenerateNode" if step.first_audio_at is None else "GenerateAndSpeakNode",
        "name": NODE,
        "exit_route": "tool_called" if answer.calls else "default",
        "duration_s": (step.ended_at - step.began_at) / 1e6,
        "diagnostics": found,
    }


def _present(values: Json) -> Json:
    return {key: value for key, value in values.items() if value}


def _fitted(info: Json) -> Json:
    """Put sizes in place of the bulkiest parts, oldest first, until a reader would take it."""
    excess = len(msgspec.json.encode(info)) - _BUDGET
    for section, key in _BULKIEST_FIRST:
        for node in info["nodes"]:
            holder = node["diagnostics"].get(section, {}) if section else node["diagnostics"]
            if excess > 0 and key in holder:
                size = len(msgspec.json.encode(holder[key]))
                holder[key] = omitted(size, size)
                excess -= size - len(msgspec.json.encode(holder[key]))
    return info
