"""What Tryll's nodes report, and a turn's speech and gaps, read straight from events."""

import pytest
from msgspec.structs import replace

from tests.support.scenes import node, prompt, report, talk
from tests.support.talk import ask, create, done, events_of, m, token
from tryll_protocol.agent_log.model import AgentRow, TurnRow
from tryll_protocol.analysis.findings import findings
from tryll_protocol.turns.build import Record, build_turn
from tryll_protocol.turns.details import details, missing_diagnostics
from tryll_protocol.turns.turn import Speech

GAP = m("LogCaptureGap", reason="paused")


def built(*messages, status="success"):
    """Whatever is outside the turn is around it."""
    events = [
        replace(event, kind="marker") if event.type == GAP.type else event
        for event in events_of(messages)
    ]
    own = [event for event in events if event.turn]
    row = TurnRow(
        turn=own[0].turn,
        agent_id=7,
        first_seq=own[0].seq,
        last_seq=own[-1].seq,
        complete=True,
        status=status,
        duration_ms=own[-1].t_ms - own[0].t_ms,
    )
    around = [event for event in events if not event.turn]
    return build_turn(Record(row, AgentRow(agent_id=7), own, around))


def ran(*nodes, before=()):
    return built(*before, ask(3, 7, "Ahoy"), done(3, 7, report(*nodes)))


def shown(one):
    return {detail.label: detail.text for detail in details(ran(one).nodes[0])}


def test_attributes_are_shown_and_are_no_intent():
    choices = [{"id": "angry", "prob": 0.9}, {"id": "calm", "prob": 0.1}]
    attributes = [
        {"name": "mood", "value": "angry", "status": "ok", "triggered": True, "choices": choices},
        {"name": "armed", "value": "false", "p_true": 0.25},
    ]
    sort = node(
        "ClassifyAttributesLLM", "sort", output={"classification": {"attributes": attributes}}
    )
    assert shown(sort) == {
        "mood": "angry (triggered, angry 0.90, calm 0.10)",
        "armed": "false (p_true 0.25)",
    }
    assert ran(sort).nodes[0].intent is None


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        (
            {"output": {"classification": {"topk": [{"intent": "haggle", "distance": 0.31}]}}},
            {"candidate 1": "haggle at distance 0.31"},
        ),
        (
            {"tts": {"time_to_first_audio_ms": 430, "speaker": "ann"}},
            {"first audio": "430 ms", "voice": "speaker ann"},
        ),
        (
            {"engine": {"scheduler": {"last_job": {"queue_wait_us": 400_000}}}},
            {"queue wait": "400 ms"},
        ),
        (
            {"engine": {"llama_perf": {"eval_tokens": 12, "eval_ms": 70, "prompt_eval_tokens": 1}}},
            {"generated": "12 tokens in 70 ms, summed over this context's turns so far"},
        ),
        (
            {"output": {"matched": False, "operand_text": "7", "text": "elsewhere"}},
            {"matched": "false", "operand text": "7"},
        ),
        ({"skipped": {"reason": "below_threshold"}}, {"skipped": "below_threshold"}),
    ],
)
def test_a_nodes_report_is_worded(reported, expected):
    assert shown(node("Any", "it", **reported)) == expected


def test_the_setting_for_missing_figures_is_named():
    (sentence,) = missing_diagnostics(ran(node("Generate", "talk")))
    assert "include_engine_diagnostics" in sentence
    assert missing_diagnostics(ran(talk(prompt("Ahoy"), "Aye."))) == []


def unparsed(mode):
    output = {"parse_failure": "unclassified", "parse_fallback": True}
    return node("ToolCall", "it", parameters={"mode": mode}, output=output)


@pytest.mark.parametrize(
    ("kind", "bad", "good"),
    [
        (
            "summary_failed",
            *(node("Summarize", "it", skipped={"reason": r}) for r in ("model_error", "cancelled")),
        ),
        ("memory_failed", *(node("WriteToMemory", "it", exit) for exit in ("failed", "written"))),
        (
            "no_instruction",
            *(
                node("IntentToInstruction", "it", output={"found": False, "intent": i})
                for i in ("haggle", "")
            ),
        ),
        (
            "attributes_failed",
            *(
                node("ClassifyAttributesLLM", "it", output={"classification": {"status": s}})
                for s in ("failed", "empty_input")
            ),
        ),
        ("parse_failure", unparsed("require_call"), unparsed("call_or_answer")),
    ],
)
def test_a_failure_inside_a_successful_turn_is_a_finding(kind, bad, good):
    assert [finding.kind for finding in findings(ran(bad))] == [kind]
    assert findings(ran(good)) == []


@pytest.mark.parametrize(("keeps", "kinds"), [(True, 2), (False, 0)])
def test_an_agent_that_keeps_no_history_loses_none(keeps, kinds):
    made = create(2, 7, maintain_dialogue_history=keeps)
    first = ran(talk(prompt("Example", "Its answer", "Ahoy"), "Aye.", reused=0), before=made)
    second = ran(talk(prompt("Avast"), "Eh?", decoded=200, reused=4), before=made)
    assert len(findings(second, [first])) == kinds


@pytest.mark.parametrize(
    ("chunks", "parts"),
    [
        ([token(3, 7, "We "), GAP, token(3, 7, "noon.")], ["We ", "noon."]),
        ([GAP, token(3, 7, "noon.")], ["", "noon."]),
        ([token(3, 7, "We "), GAP], ["We ", ""]),
        ([token(3, 7, "Aye.", is_final=True), GAP], ["Aye."]),
        ([token(3, 7, "We "), GAP, token(3, 7, "We sail.", is_delta=False)], ["We sail."]),
        ([token(3, 7, "A"), m(GAP.type, reason="paused", missed=0), token(3, 7, "ye")], ["Aye"]),
    ],
)
def test_a_gap_shows_where_it_may_have_taken_words(chunks, parts):
    assert built(ask(3, 7, "Ahoy"), *chunks, done(3, 7)).answer_parts == parts


def test_trylls_speech_is_read_from_transcripts_and_sizes():
    ids = {"request_id": 3, "agent_id": 7}
    heard = m("WireTranscriptUpdate", text="Ahoy", kind="UtteranceFinal", audio_ms_consumed=900)
    mono = {"sample_rate": 16_000, "channels": 1, "bits_per_sample": 16}
    second = m("TtsAudioFrame", **ids, pcm=bytes(32_000))
    voiced = [m("TtsAudioFormatFrame", **ids, format=mono), second, second, done(3, 7)]
    assert built(heard, ask(3, 7, "Ahoy"), *voiced).speech == Speech(
        heard="Ahoy", heard_ms=900, first_audio_ms=20, audio_ms=2000
    )
    cut = built(heard, ask(3, 7, "Typed"), *voiced, status="cancelled").speech
    assert (cut.heard, cut.interrupted_ms, cut.played_ms) == (None, 20, 20)
