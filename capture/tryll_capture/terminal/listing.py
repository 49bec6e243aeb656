"""A turn in a list: for `turns` and `tail`."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from tryll_capture.terminal.output import line, spoken, status, tag_list, with_holes
from tryll_protocol.agent_log.model import Event, format_utc
from tryll_protocol.analysis.search import Search
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.analysis.where import values_of
from tryll_protocol.turns.details import UNKNOWN, dollars, duration
from tryll_protocol.values import text

_EXCERPT = 72
_KEYS = """id agent label character tags recording status model input answer route duration_ms
    ttft_ms prompt_tokens cached_tokens output_tokens score gaps kind conversation said
    upstream wait cost_usd""".split()  # noqa: SIM905


def as_json(turn: Summary) -> dict[str, Any]:
    return {key: getattr(turn, key) for key in _KEYS} | {
        "utc": format_utc(turn.started_at),
        "tool_calls": turn.called,
        "errors": turn.errors,
        "findings": turn.findings,
    }


def listed(
    turn: Summary, search: Search, *, whole: bool = False, figure: str = ""
) -> Iterator[Text]:
    """Long text is cut around what `search` finds, unless it is wanted whole.

    `figure` is a field of `--where` to show beside the duration.
    """
    facts = f"{duration(turn.duration_ms):>9}  {format_utc(turn.started_at)}"
    score = "" if turn.score is None else f"  score {turn.score:g}"
    yield line(
        (f"{turn.id:<10} ", "bold"),
        status(turn.status, 13),
        f"{facts}  ",
        f"{turn.character}{score}" if turn.is_dialogue else (f"[{turn.kind}] {turn.model}", "dim"),
        (f"  {_figure(turn, figure)}" if figure else "", "cyan"),
        (f"  {tag_list(turn.tags)}".rstrip(), "dim"),
    )
    for opening, words in _texts(turn):
        shown = line(f"  {opening} ", words if whole else _excerpt(words, search))
        for start, end in search.spans(shown.plain):
            shown.stylize("reverse", start, end)
        yield shown
    if turn.called:
        yield line((f"  called {', '.join(turn.called)}", "cyan"))
    if not turn.was_refused_as_busy:
        yield from (line((f"  x {error}", "red")) for error in turn.errors)
    yield from (line((f"  ! {finding.text}", "yellow")) for finding in turn.findings)


def marker(event: Event) -> Text:
    """A capture gap or a bookmark."""
    said = f"capture gap ({text(event.payload, 'reason')})"
    words = said if event.is_gap else f"mark: {text(event.payload, 'text')}"
    return line((f"-- {event.utc} {words}", "magenta"))


def _texts(turn: Summary) -> Iterator[tuple[str, str]]:
    """Only dialogue has the marks of a question and an answer."""
    if not turn.is_dialogue:
        if turn.answer or turn.input:
            yield "=", with_holes(turn) or turn.input or ""
        return
    if turn.input:
        yield (f"> {turn.addresser}:" if turn.addresser else ">"), turn.input
    lines = spoken(turn)
    for speaker, words in lines:
        yield (f"< {speaker}:" if speaker else "<"), words
    if turn.answer and not lines:
        yield "< (nothing is spoken)", turn.answer


def _figure(turn: Summary, field: str) -> str:
    value = max(values_of(turn, field), default=None)
    if field.endswith("_ms"):
        return f"{field.removesuffix('_ms')} {duration(value)}"
    if field == "cost_usd":
        return dollars(value)
    return f"{field} {UNKNOWN if value is None else round(value, 3)}"


def _excerpt(words: str, search: Search) -> str:
    if len(words) <= _EXCERPT:
        return words
    first, last = min(search.spans(words), default=(0, 0))
    start = max(first - _EXCERPT // 3, 0) if last > _EXCERPT else 0
    end = start + _EXCERPT
    return f"{'...' if start else ''}{words[start:end]}{'...' if end < len(words) else ''}"
