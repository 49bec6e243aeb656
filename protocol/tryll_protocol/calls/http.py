"""A run's HTTP traffic, over any number of connections, as one Tryll session."""

from collections.abc import Callable

import h11

from tryll_protocol.calls.connection import Connection
from tryll_protocol.calls.conversations import Conversations
from tryll_protocol.calls.exchange import Exchange, Head, Templates, begin_exchange
from tryll_protocol.calls.output import Output
from tryll_protocol.calls.realtime import Realtime, is_realtime, is_realtime_route
from tryll_protocol.calls.sanitise import Sanitiser
from tryll_protocol.http.requests import (
    CHARACTER_HEADER,
    TAGS_HEADER,
    character_name,
    split_character,
)
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.tryll.schema.model import Direction

_MAX_NAME = 200


class HttpTranslator:
    """Holds, for each open connection, the request and the answer that are under way."""

    def __init__(self, output: Output, read_tags: Callable[[str], dict[str, str]]) -> None:
        self._output = output
        self._read_tags = read_tags
        self._conversations = Conversations(output)
        self._templates = Templates()
        self._connections: dict[int, Connection] = {}

    def feed(
        self, connection: int, dir: Direction, offset: int, data: bytes, *, starts_request: bool
    ) -> None:
        if connection not in self._connections:
            self._connections[connection] = Connection(self._output, self._begin, self._upgrade)
        self._connections[connection].feed(dir, offset, data, starts_request=starts_request)

    def skip(self, connection: int, dir: Direction, offset: int, size: int) -> None:
        if known := self._connections.get(connection):
            known.skip(dir, offset, size)

    def close(self, connection: int, by: str, reason: str) -> None:
        if closed := self._connections.pop(connection, None):
            closed.close(by, reason)

    def doubt(self) -> None:
        """Records have been dropped, of any connection."""
        for connection in self._connections.values():
            connection.is_doubtful = True

    def expire(self) -> None:
        self._conversations.expire()
        for connection in self._connections.values():
            connection.expire()

    def forget(self) -> None:
        """The journal has been erased."""
        self._conversations.forget()
        self._templates.forget()

    def abandon(self) -> None:
        """We will see no more."""
        self._conversations.forget()
        for connection in self._connections.values():
            connection.lose()

    def _begin(self, request: h11.Request) -> Exchange:
        given = dict(request.headers)
        tags = b",".join(value for name, value in request.headers if name == TAGS_HEADER)
        in_path, target = split_character(request.target)
        head = Head(
            request.method.decode(),
            target.decode(errors="replace"),
            [(name.decode(), value.decode(errors="replace")) for name, value in request.headers],
            (character_name(given.get(CHARACTER_HEADER, b"")) or in_path)[:_MAX_NAME],
            self._read_tags(tags.decode(errors="replace")),
        )
        return begin_exchange(head, self._output, self._conversations, self._templates)

    def _upgrade(self, head: Head, message: bytes) -> Realtime | None:
        # The Responses API has events of the same names on its own WebSocket.
        sounds_like_it = is_realtime(message) and not dialect_for(head.target)
        if not (is_realtime_route(head.target) or sounds_like_it):
            return None
        sanitiser = Sanitiser(head.target, head.headers)
        return Realtime(self._output, head.character, head.tags, head.target, sanitiser)
