"""Sending a recorded reply at its recorded pace, and hanging up where its connection ended."""

from typing import Any

import anyio
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tryll_capture.replay import playback
from tryll_protocol.resending.serving import Delivery, RecordedReply

_HANG_UP = "tryll.hang_up"


def able_to_hang_up(app: ASGIApp) -> ASGIApp:
    """ASGI has no way to drop a connection, so this reaches for uvicorn's own transport."""

    async def with_transport(scope: Scope, receive: Receive, send: Any) -> None:
        await app({**scope, _HANG_UP: send.__self__.transport.close}, receive, send)

    return with_transport


class PacedResponse(Response):
    """It stops as soon as the game hangs up. A `speed` of 0 is instant."""

    def __init__(self, delivery: Delivery, reply: RecordedReply, speed: float) -> None:
        super().__init__()
        self._delivery, self._reply, self._speed = delivery, reply, speed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._deliver, scope, send)
            while (await receive())["type"] != "http.disconnect":
                pass  # the server also says this once the response is whole
            tasks.cancel_scope.cancel()

    async def _deliver(self, scope: Scope, send: Send) -> None:
        delivery, reply = self._delivery, self._reply
        began = anyio.current_time()

        async def until(recorded_ms: float) -> None:
            if self._speed:
                await anyio.sleep_until(began + recorded_ms / 1000 / self._speed)

        headers = dict(delivery.headers)
        first_ms = reply.wait_ms
        if not delivery.is_stream:
            first_ms = reply.duration_ms
            headers["content-length"] = str(sum(map(len, delivery.chunks)))
        await until(first_ms)
        if delivery.status:
            lines = [(name.encode(), value.encode()) for name, value in headers.items()]
            await send({"type": "http.response.start", "status": delivery.status, "headers": lines})
        step_ms = (reply.duration_ms - first_ms) / max(len(delivery.chunks) - 1, 1)
        for number, chunk in enumerate(delivery.chunks):
            await until(first_ms + number * step_ms)
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await until(reply.duration_ms)
        if not delivery.hangs_up:
            await send({"type": "http.response.body"})
            return
        if reply.ending == "cancelled":
            await anyio.sleep(playback.GRACE_S)
        scope[_HANG_UP]()
