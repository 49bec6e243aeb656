import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

import psutil
import pytest

from tests.support.command import COMMAND, PATIENCE_S, cli, eventually, have_ended
from tests.support.plugins import unity_project
from tryll_capture.journal.format.locks import daemon_runs

TEMP = "TEMP" if sys.platform == "win32" else "TMPDIR"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")


@contextmanager
def running(folder, *arguments, **environment):
    """The demo, with its scratch files in `folder`/scratch."""
    (scratch := folder / "scratch é").mkdir()
    with subprocess.Popen(
        [*COMMAND, "demo", *arguments],
        cwd=folder,
        env=os.environ | {TEMP: str(scratch)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            yield process, scratch
        finally:
            process.kill()


def journal_in(scratch):
    ready = eventually(
        lambda: [path for path in scratch.glob("*/*.daemon") if b"token" in path.read_bytes()]
    )
    return ready[0].with_name("journal.db")


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with running(folder) as (process, scratch):
        summary, remarks = process.communicate(timeout=3 * PATIENCE_S)
    assert process.returncode == 0, remarks
    assert list(scratch.iterdir()) == []
    (file,) = folder.glob("TryllAgentLog_Saltmere_simulated_*.json")
    return file, summary, remarks


def test_it_exports_the_story_and_summarises_it(first):
    file, summary, remarks = first
    log = json.loads(file.read_bytes())
    assert "Turns: 16 (13 success, 2 error, 1 cancelled)" in summary
    assert "Captain Ilse" in summary
    assert "simulated" in remarks
    assert "simulated" in log["server"]["version"]
    types = {event["type"] for event in log["events"]}
    assert types >= {"DownloadProgress", "ResumeAgentRequest", "TtsAudioFrame", "TtsVisemeFrame"}


def test_the_turn_that_it_points_to_explains_the_statue(first):
    file, _, remarks = first
    turn = remarks.partition("tryll-capture show ")[2].split()[0]
    shown = cli("show", turn, file).stdout
    assert "dragon statue" in shown
    assert "not_found" in shown


def test_it_is_the_same_whatever_the_users_settings_and_project(first, tmp_path):
    settings = {"CONFIG": "missing.toml", "MAX_TURNS": "1", "JOURNAL": "mine.db", "REDACT": "1"}
    environment = {f"TRYLL_CAPTURE_{name}": value for name, value in settings.items()}
    with running(unity_project(tmp_path), "-o", "again.json", **environment) as (process, _):
        remarks = process.communicate(timeout=3 * PATIENCE_S)[1]
    assert process.returncode == 0, remarks
    cli("check", "--compare", first[0], tmp_path / "again.json")
    assert not (tmp_path / "mine.db").exists()


def test_the_week_goes_into_a_folder_of_its_own(tmp_path):
    assert "stats playtests --by tag:build" in cli("demo", "--week", cwd=tmp_path).stderr
    assert len(list((tmp_path / "playtests").iterdir())) > 1
    assert "choose one" in cli("demo", "--week", "--live", expect=2).stderr


def test_a_missing_folder_is_reported_before_the_play(tmp_path):
    with running(tmp_path, "-o", "nowhere/demo.json") as (process, _):
        remarks = process.communicate(timeout=3 * PATIENCE_S)[1]
    assert process.returncode == 2
    assert len(remarks.splitlines()) == 1


@posix_only
def test_ctrl_c_leaves_nothing_behind(tmp_path):
    with running(tmp_path) as (process, scratch):
        journal_in(scratch)
        children = descendants(process)
        process.send_signal(signal.SIGINT)
        remarks = process.communicate(timeout=3 * PATIENCE_S)[1]
    assert (process.returncode, "Traceback" in remarks) == (130, False)
    assert have_ended(children)
    assert list(tmp_path.rglob("*")) == [scratch]


def test_the_daemon_ends_even_if_the_demo_is_killed(tmp_path):
    with running(tmp_path) as (process, scratch):
        journal = journal_in(scratch)
        process.kill()
    eventually(lambda: not daemon_runs(journal))


@posix_only
def test_live_plays_on_with_a_viewer_until_ctrl_c(tmp_path):
    with running(tmp_path, "--live", "--no-browser", "-o", "live.json") as (process, scratch):
        url = process.stdout.readline().strip()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
            assert b"<html" in page.read()
        eventually(lambda: "Maren" in cli("turns", "--journal", journal_in(scratch)).stdout)
        children = descendants(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == 0
    assert json.loads((tmp_path / "live.json").read_bytes())["turns"]
    assert have_ended(children)
    assert list(scratch.iterdir()) == []
