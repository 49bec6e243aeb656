"""A turn in a list: for `turns` and `tail`."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from tryll_capture.terminal.output import amount, line, status, tag_list, with_holes
from tryll_protocol.agent_log.model import Event, format_utc
from tryll_protocol.analysis.search import Search
from tryll_protocol.analysis.summary import Summary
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


def listed(turn: Summary, search: Search, *, whole: bool = False) -> Iterator[Text]:
    """Long text is cut around what `search` finds, unless it is wanted whole."""
    facts = f"{amount(turn.duration_ms, ' ms'):>9}  {format_utc(turn.started_at)}"
    score = "" if turn.score is None else f"  score {turn.score:g}"
    yield line(
        (f"{turn.id:<10} ", "bold"),
        status(turn.status, 13),
        f"{facts}  {turn.character}{score}",
        (f"  {tag_list(turn.tags)}".rstrip(), "dim"),
    )
    for mark, words in ((">", turn.input), ("<", with_holes(turn))):
        if words:
            shown = line(f"  {mark} ", words if whole else _excerpt(words, search))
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


def _excerpt(words: str, search: Search) -> str:
    if len(words) <= _EXCERPT:
        return words
    first, last = min(search.spans(words), default=(0, 0))
    start = max(first - _EXCERPT // 3, 0) if last > _EXCERPT else 0
    end = start + _EXCERPT
    return f"{'...' if start else ''}{words[start:end]}{'...' if end < len(words) else ''}"
