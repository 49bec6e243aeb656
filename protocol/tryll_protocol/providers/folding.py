"""Putting an answer's events together into the body that it has when it is not streamed."""

from tryll_protocol.errors import DecodeError
from tryll_protocol.http.bodies import DONE, parse_object
from tryll_protocol.providers import common
from tryll_protocol.providers.model import Dialect
from tryll_protocol.values import Json


class FoldedAnswer:
    def __init__(self, dialect: Dialect, *, is_stream: bool) -> None:
        self.has_ended = False
        """The stream has had its last event, or an error."""
        self.problem = ""
        """Why an event was not read, in words that quote nothing."""
        self.page = ""
        """The start of that event, which may be a gateway's error page."""
        self._dialect = dialect
        self._is_stream = is_stream
        self._body: Json = {}

    def add(self, data: bytes) -> str:
        """Take one event, or a whole body. Gives the words that a streamed event says."""
        if self.has_ended:
            return ""
        if data.strip() == DONE:
            self.has_ended = True
            return ""
        try:
            event = parse_object(data)
        except DecodeError as error:
            self.problem = str(error)
            self.page = " ".join(data[: 4 * common.MAX_ERROR].decode(errors="replace").split())
            return ""
        if not self._is_stream:
            self._body = event
            return ""
        if event.get("error") or event.get("type") == "error":
            self._body["error"], self.has_ended = event.get("error") or event, True
            return ""
        words = self._dialect.fold(self._body, event)
        self.has_ended = self._dialect.is_last(event)
        return words

    def body(self) -> Json:
        whole: Json = common.joined(self._body)
        return whole
