"""What a long session costs: bursts, memory, the size limit, and reading beside a daemon."""

import random
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from statistics import median

import psutil

from tests.bench.load import TOKEN, begin, cross, framed, play_turns
from tests.bench.relays import ROOMY, Relay
from tests.support.command import COMMAND, eventually
from tests.support.journals import opened
from tests.support.talk import ask, binary, done, token
from tryll_capture.control import client
from tryll_capture.journal.format import store
from tryll_capture.journal.format.locks import daemon_runs


@contextmanager
def sampling(measure, every_s=0.01):
    samples, over = [], threading.Event()

    def sample():
        with suppress(psutil.Error):
            while not over.wait(every_s):
                samples.append(measure())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        over.set()
        thread.join()


def burst(options):
    with Relay("ours", *ROOMY) as relay, sampling(relay.mebibytes, 0.1) as memory:
        game, server = begin(relay)
        began = time.perf_counter()
        cross(server, game, framed(TOKEN) * 500_000)
        forwarded = time.perf_counter() - began
        status = relay.flush()
        journaled = time.perf_counter() - began
    yield f"forwarded in {forwarded:.1f} s, journaled in {journaled:.1f} s"
    yield "peak MiB of all processes in the burst", max(memory), "<=", 150
    yield "frames lost of a burst of 500,000", 500_002 - status.events, "<=", 0


def flood(options):
    with Relay("ours") as relay, sampling(relay.mebibytes, 0.1) as memory:
        play_turns(*relay.connect(), 10, 30_000)
        status = relay.flush()
        with opened(relay.journal) as source:
            not_frames = 1 + len(list(source.gaps()))
    recorded = status.events + status.evicted.observations - not_frames
    yield f"{recorded:,} frames recorded, and {status.missed:,} marked as missed"
    yield (
        "frames of 3,000,000 that are not accounted for",
        abs(3_000_000 - recorded - status.missed),
        "<=",
        0,
    )
    yield "peak MiB of all processes with the queue full", max(memory), "<=", 150


def crash(options):
    losses, chance = [], random.Random(0)
    for _ in range(2 * options.rounds):
        with Relay("ours") as relay:
            family, count = relay.family(), chance.randrange(500, 2000)
            link, departures = begin(relay), []
            for _ in range(count):
                time.sleep(0.0005)
                departures.append(time.perf_counter())
                link[1].sendall(framed(TOKEN))
                link[0].recv(1000)
            killed = time.perf_counter()
            for process in reversed(family):
                process.kill()
            eventually(lambda: not daemon_runs(relay.journal))
            kept = client.status(relay.journal).events - 2
        losses.append((killed - departures[kept]) * 1000 if kept < count else 0)
    yield (
        f"most ms of traffic lost, over {len(losses)} kills of every process",
        max(losses),
        "<=",
        250,
    )


def memory(options):
    with Relay("ours") as relay:
        link, levels = relay.connect(), []
        for first in range(0, options.frames // 100, 1000):
            play_turns(*link, 10 + first, 1000)
            levels.append(relay.mebibytes())
            status = relay.flush()
        eventually(lambda: _has_caught_up(relay), 600)
        cpu = relay.cpu_seconds()
        time.sleep(20)
        idle = (relay.cpu_seconds() - cpu) / 20 * 100
    assert status.evicted.turns
    assert status.events + status.evicted.observations == options.frames + 1
    fifth = len(levels) // 5
    early, late = median(levels[fifth : 2 * fifth]), median(levels[-fifth:])
    yield f"{early:.0f} MiB in the second fifth, {late:.0f} MiB in the last"
    yield f"peak MiB of all processes over {options.frames:,} frames", max(levels), "<=", 150
    yield "memory in the last fifth, to the second", late / early, "<=", 1.05
    yield "idle CPU, percent of a core", idle, "<=", 1


def _has_caught_up(relay):
    """Indexing and packing wait for the end of a burst."""
    cpu = relay.cpu_seconds()
    time.sleep(1)
    return relay.cpu_seconds() - cpu < 0.1


def size(options):
    for limit in (1, 16):
        with (
            Relay("ours", *ROOMY, "--max-journal-mb", str(limit)) as relay,
            sampling(lambda: store.size_on_disk(relay.journal), 0.002) as sizes,
        ):
            game, server = relay.connect()
            for request in range(10, 10 + 200 * limit):  # of noise, since turns are compressed
                cross(game, server, framed(binary(ask(request, 7, "?"))))
                noise = [token(request, 7, random.randbytes(60).hex()) for _ in range(100)]
                answer = map(binary, [*noise, done(request, 7)])
                cross(server, game, b"".join(map(framed, answer)))
            assert relay.flush().evicted.turns
        yield (
            f"peak size with the WAL, to a limit of {limit} MiB",
            max(sizes) / limit / 2**20,
            "<=",
            1.1,
        )


def scaling(options):
    def timed(relay, *arguments):
        command = [*COMMAND, *arguments, "--journal", relay.journal]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        began = time.perf_counter()
        with (
            psutil.Popen(command, **quiet) as process,
            sampling(lambda: process.memory_info().rss) as rss,
        ):
            assert process.wait() == 0
        return time.perf_counter() - began, max(rss) / 2**20

    commands = {
        "export": (["export", "-o", "-"], 12),
        "status": (["status"], 1.2),
        "export --last 1": (["export", "-o", "-", "--last", "1"], 1.2),
    }
    with ExitStack() as stack:
        relays = [stack.enter_context(Relay("ours", *ROOMY)) for _ in range(2)]
        for relay, turns in zip(relays, (1000, 10_000), strict=True):
            link = relay.connect()
            for first in range(0, turns, 1000):
                play_turns(*link, 10 + first, 1000)
                relay.flush()
        for name, (arguments, bound) in commands.items():
            count = options.rounds * (1 if name == "export" else 5)
            rounds = [[timed(relay, *arguments) for relay in relays] for _ in range(count)]
            small, large = (
                [median(f) for f in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
            )
            yield "{}: {:.2f} s in {:.0f} MiB, then {:.2f} s in {:.0f} MiB".format(
                name, *small, *large
            )
            yield f"{name} on ten times the journal, time", large[0] / small[0], "<=", bound
            if name == "export":
                yield "export on ten times the journal, memory", large[1] / small[1], "<=", 1.2
