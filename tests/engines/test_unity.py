"""The Unity package, against stubs of Unity and of Tryll's client. The daemon is real."""

import base64
import itertools
import json
from contextlib import ExitStack, suppress

import psutil
import pytest
from anyio.from_thread import start_blocking_portal

import tryll_capture
from tests.support.command import cli, cli_json, eventually
from tests.support.engines import csharp_game
from tests.support.journals import exported
from tests.support.projects import install_server
from tests.support.talk import ask, binary, m
from tryll_capture.control import presence
from tryll_capture.demo.server import simulated_server
from tryll_capture.demo.story import CAST
from tryll_capture.project.editors import Project
from tryll_capture.project.recordable import PYTHON_FILE, changes_to_record

LINES = CAST[0].lines


class Editor(ExitStack):
    def __init__(self, built, root, has_program):
        super().__init__()
        self.root, self.journal = root, root / ".tryll-capture/journal.db"
        self._requests = itertools.count(1)
        self._killed = None
        self._portal = self.enter_context(start_blocking_portal())
        root.mkdir()
        changes_to_record(Project(root, "unity")).apply()
        if not has_program:
            (root / PYTHON_FILE).unlink()
        self.callback(self.kill_daemon)
        environment = {"PATH": "", "TRYLL_CAPTURE_CONTROL": "127.0.0.1:0"}
        self.do = self.enter_context(csharp_game(built, root, environment))

    def new_server(self):
        server = self._portal.wrap_async_context_manager(simulated_server(speed=0))
        return self.enter_context(server).port

    def play(self, port, session_in="Start"):
        self.do("play", port, session_in)
        self.wait_until_connected()

    def wait_until_connected(self):
        eventually(lambda: self.do("connected"))

    def spawn(self, name):
        variables = [{"name": "name", "value_type": "VarString", "value": {"v": "Maren"}}]
        request = m("CreateAgentRequest", request_id=next(self._requests), variables=variables)
        return int(self.do("spawn", name, base64.b64encode(binary(request)).decode()))

    def say(self, agent, line):
        request = ask(next(self._requests), agent, line.says)
        self.do("say", base64.b64encode(binary(request)).decode())

    def press(self, button):
        eventually(lambda: f"[{button}]" in self.do("window", button))

    def shows(self, text):
        return eventually(lambda: text in self.do("window"))

    def console(self):
        return self.do("console").splitlines()

    def turns(self):
        with tryll_capture.open(journal=self.journal) as recording:
            return list(recording.turns())

    def kill_daemon(self):
        """The one that this test's game started."""
        daemon = presence.read(self.journal)
        if daemon and daemon != self._killed:
            self._killed = daemon
            with suppress(psutil.NoSuchProcess):
                psutil.Process(daemon.pid).kill()


@pytest.fixture
def open_editor(built, tmp_path):
    with ExitStack() as stack:
        root = tmp_path / "R&D 100% Café"
        yield lambda has_program=True: stack.enter_context(Editor(built, root, has_program))


def test_two_plays_on_different_ports_are_recorded_with_names_and_tags(open_editor):
    editor = open_editor()
    first, second = editor.new_server(), editor.new_server()

    editor.play(first)  # No daemon runs yet.
    maren = editor.spawn("Maren(Clone)")
    editor.say(maren, LINES[0])
    editor.do("load scene", "Inn")
    editor.do("capture tag", "quest", "lämp")
    editor.do("capture mark", "She knew my name")
    eventually(lambda: b"She knew my name" in exported(editor.journal))
    editor.say(maren, LINES[1])
    editor.do("end play")
    assert editor.do("port") == str(first)

    editor.play(second, session_in="Awake")
    editor.say(editor.spawn("Innkeeper"), LINES[2])
    editor.do("end play")

    eventually(lambda: editor.turns()[-1].character == "Innkeeper")
    turns = editor.turns()
    assert [(turn.character, turn.answer, turn.tags) for turn in turns] == [
        ("Maren", LINES[0].answer, {"build": "1.4", "scene": "Harbour"}),
        ("Maren", LINES[1].answer, {"build": "1.4", "scene": "Inn", "quest": "lämp"}),
        ("Innkeeper", LINES[2].answer, {"build": "1.4", "scene": "Inn"}),
    ]
    assert all(turn.nodes for turn in turns)  # Diagnostics were turned on.
    assert editor.console() == []
    assert cli_json("status", "--json", cwd=editor.root)["upstream"].endswith(f":{second}")

    editor.do("quit editor")
    eventually(lambda: presence.read(editor.journal) is None)


def test_with_no_daemon_the_game_plays_and_the_console_says_so_once(open_editor):
    editor = open_editor(has_program=False)
    port = editor.new_server()
    editor.play(port)
    editor.do("capture mark", "unheard")
    editor.say(editor.spawn("Maren"), LINES[0])

    eventually(lambda: editor.do("port") == str(port))
    assert editor.shows("bypasses the relay")
    (said,) = editor.console()
    assert "program was not found" in said
    assert not editor.journal.exists()


def test_frames_go_on_while_the_daemon_starts_and_the_game_plays_if_it_fails(open_editor):
    editor = open_editor()
    never_ready = install_server(editor.root / "stand-in" / "python.exe")
    (editor.root / PYTHON_FILE).write_text(str(never_ready), encoding="utf-8")
    editor.do("play", editor.new_server(), "Start")
    assert editor.shows("State: starting")

    started = editor.root / "started.json"
    eventually(started.exists)
    psutil.Process(json.loads(started.read_bytes())["pid"]).kill()
    editor.wait_until_connected()
    editor.say(editor.spawn("Maren"), LINES[0])
    assert sum("did not start" in line for line in editor.console()) == 1


def test_after_the_daemon_is_killed_the_next_connection_goes_direct(open_editor):
    editor = open_editor()
    port = editor.new_server()
    editor.play(port)
    editor.say(editor.spawn("Maren"), LINES[0])
    assert editor.do("port") != str(port)

    editor.kill_daemon()
    eventually(lambda: not editor.do("connected"))
    editor.do("connect")  # At once, whether or not the package has noticed.
    editor.wait_until_connected()
    editor.say(editor.spawn("Maren"), LINES[1])

    eventually(lambda: editor.do("port") == str(port))
    assert sum("has stopped" in line for line in editor.console()) == 1


def test_the_window_and_a_connection_that_goes_around_the_relay(open_editor):
    editor = open_editor()
    first, second = editor.new_server(), editor.new_server()
    assert editor.do("window") == "State: not running\n[Start]"
    editor.press("Start")
    editor.shows("State: idle")

    editor.do("set port", first)
    editor.do("connect")  # As a tool window does before Play.
    editor.wait_until_connected()
    editor.play(first, session_in="a tool window")
    editor.spawn("Unseen")
    assert editor.shows("bypasses the relay")

    editor.do("disconnect")
    editor.do("set port", second)  # Tryll has restarted its server.
    eventually(lambda: editor.do("port") != str(second))
    editor.do("connect")
    editor.wait_until_connected()
    editor.say(editor.spawn("Maren"), LINES[0])
    assert editor.shows("Turns: 1")
    assert "bypasses" not in editor.do("window")

    editor.press("Mark")
    editor.press("Pause")
    editor.shows("State: paused")
    editor.press("Export")
    file = editor.root / "playtest.json"
    eventually(file.exists)
    assert b"Marked in Unity" in file.read_bytes()
    cli("check", file)
    editor.press("Resume")
    editor.shows("State: capturing")
    assert len(editor.console()) == 1

    cli("stop", "--when-idle", cwd=editor.root)  # It forwards on, but no longer records.
    editor.shows("State: not running")
    assert editor.do("connected")
    assert "has stopped" in editor.console()[1]
