"""The verdict on one pair.

A fault is a failure, silence, a broken rule, a finding, or the lack of a tool call that the other
side always made. A side has one sample or several. A fault is *gained* when no earlier sample has
it and most later ones do, and *lost* in the opposite case. Either counts only on evidence, which
`background` weighs. A gain without evidence leaves the pair `unsure`.
"""

from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tryll_protocol.comparison.causes import Difference
from tryll_protocol.comparison.pairing import Prompting, are_alike
from tryll_protocol.comparison.samples import FAILURE, Fault, Sample

Verdict = Literal["regressed", "unsure", "changed", "improved", "same"]
WORST_FIRST: tuple[Verdict, ...] = ("regressed", "unsure", "changed", "improved", "same")

Explain = Callable[[str, str], Difference | None]
"""The first difference between the turns with these ids. It reads both, so it is slow."""

_OF_THE_CACHE = frozenset({Fault("finding", "cache_miss"), Fault("finding", "history_dropped")})
"""These also depend on which other turns were played, so they count only where a cause is seen."""


class Side(Struct, gc=False):
    turns: list[str]
    """The first is the sample that shows the verdict best, and the other fields are its own."""
    answer: str
    calls: tuple[str, ...]
    status: str


class Pair(Struct, gc=False):
    character: str
    input: str
    verdict: Verdict
    reasons: list[str]
    before: Side
    after: Side
    difference: Difference | None = None
    examined: bool = False
    """Whether `difference` was looked for."""


class Evidence(NamedTuple):
    """The samples of a pair that say something of the character, with the faults that count."""

    line: Prompting
    before: list[Sample]
    after: list[Sample]

    def gained(self) -> dict[Fault, int]:
        """What was gained, each with the number of later samples that have it."""
        return _only_in(self.after, self.before)

    def lost(self) -> dict[Fault, int]:
        """A new tool call is a change, and no improvement."""
        lost = _only_in(self.before, self.after) if self.after[0].is_whole else {}
        return {fault: count for fault, count in lost.items() if fault.kind != "tool"}


def weigh(old: Prompting, new: Prompting, explain: Explain) -> Evidence:
    before, after = _telling(old.samples), _telling(new.samples)
    both = before + after
    if not any(sample.faults or sample.tools for sample in both):
        return Evidence(old, before, after)
    faults = {fault for sample in both for fault in sample.faults}
    ignored: set[Fault] = set()
    if not (before[0].is_whole and after[0].is_whole):  # it may have been about to show the same
        ignored = faults - {FAILURE}
    elif before[0].has_diagnostics != after[0].has_diagnostics:  # one side could not show them
        ignored = {fault for fault in faults if fault.kind == "finding"}
    elif len({_OF_THE_CACHE.intersection(sample.faults) for sample in both}) > 1:
        ignored = set() if explain(before[0].id, after[0].id) else set(_OF_THE_CACHE)
    tools = sorted(_always_called(before) | _always_called(after))

    def counted(sample: Sample) -> Sample:
        own = {fault: text for fault, text in sample.faults.items() if fault not in ignored}
        uncalled = (name for name in tools if name not in sample.tools and sample.is_whole)
        return replace(sample, faults=own | {Fault("tool", name): "" for name in uncalled})

    return Evidence(old, list(map(counted, before)), list(map(counted, after)))


def judge_pair(
    evidence: Evidence, gained: list[Fault], doubted: list[Fault], lost: list[Fault]
) -> Pair:
    """`doubted` are gained too, but may be chance."""
    old = _example(evidence.before, lost, unlike=evidence.after[0])
    new = _example(evidence.after, gained or doubted, unlike=old)
    reasons = [_spelled(fault, new, evidence.after) for fault in gained + doubted]
    reasons += [f"no longer {fault}" for fault in lost]
    verdict: Verdict = "same" if _did_the_same(old, new) else "changed"
    if reasons:
        verdict = "regressed" if gained else "unsure" if doubted else "improved"
    sides = _side(old, evidence.before), _side(new, evidence.after)
    return Pair(evidence.line.character, evidence.line.input, verdict, reasons, *sides)


def _telling(samples: list[Sample]) -> list[Sample]:
    """Without the tries that met a busy server or were cut off, unless there are no others."""
    if len(samples) == 1:
        return samples
    heard = [sample for sample in samples if not sample.was_turned_away] or samples
    return [sample for sample in heard if sample.is_whole] or heard


def _always_called(samples: list[Sample]) -> set[str]:
    return set(samples[0].tools).intersection(*(sample.tools for sample in samples))


def _only_in(samples: list[Sample], others: list[Sample]) -> dict[Fault, int]:
    """The faults that most of `samples` have, and none of `others`."""
    if not any(sample.faults for sample in samples):
        return {}
    counts = Counter(fault for sample in samples for fault in sample.faults)
    return {
        fault: count
        for fault, count in counts.items()
        if count > len(samples) / 2 and not any(fault in other.faults for other in others)
    }


def _example(samples: list[Sample], faults: list[Fault], unlike: Sample) -> Sample:
    """The first sample with the most of `faults`, and if possible one that differs."""
    if len(samples) == 1:
        return samples[0]

    def merit(sample: Sample) -> tuple[int, bool]:
        return sum(fault in sample.faults for fault in faults), not _did_the_same(sample, unlike)

    return max(samples, key=merit)


def _did_the_same(one: Sample, other: Sample) -> bool:
    texts = (one.answer, *one.calls), (other.answer, *other.calls)
    return one.status == other.status and one.tools == other.tools and all(map(are_alike, *texts))


def _side(shown: Sample, samples: list[Sample]) -> Side:
    others = [sample.id for sample in samples if sample is not shown]
    return Side([shown.id, *others], shown.answer, shown.calls, shown.status)


def _spelled(fault: Fault, shown: Sample, samples: list[Sample]) -> str:
    count = sum(fault in sample.faults for sample in samples)
    how_often = f" in {count} of {len(samples)} samples" if len(samples) > 1 else ""
    details = shown.faults.get(fault)
    return f"now {fault}{how_often}: {details}" if details else f"now {fault}{how_often}"
