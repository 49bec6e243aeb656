"""What OpenAI's chat and text completions share: a list of choices, and the facts around it."""

from collections.abc import Callable, Iterator

from tryll_protocol.providers import common
from tryll_protocol.providers.model import IGNORED, ModelAnswer, ModelRequest, Usage
from tryll_protocol.values import Json, count, table, tables, text

_COUNTS = (
    ("prompt_tokens", ("prompt_tokens",)),
    ("cached_tokens", ("prompt_cache_hit_tokens",)),  # DeepSeek
    ("cached_tokens", ("prompt_tokens_details", "cached_tokens")),
    ("cache_write_tokens", ("prompt_tokens_details", "cache_write_tokens")),
    ("output_tokens", ("completion_tokens",)),
    ("reasoning_tokens", ("completion_tokens_details", "reasoning_tokens")),
)
_IGNORED_BY_OLLAMA = (
    *("options", "num_ctx", "num_predict", "keep_alive", "think", "format"),
    *("max_completion_tokens", "max_output_tokens", "n_predict", "max_length"),
    *("top_k", "min_p", "repeat_penalty", "repetition_penalty", "logit_bias", "n", "tool_choice"),
)
"""Settings of its own routes, and of other servers, that its /v1 routes do not read."""


def fold_choices(body: Json, event: Json, empty: Callable[[], Json]) -> Iterator[tuple[Json, Json]]:
    """Adds all but the words. Yields each choice so far, with what the event has for it."""
    # Azure's first event has an empty id and model, and most events have a null usage.
    body.update({key: value for key, value in event.items() if value and key != "choices"})
    choices = body.setdefault("choices", [])
    for given in tables(event, "choices"):
        index = min(count(given, "index") or 0, common.MAX_CHOICES)
        while len(choices) <= index:
            choices.append({"index": len(choices), **empty(), "finish_reason": None})
        choice = choices[index]
        choice.update({key: given[key] for key in ("finish_reason", "error") if given.get(key)})
        yield choice, given


def first_choice(body: Json) -> Json:
    return next(iter(tables(body, "choices")), {})


def read_answer(body: Json) -> ModelAnswer:
    """All but the words."""
    choice = first_choice(body)
    answer = ModelAnswer(
        finish_reason=text(choice, "finish_reason"),
        model=text(body, "model"),
        usage=_read_usage(body),
    )
    if choice.get("error"):
        answer.error, answer.error_type = common.read_error(choice)
    if body.get("system_fingerprint") == "fp_ollama":
        answer.server = "ollama"
    elif "timings" in body:
        answer.server = "llama.cpp"
    return answer


def _read_usage(body: Json) -> Usage:
    """llama-server sends its `timings` even when the game asks for no `usage`."""
    usage = common.read_timings(table(body, "timings"))
    given = table(body, "usage") or table(body, "x_groq", "usage")
    for name, path in _COUNTS:
        value = count(given, *path)
        if value is not None:
            setattr(usage, name, value)
    return usage


def reconcile(request: ModelRequest, answer: ModelAnswer) -> None:
    """What a setting does depends on the server. To Ollama, a limit of 0 tokens is no limit."""
    if answer.server == "llama.cpp":
        request.is_warm_up = request.parameters.get("max_tokens") == 0
    elif answer.server == "ollama":
        sent = request.settings
        ignored = {key: sent[key] for key in _IGNORED_BY_OLLAMA if sent.get(key) is not None}
        if ignored:
            request.parameters = common.read_parameters(sent, ignored) | {IGNORED: ignored}
