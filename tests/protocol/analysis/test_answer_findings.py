"""Answers that the server called a success."""

import pytest

from tests.support.model_turns import found_in, model_call, model_turn
from tryll_protocol.turns.turn import Node, Speech

CALLED = {"tool_calls": [{"name": "ring", "arguments_json": "{}"}]}


@pytest.mark.parametrize(
    ("answer", "kinds"),
    [
        ({"text": "I think so."}, []),
        ({"text": "He raised his", "finish_reason": "content_filter"}, ["answer_filtered"]),
        ({"text": "", "finish_reason": "SAFETY"}, ["answer_filtered"]),
        ({"finish_reason": "max_tokens"}, ["answer_cut"]),
        ({"finish_reason": "moon_phase"}, ["odd_ending"]),
        ({"text": " \n"}, ["empty_answer"]),
        (
            {"text": "", "reasoning": "Hm", "finish_reason": "length"},
            ["answer_cut", "empty_answer"],
        ),
        ({"text": "", "output": CALLED}, []),
        ({"text": "Lie.</think>No."}, ["reasoning_in_answer"]),
        ({"text": "<think>Lie.</think>"}, ["reasoning_in_answer", "empty_answer"]),
    ],
)
def test_each_bad_answer_has_its_kind(answer, kinds):
    assert [*found_in(model_turn(model_call(**answer)))] == kinds


@pytest.mark.parametrize(
    "excuse",
    [
        {"kind": "embedding"},
        {"kind": "warm_up"},
        {"status": "cancelled"},
        {"gaps": ["paused"]},
        {"speech": Speech(audio_ms=900)},
    ],
)
def test_silence_with_a_reason_is_no_empty_answer(excuse):
    assert "empty_answer" not in found_in(model_turn(model_call(text=""), **excuse))


@pytest.mark.parametrize(("text", "kinds"), [("", ["empty_answer"]), ("for the graph", [])])
def test_a_tryll_node_is_silent_only_if_it_wrote_nothing(text, kinds):
    node = Node(name="talk", type="Generate", text=text, output={"text": text})
    assert [*found_in(model_turn(node, answer=""))] == kinds
