"""Child processes of our own. They start alike on every system, as `python -m`."""

import os
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import Process


@asynccontextmanager
async def child(
    module: str, *arguments: str, environment: Mapping[str, str] | None = None
) -> AsyncIterator[Process]:
    """A child with all three pipes, which is killed if it outlasts the block.

    It has a process group of its own, so that Ctrl+C reaches the daemon alone and the daemon
    decides when its children end. A child should end by itself when its stdin does.
    """
    # -P keeps the current folder, which is the user's, off the module path.
    command = [sys.executable, "-P", "-m", module, *arguments]
    process = await start_apart(command, environment)
    try:
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            if process.returncode is None:
                with suppress(OSError):
                    process.kill()
            with suppress(OSError, anyio.BrokenResourceError):
                await process.aclose()


async def start_apart(command: list[str], environment: Mapping[str, str] | None = None) -> Process:
    """With all three pipes, no window, and a process group of its own."""
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        return await anyio.open_process(command, env=environment, creationflags=flags)
    return await anyio.open_process(command, env=environment, start_new_session=True)


def take_stdin() -> int:
    """On Windows a waiting read of the standard input itself would block the loading of DLLs."""
    taken, nothing = os.dup(0), os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return taken


def yield_to_the_game() -> None:
    """Lower this process's priority, for work that may take a core for a while."""
    if sys.platform == "win32":
        from tryll_capture.system import windows

        windows.lower_priority()
    else:
        os.nice(10)
