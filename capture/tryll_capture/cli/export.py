"""`export`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from msgspec.structs import asdict
from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import reading, remark
from tryll_capture.cli.outputs import check_output
from tryll_capture.cli.progress import showing_progress
from tryll_capture.export.job import ExportJob, check_rules_fit
from tryll_capture.export.request import AGENT_LOG, FORMATS, ExportRequest
from tryll_capture.recordings.caveats import filter_caveats
from tryll_capture.settings import Settings, load_settings
from tryll_capture.system import scratch
from tryll_capture.system.files import typed_path
from tryll_capture.system.this_process import lower_priority
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.text import plural, printable_json

_UNREDACTED = (
    "It is unredacted, and holds player input and prompts. To share it, add --redact"
    " or --redact-text."
)
_QUOTED = (
    "recording was paused or discarded, and later prompts may quote what was said then;"
    " --no-prompts leaves them out"
)
_DIALOGUE_ONLY = ("csv", "screenplay", "agent-actions")


@filtered
def export(
    filter: Filter,
    file: options.SourceFile = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="OUT", help="A file or folder; - is stdout.")
    ] = None,
    format: Annotated[str, Option(metavar="NAME", help=f"{', '.join(FORMATS)}.")] = AGENT_LOG,
    coalesce: Annotated[bool, Option(help="Merge streamed deltas.")] = True,
    redact: options.Redact = False,
    redact_text: options.RedactText = False,
    no_prompts: Annotated[
        bool, Option("--no-prompts", help="Leave out prompts, lore and variables.")
    ] = False,
    separator: Annotated[
        str, Option(metavar=",|;|tab", help="For csv. With tab it opens in every region's Excel.")
    ] = "",
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="Rules whose results go into the traces.")
    ] = None,
    otlp: Annotated[
        str | None, Option(metavar="URL", help="Send the turns to this OTLP traces endpoint.")
    ] = None,
    project: options.Project = None,
    schema: options.SchemaPath = None,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Write what is recorded as an agent log, a page, a spreadsheet, a script or traces."""
    settings = load_settings(config, journal=journal, project=project, schema=schema, otlp=otlp)
    request = ExportRequest(
        **asdict(filter),
        format=format,
        coalesce=coalesce,
        redact=redact,
        redact_text=redact_text,
        no_prompts=no_prompts,
        separator=separator,
    )
    check_rules_fit(format, rules)
    lower_priority()
    with reading(file, settings) as source:
        job = ExportJob.of(source, request, settings)
        job.rules = rules
        warnings = list(filter_caveats([job.reader], filter))
        if _may_quote_a_pause(job):
            warnings.append(_QUOTED)
        if otlp:
            _send(job, settings)
        if output == "-":
            _print(job)
        elif output or not otlp:
            _write(job, output or ".", settings)
        for warning in warnings + job.warnings:
            remark(f"warning: {warning}")
        remark(job.redactor.summary() if job.redactor else _UNREDACTED)


def _may_quote_a_pause(job: ExportJob) -> bool:
    if job.format in _DIALOGUE_ONLY or (job.redactor and not job.redactor.shows_prompts):
        return False
    return any(gap.payload.get("reason") in ("paused", "discarded") for gap in job.source.gaps())


def _send(job: ExportJob, settings: Settings) -> None:
    from tryll_capture.otlp.once import send_once

    with showing_progress("Sending") as job.progress:
        report = send_once(job, settings)
    remark(report)


def _print(job: ExportJob) -> None:
    pieces = job.render()
    if sys.stdout.isatty() and job.format in (AGENT_LOG, "html"):  # the others are safe as they are
        pieces = map(printable_json, pieces)
    with showing_progress("Exporting") as job.progress:
        sys.stdout.buffer.writelines(pieces)
    sys.stdout.buffer.flush()


def _write(job: ExportJob, output: str, settings: Settings) -> None:
    path = typed_path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        path /= job.file_name()
    check_output("-o", path, settings, [job.journal, job.rules], exports=True)
    turns = job.count_turns()
    with showing_progress("Exporting") as job.progress, scratch.drafting(path, job.journal) as file:
        file.writelines(job.render())
    remark(f"Wrote {path} with {plural(turns, 'turn')}.")
