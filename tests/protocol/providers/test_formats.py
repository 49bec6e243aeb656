"""Each dialect, on real servers' bytes and on the forms that only other servers send."""

import gzip
import json
import zlib

import brotli
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.journals import exported
from tests.support.model_talk import (
    CAPTURES,
    STREAM_END,
    Play,
    call,
    captured,
    chunk,
    completion,
    delta,
    encode,
    event,
    head,
    lines,
    read_turns,
    request,
    response,
    stream_head,
)
from tryll_protocol.http.bodies import zstd

STREAMED = {"stream": True, "messages": lines("Ahoy")}


def as_seen(turn):
    calls = [[call.name, call.arguments] for call in turn.tool_calls]
    counts = {"prompt_tokens": turn.prompt_tokens, "output_tokens": turn.output_tokens}
    return {"answer": turn.answer, **counts, "calls": calls}


def test_each_real_capture_gives_what_its_client_saw(tmp_path):
    read = captured(*CAPTURES).read(tmp_path)
    for (name, capture), (turn, found) in zip(CAPTURES.items(), read, strict=True):
        is_call = name.endswith("tool")
        assert as_seen(turn) == capture["seen"], name
        assert (turn.status, turn.model) == ("success", "smol"), name
        assert turn.input == ("Open the blue door." if is_call else "When do we sail?"), name
        assert (turn.ttft_ms is not None) == name.endswith("streamed"), name
        assert found.keys() - {"model_loaded"} == (set() if is_call else {"answer_cut"}), name
        assert is_call or [message.role for message in turn.nodes[0].prompt] == ["system", "user"]
        assert (turn.cached_tokens is None) == name.startswith("ollama"), name


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(sizes=st.lists(st.integers(1, 300), min_size=1, max_size=5))
def test_chunking_changes_nothing(tmp_path, sizes):
    play = Play()
    for on, capture in enumerate(CAPTURES.values(), 1):
        for dir, text in capture["reads"]:
            data = text.encode("latin-1")
            while data:
                sizes.append(sizes.pop(0))
                play.bytes(dir, data[: sizes[0]], on)
                data = data[sizes[0] :]
    assert list(map(as_seen, play.turns(tmp_path))) == [one["seen"] for one in CAPTURES.values()]


def test_an_export_says_what_it_was_translated_from_and_reads_the_same(tmp_path):
    journal, export = captured(*CAPTURES).journal(tmp_path), tmp_path / "export.json"
    export.write_bytes(exported(journal))
    (epoch,) = json.loads(export.read_bytes())["capture"]["epochs"]
    assert len(epoch["translated_from"]) == 5
    ours, theirs = read_turns(journal), read_turns(export)
    assert [turn.nodes for turn, _ in ours] == [turn.nodes for turn, _ in theirs]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_events_have_comments_several_lines_and_any_line_end(tmp_path, end):
    body = (
        '\ufeff: waiting\n\ndata:{"choices":\ndata: [{"delta":{"content":"Ça va\u2028🐟"}}]}\n\n'
        'id: 2\ndata: {"choices":[{"finish_reason":"stop"}]}\n\ndata: [DONE]'
    )
    reads = [chunk(bytes([byte])) for byte in body.encode().replace(b"\n", end)]
    (turn,) = Play().send(STREAMED).receive(stream_head(), *reads, chunk(b"")).turns(tmp_path)
    assert (turn.answer, turn.problems) == ("Ça va\u2028🐟", [])


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("br", brotli.compress),
        ("zstd", zstd.compress),
    ],
)
def test_both_bodies_may_be_compressed(tmp_path, encoding, compress):
    headers = {"Content-Encoding": encoding}
    answer = response(compress(encode(completion("Aye."))), headers=headers)
    play = Play().send(compress(encode({"messages": lines("Ahoy")})), headers=headers)
    (turn,) = play.receive(*(bytes([byte]) for byte in answer)).turns(tmp_path)
    assert (turn.input, turn.answer) == ("Ahoy", "Aye.")


def test_http_may_continue_pipeline_and_end_a_body_by_closing(tmp_path):
    body = encode({"messages": lines("Ahoy")})
    chunked = {"Host": "h", "Expect": "100-continue", "Transfer-Encoding": "chunked"}
    play = Play().bytes("out", head("POST /v1/chat/completions HTTP/1.1", chunked))
    play.receive(b"HTTP/1.1 100 Continue\r\n\r\n")
    later = request(b"", "/", method="HEAD") + request({"messages": lines("Sail?")})
    play.bytes("out", chunk(body) + chunk(b"") + b"\r\n" + later)
    bodiless = head("HTTP/1.1 200 OK", {"Content-Length": 17})
    unmeasured = head("HTTP/1.0 200 OK", {}) + encode(completion("At noon."))
    play.receive(response(completion("Aye.")) + bodiless + unmeasured).close("server")
    said = [(turn.input, turn.answer, turn.status) for turn in play.turns(tmp_path)]
    assert said == [("Ahoy", "Aye.", "success"), ("Sail?", "At noon.", "success")]


def test_reasoning_is_kept_apart_in_each_dialect(tmp_path):
    play = Play().send(STREAMED).receive(stream_head(), delta(reasoning_content="Hm"))
    play.receive(delta(reasoning_content="m."), delta("Aye."), STREAM_END)
    parts = [{"thinking": "Hmm."}, {"content": "Aye."}]
    events = [*({"message": part} for part in parts), {"done": True}]
    play.send(STREAMED, "/api/chat").receive(stream_head("application/x-ndjson"))
    play.receive(*(chunk(encode(one) + b"\n") for one in events), chunk(b""))
    play.send({"stream": True, "input": "Ahoy"}, "/v1/responses").receive(
        stream_head(),
        event({"type": "response.reasoning_summary_text.delta", "delta": "Hmm."}),
        event({"type": "response.output_text.delta", "delta": "Aye."}),
    )
    turns = play.close().turns(tmp_path)
    assert [(turn.nodes[0].reasoning, turn.answer) for turn in turns] == [("Hmm.", "Aye.")] * 3


def test_fragments_of_calls_are_joined_by_index_or_id(tmp_path):
    def fragment(index, arguments, name=None, id=None):
        function = {"name": name, "arguments": arguments}
        return delta(tool_calls=[{"index": index, "id": id, "function": function}])

    play = Play().send(STREAMED).receive(stream_head(), fragment(0, '{"n"', "bell", "a"))
    play.receive(fragment(1, "{", "horn", "b"), fragment(0, ":2}"), fragment(1, "}"))
    (turn,) = play.receive(fragment(1, '{"n":3}', "drum", "c"), STREAM_END).turns(tmp_path)
    calls = [(call.id, call.name, call.arguments) for call in turn.tool_calls]
    assert calls == [("a", "bell", {"n": 2}), ("b", "horn", {}), ("c", "drum", {"n": 3})]
    assert turn.nodes[0].finish_reason == "tool_calls"


def test_what_the_wire_does_not_tell_stays_unknown(tmp_path):
    play = Play().send(STREAMED).receive(stream_head(), delta("Aye."), STREAM_END)
    (turn,) = play.turns(tmp_path)
    assert (turn.prompt_tokens, turn.cached_tokens, turn.output_tokens) == (None, None, None)
    assert (turn.ttft_ms, turn.duration_ms, turn.timing_source) == (20, 30, "client")


def test_a_template_is_read_when_the_server_was_not_asked_to_apply_it(tmp_path):
    prompt = "<bos><start_of_turn>user\nAhoy<end_of_turn>\n<start_of_turn>model\n"
    play = Play().exchange({"prompt": prompt}, {"content": "Aye.", "stop": True}, "/completion")
    play.exchange({"prompt": [1, 2, 3]}, {"content": "Aye.", "stop": True}, "/completion")
    assert [turn.input for turn in play.turns(tmp_path)] == ["Ahoy", "[3 token ids]"]


@pytest.mark.parametrize(
    ("rest", "closer", "status", "problem"),
    [
        ([], "game", "cancelled", "cancelled"),
        ([], "server", "error", "the server closed the connection"),
        ([delta(""), chunk(b"")], "game", "error", "without finishing it"),
        ([event({"error": {"message": "Out of memory"}})], "game", "error", "Out of memory"),
        ([chunk(b'error: {"message": "No slot"}\n\n')], "game", "error", "No slot"),
        ([b"not a chunk\r\n"], "game", "error", "not valid HTTP"),
        ([delta(finish="stop")], "game", "success", ""),
    ],
)
def test_a_stream_that_stops_keeps_its_words(tmp_path, rest, closer, status, problem):
    play = Play().send(STREAMED).receive(stream_head(), delta("We"), delta(" sail"), *rest)
    (turn,) = play.close(closer).turns(tmp_path)
    assert (turn.answer, turn.status, turn.answer_gaps) == ("We sail", status, [])
    assert problem in " ".join(turn.problems)


def test_half_a_call_is_no_call(tmp_path):
    half = delta(tool_calls=[call(arguments='{"n":') | {"index": 0}])
    ((turn, found),) = Play().send(STREAMED).receive(stream_head(), half).close().read(tmp_path)
    assert (turn.status, turn.tool_calls, found) == ("cancelled", [], {})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"error": "no such model"}, "HTTP 404: no such model"),
        ({"error": {"message": "no such model", "code": 404}}, "HTTP 404: no such model"),
        (b"<h1>Not\r\n  found</h1>", "HTTP 404: <h1>Not found</h1>"),
        (b"", "HTTP 404"),
    ],
)
def test_a_refusal_is_a_failed_turn(tmp_path, body, message):
    (turn,) = Play().exchange(STREAMED, body, status=404).turns(tmp_path)
    assert (turn.status, [error.message for error in turn.errors]) == ("error", [message])
