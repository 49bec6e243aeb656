"""The viewer with a server of its own, for recordings or for a journal that has no daemon."""

import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from tryll_capture.control import client
from tryll_capture.control.server import Controls, control_routes, serving
from tryll_capture.control.status import Status
from tryll_capture.export.downloads import export_route
from tryll_capture.journal.write.records import Command
from tryll_capture.settings import Settings
from tryll_capture.system.address import Endpoint, bound, listen_socket
from tryll_capture.system.signals import on_interrupt
from tryll_capture.system.tasks import ungrouped
from tryll_capture.viewer.server.routes import FileControls, viewer_routes

if TYPE_CHECKING:
    from tryll_capture.viewer.server.experiments import Experiments

_ANY_PORT = Endpoint("http", "127.0.0.1", 0)


class _JournalControls:
    """Through a daemon if one starts meanwhile, or else directly."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal

    async def status(self) -> Status:
        return await run_sync(client.status, self._journal, abandon_on_cancel=True)

    async def command(self, command: Command) -> None:
        await run_sync(client.send, self._journal, command)


async def serve(
    settings: Settings,
    paths: Sequence[Path],
    ready: Callable[[str, str], None],
    experiments: "Experiments | None" = None,
) -> None:
    """Until Ctrl+C. `ready` is told the address and the token."""
    token, stopping = secrets.token_urlsafe(32), anyio.Event()
    controls: Controls = (
        FileControls(paths[0]) if paths else _JournalControls(settings.journal_path)
    )
    with (
        ungrouped(),
        listen_socket(_ANY_PORT) as listener,
        anyio.CancelScope() as starting,
        on_interrupt(starting.cancel),
    ):
        upstream = experiments.upstream if experiments else ""
        async with viewer_routes(
            settings, token, paths, is_alone=True, upstream=upstream
        ) as routes:
            routes += experiments.routes() if experiments else []
            routes += [*control_routes(controls), export_route(controls, settings, paths)]
            with on_interrupt(stopping.set):
                async with serving(routes, listener, token):
                    ready(str(bound(_ANY_PORT, listener)), token)
                    await stopping.wait()
