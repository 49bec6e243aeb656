"""Gemini's generateContent. The path names the model, and says whether to stream.

Requests are protocol buffers as JSON: a key may be in snake case, and a list of one may be bare.
A stream ends with its body: it has no last event, and counts may follow the finish reason.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from tryll_protocol.http.bodies import JSON_ARRAY
from tryll_protocol.providers import common, spelling
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import (
    ChatMessage,
    Dialect,
    FunctionCall,
    ModelAnswer,
    ModelRequest,
    OfferedTool,
    Usage,
)
from tryll_protocol.values import Json, count, table, tables, text

_STREAM_ROUTE = ":streamGenerateContent"
_MODEL = re.compile(r"[^/:?]+(?=(?::|%3[aA])(?:streamG|g)enerateContent)")
_ROLES = {"": "user", "model": "assistant", "function": "user", "tool": "user"}
_GAMES_OWN = frozenset(
    {"args", "response", "labels", "parameters", "parametersJsonSchema"}
    | {"responseSchema", "responseJsonSchema"}
)
_MEDIA = ("inlineData", "fileData")


def respell(body: Json) -> Json:
    usual: Json = spelling.respelled(body, _camel_case, _GAMES_OWN)
    _make_list(usual, "contents")
    _make_list(usual, "tools")
    for content in (*tables(usual, "contents"), table(usual, "systemInstruction")):
        _make_list(content, "parts")
    for tool in tables(usual, "tools"):
        _make_list(tool, "functionDeclarations")
    return usual


def _make_list(holder: Json, key: str) -> None:
    if isinstance(holder.get(key), dict):
        holder[key] = [holder[key]]


@lru_cache(maxsize=256)
def _camel_case(key: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), key)


def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()


def with_model(target: str, model: str) -> str:
    """The target that asks another model. One that names no model comes back as it is."""
    return _MODEL.sub(quote(model.removeprefix("models/"), safe=""), target, count=1)


def read_request(body: Json, target: str = "") -> ModelRequest:
    body = respell(body)
    system = _read_parts(tables(body, "systemInstruction", "parts"))
    prompt = [ChatMessage("system", system)] if system else []
    for content in tables(body, "contents"):
        prompt += _read_content(content)
    settings = without(body, "contents", "systemInstruction", "generationConfig")
    settings |= table(body, "generationConfig")
    model = _MODEL.search(target)
    if model:
        settings["model"] = unquote(model[0])
    return ModelRequest(
        prompt=prompt,
        parameters=common.read_parameters({_snake_case(k): v for k, v in settings.items()}, ()),
        tools=[tool for entry in tables(body, "tools") for tool in _read_tools(entry)],
        stream=_STREAM_ROUTE in unquote(target),
    )


def _read_content(content: Json) -> Iterator[ChatMessage]:
    """Tools' results are parts of a user's content. Each is a message of its own to us."""
    role, parts = text(content, "role").lower(), tables(content, "parts")
    results = [part["functionResponse"] for part in parts if table(part, "functionResponse")]
    for result in results:
        value = common.as_json(result.get("response", {}))
        yield ChatMessage("tool", value, call_id=text(result, "id"), tool_name=text(result, "name"))
    said, calls = _read_parts(parts), _read_calls(parts)
    if said or calls or not results:
        yield ChatMessage(_ROLES.get(role, role), said, calls)


def _read_parts(parts: list[Json], separator: str = "\n") -> str:
    return separator.join(filter(None, map(_words_of, parts)))


def _words_of(part: Json) -> str:
    """A part with no words is named, as in `[image]`."""
    for key in _MEDIA:
        if key in part:
            return f"[{text(part, key, 'mimeType').partition('/')[0] or 'file'}]"
    return "" if part.get("thought") else text(part, "text")


def _read_calls(parts: list[Json]) -> list[FunctionCall]:
    calls = [part["functionCall"] for part in parts if table(part, "functionCall")]
    return [
        FunctionCall(text(call, "name"), common.as_json(table(call, "args")), text(call, "id"))
        for call in calls
    ]


def _read_tools(entry: Json) -> Iterator[OfferedTool]:
    """A tool that the server runs itself, such as `googleSearch`, is named by its key."""
    for function in tables(entry, "functionDeclarations"):
        schema = table(function, "parametersJsonSchema")
        schema = schema or _json_schema(table(function, "parameters"))
        yield OfferedTool(text(function, "name"), text(function, "description"), schema or None)
    yield from map(OfferedTool, without(entry, "functionDeclarations"))


def _json_schema(schema: Any) -> Any:
    """Gemini's own kind of schema has types in capitals, `nullable`, and limits as strings."""
    if isinstance(schema, list):
        return list(map(_json_schema, schema))
    if not isinstance(schema, dict):
        return schema
    plain = {_camel_case(key): value for key, value in schema.items()}
    for key, value in plain.items():
        if key in ("items", "anyOf"):
            plain[key] = _json_schema(value)
        elif key == "properties" and isinstance(value, dict):
            plain[key] = {name: _json_schema(member) for name, member in value.items()}
        elif key == "type" and isinstance(value, str):
            plain[key] = [value.lower(), "null"] if plain.get("nullable") else value.lower()
        elif key.startswith(("min", "max")) and isinstance(value, str):
            plain[key] = count(plain, key)
    return plain


def fold(body: Json, event: Json) -> str:
    body.update(without(event, "candidates"))
    said = ""
    for given in tables(event, "candidates"):
        candidates = body.setdefault("candidates", [])
        index = min(count(given, "index") or 0, common.MAX_CHOICES)
        while len(candidates) <= index:
            candidates.append({"content": {"role": "model", "parts": []}})
        candidates[index].update(without(given, "content", "logprobsResult"))
        for part in tables(given, "content", "parts"):
            _fold_part(candidates[index]["content"]["parts"], part)
            said += _words_of(part) if index == 0 else ""
    return said


def _fold_part(parts: list[Json], part: Json) -> None:
    """Plain texts are joined. A part with a signature has to be sent back as it came."""
    is_plain = "text" in part and part.keys() <= {"text", "thought"}
    is_like_last = bool(parts) and without(parts[-1], "text") == without(part, "text")
    if is_plain and is_like_last:
        append(parts[-1], "text", part["text"])
    else:
        parts.append(dict(part))


def read_answer(body: Json) -> ModelAnswer:
    candidate = next(iter(tables(body, "candidates")), {})
    parts = tables(candidate, "content", "parts")
    is_blocked = bool(text(body, "promptFeedback", "blockReason"))
    return ModelAnswer(
        text=_read_parts(parts, separator=""),
        reasoning="".join(text(part, "text") for part in parts if part.get("thought")),
        calls=_read_calls(parts),
        finish_reason="prompt_blocked" if is_blocked else text(candidate, "finishReason"),
        model=text(body, "modelVersion"),
        usage=_read_usage(table(body, "usageMetadata")),
    )


def _read_usage(given: Json) -> Usage:
    """Thoughts are counted apart from the answer, and paid for like it."""
    said, thought = count(given, "candidatesTokenCount"), count(given, "thoughtsTokenCount")
    return Usage(
        prompt_tokens=count(given, "promptTokenCount"),
        cached_tokens=count(given, "cachedContentTokenCount"),
        output_tokens=said if thought is None else (said or 0) + thought,
        reasoning_tokens=thought,
    )


def unfold(body: Json) -> Iterator[Json]:
    head = without(body, "candidates", "usageMetadata")
    candidates = tables(body, "candidates")
    if not candidates:
        yield body
    for index, candidate in enumerate(candidates):
        parts = tables(candidate, "content", "parts")
        *earlier, last = [piece for part in parts for piece in _in_pieces(part)] or [{}]
        for part in earlier:
            content = {"role": "model", "parts": [part]}
            yield head | {"candidates": [{"content": content, "index": index}]}
        rest = {"content": {"role": "model", "parts": [last]}} if last else {}
        yield body | {"candidates": [candidate | rest | {"index": index}]}


def _in_pieces(part: Json) -> list[Json]:
    words = common.words(text(part, "text")) if part.keys() == {"text"} else []
    return [{"text": word} for word in words] or [part]


DIALECT = Dialect(
    name="gemini.generate",
    routes=(":generateContent", _STREAM_ROUTE),
    dialogue_keys=("contents",),
    stream_type=JSON_ARRAY,
    key_headers=(("x-goog-api-key", ""),),
    respell=respell,
    read_request=read_request,
    fold=fold,
    read_answer=read_answer,
    unfold=unfold,
)
