"""`rerun`."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, cast

import anyio
from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import remark, typed
from tryll_capture.cli.outputs import check_output
from tryll_capture.cli.progress import showing_progress
from tryll_capture.export.job import ExportJob
from tryll_capture.model_client import key_from
from tryll_capture.recordings.paths import journal_among
from tryll_capture.recordings.rules import load_rules
from tryll_capture.recordings.several import share_characters
from tryll_capture.replay.spill import Spill
from tryll_capture.rerun.changes import Cast, Changes
from tryll_capture.rerun.plan import Plan, Planner
from tryll_capture.rerun.run import Rerun
from tryll_capture.settings import load_settings
from tryll_capture.system.address import Endpoint
from tryll_capture.system.scratch import drafting, temporary_folder
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.comparison.samples import Sampler
from tryll_protocol.errors import TryllError
from tryll_protocol.resending.edits import Edit, quoted
from tryll_protocol.text import plural

_USUAL_RULES = Path("rules.toml")
_MAX_NAMED = 20
"""Of the turns that are skipped for one reason."""
_TWO_TEXTS = cast(Any, (str, str))
"""typer has no annotation for a list of pairs, but its parser takes a tuple of types."""


@filtered
def rerun(
    upstream: Annotated[str, Option(metavar="URL", help="The live server.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The new log.")],
    sources: options.Sources = None,
    replace: Annotated[
        list[str] | None,
        Option(metavar="OLD NEW", click_type=_TWO_TEXTS, help="Edit every text of each request."),
    ] = None,
    definitions_from: Annotated[
        Path | None,
        Option(metavar="SOURCE", help="Make the edits that this newer recording shows."),
    ] = None,
    model: options.OtherModel = "",
    samples: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Say each line just so many times. By default once, and again if it looks worse.",
        ),
    ] = None,
    rules: Annotated[
        Path | None,
        Option(metavar="FILE", help="What looks worse. The default is rules.toml, if it is here."),
    ] = None,
    api_key_env: options.ApiKeyEnv = "",
    timeout: options.Timeout = 300,
    project: options.Project = None,
    schema: options.SchemaPath = None,
    filter: Filter = ALL,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Say the recorded player's lines to a live server, and record its answers."""
    settings = load_settings(config, journal=journal, project=project, schema=schema)
    server, key = Endpoint.parse(upstream), key_from(api_key_env)
    edits = _edits(cast(list[tuple[str, str]], replace or []))
    if not (rules or samples) and _USUAL_RULES.is_file():
        rules = _USUAL_RULES
    sampler = Sampler(load_rules(rules) if rules else [])
    check_output("-o", output, settings, [*(sources or ()), definitions_from, rules], exports=True)
    erasable = journal_among(sources, settings)
    with ExitStack() as stack:
        # Before anything is sent, so that a folder that cannot be written wastes no requests.
        file = stack.enter_context(drafting(output, erasable))
        folder = stack.enter_context(temporary_folder(erasable))
        spill = Spill(stack.enter_context((folder / "plan").open("w+b", buffering=0)))
        plan = Plan(spill, server.is_http, sampler)
        with ExitStack() as reading:
            ignored = [rules] if rules else []
            old = reading.enter_context(
                options.recordings(sources, settings, filter, ignored=ignored)
            )
            casts = None
            if definitions_from:
                newer = reading.enter_context(options.recordings([definitions_from], settings))
                share_characters(old.readers + newer.readers)
                casts = Cast(old), Cast(newer)
            changes = Changes(edits, model, casts)
            Planner(plan, old, changes).add(filter)
        _report(plan, changes)
        _announce(plan, samples, rules, server)

        def save(job: ExportJob) -> None:
            file.writelines(job.render())

        with showing_progress("Rerunning") as progress:
            run = Rerun(plan, upstream, samples, key, model, timeout, remark, progress)
            anyio.run(run.record, settings, folder, save)
        if not run.done:
            raise TryllError(f"no turn was rerun: {run.stopped}")
    extra = f", {run.done - run.planned:,} of them said again" if run.done > run.planned else ""
    remark(f"Wrote {output} with {plural(run.done, 'turn')}{extra}. It is unredacted.")
    if run.stopped:
        left = f"{run.planned - run.done:,}" if run.planned > run.done else "some"
        raise TryllError(f"{left} more were not rerun: {run.stopped}")


def _edits(pairs: list[tuple[str, str]]) -> list[Edit]:
    edits: dict[str, Edit] = {}
    for old, new in pairs:
        edit = Edit(typed(old) or "", typed(new) or "")
        if not edit.old:
            raise TryllError("--replace has an empty OLD; to add text, replace the words beside it")
        if edit.old == edit.new:
            raise TryllError(f"--replace has {quoted(edit.old)} as both OLD and NEW")
        if edits.setdefault(edit.old, edit) != edit:
            raise TryllError(f"--replace is given {quoted(edit.old)} twice; keep one")
    return list(edits.values())


def _report(plan: Plan, changes: Changes) -> None:
    """What planning found. Raises TryllError if it is of no use to go on."""
    reasons: Counter[str] = Counter()
    for turn, why in plan.skipped.items():
        reasons[why] += 1
        if reasons[why] <= _MAX_NAMED:
            remark(f"Skipping {turn}: {why}.")
    for why, count in reasons.items():
        if count > _MAX_NAMED:
            remark(f"Skipping {count - _MAX_NAMED:,} more, each because {why}.")
    for warning in plan.warnings:
        remark(f"warning: {warning}")
    for note in changes.notes:
        remark(note)
    if changes.edits_anything and plan.originals:
        remark(changes.tally())
        changes.check()
    if not plan.lines:
        raise TryllError("no turn can be rerun; check the source, the filters and --upstream")


def _announce(plan: Plan, samples: int | None, rules: Path | None, server: Endpoint) -> None:
    times = samples or 1
    each = f", {times} times each" if times > 1 else ""
    requests = plural(plan.requests * times, "request")
    remark(f"Rerunning {plural(plan.lines, 'turn')}{each}: about {requests} to {server}.")
    if not samples:
        judge = f"by {rules}" if rules else "with no --rules to go by"
        remark(f"A line whose answer looks worse, {judge}, is said again.")
