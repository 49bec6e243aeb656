"""What a WebSocket carries besides messages, and how it ends."""

import base64
import json
import os
import shutil
import socket
import ssl
import subprocess
from http import HTTPStatus
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.command import eventually
from tests.support.relaying import relaying
from tests.support.talk import binary, opening, text, token, turn
from tryll_capture.relay.taps import dial
from tryll_protocol.tryll.wire.codec import MAX_MESSAGE

NODE = Path(__file__).with_name("node")


def closing_frame(end):
    with pytest.raises(ConnectionClosed) as closed:
        end.recv(10)
    return closed.value.rcvd


def payloads(log, type):
    return [event["payload"] for event in log["events"] if event["type"] == type]


def test_the_handshake_and_the_close_code_pass_but_credentials_are_not_kept(rig):
    daemon = rig("ws-json", subprotocols=["tryll.v2"])
    headers = {"Authorization": "Bearer Swordfish", "Cookie": "id=Swordfish"}
    game, server = daemon.connect(
        "/npc?key=Swordfish", subprotocols=["tryll.v1", "tryll.v2"], additional_headers=headers
    )
    assert (server.request.path, game.subprotocol) == ("/npc?key=Swordfish", "tryll.v2")
    assert {name: server.request.headers[name] for name in headers} == headers
    daemon.play(opening())
    server.close(4321, "Swordfish")
    frame = closing_frame(game)
    assert (frame.code, frame.reason) == (4321, "Swordfish")
    eventually(lambda: daemon.status()["state"] == "idle")
    assert "4321" in payloads(daemon.export(), "LogConnectionState")[-1]["reason"]
    daemon.stop()
    assert not any(b"Swordfish" in file.read_bytes() for file in daemon.folder.iterdir())


def test_engines_json_is_exported_whole_and_its_media_stays_off_the_disk(rig):
    daemon = rig("ws-json").play(opening())
    pcm = base64.b64encode(bytes(range(250)) * 12).decode()
    for message in [
        json.dumps({"type": "DoorOpened", "agent_id": 7.0, "door": "north gate"}).encode() + b"\0",
        json.dumps({"type": "Heard", "payload": {"clips": [{"pcm": pcm}]}}),
    ]:
        daemon.game.send(message)
        assert daemon.server.recv(30) == message
    door, heard = daemon.export()["events"][-2:]
    assert (door["agent_id"], door["payload"]["door"]) == (7, "north gate")
    assert heard["payload"] == {"clips": [{"pcm": {"omitted": True, "count": 3000, "bytes": 3000}}]}
    daemon.stop()
    files = daemon.folder.iterdir()
    assert not any(pcm[:64].encode() in file.read_bytes() for file in files)


def test_a_login_in_the_upstream_url_is_sent_but_not_shown(rig):
    daemon = rig("tcp-to-ws")
    daemon.stop()
    daemon.start(
        "--upstream", daemon.upstream.replace("//", "//me:Swordfish@") + "/a?key=Swordfish"
    )
    assert daemon.server.request.path == "/a?key=Swordfish"
    assert daemon.server.request.headers["Authorization"] == "Basic bWU6U3dvcmRmaXNo"
    assert "Swordfish" not in daemon.log() + json.dumps(daemon.status())


def test_a_servers_refusal_reaches_the_game(rig):
    daemon = rig("ws-json", process_request=lambda c, _: c.respond(HTTPStatus.UNAUTHORIZED, "no"))
    with pytest.raises(InvalidStatus, match="401"):
        daemon.dial()


def test_only_allowed_web_pages_may_connect(rig):
    daemon = rig("ws-to-tcp", "--allow-origin", "http://game.invalid:8080")
    for origin in ("https://other.invalid", "null", "http://localhost:1"):
        with pytest.raises(InvalidStatus, match="403"):
            daemon.dial(origin=origin)
    assert daemon.accepted.empty()
    daemon.connect(origin="http://game.invalid:8080")
    assert daemon.play(opening(), turn(3, 7)).export()["turns"]


def test_a_tcp_client_on_a_websocket_port_is_turned_away(rig):
    daemon = rig("ws-binary")
    with socket.create_connection(("127.0.0.1", int(daemon.listen.rpartition(":")[2])), 10) as tcp:
        tcp.sendall(b"\x08\0\0\0whatever")
        assert tcp.recv(100).startswith(b"HTTP/1.1 426")


@pytest.mark.parametrize(
    ("message", "code"), [("text", 1003), (b"", 1003), (bytes(2**20 + 1), 1009)], ids=range(3)
)
def test_what_cannot_cross_to_tcp_closes_with_a_code_and_a_reason(rig, message, code):
    daemon = rig("ws-to-tcp").play(opening())
    daemon.game.send(message)
    frame = closing_frame(daemon.game)
    assert (frame.code, "cannot cross to TCP" in frame.reason) == (code, True)
    with pytest.raises(EOFError):
        daemon.server.recv()


@pytest.mark.parametrize(("transport", "code"), [("ws-binary", None), ("ws-to-tcp", 1000)])
def test_a_server_that_vanishes_in_mid_frame_ends_the_games_socket_legally(rig, transport, code):
    """Half a frame has passed to a WebSocket, so no close frame may follow it."""
    daemon = rig(transport).play(opening())
    daemon.server.socket.sendall(b"\x82\x20\0\0")
    daemon.server.socket.shutdown(socket.SHUT_RDWR)
    assert getattr(closing_frame(daemon.game), "code", None) == code
    assert "the connection ended" in payloads(daemon.export(), "LogLocalError")[0]["message"]


def test_a_game_that_vanishes_gives_the_server_a_legal_close(rig):
    daemon = rig("ws-binary").play(opening())
    daemon.game.socket.shutdown(socket.SHUT_RDWR)
    assert closing_frame(daemon.server).code == 1001


def test_large_messages_pass_and_past_the_limit_are_only_counted(rig):
    daemon = rig("ws-binary").play(opening(), token(3, 7, "x" * 5 * 2**20))
    for message in (binary(token(3, 7, "y" * MAX_MESSAGE)), text(token(3, 7, "z")).decode()):
        daemon.server.send(message)
        assert daemon.game.recv(30) == message
    log = daemon.export()
    assert payloads(log, "AnswerText")[0]["text"] == "x" * 5 * 2**20 + "z"
    assert "over the limit" in payloads(log, "LogLocalError")[0]["message"]


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server's context, and the environment in which the daemon trusts it."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    key, certificate = (tmp_path_factory.mktemp("tls") / name for name in ("key", "certificate"))
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [
        "openssl",
        *request.split(),
        "-config",
        os.devnull,
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, {"SSL_CERT_FILE": str(certificate)}


@pytest.mark.parametrize("transport", ["feed", "tcp-to-ws", "ws-json"])
def test_a_wss_server_is_recorded_and_may_vanish(rig, tls, transport):
    daemon = rig(transport, ssl=tls[0], env=tls[1]).play(opening(), turn(3, 7))
    socket.socket.shutdown(daemon.server.socket, socket.SHUT_RDWR)
    daemon.connect()
    log = daemon.play(opening(), turn(3, 7), "hangup").export()
    assert [row["turn"] for row in log["turns"]] == ["1:7:3", "2:7:3"]
    daemon.stop()
    assert "Error" not in daemon.log()


@pytest.mark.anyio
@pytest.mark.parametrize("trusted", [True, False])
async def test_an_https_server_is_verified_and_hears_a_hang_up(tls, trusted, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", tls[1]["SSL_CERT_FILE"] if trusted else os.devnull)
    monkeypatch.setattr(dial, "_tls", ssl.create_default_context)  # which is otherwise cached
    async with relaying("http", "https://{}", ssl=tls[0]) as relay:
        game = await relay.dial()
        game.send(b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n")
        if not trusted:
            answer = await game.rest()
            assert (answer[:12], b"SSL_CERT_FILE" in answer) == (b"HTTP/1.1 502", True)
            assert relay.accepted.empty()
            return
        server = await relay.accept()
        assert relay.intake.upstream.authority.encode() in await server.head()
        server.send(b"HTTP/1.1 200 OK\r\n\r\n")
        await game.head()
        await game.close()
        assert await server.rest() == b""
        await relay.idle()


def test_an_untrusted_certificate_gets_its_cure(rig, tls):
    daemon = rig("feed", ssl=tls[0])
    assert "SSL_CERT_FILE" in eventually(lambda: daemon.status()["warnings"])[0]


@pytest.mark.skipif(
    not (shutil.which("node") and (NODE / "node_modules").is_dir()),
    reason="needs Node, and `npm install --no-package-lock` in tests/e2e/node",
)
def test_a_game_and_a_server_on_nodes_ws(rig):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(["node", NODE / "peers.cjs"], **pipes) as node:
        daemon = rig("ws-json", "--upstream", f"ws://127.0.0.1:{int(node.stdout.readline())}")
        seen = json.loads(node.communicate(f"{daemon.listen}\n", timeout=30)[0])
    assert seen == {
        "path": "/npc?v=1",
        "authorization": "Bearer k",
        "subprotocol": "tryll",
        "pinged": True,
        "code": 4001,
        "reason": "bye",
    }
    log = daemon.export()
    assert payloads(log, "AnswerText")[0]["text"] == "In two parts 🐉"
    assert log["turns"][0]["turn"] == f"1:{2**64 - 1}:1"
