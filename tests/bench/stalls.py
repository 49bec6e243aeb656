"""The longest that a steady connection waits while something else happens to the daemon."""

import gc
import http.client
import multiprocessing
import resource
import socket
import time
from contextlib import ExitStack, closing, suppress
from statistics import median

from tests.bench.load import TOKEN, begin, cross, framed, in_lockstep
from tests.bench.relays import Relay
from tests.support.command import eventually
from tests.support.talk import binary, token
from tryll_capture.control import presence

_PACE_S = 0.001
_AFTERMATH_S = 0.3


def worst_wait(relay, link, disturb):
    """Milliseconds, as another process sees them, and the seconds that it all took."""
    ours, theirs = multiprocessing.Pipe()

    def steady():
        gc.disable()  # the benchmark's own collections are no stall of the relay's
        wire, worst = framed(TOKEN, relay.scheme), 0
        theirs.send("ready")
        while not theirs.poll(_PACE_S):
            worst = max(worst, in_lockstep(link, wire))
        theirs.send(worst / 1000)

    process = multiprocessing.get_context("fork").Process(target=steady)
    process.start()
    ours.recv()
    began = time.monotonic()
    disturb()
    time.sleep(_AFTERMATH_S)
    ours.send("stop")
    seconds, worst = time.monotonic() - began, ours.recv()
    process.join()
    return worst, seconds


def many_connections(relay, options):
    return lambda: [relay.connect() for _ in range(options.connections)]


def many_hang_ups(relay, options):
    """One after another, as each has been mirrored."""
    links = [relay.connect() for _ in range(options.connections)]

    def disturb():
        for game, server in links:
            game.shutdown(socket.SHUT_WR)  # a close would leave the forked copy open
            server.recv(1)
            server.shutdown(socket.SHUT_WR)

    return disturb


def large_message(relay, options):
    link = begin(relay)
    wire = framed(binary(token(3, 7, "y" * 15 * 2**20)), "ws", from_game=True)
    return lambda: cross(*link, wire)


def large_control_request(relay, options):
    daemon = presence.read(relay.journal)
    body = '{"text": "here", "extra": [' + "[]," * 85_000 + "[]]}"

    def disturb():
        client = http.client.HTTPConnection(daemon.control.removeprefix("http://"), timeout=30)
        with closing(client), suppress(ConnectionError):  # it may refuse before it has read all
            client.request("POST", "/v1/mark", body, {"Authorization": f"Bearer {daemon.token}"})
            client.getresponse().read()

    return disturb


def descriptor_limit(relay, options):
    def disturb():
        relay.process.rlimit(resource.RLIMIT_NOFILE, (relay.process.num_fds() + 20,) * 2)
        with ExitStack() as callers:
            for _ in range(60):
                callers.enter_context(socket.create_connection(("127.0.0.1", relay.port), 30))
            time.sleep(1)

    return disturb


def during(disturbance, scheme, options):
    with Relay("ours", scheme=scheme) as relay:
        link = begin(relay)
        relay.flush()
        return beside_calm(relay, link, *worst_wait(relay, link, disturbance(relay, options)))


def during_start(_options):
    """From the moment that the port accepts, until the recorder has written."""
    with Relay("ours", wait=False) as relay:
        while True:
            began = time.monotonic()
            with suppress(ConnectionRefusedError):
                link = begin(relay)
                break
            time.sleep(_PACE_S)
        first = (time.monotonic() - began) * 1000
        worst, seconds = worst_wait(
            relay, link, lambda: eventually(relay.is_ready) and relay.flush()
        )
        return beside_calm(relay, link, max(first, worst), seconds)


def beside_calm(relay, link, worst, seconds):
    calm, _ = worst_wait(relay, link, lambda: time.sleep(seconds - _AFTERMATH_S))
    return worst, calm


def stalls(options):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    rows = {
        f"opening {options.connections:,}": lambda: during(many_connections, "tcp", options),
        f"closing {options.connections:,}": lambda: during(many_hang_ups, "tcp", options),
        "a 15 MiB WebSocket message": lambda: during(large_message, "ws", options),
        "a 256 KB control request": lambda: during(large_control_request, "tcp", options),
        "the descriptor limit": lambda: during(descriptor_limit, "tcp", options),
        "start-up": lambda: during_start(options),
    }
    for name, measure in rows.items():
        rounds = [measure() for _ in range(options.rounds)]
        worst, calm = map(median, zip(*rounds, strict=True))
        yield f"{name}: {worst:.1f} ms, and {calm:.1f} ms for as long undisturbed"
        yield f"{name}: ms above undisturbed", worst - calm, "<=", 10
