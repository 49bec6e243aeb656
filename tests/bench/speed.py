"""What the game would feel: latency, CPU and throughput, beside the other relays."""

import random
import subprocess
import time
import timeit
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

import flatbuffers
from flatbuffers import number_types as types

from tests.bench.load import TOKEN, begin, cross, framed, in_lockstep, paced, percentile, play_turns
from tests.bench.relays import ROOMY, Relay
from tests.support.command import COMMAND
from tests.support.talk import binary, token
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.flat_reader import FlatReader
from tryll_protocol.tryll.wire.framing import MAX_FRAME


def interleaved(
    options, measure, prepare=begin, names=("direct", "socat", "mitmdump", "ours"), **kind
):
    """By relay, the median of each figure over rounds in shuffled order."""
    figures, shuffle = defaultdict(lambda: defaultdict(list)), random.Random(0).shuffle
    with ExitStack() as stack:
        named = [options.mitmdump if name == "mitmdump" else name for name in names]
        relays = [stack.enter_context(Relay(name, **kind)) for name in named]
        pairs = [(relay, prepare(relay)) for relay in relays]
        for _ in range(options.rounds):
            shuffle(pairs)
            for relay, prepared in pairs:
                for figure, value in measure(relay, prepared).items():
                    figures[relay.name][figure].append(value)
    return {name: {key: median(v) for key, v in figures[name].items()} for name in names}


def latency(options, connections=1, send=paced):
    def measure(relay, links):
        cpu, children = relay.cpu_seconds(), relay.cpu_seconds(children_only=True)
        delays = send(links, framed(TOKEN), options.tokens)
        relay.flush()
        return {
            "p50": median(delays),
            "p99": percentile(delays, 99),
            "cpu": (relay.cpu_seconds() - cpu) / len(delays) * 1e6,
            "children": (relay.cpu_seconds(children_only=True) - children) / len(delays) * 1e6,
        }

    found = interleaved(options, measure, lambda relay: [begin(relay) for _ in range(connections)])
    for name, of in found.items():
        yield "{}: p50 {p50:.0f} µs, p99 {p99:.0f} µs, CPU {cpu:.0f} µs a frame".format(name, **of)
    yield f"of our CPU, the recorder has {found['ours']['children']:.0f} µs"
    added = {name: of["p50"] - found["direct"]["p50"] for name, of in found.items()}
    yield "added p50, to mitmdump's", added["ours"] / added["mitmdump"], "<=", 0.33
    yield "added p50, to socat's", added["ours"] / added["socat"], "<=", 1.2
    yield "CPU a frame, to mitmdump's", found["ours"]["cpu"] / found["mitmdump"]["cpu"], "<=", 0.3


def connections(options):
    yield from latency(options, 100)


def lockstep(options):
    """Each frame is sent the moment the last has arrived, so work after our write shows."""

    def send(links, wire, count):
        return [in_lockstep(links[0], wire) for _ in range(count)]

    yield from latency(options, send=send)


def large_frames(options):
    wire = framed(binary(token(3, 7, "x" * (MAX_FRAME - 100))))

    def measure(relay, link):
        began = time.perf_counter()
        for _ in range(20):
            cross(link[1], link[0], wire)
        took = time.perf_counter() - began
        status = relay.flush()
        return {"ms": took / 20 * 1000, "missed": status.missed if status else 0}

    found = interleaved(options, measure)
    yield ", ".join(f"{name} {of['ms']:.2f} ms" for name, of in found.items())
    yield (
        "time for a 1 MiB frame, to mitmdump's",
        found["ours"]["ms"] / found["mitmdump"]["ms"],
        "<=",
        1,
    )
    yield "1 MiB frames lost", found["ours"]["missed"], "<=", 0


def websocket(options):
    def measure(relay, link):
        count, began = 20_000, time.perf_counter()
        cross(link[1], link[0], framed(TOKEN, "ws") * count)
        status = relay.flush()
        assert not (status and status.missed)
        return {"rate": count / (time.perf_counter() - began)}

    found = interleaved(options, measure, names=("mitmdump", "ours"), scheme="ws")
    yield ", ".join(f"{name} {of['rate']:,.0f} a second" for name, of in found.items())
    ratio = found["ours"]["rate"] / found["mitmdump"]["rate"]
    yield "WebSocket messages journaled a second, to mitmdump's", ratio, ">=", 5


def during_export(options):
    with Relay("ours", *ROOMY) as relay:
        link = relay.connect()
        for first in range(0, 5000, 1000):
            play_turns(*link, 10 + first, 1000)
            relay.flush()
        links, quiet, busy = [begin(relay)], [], []
        command = [*COMMAND, "export", "--journal", relay.journal, "-o", relay.folder / "out.json"]
        for _ in range(options.rounds):
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as export:
                delays = []
                while export.poll() is None:
                    delays += paced(links, framed(TOKEN), 500)
            assert export.returncode == 0
            busy.append(percentile(delays, 99))
            delays = paced(links, framed(TOKEN), len(delays))
            quiet.append(percentile(delays, 99))
    yield f"p99 {median(quiet):.0f} µs alone, {median(busy):.0f} µs during the export"
    yield "p99 during a 500,000-event export, to without", median(busy) / median(quiet), "<=", 2


def decoding(options):
    def official():
        root = flatbuffers.Table(
            TOKEN, flatbuffers.encode.Get(types.UOffsetTFlags.packer_type, TOKEN, 0)
        )
        body = flatbuffers.Table(b"", 0)
        root.Get(types.Uint8Flags, root.Offset(4) + root.Pos)
        root.Union(body, root.Offset(6))

        def scalar(slot, flags):  # as flatc's generated accessors do
            return body.Get(flags, at + body.Pos) if (at := body.Offset(4 + 2 * slot)) else 0

        def string(slot):
            return (
                body.String(at + body.Pos).decode() if (at := body.Offset(4 + 2 * slot)) else None
            )

        return {
            "request_id": scalar(0, types.Uint64Flags),
            "agent_id": scalar(1, types.Uint64Flags),
            "text": string(2),
            "is_delta": scalar(3, types.BoolFlags),
            "is_final": scalar(4, types.BoolFlags),
            "node_name": string(5),
        }

    read = FlatReader(CORE).read
    assert official() == read(TOKEN)[1]
    rounds = [
        (timeit.timeit(official, number=5000), timeit.timeit(lambda: read(TOKEN), number=5000))
        for _ in range(3 * options.rounds)
    ]
    theirs, ours = (median(times) / 5000 * 1e6 for times in zip(*rounds, strict=True))
    yield f"flatbuffers {theirs:.1f} µs, ours {ours:.1f} µs"
    yield "decoding speed, to the flatbuffers package's", theirs / ours, ">=", 5
