"""Asking before a command changes or erases something."""

import sys
from typing import Annotated

import typer

from tryll_capture.cli.options import remark
from tryll_protocol.errors import TryllError
from tryll_protocol.text import one_line

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def confirm(question: str, done: str) -> None:
    """Ends the command unless the answer is yes. `done` finishes "Nothing was"."""
    print(f"{one_line(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
        raise TryllError(f"nothing was {done}, since nobody answered; give --yes")
    if answer.strip().lower() not in ("y", "yes"):
        remark(f"Nothing was {done}.")
        raise typer.Exit(1)
