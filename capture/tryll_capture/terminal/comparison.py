"""A comparison, worst first: as lines for a terminal, and as test cases."""

from collections.abc import Iterator

from rich.text import Text

from tryll_capture.terminal.junit import JUnit
from tryll_capture.terminal.output import line, passage
from tryll_protocol.comparison.pairs import Pair, Side
from tryll_protocol.comparison.result import Comparison, Unpaired

_SHOWN = 20
"""Of the pairs with each verdict, and of the unpaired lines on each side."""
_STYLES = {
    "regressed": "red",
    "unsure": "yellow",
    "changed": "yellow",
    "improved": "green",
    "same": "",
}
_SEE_ALL = "--html and --json have them all"


def comparison_lines(comparison: Comparison) -> Iterator[Text]:
    for verdict in ("regressed", "unsure", "changed", "improved"):
        pairs = [pair for pair in comparison.pairs if pair.verdict == verdict]
        for pair in pairs[:_SHOWN]:
            yield from _pair_lines(pair)
        if len(pairs) > _SHOWN:
            yield line((f"{len(pairs) - _SHOWN:,} more {verdict}; {_SEE_ALL}.", "dim"))
            yield line()
    for each in comparison.characters:
        yield line((each.character, "bold"), f"  {each.coverage}")
        for figure in each.figures:
            verdict = "" if figure.verdict == "same" else f"  {figure.verdict.upper()}"
            yield line(f"  {figure}", (verdict, _STYLES[figure.verdict]))
    for side, lines in (("A", comparison.only_before), ("B", comparison.only_after)):
        for unpaired in lines[:_SHOWN]:
            yield line((f"only in {side} ", "yellow"), _title(unpaired))
        if len(lines) > _SHOWN:
            yield line((f"{len(lines) - _SHOWN:,} more only in {side}; {_SEE_ALL}.", "dim"))
    yield line((str(comparison), "bold"))


def add_cases(comparison: Comparison, report: JUnit) -> None:
    for pair in comparison.pairs:
        faults = []
        if pair.verdict in ("regressed", "unsure"):
            faults = [*pair.reasons, f"A: {_done(pair.before)}", f"B: {_done(pair.after)}"]
            faults += [f"first difference: {pair.difference}"] * bool(pair.difference)
        kind = "skipped" if pair.verdict == "unsure" else "failure"
        report.add(pair.character, f"{pair.before.turns[0]} {pair.input}", faults, kind=kind)
    for each in comparison.characters:
        for figure in each.figures:
            report.add(each.character, figure.name, [str(figure)] * (figure.verdict == "regressed"))
    for side, lines in (("A", comparison.only_before), ("B", comparison.only_after)):
        for unpaired in lines:
            report.add(unpaired.character, _title(unpaired), [f"only in {side}"], kind="skipped")


def _pair_lines(pair: Pair) -> Iterator[Text]:
    verdict = (f"{pair.verdict.upper()} ", _STYLES[pair.verdict])
    ids = f"  {pair.before.turns[0]} -> {pair.after.turns[0]}  "
    yield line(verdict, (pair.character, "bold"), ids, pair.input)
    for reason in pair.reasons:
        yield line(f"  {reason}")
    if pair.difference:
        yield line("  ", ("first difference: ", "cyan"), str(pair.difference))
    for name, side in (("A", pair.before), ("B", pair.after)):
        status = "" if side.status == "success" else f" ({side.status})"
        yield passage(name + status, _done(side), indent=2)
    yield line()


def _done(side: Side) -> str:
    return "\n".join([*(f"calls {call}" for call in side.calls), side.answer]).strip()


def _title(unpaired: Unpaired) -> str:
    return f"{unpaired.turns[0]}  {unpaired.character}  {unpaired.input}"
