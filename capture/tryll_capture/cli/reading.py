"""`turns`, `show`, `tail` and `stats`."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from msgspec.structs import asdict, replace
from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.options import print_json, reading, remark, selection_of
from tryll_capture.journal.source import Source
from tryll_capture.reading.turns import iter_with_findings, load_turn, load_with_findings
from tryll_capture.settings import load_settings
from tryll_capture.terminal import listing
from tryll_capture.terminal.following import follow
from tryll_capture.terminal.output import remark_on_eviction, show_json_array, show_lines
from tryll_capture.terminal.story import prompt_changes, story
from tryll_capture.terminal.tables import stats_lines
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.diff import diff_turns
from tryll_protocol.analysis.findings import TITLES, Finding
from tryll_protocol.analysis.search import Query
from tryll_protocol.analysis.stats import summarise
from tryll_protocol.errors import TryllError
from tryll_protocol.formats.readback import readback
from tryll_protocol.text import plural
from tryll_protocol.turns.turn import STATUSES, Turn

_NO_DIAGNOSTICS = "no prompts, hits or cache figures; `run --diagnostics` turns them on"
_NO_TURNS = "No turns match."


def _filter(metavar: str, help: str) -> object:
    return Option(metavar=metavar, help=help, callback=options.typed, rich_help_panel="Filters")


def turns(
    file: options.SourceFile = None,
    search: Annotated[str, _filter("TEXT", "In input, answer, tool calls or errors.")] = "",
    prompts: Annotated[bool, Option("--prompts", help="Search prompts and lore too.")] = False,
    status: Annotated[str, _filter("WORD", f"{', '.join(STATUSES)}.")] = "",
    tool: Annotated[str, _filter("NAME", "Turns that called it.")] = "",
    node: Annotated[str, _filter("NAME", "Turns that ran it.")] = "",
    finding: Annotated[str, _filter("KIND", f"{', '.join(TITLES)}, or any.")] = "",
    agent: options.Agent = "",
    epoch: options.Epoch = None,
    last: options.Last = None,
    since: options.Since = "",
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """List turns, oldest first."""
    query = Query(search, prompts, status, tool, node, finding)
    selection = selection_of(agent, "", epoch, last, since)
    if query != Query():  # --last then counts the matches
        selection = replace(selection, last=0)
    with reading(file, load_settings(config, journal=journal)) as source:
        every = iter_with_findings(source, selection)
        matches: Iterable[tuple[Turn, list[Finding]]] = (m for m in every if query.matches(*m))
        if last and not selection.last:
            matches = deque(matches, min(last, source.count_turns()))
        if as_json:
            show_json_array(listing.summary(*match) for match in matches)
        elif not show_lines(text for match in matches for text in listing.listed(*match, search)):
            remark(_NO_TURNS)
        remark_on_eviction(source)


def show(
    turn: options.Text,
    file: options.SourceFile = None,
    diff: Annotated[
        str,
        Option(
            metavar="TURN", help="Show how the prompt changed since it.", callback=options.typed
        ),
    ] = "",
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Show what one turn was told, what it did, and what went wrong."""
    with reading(file, load_settings(config, journal=journal)) as source:
        if diff:
            _show_diff(source, diff, turn, as_json)
        else:
            _show_turn(*load_with_findings(source, turn), as_json)


def tail(
    file: options.SourceFile = None,
    agent: options.Agent = "",
    last: Annotated[int, Option(metavar="N", min=1, help="Begin with so many turns.")] = 10,
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Show each turn as it ends, until Ctrl+C."""
    settings = load_settings(config, journal=journal)
    with suppress(KeyboardInterrupt), reading(file, settings) as source:
        if file and agent:
            source.agent(agent)
        elif not file and not source.live:
            remark("No daemon is running. Turns will appear when one records.")
        for news in follow(source, agent, last):
            if as_json:
                print_json(news if isinstance(news, Event) else listing.summary(*news), indent=None)
            elif isinstance(news, Event):
                show_lines([listing.marker(news)])
            else:
                show_lines(listing.listed(*news, whole=True))


def stats(
    file: options.SourceFile = None,
    agent: options.Agent = "",
    epoch: options.Epoch = None,
    last: options.Last = None,
    since: options.Since = "",
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Show latency, speed, cache reuse and trouble, by agent and by model."""
    with reading(file, load_settings(config, journal=journal)) as source:
        found = summarise(iter_with_findings(source, selection_of(agent, "", epoch, last, since)))
        if as_json:
            print_json(found)
        elif found.turns:
            show_lines(stats_lines(found))
        else:
            remark(_NO_TURNS)
        if blind := found.without_diagnostics:
            remark(f"{plural(blind, 'turn')} had no diagnostics, so {_NO_DIAGNOSTICS}.")
        if gaps := sum(1 for _ in source.gaps()):
            remark(f"The recording has {plural(gaps, 'capture gap')}, so turns may be missing.")
        remark_on_eviction(source)


def _show_turn(turn: Turn, found: list[Finding], as_json: bool) -> None:
    if as_json:
        print_json(asdict(turn) | {"findings": found, "readback": readback(turn)})
    else:
        show_lines(story(turn, found))
    if not turn.complete:
        remark("Diagnostics come with a turn's end, so this shows only what the game was sent.")
    elif not turn.has_diagnostics and not turn.was_refused_as_busy:
        remark(f"This turn has no diagnostics, so {_NO_DIAGNOSTICS}.")


def _show_diff(source: Source, old_id: str, new_id: str, as_json: bool) -> None:
    old, new = load_turn(source, old_id), load_turn(source, new_id)
    for turn in (old, new):
        if not any(node.prompt for node in turn.nodes):
            why = "it ran no model" if turn.has_diagnostics else "it has no diagnostics"
            raise TryllError(f"no prompt is recorded for {turn.id}: {why}; choose another turn")
    diffs = diff_turns(old, new)
    if as_json:
        print_json({"from": old.id, "to": new.id, "prompts": diffs})
    else:
        show_lines(prompt_changes(old, new, diffs))
