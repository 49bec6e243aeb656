"""The relay: the game connects to us, and we to its server. Each connection has a task."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from itertools import chain
from typing import Any, TypeVar

import structlog
from websockets.datastructures import Headers

from tryll_capture.journal.write.records import Opened
from tryll_capture.relay.http_intake import HttpConnection
from tryll_capture.relay.intake import Connection, Intake
from tryll_capture.relay.pauses import limit_collections
from tryll_capture.relay.taps.dial import dial, unreachable
from tryll_capture.relay.taps.end import End
from tryll_capture.relay.taps.handshake import Caller, Refused, dial_websocket
from tryll_capture.relay.taps.http import RequestEnd, ResponseEnd
from tryll_capture.relay.taps.message_end import MessageEnd
from tryll_capture.relay.taps.request_policy import RequestPolicy
from tryll_capture.relay.taps.rewrite import DiagnosticsRewriter
from tryll_capture.relay.taps.tcp import TcpEnd
from tryll_capture.relay.taps.websocket import WebSocketEnd
from tryll_capture.system.address import Endpoint, admits, explain
from tryll_protocol.http.requests import looks_like_http
from tryll_protocol.tryll.schema.model import Schema

HTTP_QUIET_S = 60.0
"""How long after its last connection a game that speaks HTTP is taken to have ended."""

_ACCEPT_AGAIN_S = 0.1

E = TypeVar("E", bound=End[Any])

log = structlog.get_logger()


class Relay:
    def __init__(
        self,
        listen: Endpoint,
        intake: Intake,
        *,
        routes: Mapping[str, Endpoint] | None = None,
        allowed_origins: Collection[str] = (),
        diagnostics: Schema | None = None,
    ) -> None:
        """It relays to `intake.upstream`, as that is when each connection begins, and to `routes`.

        Given a schema as `diagnostics`, it turns them on for every agent.
        """
        self._listen = listen
        self._intake = intake
        self._routes = routes or {}
        self._allowed_origins = allowed_origins
        self._diagnostics = diagnostics
        self._policy: RequestPolicy | None = None
        self._ends: dict[socket.socket, list[End[Any]]] = {}
        """By the game's socket."""

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        accepting = asyncio.create_task(self._accept(listener))
        try:
            yield
        finally:
            accepting.cancel()
            for end in chain(*self._ends.values()):  # so that nothing more is forwarded, unrecorded
                end.stop_reading()
            self._intake.close_all("the capture was stopped")
            for session in self._intake.relayed:
                session.cancel()

    async def _accept(self, listener: socket.socket) -> None:
        """Not asyncio's server, which takes a whole burst at once and logs each failure."""
        loop, sessions = asyncio.get_running_loop(), self._intake.relayed
        listener.setblocking(False)
        while True:
            try:
                accepted, _ = await loop.sock_accept(listener)
            except ConnectionError:  # the caller has left already
                continue
            except OSError as error:
                self._intake.warn(f"new connections have had to wait: {explain(error)}")
                await asyncio.sleep(_ACCEPT_AGAIN_S)
                continue
            # Not in a task group: one connection's failure must not end the others.
            session = asyncio.create_task(self._session(accepted))
            sessions.add(session)
            session.add_done_callback(sessions.discard)
            limit_collections(len(sessions))
            await asyncio.sleep(0)

    async def _session(self, accepted: socket.socket) -> None:
        relay = self._relay_http if self._listen.is_http else self._relay_messages
        ends: list[End[Any]] = []
        self._ends[accepted] = ends
        try:
            await relay(accepted, ends)
            for end in ends:
                if end.joined:
                    await end.gone.wait()
        finally:
            del self._ends[accepted]
            for end in ends:
                if isinstance(end, WebSocketEnd) and end.joined and not end.gone.is_set():
                    end.hang_up(clean=True, reason="the relay is stopping")
            for end in ends:
                end.release()
            if any(isinstance(end, RequestEnd) and end.was_used for end in ends):
                self._intake.busy_until = time.monotonic() + HTTP_QUIET_S
            limit_collections(len(self._intake.relayed))

    async def _relay_http(self, accepted: socket.socket, ends: list[End[Any]]) -> None:
        intake, routes = self._intake, self._routes
        if self._policy is None or self._policy.upstream != intake.upstream:
            self._policy = RequestPolicy(
                self._listen, intake.upstream, routes, self._allowed_origins, intake.warn
            )
        game = await _adopt(accepted, RequestEnd(self._policy))
        ends.append(game)
        game.join(None, "out", HttpConnection(intake), intake.guard)
        game.start()
        while upstream := await game.wanted_server():
            try:
                server = await dial(upstream, partial(ResponseEnd, counts_answers=bool(routes)))
            except OSError as error:
                game.answer_unreachable(self._report_unreachable(upstream, error))
            else:
                intake.reached(upstream)
                game.connect(server)
                ends[1:] = game.servers.values()

    async def _relay_messages(self, accepted: socket.socket, ends: list[End[Any]]) -> None:
        upstream = self._intake.upstream
        assert upstream
        is_tcp = self._listen.scheme == "tcp"
        game = TcpEnd(self._warn_of_http) if is_tcp else WebSocketEnd(is_client=False)
        ends.append(await _adopt(accepted, game))
        caller = None
        if isinstance(game, WebSocketEnd):
            caller = await self._admit(game)
            if caller is None:
                return
        server = await self._reach_server(upstream, caller)
        if server:
            ends.append(server)
            self._join(game, server, caller)

    async def _reach_server(self, upstream: Endpoint, caller: Caller | None) -> MessageEnd | None:
        server: MessageEnd
        subprotocol: str | None
        try:
            if upstream.scheme == "tcp":
                server, headers = await dial(upstream, TcpEnd), Headers()
                subprotocol = next(iter(caller.subprotocols), None) if caller else None
            else:
                server, subprotocol, headers = await dial_websocket(upstream, caller)
        except OSError as error:
            problem = self._report_unreachable(upstream, error)
            if caller and isinstance(error, Refused):
                caller.refuse(error.status, problem, error.headers)
            elif caller:
                caller.refuse(HTTPStatus.BAD_GATEWAY, problem)
            return None
        if caller:
            caller.accept(subprotocol, headers)
        self._intake.reached(upstream)
        return server

    async def _admit(self, game: WebSocketEnd) -> Caller | None:
        head = await game.head
        if not head:
            self._intake.probes += 1
            return None
        caller = Caller(game, head)
        if not caller.is_valid and b"upgrade: websocket" in head.lower():
            log.warning("a WebSocket handshake was refused", fault=caller.fault)
            caller.refuse(HTTPStatus.BAD_REQUEST, f"the handshake is not valid: {caller.fault}")
        elif not caller.is_valid:
            if looks_like_http(head):
                self._warn_of_http()
            else:
                self._intake.warn("a client asked for no WebSocket; for Tryll's, listen on tcp://")
            caller.refuse(HTTPStatus.UPGRADE_REQUIRED, "this port speaks WebSocket")
        elif not admits(caller.origins, self._allowed_origins, self._listen):
            origin = caller.origins[0][:200]
            log.warning("a web page was refused; to admit it, give --allow-origin", origin=origin)
            caller.refuse(HTTPStatus.FORBIDDEN, "this origin is not allowed")
        else:
            return caller
        return None

    def _join(self, game: MessageEnd, server: MessageEnd, caller: Caller | None) -> None:
        intake = self._intake
        asked = (caller.path, caller.character, caller.tags) if caller else ()
        connection = Connection(intake, Opened(0, intake.time(), *asked))
        if self._diagnostics:
            rewriter = DiagnosticsRewriter(self._diagnostics, intake, connection)
            game.rewriter = server.rewriter = rewriter
        game.join(server, "out", connection, intake.guard)
        server.join(game, "in", connection, intake.guard)
        server.start()
        game.start()

    def _report_unreachable(self, upstream: Endpoint, error: OSError) -> str:
        flag = "--route" if upstream in self._routes.values() else "--upstream"
        problem = unreachable("the server", upstream, error, f"start it, or correct {flag}")
        self._intake.failed(upstream, problem)
        return problem

    def _warn_of_http(self) -> None:
        upstream = self._intake.upstream
        assert upstream
        scheme = "https" if upstream.is_secure else "http"
        self._intake.warn(
            f"a client sent HTTP to this {self._listen.scheme}:// listener, which records no turn"
            f" of it; use `tryll-capture run --listen http://{self._listen.authority}"
            f" --upstream {scheme}://{upstream.authority}`"
        )


async def _adopt(accepted: socket.socket, end: E) -> E:
    await asyncio.get_running_loop().connect_accepted_socket(lambda: end, accepted)
    return end
