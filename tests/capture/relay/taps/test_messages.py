"""Tryll's messages over TCP and WebSocket, between bare sockets."""

import gc
import json
import re

import pytest
from websockets.frames import Frame, Opcode
from websockets.utils import accept_key

from tests.support.relaying import relaying
from tests.support.talk import ask, binary, create, text
from tryll_capture.journal.write.records import Forced, Gap, MessagePart, Opened, Traffic
from tryll_capture.relay.intake import Connection
from tryll_capture.relay.taps.end import End
from tryll_protocol.http.websocket import Op, WebSocketSplitter
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.framing import frame

pytestmark = pytest.mark.anyio

ASK = binary(ask(3, 7, "Hello"))
UPGRADE = "Upgrade: websocket\r\nConnection: Upgrade\r\n"


def masked(op, body, final=True):
    return Frame(op, body, final).serialize(mask=True)


async def ask_for_websocket(relay, target="/", headers=""):
    game = await relay.dial()
    key = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
    game.send(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n{UPGRADE}{key}{headers}\r\n".encode())
    return game, await relay.accept()


async def link(relay, *request):
    """The game's socket and the server's, after any handshakes."""
    if relay.listen.scheme == "tcp":
        return await relay.dial(), await relay.accept()
    game, server = await ask_for_websocket(relay, *request)
    if relay.intake.upstream.scheme == "ws":
        server.request = (await server.head()).decode()
        proof = accept_key(re.search(r"Sec-WebSocket-Key: (\S+)", server.request)[1])
        server.send(f"HTTP/1.1 101 OK\r\n{UPGRADE}Sec-WebSocket-Accept: {proof}\r\n\r\n".encode())
    assert b" 101 " in await game.head()
    return game, server


@pytest.mark.parametrize(
    ("listen", "upstream"), [("tcp", "tcp"), ("ws", "ws"), ("ws", "tcp")], ids=str
)
async def test_a_fault_while_recording_leaves_a_gap_and_the_connection_open(
    listen, upstream, monkeypatch
):
    def fail(*_, **__):
        raise ValueError("private")

    wires = {"tcp": frame(ASK), "ws": masked(Opcode.BINARY, ASK)}
    async with relaying(listen, upstream + "://{}") as relay:
        game, server = await link(relay)
        with monkeypatch.context() as patch:
            patch.setattr(Connection, "heard", fail)
            game.send(wires[listen])
            await server.expect(wires[upstream])
            assert [gap.reason for gap in relay.records(Gap)] == ["journal_error"]
        game.send(wires[listen])
        await server.expect(wires[upstream])
        assert [record.bodies for record in relay.records(Traffic)] == [[ASK]]
        (warning,) = relay.intake.warnings
        assert ("ValueError" in warning, "private" in warning) == (True, False)


async def test_websocket_bytes_pass_as_they_come_and_a_large_message_is_never_held_whole():
    body = bytes(range(256)) * 8192
    wire = masked(Opcode.BINARY, body)
    async with relaying("ws", "ws://{}") as relay:
        game, server = await link(relay)
        for piece in (wire[:1], wire[1:20], wire[20:]):
            game.send(piece)
            await server.expect(piece)
        parts, (last,) = [part.data for part in relay.records(MessagePart)], relay.records(Traffic)
        assert b"".join([*parts, *last.bodies]) == body
        assert last.begun == sum(map(len, parts))
        assert max(map(len, parts)) < len(body) / 4


async def test_a_websockets_name_and_tags_are_recorded_and_do_not_reach_the_server():
    headers = "X-Tryll-Tags: scene=café\r\nOrigin: http://127.0.0.1\r\n"
    async with relaying("ws", "ws://{}") as relay:
        game, server = await link(relay, "/as/Zo%C3%AB/v1/realtime?key=k", headers)
        assert server.request.startswith("GET /v1/realtime?key=k ")
        assert "tryll" not in server.request.lower()
        game.send(wire := masked(Opcode.BINARY, ASK))
        await server.expect(wire)
        (opened,) = relay.records(Opened)
        assert (opened.path, opened.character, opened.tags) == ("/v1/realtime", "Zoë", "scene=café")


async def test_diagnostics_reach_a_request_in_fragments_and_all_else_passes_as_it_came():
    request, ping = text(create(2, 7)[0]) + b"\0", masked(Opcode.PING, b"hi")
    other = masked(Opcode.BINARY, ASK[:9], False) + masked(Opcode.CONT, ASK[9:])
    large = masked(Opcode.BINARY, bytes(2**21))
    async with relaying("ws", "ws://{}", diagnostics=CORE) as relay:
        game, server = await link(relay)
        game.send(other + large + masked(Opcode.TEXT, request[:20], False) + ping)
        await server.expect(other + large + ping)
        game.send(masked(Opcode.CONT, request[20:]))
        game.writer.write_eof()
        op, body, _ = WebSocketSplitter().feed(await server.rest())[0]
        assert (op, body[-1:]) == (Op.TEXT, b"\0")
        assert json.loads(body[:-1])["payload"]["enable_diagnostics"] is True
        assert (relay.records(Traffic)[-1].bodies, len(relay.records(Forced))) == ([body], 1)


@pytest.mark.parametrize(
    ("wire", "code"),
    [
        (Frame(Opcode.BINARY, ASK).serialize(mask=False), 1002),
        (masked(Opcode.CONT, ASK), 1002),
        (masked(Opcode.CLOSE, (1005).to_bytes(2)), 1002),
        (masked(Opcode.CLOSE, b"\x03"), 1002),
        (masked(Opcode.CLOSE, (1000).to_bytes(2) + b"\xff"), 1007),
        (masked(Opcode.CLOSE, (4000).to_bytes(2)) + masked(Opcode.BINARY, ASK), 4000),
    ],
    ids=["unmasked", "stray fragment", "reserved code", "half a code", "bad reason", "after close"],
)
async def test_the_bridge_keeps_rfc_6455(wire, code):
    async with relaying("ws", "tcp://{}") as relay:
        game, server = await link(relay)
        game.send(wire)
        game.writer.write_eof()
        ((op, body, _),) = WebSocketSplitter().feed(await game.rest())
        assert (op, int.from_bytes(body[:2]), await server.rest()) == (Op.CLOSE, code, b"")


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"HTTP/1.1",
        b"HTTP/1.1 10",
        b"HTTP/1.1 101 OK\r\nUpgr",
        b"HTTP/1.1 \xb2 x\r\n\r\n",
        b"\0",
    ],
)
async def test_a_server_that_dies_in_mid_handshake_gives_a_502(answer):
    async with relaying("ws", "ws://{}") as relay:
        game, server = await ask_for_websocket(relay)
        await server.head()
        server.send(answer)
        await server.close()
        assert (await game.head()).startswith(b"HTTP/1.1 502")


@pytest.mark.parametrize("listen", ["tcp", "ws"])
async def test_http_sent_to_another_listener_is_told_the_right_command(listen):
    async with relaying(listen, "tcp://{}") as relay:
        game = await relay.dial()
        game.send(request := b"POST /api/chat HTTP/1.1\r\n\r\n")
        if listen == "tcp":
            await (await relay.accept()).expect(request)
        else:
            assert b" 426 " in await game.head()
        relay.records()
        ours, theirs = relay.listen.authority, relay.intake.upstream.authority
        assert f"--listen http://{ours} --upstream http://{theirs}" in relay.intake.warnings[0]


async def test_forwarding_outlasts_recording_until_the_game_hangs_up():
    async with relaying("tcp", "tcp://{}") as relay:
        game, server = await link(relay)
        relay.intake.close_all("stopped")
        game.send(frame(ASK))
        await server.expect(frame(ASK))
        assert (relay.records(), relay.intake.sockets) == ([], 1)
        await game.close()
        await server.close()
        await relay.intake.idle()


@pytest.mark.slow
async def test_many_connections_put_off_full_collections_and_need_none_when_they_end():
    usual = gc.get_threshold()
    async with relaying("tcp", "tcp://{}") as relay:
        gc.collect()
        links = [await link(relay) for _ in range(70)]
        assert gc.get_threshold()[2] > 10**6
        gc.disable()
        try:
            for game, server in links:
                await game.close()
                await server.close()
            await relay.idle()
            left = sum(isinstance(each, End) for each in gc.get_objects())
        finally:
            gc.enable()
        assert (left, gc.get_threshold()) == (0, usual)
