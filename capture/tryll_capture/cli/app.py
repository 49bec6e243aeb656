"""The entry point. It imports next to nothing until Ctrl+C can no longer print a traceback."""

import sys

from tryll_capture.system.interrupts import run_interruptibly


def main(arguments: list[str] | None = None) -> None:
    def command() -> None:
        from tryll_capture.cli.commands import dispatch

        dispatch(sys.argv[1:] if arguments is None else arguments)

    run_interruptibly(command)
