"""Which HTTP requests may pass, and the little that changes in them."""

from base64 import b64encode
from collections.abc import Callable, Collection
from urllib.parse import quote

from tryll_capture.system.address import Endpoint, admits, is_our_host
from tryll_protocol.http.requests import CHARACTER_HEADER, TAGS_HEADER, Head, split_character

_URL_CHARACTERS = "%/?&=:@+,;$!*'()"


class RequestPolicy:
    def __init__(
        self,
        listen: Endpoint,
        upstream: Endpoint,
        allowed_origins: Collection[str],
        warn: Callable[[str], None],
    ) -> None:
        self.upstream = upstream
        self._listen = listen
        self._allowed = allowed_origins
        self._warn = warn
        self._last_host = b""
        """The latest one that was ours. A game sends the same again and again."""
        self._prefix = quote(upstream.path.rstrip("/"), _URL_CHARACTERS).encode()
        self._query = quote(upstream.query, _URL_CHARACTERS).encode()
        self._changes: dict[bytes, bytes | None] = {
            b"host": upstream.host_header.encode(),
            CHARACTER_HEADER: None,
            TAGS_HEADER: None,
        }

    def refusal(self, head: Head) -> str:
        """Why the request may not pass, or "". The server cannot judge a Host that we replace."""
        origins = [origin.decode("latin-1") for origin in head.values(b"origin")]
        if not all(map(self._is_ours, head.values(b"host"))):
            problem = "its Host is not this machine; use 127.0.0.1, or give --allow-origin"
        elif origins and not admits(origins, self._allowed, self._listen):
            problem = "it came from a web page; to admit the page, give --allow-origin"
        elif self._path_of(head) is None:
            problem = "it is for another server, and this is no proxy; make it the game's base URL"
        else:
            return ""
        self._warn(f"an HTTP request was refused: {problem}")
        return f"tryll-capture refused this request: {problem}"

    def addressed(self, head: Head) -> bytes:
        """The head as the server is to get it."""
        _, target = split_character(self._path_of(head) or b"/")
        if target != b"*":
            separator = b"&" if b"?" in target else b"?"
            target = self._prefix + target + (separator + self._query if self._query else b"")
        changes = self._changes
        if self.upstream.credentials and not head.values(b"authorization"):
            login = b64encode(":".join(self.upstream.credentials).encode())
            changes = changes | {b"authorization": b"Basic " + login}
        return head.edited(target, changes)

    def _path_of(self, head: Head) -> bytes | None:
        """None for what only a proxy is asked."""
        if head.target.startswith((b"/", b"*")):
            return head.target
        own = f":{self._listen.port}".encode()
        scheme, _, rest = head.target.partition(b"://")
        authority, _, path = rest.partition(b"/")
        is_ours = scheme.lower() == b"http" and authority.endswith(own) and self._is_ours(authority)
        return b"/" + path if is_ours else None

    def _is_ours(self, host: bytes) -> bool:
        if host != self._last_host:
            if not is_our_host(host.decode("latin-1"), self._allowed, self._listen):
                return False
            self._last_host = host
        return True
