"""Can the project's schema be read, and will its client come to the relay?"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from tryll_capture.doctor.diagnosis import OR_SNIFF, Diagnosis, fault
from tryll_capture.doctor.ports import same_place
from tryll_capture.project import SchemaSetup
from tryll_capture.project.editors import Project
from tryll_capture.project.recordable import PYTHON_FILE
from tryll_capture.project.server import AUTO, find_server
from tryll_capture.settings import Settings
from tryll_capture.system.address import Endpoint
from tryll_protocol.errors import FormatError, TryllError

_MENUS = {
    "unity": "Edit > Project Settings > Tryll Client",
    "unreal": "Edit > Project Settings > Plugins > Tryll Client",
}
_TOOL_WINDOWS = Diagnosis(
    "note",
    "settings",
    "Tryll's tool windows (Chat, Dialog Lab) connect to a server themselves, and Play shares that",
    f"close them before Play; {OR_SNIFF}",
)


def check_project(setup: SchemaSetup) -> Iterator[Diagnosis]:
    if project := setup.project:
        name = f"{project.host.title()} project {setup.exporter.project_name}"
        yield Diagnosis("ok", "project", f"{name} in {project.root}")
    yield from (fault("schema", text) for text in setup.faults)
    yield from (Diagnosis("note", "schema", text) for text in setup.remarks)
    if setup.source:
        protocol = f"protocol {setup.schema.version}" if setup.schema.version else "no version"
        text = f"{len(setup.schema.messages)} messages, {protocol}, from {setup.source}"
        yield Diagnosis("ok", "schema", text)
    elif not setup.faults:
        yield Diagnosis(
            "note",
            "project",
            "none was found, so its settings were not checked and node parameters are not decoded",
            "run this in a Unity or Unreal project, or give --project",
        )


def check_package(project: Project, settings: Settings) -> Iterator[Diagnosis]:
    """Our Unity package chooses the ports on each Play, so Tryll's settings stay as they are."""
    yield Diagnosis("ok", "package", "the Unity package sends each Play through the relay")
    python = project.root / PYTHON_FILE
    has_python = python.is_file() and Path(python.read_text("utf-8", "replace").strip()).is_file()
    if not (has_python or shutil.which("tryll-capture")):
        text = "it cannot find the tryll-capture program, so Play starts no daemon"
        yield Diagnosis("fault", "package", text, "run `tryll-capture setup` on this machine")
    if not settings.journal:
        text = "it records in the project's own journal, and commands here read the default one"
        yield Diagnosis(
            "note", "package", text, "run `tryll-capture setup`, and work in its folder"
        )
    yield _TOOL_WINDOWS


def check_launch(project: Project | None, settings: Settings) -> Iterator[Diagnosis]:
    if settings.launch.strip().lower() != AUTO:
        return
    if project is None:
        yield Diagnosis("fault", "launch", "--launch auto has no project", "give --project")
        return
    try:
        yield Diagnosis("ok", "launch", f"the project's server is {find_server(project)}")
    except TryllError as error:
        yield fault("launch", str(error))


def check_client(project: Project, listen: Endpoint) -> Iterator[Diagnosis]:
    try:
        client = project.client_settings()
    except FormatError as error:
        yield fault("settings", str(error))
        return
    faults = []
    target = Endpoint("tcp", client.host, client.port)
    if listen.scheme != "tcp":
        faults.append((f"the plugin speaks TCP, not {listen.scheme}", "listen on a tcp:// URL"))
    elif listen.port and not _reaches(target, listen):
        faults.append((
            f"ServerPort and the host point at {target.authority} and not at {listen.authority}",
            f"set Server Port to {listen.port}, with this machine as the host",
        ))  # fmt: skip
    if client.auto_launch:
        faults.append((
            "Auto Launch Server is on, so the client can start a server of its own",
            "turn Auto Launch Server off",
        ))  # fmt: skip
    if client.model_guard:
        faults.append((
            "EnablePlayModeModelGuard is on, so Play runs the launcher even without Auto Launch",
            "turn Enable Play Mode Model Guard off",
        ))  # fmt: skip
    place = f"in {_MENUS[project.host]} ({client.file.relative_to(project.root).as_posix()})"
    for index, (problem, cure) in enumerate(faults, 1):
        alternative = f"; or run `tryll-capture setup`; {OR_SNIFF}" if index == len(faults) else ""
        text = f"{problem}, which bypasses the relay"
        yield Diagnosis("fault", "settings", text, f"{place}, {cure}{alternative}")
    if not faults:
        yield Diagnosis("ok", "settings", f"the client connects to {target.authority}")
        if project.host == "unity":
            yield _TOOL_WINDOWS


def _reaches(target: Endpoint, listen: Endpoint) -> bool:
    everywhere = listen.host in ("0.0.0.0", "::") and target.port == listen.port
    return everywhere or same_place(target, listen)
