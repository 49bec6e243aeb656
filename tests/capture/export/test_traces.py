"""The four formats and the reflection text, from recorded conversations."""

import json
import tracemalloc

import pytest

from tests.support import scenes
from tests.support.command import cli
from tests.support.journals import exported, opened, write_journal
from tests.support.scenes import ack, calls, chat, paused, resume, sale, shop
from tests.support.talk import START_MS, ask, done, m, token
from tests.support.trace_schemas import VALIDATORS, valid
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.write import records
from tryll_capture.recordings.reader import TurnReader
from tryll_protocol.analysis.stats import stats_of
from tryll_protocol.redaction.redactor import Redactor

FORMATS = [*VALIDATORS, "reflection"]
KEY = "sk-proj-a1B2c3D4e5F6g7H8i9J0k1L2"


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    steps = [scenes.everything(), "hangup", records.Score("1:7:3", 0.75, "Curt.")]
    return write_journal(tmp_path_factory.mktemp("traces") / "j.db", steps, text=True)


def parsed(format, data):
    return valid(format, [json.loads(line) for line in data.splitlines()])


def lines(path, format, **options):
    return parsed(format, exported(path, format=format, **options))


def pick(table, keys):
    return tuple(table[key] for key in keys.split())


def test_a_turn_trace_has_the_call_its_approval_and_the_metrics(journal):
    (trace,) = lines(journal, "turn-trace", turn="1:7:3")
    began = START_MS + 60
    assert pick(trace, "started_at ended_at model_name") == (began, began + 500, "tiny-1b-q4")
    assert pick(trace, "task final_message outcome") == (
        "How much is rope?",
        "Five gold.",
        "Success",
    )
    assert pick(trace, "visible_tools visible_tool_count") == (["price"], 1)
    assert pick(trace["tool_calls"][0], "invocation result duration_ms") == (
        {"id": "c0", "tool_name": "price", "input": {"item": "rope"}},
        {"invocation_id": "c0", "ok": True, "output": "5 gold"},
        20,
    )
    assert [pick(entry, "decision at_ms") for entry in trace["capabilities"]] == [
        ("Requested", began + 10),
        ("Granted", began + 30),
    ]
    counts = "input_tokens cache_read_tokens output_tokens tool_call_count approval_count"
    assert pick(trace["metrics"], counts) == (200, 140, 12, 1, 1)


@pytest.mark.parametrize(
    ("request_id", "approval", "capability", "outcome"),
    [
        (3, "approved", "Granted", "Success"),
        (10, "denied", "Denied", {"Stopped": "the turn was cancelled"}),
        (20, "denied", "Denied", "PartialSuccess"),
        (30, "requested", "Expired", {"Stopped": "a pause timed out"}),
        (70, "requested", "Expired", {"Stopped": "the connection dropped before the turn ended"}),
    ],
)
def test_the_end_of_a_pause_is_its_decision(journal, request_id, approval, capability, outcome):
    (trace,) = lines(journal, "turn-trace", turn=f"1:7:{request_id}")
    assert [entry["decision"] for entry in trace["approvals"]] == [approval]
    assert [entry["decision"] for entry in trace["capabilities"]] == ["Requested", capability]
    assert trace["outcome"] == outcome


def test_an_error_that_came_twice_is_told_once(journal):
    (trace,) = lines(journal, "turn-trace", turn="1:7:50")
    assert trace["outcome"] == {"Failed": "4001 InferenceFailed in talk: no VRAM"}


def test_an_execution_trace_has_nodes_as_steps_and_the_score_as_feedback(journal):
    sold, *others = lines(journal, "execution-trace")
    assert sold["inputs"]["data"] == {"input": "How much is rope?", "variables": {"gold": 10}}
    assert sold["outputs"]["data"]["answer"] == "Five gold."
    assert sold["outputs"]["lm_usage"]["total_tokens"] == 212
    assert [name for name, _ in sold["intermediate_steps"]] == ["lore", "tools", "talk"]
    assert pick(sold["feedback"], "score feedback") == (0.75, "Curt.")
    busy = next(trace for trace in others if trace["metadata"]["turn"] == "1:7:41")
    assert pick(busy, "outputs feedback errors") == (None, None, ["3004 AgentBusy: agent is busy"])


def test_a_reflection_has_only_the_sections_that_apply(journal):
    def outline(turn):
        text = exported(journal, format="reflection", turn=turn).decode()
        return [line for line in text.splitlines() if line and "{" not in line]

    assert outline("1:7:3") == [
        "# Turn 1:7:3", "Input:", "Execution Steps:", "Output:",
        "Evaluation:", "Score: 0.750", "Feedback: Curt.",
    ]  # fmt: skip
    assert outline("1:7:41")[1:] == ["Input:", "Errors:", "- 3004 AgentBusy: agent is busy"]


def test_rules_fill_in_verifiers_and_feedback(journal, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[[rule]]\nname="polite"\nmust_contain="please"\n[[rule]]\nno_gaps=true', "utf-8"
    )

    def export(format, **options):
        return cli(
            "export",
            "--journal",
            journal,
            "--format",
            format,
            "--rules",
            rules,
            "-o",
            "-",
            **options,
        )

    results = parsed("turn-trace", export("turn-trace").stdout)[0]["verifier_results"]
    assert [pick(result, "verifier command passed") for result in results] == [
        ("polite", 'must_contain = ["please"]', False),
        ("rule 2", "no_gaps = true", True),
    ]
    scored, unscored, *_ = parsed("execution-trace", export("execution-trace").stdout)
    fault = 'polite: the answer lacks "please"'
    assert pick(scored["feedback"], "score feedback") == (0.75, f"Curt.; {fault}")
    assert pick(unscored["feedback"], "score feedback") == (0.5, f"1 of 2 rules passed; {fault}")
    assert "no place for --rules" in export("readback", expect=2).stderr


def test_a_readback_has_all_eleven_variants(journal):
    first = {}
    for entry in lines(journal, "readback"):
        first.setdefault(entry.pop("entry"), entry)
    hit = {"lane": "retrieved_context", "source": "lore.json#rope", "estimated_tokens": 7}
    call = {
        "id": "c0",
        "tool": "price",
        "effect": "external_side_effect",
        "input": {"item": "rope"},
    }
    result = {"summary": "5 gold", "data": "5 gold", "artifacts": [], "visibility": "model"}
    c0 = {"call_id": "c0"}
    assert first == {
        "context_fragment": {
            "turn_id": "1:7:3",
            "fragment": hit | {"content": "Rope comes from Hemp Isle."},
        },
        "tool_call": {"turn_id": "1:7:3", "call": call},
        "approval_granted": c0 | {"actor_id": "game"},
        "tool_result": {"result": c0 | result},
        "model_message": {
            "turn_id": "1:7:3",
            "message": {"role": "assistant", "content": "Five gold."},
            "served_model": "tiny-1b-q4",
        },
        "approval_denied": c0
        | {"actor_id": "game", "reason": "the turn was cancelled while the call waited"},
        "policy_denied": c0 | {"reason": "the game resumed at decline and gave no result"},
        "tool_failed": c0 | {"reason": "the pause timed out before the game resumed it"},
        "tool_proposals_rejected": {"turn_id": "1:7:40", "reason": "malformed_call: byte 7"},
        "context_compacted": {
            "turn_id": "1:7:40",
            "estimated_tokens_before": 400,
            "estimated_tokens_after": 3,
            "dropped_turn_start": 2,
            "dropped_turn_end_exclusive": 6,
        },
        "model_failed": {"turn_id": "1:7:50", "step": 0, "reason": "no VRAM"},
    }


def test_a_disconnect_fails_the_call_that_was_waiting(journal):
    last = lines(journal, "readback")[-1]
    assert pick(last, "entry reason") == (
        "tool_failed",
        "the connection dropped while the call waited",
    )


def test_prompt_messages_go_into_lanes(tmp_path):
    path = write_journal(tmp_path / "j.db", [shop(), chat(3, "a", "b", "c", "d")])
    lanes = [entry["fragment"]["lane"] for entry in lines(path, "readback")[:-1]]
    assert lanes == ["system_contract", "recent_turns", "recent_turns", "current_task"]


def test_actions_have_all_five_types(journal):
    actions = lines(journal, "agent-actions")
    assert [pick(action, "action_type name success file_operation") for action in actions] == [
        ("skill_invocation", "lore", True, None),
        ("tool_call", "price", True, None),
        *[("tool_call", "price", False, None)] * 3,
        ("skill_invocation", "mood", True, None),
        ("skill_invocation", "lore", True, None),
        ("web_access", "tiny-1b", True, None),
        ("file_access", "saves/barnaby.dialog", True, "write"),
        ("file_access", "saves/none.memory", False, "read"),
        ("command_execution", "dump", True, None),
        ("tool_call", "price", False, None),
    ]
    told = ('{"item":"rope"}', "5 gold", 20, "2026-01-02T03:04:05.070Z")
    assert pick(actions[1], "arguments result duration_ms timestamp") == told
    assert json.loads(actions[5]["result"])["label"] == "haggle"
    assert len({action["id"] for action in actions}) == len(actions)
    assert lines(journal, "agent-actions", turn="1:7:3") == actions[:2]


def test_a_save_whose_field_was_renamed_is_still_named_after_it(tmp_path):
    steps = [shop(), m("SaveDialogRequest", request_id=3, agent_id=7, slot="autumn")]
    (save,) = lines(write_journal(tmp_path / "j.db", steps, text=True), "agent-actions")
    assert save["name"] == "autumn"


def test_requests_with_no_known_layout_or_no_answer_are_still_actions(tmp_path):
    steps = [
        shop(),
        m("LoadDialogRequest", request_id=3, agent_id=7),
        m("LoadDialogResponse", request_id=3, agent_id=7),
        m("DownloadModelRequest", request_id=4, model_name="big"),
        m("DownloadComplete", request_id=4, success=False, error="disk full"),
        m("SaveGameMemoryRequest", request_id=5),
        "hangup",
        m("DebugCommandRequest", request_id=5),
    ]
    load, download, save, debug = lines(write_journal(tmp_path / "j.db", steps), "agent-actions")
    assert pick(load, "name arguments success") == ("LoadDialog", None, True)
    assert load["metadata"]["undecoded"] == "true"
    assert (download["success"], json.loads(download["result"])["error"]) == (False, "disk full")
    assert (save["success"], save["result"][:4]) == (False, "1002")
    assert (debug["duration_ms"], debug["metadata"]["outcome"]) == (None, "unanswered")


def test_a_long_result_is_cut_between_characters(tmp_path):
    path = write_journal(tmp_path / "j.db", [shop(), sale(result="a" + "\U0001f99c" * 2000)])
    _, action = lines(path, "agent-actions")
    assert action["result"] == "a" + "\U0001f99c" * 1023
    assert action["metadata"]["result_truncated"] == "true"


@pytest.mark.parametrize("format", FORMATS)
def test_a_journal_and_its_export_always_give_the_same_bytes(journal, tmp_path, format):
    (file := tmp_path / "log.json").write_bytes(exported(journal))
    assert exported(file, format=format) == exported(journal, format=format)


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    said = f"secret_door=north, key {KEY}, ask wren@example.com"
    steps = [
        shop(note=said),
        chat(3, said, said, system=said, also=[scenes.lore(said, a=said), scenes.summary(said)]),
        ask(4, 7, said),
        calls(4, item=said, password="hunter22"),
        paused(4),
        resume(5, c0=said),
        ack(5),
        token(4, 7, KEY[:9]),
        token(4, 7, KEY[9:20]),
        token(4, 7, KEY[20:]),
        done(4, 7),
        m("SaveDialogRequest", request_id=6, agent_id=7, path=r"C:\Users\wrenna\a.dialog"),
        m("ErrorResponse", request_id=6, code=3020, message=said),
        records.Label("7", said),
        records.Score("1:7:3", 1, said),
    ]
    return write_journal(tmp_path_factory.mktemp("leaky") / "j.db", steps, text=True)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("all_text", [False, True])
def test_every_format_is_redacted(leaky, format, all_text):
    plain = exported(leaky, format=format).decode()
    safe = exported(leaky, format=format, redactor=Redactor(all_text=all_text)).decode()
    assert KEY in plain
    assert [word for word in (KEY[9:20], "wren@", "hunter22", "wrenna") if word in safe] == []
    assert ("secret_door=north" in safe) != all_text
    assert safe.count("\n") == plain.count("\n")
    if format in VALIDATORS:
        parsed(format, safe)


def test_rules_judge_the_real_text_and_do_not_leak_it(leaky, tmp_path):
    (rules := tmp_path / "rules.toml").write_text(f'[[rule]]\nmust_not_contain = "{KEY}"', "utf-8")
    with opened(leaky) as source:
        job = ExportJob(source, format="execution-trace", redactor=Redactor(), rules=rules)
        text = b"".join(job.render()).decode()
    assert parsed("execution-trace", text)[1]["feedback"]["score"] == 0
    assert KEY not in text


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_turns(tmp_path):
    """tests/bench/journal.py shows the same of whole processes at 100,000 turns."""

    def growth(items):
        tracemalloc.start()
        try:
            held = [
                tracemalloc.get_traced_memory()[0] for n, _ in enumerate(items) if n in (100, 500)
            ]
        finally:
            tracemalloc.stop()
        return held[1] - held[0]

    steps = [shop(), *(chat(request, "a" * 2000, f"{request}") for request in range(3, 510))]
    with opened(write_journal(tmp_path / "j.db", steps, packed=False)) as source:
        assert growth(ExportJob(source, format="execution-trace").render()) < 200_000
        assert growth(TurnReader(source).turns()) < 200_000
        assert stats_of(TurnReader(source).summaries()).turns == 507
