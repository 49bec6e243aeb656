"""`report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import remark
from tryll_capture.cli.outputs import check_output
from tryll_capture.export.job import redactor_for
from tryll_capture.recordings.paths import journal_among
from tryll_capture.recordings.rules import load_rules
from tryll_capture.report.lore import read_lore_ids
from tryll_capture.report.playtest import ReportJob, render
from tryll_capture.settings import load_settings
from tryll_capture.system.files import typed_path
from tryll_capture.system.scratch import drafting
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.analysis.stats import grouping
from tryll_protocol.analysis.typography import fold

_UNREDACTED = (
    "It is unredacted, and holds player input. To share it, add --redact or --redact-text."
)


@filtered
def report(
    sources: options.Sources = None,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="The page to write.")
    ] = "report.html",
    filter: Filter = ALL,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="KEY",
            help="Plot by day, model, recording or tag:K. The default is day and the tags.",
        ),
    ] = None,
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="Rules to judge the turns by.")
    ] = None,
    lore: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A lore file, to list what was never retrieved."),
    ] = None,
    redact: options.Redact = False,
    redact_text: options.RedactText = False,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Write one page on a playtest, or on a week of them."""
    settings, path = load_settings(config, journal=journal), typed_path(output)
    groupings = [fold(each).strip() for each in by or ()]
    for each in groupings:
        grouping(each)  # a mistake is told before any slow work
    loaded_rules = load_rules(rules) if rules else []
    lore_ids = {file.name: read_lore_ids(file) for file in lore or ()}
    redactor = redactor_for(settings, redact, redact_text)
    typed = [source.as_posix() for source in sources or ([journal] if journal else [])]
    own_files = [*(lore or ()), *([rules] if rules else [])]
    check_output("-o", path, settings, [*(sources or ()), *own_files])
    with options.recordings(
        sources, settings, filter, redactor, ignored=[*own_files, path], to_share=True
    ) as opened:
        job = ReportJob(opened, filter, groupings, loaded_rules, lore_ids, typed, redactor)
        with drafting(path, journal_among(sources, settings)) as file:
            file.writelines(render(job))
        remark(f"Wrote {path}.")
        remark(redactor.summary() if redactor else _UNREDACTED)
