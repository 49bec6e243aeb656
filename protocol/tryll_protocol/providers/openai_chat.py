"""OpenAI's chat completions, which Ollama, llama-server, LM Studio and most services offer."""

from collections.abc import Iterator

from tryll_protocol.http.bodies import DONE
from tryll_protocol.providers import common
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.llama import read_timings
from tryll_protocol.providers.model import Dialect, ModelAnswer, ModelRequest, Usage
from tryll_protocol.values import Json, count, table, tables, text

_REASONING = ("reasoning_content", "reasoning")
_MAX_CHOICES = 128


def read_request(body: Json, target: str = "") -> ModelRequest:
    return ModelRequest(
        prompt=[common.read_message(message) for message in tables(body, "messages")],
        parameters=common.read_parameters(body, ["messages"]),
        tools=common.read_tools(body),
        stream=body.get("stream") is True,
    )


def fold(body: Json, event: Json) -> str:
    words = _only_words(event)
    if words and body.get("choices") and body.get("id"):
        return append(body["choices"][0]["message"], "content", words)
    # Azure's first event has an empty id and model, and most events have a null usage.
    body.update({key: value for key, value in event.items() if value and key != "choices"})
    body["object"] = "chat.completion"
    choices = body.setdefault("choices", [])
    said = ""
    for given in tables(event, "choices"):
        index = min(count(given, "index") or 0, _MAX_CHOICES)
        while len(choices) <= index:
            message = {"role": "assistant", "content": None}
            choices.append({"index": len(choices), "message": message, "finish_reason": None})
        choice = choices[index]
        choice["finish_reason"] = given.get("finish_reason") or choice["finish_reason"]
        added = _fold_delta(choice["message"], table(given, "delta"))
        said += added if index == 0 else ""
    return said


def _only_words(event: Json) -> str:
    """Nearly every event adds a token to the first choice and no more, so those go a short way."""
    match event:
        case {"choices": [{"index": 0, "delta": {"content": str(words)} as delta} as choice]}:
            has_more = choice.get("finish_reason") or event.get("usage") or "timings" in event
            if not has_more and len(delta) == 1 + ("role" in delta):
                return words
    return ""


def _fold_delta(message: Json, delta: Json) -> str:
    said = append(message, "content", delta.get("content"))
    said += append(message, "refusal", delta.get("refusal"))
    for key in _REASONING:
        append(message, key, delta.get(key))
    if audio := table(delta, "audio"):
        append(message.setdefault("audio", {}), "data", audio.get("data"))
        said += append(message["audio"], "transcript", audio.get("transcript"))
    if function := table(delta, "function_call"):
        _fold_function(message.setdefault("function_call", {}), function)
    for fragment in tables(delta, "tool_calls"):
        call = _call_of(message.setdefault("tool_calls", []), fragment)
        call["id"] = call["id"] or text(fragment, "id")
        _fold_function(call["function"], table(fragment, "function"))
    return said


def _call_of(calls: list[Json], fragment: Json) -> Json:
    """Some servers give every call the same index, or none, so a new id also starts a call."""
    index, id = count(fragment, "index") or 0, text(fragment, "id")
    call = next((call for call in reversed(calls) if call["index"] == index), None)
    if call is None or (id and call["id"] not in ("", id) and text(fragment, "function", "name")):
        call = {"index": index, "id": id, "type": "function", "function": {}}
        calls.append(call)
    return call


def _fold_function(function: Json, fragment: Json) -> None:
    function["name"] = function.get("name") or text(fragment, "name")
    if isinstance(fragment.get("arguments"), dict):
        function["arguments"] = fragment["arguments"]
    else:
        append(function, "arguments", text(fragment, "arguments"))


def read_answer(body: Json) -> ModelAnswer:
    choice = next(iter(tables(body, "choices")), {})
    message = table(choice, "message")
    said = common.read_content(message.get("content")) + text(message, "refusal")
    return ModelAnswer(
        text=said + text(message, "audio", "transcript"),
        reasoning=next(filter(None, (text(message, key) for key in _REASONING)), ""),
        calls=common.read_calls(message),
        finish_reason=text(choice, "finish_reason"),
        model=text(body, "model"),
        usage=_read_usage(body),
    )


def _read_usage(body: Json) -> Usage:
    """llama-server sends its `timings` even when the game asks for no `usage`."""
    usage = read_timings(table(body, "timings"))
    given = table(body, "usage")
    counts = {
        "prompt_tokens": count(given, "prompt_tokens"),
        "cached_tokens": count(given, "prompt_tokens_details", "cached_tokens"),
        "output_tokens": count(given, "completion_tokens"),
        "reasoning_tokens": count(given, "completion_tokens_details", "reasoning_tokens"),
    }
    for name, value in counts.items():
        if value is not None:
            setattr(usage, name, value)
    return usage


def unfold(body: Json) -> Iterator[Json]:
    head = without(body, "choices", "usage", "timings") | {"object": "chat.completion.chunk"}
    for index, choice in enumerate(tables(body, "choices")):
        message = table(choice, "message")
        deltas: list[Json] = [without(message, "content", "tool_calls", "audio")]
        deltas += [{"content": word} for word in common.words(text(message, "content"))]
        calls = tables(message, "tool_calls")
        deltas += [{"tool_calls": [call | {"index": n}]} for n, call in enumerate(calls)]
        for delta in deltas:
            yield head | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        last: Json = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
        # A client that did not ask for usage cannot cope with an event that has no choices.
        yield without(body, "choices") | head | {"choices": [last]}


DIALECT = Dialect(
    name="openai.chat",
    routes=("/chat/completions",),
    dialogue_keys=("messages",),
    end_mark=DONE,
    read_request=read_request,
    fold=fold,
    read_answer=read_answer,
    unfold=unfold,
)
