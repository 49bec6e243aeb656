"""Whatever happens to us, traffic flows, and what was missed is told."""

import os
import random
import sqlite3
import subprocess
import time
from contextlib import closing

import psutil
import pytest

from tests.support.command import cli, eventually, have_ended, kill_all
from tests.support.interruptible import press_ctrl_c
from tests.support.journals import document, write_journal
from tests.support.talk import ask, binary, opening, token, turn
from tryll_capture.control import client
from tryll_capture.control.status import Unmet
from tryll_capture.journal.write.records import Clear, Discard, Pause


def gaps(log):
    return [event["payload"] for event in log["events"] if event["type"] == "LogCaptureGap"]


def answer(log):
    return "".join(e["payload"]["text"] for e in log["events"] if e["type"] == "AnswerText")


def recorder_of(daemon):
    return psutil.Process(eventually(lambda: daemon.status()["recorder"]["pid"]))


def family_of(daemon):
    relay = psutil.Process(daemon.process.pid)
    return [relay, *relay.children(recursive=True)]


@pytest.mark.parametrize("seed", range(3))
def test_everything_killed_at_a_random_moment(rig, seed):
    daemon = rig().play(opening(), ask(3, 7, "count"))
    family, committed, count = family_of(daemon), 0, 0
    deadline = time.monotonic() + random.Random(seed).uniform(0.3, 1.0)
    while time.monotonic() < deadline or not committed:
        daemon.send(token(3, 7, f"{count} "))
        count += 1
        if count % 100 == 0:  # with no barrier, so this is what got there by itself
            with closing(sqlite3.connect(daemon.journal)) as db:
                committed = max(0, db.execute("SELECT count(*) FROM events").fetchone()[0] - 7)
    kill_all(reversed(family))
    # At once, as a user's script would: the dying daemon may still hold its lock and its port.
    kept = answer(daemon.export()).split()
    assert kept == [str(number) for number in range(len(kept))]
    assert len(kept) >= committed
    assert gaps(daemon.start().export()) == [{"reason": "unclean_shutdown"}]


def test_a_recorder_ends_with_its_killed_relay(rig):
    daemon = rig().play(opening(), turn(3, 7, "kept"))
    family = family_of(daemon)
    psutil.Process(daemon.status()["pid"]).kill()
    eventually(lambda: have_ended(family))
    assert answer(daemon.export()) == "kept"


def test_a_killed_recorder_is_replaced_and_nothing_is_lost(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"))
    for word in "abc":
        daemon.send(token(0, 7, word))
        recorder_of(daemon).kill()
        daemon.send(token(0, 7, word.upper()))
        daemon.command("flush")
    log = daemon.export()
    assert (answer(log), gaps(log)) == ("aAbBcC", [])
    assert [row["turn"] for row in log["turns"]] == ["1:7:3"]
    assert daemon.status()["recorder"]["restarts"] == 3


def test_a_recorder_that_raises_loses_only_what_makes_it_raise(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"))
    daemon.command("flush")
    with closing(sqlite3.connect(daemon.journal)) as db:
        db.execute(
            "CREATE TRIGGER bug BEFORE INSERT ON events"
            " WHEN instr(new.body, CAST('Poison' AS BLOB)) BEGIN SELECT raise(ABORT, 'Poison'); END"
        )
    daemon.send(token(3, 7, "Poison"))
    eventually(lambda: daemon.status()["missed"] == 1)
    log = daemon.play(token(3, 7, "fine")).export()
    assert (answer(log), gaps(log)) == ("fine", [{"reason": "journal_error", "missed": 1}])
    assert "IntegrityError" in daemon.log()
    assert "Poison" not in daemon.log()


def flood(daemon, megabytes):
    for _ in range(megabytes):
        daemon.server.send(body := binary(token(3, 7, "x" * 1_000_000)))
        assert daemon.game.recv() == body


def test_a_stalled_recorder_costs_bounded_memory_and_a_counted_gap(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"))
    recorder = recorder_of(daemon)
    recorder.suspend()
    try:
        flood(daemon, 200)
        assert psutil.Process(daemon.process.pid).memory_info().rss < 160 * 2**20
        missed = daemon.status()["missed"]
        assert "has not caught up" in daemon.cli("pause", expect=2).stderr
        daemon.send(token(3, 7, "hidden"))
        assert daemon.status()["state"] == "paused"
    finally:
        recorder.resume()
    status = daemon.command("resume")
    assert (status["missed"], status["events"]) == (missed, 7 + 200 - missed + 2)
    with closing(sqlite3.connect(daemon.journal)) as db:
        tail = b"".join(row[0] for row in db.execute("SELECT body FROM events WHERE pool = 7"))
    assert b'"overflow","missed":%d}' % missed in tail
    assert b'"paused","missed":1}' in tail


def test_a_locked_database_loses_nothing_that_fits_the_queue(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"))
    with closing(sqlite3.connect(daemon.journal, isolation_level=None, timeout=20)) as db:
        db.execute("BEGIN IMMEDIATE")
        daemon.send(token(3, 7, "patient"))
        eventually(lambda: "locked" in daemon.status()["recorder"]["fault"])
    log = daemon.export()
    assert (answer(log), gaps(log), daemon.status()["warnings"]) == ("patient", [], [])


def test_a_stop_that_loses_the_queue_says_so(rig):
    daemon = rig().play(opening())
    daemon.command("flush")
    with closing(sqlite3.connect(daemon.journal, isolation_level=None, timeout=20)) as db:
        db.execute("BEGIN IMMEDIATE")
        daemon.send(ask(3, 7, "lost"))
        assert daemon.request("GET", "/v1/export?wait=false")[0] == 200
        assert "without recording" in daemon.cli("stop", expect=2).stderr
    assert daemon.process.wait(10) == 2
    assert gaps(daemon.start().export()) == [{"reason": "unclean_shutdown"}]


@pytest.mark.skipif(not psutil.LINUX, reason="it sets another process's file size limit")
def test_a_full_disk_is_told_and_recording_comes_back_by_itself(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"))
    recorder = recorder_of(daemon)
    recorder.rlimit(psutil.RLIMIT_FSIZE, (500_000, psutil.RLIM_INFINITY))
    flood(daemon, 1)
    eventually(lambda: "free space" in daemon.status()["recorder"]["fault"])
    flood(daemon, 79)
    missed = daemon.status()["missed"]
    recorder.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    eventually(lambda: not daemon.status()["recorder"]["queued_bytes"])
    log = daemon.play(turn(4, 7, "back")).export("--no-coalesce")
    assert gaps(log) == [{"reason": "journal_error", "missed": missed}]
    assert len(answer(log)) == (80 - missed) * 1_000_000 + len("back")


@pytest.mark.parametrize("offset", [0, 4096 * 8])
def test_a_corrupt_journal_is_set_aside_until_it_is_cleared(rig, offset):
    daemon = rig().play(opening(), turn(3, 7, "old"))
    daemon.stop()
    with daemon.journal.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 4096 * 12)
    damaged = daemon.journal.read_bytes()
    assert "corrupt" in daemon.cli("export", "-o", "-", expect=2).stderr
    log = daemon.start().play(opening(), turn(3, 7, "new")).export()
    assert (answer(log), gaps(log)) == ("new", [{"reason": "journal_error"}])
    (aside,) = daemon.folder.glob("*.corrupt-*")
    assert aside.read_bytes() == damaged
    assert aside.name in daemon.status()["warnings"][0]
    daemon.command("clear")
    assert not aside.exists()


@pytest.mark.skipif(os.name != "posix", reason="only POSIX can delete an open file")
def test_a_journal_that_is_deleted_under_the_daemon_is_begun_again(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"))
    daemon.command("flush")
    daemon.journal.unlink()
    log = daemon.play(token(3, 7, "still here")).export()
    assert (answer(log), gaps(log)) == ("still here", [{"reason": "journal_error"}])


@pytest.mark.skipif(not psutil.LINUX, reason="only there does a lock outlive its file at once")
def test_commands_and_a_second_daemon_find_one_whose_files_are_deleted(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"))
    daemon.command("flush")
    for file in daemon.folder.glob("journal.db*"):
        file.unlink()
    assert client.send(daemon.journal, Pause()).running
    second = ["run", "--connect", "ws://127.0.0.1:1", "--control", "127.0.0.1:0"]
    assert "already running" in daemon.cli(*second, expect=2).stderr
    log = daemon.play(token(3, 7, "hidden"), "stop").export()
    assert daemon.process.wait(10) == 0
    assert (answer(log), gaps(log)) == ("", [{"reason": "journal_error"}])


def test_traffic_flows_while_the_journal_cannot_be_opened_and_a_kill_then_leaves_a_gap(rig):
    daemon = rig().play(opening(), turn(3, 7, "old"))
    daemon.stop()
    with closing(sqlite3.connect(daemon.journal, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        daemon.start(recording=False).play(opening(), turn(3, 7, "lost"))
        family = family_of(daemon)
        kill_all(family)
        eventually(lambda: have_ended(family))
    assert "not end cleanly" in client.status(daemon.journal).warnings[0]
    log = daemon.start().export()
    assert (answer(log), gaps(log)) == ("old", [{"reason": "unclean_shutdown"}])


@pytest.mark.skipif(not psutil.LINUX, reason="it sets another process's file size limit")
def test_a_discard_that_a_full_disk_holds_up_erases_at_once_and_outlives_the_daemon(rig):
    daemon = rig().play(opening(), turn(3, 7, "Swordfish"))
    daemon.command("flush")
    family = family_of(daemon)
    for process in family:  # not even an empty journal fits
        process.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
    daemon.play(turn(4, 7, "Swordfish"))
    with pytest.raises(Unmet, match="free space"):
        client.send(daemon.journal, Discard())
    assert daemon.journal.with_name("journal.db.erase-discard").exists()
    assert not any(b"Swordfish" in file.read_bytes() for file in daemon.folder.glob("journal.db*"))
    daemon.process.kill()
    eventually(lambda: have_ended(family))
    assert (daemon.start().status()["state"], daemon.status()["turns"]) == ("discarded", 0)
    daemon.command("resume")
    daemon.play(opening(), turn(3, 7, "new")).stop()
    assert answer(daemon.start().export()) == "new"


def test_a_leftover_that_cannot_be_deleted_is_named_and_recording_goes_on(rig):
    daemon = rig().play(opening(), turn(3, 7, "old"))
    (daemon.folder / "journal.db.corrupt-1" / "inner").mkdir(parents=True)
    with pytest.raises(Unmet, match="corrupt-1 cannot be deleted"):
        client.send(daemon.journal, Clear())
    assert answer(daemon.play(turn(4, 7, "new")).export()) == "new"


def test_a_newer_format_is_refused_untouched(tmp_path):
    journal = write_journal(tmp_path / "journal.db", [Pause()])
    with closing(sqlite3.connect(journal)) as db:
        db.execute("PRAGMA user_version = 99")
    before = journal.read_bytes()
    run = ["run", "--pcap", journal, "--control", "127.0.0.1:0"]
    for command in (run, ["export"], ["status"], ["discard", "--yes"]):
        assert "format 99" in cli(*command, "--journal", journal, expect=2).stderr
    assert (journal.read_bytes(), list(tmp_path.iterdir())) == (before, [journal])


def test_a_console_that_nobody_reads_does_not_stall_the_relay(rig):
    daemon = rig()
    daemon.stop()
    daemon.start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    for _ in range(800):  # two log lines each, more than a pipe and our own queue hold
        game, server = daemon.connect()
        daemon.send(ask(1, 7, "?"))
        game.close()
        server.close()
    assert daemon.command("flush")["turns"] == 800
    daemon.stop()
    daemon.process.stdout.close()


def test_one_interrupt_in_mid_turn_flushes_and_leaves_no_child(rig):
    daemon = rig().play(opening(), ask(3, 7, "?"))
    family = family_of(daemon)
    daemon.send(token(3, 7, "the very last"))
    press_ctrl_c(daemon.process)
    assert daemon.process.wait(20) == 0
    assert have_ended(family)
    assert answer(document(daemon.journal)) == "the very last"
    assert gaps(daemon.start().export()) == []
