"""The demo's turns, sent to a real Arize Phoenix and read back through its API.

Its name keeps it out of the usual run. Ask for it: `uv run pytest tests/e2e/phoenix.py`.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
import pytest

from tests.support.command import cli, eventually
from tests.support.journals import opened
from tryll_capture.demo.story import GAME
from tryll_capture.recordings.reader import TurnReader

pytestmark = pytest.mark.timeout(900)

# Left to itself, Phoenix takes an SDK too new for it and an instrumentation too old to import.
PACKAGES = [
    "arize-phoenix==20.26.1",
    "opentelemetry-sdk<1.46",
    "opentelemetry-instrumentation>=0.50b0",
]

# Phoenix opens its gRPC port on every interface, whatever PHOENIX_HOST says, and has no switch.
SERVE = """
from phoenix.server.grpc_server import GrpcServer
from phoenix.server.main import main

async def stay_shut(self): ...

GrpcServer.__aenter__ = stay_shut
main()
"""


@pytest.fixture
def phoenix_python(tmp_path):
    if given := os.environ.get("PHOENIX_PYTHON"):
        return Path(given)
    home = tmp_path / "venv"
    python = home / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    for command in (
        ["venv", "--no-python-downloads", "--python", "3.12", home],
        ["pip", "install", "--python", python, *PACKAGES],
    ):
        subprocess.run(["uv", "--quiet", *command], check=True, cwd=tmp_path)
    return python


@pytest.fixture
def phoenix(phoenix_python, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PHOENIX_", "OTEL_"))}
    environment = inherited | {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_WORKING_DIR": str(tmp_path / "phoenix"),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ENABLE_MCP_SERVER": "false",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    }
    log = tmp_path / "phoenix.log"
    with log.open("wb") as output:
        command = [phoenix_python, "-c", SERVE, "serve"]
        server = psutil.Popen(command, env=environment, cwd=tmp_path, stdout=output, stderr=output)

    def is_up():
        assert server.poll() is None, log.read_text("utf-8", "replace")
        with suppress(httpx.TransportError):
            return api.get("/healthz").is_success

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as api:
            eventually(is_up, 600)
            family = [server, *server.children(recursive=True)]
            sockets = [each for process in family for each in process.net_connections()]
            assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
            yield api
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.kill()
        server.wait()


def spans_in(api, project):
    answer = api.get(f"/v1/projects/{quote(project)}/spans", params={"limit": 1000})
    return answer.json()["data"] if answer.is_success else []


def test_phoenix_returns_the_demos_turns(phoenix, tmp_path):
    demo, url = tmp_path / "demo.json", phoenix.base_url.join("/v1/traces")
    cli("demo", "-o", demo)
    report = cli("export", demo, "--otlp", url).stderr
    cli("export", demo, "--otlp", url, env={"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"})
    # Phoenix stores in order, so once this other game's turn is in, the resend has been too.
    other = tmp_path / "other.json"
    cli("demo", "-o", other)
    last = {"OTEL_RESOURCE_ATTRIBUTES": "openinference.project.name=last"}
    cli("export", other, "--last", 1, "--otlp", url, env=last)
    eventually(lambda: spans_in(phoenix, "last"), 120)

    spans = spans_in(phoenix, GAME)
    with opened(demo) as source:
        turns = list(TurnReader(source).turns())
    assert f"Sent {len(turns)} turns as {len(spans)} spans" in report
    assert {span["span_kind"] for span in spans} == {"AGENT", "CHAIN", "LLM", "RETRIEVER", "TOOL"}
    for turn in turns:
        check(turn, [span for span in spans if span["attributes"]["tryll.turn.id"] == turn.id])
    sessions = phoenix.get(f"/v1/projects/{quote(GAME)}/sessions").json()["data"]
    assert [len(session["traces"]) for session in sessions] == [len(turns)]


def check(turn, spans):
    def of_kind(kind):
        found = [span for span in spans if span["span_kind"] == kind]
        return [span["attributes"] for span in sorted(found, key=lambda span: span["start_time"])]

    assert len({span["context"]["trace_id"] for span in spans}) == 1
    (root,), chats = of_kind("AGENT"), of_kind("LLM")
    assert (root["input.value"], root.get("output.value", "")) == (turn.input, turn.answer)
    assert root["host.name"] == socket.gethostname()
    assert list(map(prompt_of, chats)) == [
        [(message.role, message.content) for message in node.prompt]
        for node in turn.nodes
        if node.converses
    ]
    for name, total in (("prompt", turn.prompt_tokens), ("completion", turn.output_tokens)):
        assert sum(chat.get(f"llm.token_count.{name}", 0) for chat in chats) == (total or 0)
    assert [
        (tool["tool.name"], json.loads(tool["input.value"]), tool["output.value"])
        for tool in of_kind("TOOL")
    ] == [(call.name, call.arguments, call.result) for call in turn.tool_calls]


def prompt_of(chat):
    prompt = []
    while (key := f"llm.input_messages.{len(prompt)}.message") + ".role" in chat:
        prompt.append((chat[f"{key}.role"], chat.get(f"{key}.content", "")))
    return prompt
