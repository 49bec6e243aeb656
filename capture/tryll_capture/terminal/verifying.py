"""One run of rules over recordings: for `verify`."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from tryll_capture.recordings.reader import TurnReader
from tryll_capture.recordings.several import Recordings
from tryll_capture.terminal.junit import JUnit
from tryll_capture.terminal.output import line
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.analysis.rules import Rule, Verdict, judge
from tryll_protocol.text import plural
from tryll_protocol.turns.turn import Turn
from tryll_protocol.values import text


class Verification:
    def __init__(self, rules: list[Rule], junit: JUnit) -> None:
        self.checked = self.failed = self.gaps = self.rates_missed = 0
        self._rules, self._junit = rules, junit
        self._rates = {rule.name: rule.at_least for rule in rules if rule.at_least}
        self._applied: Counter[str] = Counter()
        self._broken: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        """For each rule with a rate, the first turn to break it."""
        self._narrowed = False
        self._unchecked: Counter[tuple[str, str]] = Counter()

    def run(self, recordings: Recordings, filter: Filter) -> Iterator[Text]:
        """The failures, as they are found."""
        self._narrowed = bool(filter.agent or filter.turn or filter.character)
        stretches: dict[str, tuple[int, int]] = {}
        for turn in recordings.turns(filter):
            if verdicts := judge(turn, self._rules, recordings.findings(turn)):
                first, last = stretches.get(turn.recording, (turn.first_seq, 0))
                stretches[turn.recording] = min(first, turn.first_seq), max(last, turn.last_seq)
                yield from self._note(turn, verdicts)
        yield from self._note_rates()
        for reader in recordings.readers:
            if filter == ALL:
                yield from self._note_gaps(reader, None)
            elif reader.name in stretches:
                yield from self._note_gaps(reader, stretches[reader.name])

    @property
    def passed(self) -> bool:
        return not (self.failed or self.gaps or self.rates_missed)

    def breakages(self) -> list[str]:
        """A rule that met no turn proves nothing, but one agent or turn cannot meet them all."""
        if not self.checked:
            return [
                "no turn matches the rules; check the source, the filters, and each rule's"
                " `agent` and `kind`"
            ]
        cure = "mend it, or give it optional = true"
        return [] if self._narrowed else [f"{idle}; {cure}" for idle in self._idle_rules()]

    def doubts(self) -> list[str]:
        return (self._idle_rules() if self._narrowed and self.checked else []) + [
            f'{key} of "{rule}" could not be fully checked in {plural(count, "turn")}'
            for (rule, key), count in self._unchecked.items()
        ]

    def __str__(self) -> str:
        gaps = f", and the recording has {plural(self.gaps, 'gap')}" if self.gaps else ""
        rates = f", {plural(self.rates_missed, 'rate')} missed" if self.rates_missed else ""
        return f"{plural(self.checked, 'turn')} checked, {self.failed:,} failed{rates}{gaps}."

    def _idle_rules(self) -> list[str]:
        idle = (r for r in self._rules if not r.optional and r.name not in self._applied)
        return [f'the rule "{rule.name}" applies to no turn' for rule in idle]

    def _note(self, turn: Turn, verdicts: list[Verdict]) -> Iterator[Text]:
        self.checked += 1
        faults: list[str] = []
        for verdict in verdicts:
            self._applied[verdict.rule] += 1
            self._unchecked.update((verdict.rule, key) for key in verdict.unchecked)
            if verdict.rule not in self._rates:
                name = f"{turn.id} {turn.character}"
                self._junit.add(verdict.rule, name, verdict.failures, turn.duration_ms)
                faults += [f"  {verdict.rule}: {fault}" for fault in verdict.failures]
            elif not verdict.passed:
                self._broken[verdict.rule] += 1
                self._examples.setdefault(verdict.rule, f"in {turn.id}, {verdict.failures[0]}")
        if faults:
            self.failed += 1
            yield line(
                ("FAIL ", "red"), (turn.id, "bold"), f"  {turn.character}  {turn.input or ''}"
            )
            yield from map(line, faults)

    def _note_rates(self) -> Iterator[Text]:
        for name, wanted in self._rates.items():
            total = self._applied[name]
            kept = total - self._broken[name]
            faults = []
            if total and round(kept / total, 9) < round(wanted, 9):
                self.rates_missed += 1
                share = f"{kept:,} of {plural(total, 'turn')} keep it, under {wanted * 100:g}%"
                faults = [f"{share}; {self._examples[name]}"]
                yield line(("FAIL ", "red"), (name, "bold"), f": {faults[0]}")
            if total:
                self._junit.add(name, f"at least {wanted * 100:g}% of turns", faults)

    def _note_gaps(self, reader: TurnReader, stretch: tuple[int, int] | None) -> Iterator[Text]:
        """Those between two places, or all of them."""
        source, whose = reader.source, f"the recording{reader.id_suffix}"
        for gap in source.gaps(*stretch or ()):
            yield from self._note_gap(whose, f"until {gap.utc}", text(gap.payload, "reason"))
        if not stretch and source.state == "paused":
            yield from self._note_gap(whose, "at its end", "paused")

    def _note_gap(self, whose: str, when: str, reason: str) -> Iterator[Text]:
        """A gap may have taken whole turns, which no turn can show."""
        names = [rule.name for rule in self._rules if rule.no_gaps and rule.name in self._applied]
        if names:
            self.gaps += 1
            yield line(("FAIL ", "red"), (whose, "bold"))
        for name in names:
            fault = f"it has a capture gap {when} ({reason})"
            self._junit.add(name, f"{whose} {when}", [fault])
            yield line(f"  {name}: {fault}")
