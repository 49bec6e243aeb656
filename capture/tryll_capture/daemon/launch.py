"""`--launch`: the user's server, started before the relay and stopped with it."""

import asyncio
import subprocess
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path

import anyio
import structlog

from tryll_capture.project.editors import find_project
from tryll_capture.project.server import AUTO, server_command
from tryll_capture.settings import Settings
from tryll_capture.system.address import Endpoint, is_loopback
from tryll_capture.system.process_tree import ProcessTree
from tryll_protocol.errors import TryllError

START_SECONDS = 120.0

_POLL_SECONDS = 0.05
_CONNECT_SECONDS = 0.5
"""Windows takes two seconds to report a refusal."""

_EXIT_CODES = {
    3: "Tryll's code for a port in use",
    4: "Tryll's code for bad arguments",
    126: "the shell's code for a program that cannot be run",
    127: "the shell's code for a program that was not found",
    9009: "cmd's code for a program that was not found",
}


log = structlog.get_logger()


def launched_server(
    settings: Settings, on_exit: Callable[[str], None]
) -> AbstractAsyncContextManager[None]:
    """The server that `settings.launch` names, on the upstream's port."""
    upstream = Endpoint.parse(settings.upstream)
    host, port = upstream.hosts[0], upstream.port
    if settings.launch.strip().lower() != AUTO:
        return launched(settings.launch, host, port, on_exit)
    if upstream.scheme != "tcp" or not is_loopback(host):
        raise TryllError(
            f"--launch auto starts a Tryll server on this machine, and --upstream is {upstream};"
            " give one such as tcp://127.0.0.1:9200"
        )
    project = find_project(Path(settings.project), "--launch auto needs one as --project")
    command = server_command(project, port)
    log.info("launching", command=subprocess.list2cmdline(command))
    # The server looks for its data in the folder that it is run from.
    return launched(command, "127.0.0.1", port, on_exit, cwd=Path(command[0]).parent)


@asynccontextmanager
async def launched(
    command: str | Sequence[str],
    host: str,
    port: int,
    on_exit: Callable[[str], None],
    start_seconds: float = START_SECONDS,
    cwd: Path | None = None,
) -> AsyncIterator[None]:
    """Runs `command`, as `ProcessTree.start` does, and enters once the port accepts.

    `on_exit` hears why the server ended, unless it was we who ended it.
    """
    if await _accepts(host, port):
        raise TryllError(
            f"--launch: something already listens on {host}:{port}, so the port is in use;"
            " stop it, choose another --upstream, or leave out --launch"
        )
    try:
        tree = await ProcessTree.start(command, cwd)
    except (OSError, ValueError) as error:
        raise TryllError(f"--launch: the command cannot start: {error}") from None
    try:
        await _until_listening(tree, host, port, start_seconds)
        # Not a task group, which would wrap the caller's exceptions in a group.
        watcher = asyncio.create_task(_report_exit(tree, on_exit))
        try:
            yield
        finally:
            watcher.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            await tree.stop()


async def _until_listening(tree: ProcessTree, host: str, port: int, seconds: float) -> None:
    with anyio.move_on_after(seconds):
        while not await _accepts(host, port):
            if (code := tree.returncode) is not None:
                raise TryllError(
                    f"--launch: the command {_ending(code)} before it listened on {host}:{port};"
                    " try it in a terminal"
                )
            await anyio.sleep(_POLL_SECONDS)
        return
    raise TryllError(
        f"--launch: the command did not listen on {host}:{port} within {seconds:g} s;"
        " give its --port and our --upstream the same port"
    )


async def _report_exit(tree: ProcessTree, on_exit: Callable[[str], None]) -> None:
    on_exit(f"the launched server {_ending(await tree.wait())}")


async def _accepts(host: str, port: int) -> bool:
    with suppress(OSError), anyio.move_on_after(_CONNECT_SECONDS):
        async with await anyio.connect_tcp(host, port):
            return True
    return False


def _ending(code: int) -> str:
    if code < 0:
        return f"was ended by signal {-code}"
    if code > 0xFFFF:  # Windows reports a crash as an NTSTATUS, which is looked up in hex.
        return f"exited with code 0x{code:08X}"
    return f"exited with code {code}" + (f" ({_EXIT_CODES[code]})" if code in _EXIT_CODES else "")
