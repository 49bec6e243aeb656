import base64
import json

import pytest

from tryll_protocol.calls import sanitise
from tryll_protocol.calls.sanitise import Sanitiser

KEY = "AbC123/dEf456+gHi789jkl"
PIXELS = base64.b64encode(b"pixels" * 5).decode()
SIZE = {"omitted": True, "count": 30, "bytes": 30}
VECTOR = {"omitted": True, "count": 3, "bytes": 12}
SIGNED = base64.b64encode(bytes(range(256)) * 6).decode()


def cleaned(value, key=KEY, **options):
    sanitiser = Sanitiser("/v1/messages", [("x-api-key", key)])
    return json.loads(sanitiser.event(json.dumps(value).encode(), **options))


@pytest.mark.parametrize(
    "data",
    [
        b'{"id":"c-1","choices":[{"delta":{"content":" key"},"logprobs":null}]}',
        b'{"model": "m", "message": {"role": "assistant", "content": "Aye"}, "done": false}',
        b'{"type":"content_block_delta","delta":{"type":"text_delta","text":"Aye"}}',
        b'{"candidates":[{"content":{"parts":[{"text":"Aye"}]}}],"usageMetadata":{"a":1}}',
    ],
)
def test_a_token_is_passed_on_without_being_parsed(data, monkeypatch):
    monkeypatch.delattr(sanitise, "parse_json")
    assert Sanitiser("/", [("authorization", f"Bearer {KEY}")]).event(data) is data


@pytest.mark.parametrize(
    "value",
    [
        {"type": "tool_use", "input": {"password": "swordfish", "image": "door.png"}},
        {"functionCall": {"args": {"key": "brass"}}, "thoughtSignature": SIGNED},
        {"functionResponse": {"response": {"secret": "He is the heir."}}},
        {"type": "redacted_thinking", "data": SIGNED},
        {"source": {"type": "text", "data": "The mill burned."}},
        {"context": list(range(500))},
    ],
)
def test_what_is_the_games_own_keeps_its_very_bytes(value):
    data = json.dumps(value, indent=1).encode()
    assert Sanitiser().event(data) is data


@pytest.mark.parametrize(
    ("shape", "value", "kept"),
    [
        (lambda it: {"inlineData": {"mimeType": "image/png", "data": it}}, PIXELS, SIZE),
        (lambda it: {"source": {"type": "base64", "data": it}}, PIXELS, SIZE),
        (lambda it: {"image_url": {"url": it}}, f"data:image/png;base64,{PIXELS}", SIZE),
        (lambda it: {"Images": [it]}, PIXELS, SIZE),
        (lambda it: {"type": "response.output_audio.delta", "delta": it}, PIXELS, SIZE),
        (lambda it: {"data": [{"embedding": it}]}, [0.5, 0, -1.5], VECTOR),
        (lambda it: {"data": [{"embedding": it}]}, "A" * 16, VECTOR),
        (lambda it: {"embeddings": [it, it]}, [0.5, 0, -1.5], VECTOR),
        (lambda it: {"embeddings": [{"values": it}]}, [0.5, 0, -1.5], VECTOR),
        (lambda it: [it], [0.5] * 128, {"omitted": True, "count": 128, "bytes": 512}),
        (lambda it: {"mcp_servers": [{"authorization_token": it}]}, "abcd", "[credential]"),
        (lambda it: {"accessKey": it}, "abcd", "[credential]"),
        (lambda it: {"fileUri": f"https://a.example/f?{it}"}, "key=abcd", "[credential]"),
        (lambda it: {"text": f"It is {it}."}, KEY, "[credential]"),
        (lambda it: {"type": "error", "message": f"Bad {it}"}, "sk-ab***wxyz", "[credential]"),
    ],
)
def test_media_vectors_and_keys_leave_a_stand_in(shape, value, kept):
    assert cleaned(shape(value)) == shape(kept)


def test_escapes_hide_neither_a_name_nor_a_key():
    sanitiser = Sanitiser(headers=[("X-Goog-Api-Key", KEY)])
    escaped = KEY.replace("/", r"\/").replace("+", r"\u002B")
    assert sanitiser.event(f'{{"text":"{escaped}"}}'.encode()) == b'{"text":"[credential]"}'
    assert sanitiser.event(rb'{"k\u0065y":"abcd"}') == b'{"key":"[credential]"}'


def test_what_is_not_json_is_cleaned_too():
    sanitiser = Sanitiser("/?key=hunter2")
    assert sanitiser.event(b"[DONE]") == b"[DONE]"
    assert sanitiser.event(b'{"a": 1, "api_key": "abc') == b'{"a": 1, "api_key": "[credential]'
    assert sanitiser.event(b"<p>hunter2?</p>", is_error=True) == b"<p>[credential]?</p>"
    assert json.loads(sanitiser.event(b"RIFF\0" * 6)) == SIZE


def test_a_route_that_issues_keys_keeps_no_body():
    issued = b'{"value": "abcd"}'
    assert b"abcd" not in Sanitiser("/v1/realtime/client_secrets").event(issued)
    assert Sanitiser("/v1/messages/count_tokens").event(issued) is issued


def test_a_query_loses_its_key_and_keeps_its_framing():
    path = "/v1beta/models/gemini-2.5-flash:streamGenerateContent"
    assert Sanitiser().target(f"{path}?alt=sse&key=abcd") == f"{path}?alt=sse"


@pytest.mark.parametrize("key", ["none", "ollama", "EMPTY", "lm-studio", "None", "4096"])
def test_a_placeholder_key_goes_only_where_an_error_calls_it_a_key(key):
    advice = {"error": f'Use "low" or "{key}". See {key}.example'}
    assert cleaned(advice, key) == advice
    refusal = cleaned({"detail": f"Incorrect API key provided: {key}."}, key, is_error=True)
    assert refusal == {"detail": "Incorrect API key provided: [credential]."}
