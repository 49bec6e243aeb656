import json

import pytest

from tests.support.journals import document, exported, opened, write_journal
from tests.support.talk import START_MS, ask, binary, create, done, m, opening, token, turn
from tryll_capture.journal.write.records import Gap, Label, Mark, Pause, Resume, Score, Traffic
from tryll_protocol.errors import Refusal

BIG = 2**64 - 1


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    steps = [
        *(opening(), create(3, 8), turn(4, 7, "a", "b"), Mark("first"), turn(5, 8, "c"), "hangup"),
        *(opening(), ask(3, 7, "cut"), Pause(), done(3, 7), Resume(), turn(4, 7, "d")),
        *(m("ListModelsRequest", request_id=5), Label("1:8", "Smith"), Score("1:7:4", 0.5)),
    ]
    return write_journal(tmp_path_factory.mktemp("reading") / "journal.db", steps)


@pytest.fixture(scope="module", params=["journal", "merged file", "unmerged file"])
def source(request, journal):
    if request.param == "journal":
        return journal
    file = journal.with_name(f"{request.param}.json")
    file.write_bytes(exported(journal, coalesce=request.param == "merged file"))
    return file


def test_keys_come_in_the_formats_order(journal):
    log = document(journal)
    assert list(log["capture"]) == [
        *("state", "history_discarded_by_reload", "retention", "evicted"),
        *("oldest_retained_utc", "coalesced", "epochs"),
    ]
    assert list(next(event for event in log["events"] if "chunks" in event)) == [
        *("seq", "t_ms", "t_end_ms", "chunks", "utc", "epoch", "dir", "kind", "scope", "type"),
        *("request_id", "agent_id", "turn", "payload"),
    ]
    assert log["turns"][0] == {
        "turn": "1:7:4",
        "agent_id": 7,
        "first_seq": 9,
        "last_seq": 12,
        "complete": True,
        "status": "success",
        "duration_ms": 30,
        "ttft_ms": 10,
        "timing_source": "client",
    }


def test_an_export_of_an_export_is_the_same(journal, source):
    assert document(source) | {"exported_at": ""} == document(journal) | {"exported_at": ""}


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"agent": "7"}, ["2:7:3", "2:7:4"]),
        ({"agent": "1:7"}, ["1:7:4"]),
        ({"agent": "7", "epoch": 1}, ["1:7:4"]),
        ({"agent": "sMITH"}, ["1:8:5"]),
        ({"epoch": 1}, ["1:7:4", "1:8:5"]),
        ({"turn": "1:8:5"}, ["1:8:5"]),
        ({"last": 1}, ["2:7:4"]),
        ({"last": 1, "epoch": 1}, ["1:8:5"]),
        ({"last": 99}, ["1:7:4", "1:8:5", "2:7:3", "2:7:4"]),
        ({"since_ms": START_MS + 145}, ["1:8:5", "2:7:3", "2:7:4"]),
        ({"since_ms": START_MS + 9999}, []),
        ({"until_ms": START_MS + 145}, ["1:7:4", "1:8:5"]),
        ({"turns": frozenset({9, 14})}, ["1:7:4", "1:8:5"]),
        ({"turns": frozenset({9, 14}), "last": 1}, ["1:8:5"]),
        ({"turns": frozenset()}, []),
    ],
)
def test_a_filter_takes_whole_turns_with_their_context(source, filters, expected):
    log = document(source, **filters)
    events = log["events"]
    assert [row["turn"] for row in log["turns"]] == expected
    assert {event["turn"] for event in events if "turn" in event} == set(expected)
    assert {f"{a['epoch']}:{a['agent_id']}" for a in log["agents"]} == {t[:3] for t in expected}
    kinds = [event["type"] for event in events]
    assert kinds.count("SendMessageRequest") == len(expected)
    assert kinds.count("CreateAgentRequest") == len(log["agents"])
    assert kinds.count("ConnectionReady") == len({name[0] for name in expected})
    assert min((event["t_ms"] for event in events), default=0) == 0


def test_a_turn_comes_with_the_gap_that_cut_it_and_with_its_score(source):
    assert document(source, turn="2:7:3")["events"][-1]["type"] == "LogCaptureGap"
    assert document(source, turn="1:7:4")["events"][-1]["type"] == "LogScore"


@pytest.mark.parametrize("filters", [{"agent": "9"}, {"turn": "1:7:99"}, {"epoch": 3}])
def test_a_filter_that_names_nothing_is_refused(source, filters):
    with pytest.raises(Refusal, match="is recorded"):
        document(source, **filters)


def test_a_reader_keeps_its_snapshot_until_it_asks(tmp_path):
    journal = write_journal(tmp_path / "journal.db", [opening(), turn(3, 7)])
    with opened(journal) as source:
        write_journal(journal, [opening(), turn(3, 7)])
        assert [row.turn for row in source.turn_rows()] == ["1:7:3"]
        source.refresh()
        assert [row.turn for row in source.turn_rows()] == ["1:7:3", "2:7:3"]


def test_a_character_split_between_two_tokens_is_put_together(tmp_path):
    dragon = "🐉".encode()
    halves = [binary(token(3, 7, b"a" + dragon[:1])), binary(token(3, 7, dragon[1:] + b"b"))]
    steps = [opening(), ask(3, 7, "?"), Traffic(1, START_MS * 1000, "in", False, halves)]
    log = document(write_journal(tmp_path / "journal.db", steps))
    assert log["events"][-1]["payload"]["text"] == "a🐉b"


def test_the_largest_ids_and_long_turns_come_through(tmp_path):
    steps = [opening(BIG), turn(BIG, BIG, *"x" * 2500), Gap(0, START_MS * 1000, "overflow", 1)]
    journal = write_journal(tmp_path / "journal.db", steps)
    assert json.loads(exported(journal, agent=str(BIG)))["agents"][0]["agent_id"] == BIG
    with opened(journal) as source:
        assert len(list(source.turn_events(f"1:{BIG}:{BIG}"))) == 2502
