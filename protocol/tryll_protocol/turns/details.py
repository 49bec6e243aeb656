"""What a node reported, worded so that a view can show it without knowing the node's type."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tryll_protocol.providers.model import IGNORED
from tryll_protocol.turns.turn import Node, Turn
from tryll_protocol.values import count, number, table, tables, text

UNKNOWN = "\N{EN DASH}"

_SHOWN_ELSEWHERE = frozenset(
    {
        "text", "reasoning_content", "tool_calls", "results", "classification", "parse_failure",
        "parse_error", "parse_fallback", "finish_reason", "summary_text",
        "time_to_first_audio_ms",
    }
)  # fmt: skip
"""The keys of a node's report that have a field of `Node`, or a detail of their own."""


class Detail(Struct, frozen=True):
    label: str
    text: str


def duration(ms: float | None) -> str:
    """A length of time for people: 0.4 ms, 85 ms, 4.62 s, 2.5 min."""
    if ms is None:
        return UNKNOWN
    if abs(ms) < 10:
        return f"{round(ms, 1):g} ms"
    if abs(ms) < 999.5:
        return f"{ms:.0f} ms"
    value, unit = (ms / 1000, "s") if abs(ms) < 120_000 else (ms / 60_000, "min")
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"


def dollars(usd: float | None) -> str:
    """Cents, or two digits of a smaller sum, so that no cost reads as nothing."""
    if usd is None:
        return UNKNOWN
    if usd == 0 or usd >= 0.1:
        return f"${usd:,.2f}"
    return f"${usd:.{1 - math.floor(math.log10(usd))}f}"


def details(node: Node) -> list[Detail]:
    """All but its prompt, parameters, text, reasoning, tokens, retrieval, intent and fold."""
    return [*_timings(node), *_engine(node), *_candidates(node), *_attributes(node), *_rest(node)]


def missing_diagnostics(turn: Turn) -> list[str]:
    """A sentence for each section that Tryll's server left out, naming the setting that adds it."""
    if not turn.has_diagnostics or turn.translated_from:
        return []
    lacking = []
    models = [node for node in turn.nodes if node.converses]
    if models and not any(node.engine for node in models):
        lacking.append(("Prompt tokens, cache use and queue wait", "include_engine_diagnostics"))
    has_slots = any(node.type in ("CannedResponse", "Transform") for node in turn.nodes)
    if (has_slots or turn.tool_calls) and not table(turn.diagnostics, "interaction"):
        lacking.append(("Slots and unsent tool results", "include_interaction_in_diagnostics"))
    return [
        f"{what} were not reported: set {key} in the server's data/server-config.json"
        for what, key in lacking
    ]


def _timings(node: Node) -> Iterator[Detail]:
    timings = {
        "queue wait": node.queue_ms,
        "model load": node.load_ms,
        "generation": node.decode_ms,
        "first audio": node.first_audio_ms,
    }
    for label, milliseconds in timings.items():
        if milliseconds is not None:
            yield Detail(label, duration(milliseconds))


def _engine(node: Node) -> Iterator[Detail]:
    scheduler = table(node.engine, "scheduler")
    longest_us = number(scheduler, "maxima", "decode_queue_wait_us")
    if longest_us is not None:
        yield Detail("longest queue wait", f"{duration(longest_us / 1000)} in this context")
    if delay_us := number(scheduler, "pacing", "paced_delay_us"):
        yield Detail("throttled", duration(delay_us / 1000))
    chat = table(node.engine, "chat_turn")
    if count(chat, "tool_count"):
        kind = "lazy" if chat.get("grammar_lazy") else "strict"
        yield Detail("tool grammar", kind if chat.get("has_grammar") else "none")
    if scheduler:
        return
    counters = table(node.engine, "llama_perf")
    for label, stem in (("prompt read", "prompt_eval"), ("generated", "eval")):
        tokens, milliseconds = count(counters, f"{stem}_tokens"), number(counters, f"{stem}_ms")
        # llama.cpp reports one token in no time when nothing ran.
        if tokens and milliseconds:
            spent = f"{tokens:,} tokens in {duration(milliseconds)}"
            yield Detail(label, f"{spent}, summed over this context's turns so far")


def _candidates(node: Node) -> Iterator[Detail]:
    for place, candidate in enumerate(tables(node.output, "classification", "topk"), 1):
        distance = number(candidate, "distance")
        how_far = "" if distance is None else f" at distance {distance:g}"
        yield Detail(f"candidate {place}", text(candidate, "intent") + how_far)


def _attributes(node: Node) -> Iterator[Detail]:
    if node.type != "ClassifyAttributesLLM":
        return
    verdict = table(node.output, "classification")
    if text(verdict, "status") not in ("", "ok"):
        yield Detail("status", text(verdict, "status"))
    for attribute in tables(verdict, "attributes"):
        notes = ["triggered"] if attribute.get("triggered") is True else []
        if text(attribute, "status") not in ("", "ok"):
            notes.append(text(attribute, "status"))
        odds = [(key, number(attribute, key)) for key in ("p_true", "confidence")]
        odds += [(text(one, "id"), number(one, "prob")) for one in tables(attribute, "choices")]
        notes += [f"{name} {odd:.2f}" for name, odd in odds if odd is not None]
        value = _spelled(attribute.get("value", ""))
        yield Detail(text(attribute, "name"), f"{value} ({', '.join(notes)})" if notes else value)


def _rest(node: Node) -> Iterator[Detail]:
    if node.finish_reason:
        yield Detail("finish reason", node.finish_reason)
    if node.reasoning_tokens:
        yield Detail("reasoning tokens", f"{node.reasoning_tokens:,}")
    if node.skipped:
        yield Detail("skipped", node.skipped)
    if node.exchange and node.exchange.status:
        yield Detail("HTTP", f"{node.exchange.status} from {node.exchange.path}")
    if ignored := table(node.parameters, IGNORED):
        yield Detail("ignored by the server", ", ".join(ignored))
    if voice := ", ".join(f"{label} {value}" for label, value in _plain_values(node.voice)):
        yield Detail("voice", voice)
    yield from (Detail(label, value) for label, value in _plain_values(node.output))


def _plain_values(section: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in section.items():
        if key not in _SHOWN_ELSEWHERE and isinstance(value, str | int | float) and value != "":
            yield key.replace("_", " "), _spelled(value)


def _spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
