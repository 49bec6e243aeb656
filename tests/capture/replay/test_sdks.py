"""Each maker's SDK talks to a replay. The recorded bytes are scripted, in each one's shapes."""

import json
from collections.abc import Callable
from typing import NamedTuple

import anthropic
import ollama
import openai
import pytest
from google import genai
from google.genai import errors as genai_errors

from tests.support.model_talk import Play, chunk, encode, event, response, stream_head

LINE, WORDS = "A room?", "Up the stairs"
MESSAGES = [{"role": "user", "content": LINE}]
CHAT, PROMPT = {"model": "m", "messages": MESSAGES}, {"model": "m", "prompt": LINE}
BROKE = {"message": "It broke", "type": "api_error"}


def openai_client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)


def openai_chat(url, stream):
    with openai_client(url) as client:
        if not stream:
            yield client.chat.completions.create(**CHAT).choices[0].message.content
            return
        with client.chat.completions.stream(**CHAT) as events:
            yield from (each.delta for each in events if each.type == "content.delta")


def openai_completions(url, stream):
    with openai_client(url) as client:
        got = client.completions.create(**PROMPT, stream=stream)
        yield from (each.choices[0].text for each in (got if stream else [got]))


def openai_responses(url, stream):
    with openai_client(url) as client:
        if not stream:
            yield client.responses.create(model="m", input=LINE).output_text
            return
        with client.responses.stream(model="m", input=LINE) as events:
            for each in events:
                if each.type == "error":
                    raise openai.OpenAIError(each.message)
                yield each.delta if each.type == "response.output_text.delta" else ""


def anthropic_messages(url, stream):
    with anthropic.Anthropic(base_url=url, api_key="none", max_retries=0) as client:
        if not stream:
            yield client.messages.create(**CHAT, max_tokens=9).content[0].text
            return
        with client.messages.stream(**CHAT, max_tokens=9) as events:
            yield from events.text_stream


def gemini(url, stream):
    with genai.Client(api_key="none", http_options={"base_url": url}) as client:
        ask = client.models.generate_content_stream if stream else client.models.generate_content
        got = ask(model="m", contents=LINE)
        yield from (each.text or "" for each in (got if stream else [got]))


def ollama_chat(url, stream):
    with ollama.Client(url, trust_env=False) as client:
        got = client.chat(**CHAT, stream=stream)
        yield from (each.message.content for each in (got if stream else [got]))


def ollama_generate(url, stream):
    with ollama.Client(url, trust_env=False) as client:
        got = client.generate(**PROMPT, stream=stream)
        yield from (each.response for each in (got if stream else [got]))


class Talk(NamedTuple):
    ask: Callable
    path: str
    request: dict
    begun: list[dict]
    """The events that say the words."""
    finish: list[dict]
    failure: dict = {"error": BROKE}  # noqa: RUF012

    def play(self, ending):
        is_lines = self.path.startswith("/api/")
        head = stream_head("application/x-ndjson") if is_lines else stream_head()
        frame = (lambda each: chunk(encode(each) + b"\n")) if is_lines else event
        sent = Play().send(self.request | {"stream": True}, self.path)
        return sent.receive(head, *map(frame, self.begun + ending), chunk(b""))


def choice(**fields):
    return {"id": "c1", "model": "m", "created": 1, "choices": [{"index": 0, **fields}]}


def candidate(words, **more):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": words}]}, **more}]}


SAID = {"type": "output_text", "text": WORDS, "annotations": []}
ITEM = {"type": "message", "id": "m1", "role": "assistant", "content": [SAID]}
MESSAGE = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "content": []}
TALKS = [
    Talk(
        openai_chat,
        "/v1/chat/completions",
        CHAT,
        [choice(delta={"role": "assistant", "content": WORDS})],
        [choice(delta={}, finish_reason="stop")],
    ),
    Talk(
        openai_completions,
        "/v1/completions",
        PROMPT,
        [choice(text=WORDS)],
        [choice(text="", finish_reason="stop")],
    ),
    Talk(
        openai_responses,
        "/v1/responses",
        {"model": "m", "input": LINE},
        [
            {"type": "response.created", "response": {"id": "r", "status": "in_progress"}},
            {"type": "response.output_text.delta", "delta": WORDS},
        ],
        [{"type": "response.completed", "response": {"status": "completed", "output": [ITEM]}}],
        {"type": "error", "code": "server_error", "message": "It broke"},
    ),
    Talk(
        anthropic_messages,
        "/v1/messages",
        CHAT,
        [
            {"type": "message_start", "message": MESSAGE},
            {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "delta": {"type": "text_delta", "text": WORDS}},
        ],
        [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}],
        {"type": "error", "error": BROKE},
    ),
    Talk(
        gemini,
        "/v1beta/models/m:streamGenerateContent?alt=sse",
        {"contents": {"parts": {"text": LINE}}},
        [candidate(WORDS)],
        [candidate("", finishReason="STOP")],
        {"error": {"code": 500, "message": "It broke", "status": "INTERNAL"}},
    ),
    Talk(
        ollama_chat,
        "/api/chat",
        CHAT,
        [{"message": {"role": "assistant", "content": WORDS}, "done": False}],
        [{"done": True}],
        {"error": "It broke"},
    ),
    Talk(
        ollama_generate,
        "/api/generate",
        PROMPT,
        [{"response": WORDS, "done": False}],
        [{"done": True}],
        {"error": "It broke"},
    ),
]
FAILURES = (openai.OpenAIError, anthropic.APIError, genai_errors.APIError, ollama.ResponseError)
each_talk = pytest.mark.parametrize("talk", TALKS, ids=lambda talk: talk.ask.__name__)


pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the SDK's word on /v1/completions


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@each_talk
def test_an_answer_is_read_streamed_or_whole(replay_of, talk):
    url = replay_of(talk.play(talk.finish), loop=True).url
    assert ["".join(talk.ask(url, stream)) for stream in (True, False)] == [WORDS, WORDS]


@each_talk
def test_an_error_comes_after_the_same_words(replay_of, talk):
    url, heard = replay_of(talk.play([talk.failure])).url, []
    with pytest.raises(FAILURES, match="It broke"):
        heard.extend(talk.ask(url, True))
    assert "".join(heard) == WORDS


@each_talk
def test_a_refusal_is_raised(replay_of, talk):
    refusal = response({"error": talk.failure.get("error", BROKE)}, 429)
    url = replay_of(Play().send(talk.request, talk.path).receive(refusal)).url
    with pytest.raises(FAILURES, match="It broke"):
        list(talk.ask(url, True))


def test_each_sdk_lists_the_recorded_models(replay_of):
    url = replay_of(TALKS[0].play(TALKS[0].finish)).url
    with (
        anthropic.Anthropic(base_url=url, api_key="none") as claude,
        genai.Client(api_key="none", http_options={"base_url": url}) as google,
        ollama.Client(url, trust_env=False) as local,
    ):
        assert [model.id for model in claude.models.list()] == ["m"]
        assert [model.name for model in google.models.list()] == ["models/m"]
        assert [model.model for model in local.list().models] == ["m"]


def test_gemini_streams_an_array_unless_it_is_asked_for_events(replay_of):
    talk = TALKS[4]
    got = replay_of(talk.play(talk.finish)).post(talk.path.partition("?")[0], json=talk.request)
    parts = [part for item in got.json() for part in item["candidates"][0]["content"]["parts"]]
    assert [part["text"] for part in parts] == ["Up", " the", " stairs"]


def test_koboldcpp_streams_what_it_answered_whole(replay_of):
    """It has no SDK."""
    answer = {"results": [{"text": WORDS, "finish_reason": "stop"}]}
    game = replay_of(Play().exchange({"prompt": LINE}, answer, "/api/v1/generate"))
    events = game.post("/api/extra/generate/stream", json={"prompt": LINE}).text.split("\n\n")[:-1]
    tokens = [json.loads(each.removeprefix("event: message\ndata: ")) for each in events]
    assert "".join(each["token"] for each in tokens) == WORDS
    assert tokens[-1]["finish_reason"] == "stop"
