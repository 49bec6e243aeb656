"""Progress on stderr, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_S = 1.0


@contextmanager
def showing_progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """One line that rewrites itself on a terminal, and a line now and then in a log.

    A report that all is done erases it, so that a result can be printed inside the block.
    """
    on_terminal = sys.stderr.isatty()
    began = time.monotonic()
    due, shown = began + _QUIET_S, ""

    def erase() -> None:
        nonlocal shown
        if shown and on_terminal:
            print(" " * len(shown), end="\r", file=sys.stderr, flush=True)
        shown = ""

    def report(done: int, total: int) -> None:
        nonlocal due, shown
        now = time.monotonic()
        if done >= total:
            erase()
        elif now >= due:
            due = now + (0.1 if on_terminal else 5.0)
            left = _time_left((now - began) * (total - done) / done) if done else ""
            line = f"{doing}: {done / total:.0%} ({done:,} of {total:,}){left}"
            shown = line.ljust(len(shown)) if on_terminal else line
            print(shown, end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield report
    finally:
        erase()


def _time_left(seconds: float) -> str:
    if seconds < 5:
        return ""
    if seconds < 90:
        return f", about {5 * round(seconds / 5)} s left"
    return f", about {round(seconds / 60):,} min left"
