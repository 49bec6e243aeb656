"""`turns`, `show`, `tail` and `stats`. To start sooner, each imports what only it needs."""

from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from msgspec.structs import asdict, replace
from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import print_json, remark
from tryll_capture.journal.read.selection import Selection
from tryll_capture.journal.read.source import Source
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.recordings.several import Recordings, split_id
from tryll_capture.settings import load_settings
from tryll_capture.terminal import listing
from tryll_capture.terminal.output import remark_on_eviction, show_json_array, show_lines
from tryll_capture.terminal.tables import stats_lines
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.characters import SHARED
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.analysis.prompt_cuts import why_cuts_cannot_be_told
from tryll_protocol.analysis.search import Search
from tryll_protocol.analysis.stats import GROUPINGS, Stats, grouping, stats_of
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.analysis.timeline import REACH_MS, Timeline, timeline
from tryll_protocol.analysis.where import sort_field, worst_first
from tryll_protocol.errors import TryllError
from tryll_protocol.text import plural
from tryll_protocol.turns.details import missing_diagnostics
from tryll_protocol.turns.turn import Turn

_NO_DIAGNOSTICS = "no prompts, hits or cache figures; `run --diagnostics` turns them on"
_NO_TURNS = "No turns match."
_TAIL_BEGINS_WITH = 10


@filtered
def turns(
    sources: options.Sources = None,
    filter: Filter = ALL,
    sort: Annotated[
        str,
        Option(
            metavar="FIELD",
            help="The slowest or worst first, by such as duration_ms, queue_ms or cost_usd.",
            callback=options.typed,
        ),
    ] = "",
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """List turns, oldest first."""
    field = sort_field(sort) if sort else ""
    with options.recordings(sources, load_settings(config, journal=journal), filter) as opened:
        chosen, search = opened.summaries(filter), Search(filter.search)
        if field:
            chosen = iter(worst_first(chosen, field))
        chosen = chain(list(islice(chosen, 1)), chosen)  # once turns come, they are the progress
        options.end_progress(*opened.sources)
        figure = "" if field in ("duration_ms", "score") else field  # those are shown anyway
        lines = (text for turn in chosen for text in listing.listed(turn, search, figure=figure))
        if as_json:
            show_json_array(map(listing.as_json, chosen))
        elif not show_lines(lines):
            remark(_NO_TURNS)
        remark_on_eviction(*opened.sources)


def show(
    turn: options.Text,
    sources: options.Sources = None,
    diff: Annotated[
        str,
        Option(
            metavar="TURN", help="Show how the prompt changed since it.", callback=options.typed
        ),
    ] = "",
    raw: Annotated[
        bool, Option("--raw", help="Print the calls to a model server as they were, in JSON.")
    ] = False,
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Show what one turn was told, what it did, and what went wrong."""
    named = [Path(name) for _, name in map(split_id, (turn, diff)) if name]
    with options.recordings(sources or named, load_settings(config, journal=journal)) as opened:
        if raw and diff:
            raise TryllError("--raw shows one turn and --diff compares two; choose one")
        if raw:
            _show_calls(opened.turn(turn))
        elif diff:
            _show_diff(opened.turn(diff), opened.turn(turn), as_json)
        else:
            _show_turn(opened, turn, as_json)


@filtered
def tail(
    file: options.SourceFile = None,
    filter: Filter = ALL,
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Show the newest 10 turns, and then each turn as it ends, until Ctrl+C."""
    from tryll_capture.terminal.following import follow

    settings = load_settings(config, journal=journal)
    filter, search = replace(filter, last=filter.last or _TAIL_BEGINS_WITH), Search(filter.search)
    with suppress(KeyboardInterrupt), options.reading(file, settings) as source:
        if not (source.file_header or source.live):
            remark("No daemon is running. Turns will appear when one records.")
        options.end_progress(source)
        reader = TurnReader(source, name=(file or settings.journal_path).as_posix())
        for news in follow(reader, filter):
            if as_json:
                print_json(news if isinstance(news, Event) else listing.as_json(news), indent=None)
            elif isinstance(news, Event):
                show_lines([listing.marker(news)])
            else:
                show_lines(listing.listed(news, search, whole=True))


@filtered
def stats(
    sources: options.Sources = None,
    by: Annotated[
        str, Option(metavar="WHAT", help=f"{', '.join(GROUPINGS)}.", callback=options.typed)
    ] = "",
    filter: Filter = ALL,
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Show latency, the wait, cost and trouble, by character and model or as you choose."""
    groups = by or "character"
    grouping(groups)  # a mistake is told before any slow work
    with options.recordings(sources, load_settings(config, journal=journal), filter) as opened:
        chosen, any_kind = opened.summaries(filter), bool(filter.kind or filter.turn)
        found = stats_of(chosen, groups, agents=as_json and not by, any_kind=any_kind)
        options.end_progress(*opened.sources)
        if as_json:
            print_json(found)
        elif found.turns or found.side_calls:
            show_lines(stats_lines(found, models=not by))
        else:
            remark(_NO_TURNS)
        _remark_on_stats(found, opened.sources)


def _remark_on_stats(found: Stats, sources: list[Source]) -> None:
    if any(group.key.endswith(SHARED) for group in found.groups):
        remark(
            f"A name marked{SHARED} is ambiguous: it stands for several agents with one graph and"
            " no label, which cannot be told apart. `label` names them."
        )
    if blind := found.without_diagnostics:
        remark(f"{plural(blind, 'turn')} had no diagnostics, so {_NO_DIAGNOSTICS}.")
    if found.whole.cost_usd is not None and found.whole.unpriced:
        remark(
            f"A cost marked + is a floor: {found.whole.unpriced:,} of the turns and side calls have"
            " no count of tokens or no known price. [prices] in tryll.toml can give one."
        )
    if gaps := sum(1 for source in sources for _ in source.gaps()):
        subject = "The recording has" if len(sources) == 1 else "The recordings have"
        remark(f"{subject} {plural(gaps, 'capture gap')}, so turns may be missing.")
    remark_on_eviction(*sources)


def _show_turn(opened: Recordings, turn_id: str, as_json: bool) -> None:
    from tryll_capture.terminal.story import story
    from tryll_protocol.interchange.readback import readback

    turn = opened.turn(turn_id)
    found = opened.findings(turn)
    around = _timeline(opened, turn)
    if split_id(turn_id)[1]:
        turn.id = turn_id  # as `turns` printed it, though only its own recording may be open now
    if as_json:
        summary = summary_of(turn, found)
        derived = {key: getattr(summary, key) for key in ("findings", "said", "wait", "cost_usd")}
        print_json(asdict(turn) | derived | {"timeline": around, "readback": readback(turn)})
    else:
        show_lines(story(turn, found, around))
    if not turn.complete:
        remark("Diagnostics come with a turn's end, so this shows only what the game was sent.")
    elif not turn.has_diagnostics and not turn.was_refused_as_busy:
        remark(f"This turn has no diagnostics, so {_NO_DIAGNOSTICS}.")
    for sentence in filter(None, [*missing_diagnostics(turn), why_cuts_cannot_be_told(turn)]):
        remark(f"{sentence}.")


def _timeline(opened: Recordings, turn: Turn) -> Timeline | None:
    if not turn.translated_from:
        return None  # Tryll makes no side calls
    reader, _ = opened.locate(turn.id)
    near = Selection(since_ms=turn.started_at - REACH_MS, until_ms=turn.ended_at + REACH_MS)
    return timeline(summary_of(turn, []), reader.scan(near, newest_first=False))


def _show_calls(turn: Turn) -> None:
    calls = [node.exchange for node in turn.nodes if node.exchange]
    if not calls:
        raise TryllError(
            f"{turn.id} has no recorded call to a model server;"
            f" `export --turn {turn.id}` writes its messages"
        )
    print_json(calls)


def _show_diff(old: Turn, new: Turn, as_json: bool) -> None:
    from tryll_capture.terminal.story import prompt_changes
    from tryll_protocol.analysis.diff import diff_turns

    for turn in (old, new):
        if not any(node.prompt for node in turn.nodes):
            why = "it ran no model" if turn.has_diagnostics else "it has no diagnostics"
            raise TryllError(f"no prompt is recorded for {turn.id}: {why}; choose another turn")
    diffs = diff_turns(old, new)
    if as_json:
        print_json({"from": old.id, "to": new.id, "prompts": diffs})
    else:
        show_lines(prompt_changes(old, new, diffs))
