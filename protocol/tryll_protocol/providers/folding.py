"""Putting an answer's events together into the body that it has when it is not streamed.

The same events always fold to the same body, and no event makes folding raise.
"""

import re

from tryll_protocol.errors import DecodeError
from tryll_protocol.http.bodies import DONE, ArrayItems, parse_object
from tryll_protocol.providers import common
from tryll_protocol.providers.model import Dialect
from tryll_protocol.values import Json

# The start of a character at the end of a JSON string, and the rest at the start of another:
# as UTF-16 escapes, or as UTF-8 bytes.
_FIRST_HALF = re.compile(
    rb"(?:(?<!\\)(?:\\\\)*+(?P<escape>\\u[dD][89abAB]\w\w)"
    rb'|(?P<bytes>[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2}))"'
)
_SECOND_HALF = re.compile(rb'"(?=\\u[dD][c-fC-F]|[\x80-\xbf])')


class SplitCharacters:
    """A server that cuts its text by code units may leave half an emoji at the end of an event."""

    def __init__(self) -> None:
        self._half = b""

    def mend(self, data: bytes) -> bytes:
        """An event, with any such half moved to the event that has the rest."""
        second = _SECOND_HALF.search(data) if self._half else None
        if second:
            data = data[: second.end()] + self._half + data[second.end() :]
            self._half = b""
        first = _FIRST_HALF.search(data) if _may_be_split(data) else None
        if not first:
            return data
        start, end = first.span("escape" if first["escape"] else "bytes")
        self._half = data[start:end]
        return data[:start] + data[end:]


def _may_be_split(data: bytes) -> bool:
    """This is far quicker than the pattern."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return True
    return b"\\ud" in data or b"\\uD" in data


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
        self._characters = SplitCharacters()

    def add(self, data: bytes) -> str:
        """Take one event, or a whole body. Gives the words that a streamed event says."""
        if self._is_stream:
            return self._add_event(self._characters.mend(data))
        if data.lstrip().startswith(b"["):
            # llama-server lists its choices so, and Gemini wraps a refused stream's error.
            splitter = ArrayItems()
            for item in splitter.feed(data) + splitter.finish():
                self._add_event(item)
        else:
            self._body = self._parse(data)
        return ""

    def body(self) -> Json:
        whole: Json = common.joined(self._body)
        return whole

    def _add_event(self, data: bytes) -> str:
        if self.has_ended or data.strip() == DONE:
            self.has_ended = True
            return ""
        event = self._parse(data)
        if not event:
            return ""
        if event.get("error") or event.get("type") == "error":
            self._body["error"], self.has_ended = event.get("error") or event, True
            return ""
        words = self._dialect.fold(self._body, event)
        self.has_ended = self._dialect.is_last(event)
        return words

    def _parse(self, data: bytes) -> Json:
        try:
            return parse_object(data)
        except DecodeError as error:
            self.problem = str(error)
            self.page = " ".join(data[: 4 * common.MAX_ERROR].decode(errors="replace").split())
            return {}
