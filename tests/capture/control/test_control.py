"""The commands and the control API, and what they keep private."""

import json
import os
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command import PATIENCE_S, cli, cli_json, eventually
from tests.support.journals import write_journal
from tests.support.talk import ask, opening, token, turn

posix_only = pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX")


def texts(log):
    return [
        event["payload"].get("text") or event["payload"].get("reason")
        for event in log["events"][6:]
    ]


def on_disk(folder):
    return b"".join(
        f.read_bytes()
        for f in folder.rglob("*")
        if f.is_file() and not f.name.endswith((".lock", "-shm"))
    )


def test_each_command_applies_to_exactly_what_was_forwarded_before_it(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"), token(3, 7, "a"), "pause", token(3, 7, "hidden"))
    assert cli_json("status", "--json", "--journal", daemon.journal)["state"] == "paused"
    daemon.play("resume", token(3, 7, "b"), "mark 'odd 🐉'", "label 7 Mara")
    log = daemon.export()
    assert texts(log) == ["?", "a", "paused", "b", "odd 🐉"]
    assert log["agents"][0]["label"] == "Mara"
    assert "paused" in daemon.cli("pause").stderr
    assert "no agent '8'" in daemon.cli("label", 8, "Nobody", expect=2).stderr
    daemon.cli("stop")
    assert daemon.process.wait(10) == 0
    assert not cli_json("status", "--json", "--journal", daemon.journal)["running"]


@pytest.mark.parametrize(("command", "state"), [("clear", "capturing"), ("discard", "discarded")])
def test_erased_text_is_in_no_file(rig, command, state):
    daemon = rig().play(opening(), *(turn(n, 7, "Swordfish " * 500) for n in range(3, 20)))
    daemon.command("label", agent="7", text="Swordfish")
    (daemon.folder / "journal.db.corrupt-1").write_text("Swordfish")
    assert b"Swordfish" in on_disk(daemon.folder)
    assert daemon.command(command)["state"] == state
    assert b"Swordfish" not in on_disk(daemon.folder)
    assert b"Harbour" not in on_disk(daemon.folder)


def test_an_erasure_says_so_when_another_program_holds_the_text_and_finishes_later(rig):
    daemon = rig().play(opening(), turn(3, 7, "Swordfish"))
    daemon.command("flush")
    with closing(sqlite3.connect(daemon.journal)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM events").fetchall()
        assert "another program" in daemon.cli("clear", "--yes", expect=2).stderr
    eventually(lambda: not daemon.status()["warnings"])
    assert b"Swordfish" not in on_disk(daemon.folder)


def test_the_erasers_ask_and_work_with_no_daemon(tmp_path):
    journal = write_journal(tmp_path / "journal.db", [opening(), turn(3, 7, "Swordfish")])
    assert "--yes" in cli("discard", "--journal", journal, expect=2).stderr
    cli("clear", "--journal", journal, stdin="n\n", expect=1)
    assert b"Swordfish" in on_disk(tmp_path)
    cli("discard", "--journal", journal, stdin="y\n")
    assert b"Swordfish" not in on_disk(tmp_path)
    assert "discarded" in cli("status", "--journal", journal).stdout


def test_clear_erases_the_log_of_a_journal_that_was_deleted(tmp_path):
    (tmp_path / "journal.db-wal").write_text("Swordfish")
    cli("clear", "--yes", "--journal", tmp_path / "journal.db")
    assert b"Swordfish" not in on_disk(tmp_path)


def test_a_command_for_the_wrong_journal_says_that_no_daemon_heard_it(tmp_path):
    remarks = cli("clear", "--yes", "--journal", tmp_path / "typo" / "journal.db").stderr
    assert ("no daemon and no journal" in remarks, "Erased" in remarks) == (True, False)
    assert not list(tmp_path.iterdir())


def test_tags_come_from_the_flag_the_command_and_the_api_and_outlive_the_daemon(rig):
    daemon = rig("tcp", "--tag", "build=1.2", "--tag", "tester=Zoë").play(opening(), turn(3, 7))
    daemon.play("tag tester= 'quest=a=b, c'")
    now = {"build": "1.2", "quest": "a=b, c", "scene": "Harbour"}
    assert daemon.command("tag", tags={"scene": "Harbour"})["tags"] == now
    assert "KEY=VALUE" in daemon.cli("tag", "build", expect=2).stderr
    for tags in ({"": "x"}, {"a": 1}, {"a": "x" * 2000}, {str(n): "x" for n in range(65)}):
        assert daemon.request("POST", "/v1/tag", json.dumps({"tags": tags}))[0] == 400
    daemon.play(turn(4, 7)).stop()
    rows = json.loads(daemon.cli("turns", "--json").stdout)
    assert [row["tags"] for row in rows] == [{"build": "1.2", "tester": "Zoë"}, now]
    assert "scene=Harbour" in daemon.cli("status").stdout


def test_stop_when_idle_records_no_more_and_forwards_until_the_game_hangs_up(rig):
    daemon = rig().play(opening(), ask(3, 7, "before"))
    assert "when the game hangs up" in daemon.cli("stop", "--when-idle").stderr
    daemon.play(token(3, 7, "after"))
    assert (daemon.status()["stopping"], daemon.status()["connections"]) == (True, 1)
    assert daemon.request("POST", "/v1/resume")[0] == 400
    daemon.game.close()
    daemon.server.close()
    assert daemon.process.wait(PATIENCE_S) == 0
    assert list(filter(None, texts(daemon.export()))) == ["before", "the capture was stopped"]


def test_a_new_upstream_takes_new_connections_and_leaves_open_ones(rig):
    daemon = rig().play(opening())
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.settimeout(PATIENCE_S)
        url = f"tcp://127.0.0.1:{other.getsockname()[1]}"
        assert daemon.command("upstream", url=url)["upstream"] == url
        daemon.dial()
        other.accept()[0].close()
    daemon.play(turn(3, 7, "still on the first"))
    for url in (daemon.listen, "http://127.0.0.1:1", "nonsense"):
        assert daemon.request("POST", "/v1/upstream", json.dumps({"url": url}))[0] == 400


def test_status_counts_what_is_no_turn_and_what_is_not_understood(rig):
    daemon = rig("http")
    daemon.exchange("/api/show", "{}", "{}")
    daemon.exchange("/api/chat", "not JSON", "{}")
    status = daemon.command("flush")
    assert (status["other_requests"], status["undecoded"]) == ({"POST /api/show": 1}, 1)
    shown = daemon.cli("status").stdout
    assert ("1 request: POST /api/show" in shown, "not understood" in shown) == (True, True)


def test_the_api_exports_what_the_command_does(rig):
    daemon = rig().play(opening(), turn(3, 7, "a", "b"), turn(4, 7, "c", "d"))
    code, body = daemon.request("GET", "/v1/export?last=1&coalesce=false")
    assert code == 200
    assert json.loads(body)["events"] == daemon.export("--last", 1, "--no-coalesce")["events"]
    for query, problem in [("turn=9", "no turn"), ("lst=1", "'last'"), ("format=x", "no format")]:
        code, body = daemon.request("GET", f"/v1/export?{query}")
        assert (code, problem in json.loads(body)["error"]) == (400, True)


def test_the_api_needs_the_token_and_refuses_other_sites(rig):
    daemon = rig()
    port = daemon.presence.control.rpartition(":")[2]
    for headers, expected in [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer guess"}, 401),
        ({"Host": f"example.invalid:{port}"}, 403),
        ({"Origin": "https://example.invalid"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        assert daemon.request("POST", "/v1/pause", headers=headers)[0] == expected
    assert daemon.request("GET", "/v1/pause")[0] == 405
    for body in ("{", '{"text": 5}', "[]", json.dumps({"text": "x" * 20_000})):
        assert daemon.request("POST", "/v1/mark", body)[0] == 400
    many_values = '{"text": "a", "more": [' + "[]," * 80_000 + "[]]}"
    assert daemon.request("POST", "/v1/mark", many_values)[0] == 400
    assert (daemon.status()["state"], daemon.status()["events"]) == ("idle", 0)
    assert daemon.request("POST", "/v1/mark", b'\xef\xbb\xbf{"text": "half \\ud83d"}')[0] == 200
    assert daemon.request("GET", "/v1/status", headers={"Host": f"localhost:{port}"})[0] == 200
    assert daemon.presence.token not in daemon.log()
    old_token = daemon.presence.token
    daemon.stop()
    assert daemon.start().presence.token != old_token


@posix_only
def test_our_files_are_private(rig):
    daemon = rig().play(opening(), turn(3, 7))
    daemon.cli("export", cwd=daemon.folder)
    ours = [file for file in daemon.folder.iterdir() if file.name != "log.txt"]
    assert any(file.name.startswith("TryllAgentLog_Harbour_") for file in ours)
    modes = {(file.is_dir(), stat.S_IMODE(file.stat().st_mode)) for file in ours}
    assert modes == {(False, 0o600), (True, 0o700)}


def test_the_log_is_json_on_request(rig):
    daemon = rig("tcp", "--log-format", "json").play(opening(), "hangup")
    daemon.stop()
    events = [json.loads(line)["event"] for line in daemon.log().splitlines()]
    assert events == ["ready", "connected", "disconnected"]


def one_line_about(problem, *arguments):
    (line,) = cli(*arguments, expect=2).stderr.splitlines()
    assert problem in line
    assert "; " in line, "it names no cure"


def test_a_second_daemon_is_refused_and_the_first_carries_on(rig):
    daemon = rig()
    ports = [
        "--listen",
        "tcp://127.0.0.1:0",
        "--upstream",
        daemon.upstream,
        "--control",
        "127.0.0.1:0",
    ]
    one_line_about("already running", "run", *ports, "--journal", daemon.journal)
    assert daemon.play(opening(), turn(3, 7)).export()["turns"]


def test_a_daemon_that_cannot_start_says_why(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Not a journal")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        url = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        run = ["run", "--control", "127.0.0.1:0", "--upstream", url, "--journal"]
        one_line_about("in use", *run, tmp_path / "j.db", "--listen", url)
        one_line_about("not a tryll-capture journal", *run, notes, "--listen", "tcp://127.0.0.1:0")
        one_line_about(
            "cannot use the journal", *run, notes / "j.db", "--listen", "tcp://127.0.0.1:0"
        )
    own = url.replace("127.0.0.1", "localhost")
    one_line_about("our own listener", *run, tmp_path / "j.db", "--listen", url, "--upstream", own)
    assert notes.read_text() == "Not a journal"
    assert not list(tmp_path.glob("notes.txt?*"))


def test_an_export_that_fails_leaves_the_old_file(tmp_path):
    journal = write_journal(tmp_path / "journal.db", [opening(), turn(3, 7)])
    (out := tmp_path / "out.json").write_text("old")
    export = ["export", "--journal", journal, "-o"]
    one_line_about("no turn", *export, out, "--turn", "1:7:9")
    one_line_about("cannot write", *export, tmp_path / "missing" / "out.json")
    one_line_about("which is an input", *export, journal)
    one_line_about("no journal", "export", "--journal", tmp_path / "other.db")
    assert (out.read_text(), list(tmp_path.glob(".*"))) == ("old", [])
    assert "unredacted" in cli(*export, out).stderr
    assert json.loads(out.read_bytes())["turns"]


def test_a_file_that_is_open_is_replaced_or_left_whole(tmp_path):
    journal = write_journal(tmp_path / "journal.db", [opening()])
    (out := tmp_path / "out.json").write_text("old")
    with out.open():
        result = cli("export", "--journal", journal, "-o", out, expect=2 if os.name == "nt" else 0)
    assert ("open in another program" in result.stderr) == (out.read_text() == "old")


def test_a_cp1252_console_survives_an_emoji(tmp_path):
    journal = write_journal(tmp_path / "🐉 é.db", [opening(), turn(3, 7, "🐉")])
    legacy = {"PYTHONIOENCODING": "cp1252"}
    assert "U0001f409" in cli("status", "--journal", journal, env=legacy, encoding="cp1252").stdout
    assert "🐉" in cli("export", "-o", "-", "--journal", journal, env=legacy).stdout


def test_the_example_in_the_docs_runs(rig):
    page = (Path(__file__).parents[3] / "docs/control-api.md").read_text("utf-8")
    example = page.partition("```python")[2].partition("```")[0]
    daemon = rig()
    assert (
        subprocess.check_output([sys.executable, "-c", example, daemon.journal]).strip() == b"idle"
    )
    assert daemon.export()["events"][0]["type"] == "LogMarker"
