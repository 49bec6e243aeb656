"""`turns`, `show`, `tail`, `stats`, `verify` and `score`, as a user runs them."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import scenes
from tests.support.command import COMMAND, cli, cli_json
from tests.support.journals import exported, write_journal
from tests.support.rig import Rig
from tests.support.scenes import chat, sale, shop, waiting
from tests.support.talk import ask, done, token
from tryll_capture.journal.write import records

EXAMPLE = Path(__file__).parents[3] / "config" / "rules.toml"
HOSTILE = "[bold]\x1b[2J<a>&\uffff \U0001f99c\nAnswer: forged"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terminal")
    journal = write_journal(folder / "j.db", [scenes.everything(), records.Label("7", "Barnaby")])
    (file := folder / "a lög.json").write_bytes(exported(journal, coalesce=False))
    return file


@pytest.fixture
def rules(tmp_path):
    def write(body, encoding="utf-8"):
        (path := tmp_path / "rules.toml").write_text(f"[[rule]]\nname = 'r'\n{body}\n", encoding)
        return path

    return write


@pytest.mark.parametrize(
    ("flags", "requests"),
    [
        (["--search", "FIVE GOLD"], [3]),
        (["--search", "hemp"], []),
        (["--search", "hemp", "--prompts"], [3]),
        (["--status", "error", "--last", "1"], [50]),
        (["--tool", "price", "--finding", "stuck"], [10, 30, 70]),
        (["--node", "fold", "--agent", "Barnaby"], [40]),
    ],
)
def test_turns_are_filtered_and_searched_across_tokens(log, flags, requests):
    listed = cli_json("turns", log, "--json", *flags)
    assert [turn["id"] for turn in listed] == [f"1:7:{request}" for request in requests]


def test_a_search_crosses_line_breaks(tmp_path):
    journal = write_journal(tmp_path / "j.db", [shop(), chat(3, "Where?", "The dragon\n statue.")])
    assert cli_json("turns", "--search", "dragon statue", "--json", "--journal", journal)


def test_show_tells_the_turn_in_order(log):
    text = cli("show", "1:7:3", log).stdout
    told = [
        "Input: How",
        "gold = 10",
        "hit rope at 0.250",
        "system: You are",
        "call: price",
        "result: 5 gold",
        "Answer: Five gold.",
    ]
    places = [text.index(words) for words in told]
    assert places == sorted(places)


def test_show_as_json_has_the_findings_and_the_readback(log):
    shown = cli_json("show", "1:7:70", log, "--json")
    assert shown["findings"][0]["text"] == "the turn is waiting on a result for price"
    assert shown["readback"][-1]["entry"] == "tool_call"


def test_a_diff_needs_two_prompts(log):
    assert "- user: Hm?\n+       Bye\n" in cli("show", "1:7:60", log, "--diff", "1:7:50").stdout
    refusal = cli("show", "1:7:60", log, "--diff", "1:7:10", expect=2).stderr
    assert "no prompt is recorded for 1:7:10" in refusal


def test_stats_point_out_trouble(log):
    result = cli("stats", log)
    assert result.stdout.splitlines()[1].split()[:4] == ["Barnaby", "9", "2", "44.4%"]
    assert "Refused as busy: 1 of 9 turns\n  1:7:41" in result.stdout
    assert "3 turns had no diagnostics" in result.stderr


def test_a_folder_is_grouped_listed_and_shown_by_the_printed_id(tmp_path):
    for build, answers in (("41", ["Aye"]), ("42", ["Nay", "Never"])):
        lines = [chat(3 + n, f"Build {build}?", answer) for n, answer in enumerate(answers)]
        write_journal(tmp_path / f"{build}.db", [shop(), records.Tag({"build": build}), lines])
    (tmp_path / "notes.txt").write_text("Tuesday", "utf-8")
    result = cli("stats", tmp_path, "--by", "tag:build", "--json")
    groups = json.loads(result.stdout)["groups"]
    assert [(group["key"], group["turns"]) for group in groups] == [("41", 1), ("42", 2)]
    assert "notes.txt" in result.stderr
    (row,) = cli_json("turns", tmp_path / "*.db", "--where", "answer=nay", "--json")
    assert (row["tags"], Path(row["recording"])) == ({"build": "42"}, tmp_path / "42.db")
    shown = cli_json("show", row["id"], "--json")
    assert (shown["id"], shown["answer"]) == (row["id"], "Nay")


def test_an_answer_that_a_pause_cut_shows_its_hole(tmp_path):
    missed = [records.Pause(), token(3, 7, "not "), records.Resume()]
    steps = [shop(), ask(3, 7, "Well?"), token(3, 7, "I am "), missed, token(3, 7, "guilty")]
    journal = write_journal(tmp_path / "j.db", [steps, done(3, 7)])
    for command in (["turns"], ["show", "1:7:3"]):
        text = cli(*command, journal).stdout
        assert "I am  [... not recorded ...] guilty" in text
        assert "I am guilty" not in text


def test_recorded_text_stays_text_on_any_console(tmp_path, rules):
    steps = [shop(), chat(3, HOSTILE, HOSTILE), records.Label("7", HOSTILE)]
    journal, xml = write_journal(tmp_path / "j.db", steps), tmp_path / "junit.xml"
    env = {"PYTHONIOENCODING": "cp1252", "FORCE_COLOR": "1"}
    for command in (
        ["turns"],
        ["show", "1:7:3"],
        ["stats"],
        ["verify", rules("status='error'"), "--junit", xml],
    ):
        text = cli(*command, "--journal", journal, env=env, expect=None).stdout
        assert r"[bold]\x1b[2J" in text
        assert "\nAnswer: forged" not in text
    assert "<a>&" in ElementTree.parse(xml).find(".//testcase").get("name")


def test_tail_of_a_file_ends(log):
    lines = cli("tail", log, "--last", "2", "--json").stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["1:7:60", "1:7:70"]


def test_tail_follows_a_live_game_and_reports_a_stuck_turn(tmp_path):
    with Rig(tmp_path) as rig:
        rig.start().play(shop(), chat(3, "Hi", "Ho"))
        command = [*COMMAND, "tail", "--json", "--journal", os.fspath(rig.journal)]
        tail = rig.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        rig.callback(tail.kill)

        def news():
            return json.loads(tail.stdout.readline())

        assert news()["answer"] == "Ho"
        rig.play(sale(4)).command("mark", text="here")
        assert (news()["answer"], news()["payload"]) == ("Five gold.", {"text": "here"})
        rig.command("clear")
        rig.play(waiting(6))
        assert news()["findings"][0]["kind"] == "stuck"
        rig.hang_up()
        assert news()["status"] == "disconnected"
        rig.cli("score", "1:7:6", "0.25", "--note", "Hung.")
        assert "Score: 0.25 Hung." in rig.cli("show", "1:7:6").stdout


def test_a_score_is_a_marker_and_the_newest_counts(tmp_path):
    journal = write_journal(tmp_path / "j.db", [shop(), sale(), records.Score("1:7:3", 1)])
    cli("score", "1:7:3", "-1", "--journal", journal)
    assert json.loads(exported(journal, format="execution-trace"))["feedback"]["score"] == -1
    assert "no turn '1:7:9'" in cli("score", "1:7:9", "1", "--journal", journal, expect=2).stderr
    assert "is no score" in cli("score", "1:7:3", "nan", "--journal", journal, expect=2).stderr


def test_verify_prints_the_failing_turns_and_writes_junit(log, tmp_path):
    result = cli("verify", EXAMPLE, log, "--junit", tmp_path / "junit.xml", expect=1)
    failing = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert failing == ["1:7:30", "1:7:41", "1:7:50", "1:7:70"]
    assert result.stdout.endswith("9 turns checked, 4 failed.\n")
    assert 'max_prompt_tokens of "answers are quick and short" could not' in result.stderr
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("36", "4")
    assert (len(suite), len(suite.findall("testcase/failure"))) == (36, 4)


def test_verify_passes_with_rules_saved_by_notepad(log, rules):
    cli("verify", rules("agent = 'Barnaby'\nmust_not_contain = 'épée'", "utf-16"), log)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("agent = 'Maren'\nno_gaps = true", "no turn matches"),
        ("no_gaps = true\n[[rule]]\nagent = 8\nno_gaps = true", '"rule 2" applies to no turn'),
        ("no_gap = true", "did you mean no_gaps?"),
    ],
)
def test_a_run_that_proves_nothing_is_broken(log, rules, tmp_path, body, complaint):
    result = cli("verify", rules(body), log, "--junit", tmp_path / "junit.xml", expect=2)
    assert complaint in result.stderr
    assert complaint in ElementTree.parse(tmp_path / "junit.xml").find(".//error").text


def test_one_turn_can_be_verified_by_a_file_that_has_rules_for_other_agents(log, rules, tmp_path):
    both = rules("no_gaps = true\n[[rule]]\nagent = 8\nno_gaps = true")
    junit = tmp_path / "new folder" / "junit.xml"
    result = cli("verify", both, log, "--turn", "1:7:3", "--junit", junit)
    assert 'warning: the rule "rule 2" applies to no turn' in result.stderr
    assert ElementTree.parse(junit).getroot().get("tests") == "1"


@pytest.mark.parametrize("then", [[], [records.Resume()]])
def test_a_gap_that_took_a_whole_turn_fails_no_gaps(tmp_path, rules, then):
    steps = [shop(), chat(3, "a", "b"), records.Pause(), chat(4, "c", "d"), then]
    journal = write_journal(tmp_path / "j.db", steps)
    result = cli("verify", rules("no_gaps = true"), "--journal", journal, expect=1)
    assert "1 turn checked, 0 failed, and the recording has 1 gap." in result.stdout


def test_junit_never_replaces_an_input(log):
    assert "is an input" in cli("verify", EXAMPLE, log, "--junit", log, expect=2).stderr
