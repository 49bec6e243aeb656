"""Latency, speed, cost and trouble: by agent, by model, and by any grouping.

Side calls have a table of their own. Elsewhere they are no turns and add only their cost, and to
a character or an agent they add nothing.
"""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from tryll_protocol.analysis.summary import Summary
from tryll_protocol.analysis.typography import fold
from tryll_protocol.analysis.where import tag_value
from tryll_protocol.errors import TryllError
from tryll_protocol.reading.model import DIALOGUE
from tryll_protocol.turns.wait import Wait

EXAMPLES = 3
GROUPINGS = ("character", "model", "day", "recording", "agent", "upstream", "tag:K")
SPEAKERS = ("character", "agent")
"""The groupings that side calls stay out of."""

_BREAK_MS = 5 * 60_000
"""After so long with no call, nobody was playing."""
_LEAST_PLAY_MS = 60_000
_HOUR_MS = 3_600_000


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
    duration_mean_ms: float | None
    paused_mean_ms: float | None
    wait: Wait
    """Means, like the two above, so that they can be added up."""
    side_calls: int
    cost_usd: float | None
    """Of the turns and side calls whose price is known."""
    unpriced: int
    """How many turns and side calls are not in `cost_usd`."""
    cost_per_turn_usd: float | None
    cost_per_hour_usd: float | None

    def mean_wait(self) -> dict[str, float | None]:
        """Its parts add up to `duration_mean_ms`."""
        return self.wait.breakdown(self.duration_mean_ms or 0, self.paused_mean_ms or 0)


class GroupFigures(Figures, kw_only=True):
    key: str
    """Empty for the turns that have no such tag, or no model."""


class ModelFigures(Figures, kw_only=True):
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
    groups: list[GroupFigures]
    agents: list[ModelFigures]
    models: list[ModelFigures]
    findings: list[Trouble]
    whole: Figures
    side_calls: list[GroupFigures]
    """By kind. Here each call counts as a turn."""


class _Cell(NamedTuple):
    """What the turns that are added up together have in common."""

    side_kind: str
    group: str
    model: str
    agent: str
    label: str


def stats_of(
    turns: Iterable[Summary], by: str = "character", *, agents: bool = True, any_kind: bool = False
) -> Stats:
    """Groups come in the order of their first turns. Without `agents`, that list stays empty.

    With `any_kind`, side calls were asked for, and count as turns.
    """
    key_of = grouping(by)
    # Each turn is added up once, in its cell, and the tables are sums of cells.
    cells: dict[_Cell, Tally] = defaultdict(Tally)
    troubles: dict[str, Trouble] = {}
    without_diagnostics = 0
    for turn in turns:
        side_kind = "" if any_kind or turn.kind == DIALOGUE else turn.kind
        agent, label = (_agent(turn), turn.label) if agents else ("", "")
        cells[_Cell(side_kind, key_of(turn), turn.model, agent, label)].add(turn)
        if side_kind:
            continue
        if turn.complete and not (turn.has_diagnostics or turn.was_refused_as_busy):
            without_diagnostics += 1
        if turn.findings:
            _note(troubles, turn)

    whole = Tally()
    groups: dict[str, Tally] = defaultdict(Tally)
    by_agent: dict[tuple[str, str, str], Tally] = defaultdict(Tally)
    by_model: dict[str, Tally] = defaultdict(Tally)
    by_kind: dict[str, Tally] = defaultdict(Tally)
    for (side_kind, key, model, agent, label), cell in cells.items():
        if side_kind:
            by_kind[side_kind].merge(cell)
        elif agents:
            by_agent[agent, label, model].merge(cell)
        sums = [whole, by_model[model]]
        if not (side_kind and fold(by).strip() in SPEAKERS):
            sums.append(groups[key])
        for tally in sums:
            tally.merge(cell, as_side_calls=bool(side_kind))
    figures = whole.figures(Figures)
    return Stats(
        turns=figures.turns,
        without_diagnostics=without_diagnostics,
        by=by,
        groups=[tally.figures(GroupFigures, key=key) for key, tally in groups.items()],
        agents=[
            tally.figures(ModelFigures, agent=agent, label=label, model=model)
            for (agent, label, model), tally in by_agent.items()
        ],
        models=[tally.figures(ModelFigures, model=model) for model, tally in by_model.items()],
        findings=list(troubles.values()),
        whole=figures,
        side_calls=[tally.figures(GroupFigures, key=kind) for kind, tally in by_kind.items()],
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


class _Sums(Struct):
    turns: int = 0
    errors: int = 0
    failed: int = 0
    with_findings: int = 0
    scored: int = 0
    scores: float = 0
    timed_tokens: int = 0
    timed_ms: float = 0
    cacheable_tokens: int = 0
    cached_tokens: int = 0
    paused_ms: float = 0
    # None until a turn tells it.
    queue_ms: float | None = None
    load_ms: float | None = None
    prefill_ms: float | None = None
    generation_ms: float | None = None


class Spending:
    """What the calls with a known price cost, and when they were made."""

    def __init__(self) -> None:
        self.usd = 0.0
        self.priced = 0
        self._starts: dict[str, array[int]] = defaultdict(lambda: array("q"))
        """By recording, since two testers may play at once."""

    def add(self, call: Summary) -> None:
        usd = call.cost_usd
        if usd is not None:
            self._starts[call.recording].append(call.started_at)
            self.usd += usd
            self.priced += 1

    def merge(self, other: "Spending") -> None:
        self.usd += other.usd
        self.priced += other.priced
        for recording, starts in other._starts.items():
            self._starts[recording] += starts

    def per_hour(self) -> float | None:
        pairs = (pair for starts in self._starts.values() for pair in pairwise(sorted(starts)))
        played_ms = sum(later - first for first, later in pairs if later - first <= _BREAK_MS)
        return self.usd * _HOUR_MS / played_ms if played_ms >= _LEAST_PLAY_MS else None


class Tally:
    """Adds turns up. It keeps 16 bytes of each, for the percentiles and the hours of play."""

    def __init__(self) -> None:
        self._sums, self._spending = _Sums(), Spending()
        self._side_calls = 0
        self._findings: Counter[str] = Counter()
        self._ttfts, self._durations = array("f"), array("f")

    def add(self, turn: Summary) -> None:
        sums = self._sums
        sums.turns += 1
        sums.errors += turn.has_error
        sums.failed += turn.failed
        if turn.findings:
            sums.with_findings += 1
            for kind in dict.fromkeys(finding.kind for finding in turn.findings):
                self._findings[kind] += 1
        if turn.ttft_ms is not None:
            self._ttfts.append(turn.ttft_ms)
        if turn.complete and not turn.was_refused_as_busy:
            self._add_wait(turn)
        if turn.timed_tokens and turn.generation_ms:
            sums.timed_tokens += turn.timed_tokens
            sums.timed_ms += turn.generation_ms
        sums.cacheable_tokens += turn.cacheable_tokens
        sums.cached_tokens += turn.cached_tokens or 0
        if turn.score is not None:
            sums.scored += 1
            sums.scores += turn.score
        if turn.usage:
            self._spending.add(turn)

    def add_side_call(self, call: Summary) -> None:
        self._side_calls += 1
        self._spending.add(call)

    def merge(self, other: "Tally", *, as_side_calls: bool = False) -> None:
        self._spending.merge(other._spending)
        if as_side_calls:
            self._side_calls += other._sums.turns
            return
        for name, amount in asdict(other._sums).items():
            if amount is not None:
                setattr(self._sums, name, (getattr(self._sums, name) or 0) + amount)
        self._findings += other._findings
        self._ttfts += other._ttfts
        self._durations += other._durations

    def figures(self, shape: type[_Shape], **names: str) -> _Shape:
        sums, spending = self._sums, self._spending
        ttfts, durations = sorted(self._ttfts), sorted(self._durations)
        parts = (sums.queue_ms, sums.load_ms, sums.prefill_ms, sums.generation_ms)
        unpriced = sums.turns + self._side_calls - spending.priced
        usd = spending.usd if spending.priced else None
        return shape(
            **names,
            turns=sums.turns,
            errors=sums.errors,
            error_rate=_ratio(sums.errors, sums.turns),
            failed=sums.failed,
            failure_rate=_ratio(sums.failed, sums.turns),
            with_findings=sums.with_findings,
            finding_rate=_ratio(sums.with_findings, sums.turns),
            findings=dict(self._findings),
            ttft_p50_ms=_percentile(ttfts, 50),
            ttft_p95_ms=_percentile(ttfts, 95),
            duration_p50_ms=_percentile(durations, 50),
            duration_p95_ms=_percentile(durations, 95),
            tokens_per_s=_ratio(sums.timed_tokens * 1000, sums.timed_ms),
            cache_reuse=_ratio(sums.cached_tokens, sums.cacheable_tokens),
            scored=sums.scored,
            mean_score=_ratio(sums.scores, sums.scored),
            duration_mean_ms=_ratio(sum(durations), len(durations)),
            paused_mean_ms=_ratio(sums.paused_ms, len(durations)),
            wait=Wait(*(None if ms is None else _ratio(ms, len(durations)) for ms in parts)),
            side_calls=self._side_calls,
            cost_usd=usd,
            unpriced=unpriced,
            cost_per_turn_usd=usd / sums.turns if usd is not None and sums.turns else None,
            cost_per_hour_usd=spending.per_hour(),
        )

    def _add_wait(self, turn: Summary) -> None:
        sums = self._sums
        self._durations.append(turn.duration_ms)
        sums.paused_ms += turn.paused_ms
        if turn.queue_ms is not None:
            sums.queue_ms = (sums.queue_ms or 0) + turn.queue_ms
        if turn.load_ms is not None:
            sums.load_ms = (sums.load_ms or 0) + turn.load_ms
        if turn.prefill_ms is not None:
            sums.prefill_ms = (sums.prefill_ms or 0) + turn.prefill_ms
        if turn.generation_ms is not None:
            sums.generation_ms = (sums.generation_ms or 0) + turn.generation_ms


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
