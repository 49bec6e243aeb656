"""What a process changes about itself, alike on every system."""

import gc
import os
import sys
from contextlib import suppress

STDIN, STDOUT, STDERR = 0, 1, 2

_MACOS_OPEN_MAX = 10_240
"""It may refuse more, whatever the hard limit says."""


def take_over(standard: int) -> int:
    """A private copy of a standard stream, which then leads nowhere.

    So no library's stray print gets into it. And on Windows, a waiting read of the standard input
    itself would block the loading of DLLs.
    """
    private, nothing = os.dup(standard), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, standard)
    os.close(nothing)
    return private


def raise_descriptor_limit(wanted: int) -> None:
    """As far as the hard limit allows. The soft one is 256 on macOS, and Windows has none."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        for limit in (min(most, _MACOS_OPEN_MAX), most):
            if 0 <= soft < limit:
                with suppress(ValueError, OSError):
                    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))


def lower_priority() -> None:
    """For work that may take a core for a while, which the game needs more."""
    if sys.platform == "win32":
        from tryll_capture.system import windows

        windows.lower_priority()
    else:
        os.nice(10)


def collect_less_often() -> None:
    """Reading turns makes many short-lived objects, and looking for cycles among them would take a
    quarter of the time. Not for the relay, where one long collection would hold up the game."""
    gc.set_threshold(20_000)
