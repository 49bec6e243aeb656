"""The two ends of an HTTP connection.

Responses pass as they are read, unparsed. Requests are parsed only as far as it takes to find
each head, judge it and address it to the server. The recorder reads both from their raw bytes.

The game's end reads before it has a peer, so that a refused request never reaches the server:

    alone ──first admitted bytes──> waiting ──connect──> relaying
      │                                └──answer_unreachable──> answering ──┐
      └──────────────refused (also while relaying)──────────────────────────┴──> draining

While draining, our own answer has gone and input is thrown away. Closing with input unread
would reset the socket, and the game would never see the answer.
"""

import asyncio
import socket
from base64 import b64encode
from collections.abc import Callable, Collection
from functools import partial
from http import HTTPStatus
from typing import ClassVar, Literal
from urllib.parse import quote

import msgspec

from tryll_capture.relay.intake import HttpConnection
from tryll_capture.relay.taps.end import End
from tryll_capture.system.address import Endpoint, admits, is_our_host
from tryll_protocol.wire.http import (
    CHARACTER_HEADER,
    TAGS_HEADER,
    Head,
    RequestSplitter,
    split_character,
)

_DRAIN_S = 2.0
_URL_CHARACTERS = "%/?&=:@+,;$!*'()"
_CLOSERS: dict[str | None, Literal["game", "server", "relay"]] = {
    "out": "game",
    "in": "server",
    None: "relay",
}


class RequestPolicy:
    """Which requests may pass, and the little that changes in them."""

    def __init__(
        self,
        listen: Endpoint,
        upstream: Endpoint,
        allowed_origins: Collection[str],
        warn: Callable[[str], None],
    ) -> None:
        self.upstream = upstream
        self._listen = listen
        self._allowed = allowed_origins
        self._warn = warn
        self._last_host = b""
        """The latest one that was ours. A game sends the same again and again."""
        self._prefix = quote(upstream.path.rstrip("/"), _URL_CHARACTERS).encode()
        self._query = quote(upstream.query, _URL_CHARACTERS).encode()
        self._changes: dict[bytes, bytes | None] = {
            b"host": upstream.host_header.encode(),
            CHARACTER_HEADER: None,
            TAGS_HEADER: None,
        }

    def refusal(self, head: Head) -> str:
        """Why the request may not pass, or "". The server cannot judge a Host that we replace."""
        origins = [origin.decode("latin-1") for origin in head.values(b"origin")]
        if not all(map(self._is_ours, head.values(b"host"))):
            problem = "its Host is not this machine; use 127.0.0.1, or give --allow-origin"
        elif origins and not admits(origins, self._allowed, self._listen):
            problem = "it came from a web page; to admit the page, give --allow-origin"
        elif self._path_of(head) is None:
            problem = "it is for another server, and this is no proxy; make it the game's base URL"
        else:
            return ""
        self._warn(f"an HTTP request was refused: {problem}")
        return f"tryll-capture refused this request: {problem}"

    def addressed(self, head: Head) -> bytes:
        """The head as the server is to get it."""
        _, target = split_character(self._path_of(head) or b"/")
        if target != b"*":
            separator = b"&" if b"?" in target else b"?"
            target = self._prefix + target + (separator + self._query if self._query else b"")
        changes = self._changes
        if self.upstream.credentials and not head.values(b"authorization"):
            login = b64encode(":".join(self.upstream.credentials).encode())
            changes = changes | {b"authorization": b"Basic " + login}
        return head.edited(target, changes)

    def _path_of(self, head: Head) -> bytes | None:
        """None for what only a proxy is asked."""
        if head.target.startswith((b"/", b"*")):
            return head.target
        own = f":{self._listen.port}".encode()
        scheme, _, rest = head.target.partition(b"://")
        authority, _, path = rest.partition(b"/")
        is_ours = scheme.lower() == b"http" and authority.endswith(own) and self._is_ours(authority)
        return b"/" + path if is_ours else None

    def _is_ours(self, host: bytes) -> bool:
        if host != self._last_host:
            if not is_our_host(host.decode("latin-1"), self._allowed, self._listen):
                return False
            self._last_host = host
        return True


class HttpEnd(End[HttpConnection]):
    HALF_CLOSED_S: ClassVar = End.HALF_CLOSED_S | {"in": 0.0}

    def record_close(self) -> None:
        by = _CLOSERS[self.ended_by]
        self.record(partial(self.connection.closed, by), self.reason)


class ResponseEnd(HttpEnd):
    """Faces the server."""

    def __init__(self) -> None:
        super().__init__()
        self.only_listens = True

    def received(self, data: bytes) -> None:
        game = self.peer
        assert game
        game.write(data)
        if game.eof and _was_refused(game):  # it had not half-closed: it had hung up
            game.transport.abort()
            self.reset()
        else:
            self.record(self.listen, data, len(data))

    def listen(self, data: bytes) -> None:
        self.connection.heard("in", data)


class RequestEnd(HttpEnd):
    """Faces the game."""

    def __init__(self, policy: RequestPolicy) -> None:
        super().__init__()
        self.wants_server: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        """False if the game left, or was refused, with nothing for the server."""
        self._policy = policy
        self._splitter = RequestSplitter()
        self._unsent: list[bytes] = []
        self._expects_continue = False
        self._unreachable = ""
        self._draining = False

    def connect(self, server: ResponseEnd) -> None:
        self.peer = server
        server.join(self, "in", self.connection, self.guard)
        self.resume_reading()
        server.write(b"".join(self._unsent))
        self._unsent.clear()
        server.start()
        if self.gone.is_set() or self.eof:
            server.ended_by, server.reason = self.ended_by, self.reason
            server.hang_up(clean=True, reason=self.reason)

    def answer_unreachable(self, problem: str) -> None:
        """With a 502, once the request is whole, so that the failed turn has its input."""
        self._unreachable = problem
        self._unsent.clear()
        self.resume_reading()
        if self._expects_continue and self._splitter.in_body:
            self._write_and_record(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._answer_if_whole()

    def received(self, data: bytes) -> None:
        if self._draining:
            return
        items, outgoing, refusal = self._splitter.feed(data), [], ""
        for item in items:
            refusal = self._policy.refusal(item) if isinstance(item, Head) else ""
            if refusal:
                break
            outgoing.append(self._policy.addressed(item) if isinstance(item, Head) else item)
        if outgoing:
            self._forward(b"".join(outgoing))
            self.record(self._hear, items[: len(outgoing)], len(data))
        if refusal:
            self.write(_own_answer(HTTPStatus.FORBIDDEN, "forbidden", refusal))
            self._drain("the relay refused a request")
        elif self._unreachable:
            self._answer_if_whole()
        elif self.peer is None:
            heads = [item for item in items if isinstance(item, Head)]
            self._expects_continue = any(head.values(b"expect") for head in heads)

    def finished(self) -> None:
        unfinished = self._splitter.unfinished
        if unfinished and self.peer and not self._draining:
            self.peer.write(unfinished)
            self.record(self._hear, [unfinished])
        self._decide(wants_server=False)

    def _forward(self, data: bytes) -> None:
        if self.peer:
            self.peer.write(data)
        elif not self._unreachable:
            self._unsent.append(data)
            self.stop_reading()
            self._decide(wants_server=True)

    def _hear(self, items: list[Head | bytes]) -> None:
        for item in items:
            if isinstance(item, Head):
                self.connection.heard("out", item.raw, starts_request=True)
            else:
                self.connection.heard("out", item)

    def _decide(self, *, wants_server: bool) -> None:
        if not self.wants_server.done():
            self.wants_server.set_result(wants_server)

    def _answer_if_whole(self) -> None:
        if not (self._splitter.in_body or self._draining):
            problem = f"tryll-capture {self._unreachable}"
            answer = _own_answer(HTTPStatus.BAD_GATEWAY, "upstream_unreachable", problem)
            self._write_and_record(answer)
            self._drain("the server could not be reached")

    def _write_and_record(self, data: bytes) -> None:
        self.write(data)
        self.record(partial(self.connection.heard, "in"), data)

    def _drain(self, reason: str) -> None:
        self._draining = True
        self.reason = self.reason or reason
        self.record_close()
        self.end_output()
        self.resume_reading()
        self._decide(wants_server=False)
        asyncio.get_running_loop().call_later(_DRAIN_S, self.shut)


def _own_answer(status: HTTPStatus, kind: str, message: str) -> bytes:
    """In the shape of OpenAI's errors, which every client of a model server can show."""
    body = msgspec.json.encode({"error": {"message": message, "type": kind, "code": status.value}})
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + body


def _was_refused(end: End[HttpConnection]) -> bool:
    """Whether the latest write met a closed socket, which on loopback shows at once."""
    if end.transport.is_closing():
        return True
    raw = end.transport.get_extra_info("socket")
    return bool(raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
