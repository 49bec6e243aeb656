"""`verify` and `score`: a verdict on turns, by rules or by a person."""

import math
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

from typer import Argument, Exit, Option

from tryll_capture.cli import options
from tryll_capture.cli.options import print_json, reading, remark, selection_of
from tryll_capture.control import client
from tryll_capture.journal import records, store
from tryll_capture.reading.turns import load_rules
from tryll_capture.settings import load_settings
from tryll_capture.system.files import replacing
from tryll_capture.terminal.junit import JUnit
from tryll_capture.terminal.output import remark_on_eviction, show_lines
from tryll_capture.terminal.verifying import Verification
from tryll_protocol.errors import TryllError


def verify(
    rules: Annotated[Path, Argument(metavar="RULES", help="A TOML file of rules.")],
    file: options.SourceFile = None,
    junit: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
    agent: options.Agent = "",
    turn: options.TurnId = "",
    epoch: options.Epoch = None,
    last: options.Last = None,
    since: options.Since = "",
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Check turns against rules. Exits 1 if one fails, and 2 if they could not be checked."""
    settings = load_settings(config, journal=journal)
    inputs = [path.resolve() for path in (rules, file) if path]
    if junit and (junit.resolve() in inputs or store.is_part_of(settings.journal_path, junit)):
        raise TryllError(f"--junit would replace {junit}, which is an input; choose another name")
    with TemporaryFile() as spool:
        report = JUnit(spool)
        try:
            verification = Verification(load_rules(rules), report)
            with reading(file, settings) as source:
                show_lines(verification.run(source, selection_of(agent, turn, epoch, last, since)))
                remark_on_eviction(source)
            _conclude(verification)
        except TryllError as error:  # or CI would show the last run's report
            report.add("tryll-capture", "the rules could be checked", [str(error)], "error")
            _save(report, junit)
            raise
        _save(report, junit)
    if verification.failed or verification.gaps:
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


def _conclude(verification: Verification) -> None:
    for doubt in verification.doubts():
        remark(f"warning: {doubt}")
    if verification.checked:
        print(verification)
    if breakages := verification.breakages():
        raise TryllError("; ".join(breakages))


def _save(report: JUnit, path: Path | None) -> None:
    if path:
        with suppress(OSError):  # `replacing` then says what is wrong
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            report.write(file)
