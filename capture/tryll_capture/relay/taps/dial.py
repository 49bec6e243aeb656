"""Connecting to the one server that the user named."""

import asyncio
import ssl
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from tryll_capture.system.address import Endpoint, explain

DIAL_S = 10.0

P = TypeVar("P", bound=asyncio.BaseProtocol)


async def dial(endpoint: Endpoint, make: Callable[[], P]) -> P:
    """Straight to the endpoint: no proxy setting is ever consulted. Raises OSError."""
    loop = asyncio.get_running_loop()
    secure = await loop.run_in_executor(None, _tls) if endpoint.is_secure else None
    name = endpoint.host if secure else None
    errors = []
    for host in endpoint.hosts:
        try:
            async with asyncio.timeout(DIAL_S):
                _, protocol = await loop.create_connection(
                    make, host, endpoint.port, ssl=secure, server_hostname=name
                )
        except OSError as error:
            errors.append(error)
        else:
            return protocol
    raise errors[0]


def unreachable(what: str, endpoint: Endpoint, error: OSError, cure: str) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause, cure = error.verify_message, "name its authority's certificate in SSL_CERT_FILE"
    else:
        cause = explain(error)
    return f"cannot reach {what} at {endpoint}: {cause}; {cure}"


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
