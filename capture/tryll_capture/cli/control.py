"""`status`, and the commands that change what is recorded."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from tryll_capture.cli.confirm import Yes, confirm
from tryll_capture.cli.options import AsJson, Config, Journal, Text, print_json, remark, typed
from tryll_capture.control import client
from tryll_capture.control.status import Status, Unmet
from tryll_capture.journal.format.locks import daemon_runs
from tryll_capture.journal.format.store import UNCLEAN
from tryll_capture.journal.write import records
from tryll_capture.settings import load_settings
from tryll_capture.system.tags import parse_tags
from tryll_protocol.text import one_line, plural

_STOPPING_S = 60.0


def status(as_json: AsJson = False, journal: Journal = None, config: Config = None) -> None:
    """Show the state of the daemon and the journal."""
    found = client.status(_path(journal, config))
    if as_json:
        print_json(found)
        return
    for name, value in _describe(found):
        print(f"{name:<9} {one_line(value)}")


def pause(journal: Journal = None, config: Config = None) -> None:
    """Stop recording. Traffic is still forwarded."""
    _send(_path(journal, config), records.Pause(), "")


def resume(journal: Journal = None, config: Config = None) -> None:
    """Record again after `pause` or `discard`, leaving a gap marker."""
    _send(_path(journal, config), records.Resume(), "")


def clear(yes: Yes = False, journal: Journal = None, config: Config = None) -> None:
    """Erase all that is recorded, and carry on."""
    _send(_confirmed(_path(journal, config), yes), records.Clear(), "Erased. ")


def discard(yes: Yes = False, journal: Journal = None, config: Config = None) -> None:
    """Erase all that is recorded, and record nothing until `resume`."""
    _send(_confirmed(_path(journal, config), yes), records.Discard(), "Erased. ")


def mark(
    text: Text,
    turn: Annotated[str, typer.Option(metavar="ID", help="The turn that it is about.")] = "",
    journal: Journal = None,
    config: Config = None,
) -> None:
    """Put a bookmark in the journal."""
    _send(_path(journal, config), records.Mark(text, turn), "Marked. ")


def tag(
    tags: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...")],
    journal: Journal = None,
    config: Config = None,
) -> None:
    """Tag the turns that begin from now on. `KEY=` removes a tag."""
    command = records.Tag(parse_tags(typed(pair) or "" for pair in tags))
    _send(_path(journal, config), command, "Tagged. ")


def label(agent: Text, text: Text, journal: Journal = None, config: Config = None) -> None:
    """Name an agent. AGENT is EPOCH:ID, or a bare id for the newest that has it."""
    _send(_path(journal, config), records.Label(agent, text), "Labelled. ")


def stop(
    when_idle: Annotated[
        bool,
        typer.Option("--when-idle", help="Stop recording now, and end once the game hangs up."),
    ] = False,
    journal: Journal = None,
    config: Config = None,
) -> None:
    """End the daemon, and wait until it has written everything."""
    path = _path(journal, config)
    daemon = client.Daemon.find(path)
    if daemon is None:
        remark(f"No daemon is running on {path}.")
        return
    found = daemon.command(records.Stop(when_idle))
    # An HTTP client comes and goes, so the daemon also waits to see whether it is back.
    if when_idle and (found.connections or (found.listen or "").startswith("http")):
        remark("Recording has stopped. The daemon forwards on, and ends when the game hangs up.")
        return
    deadline = time.monotonic() + _STOPPING_S
    while daemon_runs(path):
        if time.monotonic() > deadline:
            raise Unmet(f"the daemon (pid {daemon.pid}) is still writing; wait, or end it")
        time.sleep(0.02)
    if UNCLEAN in client.status(path).warnings:
        raise Unmet("the daemon has stopped without recording its newest messages; see its log")
    remark("Stopped.")


def _send(path: Path, command: records.Command, done: str) -> None:
    existed = path.exists()
    found = client.send(path, command)
    remark(f"{done if existed else ''}The state is {found.state}.")
    if not found.running:  # perhaps the user means another journal, which is still recording
        what = "No daemon is running on" if existed else "There was no daemon and no journal at"
        remark(f"{what} {path}. If you mean another, give its --journal or --config.")


def _path(journal: Path | None, config: Path | None) -> Path:
    return load_settings(config, journal=journal).journal_path


def _confirmed(path: Path, yes: bool) -> Path:
    if not yes:
        confirm(f"Erase everything in {path}?", "erased")
    return path


def _describe(status: Status) -> Iterator[tuple[str, str]]:
    yield "state", status.state
    if status.stopping:
        yield "daemon", f"no longer recording, and ends when the game hangs up; pid {status.pid}"
    else:
        yield "daemon", f"running, pid {status.pid}" if status.running else "not running"
    if status.upstream:
        yield "relay", f"{status.listen} -> {status.upstream}"
    for name, server in status.routes.items():
        yield "route", f"{status.listen}/to/{name} -> {server}"
    for name, value in (("feed", status.connect), ("packets", status.packets)):
        if value:
            yield name, value
    if status.running:
        yield "control", str(status.control)
        yield "schema", f"{status.schema or 'the built-in core'}, protocol {status.schema_protocol}"
        yield "live", plural(status.connections, "connection")
    yield "journal", f"{status.journal} ({status.journal_bytes / 2**20:.1f} MiB)"
    yield "kept", f"{plural(status.turns, 'turn')}, {plural(status.events, 'event')}"
    gone = status.evicted
    yield "evicted", f"{plural(gone.turns, 'turn')}, {plural(gone.observations, 'event')}"
    if status.missed:
        yield "missed", f"{plural(status.missed, 'message')}, forwarded but not recorded"
    if status.undecoded:
        yield "undecoded", f"{plural(status.undecoded, 'message')}, forwarded but not understood"
    for route, count in status.other_requests.items():
        yield "no turn", f"{plural(count, 'request')}: {route}"
    if status.tags:
        yield "tags", ", ".join(f"{key}={value}" for key, value in status.tags.items())
    if status.recorder and status.recorder.restarts:
        yield "recorder", f"restarted {plural(status.recorder.restarts, 'time')}"
    if status.otlp:
        yield (
            "otlp",
            ", ".join(f"{key} {value}" for key, value in status.otlp.items() if value != ""),
        )
    yield from (("warning", warning) for warning in status.warnings)
    if status.hint:
        yield "hint", status.hint
