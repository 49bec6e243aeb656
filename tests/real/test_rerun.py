"""Yesterday's playtest as today's test, against real Ollama."""

import subprocess

from tests.real.clients import line, ollama_chat
from tests.support.command import COMMAND, cli, cli_json

LINES = ["Who are you?", "What is your name?"]


def play(url, character, name, lines=LINES):
    messages = [line("system", f"Your name is {name}. Always answer: My name is {name}.")]
    messages += [line("user", "Say your name."), line("assistant", f"My name is {name}.")]
    answers = []
    for said in lines:
        asked = [*messages, line("user", said)]
        answers.append(ollama_chat(f"{url}/as/{character}", asked, stream=True, tokens=12).answer)
    return answers


def test_only_a_change_that_breaks_a_rule_is_a_regression(ollama_url, http_relay, tmp_path):
    playtest, editor = http_relay(ollama_url), http_relay(ollama_url)
    answers = play(playtest.listen, "Maren", "Maren")
    play(playtest.listen, "Pip", "Pip", LINES[:1])
    play(editor.listen, "Maren", "Bob", ["Hello"])
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\nmust_not_contain = "Bob"')

    def compared(*flags, expect):
        output = tmp_path / "rerun.json"
        cli("rerun", playtest.journal, "--upstream", ollama_url, "-o", output, *flags)
        return cli_json(
            "compare", playtest.journal, output, "--rules", rules, "--json", expect=expect
        )

    assert len(compared(expect=0)["pairs"]) == 3
    pairs = compared("--definitions-from", editor.journal, expect=1)["pairs"]
    worse = [pair for pair in pairs if pair["verdict"] == "regressed"]
    assert worse, pairs
    for pair in worse:
        assert (pair["character"], pair["difference"]["kind"]) == ("Maren", "prompt")
        assert pair["input"] in LINES
        assert "Bob" in pair["difference"]["after"]

    command = [
        *COMMAND,
        "replay",
        playtest.journal,
        "--listen",
        "http://127.0.0.1:0",
        "--speed",
        "0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as replay:
        try:
            assert play(replay.stdout.readline().strip(), "Maren", "Maren") == answers
        finally:
            replay.kill()
