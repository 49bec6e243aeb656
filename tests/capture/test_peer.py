import asyncio
import socket

import anyio
import anyio.lowlevel
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tryll_capture.peer import dial, serve
from tryll_capture.system.address import Endpoint
from tryll_protocol.errors import FormatError

pytestmark = pytest.mark.anyio

TCP, WS = Endpoint.parse("tcp://127.0.0.1:0"), Endpoint.parse("ws://127.0.0.1:0")


async def echo(peer):
    while message := await peer.receive():
        await peer.send("AnswerText", message.payload)


@pytest.mark.parametrize(("endpoint", "text"), [(TCP, False), (WS, False), (WS, True)])
async def test_a_large_message_crosses_whole(endpoint, text):
    words = "é" * 300_000
    async with serve(endpoint, echo) as bound, dial(bound, text=text) as game:
        await game.send("SendMessageRequest", {"text": words})
        assert (await game.receive()).payload["text"] == words


@pytest.mark.parametrize("endpoint", [TCP, WS])
async def test_a_client_sees_the_server_stop(endpoint):
    async with (
        serve(endpoint, lambda peer: anyio.lowlevel.checkpoint()) as bound,
        dial(bound) as game,
    ):
        assert await game.receive() is None


async def test_a_server_answers_in_the_form_it_was_asked_in():
    async with serve(WS, echo) as bound, connect(str(bound), proxy=None) as game:
        await game.send('{"type": "SendMessageRequest"}')
        assert isinstance(await game.recv(), str)


async def test_a_web_page_needs_an_allowed_origin():
    async with serve(WS, echo, origins=["https://a.test"]) as bound:
        async with connect(str(bound), origin="https://a.test", proxy=None):
            pass
        with pytest.raises(InvalidStatus, match="403"):
            await connect(str(bound), origin="https://b.test", proxy=None)


async def test_tcp_refuses_what_no_frame_can_hold():
    async with serve(TCP, echo) as bound, dial(bound) as game:
        with pytest.raises(FormatError, match="does not fit"):
            await game.send("SendMessageRequest", {"text": "x" * 2**20})


@pytest.mark.anyio
async def test_a_connection_that_arrives_as_the_server_stops_logs_nothing(caplog):
    with anyio.CancelScope() as scope:
        async with serve(
            Endpoint.parse("tcp://127.0.0.1:0"), lambda _: anyio.lowlevel.checkpoint()
        ) as address:
            await anyio.wait_all_tasks_blocked()
            with socket.create_connection((address.host, address.port)):
                asyncio.get_running_loop().call_soon(scope.cancel)
                await anyio.sleep_forever()
    await anyio.wait_all_tasks_blocked()
    assert caplog.records == []
