"""`compare`: how its time grows, and how often noise makes it call a regression."""

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.bench.journal import measure
from tests.support.command import COMMAND
from tests.support.journals import write_journal
from tests.support.noisy_runs import on_average
from tests.support.playtest import playtest

NOISE = {
    "latency and wording": {},
    **{f"a rule broken by {x:.0%} of answers": {"slips": x} for x in (0.02, 0.05, 0.2)},
    "a rule broken by half the answers to 6 lines": {"tempting": 6},
    **{f"that 2% with --samples {n}": {"samples": n, "slips": 0.02} for n in (1, 5)},
}
CHANGES = {
    **{f"one line always breaks, among {x:.0%}": {"slips": x, "broken": 1} for x in (0, 0.02)},
    **{f"one character {x} times slower": {"slowdown": x} for x in (1.5, 1.75, 2)},
    **{
        f"one character's 2% becomes {x:.0%}, --samples {n}": {
            "samples": n,
            "slips": 0.02,
            "worse_slips": x,
        }
        for n in (None, 5)
        for x in (0.2, 0.4, 0.6)
    },
}


def compare(options):
    seconds, rounds = [], min(options.rounds, 3)
    with TemporaryDirectory() as folder:
        for turns in (options.turns // 10, options.turns):
            journal = Path(folder, f"{turns}.db")
            write_journal(journal, playtest(turns), turns=turns, observations=2**30)
            stats, _ = measure(COMMAND, ("stats",), journal, rounds)
            took, memory = measure(
                COMMAND, ("compare", journal, journal, "--json"), journal, rounds
            )
            seconds.append(took)
            yield f"{turns:,} pairs: {took:.1f} s in {memory:.0f} MiB; stats {stats:.1f} s"
    yield "time beside stats", took / stats, "<=", 10
    yield "time with ten times the turns", seconds[1] / seconds[0], "<=", 12


def noise(_):
    for name, run in NOISE.items():
        outcome = on_average(Random(1), **run)
        yield f"false alarms from {name}", outcome.regressed, "<=", 0.05
        yield f"  at {outcome.calls_per_line:.2f} calls a line"
    for name, run in CHANGES.items():
        yield f"{name}: {on_average(Random(1), **run).regressed:.1%} exit 1"
