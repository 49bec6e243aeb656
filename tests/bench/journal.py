"""A month of playtests: the journal's size and its readers' speed, beside release 58d13a8.

Each version's own daemon records the same playtest from sockets. Times are the wall's, for a whole
command with its start-up: medians for ours, and a single run for the release's slow ones.
"""

import shutil
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import closing
from io import BytesIO
from itertools import groupby
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from tests.bench.capacity import sampling
from tests.bench.load import cross, framed
from tests.bench.relays import ROOMY, Relay
from tests.support.command import COMMAND, eventually
from tests.support.playtest import SAID_ONCE, playtest
from tests.support.talk import binary
from tryll_capture.journal.format.tables import UNSUMMARISED

RELEASE = "58d13a8"
EXPORT = ("export", "-o", "-")
OF_A_FEW = [
    ("turns", "--last", "20"),
    ("turns", "--last", "20", "--status", "success"),
    ("show", "1:{agent}:100"),
    (*EXPORT, "--last", "20", "--redact"),
]
OF_ALL = [("stats",), ("turns", "--search", SAID_ONCE), ("turns", "--finding", "any")]


class Recorder(Relay):
    def __init__(self, command, **options):
        self.command = command
        super().__init__("recorder", *ROOMY, "--max-journal-mb", "8000", **options)

    def family(self):
        return super().family() if self.process.poll() is None else []

    def _command(self, name, upstream):
        return [*self.command, *super()._command("ours", upstream)[len(COMMAND) :]]


def record(command, turns, journal):
    """Gives the recorder's peak MiB."""
    with Recorder(command) as relay, sampling(lambda: _largest_child(relay), 0.1) as memory:
        link = None
        for steps in playtest(turns):
            if steps == "hangup":
                for end in link:
                    end.close()
                link = None
                continue
            link = link or relay.connect()
            for direction, messages in groupby(steps, lambda message: message.dir):
                wire = b"".join(framed(binary(message)) for message in messages)
                cross(*(link if direction == "out" else link[::-1]), wire)
        if command == COMMAND:  # a player is hundreds of times slower, and never gets ahead
            eventually(lambda: indexed(relay.journal) == turns, 600)
        subprocess.run([*command, "stop", "--journal", relay.journal], capture_output=True)
        assert relay.process.wait(60) == 0
        shutil.copy(relay.journal, journal)
    return max(memory)


def measure(command, arguments, journal, rounds=1):
    """Seconds, and peak MiB."""
    line = [*command, *arguments, "--journal", journal]
    times, peak = [], 0
    for _ in range(rounds):
        began = time.perf_counter()
        with (
            subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
            sampling(lambda: psutil.Process(process.pid).memory_info().rss / 2**20) as memory,
        ):
            assert process.wait() == 0, line
            times.append(time.perf_counter() - began)
        peak = max(peak, *memory)
    return median(times), peak


def journal(options):
    with TemporaryDirectory() as name:
        folder = Path(name)
        release = command_of(RELEASE, folder)
        sizes = [options.turns // 100, options.turns // 10, options.turns]
        small, medium, large = (folder / f"{turns}.db" for turns in sizes)
        old = folder / "format-1.db"
        memory = [record(COMMAND, turns, folder / f"{turns}.db") for turns in sizes]
        record(release, options.turns, old)
        ours, theirs = (file.stat().st_size / options.turns for file in (large, old))
        yield f"{ours:,.0f} bytes a turn, and {theirs:,.0f} in format 1"
        yield "size, to format 1's", ours / theirs, "<=", 0.125
        yield f"the recorder: {memory[1]:.0f} MiB, then {memory[2]:.0f} MiB"
        yield "the recorder's memory with ten times the turns", memory[2] / memory[1], "<=", 1.25
        yield from _few_turns(small, large, options.rounds)
        yield from _all_turns(medium, large, release, old, options.rounds)


def _few_turns(small, large, rounds):
    first_ask = list(playtest(1))[1][0]
    for words in OF_A_FEW:
        arguments = [word.format(agent=first_ask.id("agent_id")) for word in words]
        before, after = (measure(COMMAND, arguments, file, rounds)[0] for file in (small, large))
        title = " ".join(arguments)
        yield f"{title}: {before:.2f} s, then {after:.2f} s"
        yield f"{title} with 100 times the turns", after / before, "<=", 1.5


def _all_turns(medium, large, release, old, rounds):
    redacting, seconds = (*EXPORT, "--redact"), {}
    for arguments in (*OF_ALL, EXPORT, redacting):
        title = " ".join(arguments[:2] if SAID_ONCE in arguments else arguments)
        _, memory_before = measure(COMMAND, arguments, medium)
        repeats = rounds if arguments in OF_ALL else 1
        seconds[arguments], memory = measure(COMMAND, arguments, large, repeats)
        yield f"{title}: {seconds[arguments]:.2f} s in {memory:.0f} MiB"
        yield f"{title}, memory with ten times the turns", memory / memory_before, "<=", 1.25
        if arguments == redacting:
            yield f"{title}, to a plain export", seconds[arguments] / seconds[EXPORT], "<=", 2
            continue
        then, _ = measure(release, arguments, old)
        speed_up = then / seconds[arguments]
        yield (
            f"{title}, times faster than {then:.1f} s",
            speed_up,
            ">=",
            2 if arguments == EXPORT else 20,
        )


def command_of(release, folder):
    """The command of a release, from this repository's history, with today's libraries."""
    root, source = Path(__file__).parents[2], folder / "release"
    archive = subprocess.check_output(["git", "archive", release, "capture", "protocol"], cwd=root)
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(source, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", source], check=True)
    path = f"PYTHONPATH={source / 'capture'}:{source / 'protocol'}"
    return ["env", path, sys.executable, "-m", "tryll_capture"]


def _largest_child(relay):
    return max((child.memory_info().rss for child in relay.family()[1:]), default=0) / 2**20


def indexed(journal):
    time.sleep(0.5)
    with closing(sqlite3.connect(journal)) as db:
        return db.execute(f"SELECT count(closed) FROM turns WHERE NOT ({UNSUMMARISED})").fetchone()[
            0
        ]
