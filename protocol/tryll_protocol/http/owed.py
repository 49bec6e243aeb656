"""How many answers a server still owes on one connection."""

from collections import deque

from tryll_protocol.errors import DecodeError
from tryll_protocol.http.responses import ResponseHead, ResponseParser, Switched


class OwedAnswers:
    """Once the server's bytes are no longer HTTP, nothing can be waited for, and the count is 0."""

    def __init__(self) -> None:
        self._methods: deque[bytes] = deque()
        self._parser: ResponseParser | None = ResponseParser()

    @property
    def count(self) -> int:
        return len(self._methods) if self._parser else 0

    def asked(self, method: bytes) -> None:
        if self._parser:
            self._methods.append(method)

    def feed(self, data: bytes) -> None:
        parser = self._parser
        if parser is None:
            return
        try:
            parser.feed(data)
        except DecodeError:
            self._parser = None
        while parser.events:
            event = parser.events.popleft()
            if isinstance(event, Switched):
                self._parser = None
            elif event is None and self._methods:
                self._methods.popleft()
            elif isinstance(event, ResponseHead) and self._methods and self._methods[0] == b"HEAD":
                parser.skip_body()
