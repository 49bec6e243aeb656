"""Edits, resampling and hand-overs, from a recording through `rerun` to `compare`."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import httpx
import pytest

from tests.support.command import COMMAND, PATIENCE_S, cli, cli_json, eventually
from tests.support.rig import Rig

KEY = "sk-test-71c0de55aa90b3f2"
CHAT = "/v1/chat/completions"
GEMINI = "/v1beta/models/small:generateContent"


def user(text):
    return [{"role": "user", "content": text}]


DIALECTS = {
    CHAT: (
        lambda text: {"model": "small", "messages": user(text)},
        {"choices": [{"message": {"content": "Aye."}, "finish_reason": "stop"}]},
    ),
    "/v1/messages": (
        lambda text: {"model": "small", "max_tokens": 9, "messages": user(text)},
        {
            "type": "message",
            "content": [{"type": "text", "text": "Aye."}],
            "stop_reason": "end_turn",
        },
    ),
    GEMINI: (
        lambda text: {"contents": [{"role": "user", "parts": [{"text": text}]}]},
        {"candidates": [{"content": {"parts": [{"text": "Aye."}]}, "finishReason": "STOP"}]},
    ),
    "/v1/completions": (
        lambda text: {"model": "small", "prompt": text},
        {"choices": [{"text": "Aye.", "finish_reason": "stop"}]},
    ),
    "/api/v1/generate": (
        lambda text: {"prompt": text},
        {"results": [{"text": "Aye.", "finish_reason": "stop"}]},
    ),
}


class Handler(BaseHTTPRequestHandler):
    """The server's `answer` gives a body, or writes a response itself."""

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append(self)
        if (answer := self.server.answer(self)) is not None:
            self.reply(200, answer)

    def reply(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for header in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer=lambda asked: DIALECTS[asked.path.replace("big", "small")][1]):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.answer = [], answer
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def record(folder, requests, *answer):
    with serving(*answer) as server, Rig(folder) as rig:
        rig.game_scheme, rig.upstream = "http", server.url
        with httpx.Client(base_url=f"{rig.start().listen}/as/Wenna", trust_env=False) as game:
            for path, body in requests:
                game.post(path, json=body).raise_for_status()
        rig.stop()
    return rig.journal


def rerun(source, output, *flags, answer=None, **options):
    with serving(*filter(None, [answer])) as server:
        said = cli(
            "rerun", source, "--upstream", server.url, "-o", output, *flags, **options
        ).stderr
    return said, server.heard


def saying(words):
    return {"choices": [{"message": {"content": words}, "finish_reason": "stop"}]}


@pytest.fixture(scope="module")
def playtest(tmp_path_factory):
    lines = ["I am ilsa@example.org.", *(f"Is room {n} free?" for n in range(9))]
    requests = [(CHAT, DIALECTS[CHAT][0](line)) for line in lines]
    return record(tmp_path_factory.mktemp("playtest"), requests)


def test_an_edit_reaches_every_dialect_with_its_key_and_model(tmp_path):
    requests = [(path, asked("A kind innkeeper: hello")) for path, (asked, _) in DIALECTS.items()]
    journal = record(tmp_path, requests)
    flags = ("--replace", "kind", "rude", "--replace", "innkeeper", "pirate", "--model", "big")
    output = tmp_path / "rerun.json"
    said, heard = rerun(journal, output, *flags, "--api-key-env", "K", env={"K": KEY})
    assert "changed 5 of 5 requests" in said
    assert ["A rude pirate" in json.dumps(asked.body) for asked in heard] == [True] * 5
    chat, anthropic, gemini, *_ = heard
    assert [asked.body.get("model") for asked in heard] == ["big", "big", None, "big", None]
    assert chat.headers["Authorization"] == f"Bearer {KEY}"
    assert (anthropic.headers["x-api-key"], anthropic.headers["anthropic-version"]) == (
        KEY,
        "2023-06-01",
    )
    assert (gemini.headers["x-goog-api-key"], gemini.path) == (KEY, GEMINI.replace("small", "big"))
    assert KEY not in output.read_text("utf-8")
    assert cli_json("compare", journal, output, "--json")["counts"]["same"] == 5


def test_turns_that_an_edit_leaves_alone_are_not_sent(playtest, tmp_path):
    said, heard = rerun(playtest, output := tmp_path / "b.json", "--replace", "room 3", "the loft")
    assert "changed 1 of 10 requests" in said
    assert [asked.body["messages"] for asked in heard] == [user("Is the loft free?")]
    assert "compared 1 of 10 turns (10%)" in cli("compare", playtest, output).stdout


@pytest.mark.parametrize(
    ("old", "cause"), [("rom 3 free", 'the nearest text is "room 3 free"'), ("", "empty OLD")]
)
def test_an_edit_that_can_change_nothing_sends_nothing(playtest, tmp_path, old, cause):
    said, heard = rerun(playtest, tmp_path / "b.json", "--replace", old, "x", expect=2)
    assert (cause in said, heard) == (True, []), said


def test_a_line_that_looks_worse_is_said_again_until_that_is_certain(playtest, tmp_path):
    slips = iter(["A fool asks."])

    def answer(asked):
        line = asked.body["messages"][0]["content"]
        return saying(
            "No, fool." if "3" in line else next(slips, "Aye.") if "5" in line else "Aye."
        )

    (tmp_path / "rules.toml").write_text('[[rule]]\nmust_not_contain = "fool"')
    _, heard = rerun(playtest, "b.json", answer=answer, cwd=tmp_path)
    assert len(heard) == 10 + 1 + 3  # one more for the slip, and three for the other
    flags = ("b.json", "--rules", "rules.toml", "--json")
    worst, slipped, *_ = cli_json("compare", playtest, *flags, cwd=tmp_path, expect=1)["pairs"]
    assert (worst["input"], worst["verdict"]) == ("Is room 3 free?", "regressed")
    assert (slipped["input"], slipped["verdict"]) == ("Is room 5 free?", "changed")


def test_a_redacted_recording_is_rerun_and_compared(playtest, tmp_path):
    shared, output, page = (tmp_path / name for name in ("a.json", "b.json", "page.html"))
    cli("export", playtest, "--redact", "-o", shared)
    _, heard = rerun(shared, output)
    assert heard[0].body["messages"] == user("I am REDACTED.")
    for other in (shared, playtest):
        pairs = cli_json("compare", other, output, "--json")["pairs"]
        assert [(pair["verdict"], pair["difference"]) for pair in pairs] == [("same", None)] * 10
    assert "unredacted" in cli("compare", playtest, playtest, "--html", page).stderr
    for flag in ("--redact", "--redact-text"):
        shown = cli("compare", playtest, playtest, flag, "--json", "--html", page).stdout
        assert "ilsa@" not in shown + page.read_text("utf-8")
    assert "room" not in shown


def test_live_ids_and_context_are_carried_forward(tmp_path):
    numbers = count(1)

    def answer(asked):
        number = next(numbers)
        if asked.path == "/api/generate":
            return {"response": "Aye.", "done": True, "context": [number]}
        message = {"type": "message", "content": [{"type": "output_text", "text": "Aye."}]}
        return {"id": f"resp_{number}", "status": "completed", "output": [message]}

    requests = [
        ("/v1/responses", {"input": "I am Ilsa"}),
        ("/v1/responses", {"input": "Who am I?", "previous_response_id": "resp_1"}),
        ("/api/generate", {"prompt": "I am Ilsa", "stream": False}),
        ("/api/generate", {"prompt": "Who am I?", "stream": False, "context": [3]}),
        ("/v1/responses", {"input": "Who am I?", "previous_response_id": "resp_unknown"}),
    ]
    journal = record(tmp_path, requests, answer)
    said, heard = rerun(journal, tmp_path / "b.json", "--replace", "Who", "What", answer=answer)
    assert (heard[1].body["previous_response_id"], heard[3].body["context"]) == ("resp_6", [8])
    assert (len(heard), said.count("names an answer that was not rerun")) == (4, 1)


def ping(asked):
    asked.send_response(200)
    asked.send_header("Content-Type", "text/event-stream")
    asked.end_headers()
    with suppress(OSError):
        while not threading.Event().wait(0.1):
            asked.wfile.write(b': ping\n\ndata: {"type": "ping"}\n\n')


@pytest.mark.parametrize(
    ("trouble", "cure"),
    [
        (ping, "said nothing for 1 s"),
        (lambda asked: asked.reply(429, {"error": {"code": "insufficient_quota"}}), "add credit"),
        (lambda asked: asked.reply(307, {}, Location=asked.server.url + CHAT), "the final URL"),
    ],
)
def test_a_rerun_that_gave_up_cannot_pass(playtest, tmp_path, trouble, cure):
    def answer(asked):
        return saying("Aye.") if len(asked.server.heard) < 10 else trouble(asked)

    output = tmp_path / "b.json"
    said, heard = rerun(playtest, output, "--timeout", 1, answer=answer, expect=2)
    assert (cure in said, len(heard)) == (True, 10), said
    assert "did not finish" in cli("compare", playtest, output, expect=2).stderr


def test_a_killed_rerun_leaves_no_dialogue(playtest, tmp_path):
    stuck, released = threading.Event(), threading.Event()

    def answer(asked):
        if len(asked.server.heard) < 3:
            return saying("Aye.")
        stuck.set()
        released.wait(PATIENCE_S)
        return None

    def left():
        return list(playtest.with_name(f"{playtest.name}.tmp").glob("*/*"))

    with serving(answer) as server:
        command = [*COMMAND, "rerun", playtest, "--upstream", server.url, "-o", tmp_path / "b.json"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            assert stuck.wait(PATIENCE_S)
            assert {"plan", "journal.db"} <= {file.name for file in left()}
            process.kill()
        released.set()
    eventually(lambda: not left())
