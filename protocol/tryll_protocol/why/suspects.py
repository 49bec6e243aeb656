"""Weighing what may cause an answer, from trials in which some parts were left out.

A *hypothesis* says which trials should bring the words back: those that keep any of its parts, or
all of them. The words then come at one unknown rate, and otherwise at a lower one. Both rates are
integrated out, so nothing here needs to know how noisy a model is.

Every single part is weighed after each trial. Sets of parts are too many for that, so they are
grown a part at a time from the likeliest. No hypothesis is ever ruled out for good, and one
misleading answer costs only a few more trials.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, reduce
from heapq import nlargest
from operator import and_, or_
from random import Random
from typing import NamedTuple


class Hypothesis(NamedTuple):
    parts: frozenset[int]
    needs_all: bool = False
    """Otherwise any one of them suffices."""


NO_CAUSE = Hypothesis(frozenset())

_MAX_PARTS = 5
_ANCHORS = 4
"""So many single parts, and as many sets, are each tried with every other part."""
_COMPANIONS = 96
"""Only so many of the likeliest parts are added to a set, which bounds a long prompt's work."""
_CUTS = 8
"""So many ways to choose the next trial are compared."""
_NEGLIGIBLE = 1e-5

# Before any trial: the odds of a cause by its number of parts, and the rates as Beta distributions.
_PRIOR_BY_SIZE = (0.1, 0.6, 0.13, 0.02, 0.005, 0.002)
_RATE_WITH, _RATE_WITHOUT, _RATE_REGARDLESS = (4.0, 1.5), (1.0, 9.0), (1.5, 1.0)


class Suspects:
    def __init__(self, weights: Sequence[float], held: Collection[int], random: Random) -> None:
        """`weights` are each part's odds of being a cause. `held` parts are not suspected yet."""
        total = sum(weights)
        self._log_weights = [math.log(weight / total) for weight in weights]
        self._suspected = [part for part in range(len(weights)) if part not in held]
        self._random = random
        # Bit N of these stands for trial N, which makes weighing a few operations on integers.
        self._absences = [0] * len(weights)
        self._said = 0
        self._trials = 0
        self._beliefs = {NO_CAUSE: 1.0}
        self._is_stale = True

    @property
    def holds_parts(self) -> bool:
        return len(self._suspected) < len(self._absences)

    def release(self) -> None:
        """Suspect the held parts too."""
        self._suspected = list(range(len(self._absences)))
        self._is_stale = True

    def record(self, left_out: Iterable[int], said: bool) -> None:
        for part in left_out:
            self._absences[part] |= 1 << self._trials
        self._said |= said << self._trials
        self._trials += 1
        self._is_stale = True

    def beliefs(self) -> dict[Hypothesis, float]:
        """The probability of each hypothesis that is worth keeping, the likeliest first."""
        if self._is_stale:
            self._beliefs, self._is_stale = self._weigh_all(), False
        return self._beliefs

    def leader(self) -> tuple[Hypothesis, float]:
        return next(iter(self.beliefs().items()))

    def best_trial(self) -> frozenset[int]:
        """The parts to leave out so that the answer is hardest to foretell, and so tells most."""
        cuts = (self._halve(self._order()) for _ in range(_CUTS))
        return frozenset(min(cuts, key=lambda cut: cut[0])[1])

    def _order(self) -> list[int]:
        """Neighbours stay together, so a long prompt is first cut into large blocks.

        Each of the leader's parts may go to one end, to be tried with all the others or with none.
        """
        start = self._random.randrange(len(self._suspected))
        order = self._suspected[start:] + self._suspected[:start]
        leader = next((each for each in self.beliefs() if each.parts), NO_CAUSE)
        for part in sorted(leader.parts):
            place = self._random.choice((0, len(order), None))
            if place is not None:
                order.remove(part)
                order.insert(place, part)
        return order

    def _halve(self, order: list[int]) -> tuple[float, list[int]]:
        """The start of `order` that should end the words with odds nearest even, and how near."""
        rank = {part: index for index, part in enumerate(order)}
        ended_at = [0.0] * len(order)
        for (parts, needs_all), belief in self.beliefs().items():
            if parts:
                ended_at[(min if needs_all else max)(map(rank.__getitem__, parts))] += belief
        ended, best, length = 0.0, math.inf, 0
        for index, belief in enumerate(ended_at):
            ended += belief
            if abs(ended - 0.5) < best:
                best, length = abs(ended - 0.5), index + 1
        return best, order[:length]

    def _weigh_all(self) -> dict[Hypothesis, float]:
        singles = {
            Hypothesis(frozenset([part])): self._weigh(self._absences[part], 1)
            + self._log_weights[part]
            for part in self._suspected
        }
        scores = {NO_CAUSE: self._weigh(0, 0)} | singles
        likely = nlargest(_COMPANIONS, singles, key=singles.__getitem__)
        companions = [part for single in likely for part in single.parts]
        sets = [each for each in self._beliefs if len(each.parts) > 1][:_ANCHORS]
        # With one part dropped, so that a set that is nearly right can swap its wrong part.
        shrunk = [Hypothesis(each.parts - {p}, each.needs_all) for each in sets for p in each.parts]
        seeds = {*likely[:_ANCHORS], *sets, *shrunk}
        seeds |= {Hypothesis(each.parts, True) for each in seeds if len(each.parts) == 1}
        seeds |= {Hypothesis(each.parts, False) for each in seeds if len(each.parts) == 1}
        floor = max(scores.values()) + math.log(_NEGLIGIBLE)
        for seed in seeds:
            scores.update(self._grown(seed, companions, floor))
        top = max(scores.values())
        odds = {each: math.exp(score - top) for each, score in scores.items()}
        total = sum(odds.values())
        likeliest = sorted(odds, key=odds.__getitem__, reverse=True)
        return {each: odds[each] / total for each in likeliest}

    def _grown(
        self, seed: Hypothesis, companions: list[int], floor: float
    ) -> Iterator[tuple[Hypothesis, float]]:
        """`seed` with each companion, where that scores above `floor`."""
        size = len(seed.parts) + 1
        if size > _MAX_PARTS:
            return
        combine = or_ if seed.needs_all else and_
        absences = reduce(combine, (self._absences[part] for part in seed.parts))
        odds = sum(self._log_weights[part] for part in seed.parts) + math.lgamma(size + 1)
        for part in companions:
            score = self._weigh(combine(absences, self._absences[part]), size)
            score += odds + self._log_weights[part]
            if score > floor and part not in seed.parts:
                yield Hypothesis(seed.parts | {part}, seed.needs_all), score

    def _weigh(self, absences: int, size: int) -> float:
        """The log of the odds of a cause of `size` parts that was missing from those trials."""
        without, said_without = absences.bit_count(), (absences & self._said).bit_count()
        said_with = self._said.bit_count() - said_without
        return _log_odds(size, said_with, self._trials - without, said_without, without)


@cache
def _log_odds(size: int, said_with: int, with_: int, said_without: int, without: int) -> float:
    rate = _RATE_WITH if size else _RATE_REGARDLESS
    fit = _log_chance(said_with, with_, *rate) + _log_chance(said_without, without, *_RATE_WITHOUT)
    return math.log(_PRIOR_BY_SIZE[size]) + fit


def _log_chance(said: int, trials: int, alpha: float, beta: float) -> float:
    """Of one sequence of answers, at a rate that is drawn from Beta(alpha, beta)."""
    return _log_beta(alpha + said, beta + trials - said) - _log_beta(alpha, beta)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
