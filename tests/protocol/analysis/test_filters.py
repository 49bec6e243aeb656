"""Searching, conditions and times. The exported page's JavaScript runs the same table of cases."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec.structs import replace

from tryll_protocol.analysis.filters import Filter, Matcher
from tryll_protocol.analysis.search import Match, Search
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.analysis.times import parse_time
from tryll_protocol.analysis.where import Condition
from tryll_protocol.errors import TryllError
from tryll_protocol.turns.turn import Hit, Node, PromptMessage, Retrieval, ToolCall, Turn, TurnError

CASES = json.loads(Path(__file__).with_name("filter_cases.json").read_text(encoding="utf-8"))
THURSDAY = datetime(2026, 3, 19, 12, 30)


def turn(**fields):
    plain = {"id": "1:7:3", "epoch": 1, "agent_id": 7, "label": "Maren", "status": "success"}
    return Turn(**plain | fields, first_seq=1, last_seq=2, started_at=0, complete=True)


def passes(one, **filter):
    return Matcher(Filter(**filter)).matches(summary_of(one, []), lambda _: one)


@pytest.mark.parametrize("case", CASES["search"], ids=lambda case: case["why"])
def test_search(case):
    found = Search(case["query"]).find(("text", text) for text in case["texts"])
    assert bool(found) == case["matches"]


def test_a_match_is_placed_in_the_text_as_it_was_written():
    text = "Straße\n\n\ufb01nd the \uff2b\uff25\uff39 here"
    assert [text[a:b] for a, b in Search("key find").spans(text)] == [
        "\ufb01nd",
        "\uff2b\uff25\uff39",
    ]
    texts = [("input", "no"), ("answer", "a" * 50 + " key")]
    assert Search("KEY").find(texts) == Match("answer", "…" + "a" * 39 + " key")


@pytest.mark.parametrize(("expression", "holds"), CASES["where"])
def test_where(expression, holds):
    summary = replace(summary_of(turn(), []), **CASES["summary"])
    assert Condition(expression).holds(summary) == holds


def test_where_reaches_what_was_retrieved():
    hits = [Hit("key", "Under the mat", 0.2), Hit("inn", "By the quay", 0.5)]
    found = turn(nodes=[Node(name="lore", retrieval=Retrieval("lore.json", "key?", hits))])
    assert passes(found, where=("hits=2", "distance<0.3", "hit=inn", "source~lore"))
    assert not passes(found, where=("hits=2", "distance>0.3"))
    assert passes(
        turn(nodes=[Node(name="lore", retrieval=Retrieval("", "", []))]), where=("hits=0",)
    )
    assert not passes(turn(), where=("hits=0",))


@pytest.mark.parametrize(
    ("filter", "complaint"),
    [
        (Filter(where=("ttft>5",)), r"did you mean ttft_ms\?.*duration_ms.*var.NAME"),
        (Filter(where=("ttft_ms",)), "in quotes"),
        (Filter(where=("ttft_ms>0,5",)), "not a number"),
        (Filter(where=("ttft_ms>nan",)), "not a number"),
        (Filter(where=("model>3",)), "is text"),
        (Filter(where=("score~3",)), "is a number"),
        (Filter(where=("var.=3",)), "no field"),
        (Filter(tag=("=3",)), "names no tag"),
        (Filter(status="fine"), "not a status"),
        (Filter(finding="bug"), "not a finding"),
        (Filter(since="today", until="yesterday"), "is before"),
    ],
)
def test_a_filter_that_makes_no_sense_says_why(filter, complaint):
    with pytest.raises(TryllError, match=complaint):
        Matcher(filter)


def test_tags_and_failures():
    tagged = turn(tags={"Build": "RC1"})
    assert [passes(tagged, tag=(each,)) for each in ("build=rc1", "build", "scene=")] == [True] * 3
    assert [passes(tagged, tag=(each,)) for each in ("build=rc", "build=", "scene")] == [False] * 3
    ends = [turn(), turn(status="incomplete"), turn(status="cancelled"), turn(errors=[TurnError()])]
    assert [passes(each, status="failed") for each in ends] == [False, False, True, True]


def test_the_whole_turn_is_read_only_for_what_its_summary_lacks():
    call = ToolCall(name="look", arguments={"at": "a\nwell"}, result="mud " * 200 + "ring")
    prompt = [PromptMessage("system", "You are a smuggler")]
    whole = turn(
        input="Hello",
        tool_calls=[call],
        variables={"diary": "x" * 999, "mood": "sly"},
        nodes=[Node(name="talk", prompt=prompt)],
    )

    def judged(**filter):
        reads = []
        read = lambda summary: reads.append(summary) or whole  # noqa: E731
        return Matcher(Filter(**filter)).matches(summary_of(whole, []), read), len(reads)

    assert judged(search="hello look") == judged(search="1:7:3") == (True, 0)
    assert judged(search="hello ring") == judged(search='"a well"') == (True, 1)
    assert judged(where=("var.mood=sly",)) == judged(search="smuggler", prompts=True) == (True, 1)
    assert judged(search="smuggler") == (False, 1)


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        ("2026-03-17", "2026-03-17|2026/3/17|20260317|17.03.2026|3/17/2026|17-3-26|17.3.|3/17"),
        (
            "2026-03-17",
            "17 March 2026|March 17th, 2026|17-Mar-2026|mar 17|Tuesday|tue|last tuesday",
        ),
        ("2026-03-03", "03/03/2026|\uff12\uff10\uff12\uff16-03-03|2026年3月3日"),
        ("2026-03-19", "today|thursday"),
        ("2026-03-12", "last thursday"),
        ("2025-12-24", "24 dec"),
        ("2026-03-18T15:04", "2026-03-18T15:04|2026-03-18 15:04|yesterday 15:04|18/3/2026 3:04 PM"),
        ("2026-03-19T09:00", "9:00|9am|today at 9 AM|3h30m|3.5 hours ago|210 min"),
        ("2026-03-19T12:30", "now|0s"),
        ("2026-03-18T15:04Z", "2026-03-18t15:04z|2026-03-18T17:04+02:00|18 Mar 15:04 UTC"),
        ("2026-03-18T15:04Z", "18 Mar 17:04 UTC+2|Wed, 18 Mar 2026 10:04:00 -0500"),
        ("2026-03-04", "2026/3/4|2026.03.04|4 March|4th of March 2026|2026 Mar 4"),
        ("2026-03-17T15:00", "tuesday 3pm|17.3. 15:00|17.03.2026, 15:00|2026年3月17日 15:00"),
    ],
)
def test_times_as_people_type_them(meant, spellings):
    for spelling in spellings.split("|"):
        moment = datetime.fromtimestamp(parse_time(spelling, "--since", THURSDAY) / 1000, UTC)
        assert moment == datetime.fromisoformat(meant).astimezone(UTC), spelling


def test_until_takes_a_day_whole():
    midnight = parse_time("2026-03-18", "--since", THURSDAY)
    for day in ("2026-03-17", "tuesday", "17 Mar"):
        assert parse_time(day, "--until", THURSDAY, end_of_day=True) == midnight - 1
    assert parse_time("2026-03-18T00:00", "--until", THURSDAY, end_of_day=True) == midnight


@pytest.mark.parametrize("text", ["02/01/2026", "1.2.2026", "2-1-26 15:00", "1/2"])
def test_an_ambiguous_date_is_refused_with_both_readings(text):
    with pytest.raises(TryllError, match=r"ambiguous.*2 January or 1 February; write 2026-01-02"):
        parse_time(text, "--since", THURSDAY)


@pytest.mark.parametrize(
    "text",
    [
        " ",
        "soon",
        "5",
        "ago",
        "31/31/2026",
        "25:00",
        "13pm",
        "9" * 999,
        "march",
        "2026",
        "1h30",
        "9:00 PST",
        "1e999",
    ],
)
def test_what_is_no_time_is_refused(text):
    with pytest.raises(TryllError, match="no span or time"):
        parse_time(text, "--since", THURSDAY)
