"""`compare`."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Exit, Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import remark
from tryll_capture.cli.outputs import check_output
from tryll_capture.export.job import redactor_for
from tryll_capture.recordings.paths import journal_among
from tryll_capture.recordings.rules import load_rules
from tryll_capture.recordings.several import Recordings, share_characters
from tryll_capture.settings import load_settings
from tryll_capture.system.scratch import drafting
from tryll_capture.terminal import junit as junit_xml
from tryll_capture.terminal.comparison import add_cases, comparison_lines
from tryll_capture.terminal.output import show_lines
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.comparison import result
from tryll_protocol.comparison.causes import Difference, first_difference
from tryll_protocol.comparison.figures import TOLERANCE
from tryll_protocol.comparison.pairing import TIE, UNFINISHED, gather, pair_up
from tryll_protocol.comparison.samples import Sampler
from tryll_protocol.errors import TryllError
from tryll_protocol.values import text

_UNREDACTED = (
    "It is unredacted, and holds player input and prompts. To share it, add --redact"
    " or --redact-text."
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
    redact: options.Redact = False,
    redact_text: options.RedactText = False,
    filter: Filter = ALL,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Pair the turns of two recordings. Exits 1 if B is worse, and 2 if too little is paired."""
    settings = load_settings(config, journal=journal)
    for flag, path in (("--html", html), ("--junit", junit)):
        check_output(flag, path, settings, [before, after, rules])
    redactor = redactor_for(settings, redact, redact_text)
    erasable = journal_among([before, after], settings)
    own_files = [path for path in (rules, html, junit) if path]
    with ExitStack() as stack:
        job = "the recordings could be compared"
        report = stack.enter_context(junit_xml.reporting(junit, erasable, job))
        checks = load_rules(rules) if rules else []
        old, new = (
            stack.enter_context(
                options.recordings([side], settings, None, redactor, ignored=own_files)
            )
            for side in (before, after)
        )
        sampler = Sampler(checks, redactor)
        comparison = _compare(old, new, filter, sampler, tolerance / 100)
        options.end_progress(*old.sources, *new.sources)
        if as_json:
            _print_json(comparison)
        elif comparison.pairs:
            show_lines(comparison_lines(comparison))
        add_cases(comparison, report)
        if html:
            from tryll_capture.report.comparison import comparison_page

            names = sampler.shown(before.name), sampler.shown(after.name)
            with drafting(html, erasable) as file:
                file.writelines(comparison_page(comparison, *names))
        if written := " and ".join(str(path) for path in (html, junit) if path):
            remark(f"Wrote {written}. {redactor.summary() if redactor else _UNREDACTED}")
        if comparison.inconclusive:
            raise TryllError("; ".join(comparison.inconclusive))
    if comparison.regressed:
        raise Exit(1)


def _compare(
    old: Recordings, new: Recordings, filter: Filter, sampler: Sampler, tolerance: float
) -> result.Comparison:
    """The filter chooses among A's turns, since B's have other ids, times and outcomes."""
    share_characters(old.readers + new.readers)
    chosen = filter.of_dialogue()
    takes_side_calls = chosen == filter
    # A rerun's turn is of the kind that its original is, however it reads by itself.
    later = (t for t in new.originals() if takes_side_calls or t.is_dialogue or TIE in t.tags)
    pairing = pair_up(
        gather({}, old.originals(chosen), sampler, old.original),
        gather({}, later, sampler, new.original),
    )

    def explain(before: str, after: str) -> Difference | None:
        return first_difference(old.turn(before), new.turn(after))

    comparison = result.compare(
        pairing, explain, sampler.rate_rules, tolerance, is_filtered=filter != ALL
    )
    comparison.inconclusive += [*_flaws("A", old), *_flaws("B", new)]
    for rule in sampler.rules:
        if pairing.pairs and not rule.optional and rule.name not in sampler.applied:
            remark(f'warning: the rule "{rule.name}" applies to no turn')
    return comparison


def _flaws(side: str, recordings: Recordings) -> Iterator[str]:
    if recordings.unreadable:
        yield f"some files of {side} could not be read, and so were not compared"
    markers = (marker for source in recordings.sources for marker in source.markers())
    if any(text(marker.payload, "text").startswith(UNFINISHED) for marker in markers):
        yield f"{side} is a rerun that did not finish; run it again"


def _print_json(comparison: result.Comparison) -> None:
    """In ASCII, and an item to a line, so that a month's pairs are not in memory a second time."""

    def written(value: object) -> str:
        return json.dumps(msgspec.to_builtins(value))

    for number, (name, value) in enumerate(msgspec.structs.asdict(comparison).items()):
        print("," if number else "{", f'\n  "{name}": ', sep="", end="")
        if isinstance(value, list) and value:
            for index, item in enumerate(value):
                print(f"{',' if index else '['}\n    {written(item)}", end="")
            print("\n  ]", end="")
        else:
            print(written(value), end="")
    print("\n}", flush=True)
