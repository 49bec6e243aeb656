"""Carries a capture, from a file or from dumpcap, to the intake."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache

import anyio
from anyio.abc import TaskStatus

from tryll_capture.relay.intake import Intake
from tryll_capture.relay.taps.packets.decoder import CaptureDecoder
from tryll_capture.relay.taps.packets.dumpcap import sniffing
from tryll_capture.relay.taps.packets.inputs import Receive, reading
from tryll_capture.settings import Settings
from tryll_protocol.errors import FormatError, TryllError

SNIFF_LAG_S = 0.4
"""How long to wait for a packet: dumpcap passes them on up to a quarter of a second late."""

_SILENCE_S = 0.5


async def record_packets(
    settings: Settings,
    intake: Intake,
    wait_for_room: Callable[[], Awaitable[None]],
    warn: Callable[[str], None],
    task_status: TaskStatus[None],
) -> None:
    """Returns at the end of a file. Raises TryllError if it is no capture, or dumpcap stops."""
    name = "the standard input" if settings.pcap == "-" else settings.pcap
    decoder = CaptureDecoder(name, intake, warn, live=not settings.pcap)
    started = cache(task_status.started)  # it may be called only once
    try:
        if settings.pcap:
            await _read(settings.pcap, decoder, started, wait_for_room)
        else:
            await _sniff(settings, decoder, started)
    finally:
        decoder.stop("the capture was stopped")


async def _read(
    path: str,
    decoder: CaptureDecoder,
    started: Callable[[], None],
    wait_for_room: Callable[[], Awaitable[None]],
) -> None:
    try:
        async with reading(path) as receive:
            while (chunk := await _next(receive, decoder)) != b"":
                # A pipe may stay silent for long, and `status` and `stop` must work meanwhile.
                if decoder.began or chunk is None:
                    started()
                await wait_for_room()
        decoder.end()
    except FormatError as error:
        decoder.fail(error)
    decoder.account()
    started()


async def _sniff(settings: Settings, decoder: CaptureDecoder, started: Callable[[], None]) -> None:
    """Packets will not wait, so here the backlog drops and marks what it has no room for."""
    async with sniffing(settings.sniff, settings.sniff_filter) as receive:
        try:
            while True:
                await _next(receive, decoder)
                if decoder.began:
                    started()
        except FormatError as error:
            raise TryllError(f"dumpcap's output {error}") from None
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(SNIFF_LAG_S, shield=True), suppress(TryllError):
                while True:
                    decoder.feed(await receive())
            raise


async def _next(receive: Receive, decoder: CaptureDecoder) -> bytes | None:
    """Record the next bytes and give them, or None after a silence."""
    with anyio.move_on_after(_SILENCE_S):
        decoder.feed(chunk := await receive())
        return chunk
    decoder.wait(_SILENCE_S)
    return None
