"""What chance could explain: in a median ratio, in a rate, and in the samples of one line.

A whole comparison should raise a false alarm in at most 5% of runs, so each test is stricter.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

Interval = tuple[float, float]

_STUDENTS_T = {3: 4.303, 4: 3.182, 5: 2.776}
"""For 95%, by the number of values."""

MAX_SAMPLES = 30
"""Of one line, that a rerun takes by itself."""

_FALSE_ALARMS_OF_A_FAULT = 0.01
"""In all the lines together."""
_FALSE_ALARMS_OF_RATES = 0.02
"""In all the rates together."""
_LIKENESS = 4
"""How alike lines are: the overall rate says as much of a line as so many samples of it would."""


class Slips(NamedTuple):
    """A fault that `faulty` of so many `lines` had when nothing had changed.

    Some lines tempt a model far more than others, so a run of slips on one line is likelier than
    the overall rate suggests. Each line's own rate is taken to follow a beta distribution.
    """

    faulty: float
    lines: int

    def rule_out(self, count: int, *, of: int, clean_before: int = 1) -> bool:
        """Whether chance is unlikely to give any one of the lines the fault so often."""
        rate = (self.faulty + 0.5) / (self.lines + 1)
        slips, keeps = _LIKENESS * rate, _LIKENESS * (1 - rate) + clean_before
        logs = (
            math.log(math.comb(of, hits)) + _log_beta(slips + hits, keeps + of - hits)
            for hits in range(count, of + 1)
        )
        likelihood = sum(math.exp(log - _log_beta(slips, keeps)) for log in logs)
        return likelihood * self.lines <= _FALSE_ALARMS_OF_A_FAULT

    def samples_needed(self) -> int:
        """How many samples it takes to show that a line always has the fault."""
        enough = (count for count in range(1, MAX_SAMPLES) if self.rule_out(count, of=count))
        return next(enough, MAX_SAMPLES)


def confidence_among(rates: int) -> float:
    """For each of so many intervals. Only an error on one side of it is a false alarm."""
    return max(0.99, 1 - 2 * _FALSE_ALARMS_OF_RATES / max(rates, 1))


def of_median_ratio(ratios: Sequence[float]) -> Interval | None:
    """At 95%, by the sign test, which no outlier can move. None for fewer than three.

    That test needs six values. For fewer, the logarithms are taken to be normal.
    """
    count = len(ratios)
    if count in _STUDENTS_T:
        logs = [math.log(ratio) for ratio in ratios]
        margin = _STUDENTS_T[count] * stdev(logs) / math.sqrt(count)
        return math.exp(fmean(logs) - margin), math.exp(fmean(logs) + margin)
    rank = math.floor((count + 1 - _z(0.95) * math.sqrt(count)) / 2)
    if rank < 1:
        return None
    ordered = sorted(ratios)
    return ordered[rank - 1], ordered[-rank]


def independent_samples(samples: int) -> float:
    """What so many samples of one line are worth for a rate, given that they are alike."""
    return samples / (1 + (samples - 1) / (_LIKENESS + 1))


def of_rate_difference(
    before: float, after: float, counts: tuple[float, float], confidence: float
) -> Interval:
    """Of `after - before`, each a share of its count, by Newcombe's method."""
    old_low, old_high = _wilson(before, counts[0], confidence)
    new_low, new_high = _wilson(after, counts[1], confidence)
    change = after - before
    return (
        change - math.hypot(after - new_low, old_high - before),
        change + math.hypot(new_high - after, before - old_low),
    )


def _wilson(share: float, count: float, confidence: float) -> Interval:
    weight = _z(confidence) ** 2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return centre - margin, centre + margin


def _z(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
