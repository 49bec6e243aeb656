"""Following one HTTP/1.1 connection from the outside, by the bytes that passed each way.

    requests and responses --101--> WebSocket
        |            ^
      a hole, or   a record that starts a request
      bad HTTP       |
        v            |
        lost: bytes are skipped

A response is read only once its request is whole. What the server says before that is held.
"""

from collections import deque
from collections.abc import Callable

from tryll_protocol.calls.exchange import CountedExchange, RequestHead
from tryll_protocol.calls.listener import Listener
from tryll_protocol.calls.realtime import Realtime
from tryll_protocol.errors import DecodeError
from tryll_protocol.http.request_reader import RequestReader
from tryll_protocol.http.requests import MAX_BODY, Head
from tryll_protocol.http.responses import ResponseHead, ResponseParser, Switched
from tryll_protocol.http.websocket import Op, WebSocketSplitter
from tryll_protocol.tryll.schema.model import Direction

_MAX_EARLY_BYTES = 1024 * 1024
_MAX_PIPELINED = 64
_SENDERS: dict[Direction, str] = {"out": "the game", "in": "the server"}


class CallConnection:
    def __init__(
        self,
        listener: Listener,
        begin: Callable[[Head, str], CountedExchange],
        upgrade: Callable[[RequestHead, bytes], Realtime | None],
    ) -> None:
        """`upgrade` is shown a WebSocket's messages until it knows what they are."""
        self.is_doubtful = False
        """Records have been dropped, and none since has shown that they were not its own."""
        self._listener = listener
        self.upstream = ""
        """Where the latest request went."""
        self._begin = begin
        self._upgrade = upgrade
        self._offsets: dict[Direction, int | None] = {"out": 0, "in": 0}
        self._is_lost = False
        self._requests = RequestReader()
        self._asking: CountedExchange | None = None
        self._asked: deque[CountedExchange] = deque()
        self._responses = ResponseParser()
        self._early = 0
        """Bytes that the server sent before their request was whole."""
        self._splitters: dict[Direction, WebSocketSplitter] = {}
        self._upgraded: RequestHead | None = None
        self._session: Realtime | None = None

    def feed(self, dir: Direction, offset: int, data: bytes, *, starts_request: bool) -> None:
        expected = self._offsets[dir]
        has_hole = expected not in (None, offset)
        if has_hole and not (self._is_lost or self.is_doubtful or starts_request):
            self._listener.lost()
        # A client asks again only when it has had the last answer, so we have missed its end.
        if has_hole or (starts_request and self.is_doubtful):
            self.lose()
        if self._is_lost and starts_request:
            self._is_lost, self._offsets["in"] = False, None
        if dir == "in" or starts_request:
            self.is_doubtful = False
        self._offsets[dir] = offset + len(data)
        if self._is_lost or not data:
            return
        if self._splitters:
            self._read_frames(dir, data)
        elif dir == "out":
            self._read_requests(data)
        else:
            self._read_responses(data)

    def skip(self, dir: Direction, offset: int, size: int) -> None:
        """The relay has left out the rest of a body that is past the limit."""
        self.feed(dir, offset, b"", starts_request=False)
        self._offsets[dir] = offset + size
        if dir == "out" and self._asking:
            self._asking.skip(dir, size)
            self._end_request(self._asking)
            self._requests = RequestReader()
            self._deliver()
        elif dir == "in" and self._asked:
            exchange = self._asked.popleft()
            exchange.skip(dir, size)
            exchange.end("server")
            self.lose()

    def close(self, by: str, reason: str) -> None:
        if self.is_doubtful:
            self.lose()
        if self._session:
            self._session.close(by_game=by == "game", reason=reason)
        if self._asked and by == "server" and self._responses.ends_by_closing:
            self._asked.popleft().end("server")
        if self._asking or self._requests.unread.strip():
            self._listener.unread("the connection ended in the middle of a request")
        for exchange in self._asked:
            if by == "game":
                exchange.end("game")
            else:
                exchange.end("drop", f"the connection ended before the answer did: {reason}")

    def lose(self) -> None:
        for exchange in self._asked:
            exchange.abandon()
        if self._session:
            self._session.abandon()
        self._is_lost = True
        self._requests, self._asking = RequestReader(), None
        self._responses, self._early = ResponseParser(), 0
        self._asked.clear()
        self._splitters, self._session = {}, None

    def _read_requests(self, data: bytes) -> None:
        try:
            for event in self._requests.feed(data):
                if isinstance(event, Head):
                    self._asking = self._begin(event, self.upstream)
                elif self._asking and event is None:
                    self._end_request(self._asking)
                elif self._asking and event:
                    self._asking.request_data(event)
        except DecodeError as error:
            self._give_up(str(error))
        if len(self._asked) > _MAX_PIPELINED:
            self._give_up(f"the game sent over {_MAX_PIPELINED} requests without waiting")
        self._deliver()

    def _end_request(self, exchange: CountedExchange) -> None:
        exchange.request_end()
        self._asked.append(exchange)
        self._asking = None

    def _read_responses(self, data: bytes) -> None:
        # Nothing in a response says that it answers a HEAD, so we must stop at its head's end.
        expects_head = "HEAD" in [exchange.head.method for exchange in self._asked]
        try:
            for part in data.splitlines(keepends=True) if expects_head else (data,):
                self._responses.feed(part)
                self._deliver()
        except DecodeError as error:
            self._deliver()
            if self._asked:
                self._asked.popleft().end("drop", str(error))
            self._give_up(str(error))
        if self._responses.events:
            self._early += len(data)
            if self._early > _MAX_EARLY_BYTES:
                self._give_up("the server answered at length before a request had ended")

    def _deliver(self) -> None:
        events = self._responses.events
        while events and self._asked:
            event, exchange = events.popleft(), self._asked[0]
            if isinstance(event, bytes):
                exchange.response_data(event)
            elif isinstance(event, ResponseHead):
                exchange.response_head(event.status, event.headers)
                if exchange.head.method == "HEAD":
                    self._responses.skip_body()
            elif isinstance(event, Switched):
                self._switch(self._asked.popleft(), event)
            else:
                self._asked.popleft().end("server")
                self._early = 0

    def _switch(self, exchange: CountedExchange, switched: Switched) -> None:
        deflate = "permessage-deflate" in switched.headers.get("sec-websocket-extensions", "")
        self._splitters = {
            dir: WebSocketSplitter(limit=MAX_BODY, deflate=deflate) for dir in _SENDERS
        }
        self._upgraded = exchange.head
        hasty, self._requests = self._requests.unread, RequestReader()
        for dir, data in zip(_SENDERS, (hasty, switched.rest), strict=True):
            if self._splitters:
                self._read_frames(dir, data)

    def _read_frames(self, dir: Direction, data: bytes) -> None:
        splitter = self._splitters[dir]
        for piece in splitter.feed(data):
            if piece.op == Op.TEXT and self._upgraded and not self._session:
                self._session = self._upgrade(self._upgraded, piece.body)
            session = self._session
            if session is None:
                continue
            if piece.op == Op.TEXT:
                session.feed(dir, piece.body)
            elif piece.op == Op.OVERSIZE:
                self._listener.unread(f"a message from {_SENDERS[dir]} is too large")
            elif piece.op == Op.CLOSE:
                session.close(by_game=dir == "out", reason="the server closed the WebSocket")
        if splitter.fault:
            self._give_up(f"from {_SENDERS[dir]}: {splitter.fault}")

    def _give_up(self, explanation: str) -> None:
        self._listener.unread(explanation)
        self.lose()
