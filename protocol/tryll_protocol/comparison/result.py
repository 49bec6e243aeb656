"""The whole comparison. Its fields are those of `compare --json`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from msgspec import Struct

from tryll_protocol.comparison.background import EVERYONE, Background
from tryll_protocol.comparison.figures import TOLERANCE, Figure, Ratios
from tryll_protocol.comparison.pairing import Pairing, Prompting
from tryll_protocol.comparison.pairs import WORST_FIRST, Evidence, Explain, Pair, judge_pair, weigh
from tryll_protocol.comparison.samples import Fault
from tryll_protocol.text import plural

MAX_EXAMINED = 200
"""Of the pairs with each verdict, so many are read whole to find what differed."""

_HOW_TO_PAIR = (
    "Turns pair when one is a `rerun` of the other, or has the same character and input; `turns`"
    " shows each side's characters, `label` names them, and a filter chooses among A's turns"
)
_HOW_TO_TELL = "`rerun --rules FILE`, with no --samples, says such lines again until it can tell"


class CharacterFigures(Struct):
    character: str
    pairs: int
    lines: int
    """A's, paired or not."""
    figures: list[Figure]

    @property
    def coverage(self) -> str:
        share = self.pairs / self.lines
        return f"compared {self.pairs:,} of {plural(self.lines, 'turn')} ({share:.0%})"


class Unpaired(Struct, gc=False):
    character: str
    input: str
    turns: list[str]


class Comparison(Struct):
    regressed: bool
    inconclusive: list[str]
    """Why it cannot pass, whatever the pairs show."""
    counts: dict[str, int]
    """Of the pairs, by verdict."""
    pairs: list[Pair]
    """Worst first."""
    characters: list[CharacterFigures]
    only_before: list[Unpaired]
    only_after: list[Unpaired]

    @property
    def regressed_figures(self) -> list[tuple[str, Figure]]:
        return [
            (each.character, figure)
            for each in self.characters
            for figure in each.figures
            if figure.verdict == "regressed"
        ]

    @property
    def headline(self) -> str:
        if self.regressed:
            return "B is worse than A"
        if self.inconclusive:
            return "Too little was compared"
        return "No regression is certain" if self.counts["unsure"] else "No regression"

    @property
    def doubt(self) -> str:
        """What it cannot tell, as a sentence, or nothing."""
        unsure = self.counts["unsure"]
        return f"{plural(unsure, 'pair')} may be worse by chance; {_HOW_TO_TELL}." if unsure else ""

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts.items())
        unpaired = len(self.only_before) + len(self.only_after)
        sentences = [
            f"{plural(len(self.pairs), 'pair')}: {counts}; {unpaired:,} unpaired.",
            f"{self.headline}.",
            *(f"{who}: {figure}." for who, figure in self.regressed_figures),
            self.doubt,
        ]
        return " ".join(filter(None, sentences))


def compare(
    pairing: Pairing,
    explain: Explain,
    rate_rules: Collection[Fault] = (),
    tolerance: float = TOLERANCE,
    *,
    is_filtered: bool = False,
) -> Comparison:
    """`is_filtered` says that a filter chose A's turns, and so B has others too."""
    weighed = [weigh(old, new, explain) for old, new in pairing.pairs]
    background = Background(weighed, rate_rules)
    pairs = [judge_pair(each, *background.gains(each), background.losses(each)) for each in weighed]
    pairs.sort(key=lambda pair: (WORST_FIRST.index(pair.verdict), -len(pair.reasons)))
    counts = dict.fromkeys(map(str, WORST_FIRST), 0)
    for pair in pairs:
        counts[pair.verdict] += 1
        if counts[pair.verdict] <= MAX_EXAMINED:
            pair.difference = explain(pair.before.turns[0], pair.after.turns[0])
            pair.examined = True
    characters = _characters(weighed, pairing.only_before, background, tolerance)
    result = Comparison(
        regressed=False,
        inconclusive=list(_shortfalls(pairing, characters, is_filtered)),
        counts=counts,
        pairs=pairs,
        characters=characters,
        only_before=list(map(_unpaired, pairing.only_before)),
        only_after=[] if is_filtered else list(map(_unpaired, pairing.only_after)),
    )
    result.regressed = bool(counts["regressed"] or result.regressed_figures)
    return result


def _characters(
    weighed: list[Evidence], unpaired: list[Prompting], background: Background, tolerance: float
) -> list[CharacterFigures]:
    paired = Counter(each.line.character for each in weighed)
    lines = paired + Counter(line.character for line in unpaired)
    ratios: dict[str, Ratios] = defaultdict(Ratios)
    for each in weighed:
        ratios[each.line.character].add(each)
    if EVERYONE in background.rates:
        paired[EVERYONE], lines[EVERYONE] = paired.total(), lines.total()
        for each in weighed:
            ratios[EVERYONE].add(each)
    characters = []
    for name, count in lines.items():
        figures = [*ratios[name].compared(tolerance), *background.rates.get(name, {}).values()]
        characters.append(CharacterFigures(name, paired[name], count, figures))
    return characters


def _shortfalls(
    pairing: Pairing, characters: list[CharacterFigures], is_filtered: bool
) -> Iterator[str]:
    paired = len(pairing.pairs)
    if not paired:
        yield f"no turn of B pairs with one of A. {_HOW_TO_PAIR}"
        return
    is_a_rerun = all(new.is_rerun and new.tie == old.tie for old, new in pairing.pairs)
    if is_a_rerun and (is_filtered or paired >= len(pairing.only_after)):
        return  # the rerun chose its turns
    lacking = [each.character for each in characters if not each.pairs]
    if paired < len(pairing.only_before):
        total = paired + len(pairing.only_before)
        yield f"only {paired:,} of A's {total:,} turns have a pair. {_HOW_TO_PAIR}"
    elif lacking:
        yield f"no turn of {', '.join(lacking[:10])} has a pair. {_HOW_TO_PAIR}"


def _unpaired(line: Prompting) -> Unpaired:
    return Unpaired(line.character, line.input, [sample.id for sample in line.samples])
