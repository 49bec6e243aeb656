"""Ctrl+C and its kin, the same on Windows, where the event loop takes no signal handlers."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


@contextmanager
def on_interrupt(callback: Callable[[], None]) -> Iterator[None]:
    """`callback` runs in the event loop, once for each signal."""
    loop = asyncio.get_running_loop()
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    if signal.getsignal(hangup := getattr(signal, "SIGHUP", signal.SIGINT)) == signal.SIG_IGN:
        numbers = [n for n in numbers if n != hangup or n == signal.SIGINT]  # as `nohup` asks
    previous = {
        n: signal.signal(n, lambda *_: loop.call_soon_threadsafe(callback)) for n in numbers
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
