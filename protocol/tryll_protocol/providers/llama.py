"""llama.cpp's /completion, whose prompt is text that the game has already put in a template."""

import re
from collections.abc import Iterator
from typing import Any

from tryll_protocol.providers import common
from tryll_protocol.providers.common import append, without
from tryll_protocol.providers.model import ChatMessage, Dialect, ModelAnswer, ModelRequest, Usage
from tryll_protocol.text import plural
from tryll_protocol.values import Json, count, number, table, text

TEMPLATE_ROUTE = "/apply-template"
"""It turns messages into such a prompt, and so tells us which messages a prompt stands for."""

_FINISH_REASONS = {"limit": "length", "eos": "stop", "word": "stop", "none": "stop"}
_ROLES = {"model": "assistant", "ipython": "tool"}

# How a message begins and ends in ChatML, Llama 3, Gemma and Phi.
_TEMPLATES = [
    (re.compile(r"<\|im_start\|>(\w+)(?:\n|<\|im_sep\|>)"), "<|im_end|>"),
    (re.compile(r"<\|start_header_id\|>(\w+)<\|end_header_id\|>\n*"), "<|eot_id|>"),
    (re.compile(r"<start_of_turn>(\w+)\n"), "<end_of_turn>"),
    (re.compile(r"<\|(system|user|assistant)\|>\n?"), "<|end|>"),
]


def read_request(body: Json, target: str = "") -> ModelRequest:
    prompt = _read_prompt(body.get("prompt"))
    lines = _split_template(prompt)
    return ModelRequest(
        prompt=lines or [ChatMessage("user", prompt)],
        parameters=common.read_parameters(body, ["prompt"]),
        stream=body.get("stream") is True,
        is_raw=not lines,
    )


def _read_prompt(prompt: Any) -> str:
    """Text, token ids, a list of both, or an object that has media too."""
    if isinstance(prompt, str):
        return prompt
    if not isinstance(prompt, list):
        return text(prompt, "prompt_string")
    ids = sum(isinstance(part, int) for part in prompt)
    return "".join(map(_read_prompt, prompt)) + (f"[{plural(ids, 'token id')}]" if ids else "")


def _split_template(prompt: str) -> list[ChatMessage]:
    for start, end in _TEMPLATES:
        _, *pieces = start.split(prompt)
        lines = [
            ChatMessage(_ROLES.get(role, role), content.partition(end)[0])
            for role, content in zip(pieces[::2], pieces[1::2], strict=True)
        ]
        if lines:
            return lines if lines[-1].content else lines[:-1]
    return []


def fold(body: Json, event: Json) -> str:
    body.update(without(event, "content", "tokens", "completion_probabilities"))
    return append(body, "content", event.get("content"))


def read_answer(body: Json) -> ModelAnswer:
    usage = read_timings(table(body, "timings"))
    usage.prompt_tokens = count(body, "tokens_evaluated") or usage.prompt_tokens
    usage.output_tokens = count(body, "tokens_predicted") or usage.output_tokens
    # Before `stop_type`, each way to stop had a flag.
    stop_type = text(body, "stop_type") or ("limit" if body.get("stopped_limit") else "eos")
    # `truncated` is also set when the answer fills the context, which cuts no prompt.
    usage.truncated = body.get("truncated") is True and stop_type != "limit"
    return ModelAnswer(
        text=text(body, "content"),
        finish_reason=_FINISH_REASONS.get(stop_type, stop_type) if _has_stopped(body) else "",
        model=text(body, "model"),
        usage=usage,
    )


def read_timings(timings: Json) -> Usage:
    """`cache_n` is what was reused. The body's `tokens_cached` is what the slot holds after."""
    cached, read = count(timings, "cache_n"), count(timings, "prompt_n")
    return Usage(
        prompt_tokens=None if cached is None or read is None else cached + read,
        cached_tokens=cached,
        output_tokens=count(timings, "predicted_n"),
        prefill_ms=number(timings, "prompt_ms"),
        decode_ms=number(timings, "predicted_ms"),
    )


def _has_stopped(event: Json) -> bool:
    return event.get("stop") is True


def unfold(body: Json) -> Iterator[Json]:
    for word in common.words(text(body, "content")):
        yield {"index": 0, "content": word, "tokens": [], "stop": False}
    yield body | {"content": "", "tokens": []}


DIALECT = Dialect(
    name="llama.completion",
    routes=("/completion", "^/completions"),
    dialogue_keys=("prompt",),
    read_request=read_request,
    fold=fold,
    is_last=_has_stopped,
    read_answer=read_answer,
    unfold=unfold,
)
