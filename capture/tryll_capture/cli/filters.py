"""The filter options, declared once for every command that reads turns."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from tryll_capture.cli.options import typed
from tryll_protocol.analysis.filters import FAILED, Filter, Matcher
from tryll_protocol.analysis.findings import TITLES
from tryll_protocol.reading.model import KINDS
from tryll_protocol.turns.turn import STATUSES


def _option(kind: Any, name: str, metavar: str | None, help: str, **more: Any) -> inspect.Parameter:
    option = Option(f"--{name}", metavar=metavar, help=help, rich_help_panel="Filters", **more)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


_OPTIONS = [
    _option(str, "character", "NAME", "One character, in every session."),
    _option(list[str], "tag", "K=V", "Turns with this tag. Several mean all."),
    _option(list[str], "where", "EXPR", 'Such as "ttft_ms>500" or "var.mood=angry".'),
    _option(str, "search", "WORDS", "All of them, in input, answer, tool calls or errors."),
    _option(bool, "prompts", None, "Search prompts, lore and variables too."),
    _option(str, "status", "WORD", f"{', '.join(STATUSES)}, or {FAILED}."),
    _option(str, "tool", "NAME", "Turns that called it."),
    _option(str, "node", "NAME", "Turns that ran it."),
    _option(str, "finding", "KIND", f"{', '.join(TITLES)}, or any."),
    _option(str, "kind", "KIND", f"{', '.join(KINDS)}; side for all but dialogue; or any."),
    _option(str, "since", "TIME", "Such as 10m, tuesday or 2026-01-02T15:04."),
    _option(str, "until", "TIME", "The same. A day counts whole."),
    _option(str, "agent", "AGENT", "EPOCH:ID; or a bare id or a label, for the newest."),
    _option(int, "epoch", "N", "One connection.", min=1),
    _option(str, "turn", "ID", "One turn."),
    _option(int, "last", "N", "The newest N turns that pass the rest.", min=1),
]


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the filter options, and passes them to it as its parameter `filter`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        given = {option.name: arguments.pop(option.name, None) for option in _OPTIONS}
        filter = Filter(**{name: _plain(value) for name, value in given.items() if value})
        Matcher(filter)  # a mistake is told before any slow work
        command(filter=filter, **arguments)

    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.name != "filter"]
    with_options.__signature__ = signature.replace(parameters=own + _OPTIONS)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in own + _OPTIONS}
    return with_options


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(typed, value))
    return typed(value) if isinstance(value, str) else value
