"""Anthropic's Messages API, which Ollama and llama-server also offer."""

from collections.abc import Iterator
from contextlib import suppress

from tryll_protocol.errors import DecodeError
from tryll_protocol.http.bodies import parse_object
from tryll_protocol.providers import common, spelling
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import (
    BEARER,
    ChatMessage,
    Dialect,
    FunctionCall,
    ModelAnswer,
    ModelRequest,
    Usage,
)
from tryll_protocol.values import Json, count, table, tables, text

_THOUGHTS = ("thinking", "redacted_thinking")
_ENDING = ("stop_reason", "stop_sequence", "stop_details")

# By a delta's type: the type of block that it adds to, and the key that both have.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
    "input_json_delta": ("tool_use", "partial_json"),
}


def read_request(body: Json, target: str = "") -> ModelRequest:
    body = spelling.lower_case_for_ollama(body)
    system = common.read_content(body.get("system"))
    prompt = [ChatMessage("system", system)] if system else []
    for message in tables(body, "messages"):
        prompt += _read_message(message)
    return ModelRequest(
        prompt=prompt,
        parameters=common.read_parameters(body, ["system", "messages"]),
        tools=common.read_tools(body),
        stream=body.get("stream") is True,
        is_warm_up=body.get("max_tokens") == 0,
    )


def _read_message(message: Json) -> Iterator[ChatMessage]:
    """Tools' results are blocks of a user's message. Each is a message of its own to us."""
    role, blocks = text(message, "role").lower(), tables(message, "content")
    if not blocks:
        yield ChatMessage(role, common.read_content(message.get("content")))
    said, calls = [], []
    for block in blocks:
        kind = text(block, "type")
        if kind == "tool_result":
            result = common.read_content(block.get("content"))
            yield ChatMessage("tool", result, call_id=text(block, "tool_use_id"))
        elif kind == "tool_use":
            calls.append(_read_call(block))
        elif kind not in _THOUGHTS:
            said.append(block)
    if said or calls:
        yield ChatMessage(role, common.read_content(said), calls)


def _read_call(block: Json) -> FunctionCall:
    arguments = text(block, "partial_json") or common.as_json(block.get("input", {}))
    return FunctionCall(text(block, "name"), arguments, text(block, "id"))


def fold(body: Json, event: Json) -> str:
    blocks = body.setdefault("content", [])
    index = count(event, "index") or 0
    match event.get("type"):
        case "content_block_delta":
            return _fold_delta(blocks, index, table(event, "delta"))
        case "content_block_start":
            block = table(event, "content_block")
            blocks.append(dict(block))
            if block.get("type") == "text":
                blocks[-1]["text"] = ""
                return _fold_delta(blocks, len(blocks) - 1, block | {"type": "text_delta"})
        case "content_block_stop" if index < len(blocks):
            _close(blocks[index])
        case "message_start":
            body.update(without(table(event, "message"), "content"))
        case "message_delta":
            body.update(without(table(event, "delta"), "content"))
            counts = {key: n for key, n in table(event, "usage").items() if n is not None}
            body["usage"] = table(body, "usage") | counts
    return ""


def _fold_delta(blocks: list[Json], index: int, delta: Json) -> str:
    if text(delta, "type") not in _DELTAS:
        return ""
    kind, key = _DELTAS[delta["type"]]
    if not blocks or (index >= len(blocks) and blocks[-1].get("type") != kind):
        blocks.append({"type": kind})  # its start was lost
    index = min(index, len(blocks) - 1)
    if not text(delta, key):
        return ""
    is_first = not blocks[index].get(key)
    piece = append(blocks[index], key, delta[key])
    if kind != "text":
        return ""
    return _gap(blocks, index) + piece if is_first else piece


def _close(block: Json) -> None:
    """Arguments that the token limit cut stay as the text that they are."""
    arguments = common.joined(block.get("partial_json"))
    if isinstance(arguments, str):
        with suppress(DecodeError):
            block["input"] = parse_object(arguments.encode())
            del block["partial_json"]


def _gap(blocks: list[Json], index: int) -> str:
    """Citations cut one sentence into neighbouring blocks. Texts around a tool's use are two."""
    follows_other = index > 0 and blocks[index - 1].get("type") != "text"
    follows_text = follows_other and any(block.get("text") for block in blocks[:index])
    return common.BREAK if follows_text else ""


def read_answer(body: Json) -> ModelAnswer:
    answer = ModelAnswer(
        finish_reason=text(body, "stop_reason"), model=text(body, "model"), usage=_read_usage(body)
    )
    blocks = tables(body, "content")
    for index, block in enumerate(blocks):
        if block.get("type") == "tool_use":
            answer.calls.append(_read_call(block))
        elif text(block, "text"):
            answer.text += _gap(blocks, index) + block["text"]
    answer.reasoning = common.BREAK.join(filter(None, (text(b, "thinking") for b in blocks)))
    return answer


def _read_usage(body: Json) -> Usage:
    """`input_tokens` leaves out what was read from the cache or written to it."""
    given = table(body, "usage")
    fresh = count(given, "input_tokens")
    cached = count(given, "cache_read_input_tokens")
    written = count(given, "cache_creation_input_tokens")
    # A stream begins with no count of the answer. Ollama's begins with a guess at the prompt.
    has_ended = bool(text(body, "stop_reason"))
    if not has_ended and cached is None:
        fresh = None
    return Usage(
        prompt_tokens=None if fresh is None else fresh + (cached or 0) + (written or 0),
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=count(given, "output_tokens") if has_ended else None,
        reasoning_tokens=count(given, "output_tokens_details", "thinking_tokens"),
    )


def unfold(body: Json) -> Iterator[Json]:
    usage = {"input_tokens": 0, "output_tokens": 0} | table(body, "usage")
    begun: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
    yield {"type": "message_start", "message": without(body, *_ENDING) | begun}
    for index, block in enumerate(tables(body, "content")):
        empty, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {key: body[key] for key in _ENDING if key in body}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """A block as it starts, and the deltas that fill it."""
    match block.get("type"):
        case "text":
            words = common.words(text(block, "text"))
            return block | {"text": ""}, [{"type": "text_delta", "text": word} for word in words]
        case "thinking":
            keys = [key for key in ("thinking", "signature") if key in block]
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in keys]
            return block | dict.fromkeys(keys, ""), deltas
        case "tool_use":
            delta = {"type": "input_json_delta", "partial_json": _read_call(block).arguments_json}
            return without(block, "partial_json") | {"input": {}}, [delta]
    return block, []


DIALECT = Dialect(
    name="anthropic.messages",
    routes=("/v1/messages", "^/messages"),
    dialogue_keys=("messages",),
    key_headers=(("x-api-key", ""), BEARER),  # as its older SDKs send it, and its newer ones
    required_headers=(("anthropic-version", "2023-06-01"),),
    respell=spelling.lower_case_for_ollama,
    read_request=read_request,
    fold=fold,
    is_last=lambda event: event.get("type") == "message_stop",
    read_answer=read_answer,
    unfold=unfold,
)
