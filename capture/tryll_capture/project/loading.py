"""What `--project`, `--schema` and the configured marks come to."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from tryll_capture.project.editors import Project, find_project, project_around
from tryll_capture.project.schemas import read_schema
from tryll_capture.system.files import read_text
from tryll_protocol.agent_log.model import Exporter
from tryll_protocol.errors import TryllError
from tryll_protocol.text import one_line
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.marks import Marks, locate, with_marks
from tryll_protocol.tryll.schema.model import Schema

_GODOT_FILE = "project.godot"
_GODOT_NAME = re.compile(r'^config/name="(.+)"', re.MULTILINE)


class SchemaSetup(Struct, frozen=True):
    schema: Schema
    exporter: Exporter
    project: Project | None = None
    source: Path | None = None
    """Where the schema came from, or None for the built-in core."""
    faults: tuple[str, ...] = ()
    """Why a project or a schema could not be read."""
    remarks: tuple[str, ...] = ()
    failed: bool = False
    """A fault is in what was asked for by name, and not in a project that was merely found."""

    @property
    def warnings(self) -> tuple[str, ...]:
        outcome = "" if self.source else ". Only the built-in core schema is available"
        return (*(fault + outcome for fault in self.faults), *self.remarks)


def load(project: Path | None, schema: Path | None, marks: Marks) -> SchemaSetup:
    """`schema` wins over the project's own. Whatever cannot be read gives the built-in core."""
    found, source, chosen = None, None, CORE
    faults: list[str] = []
    remarks: list[str] = []
    try:
        found = find_project(project) if project else _nearest_project()
    except TryllError as error:
        faults.append(str(error))
    try:
        if path := schema or (found and found.plugin()):
            source, chosen, remarks = read_schema(path)
    except TryllError as error:
        faults.append(str(error))
    if marks != Marks():
        chosen = with_marks(chosen, marks)
    return SchemaSetup(
        chosen,
        found.exporter() if found else Exporter(project_name=_godot_name()),
        found,
        source,
        tuple(map(one_line, faults)),
        tuple(map(one_line, [*remarks, *_unused_marks(chosen, marks)])),
        failed=bool(faults and (project or schema)),
    )


def _nearest_project() -> Project | None:
    try:
        here = Path.cwd()
    except OSError:
        return None
    return project_around(here)


def _godot_name() -> str:
    """Of the Godot project around the current folder. It has no plugin, and so no schema."""
    with suppress(OSError, TryllError):
        here = Path.cwd()
        for folder in (here, *here.parents):
            if (folder / _GODOT_FILE).is_file():
                name = _GODOT_NAME.search(read_text(folder / _GODOT_FILE))
                return name[1] if name else folder.name
    return ""


def _unused_marks(schema: Schema, marks: Marks) -> Iterator[str]:
    names = {message.name for message in schema.messages.values()}
    for name in sorted((marks.direction.keys() | marks.coalesce.keys()) - names):
        yield f"[marks] names {name}, which is no message of the schema, so it does nothing"
    for path in marks.bulk:
        places = list(locate(schema, path))
        if not any(f.bulk for t, name in places for f in schema.table(t).fields if f.name == name):
            yield f"[marks] names {path}, which is no vector of the schema, so it does nothing"
