"""Confidence intervals that assume nothing of how latencies are distributed."""

import math
from collections.abc import Sequence
from statistics import NormalDist

Interval = tuple[float, float]


def of_median(values: Sequence[float], confidence: float) -> Interval | None:
    """From the order statistics of the sign test. None if there are too few: under six for 95%."""
    count = len(values)
    rank = math.floor((count + 1 - _z(confidence) * math.sqrt(count)) / 2)
    if rank < 1:
        return None
    ordered = sorted(values)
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
