"""`export`."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.options import reading, remark
from tryll_capture.cli.progress import showing_progress
from tryll_capture.export.job import ExportJob
from tryll_capture.export.request import AGENT_LOG, FORMATS, ExportRequest
from tryll_capture.journal import store
from tryll_capture.settings import Settings, load_settings
from tryll_capture.system.children import yield_to_the_game
from tryll_capture.system.files import replacing, typed_path
from tryll_protocol.errors import TryllError
from tryll_protocol.text import plural

_UNREDACTED = (
    "It is unredacted, and holds player input and prompts. To share it, add --redact"
    " or --redact-text."
)


def export(
    file: options.SourceFile = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="OUT", help="A file or folder; - is stdout.")
    ] = None,
    format: Annotated[str, Option(metavar="NAME", help=f"{', '.join(FORMATS)}.")] = AGENT_LOG,
    agent: options.Agent = "",
    turn: options.TurnId = "",
    epoch: options.Epoch = None,
    last: options.Last = None,
    since: options.Since = "",
    coalesce: Annotated[bool, Option(help="Merge streamed deltas.")] = True,
    redact: Annotated[
        bool, Option("--redact", help="Remove secrets and e-mail addresses.")
    ] = False,
    redact_text: Annotated[
        bool, Option("--redact-text", help="Remove all conversation text as well.")
    ] = False,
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
    """Write what is recorded as an agent log, as traces or as a page."""
    settings = load_settings(config, journal=journal, project=project, schema=schema, otlp=otlp)
    request = ExportRequest(
        format=format,
        agent=agent,
        turn=turn,
        epoch=epoch or 0,
        last=last or 0,
        since=since,
        coalesce=coalesce,
        redact=redact,
        redact_text=redact_text,
    )
    if rules and format in (AGENT_LOG, "html"):
        raise TryllError("--rules fills in traces; add --format turn-trace or execution-trace")
    yield_to_the_game()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no draft is left behind
    with reading(file, settings) as source:
        job = ExportJob.of(source, request, settings)
        job.rules = rules
        if otlp:
            _send(job, settings)
        if output or not otlp:
            _write(job, output, settings)
        remark(job.redactor.summary() if job.redactor else _UNREDACTED)


def _send(job: ExportJob, settings: Settings) -> None:
    from tryll_capture.otlp.once import send_once

    with showing_progress("Sending") as job.progress:
        report = send_once(job, settings)
    remark(report)


def _write(job: ExportJob, output: str | None, settings: Settings) -> None:
    if output == "-":
        with showing_progress("Exporting") as job.progress:
            sys.stdout.buffer.writelines(job.render())
        sys.stdout.buffer.flush()
        return
    path = typed_path(output or ".")
    if path.is_dir() or (output or "").endswith(("/", os.sep)):
        path /= job.file_name()
    if store.is_part_of(settings.journal_path, path):
        raise TryllError(f"{path} belongs to the journal; give -o another name")
    with showing_progress("Exporting") as job.progress, replacing(path) as file:
        file.writelines(job.render())
    remark(f"Wrote {path} with {plural(job.source.count_turns(job.selection), 'turn')}.")
