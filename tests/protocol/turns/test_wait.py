"""The split of a turn's wait, and how lengths of time are written."""

import pytest

from tests.support.model_turns import found_in, model_call, model_turn, summary
from tryll_protocol.turns.details import duration
from tryll_protocol.turns.turn import Node, OtherCall
from tryll_protocol.turns.wait import Wait, spell_wait, wait_of

TIMED = {"load_ms": 200, "prefill_ms": 800, "decode_ms": 1000, "output_tokens": 20}


def test_what_a_server_did_not_time_is_its_queue():
    turn = summary(model_call("ollama.chat", duration_ms=5000, **TIMED))
    assert (turn.wait, turn.tokens_per_s) == (Wait(3000, 200, 800, 1000), 20)


def test_time_after_the_first_token_is_never_queue():
    turn = model_turn(model_call(duration_ms=5000, first_token_ms=1100, **TIMED))
    said = "queue 100 ms, load 200 ms, prefill 800 ms, generation 1 s, other 2.9 s"
    assert spell_wait(wait_of(turn), 5000, 0) == said


def test_a_hosted_stream_tells_only_its_generation():
    node = model_call(
        duration_ms=1200, first_token_ms=1000, output_tokens=120, reasoning_tokens=100
    )
    turn = summary(node)
    assert (turn.wait, turn.tokens_per_s) == (Wait(generation_ms=200), 100)
    said = "generation 200 ms, other 1 s (not known: queue, load, prefill)"
    assert spell_wait(turn.wait, 1200, 0) == said


def test_a_whole_answer_with_no_times_has_no_parts_and_no_speed():
    turn = summary(model_call(output_tokens=20))
    assert (turn.wait, turn.tokens_per_s) == (Wait(), None)


def test_the_parts_of_a_tool_loop_and_its_pause_add_up():
    calls = [model_call(start_ms=start, duration_ms=2100, **TIMED) for start in (0, 2600)]
    parts = wait_of(model_turn(*calls)).breakdown(4700, 500)
    assert list(parts.values()) == [200, 400, 1600, 2000, 500, 0]


def test_trylls_generation_is_what_its_queue_and_prefill_leave():
    node = Node(name="talk", type="Generate", duration_ms=2500, queue_ms=1500, prefill_ms=200)
    turn = model_turn(node, output_tokens=40, answer="Aye.")
    assert wait_of(turn) == Wait(1500, None, 200, 800)
    assert found_in(turn) == {"queued": "talk waited 1.5 s in the server's queue"}


@pytest.mark.parametrize("sent_ms", [-500, 3])
def test_a_queued_call_names_the_call_ahead_and_not_one_beside_it(sent_ms):
    ahead = OtherCall(turn="1:2:1", kind="summary", start_ms=sent_ms, end_ms=2990)
    beside = OtherCall(turn="1:3:1", start_ms=-100, end_ms=4800)
    turn = model_turn(model_call(duration_ms=5000, **TIMED), overlapping=[beside, ahead])
    said = "the call waited 3 s in the server's queue, behind 1:2:1 (summary)"
    assert found_in(turn) == {"queued": said}
    assert found_in(model_turn(model_call(duration_ms=2020, **TIMED), overlapping=[beside])) == {}


@pytest.mark.parametrize(("fingerprint", "kinds"), [("fp_ollama", ["queued"]), ("fp_7a", [])])
def test_with_no_times_only_ollama_is_taken_to_answer_one_at_a_time(fingerprint, kinds):
    node = model_call(response={"system_fingerprint": fingerprint}, first_token_ms=900)
    turn = model_turn(node, overlapping=[OtherCall(turn="1:2:1", start_ms=-50, end_ms=800)])
    assert [*found_in(turn)] == kinds


def test_a_duration_has_about_three_digits():
    written = map(duration, (0.42, 85.4, 999.7, 4617, 110_000, 150_000))
    assert list(written) == ["0.4 ms", "85 ms", "1 s", "4.62 s", "110 s", "2.5 min"]
