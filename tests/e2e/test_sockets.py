"""The game must see through the relay what it would see without it."""

import socket
import struct
import threading
import time

import psutil
import pytest

from tests.support.command import eventually
from tests.support.talk import ask, binary, done, opening, token, turn
from tryll_protocol.tryll.wire.framing import MAX_FRAME, frame


def states(log):
    return [e["payload"]["state"] for e in log["events"] if e["type"] == "LogConnectionState"]


def test_a_half_close_is_mirrored_and_the_answer_still_comes(rig):
    daemon = rig().play(opening(), ask(3, 7, "last words"))
    daemon.game.socket.shutdown(socket.SHUT_WR)
    assert daemon.server.socket.recv(1) == b""
    eventually(lambda: daemon.status()["state"] == "idle")
    log = daemon.play(token(3, 7, "late"), done(3, 7)).export()
    assert [(row["turn"], row["status"]) for row in log["turns"]] == [("1:7:3", "success")]
    daemon.server.close()
    assert daemon.game.socket.recv(1) == b""


def test_a_reset_is_mirrored(rig):
    daemon = rig().play(opening())
    linger = struct.pack("hh" if psutil.WINDOWS else "ii", 1, 0)
    daemon.server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    # Wine tells a reset from a close only to a read that is already blocked.
    daemon.game.socket.settimeout(None)
    threading.Timer(0.5, daemon.server.close).start()
    with pytest.raises(ConnectionError):
        daemon.game.socket.recv(1)
    eventually(lambda: daemon.status()["state"] == "idle")
    assert states(daemon.export()) == ["connected", "dropped"]


def test_half_a_frame_is_forwarded_at_once(rig):
    daemon = rig().play(opening())
    wire = frame(binary(ask(3, 7, "slowly")))
    for piece in (wire[:2], wire[2:9], wire[9:]):
        daemon.game.socket.sendall(piece)
        assert daemon.server.read(len(piece)) == piece
    assert daemon.export()["events"][-1]["payload"]["text"] == "slowly"


def test_a_game_at_a_breakpoint_holds_up_the_server_and_then_gets_everything(rig):
    daemon = rig().play(opening())
    body = binary(token(3, 7, "x" * (MAX_FRAME - 200)))
    sent = []

    def flood():
        for _ in range(100):
            daemon.server.send(body)
            sent.append(1)

    def stuck():
        before = len(sent)
        time.sleep(1)
        return len(sent) == before

    threading.Thread(target=flood, daemon=True).start()
    eventually(stuck)
    assert len(sent) < 50
    assert all(daemon.game.recv() == body for _ in range(100))


def test_a_hundred_connections_at_once(rig):
    daemon = rig()
    links = [daemon.connect() for _ in range(100)]
    for message in [*opening(), *turn(3, 7, "a", "b")]:
        body = binary(message)
        for link in links:
            sender, receiver = link[:: 1 if message.dir == "out" else -1]
            sender.send(body)
            assert receiver.recv() == body
    assert daemon.status()["connections"] == 100
    assert [row["turn"] for row in daemon.export()["turns"]] == [f"{n}:7:3" for n in range(1, 101)]


@pytest.mark.parametrize("transport", ["tcp", "ws-json", "feed"])
def test_no_proxy_diverts_us_and_localhost_finds_an_ipv4_server(rig, transport):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY", "ws_proxy"), url)
        daemon = rig(transport, env=env | {"NO_PROXY": "", "no_proxy": ""}, host="localhost")
        daemon.play(opening(), turn(3, 7)).cli("mark", "here", env=daemon.env)
        assert daemon.status()["turns"] == 1
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_of_several_failures_to_reach_the_server_the_first_is_recorded(rig):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        daemon = rig("tcp", "--upstream", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        for _ in range(2):
            assert daemon.dial().socket.recv(1) == b""
        assert states(daemon.export()) == ["failed"]
        assert daemon.log().count("connection refused; start it") == 1
        assert "cannot reach" in daemon.status()["warnings"][0]


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux can lower another process's limits")
def test_at_the_descriptor_limit_new_callers_wait_and_it_is_said_once(rig):
    daemon = rig().play(opening())
    process = psutil.Process(daemon.process.pid)
    usual = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (3, usual[1]))
    callers = [daemon.dial() for _ in range(5)]
    eventually(lambda: "have had to wait" in daemon.log())
    daemon.play(turn(3, 7, "still here"))
    process.rlimit(psutil.RLIMIT_NOFILE, usual)
    for _ in callers:
        daemon.accepted.get(timeout=30).close()
    assert daemon.log().count("Too many open files") == 1
    assert "have had to wait" in daemon.status()["warnings"][0]
