"""One HTTP request and its response, as the entries of a call.

A call is over at its answer's last event, which a client may act on before the body has ended.
"""

from typing import Literal, NamedTuple

import msgspec
from cachetools import LRUCache

from tryll_protocol.calls.call import Call, unread_answer
from tryll_protocol.calls.entries import Audio, Ended, Received, Sent
from tryll_protocol.calls.listener import Listener, OpenCall
from tryll_protocol.calls.sanitise import Sanitiser, route_of
from tryll_protocol.errors import DecodeError
from tryll_protocol.http import bodies
from tryll_protocol.http.bodies import Body, parse_object
from tryll_protocol.providers import llama
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.folding import SplitCharacters
from tryll_protocol.providers.model import Dialect
from tryll_protocol.reading.kinds import route_kind
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.message import omitted
from tryll_protocol.values import tables, text

MAX_SIDE_BODY = 256 * 1024
"""A longer body on a route that no dialect reads is kept as its size."""

Templates = LRUCache[int, bytes]
"""LLMUnity has the server put its messages in a template, and then sends the text. These are the
messages, by the hash of that text."""


class RequestHead(NamedTuple):
    """A request's head, with our own ways to name and tag taken out."""

    method: str
    target: str
    headers: list[tuple[str, str]]
    character: str
    tags: dict[str, str]
    upstream: str

    @property
    def route(self) -> str:
        return route_of(self.method, self.target)


class CountedExchange:
    """A request that is only counted, such as a GET. Its bodies are not read."""

    def __init__(self, head: RequestHead, listener: Listener) -> None:
        self.head = head
        self._listener = listener

    def request_data(self, data: bytes) -> None:
        pass

    def request_end(self) -> None:
        self._listener.count(self.head.route)

    def response_head(self, status: int, headers: dict[str, str]) -> None:
        pass

    def response_data(self, data: bytes) -> None:
        pass

    def skip(self, dir: Direction, size: int) -> None:
        """The rest of a body is past the limit, and is known only by its size."""

    def end(self, by: Literal["server", "game", "drop"], reason: str = "") -> None:
        pass

    def abandon(self) -> None:
        """We have lost sight of it, and cannot say how it ended."""


def begin_exchange(head: RequestHead, listener: Listener, templates: Templates) -> CountedExchange:
    if head.method != "POST":
        return CountedExchange(head, listener)
    if dialect := dialect_for(head.target):
        return _ModelExchange(head, listener, dialect, templates)
    if head.target.partition("?")[0].endswith(llama.TEMPLATE_ROUTE):
        return _TemplateExchange(head, listener, templates)
    return _SideExchange(head, listener)


class _ReadExchange(CountedExchange):
    """One whose bodies are read."""

    def __init__(self, head: RequestHead, listener: Listener) -> None:
        super().__init__(head, listener)
        self._sanitiser = Sanitiser(head.target, head.headers)
        self._request = Body(dict(head.headers).get("content-encoding", ""), bodies.WholeBody())
        self._response = Body("", bodies.WholeBody())
        self._asked = listener.mark()
        self._is_refusal = False
        self._open: OpenCall | None = None
        """From when the request has been read until the call is over."""

    def request_data(self, data: bytes) -> None:
        self._asked = self._listener.extend(self._asked)
        self._request.feed(data)

    def response_head(self, status: int, headers: dict[str, str]) -> None:
        self._is_refusal = status >= 300
        splitter = bodies.WholeBody() if self._is_refusal else self._splitter(headers)
        self._response = Body(headers.get("content-encoding", ""), splitter)
        if self._open:
            is_stream = isinstance(splitter, bodies.LineBody)
            self._open.add(Received(status, self._sanitiser.headers(headers), is_stream))

    def response_data(self, data: bytes) -> None:
        self._response.feed(data)

    def skip(self, dir: Direction, size: int) -> None:
        (self._request if dir == "out" else self._response).skip(size)

    def end(self, by: Literal["server", "game", "drop"], reason: str = "") -> None:
        open, self._open = self._open, None
        if open is None:
            return
        if by == "server" or self._is_refusal:
            for piece in self._last_pieces():
                open.add_piece(piece)
        inflater = self._response.inflater
        ended = Ended(by, [], reason, inflater.size, self._response.problem, inflater.is_over)
        loss = unread_answer(ended, open.call.folded.problem)
        if loss and not self._is_refusal:
            self._listener.unread(loss)
        open.add(ended)

    def abandon(self) -> None:
        if self._open:
            self._open.settle()
        self._open = None

    def _begin(self, path: str, body: bytes, messages: bytes = b"") -> None:
        head = self.head
        sent = Sent(path, body, head.upstream, character=head.character, messages=messages)
        call = Call(sent, self._listener.now)
        if call.asks_for_answer:
            self._open = self._listener.begin(call, self._asked, head.tags)
        else:  # as when Ollama is told to load a model
            self._listener.count(head.route)

    def _splitter(self, headers: dict[str, str]) -> bodies.WholeBody:
        return bodies.WholeBody()

    def _last_pieces(self) -> list[bytes]:
        return [self._clean(piece) for piece in self._response.finish()]

    def _clean(self, piece: bytes) -> bytes:
        return self._sanitiser.event(piece, is_error=self._is_refusal)


class _ModelExchange(_ReadExchange):
    def __init__(
        self, head: RequestHead, listener: Listener, dialect: Dialect, templates: Templates
    ) -> None:
        super().__init__(head, listener)
        self._dialect = dialect
        self._templates = templates
        self._characters = SplitCharacters()

    def request_end(self) -> None:
        path, size = self._sanitiser.target(self.head.target), self._request.inflater.size
        try:
            if self._request.problem:
                raise DecodeError(self._request.problem)
            given = self._dialect.parse_request(b"".join(self._request.finish()))
        except DecodeError as error:
            # Nothing could find the credentials in it, so only its size is kept.
            self._listener.unread(
                f"the body of {self.head.route}, {size:,} bytes, was not read: {error}"
            )
            self._begin(path, _size_only(size))
            return
        messages = self._templates.get(hash(text(given, "prompt")), b"")
        self._begin(path, msgspec.json.encode(self._sanitiser.body(given)), messages)

    def response_data(self, data: bytes) -> None:
        open = self._open
        if open is None:
            return
        for piece in self._response.feed(data):
            # Cleaning may parse a piece, which would spoil half a character.
            open.add_piece(self._sanitiser.event(self._characters.mend(piece)))
        if open.call.folded.has_ended:
            self.end("server")

    def _splitter(self, headers: dict[str, str]) -> bodies.WholeBody:
        wants_stream = self._open is not None and self._open.call.request.stream
        stream_type = self._dialect.stream_type_for(self.head.target)
        content_type = headers.get("content-type", "")
        return bodies.splitter_for(stream_type, content_type, wants_stream=wants_stream)


class _SideExchange(_ReadExchange):
    """A POST that no dialect reads. It is kept if it is JSON, or if its route says what it is."""

    def __init__(self, head: RequestHead, listener: Listener) -> None:
        super().__init__(head, listener)
        self._kind = route_kind(head.target)
        self._is_json, self._is_text = True, False
        self._size = self._first_audio = 0
        """Of a response that is not JSON, and of its first read if it is speech."""

    def request_end(self) -> None:
        super().request_end()
        data = b"".join(self._request.finish())
        try:
            # Encoding it again leaves nothing that a strict reader would refuse.
            body = _within_limit(self._sanitiser.event(msgspec.json.encode(parse_object(data))))
        except DecodeError:
            if self._kind == "other":
                return
            body = _size_only(self._request.inflater.size)
        # Any part of an unknown path may be a key.
        self._begin(self.head.route.partition(" ")[2], body)

    def response_head(self, status: int, headers: dict[str, str]) -> None:
        super().response_head(status, headers)
        media_type = headers.get("content-type", "").partition(";")[0]
        self._is_json = self._is_refusal or media_type.endswith(("/json", "+json"))
        self._is_text = media_type == "text/plain" and self._kind == "transcription"

    def response_data(self, data: bytes) -> None:
        if self._open is None:
            return
        if self._is_json or self._is_text:
            super().response_data(data)
            return
        if self._kind == "speech" and not self._size:
            self._first_audio = len(data)
            self._open.add(Audio(len(data)))
        self._size += len(data)

    def end(self, by: Literal["server", "game", "drop"], reason: str = "") -> None:
        if self._open and 0 < self._first_audio < self._size:
            self._open.add(Audio(self._size - self._first_audio))
        super().end(by, reason)

    def _last_pieces(self) -> list[bytes]:
        if self._size:
            return [_size_only(self._size)]
        data = b"".join(self._response.finish())
        if self._is_text:
            data = msgspec.json.encode({"text": data.decode(errors="replace").strip()})
        clean = _within_limit(self._clean(data))
        is_readable = self._is_refusal or clean.lstrip().startswith(b"{")
        return [clean if is_readable else _size_only(len(data))] if data else []


class _TemplateExchange(_ReadExchange):
    def __init__(self, head: RequestHead, listener: Listener, templates: Templates) -> None:
        super().__init__(head, listener)
        self._templates = templates

    def end(self, by: Literal["server", "game", "drop"], reason: str = "") -> None:
        try:
            asked, answered = (
                parse_object(b"".join(body.finish())) for body in (self._request, self._response)
            )
        except DecodeError:
            return  # the prompt is then read as the text that it is
        if prompt := text(answered, "prompt"):
            messages = tables(self._sanitiser.body(asked), "messages")
            self._templates[hash(prompt)] = msgspec.json.encode(messages)


def _size_only(size: int) -> bytes:
    return msgspec.json.encode(omitted(size, size))


def _within_limit(body: bytes) -> bytes:
    return body if len(body) <= MAX_SIDE_BODY else _size_only(len(body))
