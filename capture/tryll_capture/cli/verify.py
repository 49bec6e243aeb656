"""`verify` and `score`: a verdict on turns, by rules or by a person."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import print_json, remark
from tryll_capture.cli.outputs import check_output
from tryll_capture.control import client
from tryll_capture.journal.write import records
from tryll_capture.recordings.paths import journal_among
from tryll_capture.recordings.rules import load_rules
from tryll_capture.settings import load_settings
from tryll_capture.terminal.junit import reporting
from tryll_capture.terminal.output import remark_on_eviction, show_lines
from tryll_capture.terminal.verifying import Verification
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.errors import TryllError
from tryll_protocol.text import plural


@filtered
def verify(
    rules: Annotated[Path, Argument(metavar="RULES", help="A TOML file of rules.")],
    sources: options.Sources = None,
    junit: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
    filter: Filter = ALL,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Check turns against rules. Exits 1 if one fails, and 2 if they could not be checked."""
    settings = load_settings(config, journal=journal)
    check_output("--junit", junit, settings, [rules, *(sources or ())])
    with reporting(junit, journal_among(sources, settings), "the rules could be checked") as report:
        verification = Verification(load_rules(rules), report)
        own_files = [rules, junit] if junit else [rules]
        with options.recordings(sources, settings, filter, ignored=own_files) as opened:
            show_lines(verification.run(opened, filter))
            remark_on_eviction(*(reader.source for reader in opened.readers))
        _conclude(verification, len(opened.unreadable))
    if not verification.passed:
        raise Exit(1)


def score(
    turn: options.Text,
    value: Annotated[float, Argument(metavar="N", help="Any number; 0 to 1 suits optimisers.")],
    note: Annotated[str, Option(help="Why.", callback=options.typed)] = "",
    as_json: options.AsJson = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Store your verdict on a turn. It becomes the feedback of its execution trace."""
    if not math.isfinite(value):
        raise TryllError(f"{value} is no score; give a number such as 0.75")
    client.send(
        load_settings(config, journal=journal).journal_path, records.Score(turn, value, note)
    )
    if as_json:
        print_json({"turn": turn, "score": value, "note": note})
    else:
        remark(f"Scored {turn} {value:g}.")


def _conclude(verification: Verification, unreadable: int) -> None:
    for doubt in verification.doubts():
        remark(f"warning: {doubt}")
    if verification.checked:
        print(verification)
    breakages = verification.breakages()
    if unreadable:
        breakages.insert(0, f"{plural(unreadable, 'file')} could not be read, and so not checked")
    if breakages:
        raise TryllError("; ".join(breakages))
