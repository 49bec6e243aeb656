"""What each provider's finish reasons mean. Only one that is known to be good is plain success."""

from typing import Literal, NamedTuple


class CallEnding(NamedTuple):
    status: Literal["success", "error", "cancelled"]
    finding: Literal["", "answer_cut", "answer_filtered", "odd_ending"] = ""
    explanation: str = ""
    """For an error, when the server gives no message of its own."""


def _error(explanation: str) -> CallEnding:
    return CallEnding("error", explanation=explanation)


_UNKNOWN = CallEnding("success", "odd_ending")

# In lower case. Servers borrow each other's words, and no two give one word different meanings.
_REASONS = {
    CallEnding("success"): (
        "",  # whether an answer with no reason is whole is told by how its body ended
        *("stop", "tool_calls", "function_call", "completed"),  # OpenAI and its imitators
        *("end_turn", "stop_sequence", "tool_use"),  # Anthropic
        *("eos", "eos_token", "word"),  # llama.cpp, Together, Hugging Face
    ),
    CallEnding("success", "answer_cut"): (
        *("length", "max_output_tokens", "limit", "model_length"),
        *("max_tokens", "model_context_window_exceeded", "continuation"),  # Anthropic, Gemini
    ),
    CallEnding("success", "answer_filtered"): (
        *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive"),
        # Gemini
        *("prompt_blocked", "safety", "recitation", "language", "blocklist", "spii", "escalation"),
        *("prohibited_content", "model_armor"),
        *("image_safety", "image_prohibited_content", "image_recitation"),
    ),
    CallEnding("cancelled"): ("cancelled", "client_cancelled", "turn_detected", "abort"),
    _error("the provider ended the answer with an error"): ("error", "failed", "network_error"),
    _error("the provider ran out of time or capacity"): (
        "server_timeout",
        "insufficient_system_resource",
    ),
    _error("the answer was queued to be fetched later, and is not in this call"): ("queued",),
    _error("the model wrote a tool call that the provider would not pass on"): (
        "malformed_function_call",
        "unexpected_tool_call",
        "too_many_tool_calls",
    ),
    _error("the model wrote an answer that is not in the required form"): (
        "malformed_response",
        "schema_enforcement_failed",
    ),
    _error("the request lacks a thought signature"): ("missing_thought_signature",),
    _error("the provider has limited or disabled the account"): ("pup_limited_disabled",),
}
_OUTCOMES = {reason: outcome for outcome, reasons in _REASONS.items() for reason in reasons}


def outcome_of(finish_reason: str) -> CallEnding:
    return _OUTCOMES.get(finish_reason.lower(), _UNKNOWN)
