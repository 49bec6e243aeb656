"""What is pointed out about recorded turns, and how they differ and add up."""

from tests.support import scenes
from tests.support.journals import opened
from tests.support.scenes import (
    chat,
    model,
    node,
    prompt,
    report,
    shop,
    summary,
    talk,
    waiting,
)
from tests.support.talk import ask, done, m
from tryll_capture.journal.write import records
from tryll_capture.recordings.reader import TurnReader
from tryll_protocol.analysis.diff import diff_turns
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.analysis.stats import stats_of


def test_trouble_in_one_turn_is_pointed_out(record):
    with opened(record(scenes.everything())) as source:
        turns = TurnReader(source).summaries()
        kinds = {turn.id: [f.kind for f in turn.findings] for turn in turns if turn.findings}
    assert kinds == {
        "1:7:10": ["stuck"],
        "1:7:30": ["stuck"],
        "1:7:40": ["no_hits", "parse_failure"],
        "1:7:41": ["busy"],
        "1:7:70": ["stuck"],
    }


def test_an_answer_in_prose_is_no_parse_failure(found):
    prose = model(
        "ToolCall", "tools", prompt("?"), {"parse_fallback": True, "parse_failure": "no_call"}
    )
    assert found(ask(3, 7, "?"), done(3, 7, report(prose))) == []


def test_a_cache_miss_names_the_message_that_changed(found):
    assert found(
        chat(3, "a", "b", decoded=100, reused=0),
        chat(4, "a", "b", "c", "d", decoded=10, reused=100),
        chat(5, "a", "b", "c", "d", "e", "f", system="You are cross.", decoded=118, reused=2),
    ) == [
        (
            "cache_miss",
            "talk missed the cache: it reused 2 of 120 prompt tokens;"
            " message 1 (system) differs from 1:7:4",
        )
    ]


def test_reading_in_any_order_sees_the_requests_before_a_turn(record):
    evict = m("EvictAgentKvCacheRequest", request_id=9, agent_id=7)
    with opened(
        record(shop(), chat(3, "a", "b"), evict, chat(4, "a", "b"), chat(5, "a", "b"))
    ) as source:
        turns = map(TurnReader(source).turn, ["1:7:5", "1:7:4", "1:7:3"])
        assert [turn.preceded_by for turn in turns] == [[], [evict.type], []]


def test_a_cache_miss_names_an_eviction(found):
    evict = m("EvictAgentKvCacheRequest", request_id=9, agent_id=7)
    ((_, text),) = found(chat(3, "a", "b"), evict, chat(4, "a", "b", "c", "d", reused=0))
    assert text.endswith("the game evicted the cache")


def test_history_that_fell_out_is_found_past_a_turn_with_no_prompt(record):
    canned = [ask(4, 7, "rude"), done(4, 7, report(node("CannedResponse", "no")))]
    path = record(shop(), chat(3, "I am Wren", "b", "c", "d"), canned, chat(5, "c", "d", "e", "f"))
    with opened(path) as source:
        reader = TurnReader(source)
        (finding,) = reader.findings(reader.turn("1:7:5"))
        assert [turn.findings for turn in reader.summaries(Filter(last=1))] == [[finding]]
    assert (
        finding.text
        == '2 messages of history fell out of talk\'s prompt since 1:7:3, from "I am Wren"'
    )


def test_history_that_was_summarised_or_replaced_did_not_fall_out(found):
    assert found(
        chat(3, "a", "b", "c", "d", also=[summary()]),
        chat(4, "c", "d", "e", "f"),
        m("LoadDialogRequest", request_id=9, agent_id=7),
        chat(5, "x", "y", "z", "z"),
    ) == []  # fmt: skip


def test_a_diff_shows_the_lines_and_messages_that_changed(turns):
    old, new = turns(
        shop(),
        chat(3, "a", "b", system="Sell.\nBe kind."),
        chat(4, "a", "b", "c", "d", system="Sell.\nBe rude."),
    )
    (diff,) = diff_turns(old, new)
    assert [message.change for message in diff.messages] == ["changed", "same", "added", "added"]
    lines = [(line.change, line.text) for line in diff.messages[0].lines]
    assert lines == [("same", "Sell."), ("removed", "Be kind."), ("added", "Be rude.")]
    assert not diff_turns(old, old)[0].changed


def test_statistics_are_by_agent_and_by_model(record):
    def timed(request, agent, ttft):
        diagnostics = report(talk(prompt("?"), "!"), time_to_first_token_ms=ttft)
        return [ask(request, agent, "?"), done(request, agent, diagnostics, tokens_generated=4)]

    steps = [timed(10 + n, 7, 10 * n) for n in range(21)]
    with opened(record(shop(), steps, timed(50, 8, 900))) as source:
        stats = stats_of(TurnReader(source).summaries())
    barnaby, other = stats.agents
    assert (barnaby.turns, barnaby.ttft_p50_ms, barnaby.ttft_p95_ms) == (21, 100, 190)
    assert (barnaby.tokens_per_s, barnaby.cache_reuse, barnaby.errors) == (4 / 0.080, 0.7, 0)
    assert (other.agent, other.ttft_p50_ms) == ("1:8", 900)
    assert [(row.model, row.turns, row.ttft_p95_ms) for row in stats.models] == [
        ("tiny-1b-q4", 22, 200)
    ]


def test_empty_results_and_a_bare_parse_error_are_pointed_out(found):
    empty = node("Retrieve", "lore", "found", output={"results": []})
    garbled = node("ToolCall", "tools", output={"parse_error": "byte 7"})
    each = found(ask(3, 7, "?"), done(3, 7, report(empty, garbled)))
    assert [kind for kind, _ in each] == ["no_hits", "parse_failure"]


def test_while_recording_is_paused_an_open_turn_is_not_called_stuck(found):
    assert [kind for kind, _ in found(waiting(3), records.Pause())] == ["gap"]
