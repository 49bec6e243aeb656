import json

import pytest

from tests.support.model_talk import CAPTURES, captured
from tryll_protocol.http.bodies import splitter_for
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.folding import FoldedAnswer
from tryll_protocol.resending.serving import RecordedReply, delivery_of
from tryll_protocol.resending.stand_ins import StandIns


def served(path, reply, stream=True):
    return delivery_of(reply, path, StandIns(""), stream=stream)


def read_back(path, delivery):
    dialect, stream = dialect_for(path), delivery.is_stream
    content_type = delivery.headers["content-type"]
    splitter = splitter_for(dialect.stream_type, content_type, wants_stream=stream)
    folded = FoldedAnswer(dialect, is_stream=stream)
    for data in splitter.feed(b"".join(delivery.chunks)) + splitter.finish():
        folded.add(data)
    return folded.body()


@pytest.fixture(scope="module")
def exchanges(tmp_path_factory):
    turns = captured(*CAPTURES).turns(tmp_path_factory.mktemp("captures"))
    return [turn.nodes[0].exchange for turn in turns if turn.status == "success"]


@pytest.mark.parametrize("stream", [True, False])
def test_a_real_servers_answer_reads_the_same_when_it_is_served(exchanges, stream):
    for exchange in exchanges:
        read = dialect_for(exchange.path).read_answer
        delivery = served(exchange.path, RecordedReply(body=exchange.response), stream)
        assert read(read_back(exchange.path, delivery)) == read(exchange.response)


def test_a_served_call_streams_its_arguments():
    made = {"type": "function_call", "call_id": "c", "name": "bell", "arguments": '{"n":2}'}
    chunks = served("/responses", RecordedReply(body={"output": [made]})).chunks
    events = [json.loads(one.partition(b"data: ")[2]) for one in chunks]
    assert [one["delta"] for one in events if "delta" in one] == ['{"n":2}']
    assert events[3]["type"] == "response.function_call_arguments.done"


def test_a_failed_response_ends_in_the_event_that_holds_its_error():
    body = {"status": "failed", "output": [], "error": {"code": "server_error", "message": "No"}}
    *before, last = served("/responses", RecordedReply(body=body, ending="failed")).chunks
    assert last.startswith(b"event: response.failed\n")
    assert b"server_error" in last
    assert b"server_error" not in b"".join(before)


def test_what_was_kept_as_a_size_or_left_out_is_not_served():
    size = {"omitted": True, "count": 1, "bytes": 30}
    body = {"response": "Aye", "logprobs": size, "context_left_out": True}
    assert served("/api/generate", RecordedReply(body=body), False).chunks == [
        b'{"response":"Aye"}'
    ]


def test_a_header_that_cannot_be_sent_is_left_out():
    headers = {"retry-after": "7\r\nSet-Cookie: a", "x-request-id": "r1", "content-type": "é"}
    reply = RecordedReply(status=502, headers=headers, ending="failed")
    assert served("/api/chat", reply).headers == {
        "x-request-id": "r1",
        "content-type": "text/plain",
    }
