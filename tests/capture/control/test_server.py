"""What the control API and a replay make of the requests that clients really send."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from starlette.requests import Request
from starlette.responses import Response

from tests.support.relaying import Socket
from tryll_capture.control.server import serving_app
from tryll_capture.system.address import Endpoint, listen_socket

pytestmark = pytest.mark.anyio

HEAD = b"POST / HTTP/1.1\r\nHost: a\r\n"
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"


async def echo(scope, receive, send):
    await Response(await Request(scope, receive).body())(scope, receive, send)


@asynccontextmanager
async def connected():
    with listen_socket(Endpoint("http", "127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        async with serving_app(echo, listener):
            client = Socket(*await asyncio.open_connection(*address))
            yield client
            client.writer.transport.abort()


@pytest.mark.parametrize(
    "request_",
    [
        HEAD + b"Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 4\r\n\r\nAhoy",
        CHUNKED + b"2\r\nAh\r\n2\r\noy\r\n0\r\n\r\n",
        b"POST / HTTP/1.1\nHost: a\nContent-Length: 4\n\nAhoy",
    ],
    ids=["an offer of HTTP/2", "chunks", "bare line feeds"],
)
async def test_a_body_arrives_and_the_connection_goes_on(request_):
    async with connected() as client:
        for _ in range(2):
            client.send(request_)
            assert (await client.head()).startswith(b"HTTP/1.1 200")
            await client.expect(b"Ahoy")


@pytest.mark.parametrize(
    "request_",
    [HEAD + b"a: " + b"b" * 16_400, CHUNKED + b"0\r\n" + b"a: b\r\n" * 3200, b"\x16\3\1"],
    ids=["a long head", "long trailers", "TLS"],
)
async def test_what_is_no_request_or_never_ends_gets_a_400(request_):
    async with connected() as client:
        client.send(request_)
        assert (await client.head()).startswith(b"HTTP/1.1 400")
