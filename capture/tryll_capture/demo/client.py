"""The part of a game that a Tryll plugin would be: requests, and the messages that answer them."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from tryll_capture.peer import Peer, dial
from tryll_capture.system.address import Endpoint
from tryll_capture.system.tasks import ungrouped
from tryll_protocol.errors import TryllError
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message, Payload

TIMEOUT_S = 30
"""How long the game waits for the next message about a request."""


class Replies:
    """What the server sends about one request."""

    def __init__(self, request: str, messages: MemoryObjectReceiveStream[Message]) -> None:
        self._request, self._messages = request, messages

    async def next(self) -> Message:
        with anyio.move_on_after(TIMEOUT_S):
            return await self._messages.receive()
        raise TryllError(f"the simulated game got no answer to its {self._request}")


class GameClient:
    def __init__(self, peer: Peer, first_id: int) -> None:
        self._peer = peer
        self._ids = count(first_id)
        self._waiting: dict[int, MemoryObjectSendStream[Message]] = {}

    @asynccontextmanager
    async def start(self, type: str, /, **payload: Any) -> AsyncIterator[Replies]:
        """Send a request that has many replies."""
        request_id = next(self._ids)
        with self._inbox(request_id) as messages:
            await self._peer.send(type, {"request_id": request_id, **payload})
            yield Replies(type, messages)

    async def call(self, type: str, /, **payload: Any) -> Payload:
        """Send a request that the game cannot do without, and give its last reply."""
        async with self.start(type, **payload) as replies:
            while (reply := await replies.next()).type == names.DOWNLOAD_PROGRESS:
                pass
        if reply.type == names.ERROR_RESPONSE:
            raise TryllError(f"the simulated game's {type} failed: {reply.payload.get('message')}")
        return reply.payload

    async def listen(self) -> None:
        while message := await self._peer.receive():
            if inbox := self._waiting.get(message.id("request_id")):
                inbox.send_nowait(message)
        raise TryllError("the simulated game lost its connection")

    @contextmanager
    def _inbox(self, request_id: int) -> Iterator[MemoryObjectReceiveStream[Message]]:
        inbox, messages = anyio.create_memory_object_stream[Message](math.inf)
        self._waiting[request_id] = inbox
        try:
            with inbox, messages:
                yield messages
        finally:
            del self._waiting[request_id]


@asynccontextmanager
async def connect(endpoint: Endpoint, *, text: bool, first_id: int) -> AsyncIterator[GameClient]:
    async with dial(endpoint, text=text) as peer, client_of(peer, first_id) as client:
        yield client


@asynccontextmanager
async def client_of(peer: Peer, first_id: int = 1) -> AsyncIterator[GameClient]:
    """Waits for the server's hello."""
    hello = None
    with anyio.move_on_after(TIMEOUT_S):
        hello = await peer.receive()
    if hello is None or hello.type != names.CONNECTION_READY:
        raise TryllError("the simulated game got no hello from its server")
    client = GameClient(peer, first_id)
    with ungrouped():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.listen)
            yield client
            tasks.cancel_scope.cancel()
