"""A recorded failure is replayed as that failure."""

import httpx
import openai
import pytest

from tests.support.model_talk import (
    CHAT,
    Play,
    chunk,
    completion,
    delta,
    event,
    lines,
    response,
    stream_head,
)

ASKED = {"model": "small", "messages": lines("A room?")}
STREAMED = ASKED | {"stream": True}


def begun():
    return Play().send(STREAMED).receive(stream_head(), delta("The "), delta("room"))


def read_stream(game):
    """The stream's text, and whether the connection was dropped before its end."""
    data = b""
    with game.stream("POST", CHAT, json=STREAMED) as reply:
        try:
            for part in reply.iter_bytes():
                data += part
        except httpx.RemoteProtocolError:
            return data.decode(), True
    return data.decode(), False


def test_a_refusal_keeps_its_retry_after_and_the_retry_is_answered(replay_of):
    refusal = response({"error": {"message": "Slow down"}}, 429, {"Retry-After": "7"})
    game = replay_of(Play().send(ASKED).receive(refusal).exchange(ASKED, "Aye."))
    with openai.OpenAI(base_url=f"{game.url}/v1", api_key="none", max_retries=0) as client:
        with pytest.raises(openai.RateLimitError, match="Slow down") as refused:
            client.chat.completions.create(**ASKED, stream=True)
        assert refused.value.response.headers["retry-after"] == "7"
        assert client.chat.completions.create(**ASKED).choices[0].message.content == "Aye."


@pytest.mark.parametrize("page", [b"<h1>Bad gateway</h1>", b""])
def test_a_refusal_need_not_be_json(replay_of, page):
    refusal = response(page, 502, {"Content-Type": "text/html"})
    got = replay_of(Play().send(ASKED).receive(refusal)).post(CHAT, json=ASKED)
    assert (got.status_code, got.headers["content-type"], got.content) == (502, "text/html", page)


def test_an_error_within_a_stream_is_a_status_for_a_request_that_is_not_streamed(replay_of):
    error = {"error": {"code": 503, "message": "Overloaded"}}
    got = replay_of(begun().receive(event(error), chunk(b""))).post(CHAT, json=ASKED)
    assert (got.status_code, got.json()) == (503, error)


@pytest.mark.parametrize("speed", [0, 1])
@pytest.mark.parametrize(
    ("end", "is_dropped"),
    [
        (lambda play: play.close("server"), True),
        (lambda play: play.close("game"), True),
        (lambda play: play.receive(chunk(b"")), False),
    ],
    ids=["cut", "cancelled", "unfinished"],
)
def test_a_stream_that_broke_off_breaks_off(replay_of, caplog, end, is_dropped, speed):
    text, was_dropped = read_stream(replay_of(end(begun()), speed=speed))
    assert '" room"' in text.splitlines()[-2]
    assert ("[DONE]" in text, was_dropped) == (False, is_dropped)
    assert not [record for record in caplog.records if record.name.startswith("uvicorn")]


def test_a_server_that_hung_up_with_no_response_does_so_again(replay_of):
    game = replay_of(Play().send(ASKED).close("server"))
    with pytest.raises(httpx.RemoteProtocolError, match="without sending a response"):
        game.post(CHAT, json=ASKED)


def test_a_whole_answer_is_preferred_to_one_that_the_game_cancelled(replay_of):
    game = replay_of(begun().close("game").exchange(ASKED, completion("Upstairs."), on=2))
    assert "Upstairs." in read_stream(game)[0]


def test_a_failure_is_no_substitute(replay_of):
    play = Play().exchange(ASKED, {"error": "No"}, status=500).exchange(lines("Hello"), "Aye.")
    got = replay_of(play, nearest=True).post(CHAT, json={"messages": lines("A room, now?")})
    assert got.json()["choices"][0]["message"]["content"] == "Aye."
