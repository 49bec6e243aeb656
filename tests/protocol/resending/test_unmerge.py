from hypothesis import given, seed
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.talk import ask, done, events_of, m, token
from tryll_protocol.agent_log.coalesce import coalesce_in_order
from tryll_protocol.resending.unmerge import unmerge
from tryll_protocol.tryll.schema.core import CORE_MARKS
from tryll_protocol.tryll.wire.framing import MAX_FRAME


def merged(messages):
    events = events_of([ask(1, 7, "Hi"), *messages])
    (run,) = coalesce_in_order(events, lambda event: CORE_MARKS.coalesce.get(event.type))[1:]
    return run


def payloads(event):
    return [payload for _, payload in unmerge(event)]


def audio(size):
    return m("TtsAudioFrame", request_id=1, agent_id=7, pcm=bytes(size))


@seed(8)
@given(st.lists(st.tuples(st.text(), st.booleans(), st.booleans()), min_size=1, max_size=12))
def test_split_text_merges_to_the_same_run(chunks):
    run = merged([token(1, 7, text, is_delta=d, is_final=f) for text, d, f in chunks])
    assert merged([m("AnswerText", **payload) for payload in payloads(run)]) == run


def test_text_is_cut_between_words_and_ends_with_an_empty_chunk():
    run = merged([token(1, 7, "Ah"), token(1, 7, "oy the"), token(1, 7, "re", is_final=True)])
    assert [(t, p["text"], p["is_final"]) for t, p in unmerge(run)] == [
        (10, "Ahoy", False),
        (20, " there", False),
        (30, "", True),
    ]


def test_audio_becomes_silence_of_its_length_in_whole_samples():
    chunks = [payload["pcm"] for payload in payloads(merged([audio(10), audio(10), audio(2)]))]
    assert b"".join(chunks) == bytes(22)
    assert [len(chunk) % 2 for chunk in chunks] == [0, 0, 0]


def test_no_chunk_of_audio_outgrows_a_frame():
    event = merged([audio(2)])
    large = replace(event, payload={"pcm": {"omitted": True, "count": 3 << 20, "bytes": 3 << 20}})
    sizes = [len(payload["pcm"]) for payload in payloads(large)]
    assert sum(sizes) == 3 << 20
    assert max(sizes) < MAX_FRAME


def test_visemes_keep_their_number():
    frame = m("TtsVisemeFrame", request_id=1, agent_id=7, events={"events": [{}] * 3})
    assert [len(p["events"]["events"]) for p in payloads(merged([frame, frame]))] == [3, 3]


def test_a_download_advances_to_where_it_ended():
    steps = [m("DownloadProgress", request_id=2, bytes_downloaded=n, percent=n) for n in (1, 80)]
    assert [p["percent"] for p in payloads(merged(steps))] == [40, 80]


def test_diagnostics_travel_as_a_string_again():
    assert payloads(merged([done(1, 7, {"a": 1})]))[0]["debug_info"] == '{"a":1}'
    broken = payloads(merged([done(1, 7, debug_info="{")]))[0]
    assert broken["debug_info"] == "{"
    assert "debug_info__parse_error" not in broken
