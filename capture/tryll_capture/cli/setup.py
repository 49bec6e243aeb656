"""`schema` and `doctor`: what was found, and what is wrong."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from tryll_capture.cli.options import (
    AsJson,
    Config,
    Journal,
    Project,
    SchemaPath,
    print_json,
    remark,
)
from tryll_capture.doctor import examine
from tryll_capture.reading.opening import load_setup
from tryll_capture.settings import load_settings
from tryll_protocol.errors import FormatError
from tryll_protocol.schema.describe import changes_from_core, counts, listing
from tryll_protocol.text import one_line, tidy


def schema(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="A project, a plugin folder, a .bfbs or a .fbs."),
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show the schema at PATH, or else the one that `run` would use."""
    setup = load_setup(load_settings(config, schema=path))
    if setup.failed:
        raise FormatError(setup.faults[-1])
    for warning in setup.warnings:
        remark(f"warning: {warning}")
    found = setup.schema
    if as_json:
        stamps = {"version": found.version, "fingerprint": found.fingerprint}
        print_json(stamps | tidy(msgspec.to_builtins(found, str_keys=True)))
        return
    lines = [
        f"source       {setup.source or 'the built-in core'}",
        f"protocol     {found.version or 'not named, so it is trusted'}",
        f"fingerprint  {found.fingerprint or 'not named'}",
        f"found        {counts(found)}",
        *(f"changed      {change}" for change in changes_from_core(found)),
        "",
        *listing(found),
    ]
    print("\n".join(map(one_line, lines)))


def doctor(
    listen: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the game connects, as for `run`.")
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Where its server is, as for `run`.")
    ] = None,
    connect: Annotated[
        str | None, typer.Option(metavar="URL", help="A feed to check instead.")
    ] = None,
    project: Project = None,
    schema: SchemaPath = None,
    as_json: AsJson = False,
    journal: Journal = None,
    config: Config = None,
) -> None:
    """Find faults in the set-up, and say how to cure each."""
    way_in = {"listen": listen, "upstream": upstream, "connect": connect}
    settings = load_settings(config, **way_in, project=project, schema=schema, journal=journal)
    findings = list(examine(settings, given={key for key, url in way_in.items() if url}))
    faults = sum(finding.level == "fault" for finding in findings)
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            level = "FAULT" if finding.level == "fault" else finding.level
            print(f"{level:<6}{finding.topic:<10}{one_line(finding.text)}")
            if finding.cure:
                print(f"{'':<6}{'cure':<10}{one_line(finding.cure)}")
        print(f"\n{faults or 'No'} fault{'s' * (faults != 1)} found.")
    if faults:
        raise typer.Exit(1)
