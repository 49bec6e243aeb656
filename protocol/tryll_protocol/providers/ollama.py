"""Ollama's own routes, /api/chat and /api/generate."""

from collections.abc import Iterator

from tryll_protocol.http.bodies import NDJSON
from tryll_protocol.providers import common
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import ChatMessage, Dialect, ModelAnswer, ModelRequest, Usage
from tryll_protocol.values import Json, count, items, number, table, tables, text

_PROMPT_KEYS = ("messages", "system", "prompt", "images", "context", "options")


def read_chat(body: Json, target: str = "") -> ModelRequest | None:
    """With no messages, it only loads or unloads the model."""
    prompt = [common.read_message(message) for message in tables(body, "messages")]
    return _request(body, prompt) if prompt else None


def read_generate(body: Json, target: str = "") -> ModelRequest | None:
    if not text(body, "prompt"):
        return None
    system = [ChatMessage("system", body["system"])] if text(body, "system") else []
    request = _request(body, [*system, ChatMessage("user", body["prompt"])])
    request.link, request.is_raw = _link(body), True
    return request


def _request(body: Json, prompt: list[ChatMessage]) -> ModelRequest:
    return ModelRequest(
        prompt=prompt,
        parameters=common.read_parameters(body | table(body, "options"), _PROMPT_KEYS),
        tools=common.read_tools(body),
        stream=body.get("stream") is not False,
    )


def _link(body: Json) -> str:
    """/api/generate carries its history as token ids."""
    context = items(body, "context")
    return f"{len(context)}:{context[-32:]}" if context else ""


def fold_chat(body: Json, event: Json) -> str:
    body.update(without(event, "message", "logprobs"))
    message = body.setdefault("message", {"role": "assistant", "content": ""})
    delta = table(event, "message")
    append(message, "thinking", delta.get("thinking"))
    if calls := tables(delta, "tool_calls"):
        message.setdefault("tool_calls", []).extend(calls)
    return append(message, "content", delta.get("content"))


def fold_generate(body: Json, event: Json) -> str:
    body.update(without(event, "response", "thinking", "logprobs"))
    append(body, "thinking", event.get("thinking"))
    return append(body, "response", event.get("response"))


def read_answer(body: Json) -> ModelAnswer:
    message = table(body, "message")
    return ModelAnswer(
        text=text(message, "content") or text(body, "response"),
        reasoning=text(message, "thinking") or text(body, "thinking"),
        calls=common.read_calls(message),
        finish_reason=(text(body, "done_reason") or "stop") if _is_done(body) else "",
        model=text(body, "model"),
        usage=Usage(
            prompt_tokens=count(body, "prompt_eval_count"),
            cached_tokens=count(body, "prompt_eval_cached_count"),
            output_tokens=count(body, "eval_count"),
            load_ms=_milliseconds(body, "load_duration"),
            prefill_ms=_milliseconds(body, "prompt_eval_duration"),
            decode_ms=_milliseconds(body, "eval_duration"),
            total_ms=_milliseconds(body, "total_duration"),
        ),
        link=_link(body),
    )


def _milliseconds(body: Json, key: str) -> float | None:
    nanoseconds = number(body, key)
    return None if nanoseconds is None else round(nanoseconds / 1e6, 3)


def _is_done(event: Json) -> bool:
    return event.get("done") is True


def unfold_chat(body: Json) -> Iterator[Json]:
    message, empty = table(body, "message"), {"role": "assistant", "content": ""}
    deltas: list[Json] = [{"content": word} for word in common.words(text(message, "content"))]
    if message.get("thinking"):
        deltas.insert(0, {"thinking": message["thinking"]})
    if message.get("tool_calls"):
        deltas.append({"tool_calls": message["tool_calls"]})
    for delta in deltas:
        yield _unfinished(body) | {"message": empty | delta}
    yield body | {"message": empty}


def unfold_generate(body: Json) -> Iterator[Json]:
    if body.get("thinking"):
        yield _unfinished(body) | {"response": "", "thinking": body["thinking"]}
    for word in common.words(text(body, "response")):
        yield _unfinished(body) | {"response": word}
    yield without(body, "thinking") | {"response": ""}


def _unfinished(body: Json) -> Json:
    return {"model": body.get("model"), "created_at": body.get("created_at"), "done": False}


CHAT = Dialect(
    name="ollama.chat",
    routes=("/api/chat",),
    dialogue_keys=("messages",),
    stream_type=NDJSON,
    read_request=read_chat,
    fold=fold_chat,
    is_last=_is_done,
    read_answer=read_answer,
    unfold=unfold_chat,
)
GENERATE = Dialect(
    name="ollama.generate",
    routes=("/api/generate",),
    dialogue_keys=("prompt", "images", "context"),
    stream_type=NDJSON,
    read_request=read_generate,
    fold=fold_generate,
    is_last=_is_done,
    read_answer=read_answer,
    unfold=unfold_generate,
)
