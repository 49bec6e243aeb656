"""The relay: the game connects to us, and we to its server."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from http import HTTPStatus

import structlog
from websockets.datastructures import Headers

from tryll_capture.relay.intake import Connection, Intake
from tryll_capture.relay.taps.end import End, dial, unreachable
from tryll_capture.relay.taps.handshake import Caller, Refused, dial_websocket
from tryll_capture.relay.taps.rewrite import DiagnosticsRewriter
from tryll_capture.relay.taps.tcp import TcpEnd
from tryll_capture.relay.taps.websocket import WebSocketEnd
from tryll_capture.system.address import Endpoint, admits

log = structlog.get_logger()


class Relay:
    def __init__(
        self,
        listen: Endpoint,
        upstream: Endpoint,
        intake: Intake,
        *,
        allowed_origins: Collection[str] = (),
        rewriter: Callable[[Connection], DiagnosticsRewriter] | None = None,
    ) -> None:
        self._listen = listen
        self._upstream = upstream
        self._intake = intake
        self._allowed_origins = allowed_origins
        self._rewriter = rewriter
        self._ends: set[End] = set()
        self._sessions: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        server = await asyncio.get_running_loop().create_server(
            self._accept, sock=listener, backlog=512
        )
        try:
            yield
        finally:
            server.close()
            for end in self._ends:  # so that nothing more is forwarded, unrecorded
                end.stop_reading()
            self._intake.close_all("the capture was stopped")
            for session in self._sessions:
                session.cancel()

    def _accept(self) -> End:
        game = TcpEnd() if self._listen.scheme == "tcp" else WebSocketEnd(is_client=False)
        # Not in a task group: one connection's failure must not end the others.
        session = asyncio.create_task(self._session(game))
        self._sessions.add(session)
        session.add_done_callback(self._sessions.discard)
        return game

    async def _session(self, game: End) -> None:
        ends = [game]
        try:
            await game.made.wait()
            if server := await self._reach_server(game):
                ends.append(server)
                self._ends.update(ends)
                self._join(game, server)
                for end in ends:
                    await end.gone.wait()
        finally:
            self._ends.difference_update(ends)
            for end in ends:
                if isinstance(end, WebSocketEnd) and end.joined and not end.gone.is_set():
                    end.hang_up(clean=True, reason="the relay is stopping")
                if end.made.is_set():
                    end.shut()

    async def _reach_server(self, game: End) -> End | None:
        caller = None
        if isinstance(game, WebSocketEnd) and not (caller := await self._admit(game)):
            return None
        server: End
        subprotocol: str | None
        try:
            if self._upstream.scheme == "tcp":
                server, headers = await dial(self._upstream, TcpEnd), Headers()
                subprotocol = next(iter(caller.subprotocols), None) if caller else None
            else:
                server, subprotocol, headers = await dial_websocket(self._upstream, caller)
        except OSError as error:
            cure = "start it, or correct --upstream"
            self._intake.failed(problem := unreachable("the server", self._upstream, error, cure))
            if caller and isinstance(error, Refused):
                caller.refuse(error.status, problem, error.headers)
            elif caller:
                caller.refuse(HTTPStatus.BAD_GATEWAY, problem)
            return None
        if caller:
            caller.accept(subprotocol, headers)
        return server

    async def _admit(self, game: WebSocketEnd) -> Caller | None:
        if not (head := await game.head):
            self._intake.probes += 1
            return None
        caller = Caller(game, head)
        if not caller.is_valid and b"upgrade: websocket" in head.lower():
            log.warning("a WebSocket handshake was refused", fault=caller.fault)
            caller.refuse(HTTPStatus.BAD_REQUEST, f"the handshake is not valid: {caller.fault}")
        elif not caller.is_valid:
            log.warning("a client did not ask for a WebSocket; for Tryll's own, listen on tcp://")
            caller.refuse(HTTPStatus.UPGRADE_REQUIRED, "this port speaks WebSocket")
        elif not admits(caller.origins, self._allowed_origins, self._listen):
            origin = caller.origins[0][:200]
            log.warning("a web page was refused; to admit it, give --allow-origin", origin=origin)
            caller.refuse(HTTPStatus.FORBIDDEN, "this origin is not allowed")
        else:
            return caller
        return None

    def _join(self, game: End, server: End) -> None:
        connection = self._intake.connection()
        game.join(server, connection, "out")
        server.join(game, connection, "in")
        game.rewriter = server.rewriter = self._rewriter(connection) if self._rewriter else None
        server.start()
        game.start()
