"""Confidence intervals for a median ratio, and for the difference of two rates."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

Interval = tuple[float, float]

_STUDENTS_T = {3: 4.303, 4: 3.182, 5: 2.776}
"""For 95%, by the number of values."""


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


def of_rate_difference(before: float, after: float, count: int, confidence: float) -> Interval:
    """Of `after - before`, each a share of `count`, by Newcombe's method."""
    old_low, old_high = _wilson(before, count, confidence)
    new_low, new_high = _wilson(after, count, confidence)
    change = after - before
    return (
        change - math.hypot(after - new_low, old_high - before),
        change + math.hypot(new_high - after, before - old_low),
    )


def _wilson(share: float, count: int, confidence: float) -> Interval:
    weight = _z(confidence) ** 2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return centre - margin, centre + margin


def _z(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)
