"""Characters, filters and several recordings at once."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.journals import exported, write_journal
from tests.support.playtest import playtest
from tests.support.scenes import chat, sale, shop, update
from tests.support.talk import ask, create, done, session, token, turn
from tryll_capture.journal.write import records
from tryll_capture.recordings.caveats import filter_caveats
from tryll_capture.recordings.several import open_recordings
from tryll_capture.settings import Settings
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.analysis.stats import stats_of
from tryll_protocol.errors import TryllError
from tryll_protocol.redaction.redactor import Redactor

GUARD = {"nodes": [{"name": "halt"}]}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("week").mkdir()


def journal(name, *steps):
    return write_journal(Path(name).resolve(), steps)


def export(source, name, **options):
    Path(name).write_bytes(exported(source, **options))


def opened(*paths, redactor=None):
    return open_recordings([Path(path) for path in paths], Settings(), redactor)


def read(*paths, field="id", **filter):
    with opened(*paths) as recordings:
        return [getattr(each, field) for each in recordings.summaries(Filter(**filter))]


def caveats(path, **filter):
    with opened(path) as recordings:
        return " ".join(filter_caveats(recordings.readers, Filter(**filter)))


def test_a_name_given_once_follows_the_character_across_restarts_and_files():
    journal("ana.db", shop(), chat(3, "Hi", "Monday"), records.Label("7", "Maren"))
    ana = journal("ana.db", shop(9), chat(3, "Hi", "Tuesday", agent=9))
    export(ana, "tuesday.json", last=1)
    journal("bo.db", shop(4), chat(3, "Hey", "Wednesday", agent=4))
    assert read("ana.db", field="answer", character="MAREN") == ["Monday", "Tuesday"]
    assert read("tuesday.json", field="character") == ["Maren"]
    assert read("bo.db", field="character") != ["Maren"]
    assert read("bo.db", "tuesday.json", field="character") == ["Maren", "Maren"]
    with pytest.raises(TryllError, match="nearest are 'Maren'"):
        read("ana.db", character="Marne")


def test_guards_who_share_a_graph_are_not_taken_for_their_captain():
    guards = [create(1 + n, n, graph=GUARD) for n in (1, 2, 3)]
    lines = [turn(10 + n, n, "Halt") for n in (1, 2, 3)]
    journal("j.db", session(), guards, lines, records.Label("1", "Captain"))
    captain, second, third = read("j.db", field="character")
    assert (captain, second, second.endswith("(shared)")) == ("Captain", third, True)
    assert second in caveats("j.db", character="captain")


def test_agent_warns_of_the_earlier_sessions_that_it_leaves_out():
    play = [shop(), chat(3, "Hi", "Ho"), records.Label("7", "Maren"), "hangup"]
    journal("j.db", play, play, play)
    assert read("j.db", agent="maren") == ["3:7:3"]
    assert '2 earlier sessions; --character "Maren"' in caveats("j.db", agent="maren")
    assert caveats("j.db", agent="3:7") == ""


def test_an_export_takes_the_turns_that_a_list_shows():
    before = [shop(mood="calm"), records.Tag({"build": "1"}), chat(3, "a", "b")]
    after = [update(4, "mood", "angry"), records.Tag({"build": "2"}), chat(5, "c", "d")]
    journal("j.db", before, after, chat(6, "e", "f"))
    filter = Filter(tag=("build=2",), where=("var.mood=angry",), search="d")
    with opened("j.db") as recordings:
        (reader,) = recordings.readers
        assert [each.id for each in reader.turns(filter)] == ["1:7:5"]
        assert [row.turn for row in reader.source.turn_rows(reader.selection(filter))] == ["1:7:5"]


def test_a_turn_in_overlapping_files_counts_once_in_its_fullest_form():
    begun = [shop(), sale(result="ask wren@example.com"), ask(5, 7, "And?"), token(5, 7, "Fa")]
    export(journal("early.db", begun), "week/a.json", redactor=Redactor(all_text=True))
    whole = journal("j.db", begun, token(5, 7, "rewell"), done(5, 7), chat(6, "Bye", "Bye"))
    export(whole, "week/b.json")
    export(whole, "week/c.json", last=2)
    assert read("week", field="answer") == ["Five gold.", "Farewell", "Bye"]
    assert read("week", "j.db", "week/b.json", last=2) == ["1:7:5@week/b.json", "1:7:6@week/b.json"]
    assert read("week", status="incomplete") == []


def test_testers_whose_turns_have_the_same_id_and_time_both_count():
    for tester in ("ana", "bo"):
        journal(f"week/{tester}.db", shop(), chat(3, f"I am {tester}", "Hi"))
    with opened("week") as recordings:
        groups = stats_of(recordings.summaries(), "recording").groups
        assert [(group.key, group.turns) for group in groups] == [
            ("week/ana.db", 1),
            ("week/bo.db", 1),
        ]
        assert recordings.turn("1:7:3@week/bo.db").input == "I am bo"
        with pytest.raises(TryllError, match=r"such as 1:7:3@week/ana.db or 1:7:3@week/bo.db"):
            recordings.turn("1:7:3")


def test_an_agent_need_not_be_in_every_recording():
    journal("week/a.db", shop(7), chat(3, "a", "b"))
    journal("week/b.db", shop(8), chat(3, "c", "d", agent=8))
    assert read("week", agent="8") == read("week", turn="1:8:3@week/b.db") == ["1:8:3@week/b.db"]
    with pytest.raises(TryllError, match="no agent '9'"):
        read("week", agent="9")


def test_what_cannot_be_read_is_named_and_the_rest_is_read():
    good = journal("week/good.db", shop(), sale())
    Path("week/cut.json").write_bytes(exported(good)[:900])
    Path("week/package.json").write_text(json.dumps({"name": "game"}), "utf-8")
    Path("week/Thumbs.db").write_bytes(b"\xd0\xcf")
    with opened("week") as recordings:
        assert [each.id for each in recordings.summaries()] == ["1:7:3"]
        cut, foreign = recordings.unreadable
    assert ("cut.json" in cut, "package.json" in foreign) == (True, True)
    with pytest.raises(TryllError, match="no recording can be read"):
        read("week/*.json")


def test_a_journal_that_turns_out_to_be_damaged_is_named_too():
    journal("week/good.db", shop(), sale())
    with closing(
        sqlite3.connect(write_journal(Path("week/bad.db"), playtest(3), packed=True))
    ) as db:
        db.executescript("UPDATE blocks SET data = zeroblob(50)")
    with opened("week") as recordings:
        assert [each.id for each in recordings.turns()] == ["1:7:3@week/good.db"]
        assert "bad.db" in recordings.unreadable[0]


def test_turns_that_are_evicted_while_their_reader_waits_are_passed_over():
    path = journal("j.db", shop(), [chat(n, "Hi", f"Ho {n}") for n in (3, 4, 5)])
    with opened(path, redactor=Redactor()) as recordings:
        waiting = recordings.summaries()
        assert next(waiting).answer == "Ho 3"
        write_journal(path, [], turns=1)
        recordings.readers[0].refresh()
        assert [each.answer for each in waiting] == ["Ho 5"]


def test_patterns_are_expanded_for_shells_that_do_not():
    export(journal("j.db", shop(), sale()), "week/a.json")
    shutil.move("week", "build [41]")
    assert read("build [41]/*.json") == read("**/?.json") == ["1:7:3"]
    for typo, complaint in (("*.jsno", "no recording in"), ("a.jsno", "cannot read")):
        with pytest.raises(TryllError, match=complaint):
            read("j.db", typo)


def test_filters_judge_what_was_said_and_all_that_comes_out_is_redacted():
    named = [records.Label("7", "Maren"), records.Tag({"tester": "Wren"})]
    journal("Wren.db", shop(), named, chat(3, "Hello", "Ahoy"), chat(4, "Bye", "Bye"))
    with opened("Wren.db", redactor=Redactor(all_text=True)) as recordings:
        filter = Filter(character="Maren", search="ahoy", tag=("tester=wren",))
        shown = [*recordings.summaries(filter), *recordings.turns(filter)]
    assert [each.id for each in shown] == ["1:7:3", "1:7:3"]
    assert [word for word in ("Maren", "Wren", "Ahoy", "Hello") if word in repr(shown)] == []
