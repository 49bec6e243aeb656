"""Ollama's own routes, /api/chat and /api/generate."""

from collections.abc import Iterator

from tryll_protocol.http.bodies import NDJSON
from tryll_protocol.providers import common, spelling, templates
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import (
    IGNORED,
    ChatMessage,
    Dialect,
    ModelAnswer,
    ModelRequest,
    Usage,
)
from tryll_protocol.values import Json, count, items, number, table, tables, text

# What Ollama 0.24 reads. It takes any other key without a word, and does nothing with it.
_SETTINGS = frozenset(
    {"model", "stream", "format", "keep_alive", "think", "truncate", "shift"}
    | {"logprobs", "top_logprobs"}
)
_GENERATE_SETTINGS = _SETTINGS | {"raw", "template", "suffix", "width", "height", "steps"}
_OPTIONS = frozenset(
    {"num_predict", "seed", "stop", "temperature", "top_k", "top_p", "min_p", "typical_p"}
    | {"repeat_last_n", "repeat_penalty", "presence_penalty", "frequency_penalty"}
    | {"num_ctx", "num_keep", "num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap"}
)


def read_chat(body: Json, target: str = "") -> ModelRequest | None:
    """With no messages, it only loads or unloads the model."""
    body = spelling.lower_case(body)
    if not tables(body, "messages"):
        return None
    return ModelRequest(
        prompt=[common.read_message(message) for message in tables(body, "messages")],
        parameters=_read_parameters(without(body, "messages", "tools"), _SETTINGS),
        tools=common.read_tools(body),
        stream=body.get("stream") is not False,
    )


def read_generate(body: Json, target: str = "") -> ModelRequest | None:
    body = spelling.lower_case(body)
    if not text(body, "prompt"):
        return None
    settings = without(body, "system", "prompt", "images", "context")
    parameters = _read_parameters(settings, _GENERATE_SETTINGS)
    stream = body.get("stream") is not False
    if body.get("raw") is True:
        return templates.read_request(body["prompt"], parameters, stream=stream)
    system = [ChatMessage("system", body["system"])] if text(body, "system") else []
    return ModelRequest(
        prompt=[*system, ChatMessage("user", body["prompt"])],
        parameters=parameters,
        stream=stream,
        link=_link(body),
        is_raw=True,
    )


def _read_parameters(settings: Json, known: frozenset[str]) -> Json:
    """Sampling is taken only from `options`, whose keys must be spelled exactly."""
    used: Json = {}
    ignored: Json = {}
    places = (
        ("", without(settings, "options"), known),
        ("options.", table(settings, "options"), _OPTIONS),
    )
    for prefix, given, names in places:
        for key, value in given.items():
            if key in names:
                used[key] = value
            elif value is not None:
                ignored[prefix + key] = value
    return common.read_parameters(used, ()) | ({IGNORED: ignored} if ignored else {})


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
    respell=spelling.lower_case,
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
    respell=spelling.lower_case,
    read_request=read_generate,
    fold=fold_generate,
    is_last=_is_done,
    read_answer=read_answer,
    unfold=unfold_generate,
)
