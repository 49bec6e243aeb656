"""Statistics as tables: for `stats`."""

from collections.abc import Callable, Iterable, Iterator

from rich.cells import cell_len
from rich.text import Text

from tryll_capture.terminal.output import amount, line
from tryll_protocol.analysis.findings import TITLES
from tryll_protocol.analysis.stats import Figures, Stats
from tryll_protocol.text import one_line
from tryll_protocol.turns.details import dollars, duration

_Columns = dict[str, Callable[[Figures], str]]

_COLUMNS: _Columns = {
    "Turns": lambda row: amount(row.turns),
    "Errors": lambda row: amount(row.errors),
    "Failed": lambda row: _spelled(row.failure_rate, ".1%"),
    "Findings": lambda row: _spelled(row.finding_rate, ".1%"),
    "TTFT p50": lambda row: _time(row.ttft_p50_ms),
    "TTFT p95": lambda row: _time(row.ttft_p95_ms),
    "Time p50": lambda row: _time(row.duration_p50_ms),
    "Time p95": lambda row: _time(row.duration_p95_ms),
    "Tokens/s": lambda row: _spelled(row.tokens_per_s, ",.1f"),
    "Cache": lambda row: _spelled(row.cache_reuse, ".0%"),
    "Score": lambda row: _spelled(row.mean_score, ".3g"),
}
_SIDE_COLUMNS: _Columns = {"Calls": _COLUMNS["Turns"]} | {
    name: _COLUMNS[name] for name in ("Errors", "Findings", "Time p50", "Time p95")
}
_COST_COLUMNS: _Columns = {
    "Total": lambda row: _cost(row, row.cost_usd),
    "A turn": lambda row: _cost(row, row.cost_per_turn_usd),
    "An hour": lambda row: _cost(row, row.cost_per_hour_usd),
    "Unpriced": lambda row: amount(row.unpriced),
}


def stats_lines(stats: Stats, *, models: bool) -> Iterator[Text]:
    heading = stats.by[:1].upper() + stats.by[1:]
    groups: list[tuple[str, Figures]] = [(group.key, group) for group in stats.groups]
    side_calls: list[tuple[str, Figures]] = [(group.key, group) for group in stats.side_calls]
    tables = [_figures(heading, groups, _COLUMNS)]
    if models:
        spoken = [(row.model, row) for row in stats.models if row.turns]
        tables.append(_figures("Model", spoken, _COLUMNS))
    if side_calls:
        tables.append(_figures("Side calls", side_calls, _SIDE_COLUMNS))
    if any(ms is not None for ms in stats.whole.wait.parts().values()):
        tables.append(_waits(groups))
    if stats.whole.cost_usd is not None:
        is_apart = stats.whole.side_calls > sum(group.side_calls for group in stats.groups)
        apart = [(f"[{kind}]", row) for kind, row in side_calls if is_apart]
        tables.append(_figures("Cost", [*groups, *apart, ("In all", stats.whole)], _COST_COLUMNS))
    for index, lines in enumerate(tables):
        if index:
            yield line()
        yield from lines
    for trouble in stats.findings:
        yield line()
        yield line(
            (f"{TITLES[trouble.kind]}: {trouble.turns:,} of {stats.turns:,} turns", "yellow")
        )
        yield from (line(f"  {example.turn}  {example.text}") for example in trouble.latest)


def table(headings: list[str], rows: Iterable[list[str]]) -> Iterator[Text]:
    """Names in the first column, and figures in the rest.

    rich's tables would cut figures short to fit a narrow window or a CI log.
    """
    cells = [[one_line(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for index, (name, *figures) in enumerate(cells):
        padded = [name + " " * (widths[0] - cell_len(name)), *map(str.rjust, figures, widths[1:])]
        yield line(("  ".join(padded), "" if index else "bold"))


def _figures(
    heading: str, rows: Iterable[tuple[str, Figures]], columns: _Columns
) -> Iterator[Text]:
    cells = ([key or "-", *(cell(row) for cell in columns.values())] for key, row in rows)
    return table([heading, *columns], cells)


def _waits(groups: list[tuple[str, Figures]]) -> Iterator[Text]:
    rows = [
        [key or "-", *map(_time, [row.duration_mean_ms, *row.mean_wait().values()])]
        for key, row in groups
        if row.duration_mean_ms is not None
    ]
    parts = [part.capitalize() for part in groups[0][1].mean_wait()]
    return table(["Mean wait", "In all", *parts], rows)


def _time(ms: float | None) -> str:
    return "-" if ms is None else duration(ms)


def _cost(row: Figures, usd: float | None) -> str:
    """A sum that lacks some calls is only a floor."""
    return "-" if usd is None else dollars(usd) + "+" * bool(row.unpriced)


def _spelled(value: float | None, layout: str) -> str:
    return "-" if value is None else format(value, layout)
