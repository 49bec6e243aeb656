"""Ctrl+C and its kin, the same on Windows, where the event loop takes no signal handlers."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tryll_capture.system.interrupts import stop_signals


@contextmanager
def on_interrupt(callback: Callable[[], None]) -> Iterator[None]:
    """`callback` runs in the event loop, once for each signal."""
    loop = asyncio.get_running_loop()

    def handle(_number: int, _frame: object) -> None:
        loop.call_soon_threadsafe(callback)

    previous = {number: signal.signal(number, handle) for number in stop_signals()}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
