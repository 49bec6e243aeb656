"""`compare`: how its time grows, and how often noise makes it call a regression."""

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.bench.journal import measure
from tests.support.command import COMMAND
from tests.support.journals import write_journal
from tests.support.noisy_runs import share_regressed
from tests.support.playtest import playtest

NOISE = {
    "latency and wording": {},
    "and a rule broken by 2% of answers, 5 samples": {"samples": 5, "slips": 0.02},
}
CHANGES = {
    "that same 2% with 1 sample, and no change": {"slips": 0.02},
    **{f"one character {x} times slower": {"slowdown": x} for x in (1.25, 1.5, 1.75, 2)},
    **{
        f"one character's 2% becomes {x:.0%}": {"samples": 5, "slips": 0.02, "worse_slips": x}
        for x in (0.1, 0.2, 0.3, 0.4)
    },
}


def compare(options):
    seconds = []
    with TemporaryDirectory() as folder:
        for turns in (options.turns // 10, options.turns):
            journal = Path(folder, f"{turns}.db")
            write_journal(journal, playtest(turns), turns=turns, observations=2**30)
            arguments = ("compare", journal, journal, "--json")
            took, memory = measure(COMMAND, arguments, journal, min(options.rounds, 3))
            seconds.append(took)
            yield f"{turns:,} pairs: {took:.1f} s in {memory:.0f} MiB"
    yield "time with ten times the turns", seconds[1] / seconds[0], "<=", 12


def noise(_):
    for name, run in NOISE.items():
        yield f"false alarms from {name}", share_regressed(Random(1), **run), "<=", 0.05
    for name, run in CHANGES.items():
        yield f"{name}: {share_regressed(Random(1), **run):.1%} exit 1"
