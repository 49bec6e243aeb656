"""Statistics as tables: for `stats`."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from tryll_capture.terminal.output import amount, line
from tryll_protocol.analysis.findings import TITLES
from tryll_protocol.analysis.stats import Row, Stats
from tryll_protocol.text import one_line

_FIGURES = ("Turns", "Errors", "TTFT p50", "TTFT p95", "Tokens/s", "Cache")


def stats_lines(stats: Stats) -> Iterator[Text]:
    agents = [[f"{row.agent} {row.label}", *_cells(row)] for row in stats.agents]
    yield from _table(["Agent", "Model", *_FIGURES], agents)
    yield line()
    yield from _table(["Model", *_FIGURES], [_cells(row) for row in stats.models])
    for trouble in stats.findings:
        yield line()
        yield line(
            (f"{TITLES[trouble.kind]}: {trouble.turns:,} of {stats.turns:,} turns", "yellow")
        )
        yield from (line(f"  {example.turn}  {example.text}") for example in trouble.latest)


def _cells(row: Row) -> list[str]:
    return [
        row.model or "-",
        amount(row.turns),
        amount(row.errors),
        amount(row.ttft_p50_ms, " ms"),
        amount(row.ttft_p95_ms, " ms"),
        "-" if row.tokens_per_s is None else f"{row.tokens_per_s:,.1f}",
        "-" if row.cache_reuse is None else f"{row.cache_reuse:.0%}",
    ]


def _table(headings: list[str], rows: list[list[str]]) -> Iterator[Text]:
    """rich's tables would cut figures short to fit a narrow window or a CI log."""
    cells = [[one_line(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        padded = []
        for heading, cell, width in zip(headings, row, widths, strict=True):
            space = " " * (width - cell_len(cell))
            padded.append(space + cell if heading in _FIGURES else cell + space)
        yield line(("  ".join(padded), "" if index else "bold"))
