"""Which HTTP requests may pass, to which server, and the little that changes in them."""

from base64 import b64encode
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from tryll_capture.system.address import Endpoint, admits, is_our_host
from tryll_protocol.errors import TryllError
from tryll_protocol.http.requests import CHARACTER_HEADER, TAGS_HEADER, Head, split_names

_URL_CHARACTERS = "%/?&=:@+,;$!*'()"


class Rejection(NamedTuple):
    """The relay's own answer to a request that goes to no server."""

    status: HTTPStatus
    kind: str
    message: str


class AllowedRequest(NamedTuple):
    """A request that may pass."""

    server: Endpoint
    head: bytes
    """As the server is to get it."""
    relocate: Callable[[bytes], bytes]
    """From the `Location` of the server's redirect to the one that the game should follow."""


class RequestPolicy:
    def __init__(
        self,
        listen: Endpoint,
        upstream: Endpoint | None,
        routes: Mapping[str, Endpoint],
        allowed_origins: Collection[str],
        warn: Callable[[str], None],
    ) -> None:
        """`upstream` takes the requests that name none of the `routes`."""
        self.upstream = upstream
        self.routes = routes
        self._listen = listen
        self._allowed = allowed_origins
        self._warn = warn
        self._last_host = b""
        """The latest one that was ours. A game sends the same again and again."""
        self._addressers: dict[str | None, _Addresser] = {
            name.casefold(): _Addresser(server) for name, server in routes.items()
        }
        if upstream:
            self._addressers[None] = _Addresser(upstream)

    def judge(self, head: Head) -> AllowedRequest | Rejection:
        """The server cannot judge a Host that we replace, so that is done here."""
        hosts = head.values(b"host")
        origins = [origin.decode("latin-1") for origin in head.values(b"origin")]
        path = self._path_of(head)
        if not all(map(self._is_ours, hosts)):
            return self._forbid(
                "its Host is not this machine; use 127.0.0.1, or give --allow-origin"
            )
        if origins and not admits(origins, self._allowed, self._listen):
            return self._forbid("it came from a web page; to admit the page, give --allow-origin")
        if path is None:
            return self._forbid(
                "it is for another server, and this is no proxy; make it the game's base URL"
            )
        names = split_names(path)
        addresser = self._addressers.get(names.route and names.route.casefold())
        if addresser is None:
            return self.no_route(names.route)
        own_origin = b"http://" + hosts[0] if hosts else b""
        relocate = partial(addresser.relocated, own_origin, names.prefix)
        return AllowedRequest(addresser.server, addresser.addressed(head, names.target), relocate)

    def no_route(self, name: str | None) -> Rejection:
        """The name is told to the game alone, since paths are never logged."""
        known = ", ".join(f"/to/{each}" for each in self.routes)
        cure = f"the routes are {known}" if known else "there is none; give --route NAME=URL"
        self._warn(f"an HTTP request was refused: its path names no known route; {cure}")
        problem = "no --upstream, so a path must name a route"
        if name is not None:
            problem = f"no route named {name!r}"
        message = f"tryll-capture has {problem}; {cure}"
        return Rejection(HTTPStatus.NOT_FOUND, "unknown_route", message)

    def _forbid(self, problem: str) -> Rejection:
        self._warn(f"an HTTP request was refused: {problem}")
        message = f"tryll-capture refused this request: {problem}"
        return Rejection(HTTPStatus.FORBIDDEN, "forbidden", message)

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


class _Addresser:
    """Turns our addresses into one server's, and back."""

    def __init__(self, server: Endpoint) -> None:
        self.server = server
        self._origin = f"{server.scheme}://{server.host_header}"
        self._prefix = quote(server.path.rstrip("/"), _URL_CHARACTERS)
        self._query = quote(server.query, _URL_CHARACTERS)
        self._changes: dict[bytes, bytes | None] = {
            b"host": server.host_header.encode(),
            CHARACTER_HEADER: None,
            TAGS_HEADER: None,
        }

    def addressed(self, head: Head, target: bytes) -> bytes:
        if target != b"*":
            target = self._prefix.encode() + target
            if self._query:
                target += (b"&" if b"?" in target else b"?") + self._query.encode()
        changes = self._changes
        if self.server.credentials and not head.values(b"authorization"):
            login = b64encode(":".join(self.server.credentials).encode())
            changes = changes | {b"authorization": b"Basic " + login}
        return head.edited(target, changes)

    def relocated(self, own_origin: bytes, names: bytes, location: bytes) -> bytes:
        """A place on this server is reached through us again, under the request's own `names`."""
        with suppress(ValueError, TryllError):  # it is no URL that we understand
            given = urlsplit(location.decode("ascii"))
            if not given.path.startswith("/"):  # the game resolves it against its own path
                return location
            absolute = urljoin(self._origin, given.geturl())
            found = Endpoint.parse(absolute)
            is_here = (found.scheme, found.authority) == (self.server.scheme, self.server.authority)
            if not (is_here and given.path.startswith(f"{self._prefix}/")):
                return absolute.encode()
            added = self._query.split("&")
            query = "&".join(pair for pair in given.query.split("&") if pair not in added)
            path = given.path.removeprefix(self._prefix)
            rest = given._replace(scheme="", netloc="", path=path, query=query).geturl()
            return (own_origin if given.netloc else b"") + names + rest.encode()
        return location
