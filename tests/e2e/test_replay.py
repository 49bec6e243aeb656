"""The simulated game, recorded, run against a replay of that, and recorded again."""

import json
import subprocess
from contextlib import contextmanager
from functools import partial

import anyio
import pytest
from websockets.sync.client import connect

from tests.support import talk
from tests.support.command import COMMAND, PATIENCE_S, cli, eventually
from tests.support.documents import as_unreal, document, saved
from tests.support.flatc import build_verifier, find_flatc
from tests.support.journals import exported, write_journal
from tests.support.plugins import LATER_ROOT
from tryll_capture import peer
from tryll_capture.control import presence
from tryll_capture.control.client import Daemon
from tryll_capture.demo.game import play
from tryll_capture.demo.server import simulated_server
from tryll_capture.journal.write.records import Clear, Stop
from tryll_capture.project.schemas import read_schema
from tryll_capture.system.address import Endpoint


@contextmanager
def started(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def replaying(*arguments, scheme="tcp"):
    with started("replay", *arguments, "--listen", f"{scheme}://127.0.0.1:0") as process:
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        yield process, url


def record(upstream, journal, **game):
    """Play through a real daemon, and give the export's path."""
    listen = f"{str(upstream).partition(':')[0]}://127.0.0.1:0"
    way = ("--listen", listen, "--upstream", upstream, "--control", "127.0.0.1:0")
    with started("run", *way, "--journal", journal) as process:
        daemon = Daemon(eventually(lambda: presence.read(journal)))
        anyio.run(partial(play, daemon.status().listen, think_s=0, **game))
        eventually(lambda: daemon.status().state == "idle")
        daemon.command(Stop())
        process.wait(PATIENCE_S)
    journal.with_suffix(".json").write_bytes(exported(journal))
    return journal.with_suffix(".json")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    journal = tmp_path_factory.mktemp("original") / "journal.db"

    async def main():
        async with simulated_server(speed=10) as server:
            return await anyio.to_thread.run_sync(record, server, journal)

    file = anyio.run(main)
    return {"file": [file], "journal": ["--journal", journal]}


@pytest.mark.parametrize(
    ("source", "scheme", "text", "speed"),
    [
        ("journal", "tcp", False, 0),
        ("journal", "ws", False, 1),
        ("file", "tcp", False, 1),
        ("file", "ws", True, 0),
    ],
)
def test_a_replay_recorded_again_is_the_same(original, tmp_path, source, scheme, text, speed):
    flags = (*original[source], "--speed", speed, "--strict", "--once")
    with replaying(*flags, scheme=scheme) as (process, url):
        again = record(url, tmp_path / "again.db", text=text, first_id=1000)
        remarks = process.communicate(timeout=PATIENCE_S)[1]
    assert (process.returncode, len(remarks.splitlines())) == (0, 1), remarks
    cli("check", "--compare", *original["file"], again)


def test_its_frames_pass_flatcs_verifier(original, tmp_path, monkeypatch):
    verify, frames, read = build_verifier(tmp_path), [], peer._TcpLink.read

    async def overhear(link):
        frames.append(await read(link))
        return frames[-1]

    monkeypatch.setattr(peer._TcpLink, "read", overhear)
    with replaying(*original["file"], "--speed", 0) as (_, url):
        anyio.run(partial(play, url, think_s=0))
    assert len(frames) > 300
    assert verify([*frames, frames[0][:-40]]) == [True] * len(frames) + [False]


def test_it_speaks_the_schema_that_it_is_given(tmp_path):
    find_flatc()
    moved = read_schema(LATER_ROOT).schema
    (file := tmp_path / "log.json").write_bytes(saved(document(talk.turn(3, 7, "Ahoy"))))

    async def ask(url):
        async with peer.dial(Endpoint.parse(url), schema=moved) as game:
            await game.receive()
            await game.send("SendMessageRequest", talk.ask(9, 7, "question 3").payload)
            return (await game.receive()).payload

    with replaying(file, "--schema", LATER_ROOT) as (_, url):
        answer = anyio.run(ask, url)
    assert (answer["text"], answer["node_name"]) == ("Ahoy", "talk")


@contextmanager
def talking(*arguments):
    """A game in the text form, as a function from a request to the next message's payload."""
    with (
        replaying(*arguments, "--speed", 0, scheme="ws") as (process, url),
        connect(url, proxy=None) as game,
    ):

        def say(request=None):
            if request:
                game.send(talk.text(request).decode())
            return json.loads(game.recv(PATIENCE_S))["payload"]

        yield process, say


def test_the_newest_epoch_with_a_turn_is_the_default_and_another_can_be_chosen(tmp_path):
    plays = [[talk.opening(), talk.turn(3, 7, answer), "hangup"] for answer in ("old", "new")]
    journal = write_journal(tmp_path / "j.db", [plays, talk.session()], text=True)
    for flags, answer in ((), "new"), (("--epoch", 1), "old"):
        with talking("--journal", journal, *flags) as (_, say):
            assert say()["run_id"] == "run-1"
            assert say(talk.ask(9, 7, "question 3"))["text"] == answer


def test_after_clear_it_builds_the_opening_and_says_so(tmp_path):
    journal = write_journal(tmp_path / "j.db", [talk.opening(), Clear(), talk.turn(3, 7, "A")])
    with talking("--journal", journal, "--text") as (process, say):
        assert say()["protocol_version"] == 29
        assert say(talk.session()[1])["session_id"]
        assert say(talk.create(2, 0)[0])["agent_id"] == 7
        assert say(talk.ask(9, 7, "question 3"))["text"] == "A"
        assert "the hello was not recorded" in process.stderr.readline()


def test_strict_exits_with_1_after_a_miss_in_a_plugins_file(tmp_path):
    log = as_unreal(document([*talk.opening(), *talk.turn(3, 7, "A")]))
    (file := tmp_path / "unreal é.json").write_bytes(saved(log, "utf-16"))
    with talking(file, "--strict", "--text") as (process, say):
        say()
        assert '"question 3"' in say(talk.ask(9, 7, "question 4"))["message"]
        assert process.wait(PATIENCE_S) == 1


@pytest.mark.parametrize(
    ("steps", "flags", "words"),
    [
        ([], [], "nothing to replay"),
        (talk.opening(), ["--epoch", 2], "no epoch 2"),
        (talk.opening(), ["--speed", "nan"], "--speed must be"),
        (talk.opening(), ["--listen", "9100"], "--listen"),
    ],
)
def test_what_cannot_be_replayed_gets_one_line(tmp_path, steps, flags, words):
    journal = write_journal(tmp_path / "j.db", steps)
    with started("replay", "--journal", journal, "--listen", "tcp://127.0.0.1:0", *flags) as run:
        (line,) = run.communicate(timeout=PATIENCE_S)[1].splitlines()
    assert (run.returncode, words in line) == (2, True)
