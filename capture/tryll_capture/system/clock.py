"""A clock that never steps, and how far the wall clock has moved away from it."""

import time

_TOLERANCE_MS = 20


class Clock:
    def __init__(self, not_before: int = 0) -> None:
        """It starts at the wall's time, but never behind what an earlier run recorded."""
        self._base = max(_wall(), not_before + 1) - time.perf_counter_ns() // 1000
        self._skew_ms = 0

    def now(self) -> int:
        """Microseconds."""
        return self._base + time.perf_counter_ns() // 1000

    def skew_ms(self) -> int:
        """Add it to `now` for Unix time. It ignores jitter, so that it is nearly always 0."""
        skew_ms = (_wall() - self.now()) // 1000
        if abs(skew_ms - self._skew_ms) > _TOLERANCE_MS:
            self._skew_ms = skew_ms
        return self._skew_ms


def _wall() -> int:
    return time.time_ns() // 1000
