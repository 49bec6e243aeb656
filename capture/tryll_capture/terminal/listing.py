"""A turn in a list: for `turns` and `tail`."""

import re
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from tryll_capture.terminal.output import amount, line, status
from tryll_protocol.agent_log.model import Event, format_utc
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.turns.turn import Turn
from tryll_protocol.turns.values import text

_EXCERPT = 72
_SUMMARY = """id agent label status model input answer route duration_ms ttft_ms prompt_tokens
    cached_tokens output_tokens score gaps"""


def summary(turn: Turn, found: list[Finding]) -> dict[str, Any]:
    return {key: getattr(turn, key) for key in _SUMMARY.split()} | {
        "utc": format_utc(turn.started_at),
        "tool_calls": [call.name for call in turn.tool_calls],
        "errors": turn.errors,
        "findings": found,
    }


def listed(
    turn: Turn, found: list[Finding], search: str = "", whole: bool = False
) -> Iterator[Text]:
    """Long text is cut around `search`, unless it is wanted whole."""
    facts = f"{amount(turn.duration_ms, ' ms'):>9}  {format_utc(turn.started_at)}"
    score = "" if turn.score is None else f"  score {turn.score:g}"
    yield line(
        (f"{turn.id:<10} ", "bold"), status(turn.status, 13), facts, f"  {turn.label}{score}"
    )
    for mark, words in ((">", turn.input), ("<", turn.answer)):
        if words:
            shown = line(f"  {mark} ", words if whole else _excerpt(words, search))
            if search:
                shown.highlight_words([search], "reverse", case_sensitive=False)
            yield shown
    if turn.tool_calls:
        yield line((f"  called {', '.join(call.name for call in turn.tool_calls)}", "cyan"))
    if not turn.was_refused_as_busy:
        yield from (line((f"  x {error}", "red")) for error in turn.errors)
    yield from (line((f"  ! {finding.text}", "yellow")) for finding in found)


def marker(event: Event) -> Text:
    """A capture gap or a bookmark."""
    said = f"capture gap ({text(event.payload, 'reason')})"
    words = said if event.is_gap else f"mark: {text(event.payload, 'text')}"
    return line((f"-- {event.utc} {words}", "magenta"))


def _excerpt(words: str, search: str) -> str:
    if len(words) <= _EXCERPT:
        return words
    hit = re.search(re.escape(search), words, re.IGNORECASE)
    start = max(hit.start() - _EXCERPT // 3, 0) if hit and hit.end() > _EXCERPT else 0
    end = start + _EXCERPT
    return f"{'...' if start else ''}{words[start:end]}{'...' if end < len(words) else ''}"
