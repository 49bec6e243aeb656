"""`check` and its shim, on real exports."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from tests.support import documents
from tests.support.command import cli
from tests.support.documents import as_unreal, saved, with_marker
from tests.support.journals import document, exported, write_journal
from tests.support.talk import ask, create, done, error, m, opening, session, token, turn
from tryll_protocol.agent_log.check import check_log
from tryll_protocol.redaction.redactor import Redactor

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs" / "agent-log.schema.json").read_text("utf-8"))


def evening(agent=7, word="Ahoy"):
    return [
        session(protocol_version=30),
        create(2, agent),
        turn(3, agent, "evicted"),
        turn(4, agent, word, "!"),
        ask(5, agent, "?"),
        error(5, 4001, agent, "out of \x1b[31mmemory [/bold] 😀"),
        done(5, agent, status="Error"),
        ask(6, agent, "cut"),
        "hangup",
    ]


def export(folder, steps, **limits):
    folder.mkdir(exist_ok=True)
    journal = write_journal(folder / "journal.db", steps, **limits)
    (file := folder / "log é.json").write_bytes(exported(journal))
    return file


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return export(tmp_path_factory.mktemp("check"), evening(), turns=3)


def shim(*arguments, flags=()):
    command = [sys.executable, *flags, ROOT / "tools" / "agent_log_check.py", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")


def test_the_summary(log, tmp_path):
    file = tmp_path / "redirected.json"
    gap = with_marker(json.loads(log.read_bytes()), "LogCaptureGap", reason="paused", missed=0)
    file.write_bytes(saved(gap, "utf-16"))
    said = cli("check", file).stdout
    for line in (
        "a valid tryll.agent_log v1",
        "Agents: 1\n  1:7",
        "Turns: 3 (1 success, 1 error, 1 incomplete)",
        "(server, turn 1:7:5) 4001 out of \\x1b[31mmemory [/bold] 😀",
        "(transport) 1002 ConnectionDropped",
        "Capture gaps: 1",
        "paused, messages missed: 0",
        "Evicted: turns 1, observations 3",
        "Warning: protocol mismatch in epoch 1",
    ):
        assert line in said


def test_a_console_that_lacks_emoji_is_no_error(log, tmp_path):
    (tmp_path / "log.json").write_bytes(log.read_bytes())
    result = cli("check", "log.json", cwd=tmp_path, env={"PYTHONIOENCODING": "cp1252"})
    assert "\\U0001f600" in result.stdout


def test_an_invalid_file_is_a_no_and_a_missing_one_could_not_run(log, tmp_path):
    cut, odd = tmp_path / "cut.json", tmp_path / "odd.json"
    cut.write_bytes(log.read_bytes()[:900])
    odd.write_bytes(log.read_bytes().replace(b'"dir": "in"', b'"dir": "out"', 1))
    (line,) = cli("check", cut, expect=1).stderr.splitlines()
    assert "cut.json is truncated" in line
    assert '.dir must be "in" for kind push' in cli("check", odd, expect=1).stdout
    assert "cannot read" in cli("check", tmp_path / "none.json", expect=2).stderr
    assert "two files" in cli("check", "--compare", log, expect=2).stderr


def test_compare(log, tmp_path):
    same = export(tmp_path / "same", evening(agent=12), turns=3)
    other = export(tmp_path / "other", evening(word="Avast"), turns=3)
    assert "are the same" in cli("check", "--compare", log, same).stdout
    said = cli("check", "--compare", log, other, expect=1).stdout
    assert said.splitlines()[1:] == [
        "events[7].payload.text (agent 1:7)",
        '  - "Ahoy!"',
        '  + "Avast!"',
    ]


def test_the_shim_is_the_same_command(log):
    assert "Agents: 1" in shim(log).stdout
    assert shim("--compare", log, log).returncode == 0
    assert shim(ROOT / "LICENSE").returncode == 1


def test_the_shim_says_how_to_install_what_it_lacks(log):
    result = shim(log, flags=["-S", "-E"])
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "pip install" in line) == (2, True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"coalesce": False},
        {"last": 1},
        {"agent": "1:7"},
        {"turn": "1:7:4"},
        {"epoch": 2},
        {"redactor": Redactor(all_text=True)},
    ],
    ids=lambda options: next(iter(options), "all"),
)
def test_every_export_fits_the_json_schema_and_passes_check(tmp_path, options):
    late_audio = m("TtsAudioFrame", request_id=3, agent_id=7, pcm=bytes(2))
    odd = [token(9, 8, "mid-turn"), ask(0, 0, "nobody"), m("QuestStarted", name="x"), late_audio]
    journal = write_journal(tmp_path / "j.db", [evening(), opening(), turn(3, 7), odd], text=True)
    log = document(journal, **options)
    jsonschema.validate(log, SCHEMA)
    assert check_log([saved(log)], "log").problems.first == []


def test_the_json_schema_takes_a_plugins_file_and_refuses_a_wrong_one():
    log = as_unreal(documents.document([*opening(), *turn(3, 7, "Ahoy")]))
    jsonschema.validate(log, SCHEMA)
    del log["events"][0]["dir"]
    with pytest.raises(jsonschema.ValidationError, match="'dir' is a required property"):
        jsonschema.validate(log, SCHEMA)
