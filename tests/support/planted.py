"""Simulated models with a planted cause, for the experiment of `why`."""

from collections import Counter
from random import Random
from typing import NamedTuple

from tryll_protocol.why.experiment import Experiment


class Planted(NamedTuple):
    """A model that says the words at one rate with its cause, and at another without."""

    parts: int = 40
    causes: int = 1
    needs_all: bool = False
    rate_with: float = 0.85
    rate_without: float = 0.05
    is_the_player: bool = False
    decoys: int = 0
    """Parts that share the words, and so are suspected first, but cause nothing."""
    budget: int = 64

    def run(self, seed):
        """The planted parts, and the experiment at its end. The last part is the player's line."""
        dice, player = Random(seed), self.parts - 1
        chosen = dice.sample(range(player), self.causes + self.decoys)
        cause = [player] if self.is_the_player else sorted(chosen[: self.causes])
        weights = [1.0] * self.parts
        for part in [player, *chosen[self.causes :]]:
            weights[part] = self.parts / (1 + self.decoys)
        experiment = Experiment(weights, last=[player], budget=self.budget, seed=seed)
        while (left_out := experiment.next_trial()) is not None:
            kept = [part not in left_out for part in cause]
            has_cause = not cause or (all(kept) if self.needs_all else any(kept))
            experiment.record(dice.random() < (self.rate_with if has_cause else self.rate_without))
        return cause, experiment

    def score(self, runs):
        """How many runs ended in each way, and their `calls` in all."""
        counts = Counter()
        for seed in range(runs):
            cause, experiment = self.run(seed)
            found = experiment.outcome
            counts["calls"] += experiment.trials
            if found.verdict != "cause":
                counts[found.verdict] += 1
            elif found.parts == cause and found.needs_all == self.needs_all:
                counts["right"] += 1
            else:
                is_partial = self.needs_all and set(found.parts) < set(cause)
                counts["partly" if is_partial else "wrong"] += 1
        return counts
