"""The HTTP control API. docs/control-api.md describes it."""

import asyncio
import hmac
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol, TypeVar, get_args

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
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from tryll_capture.control.status import Status, Unmet
from tryll_capture.journal.write.records import Command
from tryll_capture.system.address import Endpoint, is_loopback
from tryll_protocol.errors import TryllError
from tryll_protocol.http.requests import Head, RequestSplitter
from tryll_protocol.text import parse_json

_MAX_BODY = 256 * 1024
_MAX_HEAD = 16 * 1024
_MAX_LENIENT_VALUES = 1000
_READ_BYTES = 2048
_LAST_REQUESTS_S = 0.2
_COMMANDS = {command.__name__.lower(): command for command in get_args(Command)}

T = TypeVar("T")


class Controls(Protocol):
    async def status(self) -> Status: ...
    async def command(self, command: Command) -> None: ...


def control_routes(controls: Controls) -> list[BaseRoute]:
    async def status(_: Request) -> Response:
        return json_response(await controls.status())

    async def command(request: Request) -> Response:
        kind = _COMMANDS[request.url.path.rpartition("/")[2]]
        await controls.command(await read_struct(request, kind))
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
    async with serving_app(_AccessCheck(app, token), listener):
        yield


@asynccontextmanager
async def serving_app(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=128,
    )
    # Not uvicorn's Server: it takes over the signals, wakes ten times a second, and on Windows
    # starts with a WMI query, which is slow there and fatal under Wine. Its protocol class is not
    # public, so pyproject.toml caps the version.
    config.load()
    state = ServerState()
    protocol = partial(_ControlProtocol, config, state, {})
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


class _ControlProtocol(HttpToolsProtocol, asyncio.BufferedProtocol):
    """Uvicorn's, which would take a head of any length, and drop a body that offers an upgrade.

    It reads little at a time, since the game's traffic shares this event loop.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._read = bytearray(_READ_BYTES)
        self._splitter = RequestSplitter()
        self._since_progress = 0
        """Bytes that have brought neither the end of a head nor any of a body."""

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._read

    def buffer_updated(self, nbytes: int) -> None:
        self._since_progress += nbytes
        items = self._splitter.feed(bytes(self._read[:nbytes]))
        self.data_received(b"".join(map(_plain, items)))
        if self._since_progress > _MAX_HEAD and not self.transport.is_closing():
            self.send_400_response(f"The request's head is over {_MAX_HEAD:,} bytes.")

    def on_headers_complete(self) -> None:
        self._since_progress = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._since_progress = 0
        super().on_body(body)


def _plain(item: Head | bytes) -> bytes:
    """A head loses its offer of HTTP/2, as from `curl --http2`, and its lines end in CRLF."""
    if not isinstance(item, Head):
        return item
    lines = item.edited(item.target, {b"upgrade": None}).splitlines()
    return b"".join(line + b"\r\n" for line in lines)


class _AccessCheck:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._authorization = f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not names_us(host, *scope["server"]):
            return json_response({"error": "the Host is not this daemon's address"}, 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return json_response({"error": "requests from other web pages are refused"}, 403)
        given = headers.get("authorization", "").encode("latin-1")
        if scope["path"].startswith("/v1/") and not hmac.compare_digest(given, self._authorization):
            problem = "send `Authorization: Bearer TOKEN`, from the .daemon file beside the journal"
            return json_response({"error": problem}, 401)
        return None


def names_us(host: str, address: str, port: int) -> bool:
    """No name but `localhost` will do, since an attacker can point any other one here."""
    try:
        named = Endpoint.parse(f"ws://{host}", ("ws",))
    except TryllError:
        return False
    ours = named.host == address or (is_loopback(named.host) and is_loopback(address))
    return ours and named.port == port and not named.credentials


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY:
            raise HTTPException(413, f"the body is over {_MAX_BODY:,} bytes")
    return bytes(body)


async def read_struct(request: Request, kind: type[T]) -> T:
    """Decoded by type, so that a body of many values is refused at the first that is wrong."""
    body = await read_body(request) or b"{}"
    try:
        try:
            return msgspec.json.decode(body, type=kind)
        except ValueError as error:
            is_long = sum(map(body.count, b",[{")) > _MAX_LENIENT_VALUES
            if is_long or isinstance(error, msgspec.ValidationError):
                raise
            return msgspec.convert(parse_json(body), kind)  # it allows a BOM, and half an emoji
    except (ValueError, RecursionError) as error:
        raise TryllError(f"the request's body is not as documented: {str(error)[:200]}") from None


async def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code)
    return json_response({"error": str(error)}, 503 if isinstance(error, Unmet) else 400)
