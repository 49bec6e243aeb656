"""Whether a fault that one line gained or lost is more than chance, given all the other lines."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from tryll_protocol.comparison import chance
from tryll_protocol.comparison.figures import Figure, Rates
from tryll_protocol.comparison.pairs import Evidence
from tryll_protocol.comparison.samples import Fault

EVERYONE = "(all characters)"

_NOT_BY_CHANCE = frozenset(
    Fault("finding", kind)
    for kind in ("no_hits", "no_instruction", "prompt_too_long", "prompt_cut")
)
"""These are settled before the model draws a word, so one sample shows them."""


class Background:
    def __init__(self, pairs: Iterable[Evidence], rate_rules: Collection[Fault] = ()) -> None:
        """`rate_rules` are left to the rates: no single pair gains or loses one."""
        self._rate_rules = rate_rules
        self._overall = Rates()
        rates: dict[str, Rates] = defaultdict(Rates)
        for evidence in pairs:
            rates[evidence.line.character].add(evidence)
            self._overall.add(evidence)
        if len(rates) > 1:  # characters with few lines each can still show a worse server
            rates[EVERYONE] = self._overall
        confidence = chance.confidence_among(sum(len(own.faults) for own in rates.values()))
        self.rates: dict[str, dict[Fault, Figure]] = {
            character: own.compared(confidence) for character, own in rates.items()
        }

    def gains(self, evidence: Evidence) -> tuple[list[Fault], list[Fault]]:
        """The faults that the pair has gained on evidence, and those that may be chance."""
        gained: list[Fault] = []
        doubted: list[Fault] = []
        for fault, count in evidence.gained().items():
            if fault not in self._rate_rules:
                is_shown = self._is_shown(fault, count, evidence, is_gain=True)
                (gained if is_shown else doubted).append(fault)
        return gained, doubted

    def losses(self, evidence: Evidence) -> list[Fault]:
        return [
            fault
            for fault, count in evidence.lost().items()
            if fault not in self._rate_rules
            and self._is_shown(fault, count, evidence, is_gain=False)
        ]

    def _is_shown(self, fault: Fault, count: int, evidence: Evidence, *, is_gain: bool) -> bool:
        if fault in _NOT_BY_CHANCE:
            return True
        for whose in (evidence.line.character, EVERYONE):
            rate = self.rates.get(whose, {}).get(fault)
            if rate and rate.verdict == ("regressed" if is_gain else "improved"):
                return True
        having, lacking, usual = evidence.after, evidence.before, self._overall.before
        if not is_gain:
            having, lacking, usual = evidence.before, evidence.after, self._overall.after
        lines = chance.Slips(usual.get(fault, 0), self._overall.pairs)
        return lines.rule_out(count, of=len(having), clean_before=len(lacking))
