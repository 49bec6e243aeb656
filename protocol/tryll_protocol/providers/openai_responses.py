"""OpenAI's Responses API. Realtime has the same items and nearly the same response."""

import re
from collections.abc import Iterator

from tryll_protocol.providers import common, spelling
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import ChatMessage, Dialect, ModelAnswer, ModelRequest, Usage
from tryll_protocol.values import Json, at, count, table, tables, text

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_PROMPT_KEYS = ("instructions", "input", "previous_response_id", "conversation")
_FINISH_REASONS = {"completed": "stop", "max_output_tokens": "length"}
_OLLAMA_ID = re.compile(r"resp_\d{1,6}")

# By event: the type of item that it adds to, that item's list of parts, the part's type and key.
_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text", "text"),
    "response.refusal.delta": ("message", "content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text", "text"),
}


def read_request(body: Json, target: str = "") -> ModelRequest:
    body = spelling.lower_case_for_ollama(body)
    prompt = [ChatMessage("system", body["instructions"])] if text(body, "instructions") else []
    if isinstance(body.get("input"), str):
        prompt.append(ChatMessage("user", body["input"]))
    for line in filter(None, map(read_item, tables(body, "input"))):
        if line.tool_calls and prompt and prompt[-1].role == "assistant":
            prompt[-1].tool_calls += line.tool_calls
        else:
            prompt.append(line)
    return ModelRequest(
        prompt=prompt,
        parameters=common.read_parameters(body, _PROMPT_KEYS),
        tools=common.read_tools(body),
        stream=body.get("stream") is True,
        link=text(body, "previous_response_id")
        or text(body, "conversation")
        or text(body, "conversation", "id"),
    )


def read_item(item: Json) -> ChatMessage | None:
    """None for an item that is no part of the dialogue, such as reasoning."""
    kind = text(item, "type")
    if kind in _CALLS:
        return ChatMessage("assistant", "", [common.read_call(item, text(item, "call_id"))])
    if kind in _RESULTS:
        return ChatMessage(
            "tool", common.read_content(item.get("output")), call_id=text(item, "call_id")
        )
    return common.read_message(item) if text(item, "role") else None


def fold(body: Json, event: Json) -> str:
    """The last event has the whole response. The rest matter if the stream is cut before it."""
    kind = text(event, "type")
    output = body.setdefault("output", [])
    response = table(event, "response")
    if response:
        body.update(response)
        body["output"] = tables(response, "output") or output
        if body.get("status") == "queued":  # in a stream, that is only the first step
            body["status"] = "in_progress"
    elif kind == "response.output_item.done" and text(event, "item", "type") in _CALLS:
        output.append(event["item"])
    elif kind in _DELTAS:
        return _fold_delta(output, event)
    return ""


def _fold_delta(output: list[Json], event: Json) -> str:
    item_type, parts, part_type, key = _DELTAS[event["type"]]
    id, gap = text(event, "item_id"), ""
    if not output or (output[-1].get("type"), text(output[-1], "id")) != (item_type, id):
        gap = common.BREAK if any(item.get("type") == "message" for item in output) else ""
        output.append({"type": item_type, "id": id})
    if not tables(output[-1], parts):
        output[-1][parts] = [{"type": part_type}]
    said = append(tables(output[-1], parts)[-1], key, event.get("delta"))
    return gap + said if item_type == "message" else ""


def read_answer(body: Json) -> ModelAnswer:
    answer = ModelAnswer(model=text(body, "model"), link=text(body, "id"), usage=_read_usage(body))
    messages: list[str] = []
    thoughts: list[str] = []
    is_refusal = False
    for item in tables(body, "output"):
        kind, parts = text(item, "type"), tables(item, "content")
        if kind == "message":
            messages.append("".join(map(_words_of, parts)))
            is_refusal = is_refusal or any(text(part, "refusal") for part in parts)
        elif kind == "reasoning":
            thoughts += map(_words_of, parts or tables(item, "summary"))
        elif kind in _CALLS:
            answer.calls.append(common.read_call(item, text(item, "call_id")))
    answer.text = common.BREAK.join(filter(None, messages))
    answer.reasoning = common.BREAK.join(thoughts)
    status = text(body, "status")
    if is_refusal and status == "completed":
        answer.finish_reason = "refusal"
    elif status != "in_progress":
        why = text(body, "incomplete_details", "reason") or text(body, "status_details", "reason")
        answer.finish_reason = _FINISH_REASONS.get(why or status, why or status)
    return answer


def _words_of(part: Json) -> str:
    return common.first_text(part, "text", "transcript", "refusal")


def _read_usage(body: Json) -> Usage:
    given = table(body, "usage")
    of_input = at(given, "input_tokens_details") or at(given, "input_token_details")
    # Ollama has a cache, but always writes 0 here.
    is_ollama = _OLLAMA_ID.fullmatch(text(body, "id"))
    cached = count(of_input, "cached_tokens")
    return Usage(
        prompt_tokens=count(given, "input_tokens"),
        cached_tokens=None if is_ollama and not cached else cached,
        cache_write_tokens=count(of_input, "cache_write_tokens"),
        output_tokens=count(given, "output_tokens"),
        reasoning_tokens=count(given, "output_tokens_details", "reasoning_tokens"),
    )


def unfold(body: Json) -> Iterator[Json]:
    for number, event in enumerate(_events(body)):
        yield event | {"sequence_number": number}


def _events(body: Json) -> Iterator[Json]:
    begun = without(body, "usage") | {"status": "in_progress", "output": []}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(tables(body, "output")):
        place = {"output_index": index, "item_id": text(item, "id")}
        is_message = item.get("type") == "message"
        is_call = item.get("type") == "function_call"
        emptied: Json = {"content": []} if is_message else {"arguments": ""} if is_call else {}
        empty = item | emptied
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        for number, part in enumerate(tables(item, "content") if is_message else []):
            where = place | {"content_index": number}
            yield {"type": "response.content_part.added", **where, "part": part | {"text": ""}}
            for word in common.words(text(part, "text")):
                yield {"type": "response.output_text.delta", **where, "delta": word, "logprobs": []}
            whole = {"text": text(part, "text"), "logprobs": []}
            yield {"type": "response.output_text.done", **where, **whole}
            yield {"type": "response.content_part.done", **where, "part": part}
        if is_call:
            call = {"name": text(item, "name"), "arguments": text(item, "arguments")}
            stem = "response.function_call_arguments"
            yield {"type": f"{stem}.delta", **place, "delta": call["arguments"]}
            yield {"type": f"{stem}.done", **place, **call}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    end = f"response.{text(body, 'status')}"
    yield {"type": end if end in _ENDS else _ENDS[0], "response": body}


DIALECT = Dialect(
    name="openai.responses",
    routes=("/responses",),
    dialogue_keys=("input", "previous_response_id", "conversation"),
    respell=spelling.lower_case_for_ollama,
    read_request=read_request,
    fold=fold,
    is_last=lambda event: event.get("type") in _ENDS,
    read_answer=read_answer,
    unfold=unfold,
)
