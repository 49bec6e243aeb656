"""What a process changes about itself, alike on every system."""

import os
import sys

STDIN, STDOUT, STDERR = 0, 1, 2


def take_over(standard: int) -> int:
    """A private copy of a standard stream, which then leads nowhere.

    So no library's stray print gets into it. And on Windows, a waiting read of the standard input
    itself would block the loading of DLLs.
    """
    private, nothing = os.dup(standard), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, standard)
    os.close(nothing)
    return private


def lower_priority() -> None:
    """For work that may take a core for a while, which the game needs more."""
    if sys.platform == "win32":
        from tryll_capture.system import windows

        windows.lower_priority()
    else:
        os.nice(10)
