"""An event loop whose clock jumps to the next timer, so that minutes of play take milliseconds.

It does no I/O. Tasks on it must talk through memory.
"""

import asyncio
import selectors
from typing import Any


class _SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("every task waits, and none for a time")
        self.now += timeout
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._clock = _SkippingSelector()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.now
