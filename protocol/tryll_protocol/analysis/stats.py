"""Latency, speed, cache reuse and trouble, by agent and by model."""

import math
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.summary import generating_ms
from tryll_protocol.turns.turn import Turn

__all__ = ["Row", "Stats", "generating_ms", "summarise"]

EXAMPLES = 3


class Row(Struct, kw_only=True):
    agent: str = ""
    """Empty in a row for one model across agents."""
    label: str = ""
    model: str
    turns: int
    errors: int
    ttft_p50_ms: float | None
    ttft_p95_ms: float | None
    tokens_per_s: float | None
    cache_reuse: float | None
    """From 0 to 1."""


class Example(Struct):
    turn: str
    text: str


class Trouble(Struct):
    kind: str
    turns: int = 0
    latest: list[Example] = []


class Stats(Struct):
    turns: int
    without_diagnostics: int
    agents: list[Row]
    models: list[Row]
    findings: list[Trouble]


def summarise(turns: Iterable[tuple[Turn, list[Finding]]]) -> Stats:
    agents: dict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
    models: dict[str, _Tally] = defaultdict(_Tally)
    troubles: dict[str, Trouble] = {}
    total = blind = 0
    for turn, found in turns:
        total += 1
        blind += turn.complete and not turn.has_diagnostics and not turn.was_refused_as_busy
        agents[turn.model, turn.agent, turn.label].add(turn)
        models[turn.model].add(turn)
        _note(troubles, turn, found)
    return Stats(
        turns=total,
        without_diagnostics=blind,
        agents=[tally.row(*key) for key, tally in agents.items()],
        models=[tally.row(model) for model, tally in models.items()],
        findings=list(troubles.values()),
    )


def _note(troubles: dict[str, Trouble], turn: Turn, found: list[Finding]) -> None:
    for kind, finding in {finding.kind: finding for finding in found}.items():
        trouble = troubles.setdefault(kind, Trouble(kind))
        trouble.turns += 1
        trouble.latest = [*trouble.latest, Example(turn.id, finding.text)][-EXAMPLES:]


class _Tally(Struct):
    turns: int = 0
    errors: int = 0
    tokens: int = 0
    generating_ms: float = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    ttfts: dict[float, int] = {}
    """How often each was seen, to four digits, so that the table stays small."""

    def add(self, turn: Turn) -> None:
        self.turns += 1
        self.errors += turn.status == "error" or bool(turn.errors)
        if turn.ttft_ms is not None:
            ttft = float(f"{turn.ttft_ms:.4g}")
            self.ttfts[ttft] = self.ttfts.get(ttft, 0) + 1
        if turn.output_tokens and (spent := generating_ms(turn)):
            self.tokens += turn.output_tokens
            self.generating_ms += spent
        for node in turn.nodes:
            if node.cached_tokens is not None:
                self.prompt_tokens += node.prompt_tokens or 0
                self.cached_tokens += node.cached_tokens

    def row(self, model: str, agent: str = "", label: str = "") -> Row:
        return Row(
            agent=agent,
            label=label,
            model=model,
            turns=self.turns,
            errors=self.errors,
            ttft_p50_ms=self._percentile(50),
            ttft_p95_ms=self._percentile(95),
            tokens_per_s=_ratio(self.tokens * 1000, self.generating_ms),
            cache_reuse=_ratio(self.cached_tokens, self.prompt_tokens),
        )

    def _percentile(self, percent: int) -> float | None:
        """By nearest rank, so it is always a time that some turn took."""
        rank = math.ceil(sum(self.ttfts.values()) * percent / 100)
        for value in sorted(self.ttfts):
            if (rank := rank - self.ttfts[value]) <= 0:
                return value
        return None


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 3) if whole else None
