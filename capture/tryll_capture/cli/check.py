"""`check`: validate and summarise an exported file, or compare two."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from tryll_capture.system.files import read_chunks
from tryll_protocol.agent_log.check import CheckReport, FirstFew, check_log, status_of
from tryll_protocol.agent_log.compare import MAX_DIFFERENCES, compare_logs
from tryll_protocol.agent_log.model import AgentRow, Event, TurnRow
from tryll_protocol.agent_log.parse import Part, read_log
from tryll_protocol.errors import FormatError, TryllError
from tryll_protocol.text import one_line

_MAX_LINE = 200

_Item = TypeVar("_Item")


def check(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE [FILE]", help="An export of ours or of a Tryll plugin."),
    ],
    compare: Annotated[
        bool, typer.Option("--compare", help="Compare two files, ignoring times and ids.")
    ] = False,
) -> None:
    """Validate an exported log and summarise it, or compare two."""
    if len(files) != (2 if compare else 1):
        raise TryllError("give one file to check, or --compare and two files")
    try:
        fine = _print_differences(*files) if compare else print_summary(files[0])
    except FormatError as error:
        typer.echo(one_line(str(error)), err=True)
        fine = False
    if not fine:
        raise typer.Exit(1)


def print_summary(path: Path) -> bool:
    """Print what the file holds, and say whether it is valid. Raises FormatError if unreadable."""
    report = check_log(read_chunks(path), str(path))
    verdict = "not a valid" if report.problems.count else "a valid"
    typer.echo(one_line(f"{path}: {verdict} tryll.agent_log v1"))
    for line in _summary(report):
        typer.echo(one_line(line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]}..."))
    for warning in report.header.warnings:
        typer.echo(f"Warning: {warning}")
    return not report.problems.count


def _summary(report: CheckReport) -> Iterator[str]:
    exporter, capture = report.header.exporter, report.header.capture
    origin = filter(None, (exporter.project_name, exporter.host, exporter.tool))
    yield f"Exported {report.header.exported_at} ({', '.join(origin)}) while {capture.state}"
    dialects = {name for epoch in capture.epochs or () for name in epoch.translated_from}
    if dialects:
        yield f"Translated from {', '.join(sorted(dialects))}"
    yield f"Events: {report.events:,}"
    yield from _section("Agents", report.agents, _agent)
    statuses = ", ".join(f"{count:,} {status}" for status, count in report.statuses.most_common())
    yield from _section("Turns", report.turns, _turn, statuses and f" ({statuses})")
    yield from _section("Errors", report.errors, _error)
    yield from _section("Capture gaps", report.gaps, _gap)
    if capture.evicted.observations or capture.evicted.turns:
        evicted = capture.evicted
        yield f"Evicted: turns {evicted.turns:,}, observations {evicted.observations:,}"
    if capture.history_discarded_by_reload:
        yield "Earlier history was lost when the editor reloaded"
    if report.problems.count:
        yield from _section("Problems", report.problems, str)


def _section(
    title: str, sample: FirstFew[_Item], describe: Callable[[_Item], str], note: str = ""
) -> Iterator[str]:
    yield f"{title}: {sample.count:,}{note}"
    yield from (f"  {describe(item)}" for item in sample.first)
    if more := sample.count - len(sample.first):
        yield f"  and {more:,} more"


def _agent(row: AgentRow) -> str:
    name = f"{row.epoch}:{row.agent_id}" if row.epoch else str(row.agent_id)
    diagnostics = "on" if row.diagnostics else "off"
    return f"{name:<10} {row.label} (completed {row.completed_turns:,}, diagnostics {diagnostics})"


def _turn(row: TurnRow) -> str:
    tokens = f"  tokens {row.tokens_generated:,}" if row.tokens_generated else ""
    return f"{row.turn:<10} {status_of(row):<13} {row.duration_ms:>7,.0f} ms{tokens}"


def _error(event: Event) -> str:
    said = (event.payload.get(key) for key in ("code", "code_name", "message", "reason"))
    place = f"{event.origin or event.kind}{event.turn and f', turn {event.turn}'}"
    return f"seq {event.seq:<6} ({place}) {' '.join(map(str, filter(None, said)))}"


def _gap(event: Event) -> str:
    missed = event.payload.get("missed")
    count = "" if missed is None else f", messages missed: {missed}"
    return f"seq {event.seq:<6} {event.utc} {event.payload.get('reason', 'unknown')}{count}"


def _print_differences(first: Path, second: Path) -> bool:
    for path in (first, second):
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise TryllError(f"cannot compare {path}: it is read twice, so save it as a file")
    differences = compare_logs(partial(_parts, first), partial(_parts, second))
    verdict = "differ" if differences else "are the same, times and ids aside"
    typer.echo(one_line(f"{first} and {second} {verdict}"))
    for path_in_log, left, right, context in differences:
        for line in (f"{path_in_log} ({context})", f"  - {left}", f"  + {right}"):
            typer.echo(one_line(line))
    if len(differences) == MAX_DIFFERENCES:
        typer.echo(f"Only the first {MAX_DIFFERENCES} differences are shown.")
    return not differences


def _parts(path: Path) -> Iterator[Part]:
    return read_log(read_chunks(path), str(path))
