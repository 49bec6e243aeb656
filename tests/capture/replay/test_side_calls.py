"""Calls that are not dialogue."""

import io
import math
import wave

import openai
import pytest

from tests.support.model_talk import Play, response
from tryll_protocol.tryll.wire.message import omitted
from tryll_protocol.turns.turn import Exchange, Node, Turn


def side_call(path, request, response, **headers):
    exchange = Exchange(
        dialect="", path=path, request=request, status=200, response=response, headers=headers
    )
    place = {"epoch": 1, "agent_id": 1, "first_seq": 1, "last_seq": 2, "started_at": 0}
    nodes = [Node(name="model", exchange=exchange)]
    return Turn(
        id="1:1:1", label="", kind="other", status="success", complete=True, nodes=nodes, **place
    )


def test_a_vector_has_its_length_and_is_the_same_each_time(replay_of):
    asked = {"model": "e", "input": ["I am <redacted>", "Ferry"], "encoding_format": "base64"}
    answer = {"data": [{"index": n, "embedding": omitted(8, 32)} for n in range(2)]}
    game = replay_of([side_call("/v1/embeddings", asked, answer)])
    with openai.OpenAI(base_url=f"{game.url}/v1", api_key="none") as client:
        first, again = (
            client.embeddings.create(model="e", input=["I am a@b.org", "Ferry"]).data for _ in "12"
        )
        with pytest.raises(openai.NotFoundError):
            client.embeddings.create(model="e", input=["Other"])
    assert first == again
    assert first[0].embedding != first[1].embedding
    assert (len(first[0].embedding), math.hypot(*first[0].embedding)) == (8, pytest.approx(1))
    assert game.remarks[0].startswith("vectors are not recorded")


def test_speech_is_silence(replay_of):
    headers = {"content-type": "audio/wav"}
    game = replay_of(
        [side_call("/v1/audio/speech", {"input": "Aye"}, omitted(444, 444), **headers)]
    )
    with wave.open(
        io.BytesIO(game.post("/v1/audio/speech", json={"input": "Aye"}).content)
    ) as file:
        assert file.readframes(1000) == bytes(400)


def test_transcriptions_are_given_in_order_whatever_the_audio(replay_of):
    path = "/v1/audio/transcriptions"
    game = replay_of([side_call(path, None, {"text": words}) for words in ("One", "Two")])
    heard = [game.post(path, files={"file": audio}).json()["text"] for audio in (b"a", b"b")]
    assert heard == ["One", "Two"]


def test_an_unknown_route_is_matched_by_its_whole_body(replay_of):
    calls = [side_call("/rank", {"a": n, "b": [{"c": "x"}]}, {"rank": n}) for n in (1, 2)]
    game = replay_of(calls)
    assert game.post("/rank", json={"b": [{"c": "x"}], "a": 2}).json() == {"rank": 2}
    assert game.post("/rank", json={"a": 3}).status_code == 404
    assert game.post("/other", json={"a": 1}).status_code == 404


def test_recorded_side_calls_are_served(replay_of):
    heard = {"Content-Type": "multipart/form-data; boundary=b"}
    play = (
        Play()
        .exchange({"model": "e", "input": "Ferry"}, {"embeddings": [[0.5] * 64]}, "/api/embed")
        .exchange(b"--b\r\n\r\n\xff\r\n--b--", {"text": "Hello"}, "/v1/audio/transcriptions", heard)
        .send({"input": "Aye"}, "/v1/audio/speech")
        .receive(response(b"\xff\x01" * 300, headers={"Content-Type": "audio/pcm"}))
    )
    game = replay_of(play)
    (vector,) = game.post("/api/embed", json={"model": "e", "input": "Ferry"}).json()["embeddings"]
    assert len(vector) == 64
    assert game.post("/v1/audio/transcriptions", files={"file": b"a"}).json() == {"text": "Hello"}
    assert game.post("/v1/audio/speech", json={"input": "Aye"}).content == bytes(600)
