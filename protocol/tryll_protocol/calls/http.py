"""A run's HTTP traffic, over any number of connections."""

from collections.abc import Callable

from cachetools import LRUCache

from tryll_protocol.calls.connection import CallConnection
from tryll_protocol.calls.exchange import CountedExchange, RequestHead, Templates, begin_exchange
from tryll_protocol.calls.listener import Listener
from tryll_protocol.calls.realtime import Realtime, is_realtime, is_realtime_route
from tryll_protocol.http.requests import (
    CHARACTER_HEADER,
    TAGS_HEADER,
    Head,
    character_name,
    split_character,
)
from tryll_protocol.providers.catalog import dialect_for

_MAX_NAME = 200
_MAX_TEMPLATES = 16


class HttpConnections:
    """Holds, for each open connection, the request and the answer that are under way."""

    def __init__(self, listener: Listener, read_tags: Callable[[str], dict[str, str]]) -> None:
        self._listener = listener
        self._read_tags = read_tags
        self._templates: Templates = LRUCache(_MAX_TEMPLATES)
        self._connections: dict[int, CallConnection] = {}

    def get(self, number: int) -> CallConnection:
        """Made on first mention."""
        if number not in self._connections:
            self._connections[number] = CallConnection(self._listener, self._begin, self._upgrade)
        return self._connections[number]

    def close(self, number: int, by: str, reason: str) -> None:
        if closed := self._connections.pop(number, None):
            closed.close(by, reason)

    def doubt(self) -> None:
        """Records have been dropped, of any connection."""
        for connection in self._connections.values():
            connection.is_doubtful = True

    def abandon(self) -> None:
        """We will see no more."""
        for connection in self._connections.values():
            connection.lose()

    def _begin(self, request: Head, upstream: str) -> CountedExchange:
        in_path, target = split_character(request.target)
        in_header = character_name(b"".join(request.values(CHARACTER_HEADER)[-1:]))
        head = RequestHead(
            request.method.decode(),
            target.decode(errors="replace"),
            [(name.decode(), value.decode(errors="replace")) for name, value in request.headers],
            (in_header or in_path)[:_MAX_NAME],
            self._read_tags(b",".join(request.values(TAGS_HEADER)).decode(errors="replace")),
            upstream,
        )
        return begin_exchange(head, self._listener, self._templates)

    def _upgrade(self, head: RequestHead, message: bytes) -> Realtime | None:
        # The Responses API has events of the same names on its own WebSocket.
        sounds_like_it = is_realtime(message) and not dialect_for(head.target)
        return (
            Realtime(self._listener, head)
            if is_realtime_route(head.target) or sounds_like_it
            else None
        )
