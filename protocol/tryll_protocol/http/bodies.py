"""An HTTP body as it arrives: inflated within a limit, and split into its events."""

import json
import re
import sys
import zlib
from collections.abc import Callable

import brotli

from tryll_protocol.errors import DecodeError
from tryll_protocol.http.requests import MAX_BODY
from tryll_protocol.text import parse_json
from tryll_protocol.values import Json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SSE = "text/event-stream"
NDJSON = "application/x-ndjson"
JSON_ARRAY = "application/json"
"""As a stream: one array, whose items arrive one by one."""
DONE = b"[DONE]"

_BOM = b"\xef\xbb\xbf"
_JSON_STRUCTURE = re.compile(rb'\\.?|["{}]', re.DOTALL)
_BETWEEN_ITEMS = b"[], \t\r\n" + _BOM
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


class Inflater:
    """Gives at most `MAX_BODY` bytes in all. After that it only counts what it is given."""

    def __init__(self, encoding: str) -> None:
        self.size = 0
        """As it travelled."""
        self._room = MAX_BODY
        self._encoding = encoding.strip().lower()
        self._inflate: Callable[[bytes, int], bytes] | None = None

    @property
    def is_over(self) -> bool:
        return self._room < 0

    def skip(self, size: int) -> None:
        """Count bytes that were not handed over, since the body is past the limit."""
        self.size += size
        self._room = -1

    def feed(self, data: bytes) -> bytes:
        """Raises DecodeError."""
        self.size += len(data)
        if self.is_over or not data:
            return b""
        if self._encoding not in ("", "identity"):
            self._inflate = self._inflate or _decompressor(self._encoding, data[0])
            try:
                data = self._inflate(data, self._room + 1)
            except (zlib.error, brotli.error, zstd.ZstdError):
                raise DecodeError(f"its {self._encoding} data is damaged") from None
        self._room -= len(data)
        return b"" if self.is_over else data


def _decompressor(encoding: str, first_byte: int) -> Callable[[bytes, int], bytes]:
    if encoding == "br":
        process = brotli.Decompressor().process
        return lambda data, limit: bytes(process(data, output_buffer_limit=limit))
    if encoding == "zstd":
        return _CompressedFrames(zstd.ZstdDecompressor).inflate
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise DecodeError("its Content-Encoding is not gzip, deflate, br or zstd")
    # Some senders leave zlib's header off a deflated body.
    is_bare = encoding == "deflate" and first_byte & 0x0F != zlib.DEFLATED
    return _CompressedFrames(
        lambda: zlib.decompressobj(-zlib.MAX_WBITS if is_bare else _ZLIB_OR_GZIP)
    ).inflate


class _CompressedFrames:
    """A streaming server may compress each event as a frame of its own."""

    def __init__(self, begin: "Callable[[], zlib._Decompress | zstd.ZstdDecompressor]") -> None:
        self._begin = begin
        self._frame = begin()

    def inflate(self, data: bytes, limit: int) -> bytes:
        inflated = bytearray()
        while data and len(inflated) < limit:
            inflated += self._frame.decompress(data, limit - len(inflated))
            data = self._frame.unused_data
            if self._frame.eof:
                self._frame = self._begin()
        return bytes(inflated)


class WholeBody:
    """A body that is one event."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        self._held += data
        return []

    def finish(self) -> list[bytes]:
        return [bytes(self._held)] if self._held else []


class LineBody(WholeBody):
    """One event a line. It holds the unfinished line."""

    def __init__(self) -> None:
        super().__init__()
        self._after_return = False

    def feed(self, data: bytes) -> list[bytes]:
        return [line for line in self._split(data) if line.strip()]

    def finish(self) -> list[bytes]:
        return self.feed(b"\r\r")

    def _split(self, data: bytes) -> list[bytes]:
        if not data:
            return []
        was_after_return, self._after_return = self._after_return, data.endswith(b"\r")
        if was_after_return:
            data = data.removeprefix(b"\n")
        lines = data.splitlines()
        unfinished = lines.pop() if lines and not data.endswith((b"\n", b"\r")) else b""
        if lines and self._held:
            lines[0] = bytes(self._held) + lines[0]
            self._held.clear()
        self._held += unfinished
        return lines


class ServerSentEvents(LineBody):
    """The data of each event. Its name is left out, since these protocols repeat it there."""

    def __init__(self) -> None:
        super().__init__()
        self._data: list[bytes] = []
        self._is_bare = False

    def feed(self, data: bytes) -> list[bytes]:
        events = []
        for line in self._split(data):
            name, _, value = line.removeprefix(_BOM).partition(b":")
            if name == b"data":
                self._data.append(value.removeprefix(b" "))
            elif name == b"error":  # older llama-servers
                self._data.append(b'{"error":%s}' % value)
            elif not line:
                events.append(b"\n".join(self._data))
                self._data.clear()
                self._is_bare = False
            elif self._is_bare or (line.startswith(b"{") and not self._data):
                # Gemini breaks off a stream with an error as plain JSON, on several lines.
                self._is_bare = True
                self._data.append(line)
        return [event for event in events if event.strip()]


class ArrayItems(LineBody):
    """Each object of a JSON array, as soon as it closes. It holds the unfinished object."""

    def __init__(self) -> None:
        super().__init__()
        self._scanned = 0
        self._depth = 0
        self._is_in_string = False

    def feed(self, data: bytes) -> list[bytes]:
        self._held += data
        events, start, scanned = [], 0, len(self._held)
        for mark in list(_JSON_STRUCTURE.finditer(self._held, self._scanned)):
            if mark[0] == b"\\":  # what it escapes is still to come
                scanned = mark.start()
            elif mark[0] == b'"':
                self._is_in_string = not self._is_in_string
            elif not self._is_in_string and mark[0] in (b"{", b"}"):
                self._depth = self._depth + 1 if mark[0] == b"{" else max(self._depth - 1, 0)
                if not self._depth:
                    events.append(bytes(self._held[start : mark.end()]).lstrip(_BETWEEN_ITEMS))
                    start = mark.end()
        del self._held[:start]
        self._scanned = scanned - start
        return events

    def finish(self) -> list[bytes]:
        rest = bytes(self._held).strip(_BETWEEN_ITEMS)
        return [rest] if rest else []


def splitter_for(stream_type: str, content_type: str, *, wants_stream: bool) -> WholeBody:
    """By the response's content type, or else by what the game asked for."""
    kind = content_type.lower()
    if SSE in kind:
        return ServerSentEvents()
    if "ndjson" in kind or (wants_stream and stream_type == NDJSON):
        return LineBody()
    if wants_stream and stream_type == JSON_ARRAY:
        return ArrayItems()
    return ServerSentEvents() if wants_stream and "json" not in kind else WholeBody()


class Body:
    """A body's events. What cannot be read is noted once, in `problem`."""

    def __init__(self, encoding: str, splitter: WholeBody) -> None:
        self.problem = ""
        self.inflater = Inflater(encoding)
        self._splitter = splitter

    def feed(self, data: bytes) -> list[bytes]:
        if self.problem:
            self.inflater.size += len(data)
            return []
        try:
            events = self._splitter.feed(self.inflater.feed(data))
        except DecodeError as error:
            self.problem, events = str(error), []
        if self.inflater.is_over:
            self.problem = f"it is over the limit of {MAX_BODY:,} bytes"
        if self.problem:
            self._splitter = WholeBody()
        return events

    def skip(self, size: int) -> None:
        self.inflater.skip(size)
        self.feed(b"")

    def finish(self) -> list[bytes]:
        splitter, self._splitter = self._splitter, WholeBody()
        return splitter.finish()


def parse_object(data: bytes) -> Json:
    """Raises DecodeError, in words that quote nothing."""
    try:
        value = parse_json(data, allow_nan=True)
    except ValueError:
        raise DecodeError("it is not JSON") from None
    if not isinstance(value, dict):
        raise DecodeError("it is not a JSON object")
    return value


def parse_leading_object(data: bytes) -> Json:
    """Ollama reads one value and no further, so a C string may be sent with its NUL."""
    try:
        return parse_object(data)
    except DecodeError as error:
        text = data.decode("utf-8-sig", "replace").lstrip()
        try:
            _, end = json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError):
            raise error from None
        return parse_object(text[:end].encode())
