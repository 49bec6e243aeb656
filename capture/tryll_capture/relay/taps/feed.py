"""The feed: we dial a game's WebSocket server, which tells us of both directions."""

import random
import socket
import time
from contextlib import suppress

import anyio
from msgspec.structs import replace
from websockets.frames import CloseCode

from tryll_capture.journal.write.records import Opened, Traffic
from tryll_capture.relay.intake import Connection, Intake
from tryll_capture.relay.taps.dial import unreachable
from tryll_capture.relay.taps.handshake import dial_websocket
from tryll_capture.relay.taps.message_end import MessageEnd
from tryll_capture.system.address import Endpoint
from tryll_protocol.errors import DecodeError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.codec import Decoder, read_hello

_KEEPALIVE_S = 5
_FIRST_DELAY_S = 0.1
_LONGEST_DELAY_S = 5.0


async def follow_feed(feed: Endpoint, intake: Intake) -> None:
    """Follow the feed until the task is cancelled."""
    delay, has_connected = _FIRST_DELAY_S, False
    while True:
        try:
            end, _, _ = await dial_websocket(feed)
        except OSError as error:
            intake.failed(feed, unreachable("the feed", feed, error, "still trying"))
        else:
            if has_connected:
                intake.gap("epoch_change")
            intake.reached(feed)
            has_connected, began = True, time.monotonic()
            connection = _FeedConnection(intake, Opened(0, intake.time()))
            connection.open()
            _keep_alive(end)
            end.join(None, None, connection, intake.guard)
            try:
                end.start()
                await end.gone.wait()
            finally:
                intake.guard.catch_up()
                connection.closed("the capture was stopped")
                end.close(CloseCode.GOING_AWAY, "the recorder is stopping")
                end.shut()
            # A server that accepts and at once hangs up is still failing.
            if connection.in_session or time.monotonic() - began > _LONGEST_DELAY_S:
                delay = _FIRST_DELAY_S
        await anyio.sleep(delay * random.uniform(0.8, 1.0))
        delay = min(2 * delay, _LONGEST_DELAY_S)


def _keep_alive(end: MessageEnd) -> None:
    """Notice a machine that has left the network. Its kernel answers for a game at a breakpoint."""
    with suppress(OSError, AttributeError):
        raw = end.transport.get_extra_info("socket")
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_S)
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _KEEPALIVE_S)


class _FeedConnection(Connection):
    """One socket can carry session after session, and each is an epoch of its own."""

    in_session = False
    _decoder = Decoder(CORE)

    def take(self, traffic: Traffic) -> None:
        for body in traffic.bodies:
            # The end of a message in parts is no hello, and tells nothing by itself.
            if not traffic.begun:
                self._follow_session(body, traffic.text)
            super().take(replace(traffic, epoch=self.epoch, bodies=[body]))
            traffic.begun = 0

    def _follow_session(self, body: bytes, text: bool) -> None:
        is_hello = read_hello(body, text) is not None
        if is_hello and self.in_session:
            self.closed("a new session began")
            self.epoch = 0
        self.in_session = self.in_session or is_hello or self._has_agent(body, text)

    def _has_agent(self, body: bytes, text: bool) -> bool:
        """We may have dialled in the middle of a session, whose hello we never saw."""
        with suppress(DecodeError):
            return bool(self._decoder.decode(body, text).id("agent_id"))
        return False
