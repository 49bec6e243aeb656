"""The whole demo: the simulated game, a real daemon, and the simulated server."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, chdir
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import anyio

from tryll_capture.daemon.scratch import ScratchDaemon, scratch_daemon
from tryll_capture.demo import village_story
from tryll_capture.demo.game import play
from tryll_capture.demo.server import simulated_server
from tryll_capture.demo.story import PUZZLE
from tryll_capture.demo.village_game import play_week
from tryll_capture.demo.village_model import simulated_model
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.write.records import Label, Tag
from tryll_capture.recordings.opening import open_source
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.settings import Settings
from tryll_capture.system.address import Endpoint
from tryll_capture.system.files import replacing
from tryll_capture.system.signals import on_interrupt

_HUMAN_SPEED, _HUMAN_THINK_S = 0.12, 3.0
_OVERLOOKED = 0.1
"""The share of answers in which the served model ignores a memory, as real ones do."""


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


async def record_village(output: Path) -> Exported | None:
    """Like `record`, for the week of a game that uses a model server. Each day is a tag."""
    with anyio.CancelScope() as scope, on_interrupt(scope.cancel):
        anywhere = Endpoint("http", "127.0.0.1", 0)
        async with simulated_model(anywhere) as server, _relay_to(server) as daemon:
            await play_week(await daemon.relay_url(), lambda day: daemon.command(Tag({"day": day})))
            return await _export(daemon, output, village_story.PUZZLE)
    return None


async def serve_village(endpoint: Endpoint, on_ready: Callable[[Endpoint], None]) -> None:
    """That game's model server alone, until Ctrl+C. Each start rolls the same dice."""
    dice = Random(0)
    async with simulated_model(endpoint, lambda: dice.random() < _OVERLOOKED) as server:
        with anyio.CancelScope() as scope, on_interrupt(scope.cancel):
            on_ready(server)
            await anyio.sleep_forever()


def _relay_to(server: Endpoint) -> AbstractAsyncContextManager[ScratchDaemon]:
    listen = f"{server.scheme}://127.0.0.1:0"
    return scratch_daemon(Settings(listen=listen, upstream=str(server)))


async def _label(daemon: ScratchDaemon, agent_id: int, name: str) -> None:
    await daemon.command(Label(str(agent_id), name))


async def _export(daemon: ScratchDaemon, output: Path, puzzle: str = PUZZLE) -> Exported:
    """`output` is a file, or a folder in which to use the standard name."""
    await daemon.settle()
    return _write(daemon.journal, output, puzzle)


def _write(journal: Path, output: Path, puzzle: str) -> Exported:
    here = Path.cwd()
    # A source takes its schema from the project around the current folder, and this has none.
    with chdir(journal.anchor), open_source(None, Settings(journal=str(journal))) as source:
        job = ExportJob(source)
        if (here / output).is_dir():
            output /= job.file_name()
        with replacing(here / output) as file:
            file.writelines(job.render())
        turns = (each.id for each in TurnReader(source).summaries() if puzzle in (each.input or ""))
        return Exported(output, next(turns, ""))
