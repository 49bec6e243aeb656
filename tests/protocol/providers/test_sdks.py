"""The makers' SDKs talk to a scripted server. We must read what they sent and what they saw."""

import http.server
import json
import threading
from contextlib import contextmanager
from typing import get_args

import anthropic
import openai
import pytest
from google import genai
from google.genai import types

from tests.protocol.providers.reading import asked, folded, said, sse, streamed, whole
from tryll_protocol.http.bodies import SSE
from tryll_protocol.providers import common
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.endings import outcome_of
from tryll_protocol.providers.model import FunctionCall, OfferedTool, Usage

KEY = "test-4f9a1c77e0b2d6"
DOOR = {"type": "object", "properties": {"door_name": {"type": "string"}}}
OPENED = FunctionCall("open_door", '{"door_name":"blue"}', "c1")


@contextmanager
def serving(*bodies):
    """Answers with each body in turn. Yields its URL, and the requests as we read them."""
    waiting, requests = list(bodies), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            dialect, body = dialect_for(self.path), waiting.pop(0)
            request = asked(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            # Of several places for the key, an SDK may use one.
            has_key = any(self.headers[n] == v for n, v in dialect.headers(KEY).items() if KEY in v)
            is_allowed = has_key and all(name in self.headers for name in dialect.headers(""))
            kind = dialect.stream_type_for(self.path) if request.stream else "application/json"
            requests.append(request)
            self.send_response(200 if is_allowed else 401)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body if kind == SSE else json.dumps(body).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for kind, key, piece in deltas:
        delta = {"type": f"{kind}_delta", key: piece}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


COUNTS = {"input_tokens": 5, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 7}
BEGUN = {"id": "m1", "type": "message", "role": "assistant", "model": "toy", "content": []}
MESSAGE = [
    {"type": "message_start", "message": BEGUN | {"usage": COUNTS | {"output_tokens": 1}}},
    {"type": "ping"},
    *block(
        0,
        {"type": "thinking", "thinking": "", "signature": ""},
        ("thinking", "thinking", "He is"),
        ("thinking", "thinking", " kind."),
        ("signature", "signature", "c2ln"),
    ),
    *block(1, {"type": "text", "text": ""}, ("text", "text", "At"), ("text", "text", " once.")),
    *block(
        2,
        {"type": "tool_use", "id": "c1", "name": "open_door", "input": {}},
        *(("input_json", "partial_json", piece) for piece in ("", '{"door_name"', ': "blue"}')),
    ),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use", "stop_sequence": None},
        "usage": {"output_tokens": 20, "input_tokens": None},
    },
    {"type": "message_stop"},
]


def test_anthropic():
    path = "/v1/messages"
    body = folded(path, sse(*MESSAGE))[0].body()
    result = {
        "type": "tool_result",
        "tool_use_id": "c1",
        "content": [{"type": "text", "text": "Ok"}],
    }
    given = {
        "model": "toy",
        "max_tokens": 50,
        "system": [
            {"type": "text", "text": "Keep an inn.", "cache_control": {"type": "ephemeral"}}
        ],
        "tools": [{"name": "open_door", "input_schema": DOOR}],
        "messages": [
            {"role": "user", "content": "Open up"},
            {"role": "assistant", "content": body["content"]},
            {"role": "user", "content": [result]},
        ],
    }
    again = sse(*dialect_for(path).unfold(body))
    with (
        serving(sse(*MESSAGE), again, body) as (url, requests),
        anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0) as client,
    ):
        for _ in range(2):
            with client.messages.stream(**given) as stream:
                final = stream.get_final_message().model_dump(exclude_none=True)
            assert final == common.without(body, "stop_sequence")
        assert client.messages.create(**given).model_dump(exclude_none=True) == final

    answer = streamed(path, *MESSAGE)
    assert (answer.reasoning, answer.text, answer.calls) == ("He is kind.", "At once.", [OPENED])
    counts = {"prompt_tokens": 42, "cached_tokens": 30, "cache_write_tokens": 7}
    assert answer.usage == Usage(**counts, output_tokens=20)
    assert [request.stream for request in requests] == [True, True, False]
    request = requests[0]
    assert said(request) == [
        ("system", "Keep an inn."),
        ("user", "Open up"),
        ("assistant", "At once."),
        ("tool", "Ok"),
    ]
    assert (request.prompt[2].tool_calls, request.results[0].call_id) == ([OPENED], "c1")
    assert request.tools == [OfferedTool("open_door", schema=DOOR)]
    assert request.parameters == {"model_name": "toy", "max_tokens": 50}


def candidate(part, **more):
    content = {"role": "model", "parts": [part]}
    return {"candidates": [{"content": content, **more}], "modelVersion": "toy-001"}


CALL = {"functionCall": {"id": "c1", "name": "open_door", "args": {"door_name": "blue"}}}
TOKENS = {"promptTokenCount": 42, "cachedContentTokenCount": 30}
CONTENT = [
    candidate({"text": "He is kind.", "thought": True}),
    candidate({"text": "At"}),
    candidate({"text": " once."}),
    candidate(CALL | {"thoughtSignature": "c2ln"}, finishReason="STOP"),
    {"usageMetadata": TOKENS | {"candidatesTokenCount": 12, "thoughtsTokenCount": 8}},
]


def gemini_client(url):
    return genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url})


def test_gemini():
    path = "/v1beta/models/toy:streamGenerateContent"
    body = folded(path, sse(*CONTENT))[0].body()
    schema = {"type": "OBJECT", "properties": {"door_name": {"type": "STRING"}}}
    result = {"function_response": {"name": "open_door", "response": {"is_open": True}}}
    picture = {"inline_data": {"mime_type": "image/png", "data": b"pixels"}}
    given = {
        "model": "toy",
        "contents": [
            {"role": "user", "parts": [{"text": "Open up"}, picture]},
            types.Content.model_validate(body["candidates"][0]["content"]),
            {"role": "user", "parts": [result]},
        ],
        "config": {
            "system_instruction": "Keep an inn.",
            "max_output_tokens": 50,
            "tools": [{"function_declarations": [{"name": "open_door", "parameters": schema}]}],
        },
    }
    again = sse(*dialect_for(path).unfold(body))
    with serving(sse(*CONTENT), again, body) as (url, requests), gemini_client(url) as client:
        runs = [list(client.models.generate_content_stream(**given)) for _ in range(2)]
        runs.append([client.models.generate_content(**given)])

    answer = streamed(path, *CONTENT)
    assert (answer.reasoning, answer.text, answer.calls) == ("He is kind.", "At once.", [OPENED])
    counts = {"prompt_tokens": 42, "cached_tokens": 30, "reasoning_tokens": 8}
    assert (answer.model, answer.usage) == ("toy-001", Usage(**counts, output_tokens=20))
    for chunks in runs:
        parts = [part for chunk in chunks for part in chunk.parts or []]
        assert "".join(part.text or "" for part in parts if not part.thought) == answer.text
        assert (parts[-1].function_call.id, parts[-1].thought_signature) == ("c1", b"sig")
        assert chunks[-1].usage_metadata.prompt_token_count == 42
    as_array = json.dumps(CONTENT, indent=2).encode()
    assert folded(path, as_array, content_type="application/json")[0].body() == body

    assert [request.stream for request in requests] == [True, True, False]
    request = requests[0]
    assert said(request) == [
        ("system", "Keep an inn."),
        ("user", "Open up\n[image]"),
        ("assistant", "At once."),
        ("tool", '{"is_open":true}'),
    ]
    assert (request.prompt[2].tool_calls, request.results[0].tool_name) == ([OPENED], "open_door")
    assert request.tools == [OfferedTool("open_door", schema=DOOR)]
    assert request.parameters == {"model_name": "toy", "max_tokens": 50}


def test_gemini_breaks_off_a_stream_with_plain_json():
    error = {"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}
    wire = sse(candidate({"text": "At"})) + json.dumps(error, indent=2).encode()
    with (
        serving(wire) as (url, _),
        gemini_client(url) as client,
        pytest.raises(genai.errors.ServerError) as raised,
    ):
        list(client.models.generate_content_stream(model="toy", contents="Ahoy"))
    fold, words = folded("/models/toy:streamGenerateContent", wire)
    assert (words, fold.has_ended) == ("At", True)
    assert common.read_error(fold.body()) == (raised.value.message, raised.value.status)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_openais_text_completions():
    path = "/v1/completions"
    body = {
        "id": "cmpl-1",
        "choices": [{"index": 0, "text": "At once.", "finish_reason": "length"}],
        "usage": {"prompt_tokens": 4, "completion_tokens": 3},
    }
    events = list(dialect_for(path).unfold(body))
    with (
        serving(sse(*events)) as (url, requests),
        openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client,
    ):
        chunks = list(client.completions.create(model="toy", prompt="Ahoy", stream=True))
    assert [chunk.choices[0].text for chunk in chunks] == ["At", " once.", ""]
    assert streamed(path, *events) == whole(path, body)
    assert (said(requests[0]), requests[0].is_raw) == ([("user", "Ahoy")], True)


def test_only_the_good_finish_reasons_of_each_sdk_are_plain_successes():
    choice = openai.types.chat.chat_completion.Choice
    reasons = {
        *get_args(choice.model_fields["finish_reason"].annotation),
        *get_args(anthropic.types.StopReason),
        *(reason.value for reason in types.FinishReason),
    }
    outcomes = {reason: outcome_of(reason) for reason in {*reasons, "unheard_of"}}
    plain = {reason for reason, outcome in outcomes.items() if outcome[:2] == ("success", "")}
    good = {"stop", "STOP", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use"}
    assert plain == good
    cut = {reason for reason, outcome in outcomes.items() if outcome.finding == "answer_cut"}
    assert cut >= {"length", "max_tokens", "MAX_TOKENS", "model_context_window_exceeded"}
    assert all(outcome.explanation for outcome in outcomes.values() if outcome.status == "error")
