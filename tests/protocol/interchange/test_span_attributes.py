"""A model server's call in the names of OpenTelemetry's and OpenInference's conventions."""

import json

import pytest

from tryll_protocol.interchange.spans import spans_of
from tryll_protocol.turns.turn import Exchange, Node, PromptMessage, Turn


class AnyIds:
    session = "s"

    def span(self, *place):
        return repr(place).encode()


def model_call(dialect="openai.chat", response=None, **facts):
    exchange = Exchange(dialect=dialect, response=response)
    node = Node(
        name="model", type="Generate", text="Aye.", answer="Aye.", exchange=exchange, **facts
    )
    place = {"id": "1", "epoch": 1, "agent_id": 1, "first_seq": 1, "last_seq": 1, "started_at": 0}
    turn = Turn(**place, label="Odile", status="success", complete=True, nodes=[node])
    turn.translated_from, turn.ttft_ms, turn.has_diagnostics = dialect, 900, True
    return spans_of(turn, AnyIds(), {})[-1].attributes


def test_the_model_asked_for_is_told_from_the_one_that_answered():
    def models(call):
        return call["gen_ai.request.model"], call.get("gen_ai.response.model")

    renamed = model_call(model="toy-2031", parameters={"requested_model": "toy"})
    assert models(renamed) == ("toy", "toy-2031")
    assert models(model_call(model="toy", response={"model": "toy"})) == ("toy", "toy")
    assert models(model_call(model="toy", response={})) == ("toy", None)


def test_reasoning_is_counted_and_may_be_the_first_chunk():
    call = model_call(
        output_tokens=90, reasoning_tokens=88, cache_write_tokens=7, first_token_ms=20
    )
    assert call["gen_ai.usage.reasoning.output_tokens"] == 88
    assert call["gen_ai.usage.cache_creation.input_tokens"] == 7
    assert call["gen_ai.response.time_to_first_chunk"] == 0.02


def test_a_tools_result_names_its_call():
    call = model_call(prompt=[PromptMessage("tool", "2 coins", call_id="call_2")])
    (message,) = json.loads(call["gen_ai.input.messages"])
    assert message["parts"] == [
        {"type": "tool_call_response", "id": "call_2", "response": "2 coins"}
    ]
    assert call["llm.input_messages.0.message.tool_call_id"] == "call_2"


@pytest.mark.parametrize(
    ("dialect", "reason", "names"),
    [
        ("anthropic.messages", "end_turn", ["anthropic", "chat", "stop"]),
        ("gemini.generate", "MAX_TOKENS", ["gcp.gemini", "generate_content", "length"]),
        ("openai.completions", "refusal", ["openai", "text_completion", "content_filter"]),
        ("kobold.generate", "strange", ["koboldcpp", "text_completion", "strange"]),
    ],
)
def test_providers_operations_and_endings_have_the_conventions_names(dialect, reason, names):
    call = model_call(dialect, finish_reason=reason)
    given = [call["gen_ai.provider.name"], call["gen_ai.operation.name"]]
    assert given + call["gen_ai.response.finish_reasons"] == names
    assert call["tryll.finish_reason"] == reason
