"""What a release stored, every later one opens whole. Never rewrite a fixture: add one."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.journals import (
    USUAL_LIMITS,
    caught_up,
    document,
    downgraded,
    opened,
    timeless,
    write_journal,
)
from tests.support.model_talk import read_turns
from tests.support.playtest import playtest
from tests.support.talk import opening, turn
from tryll_capture.journal.format import store
from tryll_capture.journal.format.tables import VERSION
from tryll_capture.journal.write.records import Batch, Label
from tryll_capture.journal.write.retention import Limits
from tryll_capture.journal.write.sink import Sink, apply_command
from tryll_capture.journal.write.writer import Run, Writer
from tryll_capture.recorder.ingest import Ingester

FIXTURES = sorted((Path(__file__).parents[3] / "fixtures").glob("journal-format-*.db"))

CATCH_UP = """
import sys
from pathlib import Path
from tryll_capture.journal.format import store
from tryll_capture.journal.write.retention import Limits
from tryll_capture.journal.write.writer import Run, Writer

path = Path(sys.argv[1])
db = store.open_to_write(path)
db.execute("PRAGMA cache_size = 10")  # so that an unfinished transaction reaches the disk
print(flush=True)
writer = Writer(db, path, Run("", Limits(9999, 999_999, 9999, 4)))
while writer.work(final=True):
    pass
"""


def within(then, now):
    """Later versions may add keys."""
    if isinstance(then, dict):
        return all(within(value, now[key]) for key, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(within, then, now))
    return then == now


def format_of(journal):
    with opened(journal) as source:
        return source.snapshot.format


@pytest.fixture(scope="module")
def old_playtest(tmp_path_factory):
    journal = tmp_path_factory.mktemp("old") / "journal.db"
    return downgraded(write_journal(journal, playtest(140), packed=False))


@pytest.fixture
def old(old_playtest, tmp_path):
    return Path(shutil.copy(old_playtest, tmp_path))


def test_each_format_has_a_fixture():
    assert {int(fixture.stem.split("-")[2]) for fixture in FIXTURES} == set(range(1, VERSION + 1))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.stem)
def test_a_journal_of_each_format_exports_as_it_did_and_records_on(tmp_path, fixture):
    journal = Path(shutil.copy(fixture, tmp_path))
    then = timeless(json.loads(fixture.with_suffix(".json").read_bytes()))
    assert within(then, timeless(document(journal)))
    assert (journal.read_bytes(), list(tmp_path.iterdir())) == (fixture.read_bytes(), [journal])
    assert within(then, timeless(document(caught_up(journal))))
    later = document(write_journal(journal, [opening(), turn(3, 7, "new")]))
    assert within(then["events"], later["events"][: len(then["events"])])
    assert (later["turns"][-1]["turn"], format_of(journal)) == ("3:7:3", VERSION)


def test_an_upgrade_records_at_once_then_shrinks_the_journal_and_says_how_far_it_is(old):
    size, ledger = old.stat().st_size, store.peek_ledger(old)
    with (
        opened(old) as reader,
        closing(Sink(old, Run("a", Limits(**USUAL_LIMITS)), ledger, ingest=Ingester)) as sink,
    ):
        summaries = list(reader.summaries())
        reader.snapshot.release()
        sink.write(Batch(1, ledger.last_at, 0, []))
        notes = [*sink.notes]
        while sink.work():
            notes += sink.notes
        assert (notes[0], sink.notes) == ("upgrading the journal: 0% done", [])
        assert len(set(notes)) > 2
        assert list(reader.summaries()) == summaries
        reader.snapshot.release()
        sink.finish()
    assert old.stat().st_size < size / 6


def test_a_command_with_no_daemon_works_on_format_1(old):
    apply_command(old, Label("1:3", "Maren"))
    assert "Maren" in [agent["label"] for agent in document(old, agent="1:3")["agents"]]


def test_kills_at_random_points_of_an_upgrade_and_of_packing_lose_nothing(old):
    before, kills = timeless(document(old)), 0
    for pause_s in (0, *(random.uniform(0, 0.1) for _ in range(4))):
        with subprocess.Popen(
            [sys.executable, "-c", CATCH_UP, old], stdout=subprocess.PIPE
        ) as child:
            child.stdout.readline()
            time.sleep(pause_s)
            kills += child.poll() is None
            child.kill()
        assert timeless(document(old)) == before, pause_s
    assert kills
    assert timeless(document(caught_up(old))) == before


@pytest.mark.parametrize("spare_pages", [0, 48])
def test_a_full_disk_during_an_upgrade_loses_nothing(old, spare_pages):
    before = timeless(document(old))
    with closing(store.open_to_write(old)) as db:
        db.executescript("PRAGMA incremental_vacuum")
        (pages,) = db.execute("PRAGMA page_count").fetchone()
        db.execute(f"PRAGMA max_page_count = {pages + spare_pages}")
        try:
            writer = Writer(db, old)
            while writer.work(final=True):  # each block makes room for the next
                pass
        except sqlite3.OperationalError as error:
            outcome = error.sqlite_errorname
        else:
            outcome = "done"
    assert outcome == ("done" if spare_pages else "SQLITE_FULL")
    assert timeless(document(old)) == before


@pytest.mark.parametrize("with_log", [False, True])
def test_a_journal_is_read_where_nothing_may_be_written(tmp_path, monkeypatch, with_log):
    (archive := tmp_path / "archive").mkdir()
    journal = write_journal(tmp_path / "journal.db", [opening(), turn(3, 7, "Aye")])
    with closing(store.connect(journal)) as db:
        db.execute("UPDATE agents SET label = 'Maren'")
        for file in (journal, store.beside(journal, "-wal"))[: 1 + with_log]:
            shutil.copy(file, archive)
    files = {file: file.read_bytes() for file in archive.iterdir()}
    monkeypatch.setattr(os, "access", lambda *_: False)  # since the tests may run as root
    with opened(archive / "journal.db") as source:
        assert [s.label for s in source.summaries()] == ["Maren" if with_log else "Agent 7"]
        assert set(archive.iterdir()) == files.keys()
    assert {file: file.read_bytes() for file in archive.iterdir()} == files


@pytest.mark.parametrize("form", ["journal", "export", "upgraded"])
def test_a_model_servers_turns_of_format_2_keep_their_ids_and_are_read_anew(tmp_path, form):
    stored = FIXTURES[0].with_name("model-server-format-2.json")
    path = Path(shutil.copy(stored if form == "export" else stored.with_suffix(".db"), tmp_path))
    turns = [turn for turn, _ in read_turns(caught_up(path) if form == "upgraded" else path)]
    assert [turn.id for turn in turns] == [
        row["turn"] for row in json.loads(stored.read_bytes())["turns"]
    ]
    assert [turn.character for turn in turns] == ["Ysolde", "Ysolde", "", "Hattie", "Hattie"]
    lines = [turn.input for turn in turns if turn.is_dialogue]
    assert lines == ["Is the ford safe?", "Who keeps the toll?"] * 2
    assert (turns[4].conversation, turns[0].score) == (turns[3].id, 0.5)
    assert all(turn.nodes[0].exchange.request for turn in turns)
