"""The whole comparison. Its fields are those of `compare --json`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from tryll_protocol.analysis.comparison.figures import TOLERANCE, Figure, Figures
from tryll_protocol.analysis.comparison.pairing import Line
from tryll_protocol.analysis.comparison.pairs import WORST_FIRST, Pair, Sample, judge_pair, weigh
from tryll_protocol.text import plural

EVERYONE = "(all characters)"


class Character(Struct):
    character: str
    pairs: int
    figures: list[Figure]


class Comparison(Struct):
    regressed: bool
    counts: dict[str, int]
    """Of the pairs, by verdict."""
    pairs: list[Pair]
    """Worst first."""
    characters: list[Character]
    only_before: list[Line] = []
    only_after: list[Line] = []

    @property
    def regressed_figures(self) -> list[tuple[str, Figure]]:
        return [
            (each.character, figure)
            for each in self.characters
            for figure in each.figures
            if figure.verdict == "regressed"
        ]

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts.items())
        unpaired = len(self.only_before) + len(self.only_after)
        figures = "".join(f" {who}: {figure}." for who, figure in self.regressed_figures)
        outcome = f"B is worse than A.{figures}" if self.regressed else "No regression."
        return f"{plural(len(self.pairs), 'pair')}: {counts}; {unpaired:,} unpaired. {outcome}"


def compare(
    sampled: Iterable[tuple[list[Sample], list[Sample]]],
    rate_rules: Collection[str] = (),
    tolerance: float = TOLERANCE,
) -> Comparison:
    """Memory holds the turns of one pair, and the answers and figures of the others."""
    pairs: list[Pair] = []
    figures: dict[str, Figures] = defaultdict(Figures)
    together = Figures()
    for samples in sampled:
        before, after = weigh(*samples)
        pairs.append(judge_pair(before, after, rate_rules))
        figures[pairs[-1].character].add(before, after)
        together.add(before, after)
    if len(figures) > 1:  # characters with few lines each can still show a slower server
        figures[EVERYONE] = together
    pairs.sort(key=lambda pair: (WORST_FIRST.index(pair.verdict), -len(pair.reasons)))
    characters = [
        Character(name, own.pairs, own.compared(tolerance)) for name, own in figures.items()
    ]
    verdicts = Counter(pair.verdict for pair in pairs)
    result = Comparison(False, {each: verdicts[each] for each in WORST_FIRST}, pairs, characters)
    result.regressed = bool(verdicts["regressed"] or result.regressed_figures)
    return result
