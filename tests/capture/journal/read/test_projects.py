"""Two games share the default journal, and a command reads the one that it is run in."""

import json
import os
import subprocess

import pytest

from tests.support.command import COMMAND, PATIENCE_S, cli, cli_json, eventually
from tests.support.journals import write_journal
from tests.support.talk import create, m, opening, turn
from tryll_capture.control import presence
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.write.records import Mark, Score, Tag
from tryll_capture.recordings.opening import open_source
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.settings import Settings
from tryll_protocol.analysis.filters import Filter


@pytest.fixture(autouse=True)
def journal(tmp_path, monkeypatch):
    for name in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Settings().journal_path.parent.mkdir(parents=True, exist_ok=True)
    return Settings().journal_path


def record(words, *later, project="", game=""):
    session = [m("CreateSessionRequest", request_id=1, game_name=game), *create(2, 7)]
    steps = [session if game else opening(), turn(3, 7, words), Mark(f"{words}?"), "hangup"]
    write_journal(Settings().journal_path, [steps, *later], project=project)


def answers(project, **filters):
    with open_source(None, Settings(project_name=project)) as source:
        return [summary.answer for summary in TurnReader(source).summaries(Filter(**filters))]


def test_an_export_has_nothing_of_another_project():
    record("Ferry one", project="Ferry")
    record("Secret", Mark("Secret, afterwards"), project="Secret", game="Secret")
    record("Ferry two", Mark("Secret's turn", "2:7:3"), Mark("Ferry, afterwards"), project="Ferry")
    record("Secret again", Score("1:7:3", 1, "Ferry's score"), project="Secret", game="Secret")
    record("Ferry three", Mark("Secret's turn", "4:7:3"), Mark("Ferry, last"), project="Ferry")
    with open_source(None, Settings(project_name="Ferry")) as source:
        text = b"".join(ExportJob(source).render()).decode()
        assert source.project.turns_left_out() == {"Secret": 2}
        marks = [mark.payload.get("text") or mark.payload["note"] for mark in source.markers()]
    assert marks == ["Ferry one?", "Ferry two?", "Ferry's score", "Ferry three?", "Ferry, last"]
    assert "Secret" not in text
    assert all(mark in text for mark in marks)
    log = json.loads(text)
    assert [row["turn"] for row in log["turns"]] == ["1:7:3", "3:7:3", "5:7:3"]
    assert [row["epoch"] for row in log["agents"]] == [1, 3, 5]


def test_the_newest_turn_and_a_bare_agent_id_are_the_projects_own():
    record("Ahoy", project="Ferry")
    record("Hush", project="Secret")
    assert answers("ferry", last=1) == answers("Ferry", agent="7") == ["Ahoy"]
    assert answers("") == ["Ahoy", "Hush"]
    assert answers("New") == []


def test_what_was_recorded_in_no_project_goes_by_its_games_name():
    record("Ahoy", game="ferry-client")
    record("Hush", game="Secret")
    assert answers("Ferry") == ["Ahoy", "Hush"]
    assert answers("Secret") == ["Hush"]
    record("Avast", project="Ferry", game="ferry-client")
    assert answers("Ferry") == ["Ahoy", "Avast"]


def test_a_command_says_what_it_left_out_and_that_way_gives_all(tmp_path, journal):
    record("Ahoy", project="Ferry")
    record("Hush", project="Secret")
    (tmp_path / "game/scenes").mkdir(parents=True)
    (tmp_path / "game/project.godot").write_text('[application]\r\nconfig/name="Ferry"\r\n')
    own = cli("turns", cwd=tmp_path / "game/scenes")
    assert ("Ahoy" in own.stdout, "Hush" in own.stdout) == (True, False)
    assert "leaves out 1 turn of Secret" in own.stderr
    assert f'--journal "{journal}"' in own.stderr
    whole = cli("export", "-o", "-", "--journal", journal, cwd=tmp_path / "game").stdout
    assert ("Ahoy" in whole, "Hush" in whole) == (True, True)
    latest = cli("export", "-o", "-").stdout
    assert ("Ahoy" in latest, "Hush" in latest) == (False, True)


@pytest.mark.parametrize(("project", "kept"), [("Secret", {"scene": "Finale"}), ("Ferry", {})])
def test_tags_do_not_pass_to_another_project(journal, project, kept):
    record("Hush", Tag({"scene": "Finale"}), project="Secret")
    ports = ("--listen", "tcp://127.0.0.1:0", "--control", "127.0.0.1:0")
    environment = os.environ | {"TRYLL_CAPTURE_PROJECT_NAME": project}
    with subprocess.Popen([*COMMAND, "run", *ports, "--tag", "build=1"], env=environment) as daemon:
        try:
            eventually(lambda: presence.read(journal))
            cli("stop")
            daemon.wait(PATIENCE_S)
        finally:
            daemon.kill()
    assert cli_json("status", "--json")["tags"] == kept | {"build": "1"}
