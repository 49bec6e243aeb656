"""Yesterday's playtest as today's test, against real Ollama."""

import subprocess

from tests.real.clients import line, ollama_chat
from tests.support.command import COMMAND, cli, cli_json

LINES = ["Who are you?", "What is your name?"]


def play(url, character, lines=LINES, more=""):
    persona = line("system", f"You are {character}, a sailor.{more}")
    answers = []
    for said in lines:
        asked = [persona, line("user", said)]
        answers.append(ollama_chat(f"{url}/as/{character}", asked, stream=True, tokens=4).answer)
    return answers


def test_only_a_change_that_breaks_a_rule_is_a_regression(ollama_url, http_relay, tmp_path):
    playtest, editor = http_relay(ollama_url), http_relay(ollama_url)
    answers = play(playtest.listen, "Maren")
    play(playtest.listen, "Pip", LINES[:1])
    play(editor.listen, "Maren", ["Hello"], more=" You love the sea." * 10)
    (rules := tmp_path / "rules.toml").write_text("[[rule]]\nmax_prompt_tokens = 60")

    def compared(*flags, expect):
        output = tmp_path / "rerun.json"
        cli(
            "rerun",
            playtest.journal,
            "--upstream",
            ollama_url,
            "-o",
            output,
            "--rules",
            rules,
            *flags,
        )
        patient = ("--tolerance", 10_000)  # other tests share this machine
        return cli_json(
            "compare", playtest.journal, output, "--rules", rules, "--json", *patient, expect=expect
        )

    assert len(compared(expect=0)["pairs"]) == 3
    pairs = compared("--definitions-from", editor.journal, expect=1)["pairs"]
    worse = [pair for pair in pairs if pair["verdict"] == "regressed"]
    assert [pair["input"] for pair in worse] == LINES
    for pair in worse:
        assert (pair["character"], pair["difference"]["kind"]) == ("Maren", "prompt")
        assert "over the budget of 60" in pair["reasons"][0]
        assert "You love the sea" in pair["difference"]["after"]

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
            assert play(replay.stdout.readline().strip(), "Maren") == answers
        finally:
            replay.kill()
