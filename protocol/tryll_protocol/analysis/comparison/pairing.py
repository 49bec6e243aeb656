"""Which turns of two recordings answer the same line."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from tryll_protocol.analysis.search import fold
from tryll_protocol.analysis.summary import Summary

TIE = "rerun_of"
"""The tag by which a turn of a rerun names its original."""


class Line(Struct):
    """What a player said once, and the turns that answered it: one, or a rerun's samples."""

    character: str
    input: str
    turns: list[str]
    is_rerun: bool


class Pairing(NamedTuple):
    pairs: list[tuple[Line, Line]]
    only_before: list[Line]
    only_after: list[Line]


def tie_of(turn: Summary) -> str:
    """The same for a turn and for all its reruns. Ids repeat between journals, so it has a time."""
    own_id, _, _recording = turn.id.partition("@")
    return turn.tags.get(TIE) or f"{own_id}/{turn.started_at}"


def pair_up(before: Iterable[Summary], after: Iterable[Summary]) -> Pairing:
    """By tie, and then by character and input: the first time a line was said with the first."""
    old, new = _lines(before), _lines(after)
    partners = {
        tie: old.pop(tie)
        for tie, line in new.items()
        if tie in old and (line.is_rerun or old[tie].is_rerun)
    }
    waiting: dict[tuple[str, str], deque[str]] = defaultdict(deque)
    for tie, line in old.items():
        waiting[_key(line)].append(tie)
    for tie, line in new.items():
        if tie not in partners and waiting[_key(line)]:
            partners[tie] = old.pop(waiting[_key(line)].popleft())
    return Pairing(
        pairs=[(partners[tie], line) for tie, line in new.items() if tie in partners],
        only_before=list(old.values()),
        only_after=[line for tie, line in new.items() if tie not in partners],
    )


def _lines(turns: Iterable[Summary]) -> dict[str, Line]:
    lines: dict[str, Line] = {}
    for turn in turns:
        line = Line(turn.character, turn.input or "", [], is_rerun=TIE in turn.tags)
        lines.setdefault(tie_of(turn), line).turns.append(turn.id)
    return lines


def _key(line: Line) -> tuple[str, str]:
    return fold(line.character), " ".join(fold(line.input).split())
