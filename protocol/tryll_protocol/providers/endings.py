"""What each provider's finish reasons mean. Only one that is known to be good is plain success."""

from typing import Literal, NamedTuple


class Outcome(NamedTuple):
    status: Literal["success", "error", "cancelled"]
    finding: Literal["", "answer_cut", "answer_filtered", "odd_ending"] = ""
    explanation: str = ""
    """For an error, when the server gives no message of its own."""


_GOOD = Outcome("success")
_UNKNOWN = Outcome("success", "odd_ending")
_OUTCOMES = {
    "": _GOOD,
    "stop": _GOOD,
    "tool_calls": _GOOD,
    "function_call": _GOOD,
    "length": Outcome("success", "answer_cut"),
    "content_filter": Outcome("success", "answer_filtered"),
    "error": Outcome("error", explanation="the provider ended the answer with an error"),
}


def outcome_of(finish_reason: str) -> Outcome:
    return _OUTCOMES.get(finish_reason.lower(), _UNKNOWN)
