"""The HTTP control API. docs/control-api.md describes it."""

import asyncio
import hmac
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol, get_args

import anyio
import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from tryll_capture.control.status import Status, Unmet
from tryll_capture.journal.records import Command
from tryll_capture.system.address import Endpoint, is_loopback
from tryll_protocol.errors import TryllError
from tryll_protocol.text import parse_json

_MAX_BODY = 256 * 1024
_LAST_REQUESTS_S = 0.2
_COMMANDS = {command.__name__.lower(): command for command in get_args(Command)}


class Controls(Protocol):
    async def status(self) -> Status: ...
    async def command(self, command: Command) -> None: ...


def control_routes(controls: Controls) -> list[BaseRoute]:
    async def status(_: Request) -> Response:
        return json_response(await controls.status())

    async def command(request: Request) -> Response:
        kind = _COMMANDS[request.url.path.rpartition("/")[2]]
        try:
            parsed = msgspec.convert(parse_json(await read_body(request) or b"{}"), kind)
        except ValueError as error:
            raise TryllError(f"the request's body is not as documented: {error}") from None
        await controls.command(parsed)
        return await status(request)

    commands = [Route(f"/v1/{name}", command, methods=["POST"]) for name in _COMMANDS]
    return [Route("/v1/status", status), *commands]


def json_response(value: object, status: int = 200) -> Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(msgspec.json.encode(value), status, headers, "application/json")


@asynccontextmanager
async def serving(
    routes: Sequence[BaseRoute], listener: socket.socket, token: str
) -> AsyncIterator[None]:
    """Every path needs an address of ours as its Host and Origin, and `/v1/` the token too."""
    app = Starlette(routes=routes, exception_handlers={TryllError: _error, HTTPException: _error})
    config = uvicorn.Config(
        _Guard(app, token),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=128,
    )
    # Not uvicorn's Server: it takes over the signals, wakes ten times a second, and on Windows
    # starts with a WMI query, which is slow there and fatal under Wine.
    config.load()
    state = ServerState()
    protocol = partial(H11Protocol, config, state, {})
    server = await asyncio.get_running_loop().create_server(protocol, sock=listener)
    try:
        yield
    finally:
        server.close()
        if requests := set(state.tasks):
            with anyio.CancelScope(shield=True):
                await asyncio.wait(requests, timeout=_LAST_REQUESTS_S)
        for connection in list(state.connections):
            connection.transport.close()


class _Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._authorization = f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _names_us(host, *scope["server"]):
            return json_response({"error": "the Host is not this daemon's address"}, 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return json_response({"error": "requests from other web pages are refused"}, 403)
        given = headers.get("authorization", "").encode("latin-1")
        if scope["path"].startswith("/v1/") and not hmac.compare_digest(given, self._authorization):
            problem = "send `Authorization: Bearer TOKEN`, from the .daemon file beside the journal"
            return json_response({"error": problem}, 401)
        return None


def _names_us(host: str, address: str, port: int) -> bool:
    """No name but `localhost` will do, since an attacker can point any other one here."""
    try:
        named = Endpoint.parse(f"ws://{host}", ("ws",))
    except TryllError:
        return False
    ours = named.host == address or (is_loopback(named.host) and is_loopback(address))
    return ours and named.port == port and not named.credentials


async def read_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY:
            raise HTTPException(413, f"the body is over {_MAX_BODY:,} bytes")
    return body


async def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code)
    return json_response({"error": str(error)}, 503 if isinstance(error, Unmet) else 400)
