"""What the SDKs made of real servers' answers, they make of a replay of a redacted export."""

import subprocess

import pytest

from tests.real import clients
from tests.support.command import COMMAND, cli

SHARED = [clients.openai_chat, clients.openai_completion, clients.anthropic_messages]
ASKS = {
    "ollama_url": [*SHARED, clients.openai_responses, clients.ollama_chat, clients.ollama_generate],
    "llama_url": [*SHARED, clients.llama_completion],
}


@pytest.mark.parametrize("server", ASKS)
def test_each_sdk_sees_the_same_again(server, request, http_relay, tmp_path):
    def play(url, address, *, stream):
        messages = [
            clients.line("system", "You are Maren, a sailor."),
            clients.line("user", f"I am {address}. Who are you?"),
        ]
        return [ask(url, messages, stream=stream, tokens=3) for ask in ASKS[server]]

    relay = http_relay(request.getfixturevalue(server))
    seen = play(relay.listen, "ilsa@example.org", stream=True)
    shared = tmp_path / "shared.json"
    cli("export", "--journal", relay.journal, "--redact", "-o", shared)
    assert "ilsa@" not in shared.read_text(encoding="utf-8")
    flags = ["--listen", "http://127.0.0.1:0", "--speed", "0", "--loop"]
    command = [*COMMAND, "replay", shared, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as replay:
        try:
            url = replay.stdout.readline().strip()
            for stream in (True, False):
                assert play(url, "bo@example.org", stream=stream) == seen
        finally:
            replay.kill()
