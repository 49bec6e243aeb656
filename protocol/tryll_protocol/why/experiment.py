"""Finding which parts of a prompt cause an answer, with no I/O and no knowledge of text.

    experiment = Experiment(weights, budget=64)
    while (left_out := experiment.next_trial()) is not None:
        experiment.record(says_it_again(prompt_without(left_out)))

It goes through three stages, and `outcome` is valid at every moment.

1. *Repeat*: the whole prompt, until the words have come a few times. If they do not, it ends.
2. *Search*: `Suspects` chooses each trial. The parts to be tested last stay in until the others
   are cleared.
3. *Confirm*: the leading hypothesis meets fresh samples, with and without its parts. Only these
   samples can make it a cause. If it fails, the search goes on with what they showed.
"""

import math
from collections.abc import Collection, Generator, Sequence
from itertools import cycle
from random import Random
from typing import Literal

from msgspec import Struct

from tryll_protocol.why.suspects import NO_CAUSE, Hypothesis, Suspects

DEFAULT_BUDGET = 64

Verdict = Literal["cause", "no_one_part", "seldom", "undecided"]
Stage = Literal["repeat", "search", "confirm"]
Trial = frozenset[int]
"""The parts to leave out."""

_WHOLE: Trial = frozenset()
_REPEATS, _REPEAT_TRIES = 3, 12
_LIKELY, _SURE = 0.9, 0.98
"""Confirming begins when sure. Begun when only likely, it often names one of two needed parts."""
_FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS = 5, 10, 20
"""A round is one sample with the cause and one without. Fewer than five can prove nothing."""
_CAUSE_LEVEL, _PART_LEVEL = 0.01, 0.05
"""The p-values that a cause must reach, and each of its parts."""
_CALLS_FOR_THE_LAST = 6
_WORTH_NAMING = 0.5


class AnswerCount(Struct, frozen=True):
    said: int = 0
    of: int = 0

    def __add__(self, other: "AnswerCount") -> "AnswerCount":
        return AnswerCount(self.said + other.said, self.of + other.of)


class ExperimentOutcome(Struct, frozen=True):
    verdict: Verdict
    parts: list[int] = []
    """Of the cause; or when undecided, of the likeliest hypothesis, if one stands out."""
    needs_all: bool = False
    with_: AnswerCount = AnswerCount()
    """Fresh samples with the cause. With no cause, the samples of the whole prompt."""
    without: AnswerCount = AnswerCount()
    """Fresh samples without the cause. With no cause, all that left something out."""


class Experiment:
    def __init__(
        self,
        weights: Sequence[float],
        *,
        last: Collection[int] = (),
        budget: int = DEFAULT_BUDGET,
        seed: int = 0,
    ) -> None:
        """`weights` are each part's odds of being a cause. `last` are tested after the others."""
        self.stage: Stage = "repeat"
        self.trials = 0
        self._budget = budget
        self._kept_to_confirm = 2 * max(_FEWEST_ROUNDS, min(budget // 7, _USUAL_ROUNDS))
        held = last if len(last) < len(weights) else ()
        self._suspects = Suspects(weights, held, Random(seed))
        self._whole, self._cut = AnswerCount(), AnswerCount()
        self._ending: ExperimentOutcome | None = None
        self._steps = self._run(has_parts=bool(weights))
        self._trial: Trial | None = next(self._steps)

    def next_trial(self) -> Trial | None:
        """None when it is over. It stays the same until an answer is recorded."""
        return self._trial if self._left > 0 else None

    def record(self, said: bool) -> None:
        assert self._trial is not None
        self.trials += 1
        self._suspects.record(self._trial, said)
        if self._trial:
            self._cut += AnswerCount(said, 1)
        else:
            self._whole += AnswerCount(said, 1)
        try:
            self._trial = self._steps.send(said)
        except StopIteration as end:
            self._trial, self._ending = None, end.value

    def forfeit(self) -> None:
        """A call that brought no answer still counts against the budget."""
        self._budget -= 1

    @property
    def outcome(self) -> ExperimentOutcome:
        if self._ending:
            return self._ending
        leader, belief = self._suspects.leader()
        if not self._cut.of or belief < _WORTH_NAMING:
            leader = NO_CAUSE
        elif leader == NO_CAUSE and self._left <= 0 and not self._suspects.holds_parts:
            return self._no_cause()
        return ExperimentOutcome(
            "undecided", sorted(leader.parts), leader.needs_all, self._whole, self._cut
        )

    @property
    def _left(self) -> int:
        return self._budget - self.trials

    def _run(self, has_parts: bool) -> Generator[Trial, bool, ExperimentOutcome]:
        while self._whole.said < _REPEATS:
            if self._whole.of == _REPEAT_TRIES:
                return self._no_cause()
            yield _WHOLE
        suspects = self._suspects
        while has_parts:
            self.stage = "search"
            leader, belief = suspects.leader()
            is_cleared = leader == NO_CAUSE and belief >= _LIKELY
            is_late = self._left <= self._kept_to_confirm + _CALLS_FOR_THE_LAST
            if suspects.holds_parts and (is_cleared or (is_late and belief < _LIKELY)):
                suspects.release()
            elif is_cleared:
                break
            elif leader.parts and self._is_time_to_confirm(belief):
                confirmed = yield from self._confirm(leader)
                if confirmed:
                    return confirmed
            else:
                yield suspects.best_trial()
        return self._no_cause()

    def _is_time_to_confirm(self, belief: float) -> bool:
        return self._can_still_prove and (belief >= _SURE or self._left <= self._kept_to_confirm)

    def _confirm(self, cause: Hypothesis) -> Generator[Trial, bool, ExperimentOutcome | None]:
        """Each of several parts is tried alone, so that none is named for its company."""
        self.stage = "confirm"
        parts = sorted(cause.parts)
        if cause.needs_all:
            present, absent = [_WHOLE], [frozenset([part]) for part in parts]
        else:
            present, absent = [cause.parts - {part} for part in parts], [cause.parts]
        tallies = dict.fromkeys(present + absent, AnswerCount())
        for rounds, pair in enumerate(zip(cycle(present), cycle(absent)), 1):
            for trial in pair:
                said = yield trial
                tallies[trial] += AnswerCount(said, 1)
            withs, withouts = [tallies[t] for t in present], [tallies[t] for t in absent]
            is_last = self._left < 2 or rounds == _MOST_ROUNDS
            if (is_last or rounds >= _USUAL_ROUNDS) and _is_proof(withs, withouts):
                totals = sum(withs, AnswerCount()), sum(withouts, AnswerCount())
                return ExperimentOutcome("cause", parts, cause.needs_all, *totals)
            if is_last or (self._can_still_prove and self._suspects.leader()[0] != cause):
                break
        return None

    @property
    def _can_still_prove(self) -> bool:
        return self._left >= 2 * _FEWEST_ROUNDS

    def _no_cause(self) -> ExperimentOutcome:
        """Words that seldom come show nothing about the parts that were left out."""
        everything = self._whole + self._cut
        verdict: Verdict = "seldom" if 3 * everything.said < everything.of else "no_one_part"
        return ExperimentOutcome(verdict, with_=self._whole, without=self._cut)


def fisher(more: AnswerCount, fewer: AnswerCount) -> float:
    """The chance of so large a lead for `more` if both have one rate: Fisher's test, one-sided."""
    said = more.said + fewer.said
    as_extreme = range(more.said, min(said, more.of) + 1)
    ways = sum(math.comb(more.of, n) * math.comb(fewer.of, said - n) for n in as_extreme)
    return ways / math.comb(more.of + fewer.of, said)


def _is_proof(withs: list[AnswerCount], withouts: list[AnswerCount]) -> bool:
    is_cause = fisher(sum(withs, AnswerCount()), sum(withouts, AnswerCount())) <= _CAUSE_LEVEL
    return is_cause and all(fisher(a, b) <= _PART_LEVEL for a in withs for b in withouts)
