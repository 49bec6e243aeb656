"""A real relay in the test's own event loop, with no recorder: its records stay in the backlog."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

from tryll_capture.journal.write.records import Batch
from tryll_capture.relay.backlog import Backlog
from tryll_capture.relay.intake import Intake
from tryll_capture.relay.taps.relay import Relay
from tryll_capture.system.address import Endpoint, bound, listen_socket
from tryll_capture.system.channel import unpacked
from tryll_capture.system.clock import Clock

PATIENCE_S = 30


class Socket:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def send(self, data):
        self.writer.write(data)

    async def expect(self, data):
        assert await asyncio.wait_for(self.reader.readexactly(len(data)), PATIENCE_S) == data

    async def head(self):
        return await asyncio.wait_for(self.reader.readuntil(b"\r\n\r\n"), PATIENCE_S)

    async def rest(self):
        return await asyncio.wait_for(self.reader.read(), PATIENCE_S)

    async def close(self):
        self.writer.close()
        await self.writer.wait_closed()


class Relayed:
    def __init__(self, stack):
        clock = Clock()
        self.intake = Intake(Backlog(clock, 256 * 1024), clock, 0)
        self.accepted = asyncio.Queue()
        self.listen = None
        self.routes = {}
        self._stack = stack

    async def serve(self, upstream, **options):
        """Start a server, and make it the upstream. `upstream` has a `{}` for its address."""

        def accept(reader, writer):
            self._stack.callback(writer.transport.abort)
            self.accepted.put_nowait(Socket(reader, writer))

        self.server = await asyncio.start_server(accept, "127.0.0.1", 0, **options)
        self._stack.callback(self.server.close)
        port = self.server.sockets[0].getsockname()[1]
        self.intake.upstream = Endpoint.parse(upstream.format(f"127.0.0.1:{port}"))

    async def dial(self):
        reader, writer = await asyncio.open_connection(self.listen.host, self.listen.port)
        self._stack.callback(writer.transport.abort)
        return Socket(reader, writer)

    async def accept(self):
        return await asyncio.wait_for(self.accepted.get(), PATIENCE_S)

    async def idle(self):
        """Until no connection is open."""
        if self.intake.relayed:
            await asyncio.wait_for(asyncio.wait(self.intake.relayed), PATIENCE_S)

    def records(self, kind=object):
        self.intake.backlog.seal()
        batches = [unpacked(batch.data, Batch) for batch in self.intake.backlog.batches]
        return [record for batch in batches for record in batch.records if isinstance(record, kind)]


@asynccontextmanager
async def relaying(scheme, upstream, *, ssl=None, routes=None, **options):
    """`routes` are, by name, URLs like `upstream`. Each gets a server."""
    async with AsyncExitStack() as stack:
        relayed = Relayed(stack)
        for name, url in (routes or {}).items():
            await relayed.serve(url)
            relayed.routes[name], relayed.intake.upstream = relayed.intake.upstream, None
        if upstream:
            await relayed.serve(upstream, ssl=ssl)
        listener = stack.enter_context(listen_socket(Endpoint(scheme, "127.0.0.1", 0)))
        relayed.listen = bound(Endpoint(scheme, "127.0.0.1", 0), listener)
        async with Relay(relayed.listen, relayed.intake, routes=relayed.routes, **options).serving(
            listener
        ):
            yield relayed
