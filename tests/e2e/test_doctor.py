"""`doctor` is only ever pointed at ports that the test itself has set up."""

import socket
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from websockets.sync.server import serve

from tests.support.command import cli, cli_json, eventually
from tests.support.flatc import CORE_FBS
from tests.support.plugins import unity_project, unreal_project, write
from tests.support.projects import UNREAL_SERVER
from tests.support.talk import binary, create, hello, opening, session, text
from tryll_capture.doctor import examine
from tryll_capture.doctor.model_servers import PORTS_VARIABLE
from tryll_capture.project.editors import (
    UNITY_SETTINGS,
    UNREAL_SECTION,
    UNREAL_SETTINGS,
    find_project,
)
from tryll_capture.project.recordable import changes_to_record
from tryll_capture.settings import load_settings
from tryll_protocol.tryll.wire.framing import frame

SNIFF = "run --sniff loopback"


@pytest.fixture(autouse=True)
def _no_usual_ports(monkeypatch):
    monkeypatch.setenv(PORTS_VARIABLE, "")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def server(stack):
    """`server(greeting)` gives the URL of a TCP server that sends it and hangs up."""

    def start(greeting):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

        def greet():
            with suppress(OSError):
                while True:
                    with listener.accept()[0] as client:
                        client.sendall(greeting)

        threading.Thread(target=greet, daemon=True).start()
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"

    return start


@pytest.fixture
def tryll(server):
    return lambda **fields: server(frame(binary(hello(**fields))))


@pytest.fixture
def doctor(tmp_path, tryll, monkeypatch):
    """Gives the findings by level, each as one string. Flags replace a healthy set-up's."""
    monkeypatch.chdir(tmp_path)

    def run(config=None, **flags):
        healthy = {} if "connect" in flags else {"listen": vacant(), "upstream": tryll()}
        flags = {"journal": "journal.db"} | healthy | flags
        found = {"ok": [], "note": [], "fault": []}
        for each in examine(load_settings(config, **flags), given=flags):
            found[each.level].append(f"{each.topic}: {each.text} => {each.cure}")
        return found

    return run


def vacant():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


def port_of(url):
    return url.rpartition(":")[2]


def says(findings, *phrases):
    return any(all(phrase in finding for phrase in phrases) for finding in findings)


def greet_next(daemon):
    """Have the rig's server say hello to its next connection, which will be the doctor's."""
    threading.Thread(
        target=lambda: daemon.accepted.get().send(binary(hello())), daemon=True
    ).start()


def test_a_healthy_set_up_has_no_faults_and_is_left_alone(tryll, tmp_path):
    addresses = ("--listen", vacant(), "--upstream", tryll(version="0.10\x1b[2J"))
    shown = cli("doctor", *addresses, "--journal", tmp_path / "j.db", cwd=tmp_path).stdout
    assert "Tryll 0.10\\x1b[2J answers at" in shown
    assert shown.endswith("No faults found.\n")
    assert not (tmp_path / "j.db").exists()


def test_a_port_taken_by_a_stranger_or_by_the_editors_own_server(doctor, server, tryll):
    (stranger,) = doctor(listen=server(b"HTTP/1.1 400 No\r\n"))["fault"]
    assert "the port is in use => stop the program" in stranger
    assert says(doctor(listen=tryll())["fault"], "a Tryll server", "wait 60 s", SNIFF)


def test_no_server_or_the_wrong_kind_behind_the_upstream(doctor, server):
    nowhere = vacant()
    cure = f"tryll_server.exe --port {port_of(nowhere)}"
    assert says(doctor(upstream=nowhere)["fault"], "no server at", cure)
    assert says(doctor(upstream=server(b"SSH-2.0\r\n"))["fault"], "sent no Tryll hello")
    assert says(doctor(listen=nowhere, upstream=nowhere)["fault"], "are both")


def test_a_server_that_run_will_launch_is_not_missing(doctor, tmp_path):
    write(tmp_path, {"tryll.toml": "launch = 'tryll_server.exe'"})
    assert not doctor(tmp_path / "tryll.toml", upstream=vacant())["fault"]
    assert says(doctor(tmp_path / "tryll.toml")["fault"], "where `run` is to launch one")


def test_a_model_server_is_offered_where_nothing_speaks_of_tryll(doctor, stack, tmp_path):
    class Version(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"version": "0.24.0"}')

    mock = stack.enter_context(HTTPServer(("127.0.0.1", 0), Version))
    stack.callback(mock.shutdown)
    threading.Thread(target=mock.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{mock.server_port}"
    env = {"TRYLL_CAPTURE_LISTEN": vacant(), "TRYLL_CAPTURE_UPSTREAM": vacant()}
    env[PORTS_VARIABLE] = port_of(url)

    shown = cli("doctor", "--journal", "j.db", env=env, cwd=tmp_path).stdout

    assert f"--upstream {url}\n      cure      in the game, set the base URL" in shown
    assert shown.endswith("No faults found.\n")
    listen, nowhere = (vacant().replace("tcp", "http") for _ in range(2))
    write(tmp_path, {"Game.uproject": "{}"})  # It has no Tryll plugin, and needs none.
    assert not doctor(listen=listen, upstream=url)["fault"]
    assert says(doctor(listen=listen, upstream=nowhere)["fault"], "cannot be reached")


def test_a_version_mismatch(doctor, tryll):
    (found,) = doctor(upstream=tryll(protocol_version=31))["fault"]
    assert says([found], "speaks 31 and the schema is for 29", "=> give --project")


def test_a_websocket_server_gets_its_token_which_is_never_shown(doctor, stack):
    def admit(connection, request):
        return None if request.path.endswith("token=s3cret") else connection.respond(401, "")

    def greet(connection):
        connection.send(text(hello()).decode())

    bridge = stack.enter_context(serve(greet, "127.0.0.1", 0, process_request=admit))
    threading.Thread(target=bridge.serve_forever, daemon=True).start()
    url = f"ws://127.0.0.1:{bridge.socket.getsockname()[1]}/feed"

    found = doctor(connect=f"{url}?token=s3cret")

    assert says(found["ok"], "with protocol 29")
    assert "s3cret" not in str(found)
    assert says(doctor(upstream=url)["note"], "wants a login")
    assert says(doctor(connect=vacant().replace("tcp", "ws"))["fault"], "no feed")


def test_unity_settings_that_bypass_the_relay(doctor, tmp_path):
    game, listen = unity_project(tmp_path / "game", [CORE_FBS], 29), vacant()

    port, launch, guard = doctor(project=game, listen=listen)["fault"]

    assert f"set Server Port to {port_of(listen)}" in port
    assert "turn Auto Launch Server off" in launch
    assert says([guard], "turn Enable Play Mode Model Guard off", SNIFF)
    off = "  AutoLaunchServer: 0\r\n  EnablePlayModeModelGuard: 0\r\n  ServerHost: localhost\r\n"
    write(game, {UNITY_SETTINGS: f"MonoBehaviour:\r\n{off}  ServerPort: {port_of(listen)}\r\n"})
    assert not doctor(project=game, listen=listen)["fault"]


def test_unreal_settings_and_the_server_that_its_editor_insists_on(doctor, tryll, tmp_path):
    game, listen = unreal_project(tmp_path / "game", [CORE_FBS], 29), vacant()
    ini = f"[{UNREAL_SECTION}]\nbAutoLaunchServer=False\nServerPort={port_of(listen)}\n"
    write(game, {UNREAL_SETTINGS: ini, UNREAL_SERVER: ""})
    flags = {"project": game, "listen": listen}

    own = doctor(**flags, upstream=tryll(exe_path=str(game / UNREAL_SERVER)))
    other = doctor(**flags, upstream=tryll(exe_path="C:\\other.exe", codegen_fingerprint="fedcba"))

    assert not own["fault"]
    assert says(own["note"], "the editor ignores Auto Launch Server", SNIFF)
    assert not says(own["note"], "own server")
    assert says(other["note"], "other.exe is not the plugin's own server", SNIFF)
    assert says(other["note"], "fingerprint is fedcba")


def test_the_unreal_steps_are_ticked_off_as_they_are_done(doctor, rig, tryll, tmp_path):
    game = unreal_project(tmp_path / "game", [CORE_FBS], 29)

    def done(listen, **flags):
        ini = f"[{UNREAL_SECTION}]\nbAutoLaunchServer=False\nServerPort={port_of(listen)}\n"
        write(game, {UNREAL_SETTINGS: ini})
        found = doctor(project=game, listen=listen, **flags)["ok"]
        return [int(text[5]) for text in found if text.startswith("step")]

    assert says(doctor(project=game)["note"], "step 1: to do", "tryll-capture setup")
    assert done(vacant()) == [1, 3]
    assert done(tryll()) == [1, 2]  # The editor's own server has the port.
    daemon = rig()
    assert done(daemon.listen, journal=daemon.journal) == [1, 3, 4]
    daemon.play(session())
    assert done(daemon.listen, journal=daemon.journal) == [1, 2, 3, 4, 5]


def test_the_server_that_launch_auto_needs(doctor, tmp_path):
    game = unreal_project(tmp_path / "game", [CORE_FBS], 29)
    flags = {"launch": "auto", "upstream": vacant()}
    assert says(doctor(**flags)["fault"], "has no project")
    assert says(doctor(**flags, project=game)["fault"], "no tryll_server.exe in", "Default")
    write(game, {UNREAL_SERVER: ""})
    assert says(doctor(**flags, project=game)["ok"], "launch: the project's server is")


def test_unitys_settings_are_no_fault_once_it_has_the_package(doctor, tmp_path, monkeypatch):
    game = unity_project(tmp_path / "game", [CORE_FBS], 29)
    changes_to_record(find_project(game)).apply()
    assert not doctor(project=game, upstream=vacant())["fault"]
    write(game, {".tryll-capture/python.txt": "a Python that was uninstalled"})
    monkeypatch.setenv("PATH", "")
    assert says(doctor(project=game)["fault"], "cannot find the tryll-capture program")


def test_a_project_without_the_plugin(doctor, tmp_path):
    write(tmp_path / "bare", {"Game.uproject": "{}"})
    assert says(doctor(project="bare")["fault"], "no Tryll plugin", "=> if it is elsewhere")


def test_agents_without_diagnostics_until_a_newer_connection_has_them(doctor, rig):
    daemon = rig().play(opening(), create(3, 8, enable_diagnostics=True), "hangup")
    (found,) = doctor(journal=daemon.journal)["fault"]
    assert found.endswith("no prompts, for 1:7 => give --diagnostics to `run`, and restart Play")
    daemon.play(session(), create(2, 7, enable_diagnostics=True), "pause")
    (found,) = doctor(journal=daemon.journal)["fault"]
    assert "tryll-capture resume" in found


def test_a_running_daemon_that_has_seen_only_a_probe(doctor, rig):
    daemon = rig().play(hello())
    daemon.game.close()
    daemon.server.close()
    eventually(lambda: "--sniff loopback" in daemon.log())
    assert "--sniff loopback" in daemon.cli("status").stdout
    greet_next(daemon)

    # It takes the addresses from the daemon. These settings are only a guard against the defaults.
    guard = {"TRYLL_CAPTURE_LISTEN": vacant(), "TRYLL_CAPTURE_UPSTREAM": vacant()}
    found = cli_json("doctor", "--json", "--journal", daemon.journal, env=guard, expect=1)

    (bypassed,) = (each for each in found if each["level"] == "fault")
    assert "probes but no session" in bypassed["text"]
    assert SNIFF in bypassed["cure"]
    assert f"the relay listens on {daemon.listen}" in str(found)
    assert f"answers at {daemon.upstream}" in str(found)


def test_a_running_daemons_own_project_is_the_one_checked(doctor, rig, tryll, tmp_path):
    daemon = rig("tcp", "--schema", unreal_project(tmp_path / "game"))
    flags = {"listen": daemon.listen, "upstream": tryll(protocol_version=30)}
    assert not doctor(**flags, journal=daemon.journal)["fault"]
    upgraded = unreal_project(tmp_path / "game", version=31)
    assert says(doctor(**flags, schema=upgraded, journal=daemon.journal)["fault"], "restart it")
