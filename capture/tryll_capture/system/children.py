"""Child processes of our own. They start alike on every system, as `python -m`."""

import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import anyio
import msgspec
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from tryll_capture.system.channel import LENGTH, ChannelClosed, packed

_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)


class Exit(NamedTuple):
    code: int
    """0, `channel.REFUSED`, `channel.RAISED`, or whatever the system made of a kill."""
    cause: str
    """One line, which never quotes a conversation."""


class Child:
    """The parent's end of the channel. A cancelled `send` or `receive` leaves it unusable."""

    def __init__(self, process: Process) -> None:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self.pid = process.pid
        self._process = process
        self._input, self._errors = process.stdin, process.stderr
        self._output = BufferedByteReceiveStream(process.stdout)

    async def send(self, item: object) -> None:
        await self.send_packed(packed(item))

    async def send_packed(self, data: bytes) -> None:
        try:
            await self._input.send(data)
        except _PIPE_ERRORS:
            raise ChannelClosed from None

    async def receive(self, kind: Any) -> Any:
        try:
            (length,) = LENGTH.unpack(await self._output.receive_exactly(LENGTH.size))
            data = await self._output.receive_exactly(length)
        except _PIPE_ERRORS:
            raise ChannelClosed from None
        return msgspec.msgpack.decode(data, type=kind)

    async def items(self, kind: Any) -> AsyncIterator[Any]:
        """Until the channel closes."""
        with suppress(ChannelClosed):
            while True:
                yield await self.receive(kind)

    async def close(self) -> None:
        """Tell the child that nothing more comes. It can still send."""
        with suppress(*_PIPE_ERRORS):
            await self._input.aclose()

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(OSError):
                self._process.kill()

    async def wait(self) -> Exit:
        """Until it has ended."""
        said = b""
        with suppress(*_PIPE_ERRORS):
            async for chunk in self._errors:
                said = (said + chunk)[-4096:]
        code = await self._process.wait()
        last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
        return Exit(code, last_line or f"exit code {code}")


@asynccontextmanager
async def start_child(module: str) -> AsyncIterator[Child]:
    """Run `module`, which calls `channel.serve_parent`, and kill it if it outlasts the block.

    It has a process group of its own, so that Ctrl+C reaches the daemon alone and the daemon
    decides when its children end. A child should end by itself when the channel closes.
    Raises OSError if it cannot start.
    """
    # -P keeps the current folder, which is the user's, off the module path.
    process = await start_apart([sys.executable, "-P", "-m", module])
    child = Child(process)
    try:
        yield child
    finally:
        child.kill()
        with anyio.CancelScope(shield=True), suppress(*_PIPE_ERRORS):
            await process.aclose()


async def start_apart(command: list[str]) -> Process:
    """With all three pipes, no window, and a process group of its own."""
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        return await anyio.open_process(command, creationflags=flags)
    return await anyio.open_process(command, start_new_session=True)
