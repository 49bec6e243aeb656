"""The dialogue as a script in Fountain (fountain.io), which is also readable as plain text.

Every element is forced with its mark (`.`, `@`, `!`), so names in any script are understood.
"""

import re
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import pairwise

from tryll_protocol.agent_log.model import Event, format_utc
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.text import one_line, printable

_PLAYER = "PLAYER"
_HOLE = " [...] "

_EMPHASIS = re.compile(r"[\\*_]")
# Fountain has no escape for these, so a zero-width space breaks them up.
_MARKS = re.compile(r"^(?=\s*[.@!~>#=])|(?<=\[)(?=\[)|(?<=\])(?=\])|(?<=\^)(?=\s*$)")


def answer_with_gaps(turn: Summary) -> str:
    """With a visible hole wherever words may not have been recorded."""
    edges = [0, *turn.answer_gaps, len(turn.answer)]
    return _HOLE.join(turn.answer[start:end] for start, end in pairwise(edges))


def render_screenplay(title: str, turns: Iterable[Summary], gaps: Iterable[Event]) -> Iterator[str]:
    """A new scene begins whenever the player turns to another agent, or the `scene` tag changes."""
    yield f"Title: {_inline(title) or 'Recorded dialogue'}\n"
    scene: set[tuple[str, str | None]] = set()
    is_after_gap, last_words = False, ""
    dialogue = (turn for turn in turns if turn.is_dialogue)
    items: Iterable[Summary | Event] = merge(dialogue, gaps, key=_place)
    for item in items:
        if isinstance(item, Event):
            is_after_gap = bool(scene)
            continue
        blocks = ["!Some of the play was not recorded here."] if is_after_gap else []
        if not scene & _scene_of(item):
            blocks.append(_heading(item))
        scene, is_after_gap = _scene_of(item), False
        yield "".join(f"\n{block}\n" for block in (*blocks, *_blocks(item, last_words)))
        last_words = item.said[-1].text.strip() if item.said else ""


def _scene_of(turn: Summary) -> set[tuple[str, str | None]]:
    """A scene goes on with the same agent, or with another who is in the same conversation."""
    return {(key, turn.tags.get("scene")) for key in (turn.agent, turn.conversation) if key}


def _place(item: Summary | Event) -> int:
    return item.seq if isinstance(item, Event) else item.first_seq


def _heading(turn: Summary) -> str:
    minute = format_utc(turn.started_at)[:16].replace("T", " ")
    parts = filter(None, (turn.tags.get("scene"), turn.character))
    # Only a full stop before a letter or digit forces a heading, so the date comes first.
    return " - ".join([f".{minute} UTC", *(_inline(part).upper() for part in parts)])


def _blocks(turn: Summary, last_words: str) -> Iterator[str]:
    name = _inline(turn.character)
    yield f"[[{_inline(turn.id)}]]"
    if turn.input is None:
        yield "!The player's line was not recorded."
    elif turn.input.strip() and not (turn.addresser and turn.input.strip() == last_words):
        yield _speech(_inline(turn.addresser).upper() or _PLAYER, turn.input)
    yield from (f"!{name} uses {_inline(tool)}." for tool in turn.called)
    if turn.lines is None and turn.answer.strip():
        yield _speech(name.upper(), answer_with_gaps(turn))
    elif turn.lines:
        yield from (_speech(_inline(line.speaker).upper(), line.text) for line in turn.said)
        if turn.answer_gaps:
            yield "!Some of that answer was not recorded."
    if turn.errors:
        yield f"!The turn failed: {_inline('; '.join(map(str, turn.errors)))}"
    elif turn.status != "success":
        yield f"!The turn is cut short: {_inline(turn.status)}."
    if turn.note:
        yield f"[[{_inline(turn.note)}]]"


def _speech(name: str, text: str) -> str:
    lines = printable(text.replace("\r\n", "\n")).strip().split("\n")
    # An empty line would end the speech. One of two spaces does not.
    return "\n".join([f"@{name}", *(_escaped(line.strip()) or "  " for line in lines)])


def _inline(text: str) -> str:
    return _escaped(one_line(" ".join(text.split())))


def _escaped(text: str) -> str:
    return _MARKS.sub("\u200b", _EMPHASIS.sub(r"\\\g<0>", text))
