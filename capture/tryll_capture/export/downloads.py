"""`GET /v1/export`. The work is a child's, so that it never takes the relay's time."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import anyio
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tryll_capture.control.server import Controls
from tryll_capture.control.status import Unmet
from tryll_capture.export.request import FORMATS, ExportRequest, ExportTask
from tryll_capture.journal.write.records import Flush
from tryll_capture.settings import Settings
from tryll_capture.system.channel import REFUSED, ChannelClosed
from tryll_capture.system.children import start_child
from tryll_protocol.errors import TryllError

_AT_ONCE = 4
_STALLED_S = 60.0


def export_route(controls: Controls, settings: Settings, paths: Sequence[Path] = ()) -> Route:
    return Route("/v1/export", Download(controls, settings, paths), methods=["GET"])


class Download:
    """An ASGI app that exports the journal, or `paths`, as its query string asks."""

    def __init__(self, controls: Controls, settings: Settings, paths: Sequence[Path] = ()) -> None:
        self._controls = controls
        self._settings = settings
        self._paths = list(map(str, paths))
        self._slots = anyio.Semaphore(_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = ExportRequest.from_query(Request(scope).query_params.multi_items())
        if not self._paths and request.wait:
            await self._controls.command(Flush())
        async with self._slots, start_child("tryll_capture.export.worker") as child:
            try:
                await child.send(ExportTask(request, self._settings, self._paths))
                name = await child.receive(str)
            except ChannelClosed:
                code, cause = await child.wait()
                raise (TryllError if code == REFUSED else Unmet)(cause) from None
            with anyio.CancelScope() as stalled:

                async def body() -> AsyncIterator[bytes]:
                    async for chunk in child.items(bytes):
                        stalled.deadline = anyio.current_time() + _STALLED_S
                        yield chunk
                        stalled.deadline = float("inf")
                    if (await child.wait()).code:
                        stalled.cancel()  # cutting the connection shows that it is not whole
                        await anyio.sleep_forever()

                headers = {
                    "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}",
                    "Cache-Control": "no-store",
                    "X-Content-Type-Options": "nosniff",
                }
                response = StreamingResponse(
                    body(), 200, headers, FORMATS[request.format].media_type
                )
                with suppress(OSError):
                    await response(scope, receive, send)
