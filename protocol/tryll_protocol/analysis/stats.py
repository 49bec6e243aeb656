"""Latency, speed, cache reuse and trouble: by agent, by model, and by any grouping."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct

from tryll_protocol.analysis.search import fold
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.analysis.where import tag_value
from tryll_protocol.errors import TryllError

EXAMPLES = 3
GROUPINGS = ("character", "model", "day", "recording", "agent", "tag:K")


class Figures(Struct, kw_only=True):
    """Rates and `cache_reuse` run from 0 to 1. None means that no turn had the figure."""

    turns: int
    errors: int
    error_rate: float | None
    failed: int
    failure_rate: float | None
    with_findings: int
    finding_rate: float | None
    findings: dict[str, int]
    """How many turns had each kind."""
    ttft_p50_ms: float | None
    ttft_p95_ms: float | None
    duration_p50_ms: float | None
    duration_p95_ms: float | None
    tokens_per_s: float | None
    cache_reuse: float | None
    scored: int
    mean_score: float | None


class Group(Figures, kw_only=True):
    key: str
    """Empty for the turns that have no such tag, or no model."""


class Row(Figures, kw_only=True):
    agent: str = ""
    """Empty in a row for one model across agents."""
    label: str = ""
    model: str


_Shape = TypeVar("_Shape", bound=Figures)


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
    by: str
    groups: list[Group]
    agents: list[Row]
    models: list[Row]
    findings: list[Trouble]


def stats_of(turns: Iterable[Summary], by: str = "character", *, agents: bool = True) -> Stats:
    """Groups come in the order of their first turns. Without `agents`, that list stays empty."""
    key_of = grouping(by)
    groups: dict[str, Tally] = defaultdict(Tally)
    by_agent: dict[tuple[str, str, str], Tally] = defaultdict(Tally)
    by_model: dict[str, Tally] = defaultdict(Tally)
    troubles: dict[str, Trouble] = {}
    total = without_diagnostics = 0
    for turn in turns:
        total += 1
        if turn.complete and not (turn.has_diagnostics or turn.was_refused_as_busy):
            without_diagnostics += 1
        groups[key_of(turn)].add(turn)
        by_model[turn.model].add(turn)
        if agents:
            by_agent[_agent(turn), turn.label, turn.model].add(turn)
        _note(troubles, turn)
    return Stats(
        turns=total,
        without_diagnostics=without_diagnostics,
        by=by,
        groups=[tally.figures(Group, key=key) for key, tally in groups.items()],
        agents=[
            tally.figures(Row, agent=agent, label=label, model=model)
            for (agent, label, model), tally in by_agent.items()
        ],
        models=[tally.figures(Row, model=model) for model, tally in by_model.items()],
        findings=list(troubles.values()),
    )


def grouping(by: str) -> Callable[[Summary], str]:
    """What gives a turn's key. Raises TryllError."""
    kind = fold(by).strip()
    tag = kind[4:].strip()
    if kind.startswith(("tag:", "tag.")) and tag:
        return lambda turn: tag_value(turn.tags, tag)
    if kind not in GROUPINGS:
        raise TryllError(f"cannot group by {by!r}; use {', '.join(GROUPINGS)}, as in tag:build")
    return {"day": _day, "agent": _labelled_agent}.get(kind, attrgetter(kind))


class Tally:
    """Adds turns up. It keeps eight bytes of each, for the percentiles."""

    def __init__(self) -> None:
        self._turns = self._errors = self._failed = self._with_findings = self._scored = 0
        self._tokens = self._cacheable_tokens = self._cached_tokens = 0
        self._generating_ms = self._scores = 0.0
        self._findings: dict[str, int] = defaultdict(int)
        self._ttfts, self._durations = array("f"), array("f")

    def add(self, turn: Summary) -> None:
        self._turns += 1
        self._errors += turn.has_error
        self._failed += turn.failed
        if turn.findings:
            self._with_findings += 1
            for kind in dict.fromkeys(finding.kind for finding in turn.findings):
                self._findings[kind] += 1
        if turn.ttft_ms is not None:
            self._ttfts.append(turn.ttft_ms)
        if turn.complete and not turn.was_refused_as_busy:
            self._durations.append(turn.duration_ms)
        if turn.timed_tokens and turn.generation_ms:
            self._tokens += turn.timed_tokens
            self._generating_ms += turn.generation_ms
        self._cacheable_tokens += turn.cacheable_tokens
        self._cached_tokens += turn.cached_tokens or 0
        if turn.score is not None:
            self._scored += 1
            self._scores += turn.score

    def figures(self, shape: type[_Shape], **names: str) -> _Shape:
        ttfts, durations = sorted(self._ttfts), sorted(self._durations)
        return shape(
            **names,
            turns=self._turns,
            errors=self._errors,
            error_rate=_ratio(self._errors, self._turns),
            failed=self._failed,
            failure_rate=_ratio(self._failed, self._turns),
            with_findings=self._with_findings,
            finding_rate=_ratio(self._with_findings, self._turns),
            findings=dict(self._findings),
            ttft_p50_ms=_percentile(ttfts, 50),
            ttft_p95_ms=_percentile(ttfts, 95),
            duration_p50_ms=_percentile(durations, 50),
            duration_p95_ms=_percentile(durations, 95),
            tokens_per_s=_ratio(self._tokens * 1000, self._generating_ms),
            cache_reuse=_ratio(self._cached_tokens, self._cacheable_tokens),
            scored=self._scored,
            mean_score=_ratio(self._scores, self._scored),
        )


def _day(turn: Summary) -> str:
    """The local one, as `--since` and `--until` mean it."""
    try:
        return date.fromtimestamp(turn.started_at / 1000).isoformat()
    except (ValueError, OSError, OverflowError):
        return ""


def _agent(turn: Summary) -> str:
    """With its recording, if the turn's id has that."""
    _, at, recording = turn.id.partition("@")
    return f"{turn.agent}{at}{recording}"


def _labelled_agent(turn: Summary) -> str:
    return f"{_agent(turn)} {turn.label}"


def _note(troubles: dict[str, Trouble], turn: Summary) -> None:
    for kind, finding in {finding.kind: finding for finding in turn.findings}.items():
        trouble = troubles.setdefault(kind, Trouble(kind))
        trouble.turns += 1
        trouble.latest = [*trouble.latest, Example(turn.id, finding.text)][-EXAMPLES:]


def _percentile(ordered: list[float], percent: int) -> float | None:
    """By nearest rank, so it is always a time that some turn took, to four digits."""
    if not ordered:
        return None
    return float(f"{ordered[math.ceil(len(ordered) * percent / 100) - 1]:.4g}")


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 3) if whole else None
