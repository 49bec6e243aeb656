"""The ends of an HTTP connection: the game's, and one for each server that it has asked.

Responses pass as they are read. Requests are parsed only as far as it takes to find each head,
judge it and address it to its server. The recorder reads both from their raw bytes.

The game's end reads before it has a peer, so that a refused request never reaches a server:

    alone ──admitted bytes──> waiting ──connect──> relaying ──another server is named──> alone
      │                          └──unreachable──> failing <──a request after its close──┘
      └───────────refused (also while relaying)───────┴──the request is whole──> draining

Invariants:

- One server at a time is the game's peer, and the game turns to another only when that one has
  answered all that it was asked. So answers come in the order of their requests.
- The other servers' connections stay open for their next request. The game hears nothing of them.
- While a request waits, for a dial or for its turn, the game is not read.
- While draining, our last word has gone and input is thrown away. Closing with input unread would
  reset the socket, and the game would never see our answer.
"""

import asyncio
import socket
from collections import deque
from functools import partial
from http import HTTPStatus
from typing import ClassVar, Literal, NamedTuple, cast

import msgspec

from tryll_capture.relay.http_intake import HttpConnection
from tryll_capture.relay.taps.end import End
from tryll_capture.relay.taps.request_policy import AllowedRequest, Rejection, RequestPolicy
from tryll_capture.system.address import Endpoint
from tryll_protocol.http.owed import OwedAnswers
from tryll_protocol.http.redirects import RedirectEditor
from tryll_protocol.http.requests import Head, RequestSplitter

_DRAIN_S = 2.0
_CLOSERS: dict[str | None, Literal["game", "server", "relay"]] = {
    "out": "game",
    "in": "server",
    None: "relay",
}


class _Admitted(NamedTuple):
    head: Head
    passage: AllowedRequest


class _Stretch(NamedTuple):
    """What one read holds for one destination."""

    destination: Endpoint | Rejection
    items: list[_Admitted | bytes]

    @property
    def requests(self) -> list[_Admitted]:
        return [item for item in self.items if isinstance(item, _Admitted)]

    @property
    def outgoing(self) -> bytes:
        return b"".join(i.passage.head if isinstance(i, _Admitted) else i for i in self.items)


class HttpEnd(End[HttpConnection]):
    HALF_CLOSED_S: ClassVar = End.HALF_CLOSED_S | {"in": 0.0}

    def record_close(self) -> None:
        by = _CLOSERS[self.ended_by]
        self.record(partial(self.connection.closed, by), self.reason)


class ResponseEnd(HttpEnd):
    """Faces a server."""

    def __init__(self, *, counts_answers: bool) -> None:
        """Counting means parsing every token, so it is done only where there are routes."""
        super().__init__()
        self._owed = OwedAnswers() if counts_answers else None
        self._redirect: RedirectEditor | None = None

    @property
    def owes_answers(self) -> bool:
        return bool(self._owed and self._owed.count) and not self.has_ended

    def expect(self, request: _Admitted) -> None:
        if self._owed:
            self._owed.asked(request.head.method)
        self._redirect = self._redirect or RedirectEditor(request.passage.relocate)
        self.listen_only(False)

    def received(self, data: bytes) -> None:
        if self._redirect:
            data = self._redirect.feed(data)
            if self._redirect.is_done:
                self._redirect = None
                self.listen_only(self._owed is None)
        if data:
            self._pass_on(data)

    def listen(self, data: bytes) -> None:
        self.connection.heard_response(data)

    def finished(self) -> None:
        if self._redirect and self._redirect.held:
            self._pass_on(self._redirect.held)
        self._game.go_on_soon()

    @property
    def _game(self) -> "RequestEnd":
        return cast("RequestEnd", self.peer)

    def _pass_on(self, data: bytes) -> None:
        game = self._game
        game.write(data)
        if game.eof and _was_refused(game):  # it had not half-closed: it had hung up
            game.transport.abort()
            self.reset()
            return
        self.record(self.listen, data, len(data))
        if self._owed:
            self._owed.feed(data)
            game.go_on_soon()


class RequestEnd(HttpEnd):
    """Faces the game."""

    def __init__(self, policy: RequestPolicy) -> None:
        super().__init__()
        self.servers: dict[Endpoint, ResponseEnd] = {}
        self.was_used = False
        """It brought something for a server, unlike a probe or a refused page."""
        self._policy = policy
        self._splitter = RequestSplitter()
        self._held: deque[_Stretch] = deque()
        self._destination: Endpoint | None = None
        self._undialled: list[_Stretch] = []
        self._news = asyncio.Event()
        self._last_word: bytes | None = None
        """While failing: what to answer once the request is whole."""
        self._draining = False

    async def wanted_server(self) -> Endpoint | None:
        """The next one to dial, or None once the game has gone."""
        while not (self._undialled or self.gone.is_set()):
            self._news.clear()
            await self._news.wait()
        return self._destination if self._undialled else None

    def connect(self, server: ResponseEnd) -> None:
        assert self._destination
        self.peer = self.servers[self._destination] = server
        server.join(self, "in", self.connection, self.guard)
        self.resume_reading()
        for stretch in self._undialled:
            self._forward(stretch, server)
        self._undialled.clear()
        server.start()
        if self.has_ended:
            server.ended_by, server.reason = self.ended_by, self.reason
            server.hang_up(clean=True, reason=self.reason)
        self.go_on_soon()

    def answer_unreachable(self, problem: str) -> None:
        """Answer 502 once the request is whole, so that the failed turn has its input."""
        failure = Rejection(
            HTTPStatus.BAD_GATEWAY, "upstream_unreachable", f"tryll-capture {problem}"
        )
        self._last_word = _own_answer(failure)
        heads = [request.head for stretch in self._undialled for request in stretch.requests]
        self._undialled.clear()
        self.resume_reading()
        if heads and heads[-1].values(b"expect") and self._is_in_body:
            self._write_and_record(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._fail_if_whole()

    def go_on_soon(self) -> None:
        """Not at once, since the server's end may be in the middle of passing on its close."""
        if self._held:
            asyncio.get_running_loop().call_soon(self._go_on)

    def received(self, data: bytes) -> None:
        if self._draining:
            return
        for item in self._splitter.feed(data):
            if isinstance(item, bytes):
                self._hold(self._latest_destination(), item)
                continue
            verdict = self._policy.judge(item)
            if isinstance(verdict, Rejection):
                self._held.append(_Stretch(verdict, []))
                break
            self._hold(verdict.server, _Admitted(item, verdict))
        self._go_on()

    def finished(self) -> None:
        unfinished = self._splitter.unfinished
        if unfinished and self.peer and not (self._draining or self._held):
            self.peer.write(unfinished)
            self.record(self.connection.heard_request, unfinished)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._news.set()

    @property
    def _server(self) -> ResponseEnd | None:
        return cast("ResponseEnd | None", self.peer)

    @property
    def _is_in_body(self) -> bool:
        """Of the request that was taken last. If anything is held, that one is whole."""
        return self._splitter.in_body and not self._held

    def _latest_destination(self) -> Endpoint | Rejection:
        """Bytes that begin no request go where those before them went."""
        if self._held:
            return self._held[-1].destination
        return self._destination or self._policy.upstream or self._policy.no_route(None)

    def _hold(self, destination: Endpoint | Rejection, item: _Admitted | bytes) -> None:
        if not self._held or self._held[-1].destination != destination:
            self._held.append(_Stretch(destination, []))
        self._held[-1].items.append(item)

    def _go_on(self) -> None:
        while self._held and self.joined and not self._draining:
            stretch, server = self._held[0], self._server
            is_elsewhere = stretch.destination != self._destination
            if is_elsewhere and (self._undialled or (server and server.owes_answers)):
                self.stop_reading()
                return
            self._held.popleft()
            if isinstance(stretch.destination, Rejection):
                self.write(_own_answer(stretch.destination))
                self._drain("the relay refused a request")
                return
            if server and server.has_ended and stretch.requests:
                self._fail_as_closed(server)
            elif is_elsewhere:
                self._turn_to(stretch.destination)
            self._take(stretch, stretch.destination)

    def _turn_to(self, destination: Endpoint) -> None:
        if self.peer:
            self.peer.detach()
        self.peer, self._destination = None, destination
        kept = self.servers.pop(destination, None)
        if kept and kept.is_fresh:
            self.connect(kept)
        elif kept:
            kept.release()

    def _fail_as_closed(self, server: ResponseEnd) -> None:
        """The game has been sent the server's close, so its request can only be recorded."""
        server.record_close()
        server.release()
        self.peer, self._last_word = None, b""
        self.resume_reading()

    def _take(self, stretch: _Stretch, destination: Endpoint) -> None:
        self.was_used = True
        if self._server:
            self._forward(stretch, self._server)
        elif self._last_word is None:
            self._undialled.append(stretch)
            self.stop_reading()
            self._news.set()
        size = sum(len(i.head.raw if isinstance(i, _Admitted) else i) for i in stretch.items)
        self.record(partial(self._hear, destination, self._is_in_body), stretch.items, size)
        self._fail_if_whole()

    def _forward(self, stretch: _Stretch, server: ResponseEnd) -> None:
        server.write(stretch.outgoing)
        for request in stretch.requests:
            server.expect(request)

    def _hear(self, server: Endpoint, in_body: bool, items: list[_Admitted | bytes]) -> None:
        for item in items:
            if isinstance(item, _Admitted):
                self.connection.heard_head(item.head, str(server))
            else:
                self.connection.heard_request(item)
        if not in_body:
            self.connection.request_ended()

    def _fail_if_whole(self) -> None:
        if self._last_word is None or self._is_in_body or self._draining:
            return
        if self._last_word:
            self._write_and_record(self._last_word)
        self._drain("the server could not be reached")

    def _write_and_record(self, data: bytes) -> None:
        self.write(data)
        self.record(self.connection.heard_response, data)

    def _drain(self, reason: str) -> None:
        self._draining = True
        self._held.clear()
        self.reason = self.reason or reason
        self.record_close()
        self.end_output()
        self.resume_reading()
        asyncio.get_running_loop().call_later(_DRAIN_S, self.shut)


def _own_answer(rejection: Rejection) -> bytes:
    """In the shape of OpenAI's errors, which every client of a model server can show."""
    status, kind, message = rejection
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
