"""A real daemon in a child process, with a journal that ends with it."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from tryll_capture.control.client import Daemon
from tryll_capture.control.presence import Presence
from tryll_capture.control.status import Status
from tryll_capture.journal.write.records import Command
from tryll_capture.settings import Settings
from tryll_capture.system.channel import ChannelClosed, Parent, serve_parent
from tryll_capture.system.children import Child, start_child
from tryll_protocol.errors import TryllError

_STARTING_S, _STOPPING_S, _POLL_S = 60, 10, 0.02


class ScratchDaemon(NamedTuple):
    journal: Path
    control: Daemon

    async def relay_url(self) -> str:
        return str((await self._status()).listen)

    async def command(self, command: Command) -> None:
        await run_sync(self.control.command, command)

    async def settle(self) -> None:
        """Wait until it has seen the game hang up."""
        with anyio.move_on_after(_STOPPING_S):
            while (await self._status()).connections:  # noqa: ASYNC110 (another process)
                await anyio.sleep(_POLL_S)

    async def _status(self) -> Status:
        return await run_sync(self.control.status)


@asynccontextmanager
async def scratch_daemon(
    settings: Settings, folder: Path | None = None
) -> AsyncIterator[ScratchDaemon]:
    """It knows no setting but these, and no project unless they name one.

    Its journal lies in `folder`, or in a temporary one. It deletes that folder when this process
    lets go of it, or is killed.
    """
    with ExitStack() as stack:
        if folder is None:
            made = tempfile.TemporaryDirectory(prefix="tryll-scratch-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(made))
        journal = (folder / "journal.db").resolve()
        settings = replace(settings, journal=str(journal), control="127.0.0.1:0", log_level="error")
        async with start_child(__name__) as child:
            try:
                yield ScratchDaemon(journal, await _start(child, settings))
            finally:
                with anyio.move_on_after(_STOPPING_S, shield=True):
                    await child.close()
                    await child.wait()


async def _start(child: Child, settings: Settings) -> Daemon:
    with anyio.move_on_after(_STARTING_S):
        try:
            await child.send(settings)
            return Daemon(await child.receive(Presence))
        except ChannelClosed:
            raise TryllError(f"the daemon did not start: {(await child.wait()).cause}") from None
    raise TryllError(f"the daemon did not start in {_STARTING_S} s; try again")


def _run(parent: Parent) -> None:
    from tryll_capture.daemon.run import run_daemon

    settings = parent.receive(Settings)
    is_let_go = threading.Event()
    threading.Thread(target=_stop_with, args=(parent, is_let_go), daemon=True).start()
    if not (settings.project or settings.schema):
        os.chdir(settings.journal_path.anchor)  # or it would take the project around this folder
    try:
        run_daemon(settings, on_ready=parent.send)
    finally:
        if is_let_go.is_set():
            shutil.rmtree(settings.journal_path.parent, ignore_errors=True)


def _stop_with(parent: Parent, is_let_go: threading.Event) -> None:
    """The channel closes when the parent ends, even if it is killed."""
    with suppress(ChannelClosed):
        parent.receive(None)
    is_let_go.set()
    if sys.platform == "win32":  # There `os.kill` would give it no time to stop its children.
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    serve_parent(_run, low_priority=False)
