"""Recording goes on, and says what it lost, whatever happens to the journal's files."""

import os
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from itertools import count

import pytest

from tests.support.journals import USUAL_LIMITS, document, opened, stored_text, write_journal
from tests.support.talk import START_MS, binary, opening, turn
from tryll_capture.journal.format import store
from tryll_capture.journal.format.tables import Ledger
from tryll_capture.journal.write.records import Batch, Clear, Discard, Pause, Traffic
from tryll_capture.journal.write.retention import Limits
from tryll_capture.journal.write.sink import Sink, apply_command
from tryll_capture.journal.write.writer import Run
from tryll_capture.recorder.ingest import Ingester
from tryll_protocol.errors import TryllError

POSIX = pytest.mark.skipif(sys.platform == "win32", reason="Windows deletes no open file")
AT = START_MS * 1000
HOLD_OPEN = """
import sqlite3, sys
db = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
print(db.execute("SELECT count(*) FROM turns").fetchall(), flush=True)
sys.stdin.read()
"""
numbers = count(1)


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.db"


@pytest.fixture
def sink(journal):
    with closing(
        Sink(journal, Run("run", Limits(**USUAL_LIMITS)), Ledger(), ingest=Ingester)
    ) as sink:
        play(sink, [*opening(), *turn(3, 7, "earlier")])
        yield sink


def play(sink, messages, command=None):
    heard = [Traffic(1, AT, message.dir, False, [binary(message)]) for message in messages]
    sink.write(Batch(next(numbers), AT, 0, heard, command))


def story(journal):
    events = document(journal)["events"]
    said = (e["payload"] for e in events if e["type"] in ("AnswerText", "LogCaptureGap"))
    return [payload.get("text") or payload["reason"] for payload in said]


def cut(journal):
    os.truncate(journal, 0)


def cut_log(journal):
    os.truncate(store.beside(journal, "-wal"), 100)


def swap(journal):
    write_journal(journal.with_name("other.db"), [opening(), turn(3, 7, "other")]).replace(journal)


@pytest.mark.parametrize(
    "accident",
    [
        pytest.param(lambda journal: journal.unlink(), marks=POSIX, id="deleted"),
        pytest.param(swap, marks=POSIX),
        cut,
        cut_log,
    ],
)
def test_a_lost_journal_leaves_a_gap_and_later_turns_are_kept(journal, sink, accident):
    accident(journal)
    play(sink, turn(4, 7, "later"))
    assert story(journal) == ["journal_error", "later"]
    assert document(journal)["events"][0]["seq"] > 8


@POSIX
@pytest.mark.parametrize("recorder_dies_too", [False, True])
def test_a_log_that_is_cut_under_a_reader_does_not_stop_recording(journal, sink, recorder_dies_too):
    reader = [sys.executable, "-c", HOLD_OPEN, journal]
    with subprocess.Popen(reader, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        if recorder_dies_too:
            sink.close()
        cut_log(journal)
        with suppress(TryllError):  # the recorder tries again after a fault
            play(sink, [])
        play(sink, turn(4, 7, "later"))
    assert story(journal) == ["journal_error", "later"]


@POSIX
def test_a_deleted_log_loses_nothing(journal, sink):
    store.beside(journal, "-wal").unlink()
    play(sink, turn(4, 7, "later"))
    assert story(journal) == ["earlier", "later"]


def test_a_pause_outlives_the_journal_and_status_points_to_what_was_set_aside(journal, sink):
    play(sink, [], Pause())
    cut(journal)
    sink.work()
    play(sink, turn(4, 7, "hidden"))
    assert (sink.ledger.mode, story(journal)) == ("paused", ["journal_error"])
    assert f"recover {store.set_aside_files(journal)[0]}" in sink.notes[0]


def test_a_copy_without_the_log_has_all_that_came_before_a_quiet_moment(journal, sink):
    sink.work()
    copy = shutil.copy(journal, journal.with_name("copy.db"))
    assert story(copy) == ["earlier"]
    with opened(copy) as source:
        assert "a copy that was made while it recorded" in source.warnings()[0]


def test_a_discard_that_finds_no_room_erases_all_the_same(journal, sink):
    sink._writer.db.execute("PRAGMA max_page_count = 1")
    play(sink, turn(4, 7, "x" * 500_000), Discard())
    assert (sink.ledger.mode, story(journal)) == ("discarded", [])
    assert b"earlier" not in stored_text(journal)


def test_a_leftover_that_cannot_be_deleted_does_not_stop_recording(journal, sink):
    (store.beside(journal, ".corrupt-1") / "kept").mkdir(parents=True)
    play(sink, [], Clear())
    play(sink, turn(4, 7, "later"))
    assert story(journal) == ["later"]


def test_a_corrupt_journal_can_be_discarded_with_no_daemon(journal):
    write_journal(journal, [opening(), turn(3, 7, "Swordfish")], packed=False)
    os.truncate(journal, journal.stat().st_size // 2)
    assert apply_command(journal, Discard())
    assert list(journal.parent.iterdir()) == [journal]
    assert document(journal)["capture"]["state"] == "discarded"


def test_a_lock_does_not_cost_what_the_recorder_remembers(journal):
    made = []

    def ingest(*arguments):
        made.append(Ingester(*arguments))
        return made[-1]

    with closing(
        Sink(journal, Run("run", Limits(**USUAL_LIMITS)), Ledger(), ingest=ingest)
    ) as sink:
        play(sink, opening())
        with closing(store.connect(journal)) as browser:
            browser.execute("BEGIN IMMEDIATE")
            with pytest.raises(TryllError, match="close the program that holds it"):
                play(sink, turn(3, 7, "later"))
        play(sink, turn(3, 7, "later"))
    assert (story(journal), len(made)) == (["later"], 1)
