"""Rerun and replay of HTTP traffic, against a scripted model server."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import openai
import pytest

from tests.support.command import COMMAND, PATIENCE_S, cli, cli_json
from tests.support.interruptible import INTERRUPTIBLE, press_ctrl_c
from tests.support.rig import Rig
from tryll_protocol.providers import llama

KEY = "sk-test-71c0de55aa90b3f2"
TOOLS = [{"type": "function", "function": {"name": "price", "parameters": {"type": "object"}}}]


class ScriptedModel(BaseHTTPRequestHandler):
    """It looks up a price when asked "How much?", and otherwise repeats what it was told."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((self.headers["Authorization"], body))
        status, last = self.server.before_answer(), body["messages"][-1]["content"]
        message = {"role": "assistant", "content": f"{body['messages'][0]['content']} {last}"}
        if last == "How much?":
            function = {"name": self.server.tool, "arguments": "{}"}
            call = {"id": f"{self.server.server_port}", "type": "function", "function": function}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        answer = {
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        }
        data = json.dumps(answer if status == 200 else {"error": {"message": "no"}}).encode()
        self.send_response(status)
        for header in (
            ("Content-Type", "application/json"),
            ("Content-Length", len(data)),
            ("Retry-After", "0.01"),
        ):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def scripted_model(before_answer=lambda: 200, tool="price"):
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        server.heard, server.before_answer, server.tool = [], before_answer, tool
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def converse(url, lines, system="Aye.", **parameters):
    """Gives Maren's answers."""
    messages, answers = [{"role": "system", "content": system}], []
    with openai.OpenAI(base_url=f"{url}/as/Maren/v1", api_key=KEY, max_retries=0) as client:

        def ask(message):
            messages.append(message)
            given = client.chat.completions.create(
                model="small", messages=messages, tools=TOOLS, **parameters
            )
            messages.append(given.choices[0].message.model_dump(exclude_none=True))
            return given.choices[0].message

        for line in lines:
            answer = ask({"role": "user", "content": line})
            if answer.tool_calls:
                answer = ask(
                    {"role": "tool", "tool_call_id": answer.tool_calls[0].id, "content": "5"}
                )
            answers.append(answer.content)
    return answers


def record(folder, lines, **options):
    with scripted_model() as server, Rig(folder) as rig:
        rig.game_scheme, rig.upstream = "http", server.url
        converse(rig.start().listen, lines, **options)
        rig.stop()
    return rig.journal


@pytest.fixture(scope="module")
def playtest(tmp_path_factory):
    return record(tmp_path_factory.mktemp("playtest"), ["Hello", "How much?", "Bye"])


def test_a_rerun_waits_out_a_rate_limit_and_answers_tools(playtest, tmp_path):
    statuses, output = iter([429, 503]), tmp_path / "rerun.json"
    with scripted_model(lambda: next(statuses, 200)) as server:
        flags = ("--upstream", f"{server.url}/v1", "-o", output, "--api-key-env", "MY_KEY")
        said = cli("rerun", playtest, *flags, "--model", "big", env={"MY_KEY": KEY}).stderr
    assert f"3 turns: about 4 requests to {server.url}/v1" in said
    assert "answered 429; waiting" in said
    assert {(key, body["model"]) for key, body in server.heard} == {(f"Bearer {KEY}", "big")}
    result = {"role": "tool", "tool_call_id": str(server.server_port), "content": "5"}
    assert server.heard[4][1]["messages"][-1] == result
    assert KEY not in output.read_text("utf-8") + said
    pairs = cli_json("compare", playtest, output, "--json")["pairs"]
    assert [(pair["verdict"], pair["difference"]["kind"]) for pair in pairs] == [
        ("same", "model")
    ] * 3


def test_a_newer_definition_is_used_and_an_unknown_tool_is_reported(playtest, tmp_path):
    newer = record(tmp_path / "newer", ["Test", "Again"], system="Begone.", temperature=0.5)
    with scripted_model(tool="haggle") as server:
        flags = ("--upstream", server.url, "-o", output := tmp_path / "rerun.json")
        said = cli("rerun", playtest, *flags, "--definitions-from", newer).stderr
    assert "called haggle, for which no result is recorded" in said
    assert 'Maren: "Aye." -> "Begone."' in said
    assert {body["temperature"] for _, body in server.heard} == {0.5}
    worst = cli_json("compare", playtest, output, "--json", expect=1)["pairs"][0]
    assert worst["input"] == "How much?"
    assert worst["reasons"][-1].startswith("now does not call price")
    assert worst["difference"]["after"] == '"Begone."'


def test_a_refused_key_ends_the_rerun_at_once(playtest, tmp_path):
    with scripted_model(lambda: 401) as server:
        flags = ("--upstream", server.url, "-o", tmp_path / "rerun.json")
        assert "--api-key-env" in cli("rerun", playtest, *flags, expect=2).stderr
    assert len(server.heard) == 1
    assert KEY not in cli("rerun", playtest, *flags, "--api-key-env", KEY, expect=2).stderr


def test_ctrl_c_keeps_what_is_done(playtest, tmp_path):
    stuck, released, output = threading.Event(), threading.Event(), tmp_path / "rerun.json"

    def hang_at_the_second():
        if len(server.heard) == 2:
            stuck.set()
            released.wait(PATIENCE_S)
        return 200

    with scripted_model(hang_at_the_second) as server:
        command = [*INTERRUPTIBLE, "rerun", playtest, "--upstream", server.url, "-o", output]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            assert stuck.wait(PATIENCE_S)
            press_ctrl_c(process)
            said = process.stderr.read()
        released.set()
    assert (process.returncode, said.splitlines()[-1]) == (
        2,
        "error: 2 more were not rerun: it was interrupted",
    )
    comparison = cli_json("compare", playtest, output, "--json", expect=2)
    assert (comparison["counts"]["same"], comparison["regressed"]) == (1, False)
    assert comparison["inconclusive"] == ["B is a rerun that did not finish; run it again"]


@contextmanager
def replaying(journal, *flags):
    command = [
        *COMMAND,
        "replay",
        journal,
        "--listen",
        "http://127.0.0.1:0",
        "--speed",
        "0",
        *flags,
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_a_replay_stands_in_for_the_model_server(playtest):
    with replaying(playtest, "--strict") as (process, url):
        assert converse(url, ["Hello", "How much?"]) == ["Aye. Hello", "Aye. 5"]
        with httpx.Client(base_url=url, trust_env=False) as client:
            assert client.post("/api/generate", json={"model": "small"}).json()["done"]
            applied = client.post(
                "/apply-template", json={"messages": [{"role": "user", "content": "Hi"}]}
            )
            assert llama.DIALECT.read_request(applied.json(), "").input == "Hi"
            assert client.get("/v1/models").json()["data"][0]["id"] == "small"
            assert (
                client.get("/v1/models", headers={"Origin": "http://a.example"}).status_code == 403
            )
        with pytest.raises(openai.NotFoundError, match="no further recording"):
            converse(url, ["Hello"])
        assert process.wait(PATIENCE_S) == 1


def test_a_replay_can_answer_any_line_for_ever(playtest):
    with replaying(playtest, "--match", "nearest", "--loop") as (process, url):
        assert converse(url, ["Hullo!", "How much is it?", "Hello"]) == [
            "Aye. Hello",
            "Aye. 5",
            "Aye. Hello",
        ]
        with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
            messages = [{"role": "user", "content": "Bye now"}]
            stream = client.chat.completions.create(model="small", messages=messages, stream=True)
            parts = [choice.delta.content or "" for chunk in stream for choice in chunk.choices]
        assert "".join(parts) == "Aye. Bye"
        process.kill()
        assert process.stderr.read().count("was answered with turn") == 3
