"""The shapes that several dialects share: messages, tools, parameters and text in pieces."""

import re
from collections.abc import Collection
from typing import Any

import msgspec

from tryll_protocol.providers.model import ChatMessage, FunctionCall, OfferedTool, Usage
from tryll_protocol.values import Json, at, count, is_plain_message, number, table, tables, text

MAX_ERROR = 2000
"""Characters."""
MAX_CHOICES = 128
BREAK = "\n\n"
"""Between two messages of one answer, or two thoughts."""

_RENAMED = {
    "model": "model_name",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "max_response_output_tokens": "max_tokens",
    "n_predict": "max_tokens",
    "num_predict": "max_tokens",
    "max_length": "max_tokens",
    "stop_sequence": "stop",
    "stop_sequences": "stop",
    "sampler_seed": "seed",
}
_NOT_PARAMETERS = frozenset({"tools", "functions", "stream", "stream_options"})
_WORD = re.compile(r"\s*\S+|\s+")


class Pieces(list[str]):
    """Text that is still growing. Adding to a string would copy all of it for each token."""


def append(target: Json, key: str, piece: Any) -> str:
    """Add `piece` to `target[key]` if it is text, and give it back."""
    if not isinstance(piece, str):
        return ""
    so_far = target.get(key)
    if not isinstance(so_far, Pieces):
        so_far = target[key] = Pieces([so_far] if isinstance(so_far, str) else [])
    so_far.append(piece)
    return piece


def joined(value: Any) -> Any:
    """`value`, with each `Pieces` in it as one string."""
    if isinstance(value, Pieces):
        return "".join(value)
    if isinstance(value, list):
        return [joined(item) for item in value]
    if isinstance(value, dict):
        return {key: joined(item) for key, item in value.items()}
    return value


def words(answer: str) -> list[str]:
    """Pieces to stream an answer in, which join to it exactly."""
    return _WORD.findall(answer)


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def without(body: Json, *keys: str) -> Json:
    return {key: value for key, value in body.items() if key not in keys}


def read_parameters(body: Json, prompt_keys: Collection[str]) -> Json:
    return {
        _RENAMED.get(key, key): value
        for key, value in body.items()
        if value is not None and key not in prompt_keys and key not in _NOT_PARAMETERS
    }


def read_content(content: Any) -> str:
    """A string, or a list of parts. A part with no words is named, as in `[image]`."""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content] if content else []
    return "\n".join(filter(None, map(_read_part, parts)))


def read_message(message: Json) -> ChatMessage:
    """As OpenAI's chat and Ollama write one."""
    if is_plain_message(message) and message["role"] in ("user", "assistant", "system"):
        return ChatMessage(message["role"], message["content"])
    role = text(message, "role").lower()
    content = read_content(message.get("content")) or text(message, "refusal")
    if role in ("tool", "function"):
        name = text(message, "tool_name") or text(message, "name")
        return ChatMessage("tool", content, call_id=text(message, "tool_call_id"), tool_name=name)
    return ChatMessage(role, content, read_calls(message))


def read_calls(message: Json) -> list[FunctionCall]:
    calls = tables(message, "tool_calls")
    if table(message, "function_call"):
        calls = [{"function": message["function_call"]}]
    return [read_call(table(c, "function") or table(c, "custom"), text(c, "id")) for c in calls]


def read_call(function: Json, id: str) -> FunctionCall:
    arguments = function.get("arguments")
    if "input" in function:  # a custom tool takes free text
        arguments = {"input": function["input"]}
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else as_json(arguments)
    return FunctionCall(text(function, "name"), arguments, id)


def read_tools(body: Json) -> list[OfferedTool]:
    """A tool that the server runs itself, such as a web search, is named by its type."""
    tools = []
    for entry in tables(body, "tools") + tables(body, "functions"):
        for given in tables(entry, "tools") or [entry]:  # a namespace holds several
            function = table(given, "function") or table(given, "custom") or given
            name = text(function, "name") or text(given, "type")
            schema = table(function, "parameters") or table(function, "input_schema") or None
            tools.append(OfferedTool(name, text(function, "description"), schema))
    return tools


def read_error(body: Json) -> tuple[str, str]:
    """An error's message, and the server's name for its kind."""
    error = body.get("error") or table(body, "detail") or body
    if isinstance(error, str):
        return error[:MAX_ERROR], ""
    message = first_text(error, "message", "detail", "msg")
    if error and not message:
        message = as_json(error)
    return message[:MAX_ERROR], first_text(error, "code", "type", "status")


def first_text(value: Any, *keys: str) -> str:
    return next(filter(None, (text(value, key) for key in keys)), "")


def read_timings(timings: Json) -> Usage:
    """llama-server adds these on most routes. `cache_n` is what was reused, and not `prompt_n`."""
    cached, read = count(timings, "cache_n"), count(timings, "prompt_n")
    return Usage(
        prompt_tokens=None if cached is None or read is None else cached + read,
        cached_tokens=cached,
        output_tokens=count(timings, "predicted_n"),
        prefill_ms=number(timings, "prompt_ms"),
        decode_ms=number(timings, "predicted_ms"),
    )


def _read_part(part: Any) -> str:
    if isinstance(part, str):
        return part
    for key in ("text", "transcript", "refusal"):
        if isinstance(at(part, key), str):
            return text(part, key)
    kind = text(part, "type").removeprefix("input_").removeprefix("output_").removesuffix("_url")
    return f"[{kind}]" if kind else as_json(part)
