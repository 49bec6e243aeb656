"""The reading child's answers, asked for in process."""

import json
from contextlib import closing

import pytest

from tests.support import scenes
from tests.support.journals import exported, opened, write_journal
from tests.support.talk import ask, create, done, m, opening, token, turn
from tryll_capture.journal.write.records import Clear, Mark
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.settings import Settings
from tryll_capture.viewer.server import entries, survey, timeline
from tryll_capture.viewer.server.query_process import WorkerSetup
from tryll_capture.viewer.server.worker import QueryHandler


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.db"


@pytest.fixture
def handler(journal):
    with closing(QueryHandler(WorkerSetup(Settings(journal=str(journal))))) as handler:
        yield handler


def query(handler, name, expect=200, **fields):
    status, body = handler.answer(json.dumps({"ask": name, **fields}).encode())
    assert status == expect, body
    return json.loads(body)


def everything(handler, direction="before", mode="conversation", **filter):
    found, page = [], {"reached": 0, "done": False}
    while not page["done"]:
        page = query(
            handler, "page", view={"filter": filter, "mode": mode}, **{direction: page["reached"]}
        )
        found += page["entries"]
    return sorted(found, key=lambda entry: entry["seq"])


def turns_in(found):
    return [entry["card"]["id"] for entry in found if "card" in entry]


@pytest.mark.parametrize("direction", ["before", "after"])
@pytest.mark.parametrize("slice_s", [0, 10])
def test_pages_give_every_event_once(handler, journal, monkeypatch, direction, slice_s):
    monkeypatch.setattr(timeline, "SLICE_S", slice_s)
    updates = [scenes.update(n, "gold", n) for n in range(100, 550)]
    write_journal(
        journal, [scenes.everything(), updates, [turn(n, 7, "a") for n in range(600, 660)]]
    )
    found = everything(handler, direction, mode="unmerged")
    with opened(journal) as source:
        every = [event.seq for event in source.events()]
    assert sorted(event["seq"] for entry in found for event in entry["events"]) == every


def test_badges_are_the_findings_that_show_reports(handler, journal):
    dropping = [
        scenes.chat(80, "One", "1", "Two", "2"),
        turn(81, 7, "no diagnostics"),
        scenes.chat(82, "Two", "2", "Three", "3", decoded=100, reused=0),
    ]
    write_journal(journal, [scenes.everything(), dropping])
    with opened(journal) as source:
        shown = {
            turn.id: [f.text for f in turn.findings] for turn in TurnReader(source).summaries()
        }
    cards = [entry["card"] for entry in everything(handler) if "card" in entry]
    assert {card["id"]: [f["text"] for f in card["findings"]] for card in cards} == shown
    assert len(shown["1:7:82"]) == 2


def test_search_sees_through_escapes_and_takes_words_literally(handler, journal):
    steps = [ask(3, 7, 'a "quoted" C:\\path'), scenes.calls(3, item="épée"), done(3, 7)]
    write_journal(journal, [opening(), steps, turn(4, 7, "100", "% sure")])
    for words, found in {
        '"QUOTED"': ["1:7:3"],
        "c:\\path": ["1:7:3"],
        "Épée": ["1:7:3"],
        "0% s": ["1:7:4"],
        ".*": [],
        "' OR 1 --": [],
        "request_id": [],
    }.items():
        assert turns_in(everything(handler, search=words)) == found, words


@pytest.mark.parametrize(
    "fields",
    [
        *({"view": {"filter": {key: "1:7' OR 1"}}} for key in ("agent", "status", "since")),
        {"before": 2**70},
    ],
)
def test_a_bad_query_is_refused_and_the_next_is_answered(handler, journal, fields):
    write_journal(journal, [opening(), turn(3, 7, "Aye")])
    assert "\n" not in query(handler, "page", 400, **fields)["error"]
    assert handler.answer(b"\xff").status == 400
    assert turns_in(everything(handler)) == ["1:7:3"]


def test_a_journal_may_appear_change_and_be_cleared_between_queries(handler, journal):
    empty = query(handler, "news")
    assert query(handler, "news", stamp=empty["stamp"]) == {"stamp": empty["stamp"]}
    assert not journal.exists()
    write_journal(journal, [opening(), turn(3, 7, "Swordfish")])
    first = query(handler, "news", stamp=empty["stamp"])
    assert first["overview"]["turns"] == 1
    assert query(handler, "news", stamp=first["stamp"]) == {"stamp": first["stamp"]}

    held = [[entry["seq"], entry.get("version", "")] for entry in everything(handler)]
    write_journal(journal, [Clear()])
    cleared = query(handler, "news", stamp=first["stamp"], held=held)
    assert cleared["overview"]["era"] != first["overview"]["era"]
    assert cleared["gone"] == [seq for seq, _ in held]
    assert all(b"Swordfish" not in file.read_bytes() for file in journal.parent.iterdir())


def test_a_long_turn_says_how_many_events_are_left_out(handler, journal):
    write_journal(journal, [opening(), turn(3, 7, *"a" * 1200)])
    (entry,) = [entry for entry in everything(handler, mode="unmerged") if "card" in entry]
    assert (len(entry["events"]), entry["more_events"]) == (entries.MAX_EVENTS, 202)
    assert entry["events"][-1]["type"] == "TurnComplete"
    assert entry["card"]["lines"][0]["text"] == "a" * 1200


def test_the_plot_of_a_long_session_keeps_its_spikes(handler, journal):
    def timed(n):
        report = scenes.report(time_to_first_token_ms=9000 if n == 777 else 100 + n % 7)
        return [ask(n, 7, "?"), done(n, 7, report, tokens_generated=8)]

    write_journal(journal, [opening(), [timed(n) for n in range(10, 1510)]])
    while (found := query(handler, "survey"))["partial"]:
        pass
    assert found["turns"] == found["plotted"] == 1500
    assert survey.MAX_POINTS / 4 < len(found["points"]) <= survey.MAX_POINTS
    assert max(found["points"], key=lambda point: point["ttft_ms"])["id"] == "1:7:777"


def test_older_agents_are_listed_on_request(handler, journal):
    write_journal(journal, [opening(), [create(n, n) for n in range(10, 30)]])
    few, all = (query(handler, "news", agents=limit)["overview"] for limit in (5, 200))
    assert ([a["key"] for a in few["agents"]], few["more"]) == (
        [f"1:{n}" for n in range(25, 30)],
        True,
    )
    assert (len(all["agents"]), all["more"]) == (21, False)


def test_a_plugins_file_with_no_epochs_and_turns_for_mere_requests(journal, tmp_path):
    change = m("EvictAgentKvCacheRequest", request_id=4, agent_id=7)
    steps = [opening(), turn(3, 7, "Aye"), change, Mark("here"), ask(5, 7, "?"), token(5, 7, "Na")]
    log = json.loads(exported(write_journal(journal, steps)))
    del log["agents"][0]["epoch"], log["capture"]["epochs"]
    next(event for event in log["events"] if event["type"] == change.type)["turn"] = "1:7:4"
    file = tmp_path / "unreal.json"
    file.write_text(json.dumps(log), "utf-8")
    with closing(QueryHandler(WorkerSetup(Settings(), [str(file)], "unreal.json"))) as handler:
        assert query(handler, "news")["overview"]["agents"][0]["turns"] == 2
        found = everything(handler, agent="1:7")
        assert turns_in(found) == ["1:7:3", "1:7:5"]
        assert not any(entry["card"]["open"] for entry in found if "card" in entry)
        raw = everything(handler, mode="merged")
        assert change.type in [event["type"] for entry in raw for event in entry["events"]]
    assert change.type.encode() in exported(file, format="html")
