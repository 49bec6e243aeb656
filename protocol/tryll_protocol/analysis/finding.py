"""What a finding is, and its kinds."""

from typing import Literal

from msgspec import Struct

Kind = Literal[
    "gap", "stuck", "busy", "cache_miss", "history_dropped", "no_hits", "parse_failure",
    "summary_failed", "memory_failed", "no_instruction", "attributes_failed", "prompt_cut",
    "prompt_too_long", "answer_cut", "model_loaded", "bad_arguments", "rate_limited",
    "answer_filtered", "empty_answer", "reasoning_in_answer", "odd_ending", "queued",
]  # fmt: skip

TITLES: dict[str, str] = {
    "gap": "Touched by a capture gap",
    "stuck": "Stuck waiting on the game",
    "busy": "Refused as busy",
    "cache_miss": "Missed the cache",
    "history_dropped": "History fell out of the prompt",
    "no_hits": "Retrieval with no hits",
    "parse_failure": "Tool call that failed to parse",
    "summary_failed": "Summary that failed",
    "memory_failed": "Memory write that failed",
    "no_instruction": "Intent with no instruction",
    "attributes_failed": "Attributes that were not scored",
    "prompt_cut": "Prompt cut by the server",
    "prompt_too_long": "Prompt refused as too long",
    "answer_cut": "Answer cut off by the token limit",
    "model_loaded": "Waited for the model to load",
    "bad_arguments": "Tool call with bad arguments",
    "rate_limited": "Refused by a rate limit",
    "answer_filtered": "Answer filtered or refused",
    "empty_answer": "Empty answer",
    "reasoning_in_answer": "Reasoning inside the answer",
    "odd_ending": "Answer that ended for an unknown reason",
    "queued": "Waited in the server's queue",
}


class Finding(Struct, frozen=True):
    kind: Kind
    text: str
    node: str = ""
