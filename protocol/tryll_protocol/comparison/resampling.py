"""Which lines a rerun should say again, so that `compare` can tell a fault from chance.

A line is said again while *every* answer to it looks worse and that is not yet evidence. So a slip
of chance costs one more call, and a line that always breaks costs a handful.

With no rules, only faults such as silence can be seen, though `compare` may be given rules later.
Answers that stand out from their originals are then pursued too, within an allowance of calls.
"""

from collections import Counter

from rapidfuzz.distance import Indel

from tryll_protocol.comparison.background import Background
from tryll_protocol.comparison.chance import MAX_SAMPLES, Slips
from tryll_protocol.comparison.pairing import Promptings
from tryll_protocol.comparison.pairs import Evidence, weigh
from tryll_protocol.comparison.samples import Sample, Sampler

_ALLOWANCE, _LEAST_ALLOWANCE = 0.2, 8
"""A share of the lines, and a number of calls. Past it, no further answer is taken up."""
_STANDS_OUT = 3
"""So many times as far from its original as the nearest quarter of the answers are from theirs."""


def lines_to_repeat(
    originals: Promptings, answers: Promptings, sampler: Sampler, extra_calls: int
) -> set[str]:
    """Their ties. `extra_calls` is how many lines have been said again so far."""
    pairs = [
        weigh(originals[tie], line, explain=lambda before, after: None)
        for tie, line in answers.items()
        if tie in originals
    ]
    background = Background(pairs, sampler.rate_rules)
    wanted = []
    for pair in pairs:
        gained, doubted = background.gains(pair)
        is_steady = any(all(fault in each.faults for each in pair.after) for fault in doubted)
        if is_steady and not gained and len(pair.after) < MAX_SAMPLES:
            wanted.append(pair)
    if pairs and not sampler.rules:
        wanted += _standing_out(pairs, extra_calls)
    return {pair.line.tie for pair in wanted}


def _standing_out(pairs: list[Evidence], extra_calls: int) -> list[Evidence]:
    distances = sorted(_distance(pair, pair.after[0]) for pair in pairs)
    fence = _STANDS_OUT * distances[len(pairs) // 4] if len(pairs) > 2 else 0
    odd = [pair for pair in pairs if _distance(pair, pair.after[0]) > fence]
    # Had the originals slipped on all of these, `compare` would ask for this many samples.
    needed = Slips(len(odd), len(pairs)).samples_needed()
    steady = [
        pair
        for pair in odd
        if len(pair.after) < needed and all(_distance(pair, each) > fence for each in pair.after)
    ]
    if len(odd) == len(pairs):  # a few lines, all reworded: only a repeated answer is a sign
        steady = [
            pair
            for pair in steady
            if all(each.answer == pair.after[0].answer for each in pair.after)
        ]
    begun = [pair for pair in steady if len(pair.after) > 1]
    allowance = max(_ALLOWANCE * len(pairs), _LEAST_ALLOWANCE) - extra_calls
    if begun or allowance <= 0:
        return begun
    # Where the new answer is one that many lines get, it was the original that stood out.
    given = Counter(pair.after[0].answer for pair in pairs)
    steady.sort(key=lambda pair: (given[pair.after[0].answer], -_distance(pair, pair.after[0])))
    return steady[: max(int(allowance / needed), 1)]


def _distance(pair: Evidence, sample: Sample) -> float:
    """From the original: 0 for the same words and calls, and 1 for nothing in common."""
    old, new = ("".join((each.answer, *each.calls)) for each in (pair.before[0], sample))
    return Indel.normalized_distance(old, new)
