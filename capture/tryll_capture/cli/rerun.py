"""`rerun`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import anyio
from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import remark
from tryll_capture.cli.outputs import check_output
from tryll_capture.cli.progress import showing_progress
from tryll_capture.export.job import ExportJob
from tryll_capture.model_client import key_from
from tryll_capture.replay.spill import spilling
from tryll_capture.rerun.plan import Definitions, Plan, Planner
from tryll_capture.rerun.run import Rerun
from tryll_capture.settings import load_settings
from tryll_capture.system.address import Endpoint
from tryll_capture.system.scratch import drafting
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.errors import TryllError
from tryll_protocol.text import plural


@filtered
def rerun(
    upstream: Annotated[str, Option(metavar="URL", help="The live server.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The new log.")],
    sources: options.Sources = None,
    samples: Annotated[int, Option(metavar="N", min=1, help="Say each line so many times.")] = 1,
    model: Annotated[str, Option(metavar="NAME", help="Use this model instead.")] = "",
    definitions_from: Annotated[
        Path | None,
        Option(metavar="SOURCE", help="Define each character as this newer recording does."),
    ] = None,
    api_key_env: Annotated[
        str, Option(metavar="NAME", help="The environment variable that holds the server's key.")
    ] = "",
    timeout: Annotated[
        int, Option(metavar="SECONDS", min=1, help="Give up on a server that is silent so long.")
    ] = 300,
    project: options.Project = None,
    schema: options.SchemaPath = None,
    filter: Filter = ALL,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Say the recorded player's lines to a live server, and record its answers."""
    settings = load_settings(config, journal=journal, project=project, schema=schema)
    server = Endpoint.parse(upstream)
    key = key_from(api_key_env)
    check_output("-o", output, settings, [*(sources or ()), definitions_from], exports=True)
    with ExitStack() as stack:
        # Before anything is sent, so that a folder that cannot be written wastes no requests.
        file = stack.enter_context(drafting(output, settings.journal_path))
        plan = Plan(stack.enter_context(spilling(settings.journal_path)), server.is_http)
        with ExitStack() as reading:
            definitions = None
            if definitions_from:
                newer = reading.enter_context(options.recordings([definitions_from], settings))
                definitions = Definitions(newer)
            recordings = reading.enter_context(options.recordings(sources, settings, filter))
            Planner(plan, model, definitions).add(recordings, filter)
        _announce(plan, samples, server)

        def save(job: ExportJob) -> None:
            file.writelines(job.render())

        with showing_progress("Rerunning") as progress:
            run = Rerun(plan, upstream, samples, key, model, timeout, remark, progress)
            anyio.run(run.record, settings, save)
        if not run.done:
            raise TryllError(f"no turn was rerun: {run.stopped}")
    remark(f"Wrote {output} with {plural(run.done, 'turn')}. It is unredacted.")
    if run.stopped:
        raise TryllError(f"{plan.lines * samples - run.done:,} more were not rerun: {run.stopped}")


def _announce(plan: Plan, samples: int, server: Endpoint) -> None:
    for turn, why in plan.skipped.items():
        remark(f"Skipping {turn}: {why}.")
    for warning in plan.warnings:
        remark(f"warning: {warning}")
    if not plan.lines:
        raise TryllError("no turn can be rerun; check the source, the filters and --upstream")
    each = f", {samples} times each" * (samples > 1)
    requests = plural(plan.requests * samples, "request")
    remark(f"Rerunning {plural(plan.lines, 'turn')}{each}: about {requests} to {server}.")
