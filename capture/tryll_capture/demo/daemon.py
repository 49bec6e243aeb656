"""A real daemon in a process of its own, which none of the user's settings can reach."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.to_thread
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from tryll_capture.control import presence
from tryll_capture.control.client import Daemon
from tryll_capture.control.status import Status
from tryll_capture.journal.records import Label
from tryll_capture.settings import ENVIRONMENT_PREFIX, Settings
from tryll_capture.system.address import Endpoint
from tryll_capture.system.children import child, take_stdin
from tryll_protocol.errors import TryllError

_STARTING_S, _STOPPING_S, _POLL_S = 60, 10, 0.02
_MAX_LINE = 4096


class ScratchDaemon(NamedTuple):
    journal: Path
    control: Daemon

    async def relay_url(self) -> str:
        return str((await self._status()).listen)

    async def label(self, agent_id: int, name: str) -> None:
        await anyio.to_thread.run_sync(self.control.command, Label(str(agent_id), name))

    async def settle(self) -> None:
        """Wait until it has seen the game hang up."""
        with anyio.move_on_after(_STOPPING_S):
            while (await self._status()).state != "idle":  # noqa: ASYNC110 (another process)
                await anyio.sleep(_POLL_S)

    async def viewer_url(self) -> str:
        arguments = ("view", "--no-browser", "--journal", str(self.journal))
        async with child("tryll_capture", *arguments, environment=_environment()) as view:
            if await view.wait():
                raise TryllError(f"the viewer did not start: {await _last_words(view)}")
            assert view.stdout
            line = await BufferedByteReceiveStream(view.stdout).receive_until(b"\n", _MAX_LINE)
        return line.decode().strip()

    async def _status(self) -> Status:
        return await anyio.to_thread.run_sync(self.control.status)


@asynccontextmanager
async def scratch_daemon(upstream: Endpoint) -> AsyncIterator[ScratchDaemon]:
    """It relays to `upstream`. Its processes and its journal end with the block."""
    with tempfile.TemporaryDirectory(prefix="tryll-demo-", ignore_cleanup_errors=True) as folder:
        journal = Path(folder, "journal.db").resolve()  # noqa: ASYNC240 (just made, and local)
        async with child(__name__, str(journal), str(upstream), environment=_environment()) as run:
            try:
                yield ScratchDaemon(journal, await _ready(run, journal))
            finally:
                with anyio.move_on_after(_STOPPING_S, shield=True):
                    assert run.stdin
                    await run.stdin.aclose()
                    await run.wait()


async def _ready(daemon: Process, journal: Path) -> Daemon:
    with anyio.move_on_after(_STARTING_S):
        while not (found := presence.read(journal)):
            if daemon.returncode is not None:
                raise TryllError(f"the demo's daemon did not start: {await _last_words(daemon)}")
            await anyio.sleep(_POLL_S)
        return Daemon(found)
    raise TryllError(f"the demo's daemon did not start in {_STARTING_S} s; try again")


async def _last_words(process: Process) -> str:
    assert process.stderr
    said = b"".join([chunk async for chunk in process.stderr])
    return said.decode(errors="replace").strip().rpartition("\n")[2]


def _environment() -> dict[str, str]:
    return {key: text for key, text in os.environ.items() if not key.startswith(ENVIRONMENT_PREFIX)}


def _main(journal: str, upstream: str) -> None:
    from tryll_capture.daemon.run import run_daemon

    threading.Thread(target=_stop_after, args=(take_stdin(),), daemon=True).start()
    os.chdir(Path(journal).anchor)  # Out of the user's project, whose schema it would take.
    free = "127.0.0.1:0"
    run_daemon(
        Settings(
            journal=journal,
            upstream=upstream,
            listen=f"tcp://{free}",
            control=free,
            log_level="error",
        )
    )


def _stop_after(lifeline: int) -> None:
    """The pipe closes when the demo ends, even if it is killed."""
    with suppress(OSError):
        os.read(lifeline, 1)
    if sys.platform == "win32":  # There `os.kill` would give it no time to stop its children.
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    _main(*sys.argv[1:])
