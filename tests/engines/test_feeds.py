"""The C# feed and the GDScript one must behave alike, so each test runs on both."""

import json
import socket
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import tryll_capture
from tests.support.command import PATIENCE_S, cli, eventually
from tests.support.engines import csharp_game, godot_game
from tests.support.rig import Rig
from tryll_capture.doctor.probe import probe
from tryll_capture.system.address import Endpoint

ROOMY = 1_000_000
AWKWARD = 'Qu\'est-ce "que" c\\est?\n\t\x01\x0b 港 🦜'


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(params=["csharp", "godot"])
def game(request, stack, tmp_path):
    if request.param == "godot":
        return stack.enter_context(godot_game(tmp_path))
    return stack.enter_context(csharp_game(request.getfixturevalue("built"), tmp_path))


@pytest.fixture
def feed(game):
    """`feed(capacity)` opens the game's feed and gives its URL."""

    def start(capacity=ROOMY):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        assert game("feed", port, capacity) == "listening"
        return f"ws://127.0.0.1:{port}"

    return start


@pytest.fixture
def record(stack, tmp_path):
    def start(url):
        daemon = stack.enter_context(Rig(tmp_path / "daemon", "feed"))
        daemon.upstream = url
        return daemon.start()

    return start


def turns_once(daemon, last_input):
    def ended():
        with tryll_capture.open(journal=daemon.journal) as recording:
            turns = list(recording.turns())
        return turns and turns[-1].input == last_input and turns[-1].complete and turns

    return eventually(ended)


def read_until(reader, type):
    messages = [json.loads(reader.recv(PATIENCE_S))]
    while messages[-1]["type"] != type:
        messages.append(json.loads(reader.recv(PATIENCE_S)))
    return messages


def say(game, character, text):
    game("begin", character, text)
    game("token", character, "Aye.")
    game("end", character)


def test_turns_are_recorded_from_before_the_daemon_dials(game, feed, record):
    url = feed()
    game("tag", "quest", "lamp")
    game("begin", "Maren", AWKWARD)
    game("begin", "Brannock", "Oil?")
    game("prompt", "Maren", "system", "You are Maren. " * 5000)
    game("tool", "Brannock", "check_stock", '{"item": "oil"}', '{"price": 6}')
    game("tool", "Brannock", "wave", "{}")
    game("token by char", "Maren", "Awk 🦜!")
    game("token", "Brannock", "Six. " * 30)
    game("end", "Maren")
    game("token", "Maren", "too late")
    assert probe(Endpoint.parse(url)).hello  # `doctor` takes nothing from the queue.

    daemon = record(url)
    game("cancel", "Brannock")
    game("mark", "odd")
    game("tag", "quest", "")
    game("begin", "Maren", "Again?")
    game("fail", "Maren", "out of memory")

    maren, brannock, failed = turns_once(daemon, "Again?")
    assert (maren.character, maren.input, maren.answer) == ("Maren", AWKWARD, "Awk 🦜!")
    assert (maren.status, maren.model, maren.tags) == ("success", "smol", {"quest": "lamp"})
    assert maren.nodes[0].prompt[0].content == "You are Maren. " * 5000
    assert (brannock.character, brannock.status) == ("Brannock", "cancelled")
    calls = [(call.name, call.arguments, call.result) for call in brannock.tool_calls]
    assert calls == [("check_stock", {"item": "oil"}, '{"price": 6}'), ("wave", {}, None)]
    assert (failed.agent_id, failed.status, failed.tags) == (maren.agent_id, "error", {})
    assert "out of memory" in str(failed.errors)

    exported = daemon.folder / "feed.json"
    daemon.cli("export", "-o", exported)
    cli("check", exported)
    events = json.loads(exported.read_bytes())["events"]
    assert [event["payload"]["text"] for event in events if event["type"] == "LogMarker"] == ["odd"]
    assert not [event for event in events if event["kind"] == "local_error"]


def test_an_overflow_is_a_gap_that_counts_what_was_dropped(game, feed, record):
    url = feed(capacity=5000)
    game("flood", 200, 100)
    game("tag", "quest", "lamp")  # Neither a tag nor a name is lost with the messages.
    game("begin", "Maren", "Is this dropped too? " * 20)

    daemon = record(url)
    eventually(lambda: daemon.status()["missed"])
    say(game, "Maren", "Still there?")

    flooded, after = turns_once(daemon, "Still there?")
    kept = len(flooded.answer) // 100
    ending = 1  # The TurnComplete holds the whole answer.
    assert 0 < kept < 200
    assert daemon.status()["missed"] == 200 - kept + ending + 1
    assert not flooded.complete
    assert (after.character, after.answer, after.tags) == ("Maren", "Aye.", {"quest": "lamp"})


def test_a_recorder_that_does_not_read_never_holds_the_game_up(game, feed):
    with connect(feed(capacity=100_000), proxy=None, max_queue=1) as reader:
        read_until(reader, "CreateSessionResponse")
        for _ in range(40):  # More than the sockets' buffers hold.
            game("flood", 15, 20_000)
        assert read_until(reader, "LogCaptureGap")[-1]["payload"]["reason"] == "overflow"
        reader.close_timeout = 0


def test_each_connection_is_a_whole_session(game, feed):
    url = feed()
    game("tag", "build", "7")
    sessions = []
    for _ in range(2):
        with connect(url, proxy=None, close_timeout=1) as reader:
            say(game, "Maren", "Hello")
            sessions.append([message["type"] for message in read_until(reader, "TurnComplete")])
    assert sessions[0] == sessions[1]
    assert {"ConnectionReady", "LogTags", "CreateAgentResponse", "LogLabel"} < set(sessions[0])


def test_closing_sends_what_is_queued_and_frees_the_port(game, feed):
    url = feed()
    with connect(url, proxy=None) as reader:
        read_until(reader, "CreateSessionResponse")
        game("mark", "the end")
        game("close")
        assert read_until(reader, "LogMarker")[-1]["payload"] == {"text": "the end"}
        with pytest.raises(ConnectionClosed):
            reader.recv(PATIENCE_S)
    assert game("feed", Endpoint.parse(url).port, ROOMY) == "listening"


def test_web_pages_and_strays_are_refused_and_take_nothing(game, feed):
    url = feed()
    game("mark", "private")
    for origin in ("https://example.com", "null", url.replace("ws", "http")):
        with pytest.raises(InvalidStatus, match="403"):
            connect(url, proxy=None, origin=origin)
    for stray in (b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", b"\xff" * 20_000, b""):
        with socket.create_connection(("127.0.0.1", Endpoint.parse(url).port)) as client:
            client.sendall(stray)
    with connect(url, proxy=None, close_timeout=1) as reader:
        assert read_until(reader, "LogMarker")[-1]["payload"] == {"text": "private"}


def test_a_port_in_use_leaves_the_game_playing(game):
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert game("feed", other.getsockname()[1], ROOMY) == ""
        say(game, "Maren", "Hello")
