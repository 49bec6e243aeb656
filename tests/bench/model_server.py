"""A game and a mock model server over HTTP, beside the other relays."""

import json
import time
from statistics import median

from tests.bench.relays import Relay
from tests.bench.speed import interleaved

_TOKENS = 100
_TOKEN_GAP_S = 0.002
_THINKING_S = 0.02
"""Before each request, so that no relay is still busy with the last reply."""
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_PERSONA = "You row the night ferry, and have opinions on the tide. " * 20


def request(number):
    messages = [
        {"role": "system", "content": _PERSONA},
        {"role": "user", "content": f"When does ferry {number} sail?"},
    ]
    body = json.dumps({"model": "mock", "stream": True, "messages": messages})
    head = "POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json"
    return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    data = {"id": "1", "object": "chat.completion.chunk", "model": "mock", "choices": [choice]}
    return f"data: {json.dumps(data)}\n\n".encode()


_TOKEN = chunk(event({"content": "tide "}))
_END = chunk(event({}, "stop") + b"data: [DONE]\n\n") + chunk(b"")


def read_until(end, ending):
    data = b""
    while not data.endswith(ending):
        more = end.recv(65536)
        assert more, "the relay hung up"
        data += more


def converse(link, number, tokens=_TOKENS):
    """Microseconds from the request to its first token, and for each later token to cross."""
    game, server = link
    asked = request(number)
    time.sleep(_THINKING_S)
    began = time.monotonic_ns()
    game.sendall(asked)
    answer_at_once(link, HEAD + _TOKEN, b"\n\n\r\n")
    first, delays = (time.monotonic_ns() - began) / 1000, []
    for _ in range(tokens - 1):
        time.sleep(_TOKEN_GAP_S)
        began = time.monotonic_ns()
        server.sendall(_TOKEN)
        read_until(game, b"\n\n\r\n")
        delays.append((time.monotonic_ns() - began) / 1000)
    server.sendall(_END)
    read_until(game, chunk(b""))
    return first, delays


def answer_at_once(link, answer=HEAD + _TOKEN * 5 + _END, ending=b"\r\n0\r\n\r\n"):
    game, server = link
    read_until(server, b"}]}")
    server.sendall(answer)
    read_until(game, ending)


def warmed(relay):
    """A kept-alive connection that has carried one reply."""
    link = relay.connect(request(0))
    answer_at_once(link)
    return link


def http(options):
    replies = max(1, options.tokens // _TOKENS // 4)

    def measure(relay, link):
        cpu, children = relay.cpu_seconds(), relay.cpu_seconds(children_only=True)
        firsts, delays = zip(*(converse(link, number) for number in range(replies)), strict=True)
        status = relay.flush()
        assert not status or (status.turns >= replies and not status.missed)
        return {
            "token": median(delay for reply in delays for delay in reply),
            "first": median(firsts),
            "cpu": (relay.cpu_seconds() - cpu) / replies * 1000,
            "children": (relay.cpu_seconds(children_only=True) - children) / replies * 1000,
        }

    found = interleaved(options, measure, warmed, scheme="http")
    for name, of in found.items():
        figures = "token {token:.0f} µs, first token {first:.0f} µs, CPU {cpu:.1f} ms a reply"
        yield f"{name}: {figures.format(**of)}"
    yield f"of our CPU, the recorder has {found['ours']['children']:.1f} ms"

    def added(figure, name):
        ours, theirs = (found[each][figure] - found["direct"][figure] for each in ("ours", name))
        return ours / theirs

    token, first = added("token", "socat"), added("first", "socat")
    yield f"added time, to socat's: {token:.2f} a token, {first:.2f} to the first"
    yield "added time a token, to mitmdump's", added("token", "mitmdump"), "<=", 0.33
    yield "added time to the first token, to mitmdump's", added("first", "mitmdump"), "<=", 0.2
    yield "CPU a reply, to mitmdump's", found["ours"]["cpu"] / found["mitmdump"]["cpu"], "<=", 0.5


def http_memory(options):
    """Each request starts a conversation, and every tenth comes on a new connection."""
    sizes, step = [], max(10, options.requests // 100)
    with Relay("ours", scheme="http") as relay:
        for number in range(options.requests):
            if number % 10 == 0:
                link = relay.connect(request(number))
            else:
                link[0].sendall(request(number))
            answer_at_once(link)
            if number % 10 == 9:
                for end in link:
                    end.close()
            if number % step == step - 1:
                assert not relay.flush().missed
                sizes.append(relay.mebibytes())
    early = sizes[len(sizes) // 5]
    yield f"{early:.0f} MiB after a fifth, {sizes[-1]:.0f} after {options.requests:,} requests"
    yield "memory at the end, to that after a fifth", sizes[-1] / early, "<=", 1.1
