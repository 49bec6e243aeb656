"""What `why` prints."""

from collections.abc import Iterator

from rich.text import Text

from tryll_capture.terminal.output import line
from tryll_protocol.why.explanation import Cause, Explanation, origin
from tryll_protocol.why.parts import Part
from tryll_protocol.why.sources import WordSource

_MAX_QUOTED = 240
_BEFORE_THE_WORDS = 80


def explanation_lines(found: Explanation) -> Iterator[Text]:
    if found.cause:
        yield from _cause_lines(found.cause, found.conclusion)
    elif found.verdict:
        yield line((found.conclusion, "bold"))
        for part in found.suspects:
            yield line("  Suspected, but not confirmed: ", *_quoted(part))
    yield from (line((f"  {note}", "yellow")) for note in found.notes)
    causes = (
        {(part.message, part.start, part.tool) for part in found.cause.parts}
        if found.cause
        else set()
    )
    is_told = False
    for source in found.sources:
        if source.depth == 0:
            is_told = (source.message, source.start, source.tool) in causes
        if not is_told:
            yield from _source_lines(source)
    if not found.sources:
        yield line(f'The words "{found.phrase}" are nowhere in the prompt of {found.turn}.')


def _cause_lines(cause: Cause, conclusion: str) -> Iterator[Text]:
    is_alone = len(cause.parts) == 1
    for own, *earlier in cause.trails:
        yield line(("Cause: ", "bold red"), *_quoted(own))
        if is_alone:
            yield line(f"  {conclusion}")
        yield line(f"  {origin(own)}")
        for source in earlier:
            yield from _source_lines(source)
    if not is_alone:
        yield line((conclusion, "bold"))


def _source_lines(source: WordSource) -> Iterator[Text]:
    indent = "  " * source.depth
    label = f"Source in {source.seen_in}: " if source.depth else "Source: "
    words_at = source.match[0] - source.start if source.match else 0
    yield line(indent, (label, "bold"), *_quoted(source, words_at))
    yield line(f"{indent}  {origin(source)}")


def _quoted(part: Part, words_at: int = 0) -> tuple[tuple[str, str], str]:
    start = max(words_at - _BEFORE_THE_WORDS, 0) if len(part.text) > _MAX_QUOTED else 0
    end = start + _MAX_QUOTED
    text = "…" * (start > 0) + part.text[start:end] + "…" * (end < len(part.text))
    return (f"{part.where}: ", "cyan"), f'"{text}"'
