"""Changing where a redirect leads, in a response that is otherwise passed on as it is read."""

import re
from collections.abc import Callable

_MAX_HEAD = 64 * 1024
_INTERIM_HEADS = re.compile(rb"(?:HTTP/1\.1 1(?!01).*?\n\r?\n)*", re.DOTALL)
_REDIRECT = re.compile(rb"HTTP/1\.[01] 3")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_LOCATION = re.compile(rb"^(location:[ \t]*)(\S+)", re.IGNORECASE | re.MULTILINE)


class RedirectEditor:
    """For the start of one response. It holds back only a redirect's head, until that is whole."""

    def __init__(self, relocate: Callable[[bytes], bytes]) -> None:
        self.is_done = False
        """The rest of the response need not come through here."""
        self._relocate = relocate
        self._seen = b""
        self._passed = 0

    @property
    def held(self) -> bytes:
        return self._seen[self._passed :]

    def feed(self, data: bytes) -> bytes:
        """What to pass on now."""
        seen = self._seen + data
        interim = _INTERIM_HEADS.match(seen)
        start = interim.end() if interim else 0
        is_redirect = _REDIRECT.match(seen, start) is not None
        blank = _BLANK_LINE.search(seen, start)
        self.is_done = blank is not None or len(seen) > _MAX_HEAD
        if is_redirect and blank:
            head = _LOCATION.sub(self._edited, seen[start : blank.end()])
            seen = seen[:start] + head + seen[blank.end() :]
        end = max(start, self._passed) if is_redirect and not self.is_done else len(seen)
        passing = seen[self._passed : end]
        self._seen, self._passed = seen, end
        return passing

    def _edited(self, header: re.Match[bytes]) -> bytes:
        return header[1] + self._relocate(header[2])
