import json

import pytest

from tests.support import scenes
from tests.support.journals import exported, opened, write_journal
from tests.support.talk import ask, create, done, session, token, turn
from tryll_capture.journal.write import records
from tryll_capture.recordings.reader import TurnReader
from tryll_protocol.interchange.span_ids import identify
from tryll_protocol.interchange.spans import spans_of
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.turns.build import build_turn


def read(path):
    with opened(path) as source:
        return {row.turn: TurnReader(source).record(row.turn) for row in source.turn_rows()}


def traced(record):
    return spans_of(build_turn(record), identify(record, "rig-1"), {"host.name": "rig-1"})


def named(spans, name):
    return [span for span in spans if span.name == name]


def ids(path, machine="rig-1"):
    return {name: identify(record, machine) for name, record in read(path).items()}


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return write_journal(tmp_path_factory.mktemp("spans") / "journal.db", scenes.everything())


@pytest.fixture(scope="module")
def traces(journal):
    return {int(name.split(":")[2]): traced(record) for name, record in read(journal).items()}


def test_a_turn_is_a_tree_of_nodes_model_calls_retrievals_and_tools(traces):
    names = {span.id: span.name for span in traces[3]}
    assert [
        (names.get(span.parent), span.name, span.attributes["openinference.span.kind"])
        for span in traces[3]
    ] == [
        (None, "invoke_agent Agent 7", "AGENT"),
        ("invoke_agent Agent 7", "node lore", "CHAIN"),
        ("node lore", "retrieval lore.json", "RETRIEVER"),
        ("invoke_agent Agent 7", "node tools", "CHAIN"),
        ("node tools", "chat tiny-1b-q4", "LLM"),
        ("invoke_agent Agent 7", "node talk", "CHAIN"),
        ("node talk", "chat tiny-1b-q4", "LLM"),
        ("invoke_agent Agent 7", "execute_tool price", "TOOL"),
    ]


def test_every_span_lies_in_its_parent_and_names_its_session_and_machine(traces):
    spans = {span.id: span for trace in traces.values() for span in trace}
    assert len(spans) == sum(map(len, traces.values()))
    assert len({span.attributes["session.id"] for span in spans.values()}) == 1
    for span in spans.values():
        parent, operation = spans.get(span.parent, span), span.name.split()[0]
        assert parent.start_ms <= span.start_ms <= span.end_ms <= parent.end_ms
        assert span.attributes.get("gen_ai.operation.name", operation) == operation
        assert span.attributes["host.name"] == "rig-1"
        assert None not in span.attributes.values()


def test_a_model_call_speaks_both_vocabularies(traces):
    picking, talking = (span.attributes for span in named(traces[3], "chat tiny-1b-q4"))
    assert json.loads(talking["gen_ai.input.messages"]) == [
        {"role": "system", "parts": [{"type": "text", "content": scenes.PERSONA}]},
        {"role": "user", "parts": [{"type": "text", "content": "How much is rope?"}]},
    ]
    assert json.loads(talking["gen_ai.output.messages"])[0]["finish_reason"] == "stop"
    assert talking["llm.input_messages.1.message.content"] == "How much is rope?"
    assert talking["llm.output_messages.0.message.content"] == "Five gold."
    assert talking["gen_ai.usage.input_tokens"] == talking["llm.token_count.prompt"] == 100
    assert talking["gen_ai.usage.cache_read.input_tokens"] == 70
    assert talking["gen_ai.request.temperature"] == 0.7
    assert "gen_ai.request.seed" not in talking
    assert json.loads(picking["gen_ai.output.messages"])[0]["parts"] == [
        {"type": "tool_call", "id": "c0", "name": "price", "arguments": {"item": "rope"}}
    ]
    offered = json.loads(picking["llm.tools.0.tool.json_schema"])["function"]
    assert offered["parameters"]["properties"]["item"]["type"] == "string"
    assert json.loads(picking["gen_ai.tool.definitions"])[0]["name"] == "price"


def test_a_tool_has_its_arguments_and_result_and_a_retrieval_its_documents(traces):
    tool = named(traces[3], "execute_tool price")[0].attributes
    assert tool["gen_ai.tool.call.arguments"] == tool["input.value"] == '{"item":"rope"}'
    assert tool["gen_ai.tool.call.result"] == tool["output.value"] == "5 gold"
    found = named(traces[3], "retrieval lore.json")[0].attributes
    assert json.loads(found["gen_ai.retrieval.documents"]) == [{"id": "rope", "score": 0.75}]
    assert found["retrieval.documents.0.document.content"] == "Rope comes from Hemp Isle."


@pytest.mark.parametrize(("request_id", "total"), [(3, 12), (40, 9), (60, 8)])
def test_the_model_calls_add_up_to_the_turns_output_tokens(traces, request_id, total):
    counts = [span.attributes.get("llm.token_count.completion", 0) for span in traces[request_id]]
    assert sum(counts) == total


def test_failures_are_errors_and_a_cancel_is_not(traces):
    assert {n: (t[0].status, t[0].attributes.get("error.type")) for n, t in traces.items()} == {
        3: ("ok", None),
        10: ("unset", None),
        20: ("ok", None),
        30: ("error", "pausetimedout"),
        40: ("ok", None),
        41: ("error", "AgentBusy"),
        50: ("error", "InferenceFailed"),
        60: ("ok", None),
        70: ("error", "incomplete"),
    }
    assert "no VRAM" in named(traces[50], "chat tiny-1b-q4")[0].message
    assert named(traces[30], "execute_tool price")[0].attributes["error.type"] == "timed_out"


def test_without_diagnostics_the_answer_and_its_tokens_arrive_and_no_prompt_is_made_up(tmp_path):
    steps = [ask(3, 7, "Hi"), token(3, 7, "Ahoy"), done(3, 7, tokens_generated=2)]
    root, _, chat = traced(read(write_journal(tmp_path / "j.db", steps))["1:7:3"])
    assert (root.attributes["input.value"], root.attributes["output.value"]) == ("Hi", "Ahoy")
    assert chat.attributes["gen_ai.usage.output_tokens"] == 2
    assert not {"gen_ai.input.messages", "llm.token_count.prompt"} & chat.attributes.keys()


def test_a_guardrail_and_a_pause_node_have_spans(tmp_path):
    guard = scenes.node("RegexGuardrail", "guard", output={"triggered": False})
    steps = [
        ask(3, 7, "Hi"),
        scenes.paused(3, "wait", "pause_node"),
        scenes.resume(4),
        done(3, 7, scenes.report(guard, scenes.node("Pause", "wait"))),
    ]
    spans = traced(read(write_journal(tmp_path / "j.db", steps))["1:7:3"])
    assert [span.name for span in spans[1:]] == ["node guard", "node wait", "pause wait"]
    assert spans[1].attributes["openinference.span.kind"] == "GUARDRAIL"


@pytest.mark.parametrize(
    "options",
    [{}, {"coalesce": False}, {"turn": "1:7:60"}, {"redactor": Redactor(all_text=True)}],
    ids=["whole", "unmerged", "one turn", "redacted"],
)
def test_an_export_has_the_journals_ids_on_any_machine(journal, tmp_path, options):
    file = tmp_path / "log.json"
    file.write_bytes(exported(journal, **options))
    from_file = ids(file, machine="elsewhere")
    assert from_file
    assert from_file.items() <= ids(journal).items()


def test_the_same_script_has_other_ids_in_another_run_or_connection(tmp_path):
    def play(run_id):
        return [*session(run_id=run_id), *create(2, 7), *turn(3, 7, "Ahoy"), "hangup"]

    found = [
        *ids(write_journal(tmp_path / "a.db", [play("a"), play("a")])).values(),
        *ids(write_journal(tmp_path / "b.db", play("b"))).values(),
    ]
    assert len({each.trace for each in found}) == len({each.session for each in found}) == 3


def test_a_session_whose_opening_was_cleared_is_told_apart_by_its_machine(tmp_path):
    steps = [scenes.shop(), records.Clear(), turn(3, 7, "Ahoy"), turn(4, 7, "Ahoy")]
    journal = write_journal(tmp_path / "j.db", steps)
    found = [*ids(journal, "rig-1").values(), *ids(journal, "rig-2").values()]
    assert len({each.session for each in found}) == len({each.trace for each in found}) == 2
