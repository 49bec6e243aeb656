"""Yesterday's playtest as today's test, against real Ollama."""

import subprocess

import anthropic
import ollama
import openai

from tests.real.clients import line, ollama_chat
from tests.real.servers import MODEL_NAME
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


def test_an_edit_is_tried_on_what_the_makers_clients_sent(ollama_url, http_relay, tmp_path):
    relay, persona = http_relay(ollama_url), "You are Wenna, a kind innkeeper."
    url, asked = f"{relay.listen}/as/Wenna", [line("user", "Who are you?")]
    usual = {"model": MODEL_NAME, "max_tokens": 6}
    with anthropic.Anthropic(base_url=url, api_key="none") as client:
        list(client.messages.create(system=persona, messages=asked, stream=True, **usual))
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none") as client:
        client.completions.create(prompt=f"{persona}\nGuest: Hello\nWenna:", **usual)
    client = ollama.Client(url)
    brief = {"model": MODEL_NAME, "system": persona, "options": {"num_predict": 6}}
    first = client.generate(prompt="I am Ilsa.", **brief)
    client.generate(prompt="Who am I?", context=first.context, **brief)

    output, edit = tmp_path / "rerun.json", ("--replace", "kind innkeeper", "rude pirate")
    flags = ("--upstream", ollama_url, "-o", output, "--samples", 1)
    assert "changed 4 of 4 requests" in cli("rerun", relay.journal, *edit, *flags).stderr
    pairs = cli_json("compare", relay.journal, output, "--json", "--tolerance", 10_000)["pairs"]
    assert [pair["after"]["status"] for pair in pairs] == ["success"] * 4
    assert all("rude pirate" in pair["difference"]["after"] for pair in pairs)
