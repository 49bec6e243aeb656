"""A game's side of an HTTP/1.1 connection, as events."""

from collections.abc import Iterator

from httptools import HttpParserError, HttpRequestParser

from tryll_protocol.errors import DecodeError
from tryll_protocol.http.requests import CHUNKED_HEAD, Head, RequestSplitter

_INVALID = "a request from the game is not valid HTTP/1.1"
_MAX_HASTY_BYTES = 1024 * 1024


class _ChunkedBody:
    def __init__(self) -> None:
        self.is_complete = False
        self._data: list[bytes] = []
        self.on_body = self._data.append
        self._parser = HttpRequestParser(self)
        self._parser.feed_data(CHUNKED_HEAD)

    def feed(self, framed: bytes) -> bytes:
        try:
            self._parser.feed_data(framed)
        except HttpParserError:
            raise DecodeError(_INVALID) from None
        data = b"".join(self._data)
        self._data.clear()
        return data

    def on_message_complete(self) -> None:
        self.is_complete = True


class RequestReader:
    def __init__(self) -> None:
        self._splitter = RequestSplitter()
        self._left = 0
        self._chunked: _ChunkedBody | None = None
        self._may_upgrade = False
        self._hasty = b""

    @property
    def unread(self) -> bytes:
        """The start of a head, or what a client sent before its upgrade had been agreed."""
        return self._hasty + self._splitter.unfinished

    def feed(self, data: bytes) -> Iterator[Head | bytes | None]:
        """Bytes are part of a body, and None is its end. Raises DecodeError."""
        for item in self._splitter.feed(data):
            if isinstance(item, Head):
                self._begin(item)
                yield item
            elif self._chunked:
                yield self._chunked.feed(item)
                self._chunked = None if self._chunked.is_complete else self._chunked
            elif self._left:
                self._left -= len(item)
                yield item
            else:
                self._hold(item)
                continue
            if not (self._left or self._chunked):
                yield None

    def _begin(self, head: Head) -> None:
        self._may_upgrade = bool(head.values(b"upgrade"))
        if head.values(b"transfer-encoding"):
            self._chunked = _ChunkedBody()
        else:
            self._left = int(next(iter(head.values(b"content-length")), 0))

    def _hold(self, data: bytes) -> None:
        if self._may_upgrade and len(self._hasty) < _MAX_HASTY_BYTES:
            self._hasty += data
        elif data.strip(b"\r\n"):  # some clients end a body with a spare line
            raise DecodeError(_INVALID)
