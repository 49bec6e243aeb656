"""`turns`, `show`, `stats`, `report` and `doctor` on a model server's turns."""

import json
import re

import pytest

from tests.support.command import cli, cli_json
from tests.support.journals import opened
from tests.support.model_talk import Play, completion, lines
from tryll_capture.doctor.model_servers import check_prompts
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.settings import load_settings
from tryll_protocol.errors import FormatError


@pytest.fixture
def journal(tmp_path):
    """Two turns of a priced model, and one that Ollama gave no count for."""
    play, named = Play(), {"X-Tryll-Character": "Odile"}
    for question, tokens in (("A room?", 1000), ("A boat?", 3000)):
        play.exchange(lines(question), completion("Aye.", prompt=tokens, output=0), headers=named)
    uncounted = completion("No.") | {"system_fingerprint": "fp_ollama"}
    play.exchange(lines("A horse?"), uncounted, headers=named)
    (tmp_path / "tryll.toml").write_text('[prices]\n"sm*" = { input = 100, output = 200 }\n')
    return play.journal(tmp_path)


def test_the_users_prices_reach_what_is_already_recorded(journal):
    rows = cli_json("turns", journal, "--sort", "cost", "--json", cwd=journal.parent)
    assert [row["cost_usd"] for row in rows] == [0.3, 0.1, None]
    stats = cli("stats", journal, cwd=journal.parent)
    assert ["Odile", "$0.40+", "$0.13+", "-", "1"] in map(str.split, stats.stdout.splitlines())
    assert "is a floor" in stats.stderr
    cli("report", journal, cwd=journal.parent)
    assert "$0.40+" in (journal.parent / "report.html").read_text("utf-8")


def test_show_and_doctor_say_when_a_cut_cannot_be_told(journal):
    with opened(journal) as source:
        reader = TurnReader(source)
        *_, last = reader.summaries()
        (diagnosis,) = check_prompts(reader)
    assert "include_usage" in diagnosis.cure
    shown = cli("show", last.id, journal, "--raw")
    assert json.loads(shown.stdout)[0]["request"]["messages"] == lines("A horse?")
    assert "cannot be told whether it cut the prompt" in cli("show", last.id, journal).stderr


@pytest.mark.parametrize("price", ["0.5", "{ input = 1 }", "{ input = -1, output = nan }"])
def test_a_bad_price_is_refused_with_an_example(tmp_path, price):
    (tmp_path / "tryll.toml").write_text(f"[prices]\nsmall = {price}\n")
    with pytest.raises(FormatError, match=r"prices: .* = \{ input = 0.5"):
        load_settings(tmp_path / "tryll.toml")


def test_a_side_call_is_on_its_turns_timeline_and_in_no_characters_counts(tmp_path):
    vector = {"data": [{"embedding": [0.1, 0.2]}], "usage": {"prompt_tokens": 3}}
    play = Play().exchange({"model": "tiny", "input": "A room?"}, vector, "/v1/embeddings")
    journal = play.exchange(lines("A room?"), "Aye.").journal(tmp_path)
    lookup, line = cli_json("turns", journal, "--json")
    shown = cli("show", line["id"], journal).stdout
    assert re.search(rf"embedding +\|#+ +\| at 0 ms for 10 ms  {lookup['id']}\n", shown)
    stats = cli_json("stats", journal, "--json")
    assert [(row["key"], row["turns"]) for row in stats["groups"]] == [(line["character"], 1)]
    assert [(row["key"], row["turns"]) for row in stats["side_calls"]] == [("embedding", 1)]
    cli("report", journal, cwd=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "turns by 1 character" in page
    assert "--kind embedding" in page
