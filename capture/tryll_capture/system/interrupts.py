"""Ctrl+C at any moment of a command: it unwinds, says nothing, and exits with 130.

SIGTERM, a closed terminal and Ctrl+Break do the same, so that they too leave no draft behind.
Python raises KeyboardInterrupt between any two instructions, and it does not always arrive as
itself: an import or a class definition wraps it in another error, and a finaliser swallows it.

This module is imported before anything protects the process, so it imports little.
"""

import _thread
import os
import signal
import sys
import time
from collections.abc import Callable

INTERRUPTED = 130

_AFTER_THE_FINALISER_S = 0.01


def stop_signals() -> list[int]:
    """Those that ask a process to end. One that is ignored stays so, as `nohup` asks."""
    names = ("SIGTERM", "SIGHUP", "SIGBREAK")
    others = [getattr(signal, name) for name in names if hasattr(signal, name)]
    return [signal.SIGINT, *(n for n in others if signal.getsignal(n) != signal.SIG_IGN)]


def run_interruptibly(command: Callable[[], None]) -> None:
    try:
        sys.unraisablehook = _raise_again_if_swallowed
        for number in stop_signals()[1:]:
            signal.signal(number, _as_ctrl_c)
        command()
    except BaseException as error:
        if not _was_interrupted(error):
            raise
        # An orderly exit would report each task that was cut short, and wait to flush a pipe
        # whose stalled reader may be the reason for the Ctrl+C.
        os._exit(INTERRUPTED)


def _as_ctrl_c(number: int, frame: object) -> None:
    """Through SIGINT's own handler, which an event loop replaces with a cancellation."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler):
        raise KeyboardInterrupt
    handler(signal.SIGINT, None)


def _was_interrupted(error: BaseException | None) -> bool:
    if error is None:
        return False
    if isinstance(error, SystemExit):  # the command has dealt with it
        return error.code == INTERRUPTED
    if isinstance(error, BaseExceptionGroup) and error.subgroup(KeyboardInterrupt):
        return True
    return isinstance(error, KeyboardInterrupt) or _was_interrupted(error.__context__)


def _raise_again_if_swallowed(swallowed: "sys.UnraisableHookArgs") -> None:
    def raise_again() -> None:
        time.sleep(_AFTER_THE_FINALISER_S)
        _thread.interrupt_main()

    if not isinstance(swallowed.exc_value, KeyboardInterrupt):
        sys.__unraisablehook__(swallowed)
    elif not sys.is_finalizing():
        _thread.start_new_thread(raise_again, ())
