"""Files dropped on the page. Each is a private temporary copy, kept only while it is read."""

import secrets
import tempfile
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup
from starlette.exceptions import HTTPException

from tryll_capture.settings import Settings
from tryll_capture.system.files import create_private
from tryll_capture.viewer.query_process import Assignment, QueryProcess
from tryll_protocol.errors import TryllError

MAX_BYTES = 1024**3
MAX_FILES = 4


class Dropped(NamedTuple):
    path: Path
    reader: QueryProcess
    life: anyio.CancelScope


class DroppedFiles:
    """A page keeps its file, and sends it again if it finds that the copy has gone."""

    def __init__(self, settings: Settings, tasks: TaskGroup, idle_s: float) -> None:
        self._settings = settings
        self._tasks = tasks
        self._idle_s = idle_s
        self._files: dict[str, Dropped] = {}

    def find(self, id: str) -> Dropped:
        if id not in self._files:
            raise HTTPException(410, "that file is no longer open; drop it again")
        return self._files[id]

    def close(self, id: str) -> None:
        if dropped := self._files.pop(id, None):
            dropped.life.cancel()

    async def add(self, name: str, chunks: AsyncIterable[bytes]) -> str:
        id = secrets.token_hex(8)
        path = Path(tempfile.gettempdir(), f"tryll-viewer-{id}.json")
        try:
            await _save(path, name, chunks)
        except BaseException:
            _delete(path)
            raise
        while len(self._files) >= MAX_FILES:
            self.close(next(iter(self._files)))
        reader = QueryProcess(
            Assignment(self._settings, str(path), name, temporary=True), self._idle_s
        )
        dropped = self._files[id] = Dropped(path, reader, anyio.CancelScope())
        self._tasks.start_soon(self._keep, id, dropped)
        return id

    async def _keep(self, id: str, dropped: Dropped) -> None:
        try:
            with dropped.life:
                await dropped.reader.run()
        finally:
            self._files.pop(id, None)
            _delete(dropped.path)


async def _save(path: Path, name: str, chunks: AsyncIterable[bytes]) -> None:
    size = 0
    try:
        async with anyio.wrap_file(create_private(path)) as file:
            async for chunk in chunks:
                if (size := size + len(chunk)) > MAX_BYTES:
                    raise HTTPException(413, f"{name} is over 1 GiB; open it with `view FILE`")
                await file.write(chunk)
    except OSError as error:
        cure = "make room in the temp folder"
        raise TryllError(f"cannot copy {name}: {error.strerror}; {cure}") from None


def _delete(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
