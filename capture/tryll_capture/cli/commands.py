"""The table of commands. Only the module of the one that is asked for is imported."""

import importlib
import io
import os
import sys
from typing import Annotated

import typer

from tryll_capture.version import VERSION
from tryll_protocol.errors import TryllError
from tryll_protocol.text import one_line

_COMMANDS = {
    "Record": {
        "demo": "demo",
        "setup": "setup",
        "run": "run",
        "status": "control",
        "doctor": "setup",
    },
    "Control": dict.fromkeys(
        ("pause", "resume", "mark", "label", "tag", "clear", "discard", "stop"), "control"
    ),
    "Read": {
        "view": "view",
        **dict.fromkeys(("turns", "show", "tail", "stats"), "reading"),
        "why": "why",
        "report": "report",
        "recover": "recover",
    },
    "Share": {"export": "export", "check": "check", "schema": "setup"},
    "Test": {
        "verify": "verify",
        "score": "verify",
        "rerun": "rerun",
        "compare": "compare",
        "replay": "replay",
    },
}
"""By the panel of `--help`: each command, and the module that has a function of its name."""
_COULD_NOT_RUN = 2


def dispatch(arguments: list[str]) -> None:
    _make_streams_safe()
    try:
        _application(arguments[0] if arguments else "")(arguments, prog_name="tryll-capture")
    except TryllError as error:
        print(f"error: {one_line(str(error))}", file=sys.stderr)
        sys.exit(_COULD_NOT_RUN)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"error: {one_line(f'{place}{error.strerror or error}')}", file=sys.stderr)
        os._exit(_COULD_NOT_RUN)  # stdout may be what failed, and flushing it would fail again


def _application(wanted: str) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    known = any(wanted in group for group in _COMMANDS.values())
    for panel, group in _COMMANDS.items():
        for name, module in group.items():
            if name == wanted or not known:
                function = getattr(importlib.import_module(f"tryll_capture.cli.{module}"), name)
                # A negative score, or a text that starts with a minus, is no option.
                parsing = {"ignore_unknown_options": name in ("score", "mark", "label")}
                app.command(name, rich_help_panel=panel, context_settings=parsing)(function)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tryll-capture {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """A flight recorder for LLM-driven game characters. Start with `tryll-capture demo`."""


def _make_streams_safe() -> None:
    """An emoji must not be an error on a cp1252 console."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
