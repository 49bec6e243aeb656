"""`setup`, `schema` and `doctor`: preparing a project, and finding what is wrong with it."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from tryll_capture.cli.confirm import Yes, confirm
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
from tryll_capture.project.changes import OWN_FOLDER, Change, ProjectChanges
from tryll_capture.project.editors import UNREAL_SETTINGS, find_project
from tryll_capture.project.lines import Lines
from tryll_capture.project.recordable import PACKAGE_FOLDER, changes_to_record
from tryll_capture.recordings.opening import load_setup
from tryll_capture.settings import load_settings
from tryll_protocol.errors import FormatError
from tryll_protocol.text import one_line, plural, tidy
from tryll_protocol.tryll.schema.describe import changes_from_core, counts, listing

_OTHER_ENGINES = "other games need no `setup`, only `run --listen` or `run --connect`"
_NEXT = {
    "unity": "Press Play in Unity. Window > tryll-capture shows the recorder.",
    "unreal": "Run `tryll-capture doctor` in the project's folder, and follow its steps.\n"
    f"Run `setup --undo` before you package the game, and do not commit {UNREAL_SETTINGS}:\n"
    "with Auto Launch Server off, a packaged game starts no server.",
}


def setup(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="A Unity or Unreal project.")
    ] = Path(),
    yes: Yes = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back what it changed.")] = False,
) -> None:
    """Make a Unity or Unreal project recordable, showing each change first."""
    project = find_project(folder, _OTHER_ENGINES)
    if undo:
        changes = ProjectChanges(project.root)
        changes.undo_all()
    else:
        changes = changes_to_record(project)
    listed = changes.listed()
    for line in (f"{project.host.title()} project in {project.root}", *_describe(listed)):
        print(one_line(line), flush=True)
    for path in changes.kept:
        remark(f"warning: {path} has been edited since `setup` wrote it, so it stays")
    if listed and not yes:
        confirm("Make these changes?", "changed")
    changes.apply()

    if not listed:
        print("There is nothing to take back." if undo else "It is set up already.")
    elif not undo:
        print(f"Done. {_NEXT[project.host]}")
    elif (project.root / OWN_FOLDER).exists():
        print(f"Done. Your recordings stay in {OWN_FOLDER}; keep it out of version control.")
    else:
        print("Done.")
    if not (undo or project.has_plugin()):
        remark("warning: no Tryll plugin was found in the project; `doctor` says where it looked")


def _describe(changes: list[Change]) -> Iterator[str]:
    """Each changed line of the project's own files, and our package as a whole."""
    package = [change for change in changes if change.path.startswith(PACKAGE_FOLDER)]
    for verb in dict.fromkeys(map(_verb, package)):
        count = sum(_verb(change) == verb for change in package)
        yield f"{verb} {plural(count, 'file')} of the package in {PACKAGE_FOLDER}"
    for change in changes:
        if change not in package:
            yield f"{_verb(change)} {change.path}"
            before, after = (Lines(data or b"", change.path).texts for data in change[1:])
            matcher = difflib.SequenceMatcher(None, before, after)
            for kind, start, end, new_start, new_end in matcher.get_opcodes():
                if kind != "equal":
                    yield from (f"  - {text}" for text in before[start:end])
                    yield from (f"  + {text}" for text in after[new_start:new_end])


def _verb(change: Change) -> str:
    return "create" if change.before is None else "delete" if change.after is None else "edit"


def schema(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="A project, a plugin folder, a .bfbs or a .fbs."),
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show the schema at PATH, or else the one that `run` would use."""
    loaded = load_setup(load_settings(config, schema=path))
    if loaded.failed:
        raise FormatError(loaded.faults[-1])
    for warning in loaded.warnings:
        remark(f"warning: {warning}")
    found = loaded.schema
    if as_json:
        version = {"version": found.version, "fingerprint": found.fingerprint}
        print_json(version | tidy(msgspec.to_builtins(found, str_keys=True)))
        return
    lines = [
        f"source       {loaded.source or 'the built-in core'}",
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
            lines = finding.cure.split("\n") if finding.topic == "model" else [finding.cure]
            for line in filter(None, lines):
                print(f"{'':<6}{'cure':<10}{one_line(line)}")
        print(f"\n{faults or 'No'} fault{'s' * (faults != 1)} found.")
    if faults:
        raise typer.Exit(1)
