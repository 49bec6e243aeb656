"""Where to send and how: the URL, and OpenTelemetry's standard variables."""

import base64
import os
import re
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from tryll_capture.system.address import is_loopback
from tryll_capture.system.files import read_text
from tryll_protocol.errors import TryllError

_EXTRA = ("httpx", "google.protobuf", "opentelemetry.proto")
_EXAMPLE = "http://127.0.0.1:4318/v1/traces"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_OUR_HEADERS = ("content-type", "content-length", "content-encoding", "transfer-encoding")
_TIMEOUT_MS = 10_000


@dataclass(frozen=True)
class Target:
    name: str
    """Scheme, host and port: all that may be shown, since a path or a query can hold a key."""
    url: str = field(repr=False)
    headers: dict[str, bytes] = field(repr=False)
    tls: ssl.SSLContext | None
    is_local: bool
    timeout_s: float
    gzip: bool
    resource: dict[str, str]


def load_target(url: str) -> Target:
    """Raises TryllError, which never quotes a credential. It imports nothing of the extra."""
    _require_extra()
    parts = _split(url.strip())
    address = parts.netloc.rpartition("@")[2]
    return Target(
        name=f"{parts.scheme}://{address}",
        url=parts._replace(netloc=address, fragment="").geturl(),
        headers=_login(parts) | _headers(),
        tls=_tls() if parts.scheme == "https" else None,
        is_local=_is_local(parts.hostname or ""),
        timeout_s=_timeout_ms() / 1000,
        gzip=_wants_gzip(),
        resource=_resource(),
    )


def _require_extra() -> None:
    with suppress(ImportError):
        if all(map(find_spec, _EXTRA)):
            return
    raise TryllError(
        '--otlp needs the extra `otlp`; install it with `pip install "tryll-capture[otlp]"`,'
        ' or `pip install ".[otlp]"` in a checkout'
    )


def _split(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        # An @ further on means that a slash in a password has cut the address short.
        is_whole = url.isprintable() and " " not in url and "@" not in parts.path
        if parts.scheme in ("http", "https") and host and parts.port != 0 and is_whole:
            return parts
    raise TryllError(
        f"--otlp is not an http:// or https:// URL; give the whole endpoint, such as {_EXAMPLE},"
        " and percent-encode any password in it"
    )


def _is_local(host: str) -> bool:
    host = host.removesuffix(".").removeprefix("::ffff:")
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # such as 127.1
    return is_loopback(host) or host in ("0.0.0.0", "::") or host.endswith(".localhost")


def _variable(suffix: str) -> tuple[str, str]:
    """Its name and value. The one for traces wins over the general one."""
    for name in (f"OTEL_EXPORTER_OTLP_TRACES_{suffix}", f"OTEL_EXPORTER_OTLP_{suffix}"):
        if value := os.environ.get(name, "").strip():
            break
    return name, value


def _pairs(name: str, text: str) -> dict[str, bytes]:
    pairs = {}
    for number, entry in enumerate(filter(str.strip, text.split(",")), 1):
        key, equals, written = (part.strip() for part in entry.partition("="))
        value = unquote_to_bytes(written.encode(errors="replace")).strip()
        if not (equals and _HEADER_NAME.fullmatch(key)) or _CONTROL.search(value):
            raise TryllError(
                f"entry {number} of {name} is not NAME=VALUE on one line; separate entries with"
                " commas, leave out quotes, and write a comma in a value as %2C"
            )
        pairs[key] = value
    return pairs


def _headers() -> dict[str, bytes]:
    given = {key.lower(): value for key, value in _pairs(*_variable("HEADERS")).items()}
    return {key: value for key, value in given.items() if key not in _OUR_HEADERS}


def _login(parts: SplitResult) -> dict[str, bytes]:
    if not (parts.username or parts.password):
        return {}
    login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return {"authorization": b"Basic " + base64.b64encode(login)}


def _resource() -> dict[str, str]:
    name = "OTEL_RESOURCE_ATTRIBUTES"
    given = _pairs(name, os.environ.get(name, ""))
    if service := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        given["service.name"] = service.encode(errors="replace")
    return {key: value.decode(errors="replace") for key, value in given.items()}


def _timeout_ms() -> int:
    name, text = _variable("TIMEOUT")
    if not re.fullmatch(r"[0-9]{0,9}", text):
        raise TryllError(f"{name} is not a whole number of milliseconds; try {_TIMEOUT_MS}")
    return int(text or 0) or _TIMEOUT_MS


def _wants_gzip() -> bool:
    name, text = _variable("COMPRESSION")
    if text.lower() not in ("", "none", "gzip"):
        raise TryllError(f"{name} is {text!r}; set it to gzip or none")
    return text.lower() == "gzip"


def _tls() -> ssl.SSLContext:
    """With no certificate given it trusts what the system does, a studio's own CA included."""
    name, path = _variable("CERTIFICATE")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if path:
            pem = read_text(Path(path)).encode("ascii", "ignore").decode()
            context.load_verify_locations(cadata=pem)
        else:
            context.load_default_certs()
    except (OSError, ValueError, TryllError):
        raise TryllError(f"{name}: cannot read a certificate in {path}; give a PEM file") from None
    _present_certificate(context)
    return context


def _present_certificate(context: ssl.SSLContext) -> None:
    (name, path), (key_name, key) = _variable("CLIENT_CERTIFICATE"), _variable("CLIENT_KEY")
    try:
        if path or key:
            context.load_cert_chain(path, key or None, password=b"")  # or OpenSSL would prompt
    except OSError:
        raise TryllError(
            f"cannot load {name} with {key_name}; give a certificate and its unencrypted key,"
            " as PEM files in UTF-8"
        ) from None
