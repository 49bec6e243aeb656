"""`why`: how often its experiment is right on simulated models, and how soon it has sources."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.journal import measure
from tests.support import scenes, talk
from tests.support.command import COMMAND
from tests.support.journals import opened, write_journal
from tests.support.planted import Planted
from tests.support.playtest import SAID_ONCE, playtest
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.why.past import past_of
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.why.question import about_words
from tryll_protocol.why.sources import sources_of

RUNS = 200
MODELS = {
    "one cause": Planted(),
    "no cause, said 85% of the time": Planted(causes=0),
    "no cause, said 50% of the time": Planted(causes=0, rate_with=0.5),
    "no cause, said 5% of the time": Planted(causes=0, rate_with=0.05),
    "one cause, and 3 other parts with the words": Planted(decoys=3),
    "one cause, said 60% of the time": Planted(rate_with=0.6),
    "the player's line": Planted(is_the_player=True),
    "two that each suffice": Planted(causes=2),
    "two that are both needed": Planted(causes=2, needs_all=True),
}


def causes(_):
    for name, model in MODELS.items():
        counts = model.score(RUNS)
        calls = counts.pop("calls") / RUNS
        yield f"{name}: {dict(counts.most_common())}, in {calls:.0f} calls"
        if not model.causes:
            yield "  a cause is claimed", counts["wrong"] / RUNS, "<=", 0.05
        elif model == Planted():
            yield "  right", counts["right"] / RUNS, ">=", 0.9
            yield "  wrong", counts["wrong"] / RUNS, "<=", 0.02


def sources(options):
    """The last turn repeats a memory of the player's very first line."""
    memory = f"You are a ferryman.\nWren said {SAID_ONCE}."
    last = [talk.opening(), scenes.chat(3, "What did I say?", SAID_ONCE, system=memory)]
    with TemporaryDirectory() as folder:
        journal = Path(folder, "journal.db")
        steps = (step for part in (playtest(options.turns), last) for step in part)
        write_journal(journal, steps, turns=2 * options.turns, observations=2**30)
        seconds = []
        for _ in range(options.rounds):
            began = time.process_time()
            with opened(journal) as source:
                reader = TurnReader(source)
                (summary,) = reader.summaries(Filter(last=1))
                question = about_words(reader.turn(summary.id), "owes me a goose")
                (found,) = sources_of(question, past_of(reader))
            seconds.append(time.process_time() - began)
        assert found.writer == "player"
        yield f"CPU seconds for sources in {options.turns:,} turns", min(seconds), "<=", 1
        arguments = ("why", summary.id, question.phrase, journal)
        took, memory = measure(COMMAND, arguments, journal, options.rounds)
        yield f"the whole command: {took:.2f} s in {memory:.0f} MiB"
