"""Files dropped on the page. Each is a private temporary copy, kept only while it is read.

A copy ends in one of two ways. If it was left unread, or pushed out by others, the page sends the
file again by itself. If `clear` or `discard` erased it, only the user may bring it back.
"""

import secrets
from collections import deque
from collections.abc import AsyncIterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from starlette.exceptions import HTTPException

from tryll_capture.settings import Settings
from tryll_capture.system import scratch
from tryll_capture.viewer.server.query_process import QueryProcess, WorkerSetup
from tryll_protocol.errors import TryllError

MAX_BYTES = 1024**3
MAX_FILES = 4
_REMEMBERED = 100


class Dropped(NamedTuple):
    path: Path
    reader: QueryProcess
    life: anyio.CancelScope


class DroppedFiles:
    def __init__(self, settings: Settings, tasks: TaskGroup, idle_s: float) -> None:
        self._settings = settings
        self._tasks = tasks
        self._idle_s = idle_s
        self._files: dict[str, Dropped] = {}
        self._erased: deque[str] = deque(maxlen=_REMEMBERED)

    async def find(self, id: str) -> Dropped:
        if id in self._files and not await run_sync(self._files[id].path.exists):
            await self.erase()  # another process has erased the journal, and these with it
        if id in self._erased:
            raise HTTPException(409, "the copy of that file was erased; open it again")
        if id not in self._files:
            raise HTTPException(410, "that file is no longer open; drop it again")
        return self._files[id]

    def close(self, id: str) -> None:
        if dropped := self._files.pop(id, None):
            dropped.life.cancel()

    async def erase(self) -> None:
        for id in list(self._files):
            self._erased.append(id)
            self.close(id)

    async def add(self, name: str, chunks: AsyncIterable[bytes]) -> str:
        copy = ExitStack()
        try:
            path = await run_sync(
                copy.enter_context, scratch.temporary(self._settings.journal_path)
            )
            await _save(path, name, chunks)
        except BaseException as error:
            await _delete(copy)
            if isinstance(error, OSError):
                raise TryllError(f"cannot copy {name}: {error.strerror}") from None
            raise
        while len(self._files) >= MAX_FILES:
            self.close(next(iter(self._files)))
        id = secrets.token_hex(8)
        reader = QueryProcess(WorkerSetup(self._settings, [str(path)], name), self._idle_s)
        dropped = self._files[id] = Dropped(path, reader, anyio.CancelScope())
        self._tasks.start_soon(self._keep, id, dropped, copy)
        return id

    async def _keep(self, id: str, dropped: Dropped, copy: ExitStack) -> None:
        try:
            with dropped.life:
                await dropped.reader.run()
        finally:
            self._files.pop(id, None)
            await _delete(copy)


async def _save(path: Path, name: str, chunks: AsyncIterable[bytes]) -> None:
    size = 0
    async with await anyio.open_file(path, "r+b") as file:
        async for chunk in chunks:
            size += len(chunk)
            if size > MAX_BYTES:
                raise HTTPException(413, f"{name} is over 1 GiB; open it with `view FILE`")
            await file.write(chunk)


async def _delete(copy: ExitStack) -> None:
    with anyio.CancelScope(shield=True):
        await run_sync(copy.close)
