"""OpenAI's chat completions, which Ollama, llama-server, LM Studio and most services offer."""

from collections.abc import Iterator

from tryll_protocol.http.bodies import DONE
from tryll_protocol.providers import common, openai_choices, spelling
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import Dialect, ModelAnswer, ModelRequest
from tryll_protocol.values import Json, count, items, table, tables, text

_REASONING = ("reasoning_content", "reasoning")


def read_request(body: Json, target: str = "") -> ModelRequest:
    body = spelling.lower_case_for_ollama(body)
    return ModelRequest(
        prompt=[common.read_message(message) for message in tables(body, "messages")],
        parameters=common.read_parameters(body, ["messages"]),
        settings=without(body, "messages"),
        tools=common.read_tools(body),
        stream=body.get("stream") is True,
    )


def fold(body: Json, event: Json) -> str:
    words = _only_words(event)
    if words and body.get("choices") and body.get("id"):
        return append(body["choices"][0]["message"], "content", words)
    said = ""
    for choice, given in openai_choices.fold_choices(body, event, _empty_choice):
        added = _fold_delta(choice["message"], table(given, "delta"))
        said += added if choice["index"] == 0 else ""
    body["object"] = "chat.completion"
    return said


def _empty_choice() -> Json:
    return {"message": {"role": "assistant", "content": None}}


def _with_plain_content(message: Json) -> Json:
    """Mistral's reasoning models give a list of parts, in a delta too."""
    if not isinstance(message.get("content"), list):
        return message
    said = thought = ""
    for part in items(message, "content"):
        if text(part, "type") == "thinking":
            thought += common.read_content(part.get("thinking"))
        else:
            said += common.read_content([part])
    return message | {"content": said} | ({"reasoning_content": thought} if thought else {})


def _only_words(event: Json) -> str:
    """Nearly every event adds a token to the first choice and no more, so those go a short way."""
    match event:
        case {"choices": [{"index": 0, "delta": {"content": str(words)} as delta} as choice]}:
            has_more = choice.get("finish_reason") or event.get("usage") or "timings" in event
            if not has_more and "error" not in choice and len(delta) == 1 + ("role" in delta):
                return words
    return ""


def _fold_delta(message: Json, delta: Json) -> str:
    delta = _with_plain_content(delta)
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
    answer = openai_choices.read_answer(body)
    message = _with_plain_content(table(openai_choices.first_choice(body), "message"))
    refusal = text(message, "refusal")
    answer.text = common.read_content(message.get("content")) + refusal
    answer.text += text(message, "audio", "transcript")
    answer.reasoning = common.first_text(message, *_REASONING)
    answer.calls = common.read_calls(message)
    if refusal and answer.finish_reason == "stop":
        answer.finish_reason = "refusal"
    return answer


def unfold(body: Json) -> Iterator[Json]:
    head = without(body, "choices", "usage", "timings") | {"object": "chat.completion.chunk"}
    for index, choice in enumerate(tables(body, "choices")):
        message = _with_plain_content(table(choice, "message"))
        deltas: list[Json] = [without(message, "content", "tool_calls", "audio")]
        deltas += [{"content": word} for word in common.words(text(message, "content"))]
        calls = tables(message, "tool_calls")
        deltas += [{"tool_calls": [call | {"index": n}]} for n, call in enumerate(calls)]
        for delta in deltas:
            yield head | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        last: Json = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
        if choice.get("error"):
            last["error"] = choice["error"]
        # A client that did not ask for usage cannot cope with an event that has no choices.
        yield without(body, "choices") | head | {"choices": [last]}


DIALECT = Dialect(
    name="openai.chat",
    routes=("/chat/completions",),
    dialogue_keys=("messages",),
    end_mark=DONE,
    respell=spelling.lower_case_for_ollama,
    read_request=read_request,
    fold=fold,
    read_answer=read_answer,
    unfold=unfold,
    reconcile=openai_choices.reconcile,
)
