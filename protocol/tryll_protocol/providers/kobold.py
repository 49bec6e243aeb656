"""KoboldCpp's generate routes, whose prompt is one text. The path says whether to stream."""

from collections.abc import Iterator

from tryll_protocol.providers import common, templates
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import ChatMessage, Dialect, ModelAnswer, ModelRequest, Usage
from tryll_protocol.values import Json, count, tables, text

_STREAM_ROUTE = "/api/extra/generate/stream"
_NOT_SETTINGS = ("prompt", "memory", "images", "audio", "genkey")


def read_request(body: Json, target: str = "") -> ModelRequest:
    """`memory` goes before the prompt, and is never cut to fit the context."""
    parameters = common.read_parameters(body, _NOT_SETTINGS)
    memory, prompt = text(body, "memory"), text(body, "prompt")
    stream = _STREAM_ROUTE in target
    request = templates.read_request(memory + prompt, parameters, stream=stream)
    if request.is_raw and memory:
        request.prompt = [ChatMessage("system", memory), ChatMessage("user", prompt)]
    return request


def fold(body: Json, event: Json) -> str:
    (result,) = body.setdefault("results", [{"text": ""}])
    result.update(without(event, "token", "text"))
    return append(result, "text", event.get("token"))


def _finish_reason(result: Json) -> str:
    """Some versions spell null as a string."""
    reason = text(result, "finish_reason")
    return "" if reason == "null" else reason


def _result(body: Json) -> Json:
    return next(iter(tables(body, "results")), {})


def read_answer(body: Json) -> ModelAnswer:
    result = _result(body)
    return ModelAnswer(
        text=text(result, "text"),
        calls=common.read_calls(result),
        finish_reason=_finish_reason(result),
        usage=Usage(
            prompt_tokens=count(result, "prompt_tokens"),
            output_tokens=count(result, "completion_tokens"),
        ),
    )


def reconcile(request: ModelRequest, answer: ModelAnswer) -> None:
    """It says `length` for every end but the model's own, so for a stop sequence too."""
    limit = count(request.parameters, "max_tokens")
    # A stream has no count. Tokens of speech are seldom under two bytes on average, in any script.
    most_tokens = answer.usage.output_tokens or len(answer.text.encode()) / 2
    has_room_left = limit is not None and most_tokens < limit
    if answer.finish_reason == "length" and request.parameters.get("stop") and has_room_left:
        answer.finish_reason = "stop"


def unfold(body: Json) -> Iterator[Json]:
    result = _result(body)
    for word in common.words(text(result, "text")):
        yield {"token": word, "finish_reason": None}
    yield without(result, "text") | {"token": ""}


DIALECT = Dialect(
    name="kobold.generate",
    routes=("/api/v1/generate", "/api/latest/generate", _STREAM_ROUTE),
    dialogue_keys=("prompt", "images", "audio"),
    read_request=read_request,
    fold=fold,
    is_last=lambda event: bool(_finish_reason(event)),
    read_answer=read_answer,
    unfold=unfold,
    reconcile=reconcile,
)
