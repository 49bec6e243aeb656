"""Tags, characters and bookmarks: what they stick to, what they outlive and how they travel."""

import random

import pytest

from tests.support.journals import document, exported, opened, stored_text, write_journal
from tests.support.scenes import GRAPH
from tests.support.talk import START_MS, ask, create, done, m, opening, session, text, turn
from tryll_capture.journal.read.source import Source
from tryll_capture.journal.write.records import (
    Clear,
    Label,
    Mark,
    Pause,
    Resume,
    Score,
    Tag,
    Traffic,
)
from tryll_capture.recordings.reader import TurnReader
from tryll_protocol.errors import Refusal


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.db"


def fed(type, **payload):
    """On the first connection, as a feed says it."""
    return Traffic(1, START_MS * 1000, None, True, [text(m(type, **payload))])


def export_of(journal, **filters):
    (file := journal.with_suffix(".json")).write_bytes(exported(journal, **filters))
    return file


def each(path, field):
    with opened(path) as source:
        return [getattr(summary, field) for summary in TurnReader(source).summaries()]


def test_a_turn_keeps_the_tags_that_it_began_with_across_restarts_and_in_exports(journal):
    steps = [Tag({"build": "1", "scene": "dock"}), opening(), ask(3, 7, "?"), Tag({"scene": ""})]
    write_journal(journal, [steps, done(3, 7), turn(4, 7)], packed=True)
    write_journal(journal, [opening(), turn(3, 7)])
    expected = [{"build": "1", "scene": "dock"}, {"build": "1"}, {"build": "1"}]
    assert each(journal, "tags") == each(export_of(journal), "tags") == expected
    assert each(write_journal(journal, [Clear(), opening(), turn(3, 7)]), "tags") == expected[2:]


def test_a_feed_tags_its_own_connection_labels_marks_and_tells_of_gaps(journal):
    steps = [
        *(Tag({"build": "1", "scene": "menu"}), opening()),
        *(fed("LogTags", tags={"scene": "dock", "build": ""}), fed("LogMarker", text="here")),
        *(Pause(), fed("LogLabel", agent_id=7.0, text="Maren"), Resume(), turn(3, 7)),
        *(fed("LogCaptureGap", reason="overflow", missed=12), fed("LogTags", tags={"a=b": "c"})),
        *(2, opening(), turn(3, 7)),
    ]
    write_journal(journal, steps)
    assert each(journal, "tags") == [{"scene": "dock"}, {"build": "1", "scene": "menu"}]
    assert each(journal, "label") == ["Maren", "Agent 7"]
    with opened(journal) as source:
        assert next(source.markers()).payload == {"text": "here"}
        assert (source.ledger.lost, source.ledger.undecoded) == (12, 1)


def test_a_live_label_is_for_the_newest_connection_even_during_a_pause(journal):
    steps = [opening(), turn(3, 7), "hangup", Pause(), opening(), Label("7", "Maren", live=True)]
    write_journal(journal, [steps, Resume(), turn(3, 7), "hangup"])
    assert each(journal, "label") == ["Agent 7", "Maren"]
    write_journal(journal, [Label("7", "Just after the hang-up", live=True)])
    assert each(journal, "label") == ["Agent 7", "Just after the hang-up"]
    with pytest.raises(Refusal, match="no agent '2:8'"):
        write_journal(journal, [Label("8", "Nobody", live=True)])


def test_a_name_outlives_its_agents_eviction_and_goes_into_a_filtered_export(journal):
    def sessions():
        yield [opening(), turn(3, 7), Label("7", "Maren"), "hangup"]
        for _ in range(6):
            yield [opening(), turn(3, 7, random.randbytes(150_000).hex()), "hangup"]

    write_journal(journal, sessions(), journal_mb=1, per_batch=5)
    assert "Maren" not in [agent["label"] for agent in document(journal)["agents"]]
    assert set(each(journal, "character")) == {"Maren"}
    assert each(export_of(journal, last=1), "character") == ["Maren"]


@pytest.mark.parametrize(("between", "is_shared"), [([], True), (["DestroyAgentRequest"], False)])
def test_agents_of_one_definition_are_shared_only_if_alive_together(journal, between, is_shared):
    gone = [m(type, request_id=9, agent_id=7) for type in between]
    steps = [session(), create(2, 7, graph=GRAPH), gone, create(3, 8, graph=GRAPH), turn(4, 8)]
    write_journal(journal, steps)
    for path in (journal, export_of(journal, last=1)):
        assert each(path, "character")[0].endswith("(shared)") == is_shared


def test_one_agents_export_has_its_own_notes_and_the_sessions_but_no_others(journal):
    steps = [
        *(opening(), create(3, 8), turn(4, 7), turn(5, 8), Mark("session")),
        *(Mark("other mark", "1:8:5"), Score("1:8:5", 0, "other note"), turn(6, 7), "hangup"),
        *(opening(), Mark("own mark", "1:7:4"), Score("1:7:4", 1, "own note")),
    ]
    events = document(write_journal(journal, steps), agent="1:7")["events"]
    notes = [e["payload"] for e in events if e["kind"] == "marker"]
    assert [n.get("text") or n["note"] for n in notes] == ["session", "own mark", "own note"]
    with opened(journal) as source:
        assert [mark.payload["text"] for mark in source.bookmarks("1:8:5")] == ["other mark"]
    with pytest.raises(Refusal, match="no turn '1:7:99'"):
        write_journal(journal, [Mark("nowhere", "1:7:99")])


def test_a_connection_that_ended_unrecorded_is_known_to_be_gone_in_an_export_too(journal):
    write_journal(journal, [opening()], clean=False)
    write_journal(journal, [opening(), Pause(), "hangup", Resume(), opening()], clean=False)
    with opened(journal) as source:
        assert not any(map(source.is_connected, (1, 2, 3)))
        source.live = True
        assert list(map(source.is_connected, (1, 2, 3))) == [False, False, True]
        as_file = Source(source.snapshot, source.options, file_header=source.header())
        assert list(map(as_file.is_connected, (1, 2, 3))) == [False, False, True]


@pytest.mark.parametrize(
    "body",
    [
        '{"type": "Mic", "pcm": "%s"}',
        '{"type": "Mic", "payload": {"frames": [{"pcm": "%s"}]}}',
        '{"type": "Ack", "payload": {"request_id": 1, "extra": {"pcm": "%s"}}}',
        '{"type": "Seen", "payload": {"url": "data:image/png;base64,%s"}}',
    ],
)
def test_media_never_reaches_the_disk_wherever_it_sits(journal, body):
    media = "UklGRiQA" * 200
    heard = Traffic(1, START_MS * 1000, "out", True, [(body % media).encode()])
    write_journal(journal, [opening(), heard], packed=False)
    assert len(document(journal)["events"]) == 7
    assert media[:64].encode() not in stored_text(journal)
