"""Latency, tokens, cost and rates over many pairs, with what noise could explain."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from tryll_protocol.comparison import chance
from tryll_protocol.comparison.pairs import Evidence, Verdict
from tryll_protocol.comparison.samples import Fault, Measures, Sample
from tryll_protocol.turns.details import dollars

TOLERANCE = 0.25
"""Two runs of one machine differ by themselves, and no interval within a run can see that."""

_NOTICEABLE_MS = 10


class Figure(Struct):
    """Medians, and their change as a ratio; or rates from 0 to 1, and their difference."""

    name: str
    is_rate: bool
    pairs: int
    before: float
    after: float
    change: float
    interval: chance.Interval | None
    """Of `change`. None if there are too few pairs to tell."""
    verdict: Verdict

    def spelled(self) -> "SpelledFigure":
        value, change = ("{:.0%}", "{:+.0%}") if self.is_rate else ("{:,.0f}", "{:.2f}x")
        interval = " to ".join(map(change.format, self.interval or ())) or "too few pairs to tell"
        spell = dollars if self.name == "cost_usd" else value.format
        return SpelledFigure(
            spell(self.before), spell(self.after), change.format(self.change), interval
        )

    def __str__(self) -> str:
        return "{}: {} -> {}, {} ({})".format(self.name, *self.spelled())


class SpelledFigure(NamedTuple):
    before: str
    after: str
    change: str
    interval: str


class Rates:
    """How often each fault occurs on each side. Each pair weighs the same."""

    def __init__(self) -> None:
        self.pairs = 0
        self.before: dict[Fault, float] = defaultdict(float)
        self.after: dict[Fault, float] = defaultdict(float)
        self._samples = [0.0, 0.0]

    def add(self, evidence: Evidence) -> None:
        self.pairs += 1
        sides = (self.before, evidence.before), (self.after, evidence.after)
        for side, (totals, samples) in enumerate(sides):
            planned = _planned(samples)
            self._samples[side] += chance.independent_samples(len(planned))
            for sample in planned:
                for fault in sample.faults:
                    totals[fault] += 1 / len(planned)

    @property
    def faults(self) -> list[Fault]:
        return list(self.before | self.after)

    def compared(self, confidence: float) -> dict[Fault, Figure]:
        return {fault: self._figure(fault, confidence) for fault in self.faults}

    def _figure(self, fault: Fault, confidence: float) -> Figure:
        before, after = (side.get(fault, 0) / self.pairs for side in (self.before, self.after))
        counts = self._samples[0], self._samples[1]
        low, high = chance.of_rate_difference(before, after, counts, confidence)
        verdict: Verdict = "same"
        if low > 0:
            verdict = "regressed"
        elif high < 0:
            verdict = "changed" if fault.kind == "tool" else "improved"
        change = after - before
        return Figure(str(fault), True, self.pairs, before, after, change, (low, high), verdict)


class Ratios:
    """The measures of the pairs in which both sides have one."""

    def __init__(self) -> None:
        self._values = {name: (array("d"), array("d")) for name in Measures.__struct_fields__}

    def add(self, evidence: Evidence) -> None:
        old, new = _typical(evidence.before), _typical(evidence.after)
        for (olds, news), was, now in zip(self._values.values(), old, new, strict=False):
            if was and now and was > 0 and now > 0:
                olds.append(was)
                news.append(now)

    def compared(self, tolerance: float) -> list[Figure]:
        ratios = {
            name: _ratio(name, olds, news, tolerance)
            for name, (olds, news) in self._values.items()
            if olds
        }
        duration, tokens = ratios.get("duration_ms"), ratios.get("output_tokens")
        if duration and tokens and duration.verdict != "same" and tokens.interval:
            low, high = tokens.interval
            if (low > 1 and duration.change > 1) or (high < 1 and duration.change < 1):
                duration.verdict = "changed"  # a longer answer takes longer
        return list(ratios.values())


def _planned(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if not sample.is_extra] or samples


def _typical(samples: list[Sample]) -> tuple[float | None, ...]:
    """The median of each measure. Nothing if no sample succeeded."""
    rows = [astuple(sample.measures) for sample in _planned(samples) if sample.measures]
    if len(rows) == 1:
        return rows[0]
    columns = (list(filter(None, column)) for column in zip(*rows, strict=True))
    return tuple(median(known) if known else None for known in columns)


def _ratio(name: str, olds: Sequence[float], news: Sequence[float], tolerance: float) -> Figure:
    ratios = [new / old for old, new in zip(olds, news, strict=True)]
    before, after = median(olds), median(news)
    interval = chance.of_median_ratio(ratios)
    low, high = interval or (1, 1)
    rose, fell = low > 1 + tolerance, high < 1 / (1 + tolerance)
    verdict: Verdict = "same"
    if not name.endswith("_ms"):
        verdict = "changed" if rose or fell else "same"
    elif abs(after - before) >= _NOTICEABLE_MS:
        verdict = "regressed" if rose else "improved" if fell else "same"
    return Figure(name, False, len(ratios), before, after, median(ratios), interval, verdict)
