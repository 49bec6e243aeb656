import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.documents import as_unreal, document, saved, with_marker
from tests.support.talk import ask, create, done, error, hello, m, node_event, opening, token, turn
from tryll_protocol.agent_log.compare import MAX_DIFFERENCES, compare_logs
from tryll_protocol.agent_log.parse import read_log


def differences(first, second):
    a, b = saved(first), saved(second, sort_keys=True)
    return compare_logs(lambda: read_log([a], "a"), lambda: read_log([b], "b"))


def brief(first, second):
    return [found[:3] for found in differences(document(first), document(second))]


def life(agent, request, name, seconds=0.5):
    """All that one agent says and is told. It uses five request ids."""
    call = f"call-{request}"
    prompt = [{"role": "assistant", "tool_calls": [{"id": call, "name": "give"}]}]
    node = {"duration_s": seconds, "prep_us": seconds, "tokens_per_s": seconds, "prompt": prompt}
    result = {"call_id": call, "result": "ok"}
    return [
        *create(request, agent, default_model_name=name),
        ask(request + 1, agent, f"Hello, {name}"),
        node_event(request + 1, agent, "tool_call", call_id=call),
        m("ResumeAgentRequest", request_id=request + 2, agent_id=agent, tool_results=[result]),
        m("Ack", request_id=request + 2),
        ask(request + 3, agent, "Hurry"),
        error(request + 3, 3004, agent, f"agent {agent} is busy"),
        token(request + 1, agent, "Ahoy"),
        done(request + 1, agent, {"time_to_first_token_ms": seconds, "nodes": [node]}),
        m("GetAgentVariablesRequest", request_id=request + 4, agent_id=agent),
        m("GetAgentVariablesResponse", request_id=request + 4),
    ]


@given(st.permutations([0, 1, 2] * 12))
@pytest.mark.slow
def test_interleaving_ids_and_timings_are_no_difference(order):
    first = [hello(), *life(1, 10, "Ann"), *life(2, 20, "Bob"), *life(3, 30, "Cy")]
    lives = [life(9, 70, "Ann", 2), life(4, 50, "Bob", 3.25), life(2**64 - 1, 1, "Cy", 0)]
    assert brief(first, [hello(run_id="other"), *(lives[who].pop(0) for who in order)]) == []


def test_nor_are_the_exporter_epochs_or_a_connections_reason():
    ann, bob = [hello(), *life(1, 1, "Ann")], [hello(), *life(1, 1, "Bob")]
    first, second = document(ann, bob), document([], bob, ann) | {"server": {"version": "0.10.1"}}
    for log, reason in ((first, "reset"), (second, "closed")):
        log |= with_marker(log, "LogConnectionState", state="failed", reason=reason)
        log["events"][-1]["kind"] = "connection"
    assert differences(first, as_unreal(second)) == []


def test_a_score_follows_its_turns_new_id():
    def scored(agent, request, of):
        log = document([*turn(request, agent), *turn(request + 1, agent)][1::2])
        return with_marker(log, "LogScore", turn=f"1:{agent}:{of}", score=1)

    assert differences(scored(7, 3, of=3), scored(2, 8, of=8)) == []
    assert differences(scored(7, 3, of=3), scored(2, 8, of=9))[0].path == "events[2].payload.turn"


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ([token(3, 7, "Avast"), done(3, 7)], ("events[1].payload.text", '"Ahoy"', '"Avast"')),
        (
            [token(3, 7, "Ahoy", node_name="shout"), done(3, 7)],
            ("events[1].payload.node_name", '"talk"', '"shout"'),
        ),
        (
            [token(3, 7, "Ahoy"), done(3, 7, status="Cancelled")],
            ("events[2].payload.status", '"Success"', '"Cancelled"'),
        ),
        ([done(3, 7), token(3, 7, "Ahoy")], ("events[1]", "AnswerText", "TurnComplete")),
        ([done(3, 7)], ("events[1]", "AnswerText", "nothing")),
        (
            [token(3, 7, "Ahoy"), token(3, 7, "!"), done(3, 7)],
            ("events[2]", "nothing", "AnswerText"),
        ),
    ],
)
def test_a_change_is_shown_by_path(second, expected):
    first = [ask(3, 7, "Hi"), token(3, 7, "Ahoy"), done(3, 7)]
    assert brief(first, [ask(3, 7, "Hi"), *second])[0] == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"tokens_reused": 1}, {"tokens_reused": 0}),
        ({"flag": 1}, {"flag": True}),
        ({"results": [{"id": "a"}]}, {"results": [{"id": "b"}]}),
        ({"tool_calls": [{"params": {"wait_s": "1"}}]}, {"tool_calls": [{"params": {}}]}),
    ],
)
def test_diagnostics_that_are_not_timings_count(first, second):
    ((path, *_),) = brief([done(3, 7, first)], [done(3, 7, second)])
    assert path.startswith("events[0].payload.debug_info.")


def test_a_whole_float_is_its_integer():
    assert brief([done(3, 7, {"top_p": 1.0})], [done(3, 7, {"top_p": 1})]) == []


def test_answers_swapped_between_agents_differ():
    def talk(ann, bob):
        return [ask(1, 1, "Ann?"), ask(2, 2, "Bob?"), token(1, 1, ann), token(2, 2, bob)]

    assert len(brief(talk("yes", "no"), talk("no", "yes"))) == 2


def test_a_missing_agent_leaves_the_others_paired():
    both = [hello(), *life(1, 10, "Ann"), *life(2, 20, "Bob")]
    assert brief(both, [hello(), *life(1, 10, "Bob")]) == [
        ("events[1]", "CreateAgentRequest", "nothing")
    ]


def test_the_header_the_rows_and_the_markers_count():
    first, second = document([*opening(), *turn(3, 7)]), document([*opening(), *turn(3, 7)])
    second["protocol"]["version"] = 30
    second["agents"][0]["label"] = "Ann"
    second["turns"][0]["status"] = "error"
    found = differences(first, with_marker(second, "LogCaptureGap", reason="paused"))
    assert {each.path for each in found} == {
        "protocol.version",
        "events[7]",
        "turns[0].status",
        "agents[0].label",
    }


def test_a_long_text_is_cut_to_where_it_differs():
    ((_, first, second),) = brief(*([ask(3, 7, f"{'la ' * 99}{w}{' la' * 99}")] for w in "XY"))
    assert ("X" in first, "Y" in second, len(first) < 70) == (True, True, True)


def test_only_the_first_differences_are_given():
    assert len(brief(turn(3, 7, *"a" * 99), turn(3, 7, *"b" * 99))) == MAX_DIFFERENCES
