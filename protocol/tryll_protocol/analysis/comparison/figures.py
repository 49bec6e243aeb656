"""Latency, tokens and rates of one character, before and after, with what noise could explain."""

from collections import defaultdict
from collections.abc import Callable
from statistics import median

from msgspec import Struct

from tryll_protocol.analysis.comparison import intervals
from tryll_protocol.analysis.comparison.pairs import Evidence, Fault, Verdict
from tryll_protocol.turns.turn import Turn

TOLERANCE = 0.25
"""Two runs of one machine differ by themselves, and no interval within a run can see that."""

_RATE_CONFIDENCE = 0.99
"""Higher than for a ratio, since a character has many rates and they have no tolerance."""
_NOTICEABLE_MS = 10

_MEASURES: dict[str, Callable[[Turn], float | None]] = {
    "ttft_ms": lambda turn: turn.ttft_ms,
    "duration_ms": lambda turn: turn.duration_ms - turn.paused_ms,
    "prompt_tokens": lambda turn: turn.prompt_tokens,
    "output_tokens": lambda turn: turn.output_tokens,
}


class Figure(Struct):
    """Medians, and their change as a ratio; or rates from 0 to 1, and their difference."""

    name: str
    is_rate: bool
    pairs: int
    before: float
    after: float
    change: float
    interval: intervals.Interval | None
    """Of `change`. None if there are too few pairs to tell."""
    verdict: Verdict

    def spelled(self) -> tuple[str, str, str, str]:
        """Before, after, the change and its interval."""
        value, change = ("{:.0%}", "{:+.0%}") if self.is_rate else ("{:,.0f}", "{:.2f}x")
        interval = " to ".join(map(change.format, self.interval or ())) or "too few pairs to tell"
        before, after = value.format(self.before), value.format(self.after)
        return before, after, change.format(self.change), interval

    def __str__(self) -> str:
        return "{}: {} -> {}, {} ({})".format(self.name, *self.spelled())


class Figures:
    """Takes one pair at a time. Each pair counts once, however many samples it has."""

    def __init__(self) -> None:
        self.pairs = 0
        self._values: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._faults: dict[Fault, list[float]] = defaultdict(lambda: [0.0, 0.0])

    def add(self, before: Evidence, after: Evidence) -> None:
        self.pairs += 1
        for name, measure in _MEASURES.items():
            old, new = _typical(before, measure), _typical(after, measure)
            if old and new:
                self._values[name].append((old, new))
        for side, evidence in enumerate((before, after)):
            for fault, share in evidence.shares.items():
                if fault.kind != "tool":  # by its definition, the earlier side never has it
                    self._faults[fault][side] += share

    def compared(self, tolerance: float = TOLERANCE) -> list[Figure]:
        ratios = {name: _ratio(name, values, tolerance) for name, values in self._values.items()}
        duration, tokens = ratios.get("duration_ms"), ratios.get("output_tokens")
        if duration and tokens and duration.verdict != "same" and tokens.interval:
            low, high = tokens.interval
            if (low > 1 and duration.change > 1) or (high < 1 and duration.change < 1):
                duration.verdict = "changed"  # a longer answer takes longer
        rates = [_rate(fault, old, new, self.pairs) for fault, (old, new) in self._faults.items()]
        return [*(ratios[name] for name in _MEASURES if name in ratios), *rates]


def _typical(evidence: Evidence, measure: Callable[[Turn], float | None]) -> float | None:
    turns = [sample.turn for sample in evidence.samples if sample.turn.is_successful]
    values = [value for value in map(measure, turns) if value is not None and value > 0]
    return median(values) if values else None


def _ratio(name: str, values: list[tuple[float, float]], tolerance: float) -> Figure:
    ratios = [new / old for old, new in values]
    before, after = (median(side) for side in zip(*values, strict=True))
    interval = intervals.of_median_ratio(ratios)
    low, high = interval or (1, 1)
    rose, fell = low > 1 + tolerance, high < 1 / (1 + tolerance)
    verdict: Verdict = "same"
    if not name.endswith("_ms"):
        verdict = "changed" if rose or fell else "same"
    elif abs(after - before) >= _NOTICEABLE_MS:
        verdict = "regressed" if rose else "improved" if fell else "same"
    return Figure(name, False, len(values), before, after, median(ratios), interval, verdict)


def _rate(fault: Fault, old_total: float, new_total: float, pairs: int) -> Figure:
    before, after = old_total / pairs, new_total / pairs
    low, high = intervals.of_rate_difference(before, after, pairs, _RATE_CONFIDENCE)
    verdict: Verdict = "regressed" if low > 0 else "improved" if high < 0 else "same"
    return Figure(str(fault), True, pairs, before, after, after - before, (low, high), verdict)
