"""The whole demo: the simulated game, a real daemon, and the simulated server."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio

from tryll_capture.daemon.scratch import ScratchDaemon, scratch_daemon
from tryll_capture.demo.game import play
from tryll_capture.demo.server import simulated_server
from tryll_capture.demo.story import PUZZLE
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.write.records import Label
from tryll_capture.recordings.opening import open_source
from tryll_capture.settings import Settings
from tryll_capture.system.address import Endpoint
from tryll_capture.system.files import replacing
from tryll_capture.system.signals import on_interrupt

_HUMAN_SPEED, _HUMAN_THINK_S = 0.12, 3.0


class Exported(NamedTuple):
    path: Path
    puzzle: str
    """The id of the turn that is worth a look, if it was played."""


async def record(output: Path) -> Exported | None:
    """Play the story once and export it. None if Ctrl+C came first."""
    with anyio.CancelScope() as scope, on_interrupt(scope.cancel):
        async with simulated_server() as server, _relay_to(server) as daemon:
            await play(await daemon.relay_url(), on_agent=partial(_label, daemon))
            return await _export(daemon, output)
    return None


async def play_live(
    output: Path | None, on_ready: Callable[[ScratchDaemon], None]
) -> Exported | None:
    """Play at human speed until Ctrl+C, and then export if there is an `output`."""
    with anyio.CancelScope() as starting, on_interrupt(starting.cancel):
        async with simulated_server(speed=_HUMAN_SPEED) as server, _relay_to(server) as daemon:
            listen, label = await daemon.relay_url(), partial(_label, daemon)
            with anyio.CancelScope() as playing, on_interrupt(playing.cancel):
                on_ready(daemon)
                await play(listen, think_s=_HUMAN_THINK_S, forever=True, on_agent=label)
            return await _export(daemon, output) if output else None
    return None


def _relay_to(server: Endpoint) -> AbstractAsyncContextManager[ScratchDaemon]:
    return scratch_daemon(Settings(listen="tcp://127.0.0.1:0", upstream=str(server)))


async def _label(daemon: ScratchDaemon, agent_id: int, name: str) -> None:
    await daemon.command(Label(str(agent_id), name))


async def _export(daemon: ScratchDaemon, output: Path) -> Exported:
    """`output` is a file, or a folder in which to use the standard name."""
    await daemon.settle()
    return _write(daemon.journal, output)


def _write(journal: Path, output: Path) -> Exported:
    here = Path.cwd()
    # A source takes its schema from the project around the current folder, and this has none.
    with chdir(journal.anchor), open_source(None, Settings(journal=str(journal))) as source:
        job = ExportJob(source)
        if (here / output).is_dir():
            output /= job.file_name()
        with replacing(here / output) as file:
            file.writelines(job.render())
        turns = (event.turn for event in source.events() if event.payload.get("text") == PUZZLE)
        return Exported(output, next(turns, ""))
