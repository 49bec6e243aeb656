"""The dialect that a call is read in, which for two sorts of call is no provider's own."""

import msgspec

from tryll_protocol.calls.entries import REALTIME, Sent
from tryll_protocol.providers import common, openai_responses
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import ChatMessage, Dialect, ModelAnswer, ModelRequest, Usage
from tryll_protocol.values import Json, count, items, table, text

_TEXT_KEYS = ("input", "text", "prompt", "content", "query")


def dialect_of(sent: Sent) -> Dialect:
    return SESSION if sent.method == REALTIME else dialect_for(sent.path) or UNKNOWN


def _read_session_request(body: Json, target: str) -> ModelRequest:
    """`realtime_history` has put it together."""
    return msgspec.convert(body, ModelRequest)


def _fold_session_event(body: Json, event: Json) -> str:
    body.update(table(event, "response"))
    return text(event, "delta")


def _read_session_answer(response: Json) -> ModelAnswer:
    answer, status = openai_responses.read_answer(response), text(response, "status")
    if status == "failed":
        answer.error, answer.error_type = common.read_error(table(response, "status_details"))
    if status == "cancelled" and not answer.usage.prompt_tokens:
        answer.usage = Usage()  # zeros, for work that the server did not count
    if status in ("failed", "cancelled"):
        answer.finish_reason = status
    return answer


def _read_unknown_request(body: Json, target: str) -> ModelRequest:
    """Routes for embeddings and speech keep their text under one of a few names."""
    given = (items(body, key) or [body.get(key)] for key in _TEXT_KEYS)
    texts = next((found for found in given if isinstance(found[0], str)), [])
    prompt = [ChatMessage("user", each) for each in texts if isinstance(each, str)]
    model = text(body, "model")
    return ModelRequest(prompt=prompt, parameters={"model_name": model} if model else {})


def _read_unknown_answer(body: Json) -> ModelAnswer:
    tokens = count(body, "usage", "prompt_tokens") or count(body, "prompt_eval_count")
    usage = Usage(prompt_tokens=tokens)
    return ModelAnswer(text=text(body, "text"), model=text(body, "model"), usage=usage)


SESSION = Dialect(
    name="openai.realtime",
    routes=(),
    dialogue_keys=(),
    read_request=_read_session_request,
    fold=_fold_session_event,
    is_last=lambda event: event.get("type") == "response.done",
    read_answer=_read_session_answer,
    unfold=lambda body: iter([body]),
)
UNKNOWN = Dialect(
    name="http",
    routes=(),
    dialogue_keys=_TEXT_KEYS,
    read_request=_read_unknown_request,
    fold=lambda body, event: "",
    read_answer=_read_unknown_answer,
    unfold=lambda body: iter([body]),
)
