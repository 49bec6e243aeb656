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
from functools import partial
from http import HTTPStatus
from typing import ClassVar, Literal

import msgspec

from tryll_capture.relay.http_intake import HttpConnection
from tryll_capture.relay.taps.end import End
from tryll_capture.relay.taps.request_policy import RequestPolicy
from tryll_protocol.http.requests import Head, RequestSplitter

_DRAIN_S = 2.0
_CLOSERS: dict[str | None, Literal["game", "server", "relay"]] = {
    "out": "game",
    "in": "server",
    None: "relay",
}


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
        self.connection.heard_response(data)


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

    @property
    def was_used(self) -> bool:
        """Whether it brought something for the server, unlike a probe or a refused page."""
        decided = self.wants_server.done() and not self.wants_server.cancelled()
        return decided and self.wants_server.result()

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
            hear = partial(self._hear, in_body=self._splitter.in_body)
            self.record(hear, items[: len(outgoing)], len(data))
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
            self.record(self.connection.heard_request, unfinished)
        self._decide(wants_server=False)

    def _forward(self, data: bytes) -> None:
        if self.peer:
            self.peer.write(data)
        elif not self._unreachable:
            self._unsent.append(data)
            self.stop_reading()
            self._decide(wants_server=True)

    def _hear(self, items: list[Head | bytes], in_body: bool) -> None:
        for item in items:
            if isinstance(item, Head):
                self.connection.heard_head(item)
            else:
                self.connection.heard_request(item)
        if not in_body:
            self.connection.request_ended()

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
        self.record(self.connection.heard_response, data)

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
