"""Simulated runs of one playtest, with the noise of a model and of a shared machine."""

from tryll_protocol.analysis.comparison.pairs import Sample
from tryll_protocol.analysis.comparison.result import compare
from tryll_protocol.analysis.rules import Verdict
from tryll_protocol.turns.turn import Turn

CHARACTERS, LINES = ("Maren", "Brannock", "Pip"), 20
TURN_NOISE, RUN_NOISE = 0.25, 0.08
"""Standard deviations of the logarithm of a time: within a run, and of a whole run."""


def sample(line="Ahoy", *, findings=(), broken=(), **fields):
    usual = {
        "id": "1:7:3", "epoch": 1, "agent_id": 7, "label": "", "character": "Maren",
        "first_seq": 1, "last_seq": 2, "started_at": 0, "status": "success", "complete": True,
        "input": line, "answer": "Aye.", "has_diagnostics": True,
    }  # fmt: skip
    verdicts = [Verdict(rule, "", ["it is broken"], []) for rule in broken]
    return Sample(Turn(**usual | fields), list(findings), verdicts)


def noisy_comparison(random, *, samples=1, slips=0.0, slowdown=1.0, worse_slips=None):
    """`slips` is how often an answer breaks a rule by chance. The last two change Maren alone."""
    loads = [random.lognormvariate(0, RUN_NOISE) for _ in "AB"]

    def answer(character, usual_ms, *, later):
        changed = later and character == "Maren"
        pace = loads[later] * (slowdown if changed else 1) * random.lognormvariate(0, TURN_NOISE)
        tokens = round(30 * random.lognormvariate(0, 0.4)) + 1
        chance = worse_slips if changed and worse_slips else slips
        return sample(
            character=character,
            answer=str(random.random()),
            ttft_ms=usual_ms * pace,
            duration_ms=(usual_ms + 20 * tokens) * pace,
            output_tokens=tokens,
            broken=["in character"] * (random.random() < chance),
        )

    def pairs():
        for character in CHARACTERS * LINES:
            usual_ms = random.uniform(100, 600)
            after = [answer(character, usual_ms, later=True) for _ in range(samples)]
            yield [answer(character, usual_ms, later=False)], after

    return compare(pairs())


def share_regressed(random, runs=200, **change):
    return sum(noisy_comparison(random, **change).regressed for _ in range(runs)) / runs
