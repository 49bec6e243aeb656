"""The viewer's HTTP routes. They run in the relay's event loop, so they only pass bytes on."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from tryll_capture.control.server import json_response, read_body
from tryll_capture.control.status import Status
from tryll_capture.export.downloads import Download
from tryll_capture.journal.write.records import Command
from tryll_capture.settings import Settings
from tryll_capture.viewer.page import assets
from tryll_capture.viewer.server.dropped import DroppedFiles
from tryll_capture.viewer.server.query_process import QueryProcess, WorkerSetup
from tryll_capture.viewer.server.renewal import Renewal
from tryll_protocol.errors import Refusal

IDLE_S = 30.0
"""A tab that is in sight asks several times a second, and one that is hidden not at all."""

_FIRST_QUERY = b'{"ask": "news"}'
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class FileControls:
    """The control API of an exported file, which cannot be changed."""

    def __init__(self, file: Path) -> None:
        self._file = file

    async def status(self) -> Status:
        return Status(journal=str(self._file))

    async def command(self, command: Command) -> None:
        raise Refusal("an exported file is read-only; run `view` without a file for the journal")


@asynccontextmanager
async def viewer_routes(
    settings: Settings,
    token: str,
    paths: Sequence[Path] = (),
    on_erase: list[Callable[[], Awaitable[None]]] | None = None,
    *,
    is_alone: bool = False,
    upstream: str = "",
) -> AsyncIterator[list[BaseRoute]]:
    """For `paths`, or else the journal. Raises TryllError if none of them can be read.

    `token` is the one that guards `/v1/`. A viewer that `is_alone`, with no daemon around it, is
    there to be looked at, so its reading child starts at once.
    """
    async with anyio.create_task_group() as tasks:
        viewer = _Viewer(
            WorkerSetup(settings, list(map(str, paths)), upstream=upstream), token, tasks
        )
        if on_erase is not None:
            on_erase.append(viewer.dropped.erase)
        try:
            if is_alone:
                (await viewer.reader.ask(_FIRST_QUERY)).decoded()
            yield [
                Route("/", _page),
                Route("/renewal", viewer.challenge, methods=["GET"]),
                Route("/renewal", viewer.renew, methods=["POST"]),
                Route("/v1/view/key", viewer.key),
                Route("/v1/view/query", viewer.query, methods=["POST"]),
                Route("/v1/view/files", viewer.drop, methods=["POST"]),
                Route("/v1/view/files/{id}", viewer.close, methods=["DELETE"]),
                Route("/v1/view/files/{id}/query", viewer.query, methods=["POST"]),
                Route("/v1/view/files/{id}/export", viewer, methods=["GET"]),
            ]
        finally:
            tasks.cancel_scope.cancel()


class _Viewer:
    def __init__(self, setup: WorkerSetup, token: str, tasks: TaskGroup) -> None:
        settings = self._settings = setup.settings
        self._token = token
        self._renewal = Renewal(settings.journal_path)
        self.dropped = DroppedFiles(settings, tasks, IDLE_S)
        self.reader = QueryProcess(setup, math.inf if setup.paths else IDLE_S)
        tasks.start_soon(self.reader.run)

    async def query(self, request: Request) -> Response:
        id = request.path_params.get("id")
        reader = (await self.dropped.find(id)).reader if id else self.reader
        try:
            status, body = await reader.ask(await read_body(request))
        except ClientDisconnect:
            return Response(status_code=400)
        return Response(body, status, _HEADERS, "application/json")

    async def drop(self, request: Request) -> Response:
        name = request.query_params.get("name", "the file")
        try:
            id = await self.dropped.add(name, request.stream())
        except ClientDisconnect:
            return Response(status_code=400)
        try:
            dropped = await self.dropped.find(id)
            (await dropped.reader.ask(_FIRST_QUERY)).decoded()
        except BaseException:
            self.dropped.close(id)
            raise
        return json_response({"id": id})

    async def close(self, request: Request) -> Response:
        self.dropped.close(request.path_params["id"])
        return json_response({})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Export a dropped file."""
        path = (await self.dropped.find(scope["path_params"]["id"])).path
        await Download(FileControls(path), self._settings, [path])(scope, receive, send)

    async def key(self, _: Request) -> Response:
        return json_response({"key": await run_sync(self._renewal.issue_key)})

    async def challenge(self, _: Request) -> Response:
        return json_response({"challenge": self._renewal.challenge})

    async def renew(self, request: Request) -> Response:
        signature = await read_body(request)
        if not await run_sync(self._renewal.accepts, signature, request.headers["host"]):
            raise HTTPException(403, "that is not this journal's key; run `tryll-capture view`")
        return json_response({"token": self._token})


def _page(_: Request) -> Response:
    """Not async, so that Starlette reads the disk in a thread."""
    page, policy = assets.served_page()
    return Response(page, 200, _HEADERS | {"Content-Security-Policy": policy}, "text/html")
