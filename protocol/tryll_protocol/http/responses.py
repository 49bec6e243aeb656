"""A server's side of an HTTP/1.1 connection, as events."""

from collections import deque
from typing import NamedTuple

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from tryll_protocol.errors import DecodeError

_MAX_HEAD = 256 * 1024
_INVALID = "a response from the server is not valid HTTP/1.1"


class ResponseHead(NamedTuple):
    status: int
    headers: dict[str, str]


class Switched(NamedTuple):
    """A 101. Whatever follows is no longer HTTP."""

    headers: dict[str, str]
    rest: bytes


Event = ResponseHead | Switched | bytes | None
"""Bytes are part of a body, and None is its end. Other interim responses give no event."""


class ResponseParser:
    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.ends_by_closing = False
        """The body that is under way has neither a length nor chunks."""
        self.on_body = self.events.append
        self._parser = self._new_parser()
        self._headers: dict[str, str] = {}
        self._unexplained = 0
        """Bytes since the last event, which httptools may be holding."""
        self._in_body = False

    def feed(self, data: bytes) -> None:
        """Raises DecodeError, after adding the events that came before the fault."""
        try:
            self._parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self.events.append(Switched(self._headers, data[upgrade.args[0] :]))
        except HttpParserError:
            raise DecodeError(_INVALID) from None
        self._unexplained = 0 if self.events else self._unexplained + len(data)
        if self._unexplained > _MAX_HEAD:
            raise DecodeError(_INVALID)

    def skip_body(self) -> None:
        """For the response to a HEAD, whose head has just been read and describes no body."""
        if self._in_body:
            self.on_message_complete()
            self._parser = self._new_parser()

    def _new_parser(self) -> HttpResponseParser:
        parser = HttpResponseParser(self)
        parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True, lenient_keep_alive=True)
        return parser

    # httptools calls these, and `on_body`.

    def on_message_begin(self) -> None:
        self._headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._in_body:
            self._headers[name.decode().lower()] = value.decode(errors="replace").strip()

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:
            self._in_body = True
            self.ends_by_closing = not self._headers.keys() & {
                "content-length",
                "transfer-encoding",
            }
            self.events.append(ResponseHead(status, self._headers))

    def on_message_complete(self) -> None:
        if self._in_body:
            self.events.append(None)
        self._in_body = self.ends_by_closing = False
