"""`export` of several recordings has the turns that `turns` lists, in every format."""

import csv
import json

import pytest

from tests.support import model_talk, scenes
from tests.support.command import cli
from tests.support.journals import exported, write_journal
from tests.support.talk import opening
from tryll_capture.export.joint import JointExport
from tryll_capture.export.request import ExportRequest
from tryll_capture.journal.write.records import Label, Score, Tag
from tryll_capture.recordings.several import open_recordings
from tryll_capture.settings import Settings
from tryll_protocol.agent_log.check import check_log


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """Two Tryll games with the same ids, a part of one again, and a model server's journal."""
    spare, folder = tmp_path_factory.mktemp("spare"), tmp_path_factory.mktemp("week")
    for day, name in (("mon", "Maren"), ("tue", "Bram")):
        steps = [
            [opening(), Label("1:7", name), Tag({day: "yes"})],
            scenes.chat(3, f"Rope on {day}?", "Ask wren@example.com"),
            [scenes.chat(4, f"Lamp on {day}?", "No."), Score("1:7:4", 0.5, f"curt on {day}")],
        ]
        (folder / f"{day}.json").write_bytes(exported(write_journal(spare / day, steps)))
    (folder / "tue again.json").write_bytes(exported(spare / "tue", last=1))
    model_talk.real_journal(folder)
    return folder


def export(folder, **options):
    with open_recordings([folder], Settings()) as opened:
        return b"".join(JointExport(opened, ExportRequest(**options), Settings()).render())


def facts(path):
    with open_recordings([path], Settings()) as opened:
        turns = list(opened.turns())
    return sorted(
        (t.input, t.answer, t.character, t.started_at, t.note, t.tags, len(t.nodes)) for t in turns
    )


def test_the_log_of_a_folder_is_sound_and_reads_as_the_folder_does(week, tmp_path):
    told = cli("export", week, "-o", tmp_path / "all.json").stderr
    assert "with 6 turns" in told
    assert check_log([(tmp_path / "all.json").read_bytes()], "all.json").problems.first == []
    assert facts(tmp_path / "all.json") == facts(week)


def test_a_table_has_one_heading_and_the_tags_of_all(week):
    text = export(week, format="csv", separator=",", search="rope", redact=True).decode("utf-8-sig")
    rows = list(csv.DictReader(text.splitlines()))
    assert [(row["turn"], row["tag:mon"], row["tag:tue"]) for row in rows] == [
        ("1:7:3@mon.json", "yes", ""),
        ("1:7:3@tue.json", "", "yes"),
    ]
    assert "wren" not in text


def test_a_script_has_one_title_and_traces_a_line_for_each_turn(week):
    script = export(week, format="screenplay").decode()
    assert [script.count(text) for text in ("Title:", "Lamp on mon", "Lamp on tue")] == [1, 1, 1]
    assert len(export(week, format="turn-trace").splitlines()) == 6


def test_turns_of_one_recording_keep_their_ids_and_none_make_an_empty_log(week):
    def ids(**options):
        return [row["turn"] for row in json.loads(export(week, **options))["turns"]]

    assert ids(character="Maren") == ["1:7:3", "1:7:4"]
    assert ids(recording=(week / "mon.json").as_posix(), search="rope") == ["1:7:3"]
    assert ids(search="kraken") == []


def test_no_output_replaces_one_of_the_sources(week):
    assert "is an input" in cli("export", week, "-o", week / "mon.json", expect=2).stderr
