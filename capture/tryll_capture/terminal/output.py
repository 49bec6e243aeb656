"""The few ways in which anything is printed."""

import json
import sys
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import msgspec
from rich.console import Console
from rich.text import Text

from tryll_capture.journal.read.source import Source
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.text import one_line, plural, printable
from tryll_protocol.turns.turn import Turn

HOLE = " [... not recorded ...] "

_STATUS_STYLES = {"success": "green", "error": "red"}


def show_lines(lines: Iterable[Text]) -> int:
    """Returns how many there were."""
    console, count = Console(soft_wrap=True), 0
    styled = console.is_terminal
    for text in lines:
        count += 1
        if styled:
            console.print(text)
        else:
            print(text.plain)
    sys.stdout.flush()
    return count


def show_json_array(values: Iterable[Any]) -> None:
    """One value to a line, as they come, and in ASCII like all our JSON."""
    opening = "["
    for value in values:
        print(f"{opening}\n{json.dumps(msgspec.to_builtins(value))}", end="")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def remark_on_eviction(*sources: Source) -> None:
    if evicted := sum(source.ledger.evicted.turns for source in sources):
        print(f"Not included: {plural(evicted, 'older turn')}, evicted.", file=sys.stderr)


def line(*parts: str | tuple[str, str]) -> Text:
    """Each part is text, or text and its style."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((one_line(words), style) for words, style in styled))


def passage(label: str, words: str, indent: int = 0, style: str = "") -> Text:
    """Text of several lines, hanging under its label so that none can pass for ours."""
    body = printable(words.replace("\r\n", "\n")).replace("\n", "\n" + " " * (indent + 4))
    return line(" " * indent, (f"{label}: ", "cyan")).append(body, style)


def with_holes(turn: Turn | Summary) -> str:
    """The answer, marked wherever a capture gap may have taken words."""
    edges = [0, *turn.answer_gaps, len(turn.answer)]
    return HOLE.join(turn.answer[start:end] for start, end in pairwise(edges))


def spoken(turn: Turn | Summary) -> list[tuple[str, str]]:
    """Each speaker and their words. A name is left out if it is only the turn's own character."""
    if turn.lines is None or turn.answer_gaps:
        return [("", with_holes(turn))] if turn.answer or turn.answer_gaps else []
    is_alone = all(said.speaker == turn.character for said in turn.said)
    return [("" if is_alone else said.speaker, said.text) for said in turn.said]


def tag_list(tags: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in tags.items())


def status(word: str, width: int = 0) -> tuple[str, str]:
    return word.ljust(width), _STATUS_STYLES.get(word, "yellow")


def amount(value: float | None, unit: str = "") -> str:
    return "-" if value is None else f"{value:,.0f}{unit}"


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
