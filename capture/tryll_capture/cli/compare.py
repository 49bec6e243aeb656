"""`compare`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import print_json, remark
from tryll_capture.cli.outputs import check_output
from tryll_capture.cli.progress import showing_progress
from tryll_capture.recordings.rules import load_rules
from tryll_capture.recordings.several import Recordings, share_characters
from tryll_capture.settings import load_settings
from tryll_capture.system.scratch import drafting
from tryll_capture.terminal import junit as junit_xml
from tryll_capture.terminal.comparison import add_cases, comparison_lines
from tryll_capture.terminal.output import show_lines
from tryll_protocol.analysis.comparison import result
from tryll_protocol.analysis.comparison.figures import TOLERANCE
from tryll_protocol.analysis.comparison.pairing import Line, pair_up
from tryll_protocol.analysis.comparison.pairs import Sample
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.analysis.rules import Rule, judge
from tryll_protocol.errors import TryllError

_NO_PAIRS = (
    "no turn of B is a rerun of one in A, or has the same character and input;"
    " `turns` shows each side's characters, and `label` names them"
)


@filtered
def compare(
    before: Annotated[Path, Argument(metavar="A", help="The earlier recording.")],
    after: Annotated[Path, Argument(metavar="B", help="The later one, such as its rerun.")],
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="Rules that turns must keep.")
    ] = None,
    tolerance: Annotated[
        float, Option(metavar="PERCENT", min=0, help="How much slower is still no regression.")
    ] = TOLERANCE * 100,
    as_json: options.AsJson = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    filter: Filter = ALL,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Pair the turns of two recordings. Exits 1 if B is worse, and 2 if nothing can be paired."""
    settings = load_settings(config, journal=journal)
    for flag, path in (("--html", html), ("--junit", junit)):
        check_output(flag, path, settings, [before, after, rules])
    with ExitStack() as stack:
        job = "the recordings could be compared"
        report = stack.enter_context(junit_xml.reporting(junit, settings.journal_path, job))
        checks = load_rules(rules) if rules else []
        old, new = (
            stack.enter_context(options.recordings([side], settings)) for side in (before, after)
        )
        comparison = _compare(old, new, filter, checks, tolerance / 100)
        if as_json:
            print_json(comparison)
        elif comparison.pairs:
            show_lines(comparison_lines(comparison))
        if not comparison.pairs:
            raise TryllError(_NO_PAIRS)
        add_cases(comparison, report)
        if html:
            from tryll_capture.report.comparison import comparison_page

            with drafting(html, settings.journal_path) as file:
                file.writelines(comparison_page(comparison, before.name, after.name))
        if old.unreadable or new.unreadable:
            raise TryllError("some files could not be read, and so were not compared")
    if comparison.regressed:
        raise Exit(1)


def _compare(
    old: Recordings, new: Recordings, filter: Filter, rules: list[Rule], tolerance: float
) -> result.Comparison:
    """The filter chooses among A's turns, since B's have other ids, times and outcomes."""
    share_characters(old.readers + new.readers)
    pairing = pair_up(old.summaries(filter), new.summaries())
    applied: set[str] = set()

    def samples(recordings: Recordings, line: Line) -> list[Sample]:
        found = []
        for turn in map(recordings.turn, line.turns):
            findings = recordings.findings(turn)
            found.append(Sample(turn, findings, judge(turn, rules, findings)))
            applied.update(verdict.rule for verdict in found[-1].verdicts)
        return found

    def sampled() -> Iterator[tuple[list[Sample], list[Sample]]]:
        with showing_progress("Comparing") as progress:
            for done, (earlier, later) in enumerate(pairing.pairs):
                progress(done, len(pairing.pairs))
                yield samples(old, earlier), samples(new, later)

    comparison = result.compare(
        sampled(), [rule.name for rule in rules if rule.at_least], tolerance
    )
    comparison.only_before = pairing.only_before
    comparison.only_after = pairing.only_after if filter == ALL else []
    for rule in rules:
        if pairing.pairs and not rule.optional and rule.name not in applied:
            remark(f'warning: the rule "{rule.name}" applies to no paired turn')
    return comparison
