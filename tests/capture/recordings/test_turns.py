"""From a recorded conversation to its Turn."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import scenes
from tests.support.journals import document, exported, opened, write_journal
from tests.support.scenes import (
    ack,
    calls,
    chat,
    lore,
    node,
    paused,
    picks,
    report,
    resume,
    sale,
    shop,
    summary,
    update,
    waiting,
)
from tests.support.talk import ask, done, error, events_of, m, node_event, token
from tests.support.trace_schemas import valid
from tryll_capture.journal.write import records
from tryll_capture.recordings.reader import TurnReader
from tryll_protocol.agent_log.model import AgentRow, TurnRow
from tryll_protocol.analysis.findings import findings
from tryll_protocol.analysis.stats import stats_of
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.errors import TryllError
from tryll_protocol.interchange.actions import turn_actions
from tryll_protocol.interchange.execution_trace import execution_trace
from tryll_protocol.interchange.readback import readback
from tryll_protocol.interchange.turn_trace import turn_trace
from tryll_protocol.turns.build import Record, build_turn


def test_a_turn_tells_what_was_asked_done_and_answered(turns):
    (turn,) = turns(shop(gold=10), sale(), records.Label("7", "Barnaby"))
    assert (turn.id, turn.label, turn.game, turn.run_id) == ("1:7:3", "Barnaby", "Harbour", "run-1")
    assert (turn.input, turn.answer, turn.variables) == (
        "How much is rope?",
        "Five gold.",
        {"gold": 10},
    )
    assert (turn.route, turn.model, turn.is_successful) == (
        ["lore", "tools", "talk"],
        "tiny-1b-q4",
        True,
    )
    assert (turn.prompt_tokens, turn.cached_tokens, turn.output_tokens) == (200, 140, 12)
    assert (turn.duration_ms, turn.ttft_ms, turn.timing_source) == (500, 120, "server")
    assert turn.nodes[0].retrieval.hits[0].text == "Rope comes from Hemp Isle."
    assert turn.nodes[2].prompt[0].content == scenes.PERSONA
    assert turn.tools[0].parameters[0].description == "What to look up"
    assert msgspec.json.decode(msgspec.json.encode(turn), type=type(turn)) == turn


def test_a_node_starts_after_the_earlier_nodes_and_their_pauses(turns):
    (turn,) = turns(shop(), sale())
    assert [node.start_ms for node in turn.nodes] == [0, 5, 5 + 100 + 20]


def test_a_node_has_a_token_count_only_if_it_shares_it_with_summaries_alone(turns):
    shared, alone = turns(shop(), sale(), chat(5, "Hi", "Ho", also=[summary()]))
    assert [node.output_tokens for node in shared.nodes] == [None, None, None]
    assert [node.output_tokens for node in alone.nodes] == [8 - 3, 3]


def test_with_no_diagnostics_a_turn_has_what_the_wire_showed(turns):
    intent = node_event(3, 7, "intent_llm_classified", "mood", intent="buy", **{"buy.prob": "0.9"})
    fold = node_event(3, 7, "summarized", "fold", covered_through="4", summary_text="Rope.")
    first, *middle, _ = sale()
    (turn,) = turns(shop(), first, intent, middle, fold, done(3, 7))
    assert (turn.route, turn.model) == (["mood", "tools", "talk", "fold"], "tiny-1b")
    assert (turn.has_diagnostics, turn.prompt_tokens, turn.timing_source) == (False, None, "client")
    assert (turn.nodes[0].intent.label, turn.nodes[0].intent.probabilities) == ("buy", {"buy": 0.9})
    assert turn.nodes[3].fold.summary == "Rope."
    assert [(call.result, call.step) for call in turn.tool_calls] == [("5 gold", 1)]


def test_an_answer_joins_deltas_and_gives_each_node_a_line(turns):
    said = [token(3, 7, "Hm"), token(3, 7, "Hello.", is_delta=False)]
    more = [token(3, 7, "By", node_name="end"), token(3, 7, "e.", node_name="end")]
    (turn,) = turns(shop(), ask(3, 7, "Hi"), said, more, token(3, 7, "", is_final=True), done(3, 7))
    assert turn.answer == "Hello.\nBye."


def test_a_call_that_sent_no_event_is_not_taken_for_another_of_the_same_tool(turns):
    second = calls(3, "c1", disposition="notify", item="lamp")
    diagnostics = report(picks("Both?", "rope", "lamp"))
    (turn,) = turns(shop(), ask(3, 7, "Both?"), second, done(3, 7, diagnostics))
    assert {call.id: call.arguments["item"] for call in turn.tool_calls} == {
        "c1": "lamp",
        "1:7:3#2": "rope",
    }


def test_arguments_flattened_to_strings_still_find_their_call(turns):
    listed = [{"name": "price", "params": {"n": n}} for n in "12"]
    second = calls(3, disposition="notify", n=2)
    (turn,) = turns(shop(), ask(3, 7, "?"), second, done(3, 7, report(tool_calls=listed)))
    assert [call.arguments for call in turn.tool_calls] == [{"n": 2}, {"n": "1"}]


@pytest.mark.parametrize("between", [[paused(3), token(3, 7, "late")], [paused(3, node="")]])
def test_a_resume_that_was_seen_ends_the_pause_whatever_came_between(turns, between):
    (turn,) = turns(shop(), ask(3, 7, "?"), calls(3), between, resume(4, c0="5"), done(3, 7))
    assert [(call.outcome, call.result) for call in turn.tool_calls] == [("resumed", "5")]
    assert [pause.ending for pause in turn.pauses] == ["resumed"]


def test_a_call_that_only_notifies_is_not_denied_with_the_one_that_waits(turns):
    wave = calls(3, "c1", "wave", disposition="notify")
    cancelled = done(3, 7, status="Cancelled")
    (turn,) = turns(shop(), ask(3, 7, "?"), calls(3), wave, paused(3), cancelled)
    assert [call.outcome for call in turn.tool_calls] == ["cancelled", "made"]


def test_speech_between_tokens_does_not_make_a_node_run_again(turns):
    audio = m("TtsAudioFrame", request_id=3, agent_id=7, pcm=b"00", node_name="voice")
    (turn,) = turns(shop(), token(3, 7, "He"), audio, token(3, 7, "llo"), audio, done(3, 7))
    assert turn.route == ["talk", "voice"]
    assert [entry["message"]["content"] for entry in readback(turn)] == ["Hello"]


def test_a_fold_with_no_count_of_turns_still_drops_some(turns):
    fold = node("Summarize", "fold", output={"text": "Rope."}, last_fold={"covered_through": 4})
    (turn,) = turns(shop(), done(3, 7, report(fold)))
    compaction, _ = readback(turn)
    assert (compaction["dropped_turn_start"], compaction["dropped_turn_end_exclusive"]) == (0, 5)


def test_a_call_that_four_accounts_tell_of_is_one_call(turns):
    about = {"call_id": "c0", "tool_name": "price"}
    components = [
        {"_type": "ToolCallRecord", "arg.item": "rope", **about},
        {"_type": "ToolResultComponent", "text": "5 gold", **about},
    ]
    *exchange, end = sale()
    diagnostics = json.loads(end.payload["debug_info"]) | {
        "interaction": {"components": components}
    }
    (turn,) = turns(shop(), exchange, done(3, 7, diagnostics))
    (call,) = turn.tool_calls
    assert (call.id, call.arguments, call.result) == ("c0", {"item": "rope"}, "5 gold")
    assert (call.outcome, call.start_ms, call.duration_ms, call.step) == ("resumed", 10, 20, 1)


def test_calls_that_send_no_event_come_from_the_diagnostics(turns):
    listed = [{"name": "price", "params": {"item": "rope"}}] * 2
    diagnostics = report(picks("Two?", "rope", "rope"), tool_calls=listed)
    (turn,) = turns(shop(), ask(3, 7, "Two?"), done(3, 7, diagnostics))
    assert [(c.id, c.outcome) for c in turn.tool_calls] == [
        ("1:7:3#1", "made"),
        ("1:7:3#2", "made"),
    ]


def test_two_nodes_may_use_the_same_call_id(turns):
    first = [calls(3, item="rope"), paused(3), resume(4, c0="5"), ack(4)]
    second = [calls(3, node="more", item="oil"), paused(3, "more"), resume(5, c0="9"), ack(5)]
    diagnostics = report(picks("?", "rope"), picks("?", "oil", name="more"))
    (turn,) = turns(shop(), ask(3, 7, "?"), first, second, done(3, 7, diagnostics))
    assert [(c.id, c.result, c.step) for c in turn.tool_calls] == [("c0", "5", 0), ("c0#2", "9", 1)]


def test_a_refused_resume_leaves_the_call_waiting(turns):
    refused = [resume(4, c0="wrong"), error(4, 3016, 7)]
    mended, stuck = turns(
        shop(), waiting(3), refused, resume(5, c0="right"), ack(5), done(3, 7),
        waiting(6), resume(7, "nowhere"), error(7, 3005, 7),
    )  # fmt: skip
    assert (mended.tool_calls[0].result, mended.errors[0].name) == ("right", "InvalidToolResults")
    assert (stuck.status, stuck.tool_calls[0].outcome) == ("incomplete", "waiting")


def test_a_resume_may_overtake_the_paused_event(turns):
    (turn,) = turns(
        shop(), ask(3, 7, "?"), calls(3), resume(4, c0="5"), paused(3), ack(4), done(3, 7)
    )
    assert [pause.ending for pause in turn.pauses] == ["resumed"]


def test_a_jump_skips_only_a_call_with_no_result(turns):
    both = [calls(3), calls(3, "c1"), paused(3), resume(4, "talk", c1="5"), ack(4)]
    (turn,) = turns(shop(), ask(3, 7, "?"), both, done(3, 7))
    assert [call.outcome for call in turn.tool_calls] == ["skipped", "resumed"]


def test_a_pause_node_may_time_out_and_go_on(turns):
    gate = paused(3, "gate", "pause_node", "50")
    (turn,) = turns(shop(), ask(3, 7, "?"), gate, token(3, 7, "Well."), done(3, 7))
    assert [(pause.ending, pause.timeout_ms) for pause in turn.pauses] == [("timed_out", 50)]
    assert findings(turn) == []


def test_variables_are_as_the_turn_began(record):
    changes = [
        [update(10, "gold", 4), ack(10), update(11, "bag", "map", "AddToSet"), ack(11)],
        [update(12, "gold", op="Reset"), ack(12), update(13, "bag", ["rope"], "RemoveFromSet")],
    ]
    pipelined = [update(14, "gold", "lots"), ask(5, 7, "?"), error(14, 3014, 7), done(5, 7)]
    path = record(
        shop(gold=10, bag=["rope"]),
        chat(3, "a", "b"),
        changes[0],
        chat(4, "a", "b"),
        changes[1],
        pipelined,
    )
    with opened(path) as source:
        every = list(TurnReader(source).turns())
        assert [TurnReader(source).turn(turn.id) for turn in every] == every
    assert [turn.variables for turn in every] == [
        {"gold": 10, "bag": ["rope"]},
        {"gold": 4, "bag": ["rope", "map"]},
        {"gold": 10, "bag": ["map"]},
    ]


def test_a_turn_says_which_gaps_touched_it(turns):
    def unheard(*steps):
        return [records.Pause(), *steps, records.Resume()]

    clean, holed, headless, endless, after = turns(
        shop(), chat(3, "a", "b"),
        ask(4, 7, "?"), unheard(token(4, 7, "lost")), done(4, 7),
        unheard(ask(5, 7, "lost")), done(5, 7),
        waiting(6), unheard(resume(7), ack(7), done(6, 7)),
        chat(8, "a", "b"), "hangup",
    )  # fmt: skip
    assert (clean.gaps, holed.gaps, after.gaps) == ([], ["paused"], [])
    assert (headless.input, headless.gaps) == (None, ["start_not_recorded"])
    assert (endless.status, endless.gaps) == ("incomplete", ["paused"])
    assert endless.tool_calls[0].outcome == "unknown"


@pytest.mark.parametrize("coalesce", [True, False])
def test_an_export_gives_the_same_turns_as_its_journal(record, tmp_path, coalesce):
    path = record(scenes.everything(), "hangup", records.Score("1:7:3", 0.5, "fair"))
    (file := tmp_path / "log.json").write_bytes(exported(path, coalesce=coalesce))
    with opened(path) as journal, opened(file) as export:
        assert list(TurnReader(export).turns()) == list(TurnReader(journal).turns())
        assert (TurnReader(export).turn("1:7:3").score, TurnReader(export).turn("1:7:3").note) == (
            0.5,
            "fair",
        )


def test_a_plugins_turn_for_a_request_is_no_conversation(record, tmp_path):
    edit = [
        m("LoadDialogRequest", request_id=4, agent_id=7),
        m("LoadDialogResponse", request_id=4, agent_id=7),
    ]
    log = document(record(shop(), chat(3, "a", "b"), edit, chat(5, "c", "d")))
    for event in log["events"]:
        if event["type"].startswith("LoadDialog"):
            event["turn"] = "1:7:4"
    for agent in log["agents"]:
        del agent["epoch"]
    (file := tmp_path / "unreal.json").write_text(json.dumps(log), "utf-8")
    with opened(file) as source:
        seen = [(turn.id, turn.preceded_by) for turn in TurnReader(source).turns()]
        assert seen == [("1:7:3", []), ("1:7:5", ["LoadDialogRequest"])]
        with pytest.raises(TryllError, match="no turn '1:7:4'"):
            TurnReader(source).turn("1:7:4")
    assert b'"file_access"' in exported(file, format="agent-actions")


def test_loading_a_turn_reads_no_more_from_a_longer_journal(tmp_path):
    def work(length):
        steps = [shop(), *(chat(request, "a", "b") for request in range(3, length))]
        with opened(write_journal(tmp_path / f"{length}.db", steps)) as source:
            instructions = []
            source.snapshot._db.set_progress_handler(lambda: instructions.append(1), 10)
            reader = TurnReader(source)
            reader.findings(reader.turn(f"1:7:{length // 2}"))
            return len(instructions)

    assert work(1000) < 1.2 * work(100)


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[key], (*path, key))


_RICH = events_of(
    [*shop(gold=1), *sale()[:-1], done(3, 7, report(lore("?", a="b"), picks("?", "x"), summary()))]
)
_PLACES = [(index, path) for index, e in enumerate(_RICH) for path in _places(e.payload) if path]
_ODD = [
    None,
    True,
    -1,
    1.5,
    1e308,
    10**400,
    "",
    " ",
    "NaN",
    "inf",
    "-3",
    [],
    [[]],
    [None],
    {},
    {"a": 1},
]


@settings(max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(_PLACES), st.sampled_from(_ODD)), max_size=12))
def test_whatever_the_payloads_hold_every_format_is_valid(damage):
    events = msgspec.json.decode(msgspec.json.encode(_RICH), type=list[type(_RICH[0])])
    for (index, path), odd in sorted(damage, key=lambda change: -len(change[0][1])):
        holder = events[index].payload
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = odd
    row = TurnRow(turn="1:7:3", agent_id=7, first_seq=6, last_seq=13, complete=True, duration_ms=1)
    turn = build_turn(Record(row, AgentRow(agent_id=7), events[5:], events[:5]))
    assert stats_of([summary_of(turn, findings(turn, [turn]))]).turns == 1
    valid("turn-trace", [turn_trace(turn)])
    valid("execution-trace", [execution_trace(turn)])
    valid("readback", readback(turn))
    valid("agent-actions", turn_actions(turn))


@pytest.mark.parametrize("debug_info", ["not JSON", "[1]", '{"schema_version": 9, "steps": []}'])
def test_diagnostics_of_an_unknown_shape_are_kept_as_they_came(turns, debug_info):
    (turn,) = turns(shop(), ask(3, 7, "?"), token(3, 7, "!"), done(3, 7, debug_info=debug_info))
    assert (turn.answer, turn.route, turn.has_diagnostics) == ("!", ["talk"], False)
    assert debug_info in (turn.diagnostics, json.dumps(turn.diagnostics))
