"""A month with a model server: the journal's size and its readers' speed, beside release 01f92b1.

Each version's own daemon records the same conversations from sockets. Every request resends its
whole history, and every answer is streamed in the events that OpenAI's chat route has.
"""

import json
import random
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.journal import Recorder, command_of, indexed, measure
from tests.bench.model_server import HEAD, answer_at_once, chunk
from tests.support.command import COMMAND, eventually

RELEASE = "01f92b1"
_REQUEST = "POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\n"
_TURNS_A_TALK = 40
_WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("a", "e", "o", "ai") for c in "lmnrst"]
_NAMES = ["Maren", "Tobin", "Ysolde", "Anselm", "Wenna"]


def exchanges(turns):
    """The bytes of each request and of its response."""
    dice = random.Random(1)
    for number in range(turns):
        if number % _TURNS_A_TALK == 0:
            persona = f"You are {dice.choice(_NAMES)}, of the ferry. " + "Speak of the tide. " * 50
            messages = [{"role": "system", "content": persona}]
        messages.append({"role": "user", "content": " ".join(dice.choices(_WORDS, k=8)) + "?"})
        body = json.dumps({"model": "mock", "stream": True, "messages": messages})
        head = f"{_REQUEST}Content-Length: {len(body)}"
        tokens = [f" {word}" for word in dice.choices(_WORDS, k=30)] + ["."]
        envelope = {"id": f"chatcmpl-{dice.getrandbits(64):x}", "created": 1_767_000_000 + number}
        choices = [{"delta": {"content": token}} for token in tokens] + [{"finish_reason": "stop"}]
        events = [
            envelope | {"model": "mock", "choices": [{"index": 0} | each]} for each in choices
        ]
        stream = [f"data: {data}\n\n".encode() for data in (*map(json.dumps, events), "[DONE]")]
        yield f"{head}\r\n\r\n{body}".encode(), HEAD + b"".join(map(chunk, [*stream, b""]))
        messages.append({"role": "assistant", "content": "".join(tokens)})


def record(command, turns, journal):
    with Recorder(command, scheme="http") as relay:
        link = None
        for number, (request, response) in enumerate(exchanges(turns), 1):
            if link:
                link[0].sendall(request)
            link = link or relay.connect(request)
            answer_at_once(link, response)
            if number % 500 == 0 or number == turns:  # a player never gets ahead of the recorder
                eventually(lambda number=number: indexed(relay.journal) == number, 600)
        subprocess.run([*command, "stop", "--journal", relay.journal], capture_output=True)
        assert relay.process.wait(60) == 0
        return Path(shutil.copy(relay.journal, journal))


def calls(options):
    with TemporaryDirectory() as name:
        folder, turns = Path(name), options.turns
        release = command_of(RELEASE, folder)
        old, new = (
            record(release, turns, folder / "old.db"),
            record(COMMAND, turns, folder / "new.db"),
        )
        ours, theirs = (file.stat().st_size / turns for file in (new, old))
        yield f"{ours:,.0f} bytes a turn, and {theirs:,.0f} in format 2"
        yield "size, to format 2's", ours / theirs, "<=", 1
        for arguments in (("stats",), ("turns", "--last", "20")):
            now, _ = measure(COMMAND, arguments, new, options.rounds)
            then, _ = measure(release, arguments, old, options.rounds)
            yield f"{' '.join(arguments)}: {now:.2f} s, to the release's", now / then, "<=", 1
        (folder / "tryll.toml").write_text('[reading]\nspeaker = "You are {name},"\n')
        anew = ("stats", "--config", folder / "tryll.toml")
        tenth = record(COMMAND, turns // 10, folder / "tenth.db")
        (few, _), (many, memory) = (measure(COMMAND, anew, file) for file in (tenth, new))
        yield f"reading every call anew: {few:.1f} s, then {many:.1f} s in {memory:.0f} MiB"
        yield "seconds for 30,000 calls", many * 30_000 / turns, "<=", 60
        yield "time with ten times the calls", many / few, "<=", 12
