"""Probing a port as Tryll's launchers do: connect, read the hello, say nothing, close."""

import socket
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from tryll_capture.system.address import Endpoint, explain
from tryll_protocol.tryll.wire.codec import read_hello
from tryll_protocol.tryll.wire.framing import FrameSplitter
from tryll_protocol.tryll.wire.message import Message

TIMEOUT_S = 3.0

_PROBE_HEADER = {"X-Tryll-Probe": "1"}
"""Tells a game's feed to keep what it has queued for the recorder."""


class ProbeResult(NamedTuple):
    hello: Message | None = None
    failure: str = ""
    """Why there was no connection."""
    wants_login: bool = False
    seconds: float = 0
    """How long the hello took."""


def probe(endpoint: Endpoint) -> ProbeResult:
    began = time.monotonic()
    try:
        first = _first_frame(endpoint) if endpoint.scheme == "tcp" else _first_message(endpoint)
    except InvalidStatus as refusal:
        code = refusal.response.status_code
        return ProbeResult(failure=f"it answered HTTP {code}", wants_login=code in (401, 403))
    except WebSocketException:
        return ProbeResult(failure="it is no WebSocket server")
    except OSError as error:
        return ProbeResult(failure=explain(error))
    text = isinstance(first, str)
    hello = read_hello(first.encode() if isinstance(first, str) else first, text)
    return ProbeResult(hello, seconds=time.monotonic() - began)


def _first_frame(endpoint: Endpoint) -> bytes:
    splitter = FrameSplitter()
    address = (endpoint.host, endpoint.port)
    with socket.create_connection(address, TIMEOUT_S) as server, suppress(OSError):
        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline and not splitter.fault and (chunk := server.recv(65536)):
            if frames := splitter.feed(chunk):
                return frames[0]
    return b""


def _first_message(endpoint: Endpoint) -> bytes | str:
    login = ":".join(quote(part, safe="") for part in endpoint.credentials or ())
    url = str(endpoint).replace("://", f"://{login}@" if login else "://", 1)
    url += f"?{endpoint.query}" if endpoint.query else ""
    server = connect(
        url,
        proxy=None,
        open_timeout=TIMEOUT_S,
        close_timeout=1,
        compression=None,
        additional_headers=_PROBE_HEADER,
    )
    with server, suppress(TimeoutError, ConnectionClosed):
        return server.recv(TIMEOUT_S)
    return b""
