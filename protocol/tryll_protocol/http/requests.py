"""Finding the requests that a game sends over HTTP/1.1, and the names that it gives in them.

httptools judges every head and every chunk. It reports no positions, so it is fed up to one
blank line at a time: a head can end only there, and so can a chunked body.

The splitter is in one of four states:

    head      between requests, or holding the start of a head (at most MAX_HEAD bytes)
    sized     `_left` bytes of a body remain
    chunked   `_chunks` is parsing a body
    opaque    the connection was upgraded, or a head was too long: nothing more is parsed

Every byte comes out once and in order. Bytes that are not HTTP come out at once, and the next
read is tried as a request again.
"""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from msgspec import Struct

CHARACTER_HEADER = b"x-tryll-character"
TAGS_HEADER = b"x-tryll-tags"
MAX_HEAD = 64 * 1024
MAX_BODY = 32 * 1024 * 1024
"""A longer body is forwarded, and recorded as its size."""

_NAME = re.compile(rb"/(as(?=/[^/?])|to)/([^/?]*)")
_METHOD = re.compile(rb"[\w!#$%&'*+.^`|~-]+(?= |\Z)")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_BLANK_LINE_OR_ITS_END = re.compile(rb"\n(?:(?<=\n\n)|(?<=\n\r\n)|(?<=\A\n)|(?<=\A\r\n))")
"""A read may begin in the middle of a blank line."""
_NO_CONTROLS = bytes(b if b in b"\t\r\n" or 31 < b != 127 else ord("_") for b in range(256))
_ASCII = bytes(range(128)) + b"_" * 128
CHUNKED_HEAD = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


class NamedTarget(NamedTuple):
    """A request's target, apart from the names at its start."""

    character: str
    route: str | None
    prefix: bytes
    """The names as they were written."""
    target: bytes


def split_names(target: bytes, *, routes: bool = True) -> NamedTarget:
    """Takes off a leading `/as/NAME` and, with `routes`, `/to/NAME`. Either may come first."""
    names: dict[bytes, str] = {}
    end = 0
    while name := _NAME.match(target, end):
        if name[1] in names or (name[1] == b"to" and not routes):
            break
        names[name[1]], end = character_name(name[2]), name.end()
    rest = b"/" + target[end:].removeprefix(b"/") if end else target
    return NamedTarget(names.get(b"as", ""), names.get(b"to"), target[:end], rest)


def split_character(target: bytes) -> tuple[str, bytes]:
    """The name in a leading `/as/NAME`, or "", and the target without it or `/to/NAME`."""
    names = split_names(target)
    return names.character, names.target


def character_name(value: bytes) -> str:
    return unquote_to_bytes(value).decode(errors="replace").strip()


def looks_like_http(data: bytes) -> bool:
    return data.startswith((b"GET ", b"POST", b"PUT ", b"HEAD", b"OPTI", b"DELE", b"PATC"))


class Head(Struct, frozen=True):
    """A request line and its headers."""

    raw: bytes
    method: bytes
    target: bytes
    headers: list[tuple[bytes, bytes]]
    """One for each line, with its name in lower case."""

    def values(self, name: bytes) -> list[bytes]:
        return [value for key, value in self.headers if key == name]

    def edited(self, target: bytes, changes: dict[bytes, bytes | None]) -> bytes:
        """With these headers set, or removed by None. All other bytes stay as they are."""
        request_line, *lines, blank = self.raw.splitlines(keepends=True)
        method, _, rest = request_line.partition(b" ")
        parts = [method, b" ", rest.replace(self.target, target, 1)]
        additions = {name: value for name, value in changes.items() if value is not None}
        for (name, _), line in zip(self.headers, lines, strict=True):
            if name not in changes:
                parts.append(line)
            elif name in additions:
                parts.append(b"%s: %s\r\n" % (line[: len(name)], additions.pop(name)))
        parts += (b"%s: %s\r\n" % (name.title(), value) for name, value in additions.items())
        return b"".join([*parts, blank])


class _Parsed:
    """What httptools reports of one request."""

    def __init__(self) -> None:
        self.target = b""
        self.headers: list[tuple[bytes, bytes]] = []
        self.complete = False

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.strip()))

    def on_message_complete(self) -> None:
        self.complete = True


class RequestSplitter:
    def __init__(self) -> None:
        self._held = b""
        self._left = 0
        self._chunks: tuple[HttpRequestParser, _Parsed] | None = None
        self._may_upgrade = False
        self._opaque = False

    @property
    def in_body(self) -> bool:
        return bool(self._left or self._chunks)

    @property
    def unfinished(self) -> bytes:
        """The start of a head whose end has not come."""
        return self._held

    def feed(self, chunk: bytes) -> list[Head | bytes]:
        """The heads that `chunk` completes, and all other bytes as they are."""
        items: list[Head | bytes] = []
        data, self._held = self._held + chunk, b""
        at = 0
        while at < len(data):
            item: Head | bytes | None
            if self._opaque:
                item = data[at:]
            elif self._left:
                item = data[at : at + self._left]
                self._left -= len(item)
            elif self._chunks:
                item = data[at : self._end_of_chunks(data, at)]
            else:
                item = self._head(data, at)
            if item is None:
                self._held = data[at:]
                break
            items.append(item)
            at += len(item.raw if isinstance(item, Head) else item)
        return items

    def _head(self, data: bytes, start: int) -> Head | bytes | None:
        """The head at `start`, or bytes that begin none, or None if more must come."""
        if data[start] in b"\r\n" and not self._may_upgrade:  # some clients end a body with them
            return data[start : len(data) - len(data[start:].lstrip(b"\r\n"))]
        blank = _BLANK_LINE.search(data, start)
        raw = data[start : blank.end() if blank else None]
        head = _parse_head(raw, whole=blank is not None) if len(raw) <= MAX_HEAD else None
        if head is None:
            self._opaque = self._may_upgrade or len(raw) > MAX_HEAD
            return data[start:]
        if not blank:
            return None
        self._may_upgrade = bool(head.values(b"upgrade"))
        if head.values(b"transfer-encoding"):
            parsed = _Parsed()
            self._chunks = HttpRequestParser(parsed), parsed
            self._chunks[0].feed_data(CHUNKED_HEAD)
        else:
            self._left = int(next(iter(head.values(b"content-length")), 0))
        return head

    def _end_of_chunks(self, data: bytes, start: int) -> int:
        assert self._chunks
        parser, parsed = self._chunks
        rest, done = data[start:], 0
        try:
            while done < len(rest) and not parsed.complete:
                blank = _BLANK_LINE_OR_ITS_END.search(rest, done)
                end = blank.end() if blank else len(rest)
                parser.feed_data(rest[done:end])
                done = end
        except HttpParserError:
            self._chunks = None
            return len(data)
        parsed.headers.clear()  # trailers, which could otherwise pile up
        if parsed.complete:
            self._chunks = None
        return start + done


def _parse_head(raw: bytes, *, whole: bool) -> Head | None:
    """None if `raw` is not a head, or the start of one.

    httptools is stricter than model servers are, so it judges a copy with a method that it knows,
    an ASCII target, CRLF line ends and no control characters.
    """
    method = _METHOD.match(raw)
    if method is None:
        return None
    lines = raw[method.end() :].translate(_NO_CONTROLS).replace(b"\r\n", b"\n").split(b"\n")
    known = method[0] if method[0] == b"CONNECT" else b"POST"
    lines[0] = known + lines[0].translate(_ASCII)
    parsed = _Parsed()
    try:
        with suppress(HttpParserUpgrade):
            HttpRequestParser(parsed).feed_data(b"\r\n".join(lines))
    except HttpParserError:
        return None
    if whole and len(parsed.headers) != len(lines) - 3:
        return None
    target = raw[method.end() :].lstrip(b" ")[: len(parsed.target)]
    return Head(raw, method[0], target, parsed.headers)
