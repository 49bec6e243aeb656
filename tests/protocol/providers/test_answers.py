"""Folding and reading answers, in forms that are not the usual one."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.protocol.providers.reading import folded, sse, streamed, whole
from tryll_protocol.http.bodies import ArrayItems
from tryll_protocol.providers import common
from tryll_protocol.providers.catalog import DIALECTS, dialect_for
from tryll_protocol.providers.endings import outcome_of
from tryll_protocol.providers.folding import FoldedAnswer

CHAT, GEMINI = "/v1/chat/completions", "/v1beta/models/g:streamGenerateContent"
KOBOLD = "/api/extra/generate/stream"


def choice(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def candidate(words):
    return {"candidates": [{"content": {"parts": [{"text": words}]}}]}


PIECES = {
    CHAT: lambda words: choice(content=words),
    "/v1/completions": lambda words: {"choices": [{"text": words}]},
    "/completions": lambda words: {"choices": [{"text": words}]},
    "/completion": lambda words: {"content": words, "stop": False},
    "/api/chat": lambda words: {"message": {"content": words}},
    "/v1/responses": lambda words: {"type": "response.output_text.delta", "delta": words},
    "/v1/messages": lambda words: {
        "type": "content_block_delta",
        "delta": {"type": "text_delta", "text": words},
    },
    GEMINI: candidate,
    KOBOLD: lambda words: {"token": words, "finish_reason": "null"},
}


@pytest.mark.parametrize("path", PIECES)
def test_an_emoji_may_be_split_between_two_events(path):
    pieces = ["A \ud83d", "\udc1f\ud83d", "", "\udc1f \\ud83d", "!"]
    answer = streamed(path, *map(PIECES[path], pieces))
    assert (answer.text, answer.finish_reason) == ("A 🐟🐟 \\ud83d!", "")


def test_a_character_may_be_split_between_its_bytes():
    reads = [b'data: {"token": "%c"}\n\n' % byte for byte in "é渡🐟".encode()]
    assert folded(KOBOLD, *reads)[1] == "é渡🐟"


def test_content_may_be_a_list_of_parts():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Honest."}]}
    parts = [thought, {"type": "text", "text": "Up"}, {"type": "text", "text": "stairs."}]
    in_pieces = streamed(CHAT, *(choice(content=[part]) for part in parts))
    at_once = whole(CHAT, {"choices": [{"message": {"content": parts}}]})
    assert in_pieces == at_once
    assert (at_once.reasoning, at_once.text) == ("Honest.", "Upstairs.")


def test_two_messages_of_a_response_stay_apart():
    deltas = [("a", "Let me"), ("a", " look"), ("b", "Upstairs.")]
    events = [PIECES["/v1/responses"](words) | {"item_id": id} for id, words in deltas]
    assert streamed("/v1/responses", *events).text == "Let me look\n\nUpstairs."


def test_llama_servers_first_choice_is_the_answer():
    pieces = [(1, "No", False), (0, "Up", False), (1, "", True), (0, "stairs.", True)]
    events = [{"index": index, "content": words, "stop": stop} for index, words, stop in pieces]
    assert streamed("/completion", *events).text == "Upstairs."
    assert whole("/completion", events[2:]).text == "stairs."


def test_llama_servers_chosen_fields_still_end_a_stream():
    fold, words = folded("/completion", sse({"content": "Up", "stop": False}, {"content": ""}))
    assert (words, fold.has_ended) == ("Up", True)


def test_kobolds_stream_folds_to_its_whole_answer_and_back():
    body = {"results": [{"text": "Aye, sir.", "finish_reason": "stop", "prompt_tokens": 9}]}
    fold, words = folded(KOBOLD, sse(*dialect_for(KOBOLD).unfold(body)))
    assert (fold.body(), words, fold.has_ended) == (body, "Aye, sir.", True)


@given(texts=st.lists(st.text('{}[],"\\é\n', max_size=6), max_size=4), size=st.integers(1, 9))
def test_an_array_gives_each_item_however_it_is_cut(texts, size):
    items = list(map(candidate, texts))
    wire, splitter = json.dumps(items, indent=1, ensure_ascii=False).encode(), ArrayItems()
    reads = [wire[start : start + size] for start in range(0, len(wire), size)]
    assert [json.loads(item) for data in reads for item in splitter.feed(data)] == items
    assert splitter.finish() == []


def test_an_array_that_is_cut_keeps_its_words_and_says_so():
    wire = json.dumps([candidate("We"), candidate(" sail")]).encode()
    fold, words = folded(GEMINI, wire[:-9], content_type="application/json")
    assert (words, fold.problem) == ("We", "it is not JSON")


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ([{"error": {"code": 429, "message": "No.", "status": "EXHAUSTED"}}], "EXHAUSTED"),
        ({"type": "error", "error": {"type": "overloaded", "message": "No."}}, "overloaded"),
        ({"detail": {"error": "Unauthorized", "msg": "No.", "type": "busy"}}, "busy"),
        ({"detail": "No."}, ""),
    ],
)
def test_each_providers_error_has_its_message(body, kind):
    fold = FoldedAnswer(dialect_for(GEMINI), is_stream=False)
    fold.add(json.dumps(body).encode())
    assert common.read_error(fold.body()) == ("No.", kind)


def test_an_error_on_a_choice_is_the_answers_error():
    failed = {"finish_reason": "error", "error": {"message": "Timed out", "code": 504}}
    answer = streamed(CHAT, choice(content="Well"), {"choices": [failed]})
    assert (answer.text, answer.error) == ("Well", "Timed out")


def test_a_refusal_and_a_blocked_prompt_are_filtered():
    refused = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    answers = [
        streamed(CHAT, choice(refusal="No."), choice("stop")),
        whole("/v1/responses", {"status": "completed", "output": [refused]}),
        whole(GEMINI, {"promptFeedback": {"blockReason": "OTHER"}}),
    ]
    assert {outcome_of(answer.finish_reason).finding for answer in answers} == {"answer_filtered"}


def test_a_queued_response_is_no_success():
    assert outcome_of(whole("/v1/responses", {"status": "queued"}).finish_reason).status == "error"


def test_a_stream_that_is_cut_does_not_report_ollamas_guess_at_the_prompt():
    begun = {"type": "message_start", "message": {"usage": {"input_tokens": 3, "output_tokens": 0}}}
    usage = streamed("/v1/messages", begun).usage
    assert (usage.prompt_tokens, usage.output_tokens) == (None, None)


NAMES = """type index id item_id delta message content content_block text thinking partial_json
usage choices candidates parts thought functionCall functionResponse contents messages role tools
prompt output response item status results token tool_calls function options stop finish_reason
audio functionDeclarations parameters properties input"""
TYPES = """content_block_start content_block_delta content_block_stop message_start message_delta
text_delta input_json_delta thinking_delta text thinking tool_use tool_result message function_call
response.output_text.delta response.output_item.done"""
KEYS = st.sampled_from(NAMES.split())
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, -1, 1e30, "", *TYPES.split()]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
EVENTS = st.builds(
    lambda rest, type: {"type": type} | rest,
    st.dictionaries(KEYS, VALUES, max_size=5),
    st.sampled_from(TYPES.split()),
)


@settings(max_examples=60, suppress_health_check=list(HealthCheck), deadline=None)
@given(events=st.lists(EVENTS, max_size=4))
def test_no_json_makes_a_dialect_raise(events):
    for dialect in DIALECTS:
        fold = FoldedAnswer(dialect, is_stream=True)
        for event in events:
            dialect.read_request(event, "")
            assert isinstance(fold.add(json.dumps(event).encode()), str)
        for body in (fold.body(), *events):
            assert isinstance(dialect.read_answer(body).text, str)
            json.dumps(list(dialect.unfold(body)))
