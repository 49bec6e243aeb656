"""llama.cpp's /completion, whose prompt is text that the game has already put in a template.

It is also at /completions, where other servers have OpenAI's route. An answer shows which it is.
"""

from collections.abc import Iterator

from tryll_protocol.providers import common, openai_completions, templates
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import Dialect, ModelAnswer, ModelRequest
from tryll_protocol.values import Json, count, table, text

TEMPLATE_ROUTE = "/apply-template"
"""It turns messages into such a prompt, and so tells us which messages a prompt stands for."""

_FINISH_REASONS = {"limit": "length", "eos": "stop", "word": "stop", "none": "stop"}


def read_request(body: Json, target: str = "") -> ModelRequest:
    parameters = common.read_parameters(body, ["prompt"])
    stream = body.get("stream") is True
    request = templates.read_request(body.get("prompt"), parameters, stream=stream)
    request.is_warm_up = parameters.get("max_tokens") == 0
    return request


def fold(body: Json, event: Json) -> str:
    if "choices" in event:
        return openai_completions.fold(body, event)
    if event.get("index"):  # with `n_cmpl`, the other choices share the stream
        return ""
    body.pop("stop", None)
    body.update(without(event, "content", "tokens", "completion_probabilities"))
    return append(body, "content", event.get("content"))


def _is_last(event: Json) -> bool:
    """`response_fields` may take `stop` out of the last event, but never out of the others."""
    return event.get("stop") is not False and not event.get("index") and "choices" not in event


def read_answer(body: Json) -> ModelAnswer:
    if "choices" in body:
        return openai_completions.read_answer(body)
    # `tokens_cached` is no count of reused tokens: it is what the slot holds afterwards.
    usage = common.read_timings(table(body, "timings"))
    usage.prompt_tokens = count(body, "tokens_evaluated") or usage.prompt_tokens
    usage.output_tokens = count(body, "tokens_predicted") or usage.output_tokens
    stop_type = text(body, "stop_type")
    if not stop_type and body.get("stop") is True:  # older servers have a flag for each type
        stop_type = "limit" if body.get("stopped_limit") else "eos"
    # `truncated` is also set when the answer fills the context, which cuts no prompt.
    usage.truncated = body.get("truncated") is True and stop_type != "limit"
    is_unfinished = body.get("stop") is False
    return ModelAnswer(
        text=text(body, "content"),
        finish_reason="" if is_unfinished else _FINISH_REASONS.get(stop_type, stop_type),
        model=text(body, "model"),
        usage=usage,
    )


def unfold(body: Json) -> Iterator[Json]:
    if "choices" in body:
        yield from openai_completions.unfold(body)
        return
    for word in common.words(text(body, "content")):
        yield {"index": 0, "content": word, "tokens": [], "stop": False}
    yield body | {"content": "", "tokens": []}


DIALECT = Dialect(
    name="llama.completion",
    routes=("/completion", "^/completions"),
    dialogue_keys=("prompt",),
    read_request=read_request,
    fold=fold,
    is_last=_is_last,
    read_answer=read_answer,
    unfold=unfold,
)
