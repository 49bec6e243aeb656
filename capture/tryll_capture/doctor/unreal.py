"""The steps by which the Unreal editor comes to use the relay, and how far the user has got.

The editor always runs its launcher. That reuses what listens on the project's port only if the
plugin's own server says hello there in time, and if the editor has itself once started a server
on that port with the same settings. docs/unreal.md has the same steps.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from tryll_capture.control.status import Status
from tryll_capture.doctor.diagnosis import OR_SNIFF, Diagnosis
from tryll_capture.doctor.probe import ProbeResult
from tryll_capture.project.editors import Project
from tryll_capture.project.server import find_server
from tryll_protocol.errors import TryllError

_HELLO_S = 1.0
"""How long the launcher waits for a hello."""


class _Step(NamedTuple):
    goal: str
    is_done: bool | None
    """None if that cannot be seen from here."""
    cure: str


def check_steps(
    project: Project,
    status: Status,
    *,
    is_set_up: bool,
    holder: ProbeResult | None,
    server: ProbeResult,
) -> Iterator[Diagnosis]:
    """`holder` is the answer of another program on the relay's port, and `server` the upstream's.

    The faults that keep a step from being done are reported on their own, so these are notes.
    """
    if _is_foreign(project, server):
        yield Diagnosis(
            "note",
            "server",
            f"{_exe_path(server)[:260]} is not the plugin's own server,"
            " so the Unreal editor will bypass the relay",
            f"give `run` the option `--launch auto`; {OR_SNIFF}",
        )
    is_adopted = status.connections > 0
    has_launched: bool | None = None
    if is_adopted or (holder and holder.hello):
        has_launched = True
    elif status.probes and status.hint:  # The launcher has looked at the relay and refused it.
        has_launched = False
    answers = bool(server.hello) and server.seconds < _HELLO_S and not _is_foreign(project, server)

    steps = [
        _Step(
            "the project's settings lead to the relay",
            is_set_up,
            "close the editor and run `tryll-capture setup`",
        ),
        _Step(
            "the editor has once started a server on that port, with today's settings",
            has_launched,
            "the editor ignores Auto Launch Server, so with tryll-capture stopped, press Play once;"
            f" {OR_SNIFF}",
        ),
        _Step(
            "the editor's own server has left the port",
            holder is None,
            "stop Play, close Tryll's windows and wait 60 s",
        ),
        _Step(
            f"the relay runs, and the plugin's server behind it says hello within {_HELLO_S:g} s",
            bool(status.listen) and answers,
            "run `tryll-capture run --launch auto` in the project's folder",
        ),
        _Step(
            "the editor is connected through the relay",
            is_adopted,
            "press Play, and run `tryll-capture doctor` while it plays",
        ),
    ]
    for number, (goal, is_done, cure) in enumerate(steps, 1):
        if is_done:
            yield Diagnosis("ok", f"step {number}", goal)
        else:
            state = "cannot be seen from here" if is_done is None else "to do"
            yield Diagnosis("note", f"step {number}", f"{state}: {goal}", cure)


def _exe_path(server: ProbeResult) -> str:
    return str(server.hello.payload.get("exe_path", "")) if server.hello else ""


def _is_foreign(project: Project, server: ProbeResult) -> bool:
    """Compared as the editor compares them: canonical, ignoring case, and an empty one passes."""
    try:
        own, named = (
            os.path.realpath(p).lower() for p in (find_server(project), _exe_path(server))
        )
    except (TryllError, ValueError):
        return False
    return bool(_exe_path(server)) and own != named
