"""A game's traffic with a model server, as the relay would hand it to the recorder."""

import json
from pathlib import Path

from tests.support import talk
from tests.support.journals import opened, write_journal
from tryll_capture.journal.write import records
from tryll_capture.recordings.reader import TurnReader

CHAT = "/v1/chat/completions"
CAPTURES = json.loads((Path(__file__).parents[1] / "protocol/providers/captures.json").read_text())
"""Real servers' bytes, from tests/real/make_captures.py."""


def lines(*texts, system="You are Odile, who runs the ferry."):
    """Messages that alternate between the player and the character. A dict is taken as it is."""
    messages, role = [{"role": "system", "content": system}] if system else [], "user"
    for text in texts:
        messages.append(text if isinstance(text, dict) else {"role": role, "content": text})
        role = "assistant" if messages[-1]["role"] in ("user", "tool") else "user"
    return messages


def encode(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def request(body, path=CHAT, headers=None, method="POST"):
    given = {"Host": "127.0.0.1", "Content-Length": len(encode(body))} | (headers or {})
    return head(f"{method} {path} HTTP/1.1", given) + encode(body)


def response(body, status=200, headers=None):
    given = {"Content-Type": "application/json", "Content-Length": len(encode(body))}
    return head(f"HTTP/1.1 {status} Status", given | (headers or {})) + encode(body)


def head(first, headers):
    fields = (f"{name}: {value}" for name, value in headers.items() if value is not None)
    return "\r\n".join([first, *fields, "", ""]).encode()


def stream_head(content_type="text/event-stream", **headers):
    given = {"Content-Type": content_type, "Transfer-Encoding": "chunked"}
    return head("HTTP/1.1 200 OK", given | headers)


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(body):
    return chunk(b"data: %s\n\n" % encode(body))


def delta(text=None, finish=None, **more):
    choice = {"index": 0, "delta": {"content": text} | more, "finish_reason": finish}
    return event({"choices": [choice]})


STREAM_END = delta(finish="stop") + event(b"[DONE]") + chunk(b"")


def call(name="ring_bell", arguments="{}", id="c1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def completion(text, *calls, finish="stop", prompt=None, cached=None, output=None):
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
    usage = {"prompt_tokens": prompt, "completion_tokens": output}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


class Play:
    """One epoch, with a record every 10 ms. `on` is the number of a TCP connection."""

    def __init__(self, epoch=1, **opening):
        self.epoch, self.at = epoch, (talk.START_MS + 3_600_000 * (epoch - 1)) * 1000
        self.steps = [records.Opened(epoch, self.at, **opening)]
        self._offsets = {}

    def add(self, kind, *fields):
        self.at += 10_000
        self.steps.append(kind(self.epoch, self.at, *fields))
        return self

    def bytes(self, dir, data, on=1, *, dropped=False):
        offset = self._offsets.get((on, dir), 0)
        self._offsets[on, dir] = offset + len(data)
        starts = dir == "out" and data.startswith((b"POST ", b"GET ")) and b"\r\n\r\n" in data
        return self if dropped else self.add(records.HttpBytes, on, dir, offset, data, starts)

    def send(self, body, path=CHAT, headers=None, on=1):
        """A list is the messages of a chat."""
        body = {"model": "small", "messages": body} if isinstance(body, list) else body
        return self.bytes("out", request(body, path, headers), on)

    def receive(self, *reads, on=1):
        for data in reads:
            self.bytes("in", data, on)
        return self

    def exchange(self, body, answer, path=CHAT, headers=None, on=1, status=200):
        answer = completion(answer) if isinstance(answer, str) else answer
        return self.send(body, path, headers, on).receive(response(answer, status), on=on)

    def close(self, by="game", on=1):
        return self.add(records.HttpClosed, on, by, f"the {by} closed the connection")

    def realtime(self, dir, type, **fields):
        """An event on a ws:// relay."""
        return self.add(records.Traffic, dir, True, [encode({"type": type} | fields)])

    def do(self, command):
        self.steps.append(command)
        return self

    def journal(self, folder):
        path = folder / f"{len(list(folder.glob('*.db')))}.db"
        return write_journal(path, self.steps)

    def read(self, folder):
        """Each turn, with the kinds and texts of its findings."""
        return read_turns(self.journal(folder))

    def turns(self, folder):
        return [turn for turn, _ in self.read(folder)]


def read_turns(path):
    with opened(path) as source:
        reader = TurnReader(source)
        return [
            (turn, {finding.kind: finding.text for finding in reader.findings(turn)})
            for turn in reader.turns()
        ]


def captured(*names):
    play = Play()
    for on, name in enumerate(names, 1):
        for dir, data in CAPTURES[name]["reads"]:
            play.bytes(dir, data.encode("latin-1"), on)
        play.close(on=on)
    return play


def real_journal(folder):
    """Two turns that real Ollama answered: a streamed chat, and a tool call."""
    return captured("ollama ollama_chat streamed", "ollama ollama_chat tool").journal(folder)
