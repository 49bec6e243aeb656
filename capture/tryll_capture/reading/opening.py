"""Opening a source: the journal, with or without a daemon, or an exported file."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from tryll_capture import project
from tryll_capture.control.client import Daemon
from tryll_capture.journal import store
from tryll_capture.journal.importer import import_log, scratch_database
from tryll_capture.journal.records import Flush
from tryll_capture.journal.render import RenderOptions
from tryll_capture.journal.selection import EVERYTHING, Selection
from tryll_capture.journal.snapshot import Snapshot
from tryll_capture.journal.source import Source
from tryll_capture.settings import Settings
from tryll_capture.system.files import read_chunks
from tryll_capture.version import VERSION
from tryll_protocol.agent_log.model import Header
from tryll_protocol.agent_log.parse import read_log
from tryll_protocol.errors import FormatError, TryllError

__all__ = ["EVERYTHING", "Selection", "Source", "load_setup", "open_source", "render_options"]

Progress = Callable[[int, int], None]


def no_progress(done: int, total: int) -> None:
    pass


def load_setup(settings: Settings) -> project.Setup:
    """The schema and the exporter block that the settings come to."""
    folder, schema = (Path(text) if text else None for text in (settings.project, settings.schema))
    setup = project.load(folder, schema, settings.marks)
    exporter = replace(
        setup.exporter,
        host=settings.host or setup.exporter.host,
        project_name=settings.project_name or setup.exporter.project_name,
        os=_system(),
        tool=f"tryll-capture {VERSION}",
    )
    return replace(setup, exporter=exporter)


def render_options(settings: Settings, setup: project.Setup) -> RenderOptions:
    named = bool(settings.project or settings.schema)
    return RenderOptions(setup.schema, named, settings.marks, setup.exporter, setup.warnings)


@contextmanager
def open_source(
    file: Path | None,
    settings: Settings,
    *,
    barrier: bool = True,
    missing_ok: bool = False,
    progress: Progress = no_progress,
) -> Iterator[Source]:
    """`file`, or else the journal that the settings name.

    With `barrier`, a running daemon first commits all that it has forwarded. If it cannot,
    `Source.behind` says why. With `missing_ok`, no journal reads as an empty one.
    """
    setup = load_setup(settings)
    if setup.failed:
        raise FormatError("; ".join(setup.warnings))
    options = render_options(settings, setup)
    if file and file.suffix != ".db":
        db, header = _import_file(file)
        with closing(Snapshot(db, file, watch=False)) as snapshot:
            yield Source(snapshot, options, file_header=header)
        return
    path, behind = file.resolve() if file else settings.journal_path, ""
    daemon = Daemon.find(path)
    if daemon and barrier:
        try:
            daemon.command(Flush())
        except TryllError as error:
            behind = str(error)
    with closing(_read_journal(path, missing_ok)) as snapshot:
        source = Source(snapshot, options, live=daemon is not None)
        source.behind = behind
        yield source


def _system() -> str:
    """`platform` would ask WMI, which is slow."""
    if sys.platform == "win32":
        return "Windows {}.{}.{}".format(*sys.getwindowsversion())
    return f"{os.uname().sysname} {os.uname().release}"


def _import_file(file: Path) -> tuple[sqlite3.Connection, Header]:
    try:
        return import_log(read_log(read_chunks(file), str(file)))
    except sqlite3.OperationalError as error:
        raise TryllError(f"cannot index {file}: {error}; make room in the temp folder") from None


def _read_journal(path: Path, missing_ok: bool) -> Snapshot:
    try:
        if store.exists(path):
            return Snapshot(store.connect(path), path, watch=True)
    except store.FAULTS as error:
        raise store.unusable(path, error) from None
    if not missing_ok:
        raise TryllError(
            f"there is no journal at {path}; record one with `tryll-capture run`,"
            " or give --journal or an exported file"
        )
    return Snapshot(scratch_database(), path, watch=False)
