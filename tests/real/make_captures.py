"""Capture real servers' bytes again, for the tests of tests/protocol/providers.

    python -m tests.real.make_captures

A capture is one connection's reads in order, and what the client made of the answer.
"""

import json
import select
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.real import clients, servers
from tests.real.clients import TOOLS, door_lesson, line

CAPTURES = Path(__file__).parents[1] / "protocol/providers/captures.json"
ASKED = [line("system", "You are Odile, who runs the ferry."), line("user", "When do we sail?")]


def capture(url, ask):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        seen = pool.submit(ask, f"http://127.0.0.1:{listener.getsockname()[1]}")
        port, reads = int(url.rpartition(":")[2]), []
        with listener.accept()[0] as game, socket.create_connection(("127.0.0.1", port)) as server:
            while True:
                sender = select.select([game, server], [], [])[0][0]
                data = sender.recv(65536)
                if not data:
                    return {"reads": reads, "seen": seen.result()._asdict()}
                reads.append(["out" if sender is game else "in", data.decode("latin-1")])
                (server if sender is game else game).sendall(data)


def main():
    shared = [clients.openai_chat, clients.openai_responses]
    routes = {
        servers.ollama: [*shared, clients.ollama_chat, clients.ollama_generate],
        servers.llama_server: [*shared, clients.llama_completion],
    }
    captures = {}
    for server, askers in routes.items():
        asks = {
            f"{ask.__name__} {'streamed' if stream else 'whole'}": partial(
                ask, messages=ASKED, stream=stream, tokens=4
            )
            for ask in askers
            for stream in (True, False)
        }
        if server is servers.ollama:
            tool = {"stream": True, "tokens": 40, "tools": TOOLS}
            asks["ollama_chat tool"] = partial(clients.ollama_chat, messages=door_lesson(), **tool)
            lesson = door_lesson(json.dumps)
            asks["openai_chat tool"] = partial(clients.openai_chat, messages=lesson, **tool)
        with tempfile.TemporaryDirectory() as folder, server(Path(folder)) as url:
            captures |= {
                f"{server.__name__} {name}": capture(url, ask) for name, ask in asks.items()
            }
    rows = (f"{json.dumps(name)}: {json.dumps(one)}" for name, one in captures.items())
    CAPTURES.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
