"""Opening a source: the journal, with or without a daemon, or an exported file."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from tryll_capture import project
from tryll_capture.journal.format import store
from tryll_capture.journal.format.locks import daemon_runs
from tryll_capture.journal.read.render import RenderOptions
from tryll_capture.journal.read.selection import EVERYTHING, Selection
from tryll_capture.journal.read.snapshot import open_journal
from tryll_capture.journal.read.source import Source
from tryll_capture.journal.read.summaries import Progress
from tryll_capture.settings import Settings
from tryll_capture.version import VERSION
from tryll_protocol.errors import FormatError, TryllError

__all__ = ["EVERYTHING", "Selection", "Source", "load_setup", "open_source", "render_options"]


def no_progress(done: int, total: int) -> None:
    pass


def load_setup(settings: Settings) -> project.SchemaSetup:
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


def render_options(settings: Settings, setup: project.SchemaSetup) -> RenderOptions:
    named = bool(settings.project or settings.schema)
    return RenderOptions(
        setup.schema, named, settings.marks, setup.exporter, setup.warnings, settings.reading
    )


@contextmanager
def open_source(
    file: Path | None,
    settings: Settings,
    *,
    barrier: bool = True,
    missing_ok: bool = False,
    progress: Progress = no_progress,
) -> Iterator[Source]:
    """A journal or an exported log; with no `file`, the journal that the settings name.

    Of the default journal, which all games share, it gives the project that the command is run in.
    With `barrier`, a running daemon first commits all that it has forwarded. If it cannot,
    `Source.behind` says why. With `missing_ok`, no journal reads as an empty one.
    """
    setup = load_setup(settings)
    if setup.failed:
        raise FormatError("; ".join(setup.warnings))
    options = render_options(settings, setup)
    if file and not store.is_journal(file):
        from tryll_capture.recordings.cache import open_export  # slow to import

        snapshot, header = open_export(file, progress)
        with closing(snapshot):
            source = Source(snapshot, options, file_header=header)
            source.progress, source.prices = progress, settings.prices
            yield source
        return
    path = file.resolve() if file else settings.journal_path
    live, behind = _meet_daemon(path, barrier) if daemon_runs(path) else (False, "")
    with closing(open_journal(path, missing_ok=missing_ok)) as snapshot:
        own = None if file or settings.journal else setup.exporter.project_name
        source = Source(snapshot, options, live=live, project=own or None)
        source.behind, source.progress, source.prices = behind, progress, settings.prices
        yield source


def _meet_daemon(journal: Path, barrier: bool) -> tuple[bool, str]:
    """Whether a daemon answers for the journal, and why it could not commit, if so."""
    from tryll_capture.control.client import Daemon  # slow to import
    from tryll_capture.journal.write.records import Flush

    daemon = Daemon.find(journal)
    if daemon and barrier:
        try:
            daemon.command(Flush())
        except TryllError as error:
            return True, str(error)
    return daemon is not None, ""


def _system() -> str:
    """`platform` would ask WMI, which is slow."""
    if sys.platform == "win32":
        return "Windows {}.{}.{}".format(*sys.getwindowsversion())
    return f"{os.uname().sysname} {os.uname().release}"
