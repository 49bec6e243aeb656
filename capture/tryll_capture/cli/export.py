"""`export`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from msgspec.structs import asdict
from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import remark
from tryll_capture.cli.outputs import check_output
from tryll_capture.cli.progress import showing_progress
from tryll_capture.export.job import ExportJob, check_rules_fit
from tryll_capture.export.joint import JointExport
from tryll_capture.export.request import AGENT_LOG, FORMATS, ExportRequest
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


@filtered
def export(
    filter: Filter,
    sources: options.Sources = None,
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
    own_files = [rules] if rules else []
    with options.recordings(sources, settings, filter, ignored=own_files, to_share=True) as opened:
        joint = JointExport(opened, request, settings)
        for job in joint.jobs:
            job.rules = rules
            if otlp:
                _send(job, settings)
        if output == "-":
            _print(joint, format)
        elif output or not otlp:
            path = _path_of(output or ".", joint)
            inputs = [*(sources or []), rules]
            check_output("-o", path, settings, inputs, exports=format == AGENT_LOG)
            _write(joint, path)
        for warning in (warning for job in joint.jobs for warning in job.warnings):
            remark(f"warning: {warning}")
        remark(joint.redactor.summary() if joint.redactor else _UNREDACTED)


def _send(job: ExportJob, settings: Settings) -> None:
    """Under its recording's own ids, so that its spans are the same whatever is sent with it."""
    from tryll_capture.otlp.once import send_once

    alone = ExportJob(job.source, job.selection, redactor=job.redactor)
    alone.reader.characters = job.reader.characters
    with showing_progress("Sending") as alone.progress:
        report = send_once(alone, settings)
    remark(report)


def _print(joint: JointExport, format: str) -> None:
    with showing_progress("Exporting") as progress:
        pieces = joint.render(progress)
        if sys.stdout.isatty() and format in (AGENT_LOG, "html"):  # the others are safe as they are
            pieces = map(printable_json, pieces)
        sys.stdout.buffer.writelines(pieces)
    sys.stdout.buffer.flush()


def _path_of(output: str, joint: JointExport) -> Path:
    path = typed_path(output)
    is_folder = path.is_dir() or output.endswith(("/", os.sep))
    return path / joint.file_name() if is_folder else path


def _write(joint: JointExport, path: Path) -> None:
    turns = joint.count_turns()
    with showing_progress("Exporting") as progress, scratch.drafting(path, joint.journal) as file:
        file.writelines(joint.render(progress))
    remark(f"Wrote {path} with {plural(turns, 'turn')}.")
