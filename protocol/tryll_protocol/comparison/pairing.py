"""Which turns of two recordings answer the same line."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

from tryll_protocol.analysis.summary import Summary
from tryll_protocol.analysis.typography import fold
from tryll_protocol.comparison.samples import Sample, Sampler
from tryll_protocol.resending.removed import STAND_IN, matches
from tryll_protocol.secrets.spans import REDACTED
from tryll_protocol.turns.turn import Turn

TIE = "rerun_of"
"""The tag by which a turn of a rerun names its original."""
UNFINISHED = "This rerun did not finish"
"""How the bookmark starts that a rerun leaves when it stops early."""


class Prompting(Struct, gc=False):
    """What a player said once, and the answers to it: one, or a rerun's samples."""

    tie: str
    character: str
    input: str
    samples: list[Sample]
    is_rerun: bool = False


Promptings = dict[str, Prompting]
"""By tie, in the order in which they were said."""


class Pairing(NamedTuple):
    pairs: list[tuple[Prompting, Prompting]]
    only_before: list[Prompting]
    only_after: list[Prompting]


def tie_of(turn: Summary) -> str:
    """The same for a turn and for all its reruns. Ids repeat between journals, so it has a time."""
    own_id, _, _recording = turn.id.partition("@")
    return turn.tags.get(TIE) or f"{own_id}/{turn.started_at}"


def gather(
    into: Promptings, turns: Iterable[Summary], sampler: Sampler, read: Callable[[Summary], Turn]
) -> Promptings:
    """Add each turn to the line that it answers."""
    for turn in turns:
        tie = tie_of(turn)
        if tie not in into:
            character = sampler.shown(turn.character) or f"({turn.kind} calls)"
            said = sampler.shown(turn.input or "")
            into[tie] = Prompting(tie, character, said, [], is_rerun=TIE in turn.tags)
        into[tie].samples.append(sampler.sample(turn, read))
    return into


def pair_up(before: Promptings, after: Promptings) -> Pairing:
    """By tie, and then by character and input: the first time a line was said with the first."""
    unpaired = dict(before)
    partners = {
        tie: unpaired.pop(tie)
        for tie, line in after.items()
        if tie in before
        and (line.is_rerun or before[tie].is_rerun or _is_same_line(before[tie], line))
    }
    waiting: dict[tuple[str, str], deque[str]] = defaultdict(deque)
    for tie, line in unpaired.items():
        waiting[_key(line)].append(tie)
    for tie, line in after.items():
        if tie not in partners and (earlier := waiting.get(_key(line))):
            partners[tie] = unpaired.pop(earlier.popleft())
    # A line with a secret cut out has no key in common with the whole line.
    redacted = [line for line in unpaired.values() if REDACTED in line.input]
    for tie, line in after.items():
        if tie in partners:
            continue
        for old in unpaired.values() if REDACTED in line.input else redacted:
            if old.tie in unpaired and _is_same_line(old, line):
                partners[tie] = unpaired.pop(old.tie)
                break
    return Pairing(
        pairs=[(partners[tie], line) for tie, line in after.items() if tie in partners],
        only_before=list(unpaired.values()),
        only_after=[line for tie, line in after.items() if tie not in partners],
    )


def are_alike(one: str, other: str) -> bool:
    """Whether two texts are the same, but for secrets that were cut out of either."""
    if one == other:
        return True
    one, other = (text.replace(STAND_IN, REDACTED) for text in (one, other))
    return any(REDACTED in a and matches(a, b) for a, b in ((one, other), (other, one)))


def _key(line: Prompting) -> tuple[str, str]:
    return fold(line.character), " ".join(fold(line.input).split())


def _is_same_line(one: Prompting, other: Prompting) -> bool:
    return one.character == other.character and are_alike(one.input, other.input)
