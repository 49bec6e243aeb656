"""A stand-in for a model server, over HTTP."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

import anyio
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from tryll_capture.control.server import json_response, serving_app
from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.replay.recorded_answers import NotRecorded, RecordedAnswers, Reply
from tryll_capture.system.address import Endpoint, admits, bound, is_our_host, listen_socket
from tryll_protocol.errors import DecodeError
from tryll_protocol.http import bodies
from tryll_protocol.http.requests import CHARACTER_HEADER, character_name, split_character
from tryll_protocol.providers import again
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import Dialect
from tryll_protocol.values import Json, tables, text

_MAX_BODY = 32 * 1024 * 1024
_LOADED: Json = {
    "response": "",
    "message": {"role": "assistant", "content": ""},
    "done": True,
    "done_reason": "load",
}


class ModelReplay:
    """`finished` is set after the first miss if `strict`, and if the recording is erased."""

    def __init__(
        self,
        answers: RecordedAnswers,
        remark: Callable[[str], None],
        *,
        speed: float = 1.0,
        strict: bool = False,
    ) -> None:
        self.misses = 0
        self.finished = anyio.Event()
        self._erased: Erased | None = None
        self._answers, self._remark, self._speed, self._strict = answers, remark, speed, strict

    @asynccontextmanager
    async def listen(self, endpoint: Endpoint, origins: Sequence[str]) -> AsyncIterator[Endpoint]:
        async def guarded(request: Request) -> Response:
            is_ours = is_our_host(request.headers.get("host", ""), origins, address)
            if is_ours and admits(request.headers.getlist("origin"), origins, address):
                return await self._answer(request)
            return _error(403, "this Host or Origin is not allowed; give --allow-origin")

        cors = Middleware(CORSMiddleware, origins, allow_methods=["*"], allow_headers=["*"])
        app = Starlette(
            routes=[Route("/{path:path}", guarded, methods=["GET", "POST"])], middleware=[cors]
        )
        with listen_socket(endpoint) as listener:
            address = bound(endpoint, listener)
            async with serving_app(app, listener):
                yield address
        if self._erased:
            raise self._erased

    async def _answer(self, request: Request) -> Response:
        in_path, target = split_character(request.scope["raw_path"])
        name = character_name(dict(request.headers.raw).get(CHARACTER_HEADER, b"")) or in_path
        path = target.decode("latin-1")
        if request.method != "POST":
            return self._describe(path)
        try:
            dialect, body = dialect_for(path), await _body(request)
            if path.endswith("/apply-template"):
                return json_response({"prompt": _chatml(body)})
            if dialect is None:
                return _error(404, "this route is not replayed")
            asked = dialect.read_request(body, request.url.path)
            if asked is None:  # this is how a game has Ollama load a model
                return json_response(_LOADED | {"model": body.get("model")})
            match = self._answers.match(dialect, asked, name)
        except DecodeError as error:
            return self._miss(400, f"a request cannot be read: {error}")
        except NotRecorded as error:
            return self._miss(404, str(error))
        except Erased as error:
            self._erased = error
            self.finished.set()
            return _error(410, str(error))
        if match.is_substitute:
            self._remark(f"a line that was not recorded was answered with turn {match.turn}")
        return await self._response(dialect, match.reply, stream=asked.stream)

    async def _response(self, dialect: Dialect, reply: Reply, *, stream: bool) -> Response:
        if reply.status != 200 or not stream:
            await self._wait(reply.duration_ms)
            return json_response(reply.body, reply.status)
        media_type, chunks = again.serve(dialect, reply.body, stream=True)

        async def paced() -> AsyncIterator[bytes]:
            await self._wait(reply.wait_ms)
            for chunk in chunks:
                yield chunk
                await self._wait((reply.duration_ms - reply.wait_ms) / len(chunks))

        return StreamingResponse(paced(), media_type=media_type)

    def _describe(self, path: str) -> Response:
        """What clients ask before they talk: whether the server is up, and which models it has."""
        models = list(self._answers.models)
        if path.endswith("/models"):
            listed = [{"id": model, "object": "model"} for model in models]
            return json_response({"object": "list", "data": listed})
        if path.endswith("/api/tags"):
            return json_response({"models": [{"name": each, "model": each} for each in models]})
        if path in ("/", "/health", "/api/version"):
            return json_response({"status": "ok", "version": "replay"})
        return _error(404, "this route is not replayed")

    def _miss(self, status: int, why: str) -> Response:
        self.misses += 1
        self._remark(why)
        response = _error(status, why)
        if self._strict:
            response.background = BackgroundTask(self._finish)  # once the game has the error
        return response

    async def _finish(self) -> None:
        self.finished.set()

    async def _wait(self, ms: float) -> None:
        if self._speed:
            await anyio.sleep(ms / 1000 / self._speed)


async def _body(request: Request) -> Json:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > _MAX_BODY:
            raise DecodeError(f"it is over the limit of {_MAX_BODY:,} bytes")
    return bodies.parse_object(bytes(data))


def _chatml(body: Json) -> str:
    """LLMUnity has the server apply its template, and then sends the result as the prompt."""
    lines = (f"{text(each, 'role')}\n{text(each, 'content')}" for each in tables(body, "messages"))
    return "".join(f"<|im_start|>{line}<|im_end|>\n" for line in lines) + "<|im_start|>assistant\n"


def _error(status: int, why: str) -> Response:
    """With a status that the SDKs do not retry."""
    error = {"message": f"replay: {why}", "type": "not_recorded", "code": status}
    return json_response({"error": error}, status)
