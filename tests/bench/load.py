"""Traffic to measure with."""

import multiprocessing
import socket
import statistics
import threading
import time
from itertools import cycle, islice

from websockets.frames import Frame, Opcode

from tests.support.talk import ask, binary, done, token
from tryll_protocol.tryll.wire.framing import frame

WORDS = "the tide turns at dawn"
TOKEN = binary(token(3, 7, WORDS))


def framed(body, scheme="tcp", *, from_game=False):
    return frame(body) if scheme == "tcp" else Frame(Opcode.BINARY, body).serialize(mask=from_game)


def begin(relay):
    """A connection with a turn under way."""
    game, server = relay.connect()
    cross(game, server, framed(binary(ask(3, 7, "?")), relay.scheme, from_game=True))
    return game, server


def cross(sender, receiver, wire):
    """Send as fast as the relay takes it, and return when all has arrived."""
    sending = threading.Thread(target=sender.sendall, args=(wire,))
    sending.start()
    buffer, left = bytearray(1 << 20), len(wire)
    while left:
        size = receiver.recv_into(buffer, min(left, len(buffer)))
        assert size, "the relay hung up"
        left -= size
    sending.join()


def paced(links, wire, count, per_second=2000):
    """Microseconds from the server to the game, which is another process, for each frame."""
    turns = list(islice(cycle(links), count))
    ours, theirs = multiprocessing.Pipe()

    def game():
        theirs.send("ready")
        arrivals = []
        for end, _ in turns:
            end.recv(len(wire), socket.MSG_WAITALL)
            arrivals.append(time.monotonic_ns())
        theirs.send(arrivals)

    (process := multiprocessing.get_context("fork").Process(target=game)).start()
    ours.recv()
    departures, due = [], time.monotonic()
    for _, server in turns:
        due = max(due + 1 / per_second, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))
        departures.append(time.monotonic_ns())
        server.sendall(wire)
    delays = [(came - left) / 1000 for came, left in zip(ours.recv(), departures, strict=True)]
    process.join()
    return delays


def in_lockstep(link, wire):
    """Microseconds from the server to the game, both played by this thread."""
    game, server = link
    began = time.monotonic_ns()
    server.sendall(wire)
    game.recv(len(wire), socket.MSG_WAITALL)
    return (time.monotonic_ns() - began) / 1000


def percentile(values, rank):
    return statistics.quantiles(values, n=100)[rank - 1]


def turns(first, count, tokens=98):
    """The bodies of the game's sends, and of the server's answers to them."""
    sends, answers = [], []
    for request in range(first, first + count):
        agent = 1 + request % 4
        sends.append(binary(ask(request, agent, "When do we sail?")))
        answers += [binary(token(request, agent, WORDS))] * tokens + [binary(done(request, agent))]
    return sends, answers


def play_turns(game, server, first, count):
    """`count` turns of 100 frames. Gives the size of their bodies."""
    size = 0
    for start in range(first, first + count, 500):
        sends, answers = turns(start, min(500, first + count - start))
        cross(game, server, b"".join(map(frame, sends)))
        cross(server, game, b"".join(map(frame, answers)))
        size += sum(map(len, sends)) + sum(map(len, answers))
    return size
