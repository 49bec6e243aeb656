"""The WebSocket handshakes: the game's with us, and ours with a server."""

import asyncio
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import httptools
from websockets.client import ClientProtocol
from websockets.datastructures import Headers
from websockets.headers import parse_subprotocol
from websockets.http11 import Request, Response
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol
from websockets.uri import WebSocketURI

from tryll_capture.relay.taps.dial import DIAL_S, dial
from tryll_capture.relay.taps.websocket import WebSocketEnd
from tryll_capture.system.address import Endpoint
from tryll_protocol.http.requests import (
    CHARACTER_HEADER,
    TAGS_HEADER,
    character_name,
    split_names,
)

# These belong to one hop. Without Extensions nothing is compressed, so we can read it.
_OWN_HEADERS = frozenset(
    {"host", "upgrade", "connection", "content-length", "transfer-encoding", "date"}
    | {f"sec-websocket-{name}" for name in ("key", "accept", "version", "extensions", "protocol")}
    | {CHARACTER_HEADER.decode(), TAGS_HEADER.decode()}
)


class Refused(OSError):
    """The server answered, but not with a WebSocket."""

    def __init__(self, status: int, headers: Headers | None = None) -> None:
        what = f"it answered HTTP {status}" if headers is not None else "it is no WebSocket server"
        super().__init__(what)
        self.status = status
        self.headers = headers or Headers()


class Caller:
    """A game that has asked for a WebSocket, and waits for our answer."""

    def __init__(self, end: WebSocketEnd, head: bytes) -> None:
        self._end = end
        self._protocol = ServerProtocol()
        self._protocol.receive_data(head)
        requests = [e for e in self._protocol.events_received() if isinstance(e, Request)]
        self.request = requests[0] if requests else Request("/", Headers())
        self._unreadable = self._protocol.handshake_exc
        self._acceptance = self._protocol.accept(self.request)
        names = split_names(self.request.path.encode(), routes=False)
        self.path, _, self.query = names.target.decode().partition("?")
        self.character = character_name(self._header(CHARACTER_HEADER)) or names.character
        self.tags = self._header(TAGS_HEADER).decode(errors="replace")

    @property
    def is_valid(self) -> bool:
        return self._acceptance.status_code == HTTPStatus.SWITCHING_PROTOCOLS

    @property
    def fault(self) -> str:
        """The fault's kind alone, since the details would quote a header."""
        return type(self._unreadable or self._protocol.handshake_exc).__name__

    @property
    def subprotocols(self) -> list[Subprotocol]:
        offers = self.request.headers.get_all("Sec-WebSocket-Protocol")
        return [name for offer in offers for name in parse_subprotocol(offer)]

    @property
    def origins(self) -> list[str]:
        return self.request.headers.get_all("Origin")

    def accept(self, subprotocol: str | None, headers: Headers) -> None:
        _copy(headers, self._acceptance.headers)
        if subprotocol:
            self._acceptance.headers["Sec-WebSocket-Protocol"] = subprotocol
        self._end.write(self._acceptance.serialize())

    def refuse(self, status: int, why: str, headers: Headers | None = None) -> None:
        known = status in set(HTTPStatus) and status >= HTTPStatus.MULTIPLE_CHOICES
        response = self._protocol.reject(status if known else HTTPStatus.BAD_GATEWAY, f"{why}\n")
        for name in ("WWW-Authenticate", "Retry-After", "Location"):
            for value in headers.get_all(name) if headers else ():
                response.headers[name] = value
        self._end.write(response.serialize())
        self._end.shut()

    def _header(self, name: bytes) -> bytes:
        return ",".join(self.request.headers.get_all(name.decode())).encode("latin-1")


async def dial_websocket(
    endpoint: Endpoint, caller: Caller | None = None
) -> tuple[WebSocketEnd, str | None, Headers]:
    """With the caller's path, subprotocols and headers. Gives the server's own. Raises OSError."""
    path, query = (caller.path, caller.query) if caller else ("", "")
    uri = WebSocketURI(
        endpoint.is_secure,
        endpoint.host,
        endpoint.port,
        endpoint.path if path in ("", "/") else path,
        "&".join(filter(None, (endpoint.query, query))),
        *(endpoint.credentials or (None, None)),
    )
    protocol = ClientProtocol(uri, subprotocols=(caller and caller.subprotocols) or None)
    request = protocol.connect()
    if caller:
        _copy(caller.request.headers, request.headers)
    protocol.send_request(request)
    end = await dial(endpoint, partial(WebSocketEnd, is_client=True))
    try:
        end.write(b"".join(protocol.data_to_send()))
        async with asyncio.timeout(DIAL_S):
            head = await end.head
        answer = _HandshakeReply(head)
        if answer.status and answer.status != HTTPStatus.SWITCHING_PROTOCOLS:
            raise Refused(answer.status, answer.headers)
        protocol.receive_data(head)
        responses = [e for e in protocol.events_received() if isinstance(e, Response)]
        if protocol.handshake_exc or not responses:
            raise Refused(HTTPStatus.BAD_GATEWAY)
    except BaseException:
        end.transport.abort()
        raise
    return end, protocol.subprotocol, responses[0].headers


def _copy(source: Headers, target: Headers) -> None:
    names = {name.lower() for name in source} - _OWN_HEADERS
    for name in names & {name.lower() for name in target}:
        del target[name]
    target.update([(name, value) for name, value in source.raw_items() if name.lower() in names])


class _HandshakeReply:
    """A response's head. websockets would wait for a refusal's body before giving its headers."""

    def __init__(self, head: bytes) -> None:
        self.headers = Headers()
        parser = httptools.HttpResponseParser(self)
        with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
            parser.feed_data(head)
        self.status = parser.get_status_code() if head.endswith(b"\r\n\r\n") else 0

    def on_header(self, name: bytes, value: bytes) -> None:
        if value.isascii():
            self.headers[name.decode()] = value.decode().strip()
