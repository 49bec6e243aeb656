"""Network addresses as users type them."""

import errno
import ipaddress
import os
import socket
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Self
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from tryll_protocol.errors import TryllError

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


class Endpoint(Struct, frozen=True):
    scheme: str
    host: str
    port: int
    path: str = ""
    query: str = ""
    credentials: tuple[str, str] | None = None

    @classmethod
    def parse(cls, url: str, schemes: tuple[str, ...] = ("tcp", *_DEFAULT_PORTS)) -> Self:
        """The error never repeats the URL, which may hold a password."""
        cure = f"write it as {' or '.join(f'{scheme}://HOST:PORT' for scheme in schemes)}"
        try:
            parts = urlsplit(url.strip())
            port = _DEFAULT_PORTS.get(parts.scheme) if parts.port is None else parts.port
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise TryllError(f"the URL has a bad host or port (0 to 65535); {cure}") from None
        if parts.scheme not in schemes:
            raise TryllError(f"the URL has no scheme that works here; {cure}")
        if not parts.hostname or port is None:
            raise TryllError(f"the URL needs a host and a port; {cure}")
        login = (unquote(parts.username or ""), unquote(parts.password or ""))
        path = "" if parts.path == "/" else parts.path
        credentials = login if any(login) else None
        return cls(parts.scheme, parts.hostname, port, path, parts.query, credentials)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_secure(self) -> bool:
        return self.scheme in ("https", "wss")

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def host_header(self) -> str:
        """As clients write it: in ASCII, and without the scheme's own port."""
        authority = replace(self, host=self.host.encode("idna").decode()).authority
        return authority.removesuffix(f":{_DEFAULT_PORTS.get(self.scheme)}")

    @property
    def hosts(self) -> tuple[str, ...]:
        """What to dial, in order. Windows takes two seconds to refuse, so IPv4 goes first."""
        return ("127.0.0.1", "::1") if self.host == "localhost" else (self.host,)

    def __str__(self) -> str:
        """Safe to log: without the login and the query."""
        return f"{self.scheme}://{self.authority}{self.path}"

    __repr__ = __str__


def listen_socket(endpoint: Endpoint) -> socket.socket:
    """A listening socket. `bound` tells which port it got."""
    try:
        family, *_, address = socket.getaddrinfo(
            endpoint.hosts[0], endpoint.port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    except OSError as error:
        raise _cannot_listen(endpoint, error) from None
    try:
        # On Windows SO_REUSEADDR would let two programs share a port without a word.
        if sys.platform == "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        else:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(512)
    except OSError as error:
        listener.close()
        raise _cannot_listen(endpoint, error) from None
    return listener


def bound(endpoint: Endpoint, listener: socket.socket) -> Endpoint:
    host, port, *_ = listener.getsockname()
    return replace(endpoint, host=host, port=port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def leads_to(endpoint: Endpoint, listener: socket.socket) -> bool:
    """Whether dialling `endpoint` would reach `listener`."""
    host, port, *_ = listener.getsockname()
    if endpoint.port != port:
        return False
    try:
        found = socket.getaddrinfo(endpoint.host, port, type=socket.SOCK_STREAM)
    except OSError:
        return False
    targets = {str(address[0]).removeprefix("::ffff:") for *_, address in found}
    if ipaddress.ip_address(host).is_unspecified:
        return any(_is_ours(target, listener.family) for target in targets)
    return host in targets or (is_loopback(host) and bool(targets & {"0.0.0.0", "::"}))


def admits(origins: Iterable[str], allowed: Collection[str], listen: Endpoint) -> bool:
    """Whether a client with these `Origin` headers may connect.

    Some game libraries name the address that they dial, and Unreal's does so without the port.
    """
    hosts = (listen.host, "localhost", "127.0.0.1", "::1")
    authorities = [replace(listen, host=host).authority for host in hosts]
    own = [*authorities, *(authority.rpartition(":")[0] for authority in authorities)]
    spellings = [f"{scheme}{name}" for scheme in ("", "http://", "ws://") for name in own]
    welcome = {origin.lower().rstrip("/") for origin in (*allowed, *spellings)}
    return "*" in welcome or all(origin.lower() in welcome for origin in origins)


def is_our_host(header: str, allowed: Collection[str], listen: Endpoint) -> bool:
    """Whether a `Host` header names this machine.

    A web page that points its own name at our address (DNS rebinding) sends that name.
    """
    host = _host_in(f"//{header}")
    with suppress(ValueError):
        return host == listen.host or not ipaddress.ip_address(host).is_global
    machine = socket.gethostname().lower()
    names = {"localhost", machine, f"{machine}.local", *map(_host_in, allowed)}
    return bool(host) and (host in names or host.endswith(".localhost"))


def explain(error: BaseException) -> str:
    """A socket error in a few words. asyncio's own texts name the call, not the cause."""
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    if isinstance(error, ConnectionError):
        return "connection reset"
    if type(error) is OSError and error.errno and sys.platform != "win32":
        return os.strerror(error.errno)
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _host_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_ours(host: str, family: socket.AddressFamily) -> bool:
    with socket.socket(family) as trial:
        try:
            trial.bind((host, 0))
        except OSError:
            return False
    return True


def _cannot_listen(endpoint: Endpoint, error: OSError) -> TryllError:
    if error.errno == errno.EADDRINUSE:
        problem = "the port is in use; stop the program that has it, or choose another port"
    elif isinstance(error, PermissionError):
        problem = "the port is in use or reserved; choose another port"
    else:
        problem = f"{explain(error)}; use an address of this machine, such as 127.0.0.1"
    return TryllError(f"cannot listen on {endpoint}: {problem}")
