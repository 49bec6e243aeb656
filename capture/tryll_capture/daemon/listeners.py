"""The daemon's two ports. They are bound first, so that a taken one is told before all else."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from tryll_capture.relay.pauses import reserve_descriptors
from tryll_capture.settings import Settings, control_endpoint
from tryll_capture.system.address import Endpoint, leads_to, listen_socket
from tryll_protocol.errors import TryllError

_USUAL_CONTROL = Endpoint("http", "127.0.0.1", 9110)


class Listeners(NamedTuple):
    game: socket.socket | None
    """None unless we are a relay."""
    control: socket.socket

    @property
    def control_url(self) -> str:
        host, port, *_ = self.control.getsockname()
        return str(Endpoint("http", {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port))

    def check_target(self, target: Endpoint) -> None:
        if any(listener and leads_to(target, listener) for listener in self):
            raise TryllError(f"{target} is our own listener; give the server's address")


@contextmanager
def listening(settings: Settings) -> Iterator[Listeners]:
    with ExitStack() as stack:
        game = None
        if settings.relays:
            reserve_descriptors()
            game = stack.enter_context(listen_socket(Endpoint.parse(settings.listen)))
        listeners = Listeners(game, stack.enter_context(_control_listener(settings)))
        if settings.connect:
            listeners.check_target(Endpoint.parse(settings.connect))
        for server in settings.servers if settings.relays else ():
            listeners.check_target(server)
        yield listeners


def _control_listener(settings: Settings) -> socket.socket:
    if settings.control:
        return listen_socket(control_endpoint(settings.control))
    with suppress(TryllError):
        return listen_socket(_USUAL_CONTROL)
    return listen_socket(Endpoint("http", _USUAL_CONTROL.host, 0))
