"""Statistics as tables: for `stats`."""

from collections.abc import Callable, Iterable, Iterator

from rich.cells import cell_len
from rich.text import Text

from tryll_capture.terminal.output import amount, line
from tryll_protocol.analysis.findings import TITLES
from tryll_protocol.analysis.stats import Figures, Stats
from tryll_protocol.text import one_line

_COLUMNS: dict[str, Callable[[Figures], str]] = {
    "Turns": lambda row: amount(row.turns),
    "Errors": lambda row: amount(row.errors),
    "Failed": lambda row: _spelled(row.failure_rate, ".1%"),
    "Findings": lambda row: _spelled(row.finding_rate, ".1%"),
    "TTFT p50": lambda row: amount(row.ttft_p50_ms, " ms"),
    "TTFT p95": lambda row: amount(row.ttft_p95_ms, " ms"),
    "Time p50": lambda row: amount(row.duration_p50_ms, " ms"),
    "Time p95": lambda row: amount(row.duration_p95_ms, " ms"),
    "Tokens/s": lambda row: _spelled(row.tokens_per_s, ",.1f"),
    "Cache": lambda row: _spelled(row.cache_reuse, ".0%"),
    "Score": lambda row: _spelled(row.mean_score, ".3g"),
}


def stats_lines(stats: Stats, *, models: bool) -> Iterator[Text]:
    heading = stats.by[:1].upper() + stats.by[1:]
    yield from _figures(heading, ((group.key, group) for group in stats.groups))
    if models:
        yield line()
        yield from _figures("Model", ((row.model, row) for row in stats.models))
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


def _figures(heading: str, rows: Iterable[tuple[str, Figures]]) -> Iterator[Text]:
    cells = ([key or "-", *(cell(row) for cell in _COLUMNS.values())] for key, row in rows)
    return table([heading, *_COLUMNS], cells)


def _spelled(value: float | None, layout: str) -> str:
    return "-" if value is None else format(value, layout)
