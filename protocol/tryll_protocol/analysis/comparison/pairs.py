"""The verdict on one pair.

A fault is a failure, a broken rule, a finding, or the lack of a tool call that the earlier side
always made. A side has one sample or several. A fault is gained when no earlier sample has it and
most later ones do, and lost in the opposite case. So one unlucky sample in five is no regression.
"""

from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple

from msgspec import Struct

from tryll_protocol.analysis.comparison.causes import Difference, first_difference
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.rules import Verdict as RuleVerdict
from tryll_protocol.providers.again import BUSY_STATUSES
from tryll_protocol.turns.turn import Turn

Verdict = Literal["regressed", "changed", "improved", "same"]
WORST_FIRST: tuple[Verdict, ...] = ("regressed", "changed", "improved", "same")

_CIRCUMSTANCES = frozenset({"gap", "busy", "model_loaded", "rate_limited"})
"""Findings about the recording, the game or the machine, and not about the character."""
_OF_THE_CACHE = frozenset({"cache_miss", "history_dropped"})
"""These also depend on which other turns were played, so they count only where a cause is seen."""


class Fault(NamedTuple):
    kind: Literal["failure", "rule", "finding", "tool"]
    name: str = ""

    def __str__(self) -> str:
        return {
            "failure": "fails",
            "rule": f'breaks the rule "{self.name}"',
            "finding": f"has the finding {self.name}",
            "tool": f"does not call {self.name}",
        }[self.kind]


FAILURE = Fault("failure")


class Sample(NamedTuple):
    turn: Turn
    findings: list[Finding]
    verdicts: list[RuleVerdict]


class Side(Struct):
    turns: list[str]
    answer: str
    """Of the sample that shows the verdict best."""
    status: str


class Pair(Struct):
    character: str
    input: str
    verdict: Verdict
    reasons: list[str]
    difference: Difference | None
    before: Side
    after: Side


class Evidence:
    """One side of a pair: the samples that say something of the character, and their faults."""

    def __init__(self, samples: list[Sample], tools: Collection[str], ignored: set[str]) -> None:
        self.samples = samples
        self.is_whole = any(_ran_to_its_end(sample.turn) for sample in samples)
        self.faults = [_faults(sample, tools, ignored) for sample in samples]
        counts = Counter(fault for faults in self.faults for fault in faults)
        self.shares = {fault: count / len(samples) for fault, count in counts.items()}

    def lacking_in(self, other: "Evidence") -> list[Fault]:
        """The faults that most of these samples have, and none of the other's."""
        return [f for f, share in self.shares.items() if share > 0.5 and f not in other.shares]

    def example(self, faults: list[Fault]) -> tuple[Turn, dict[Fault, str]]:
        """The first sample with the most of `faults`."""
        shown = [sum(fault in own for fault in faults) for own in self.faults]
        index = shown.index(max(shown))
        return self.samples[index].turn, self.faults[index]

    def side(self, shown: Turn) -> Side:
        return Side([sample.turn.id for sample in self.samples], shown.answer, shown.status)


def weigh(before: list[Sample], after: list[Sample]) -> tuple[Evidence, Evidence]:
    before, after = _telling(before), _telling(after)
    old, new = before[0].turn, after[0].turn
    ignored = set(_CIRCUMSTANCES)
    if first_difference(old, new) is None:
        ignored |= _OF_THE_CACHE
    if old.has_diagnostics != new.has_diagnostics:  # one side could not have shown them
        ignored |= {finding.kind for sample in before + after for finding in sample.findings}
    calls = [{call.name for call in sample.turn.tool_calls} for sample in before]
    always_called = sorted(set.intersection(*calls))
    return Evidence(before, always_called, ignored), Evidence(after, always_called, ignored)


def judge_pair(before: Evidence, after: Evidence, rate_rules: Collection[str] = ()) -> Pair:
    """A rule that demands a rate is left to the figures, since one turn cannot break it."""
    excused = {Fault("rule", name) for name in rate_rules}
    gained = [fault for fault in after.lacking_in(before) if fault not in excused]
    lost = [fault for fault in before.lacking_in(after) if fault not in excused]
    if not after.is_whole:
        lost = []
    if not before.is_whole:  # it may have been about to show the same
        gained = [fault for fault in gained if fault.kind in ("failure", "tool")]
    old, _ = before.example(lost)
    new, details = after.example(gained)
    reasons = [_spelled(fault, details.get(fault, ""), after) for fault in gained]
    reasons += [f"no longer {fault}" for fault in lost]
    is_same = len({_outcome(sample.turn) for sample in before.samples + after.samples}) == 1
    verdict: Verdict = "same" if is_same else "changed"
    if gained or lost:
        verdict = "regressed" if gained else "improved"
    difference = first_difference(old, new)
    sides = before.side(old), after.side(new)
    return Pair(new.character, new.input or "", verdict, reasons, difference, *sides)


def _telling(samples: list[Sample]) -> list[Sample]:
    """Without the tries that met a busy server or were cut off, unless there are no others."""
    heard = [sample for sample in samples if not _was_turned_away(sample.turn)] or samples
    return [sample for sample in heard if _ran_to_its_end(sample.turn)] or heard


def _was_turned_away(turn: Turn) -> bool:
    return any(node.exchange and node.exchange.status in BUSY_STATUSES for node in turn.nodes)


def _ran_to_its_end(turn: Turn) -> bool:
    return turn.complete and turn.status != "cancelled" and not turn.gaps


def _faults(sample: Sample, tools: Collection[str], ignored: set[str]) -> dict[Fault, str]:
    """Each with its details. A turn that was cut off is not blamed for what it did not reach."""
    turn, faults = sample.turn, {}
    if not _ran_to_its_end(turn):
        return {FAILURE: turn.problems[-1]} if turn.status == "disconnected" else {}
    if not turn.is_successful:
        faults[FAILURE] = "; ".join(turn.problems)
    for verdict in sample.verdicts:
        if not verdict.passed:
            faults[Fault("rule", verdict.rule)] = "; ".join(verdict.failures)
    for finding in sample.findings:
        if finding.kind not in ignored:
            faults[Fault("finding", finding.kind)] = finding.text
    called = {call.name for call in turn.tool_calls}
    return faults | {Fault("tool", name): "" for name in tools if name not in called}


def _spelled(fault: Fault, details: str, evidence: Evidence) -> str:
    count = len(evidence.samples)
    how_often = f" in {round(evidence.shares[fault] * count)} of {count} samples" * (count > 1)
    return f"now {fault}{how_often}" + f": {details}" * bool(details)


def _outcome(turn: Turn) -> tuple[str, ...]:
    calls = (f"{call.name} {call.arguments!r}" for call in turn.tool_calls)
    return turn.status, turn.answer, *calls
