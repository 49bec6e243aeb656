"""A prompt that is one text, which the game may have put in a model's chat template."""

import re
from typing import Any

from tryll_protocol.providers.model import ChatMessage, ModelRequest
from tryll_protocol.text import plural
from tryll_protocol.values import Json, text

# How a message begins, with its role as the group, and how it ends.
_TEMPLATES = [
    (re.compile(start), re.compile(end))
    for start, end in (
        (r"<\|im_start\|>(\w+)(?:\n|<\|im_sep\|>)", r"<\|im_end\|>"),  # ChatML
        (r"<\|start_header_id\|>(\w+)<\|end_header_id\|>\n*", r"<\|eot_id\|>"),  # Llama 3
        (r"<start_of_turn>(\w+)\n", "<end_of_turn>"),  # Gemma
        (r"<\|(system|user|assistant)\|>\n?", r"<\|end\|>|</s>"),  # Phi and Zephyr
        (r"\[(SYSTEM_PROMPT|/?INST)\] ?", r"\[/SYSTEM_PROMPT\]|</s>| \Z"),  # Mistral
        (r"\{\{\[(SYSTEM|INPUT|OUTPUT)\]\}\}", r"\{\{\[\w+_END\]\}\}"),  # KoboldCpp's own
    )
]
_ROLES = {
    "model": "assistant",
    "ipython": "tool",
    "system_prompt": "system",
    "inst": "user",
    "/inst": "assistant",
    "input": "user",
    "output": "assistant",
}
_START_OF_TEXT = re.compile(r"<s>|<bos>|<\|(?:begin_of_text|startoftext|endoftext)\|>")


def read_request(prompt: Any, parameters: Json, *, stream: bool) -> ModelRequest:
    whole = _read_prompt(prompt)
    lines = _split(whole)
    return ModelRequest(
        prompt=lines or [ChatMessage("user", whole)],
        parameters=parameters,
        stream=stream,
        is_raw=not lines,
    )


def _read_prompt(prompt: Any) -> str:
    """Text, token ids, a list of both, or an object that has media too."""
    if isinstance(prompt, str):
        return prompt
    if not isinstance(prompt, list):
        return text(prompt, "prompt_string")
    ids = sum(isinstance(part, int) for part in prompt)
    if not ids:  # several prompts, of which the first choice answers the first
        return _read_prompt(prompt[0]) if prompt else ""
    return "".join(map(_read_prompt, prompt)) + f"[{plural(ids, 'token id')}]"


def _split(prompt: str) -> list[ChatMessage]:
    """By the template whose mark comes first, since a player may type another's."""
    found = [(start.search(prompt), start, end) for start, end in _TEMPLATES]
    used = {mark.start(): (start, end) for mark, start, end in found if mark}
    if not used:
        return []
    start, end = used[min(used)]
    before, *pieces = start.split(prompt)
    preamble = _START_OF_TEXT.sub("", before).strip()
    lines = [ChatMessage("system", preamble)] if preamble else []
    for role, content in zip(map(str.lower, pieces[::2]), pieces[1::2], strict=True):
        lines.append(ChatMessage(_ROLES.get(role, role), end.split(content, maxsplit=1)[0]))
    return lines if lines[-1].content else lines[:-1]
