"""Simulated reruns of one playtest, with the noise of a model and of a shared machine."""

from statistics import fmean
from typing import NamedTuple

from tryll_protocol.analysis.rules import Rule
from tryll_protocol.comparison.pairing import Prompting, pair_up
from tryll_protocol.comparison.resampling import lines_to_repeat
from tryll_protocol.comparison.result import compare
from tryll_protocol.comparison.samples import Fault, Measures, Sample, Sampler

CHARACTERS, LINES = ("Maren", "Brannock", "Pip"), 20
TURN_NOISE, RUN_NOISE = 0.25, 0.08
"""Standard deviations of the logarithm of a time: within a run, and of a whole run."""
RULE = Rule(name="in character")


class Outcome(NamedTuple):
    regressed: float
    calls_per_line: float


def noisy_rerun(
    random, *, samples=None, slips=0.0, tempting=0, slowdown=1.0, worse_slips=None, broken=0
):
    """`slips` is how often an answer breaks a rule by chance; on `tempting` lines it is half the
    time. The next two change Maren alone, and `broken` lines break the rule ever after."""
    loads = [random.lognormvariate(0, RUN_NOISE) for _ in "AB"]
    characters = {str(number): name for number, name in enumerate(CHARACTERS * LINES)}
    usual_ms = {tie: random.uniform(100, 600) for tie in characters}

    def answer(tie, *, later, is_extra=False):
        changed = later and characters[tie] == "Maren"
        pace = loads[later] * (slowdown if changed else 1) * random.lognormvariate(0, TURN_NOISE)
        tokens = round(30 * random.lognormvariate(0, 0.4)) + 1
        chance = worse_slips if changed and worse_slips else slips
        if int(tie) < tempting:
            chance = 0.5
        if later and int(tie) >= len(characters) - broken:
            chance = 1
        return Sample(
            id=tie,
            answer=str(random.random()),
            faults={Fault("rule", RULE.name): ""} if random.random() < chance else {},
            measures=Measures(
                usual_ms[tie] * pace, (usual_ms[tie] + 20 * tokens) * pace, 1, tokens
            ),
            is_extra=is_extra,
        )

    def played(times, *, later):
        return {
            tie: Prompting(tie, name, tie, [answer(tie, later=later) for _ in range(times)], later)
            for tie, name in characters.items()
        }

    before, after = played(1, later=False), played(samples or 1, later=True)
    while not samples and (wanted := lines_to_repeat(before, after, Sampler([RULE]), 0)):
        for tie in sorted(wanted):
            after[tie].samples.append(answer(tie, later=True, is_extra=True))
    regressed = compare(pair_up(before, after), lambda *_: None).regressed
    return Outcome(regressed, fmean(len(line.samples) for line in after.values()))


def on_average(random, runs=200, **change):
    outcomes = [noisy_rerun(random, **change) for _ in range(runs)]
    return Outcome(*map(fmean, zip(*outcomes, strict=True)))
