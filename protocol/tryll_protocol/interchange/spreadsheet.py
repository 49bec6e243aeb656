"""Turns as the rows of a CSV file, written so that a spreadsheet changes none of their text."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

from tryll_protocol.analysis.summary import Summary
from tryll_protocol.interchange.screenplay import answer_with_gaps
from tryll_protocol.text import printable

MAX_CELL = 32_767
"""Excel's limit, in UTF-16 units. What is beyond it would spill into the next row."""

Cell = str | float | datetime | None

_CUT = " [cut here: the cell is full]"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# A formula, or what would turn into a number, a date, a time or a truth value.
_NOT_TEXT = re.compile(
    rf"""(?ix) \s* (?: [=+@\-\uff1d\uff0b\uff20\uff0d] | (?:true|false) \s* $
        | (?=\D*+\d) (?: [\d\s.,:/%()$€£¥+-] | [ap]m | {_MONTH} | e ){{1,64}}+ $ ) | \t"""
)


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)


_COLUMNS: dict[str, Callable[[Summary], Cell]] = {
    "turn": lambda turn: turn.id,
    "started_utc": lambda turn: datetime.fromtimestamp(turn.started_at // 1000, UTC),
    "character": lambda turn: turn.character,
    "input": lambda turn: turn.input,
    "answer": answer_with_gaps,
    "status": lambda turn: turn.status,
    "tools": lambda turn: ", ".join(turn.called),
    "findings": lambda turn: ", ".join(dict.fromkeys(each.kind for each in turn.findings)),
    "errors": lambda turn: "; ".join(map(str, turn.errors)),
    "gaps": lambda turn: ", ".join(dict.fromkeys(turn.gaps)),
    "score": lambda turn: turn.score,
    "note": lambda turn: turn.note,
    "model": lambda turn: turn.model,
    "ttft_ms": lambda turn: _whole(turn.ttft_ms),
    "duration_ms": lambda turn: _whole(turn.duration_ms),
    "prompt_tokens": lambda turn: turn.prompt_tokens,
    "output_tokens": lambda turn: turn.output_tokens,
}


def render_table(turns: Iterable[Summary], tags: list[str], separator: str) -> Iterator[bytes]:
    """Each of `tags` gets a column. Excel splits at tabs only in UTF-16, so tabs bring that."""
    encoder = codecs.getincrementalencoder("utf-16" if separator == "\t" else "utf-8-sig")()
    heading: list[Cell] = [*_COLUMNS, *(f"tag:{key}" for key in tags)]
    rows = (
        [*(read(turn) for read in _COLUMNS.values()), *map(turn.tags.get, tags)] for turn in turns
    )
    for row in chain([heading], rows):
        line = io.StringIO()
        # Quoted throughout, so that no text starts a cell where another separator is expected.
        writer = csv.writer(line, delimiter=separator, quoting=csv.QUOTE_ALL)
        writer.writerow(_spelled(cell, separator) for cell in row)
        yield encoder.encode(line.getvalue())


def _spelled(cell: Cell, separator: str) -> str:
    match cell:
        case None:
            return ""
        case str():
            return _text(cell)
        case datetime():
            return f"{cell:%Y-%m-%d %H:%M:%S}"
    number = str(cell).removesuffix(".0")
    # Where lists take a semicolon, it is because the comma marks decimals.
    return number.replace(".", ",") if separator == ";" else number


def _text(text: str) -> str:
    text = printable(text.replace("\r\n", "\n"))
    if _NOT_TEXT.match(text):
        text = f"'{text}"
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL:
        return text
    return units[: 2 * (MAX_CELL - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
