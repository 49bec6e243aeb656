"""One end of a Tryll connection, as whole messages, over TCP or either WebSocket form.

For programs that take part in a conversation: the simulation and replay. The relay's taps
never decode on the way, and share nothing with this.
"""

import logging
import socket
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Protocol

import anyio
import anyio.lowlevel
from anyio.abc import SocketStream
from websockets.asyncio import client, server
from websockets.asyncio.connection import Connection
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from tryll_capture.system.address import Endpoint, admits, bound, explain, listen_socket
from tryll_capture.system.tasks import ungrouped
from tryll_protocol.errors import FormatError, TryllError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.model import Direction, Schema
from tryll_protocol.tryll.wire.codec import MAX_MESSAGE, Decoder
from tryll_protocol.tryll.wire.framing import MAX_FRAME, FrameSplitter, frame
from tryll_protocol.tryll.wire.message import Message, Payload, encode_text
from tryll_protocol.tryll.wire.writer import Encoder

# A failed handshake is the caller's affair, and websockets would log a traceback for each.
_SILENT = logging.Logger(__name__, logging.CRITICAL)
_WEBSOCKET: dict[str, Any] = {
    "compression": None,
    "ping_interval": None,
    "max_size": MAX_MESSAGE,
    "close_timeout": 1,
    "logger": _SILENT,
}


class PeerLink(Protocol):
    async def read(self) -> bytes | str | None:
        """The next message, or None once the other end has gone."""

    async def write(self, data: bytes, text: bool) -> None: ...

    async def close(self) -> None: ...


class _TcpLink:
    def __init__(self, stream: SocketStream) -> None:
        self._stream = stream
        self._splitter = FrameSplitter()
        self._frames: deque[bytes] = deque()
        self._writing = anyio.Lock(fast_acquire=True)

    async def read(self) -> bytes | None:
        with suppress(anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError):
            while not self._frames and not self._splitter.fault:
                self._frames += self._splitter.feed(await self._stream.receive())
        return self._frames.popleft() if self._frames else None

    async def write(self, data: bytes, text: bool) -> None:
        if len(data) > MAX_FRAME:
            raise FormatError(f"a message of {len(data):,} bytes does not fit in a TCP frame")
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async with self._writing:
                await self._stream.send(frame(data))

    async def close(self) -> None:
        await self._stream.aclose()


class _WebSocketLink:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def read(self) -> bytes | str | None:
        try:
            return await self._connection.recv()
        except ConnectionClosed:
            return None

    async def write(self, data: bytes, text: bool) -> None:
        await anyio.lowlevel.checkpoint()
        with suppress(ConnectionClosed):
            await self._connection.send(data, text=text)

    async def close(self) -> None:
        await self._connection.close()


class Peer:
    """Many tasks may send, and one may receive. Only `receive` tells of a lost connection."""

    def __init__(self, link: PeerLink, schema: Schema, *, hears: Direction, text: bool) -> None:
        self._link = link
        self._decoder, self._encoder = Decoder(schema), Encoder(schema)
        self._hears = hears
        self._text = text and isinstance(link, _WebSocketLink)

    async def send(self, type: str, payload: Payload) -> None:
        """Raises FormatError if this connection cannot carry the message."""
        data = encode_text(type, payload) if self._text else self._encoder.encode(type, payload)
        await self._link.write(data, self._text)

    async def receive(self) -> Message | None:
        """The next message, or None at the end. After a DecodeError there may be more."""
        data = await self._link.read()
        if data is None:
            return None
        text = isinstance(data, str)
        if self._hears == "out":
            self._text = text  # A server answers in the form in which it was asked.
        body = data.encode() if isinstance(data, str) else data
        return self._decoder.decode(body, text, self._hears)

    async def close(self) -> None:
        with anyio.move_on_after(2, shield=True):
            await self._link.close()


@asynccontextmanager
async def dial(
    endpoint: Endpoint, *, text: bool = False, schema: Schema = CORE
) -> AsyncIterator[Peer]:
    """Connect as a game does. `text` chooses the JSON form on a WebSocket."""
    link: PeerLink
    try:
        if endpoint.scheme == "tcp":
            link = _TcpLink(await anyio.connect_tcp(endpoint.host, endpoint.port))
        else:
            link = _WebSocketLink(await client.connect(str(endpoint), proxy=None, **_WEBSOCKET))
    except (OSError, WebSocketException) as error:
        raise TryllError(f"cannot connect to {endpoint}: {explain(error)}") from None
    peer = Peer(link, schema, hears="in", text=text)
    try:
        yield peer
    finally:
        await peer.close()


@asynccontextmanager
async def serve(
    endpoint: Endpoint,
    handler: Callable[[Peer], Awaitable[None]],
    *,
    text: bool = False,
    schema: Schema = CORE,
    origins: Sequence[str] = (),
) -> AsyncIterator[Endpoint]:
    """Run `handler` for each connection until the block ends, and give the bound address.

    `text` is the form used on a WebSocket until the client has spoken. A web page may connect
    only if its origin is among `origins`.
    """

    async def handle(link: PeerLink) -> None:
        peer = Peer(link, schema, hears="out", text=text)
        try:
            await handler(peer)
        finally:
            await peer.close()

    async def accept_websocket(connection: Connection) -> None:
        tasks.start_soon(handle, _WebSocketLink(connection))
        await connection.wait_closed()

    async def accept_streams() -> None:
        # Not anyio's listener, which logs a traceback if it is cancelled as a connection arrives.
        sock.setblocking(False)
        while True:
            await anyio.wait_readable(sock)
            with suppress(BlockingIOError, ConnectionError):
                accepted, _ = sock.accept()
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                tasks.start_soon(handle, _TcpLink(await SocketStream.from_socket(accepted)))

    def check_origin(connection: server.ServerConnection, request: Request) -> Response | None:
        if admits(request.headers.get_all("Origin"), origins, address):
            return None
        return connection.respond(403, "this origin is not allowed; give --allow-origin\n")

    with listen_socket(endpoint) as sock, ungrouped():
        address = bound(endpoint, sock)
        async with AsyncExitStack() as listening, anyio.create_task_group() as tasks:
            if endpoint.scheme == "tcp":
                tasks.start_soon(accept_streams)
            else:
                sockets = await server.serve(
                    accept_websocket,
                    sock=sock,
                    process_request=check_origin,
                    select_subprotocol=_first,
                    **_WEBSOCKET,
                )
                listening.push_async_callback(_shut, sockets)
            yield address
            tasks.cancel_scope.cancel()


def _first(_: Connection, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """A browser hangs up if it offers subprotocols and none is chosen."""
    return offered[0] if offered else None


async def _shut(sockets: server.Server) -> None:
    sockets.close()
    with anyio.move_on_after(2, shield=True):
        await sockets.wait_closed()
