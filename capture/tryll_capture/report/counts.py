"""Counting for `report`. Each count keeps a few of its turns, so memory stays flat.

Nothing here is redacted: `playtest.py` does that to whatever it shows.
"""

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import count

from tryll_protocol.analysis.rules import Verdict
from tryll_protocol.analysis.stats import SPEAKERS, Tally, grouping
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.analysis.typography import fold

EXAMPLES = 8
MAX_GROUPS = 100
"""Of one kind, such as characters or the values of one tag."""
MAX_TAGS = 12
MAX_ROWS = 10

_order = count()


class TurnSample:
    """A number of turns, and those of them that rank highest: by default, the latest."""

    def __init__(self) -> None:
        self.count = 0
        self._heap: list[tuple[float, int, Summary]] = []

    def add(self, turn: Summary, rank: float = 0) -> None:
        self.count += 1
        if len(self._heap) < EXAMPLES:
            heapq.heappush(self._heap, (rank, next(_order), turn))
        elif rank >= self._heap[0][0]:
            heapq.heapreplace(self._heap, (rank, next(_order), turn))

    @property
    def turns(self) -> list[Summary]:
        return [turn for _, _, turn in sorted(self._heap, reverse=True)]


class GroupCounts:
    """The turns of one character, day or tag: their figures, and a sample behind each figure."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.samples: dict[str, TurnSample] = defaultdict(TurnSample)

    def add(self, turn: Summary) -> None:
        self.tally.add(turn)
        samples, speed, usd = self.samples, turn.tokens_per_s, turn.cost_usd
        samples["all"].add(turn)
        samples["duration"].add(turn, turn.duration_ms)
        if turn.failed:
            samples["failed"].add(turn)
        if turn.findings:
            samples["findings"].add(turn)
        if turn.ttft_ms is not None:
            samples["ttft"].add(turn, turn.ttft_ms)
        if speed is not None:
            samples["speed"].add(turn, -speed)
        if turn.queue_ms is not None:
            samples["queue"].add(turn, turn.queue_ms)
        if usd is not None:
            samples["cost"].add(turn, usd)
        if turn.score is not None:
            samples["score"].add(turn, -turn.score)


class Grouping:
    """By character, day or tag, as in `stats --by`."""

    def __init__(self, by: str) -> None:
        self.groups: dict[str, GroupCounts] = {}
        self.left_out = 0
        """Turns of the groups past `MAX_GROUPS`."""
        self._key_of = grouping(by)

    def add(self, turn: Summary) -> None:
        group = self._group_of(turn)
        if group:
            group.add(turn)
        else:
            self.left_out += 1

    def add_side_call(self, call: Summary) -> None:
        group = self._group_of(call)
        if group:
            group.tally.add_side_call(call)

    def _group_of(self, turn: Summary) -> GroupCounts | None:
        key = self._key_of(turn)
        if key not in self.groups and len(self.groups) < MAX_GROUPS:
            self.groups[key] = GroupCounts()
        return self.groups.get(key)


class CauseCounts(TurnSample):
    """The turns that have one kind of trouble, and whose they are."""

    def __init__(self) -> None:
        super().__init__()
        self.characters: Counter[str] = Counter()
        self.tags: Counter[tuple[str, str]] = Counter()

    def add(self, turn: Summary, rank: float = 0) -> None:
        super().add(turn, rank)
        self.characters[turn.character] += 1
        for key, value in turn.tags.items():
            tag = f"tag:{fold(key)}", value
            if tag in self.tags or len(self.tags) < MAX_TAGS * MAX_GROUPS:
                self.tags[tag] += 1


class Repeats:
    """The commonest texts, counted exactly in two passes with eight bytes for each turn."""

    def __init__(self, key_of: Callable[[Summary], object], at_least: int) -> None:
        self._key_of, self._at_least = key_of, at_least
        self._hashes = array("q")
        self.commonest: dict[int, TurnSample] = {}

    def count(self, turn: Summary) -> None:
        if key := self._key_of(turn):
            self._hashes.append(hash(key))

    def choose(self) -> None:
        """Between the passes. Of texts that are as common, the earlier come first."""
        ordered = array("q", sorted(self._hashes))
        best: dict[int, int] = {}
        least = self._at_least
        for key in self._hashes:
            size = bisect_right(ordered, key) - bisect_left(ordered, key)
            if size < least or key in best:
                continue
            best[key] = size
            if len(best) > MAX_ROWS:
                del best[min(reversed(best), key=best.__getitem__)]
                least = min(best.values()) + 1
        self.commonest = {key: TurnSample() for key in best}

    def collect(self, turn: Summary) -> None:
        key = self._key_of(turn)
        if key and hash(key) in self.commonest:
            self.commonest[hash(key)].add(turn)


class RuleCount:
    def __init__(self) -> None:
        self.applied, self.broken = TurnSample(), TurnSample()
        self.unchecked = 0

    def add(self, turn: Summary, verdict: Verdict) -> None:
        self.applied.add(turn)
        self.unchecked += bool(verdict.unchecked)
        if not verdict.passed:
            self.broken.add(turn)


class Counts:
    def __init__(self, by: Sequence[str]) -> None:
        """With no `by`, it groups by day and by every tag that it meets."""
        self.whole, self.characters = GroupCounts(), Grouping("character")
        self.plots = {kind: Grouping(kind) for kind in by or ["day"]}
        self._finds_tags = not by
        self.first_at, self.last_at = 2**63, 0
        self.findings: dict[str, CauseCounts] = defaultdict(CauseCounts)
        self.failures: dict[tuple[str, str], CauseCounts] = defaultdict(CauseCounts)
        """By the field and the value that `--where` finds them with."""
        self.lore_misses = TurnSample()
        self.missed_lines = Repeats(_line_without_lore, at_least=1)
        self.repeated_answers = Repeats(_answer, at_least=3)
        self.lookups: dict[str, TurnSample] = defaultdict(TurnSample)
        self.retrieved: dict[str, set[str]] = defaultdict(set)
        """The ids, by their source."""
        self.offered: dict[tuple[str, str], TurnSample] = defaultdict(TurnSample)
        """By character and tool."""
        self.called: set[tuple[str, str]] = set()
        self.rules: dict[str, RuleCount] = defaultdict(RuleCount)
        self.undiagnosed, self.unfinished = TurnSample(), TurnSample()
        self.side_calls: dict[str, GroupCounts] = defaultdict(GroupCounts)
        """By kind."""

    def add(self, turn: Summary) -> None:
        self._take_in(turn)
        self.whole.add(turn)
        for each in (self.characters, *self.plots.values()):
            each.add(turn)
        self._add_trouble(turn)
        self._add_use(turn)

    def add_side_call(self, call: Summary) -> None:
        """It is no turn and no character's, but it costs."""
        self._take_in(call)
        self.side_calls[call.kind].add(call)
        self.whole.tally.add_side_call(call)
        for by, each in self.plots.items():
            if by not in SPEAKERS:
                each.add_side_call(call)

    def _take_in(self, turn: Summary) -> None:
        self.first_at = min(self.first_at, turn.started_at)
        self.last_at = max(self.last_at, turn.started_at)
        for key in turn.tags if self._finds_tags else ():
            kind = f"tag:{fold(key)}"
            if kind not in self.plots and len(self.plots) <= MAX_TAGS:
                self.plots[kind] = Grouping(kind)

    def _add_trouble(self, turn: Summary) -> None:
        for kind in {finding.kind for finding in turn.findings}:
            self.findings[kind].add(turn)
        if turn.failed:
            codes = {f"{e.code} {e.name}".strip() for e in turn.errors if e.code}
            for cause in [("error", code) for code in codes] or [("status", turn.status)]:
                self.failures[cause].add(turn)
        if turn.status == "incomplete":
            self.unfinished.add(turn)
        elif turn.complete and not (turn.has_diagnostics or turn.was_refused_as_busy):
            self.undiagnosed.add(turn)
        self.repeated_answers.count(turn)

    def _add_use(self, turn: Summary) -> None:
        for source in {lookup.source for lookup in turn.lookups}:
            self.lookups[source].add(turn)
        for lookup in turn.lookups:
            self.retrieved[lookup.source].update(lookup.hits)
        if _found_no_lore(turn):
            self.lore_misses.add(turn)
            self.missed_lines.count(turn)
        if turn.character in self.characters.groups:
            for tool in set(turn.offered):
                self.offered[turn.character, tool].add(turn)
            self.called.update((turn.character, tool) for tool in turn.called)


def _found_no_lore(turn: Summary) -> bool:
    return any(not lookup.hits for lookup in turn.lookups)


def _line_without_lore(turn: Summary) -> str:
    return fold(turn.input or "").strip() if _found_no_lore(turn) else ""


def _answer(turn: Summary) -> tuple[str, str] | None:
    answer = fold("\n".join(line.text for line in turn.said)).strip()
    return (turn.character, answer) if answer else None
