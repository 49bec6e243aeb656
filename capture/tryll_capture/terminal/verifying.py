"""One run of rules over a source: for `verify`."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from tryll_capture.journal.selection import END, EVERYTHING, Selection
from tryll_capture.journal.source import Source
from tryll_capture.reading.turns import iter_turns
from tryll_capture.terminal.junit import JUnit
from tryll_capture.terminal.output import line
from tryll_protocol.analysis.rules import Rule, Verdict, judge
from tryll_protocol.text import plural
from tryll_protocol.turns.turn import Turn
from tryll_protocol.turns.values import text


class Verification:
    def __init__(self, rules: list[Rule], junit: JUnit) -> None:
        self.checked = self.failed = self.gaps = 0
        self._rules, self._junit = rules, junit
        self._applied: set[str] = set()
        self._narrowed = False
        self._unchecked: Counter[tuple[str, str]] = Counter()

    def run(self, source: Source, selection: Selection) -> Iterator[Text]:
        """The failures, as they are found."""
        first, last = END, 0
        self._narrowed = bool(selection.agent or selection.turn)
        for turn in iter_turns(source, selection):
            if verdicts := judge(turn, self._rules):
                first, last = min(first, turn.first_seq), max(last, turn.last_seq)
                yield from self._note(turn, verdicts)
        gaps = source.gaps() if selection == EVERYTHING else source.gaps(first, last)
        for gap in gaps:
            yield from self._note_gap(f"until {gap.utc}", text(gap.payload, "reason"))
        if selection == EVERYTHING and source.state == "paused":
            yield from self._note_gap("at its end", "paused")

    def breakages(self) -> list[str]:
        """A rule that met no turn proves nothing, but one agent or turn cannot meet them all."""
        if not self.checked:
            return ["no turn matches the rules; check the source, the filters and each `agent`"]
        cure = "mend it, or give it optional = true"
        return [] if self._narrowed else [f"{idle}; {cure}" for idle in self._idle_rules()]

    def doubts(self) -> list[str]:
        return (self._idle_rules() if self._narrowed and self.checked else []) + [
            f'{key} of "{rule}" could not be fully checked in {plural(count, "turn")}'
            for (rule, key), count in self._unchecked.items()
        ]

    def __str__(self) -> str:
        gaps = f", and the recording has {plural(self.gaps, 'gap')}" if self.gaps else ""
        return f"{plural(self.checked, 'turn')} checked, {self.failed:,} failed{gaps}."

    def _idle_rules(self) -> list[str]:
        idle = (r for r in self._rules if not r.optional and r.name not in self._applied)
        return [f'the rule "{rule.name}" applies to no turn' for rule in idle]

    def _note(self, turn: Turn, verdicts: list[Verdict]) -> Iterator[Text]:
        self.checked += 1
        for verdict in verdicts:
            self._applied.add(verdict.rule)
            self._unchecked.update((verdict.rule, key) for key in verdict.unchecked)
            self._junit.add(verdict.rule, f"{turn.id} {turn.label}", verdict.failures)
        if faults := [f"  {v.rule}: {fault}" for v in verdicts for fault in v.failures]:
            self.failed += 1
            yield line(("FAIL ", "red"), (turn.id, "bold"), f"  {turn.label}  {turn.input or ''}")
            yield from map(line, faults)

    def _note_gap(self, when: str, reason: str) -> Iterator[Text]:
        """A gap may have taken whole turns, which no turn can show."""
        names = [rule.name for rule in self._rules if rule.no_gaps and rule.name in self._applied]
        if names:
            self.gaps += 1
            yield line(("FAIL ", "red"), ("the recording", "bold"))
        for name in names:
            fault = f"it has a capture gap {when} ({reason})"
            self._junit.add(name, f"the recording {when}", [fault])
            yield line(f"  {name}: {fault}")
