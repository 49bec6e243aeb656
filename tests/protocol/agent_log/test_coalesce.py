import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.talk import ask, done, events_of, m, node_event, token
from tryll_protocol.agent_log.coalesce import coalesce, coalesce_in_order
from tryll_protocol.tryll.schema.core import CORE_MARKS
from tryll_protocol.tryll.wire.message import omitted


def rule(event):
    return CORE_MARKS.coalesce.get(event.type)


def runs(*messages):
    return coalesce_in_order(events_of(messages), rule)


def texts(events):
    return [event.payload["text"] for event in events if event.type == "AnswerText"]


def test_a_run_keeps_its_first_place_and_its_last_flags():
    _, run, _ = runs(
        ask(3, 7, "?"), token(3, 7, "A"), token(3, 7, "hoy", is_final=True), done(3, 7)
    )
    assert (run.seq, run.t_ms, run.t_end_ms, run.chunks) == (2, 10, 20, 2)
    assert (run.payload["text"], run.payload["is_final"]) == ("Ahoy", True)


def test_one_chunk_is_no_run():
    (event,) = runs(token(3, 7, "A"))
    assert (event.t_end_ms, event.chunks) == (None, 0)


def test_a_chunk_that_is_no_delta_replaces_the_text():
    assert texts(runs(token(3, 7, "a"), token(3, 7, "B", is_delta=False), token(3, 7, "c"))) == [
        "Bc"
    ]


def test_text_keeps_its_place_among_the_keys_when_the_first_chunk_had_none():
    (run,), (plain,) = runs(token(3, 7, None), token(3, 7, "a")), runs(token(3, 7, "a"))
    assert list(run.payload.items()) == list(plain.payload.items())


def test_another_node_or_type_on_the_stream_ends_the_run():
    talk = token(3, 7, "a"), token(3, 7, "b", node_name="other"), node_event(3, 7, "paused")
    assert texts(runs(*talk, token(3, 7, "c", node_name="other"))) == ["a", "b", "c"]


def test_text_is_never_joined_across_a_gap():
    first, marker, last = events_of([token(3, 7, "a"), m("x"), token(3, 7, "b")])
    gap = replace(marker, kind="marker", type="LogCaptureGap")
    assert texts(coalesce_in_order([first, gap, last], rule)) == ["a", "b"]


def test_sizes_are_summed_at_any_depth():
    sounds = [m("AudioBuffer", voice_input_id=1, pcm=pcm) for pcm in (None, bytes(2), bytes(4))]
    mouths = [
        m("TtsVisemeFrame", request_id=3, agent_id=7, events=events)
        for events in (None, {"events": [{}]}, {}, {"events": [{}, {}]})
    ]
    sound, mouth = runs(*sounds, *mouths)
    assert (sound.chunks, sound.payload["pcm"]) == (3, omitted(6, 6))
    assert (mouth.chunks, mouth.payload["events"]) == (4, {"events": omitted(3, 12)})


def test_the_last_progress_wins():
    (run,) = runs(*(m("DownloadProgress", request_id=3, percent=p) for p in (10, 55)))
    assert (run.seq, run.payload["percent"]) == (1, 55)


def test_nothing_waits_behind_an_open_run():
    events = events_of([token(3, 7, "a"), ask(4, 8, "?"), token(3, 7, "b")])
    assert [event.seq for event in coalesce(events, rule)] == [2, 1]


@given(st.lists(st.tuples(st.integers(1, 3), st.sampled_from("nm"), st.text(max_size=3))))
@pytest.mark.slow
def test_merged_text_equals_the_joined_deltas(chunks):
    events = events_of([token(who, who, text, node_name=node) for who, node, text in chunks])
    merged = coalesce_in_order(events, rule)
    for agent in (1, 2, 3):
        said = texts(event for event in merged if event.agent_id == agent)
        assert "".join(said) == "".join(text for who, _, text in chunks if who == agent)
    assert sum(event.chunks or 1 for event in merged) == len(chunks)
    assert coalesce_in_order(merged, rule) == merged
