"""A stand-in for a model server, over HTTP."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache

import anyio
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from tryll_capture.control.server import json_response, serving_app
from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.replay.paced_response import PacedResponse, able_to_hang_up
from tryll_capture.replay.recorded_answers import NotRecorded, RecordedAnswers
from tryll_capture.system.address import Endpoint, admits, bound, is_our_host, listen_socket
from tryll_protocol.errors import DecodeError
from tryll_protocol.http import bodies
from tryll_protocol.http.requests import CHARACTER_HEADER, character_name, split_names
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.llama import TEMPLATE_ROUTE
from tryll_protocol.resending import built_answers
from tryll_protocol.resending.question import question_of
from tryll_protocol.resending.serving import delivery_of, wants_stream
from tryll_protocol.resending.stand_ins import StandIns
from tryll_protocol.values import Json, text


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
        self._remark_once = lru_cache(maxsize=16)(remark)

    @asynccontextmanager
    async def listen(self, endpoint: Endpoint, origins: Sequence[str]) -> AsyncIterator[Endpoint]:
        async def guarded(request: Request) -> Response:
            is_ours = is_our_host(request.headers.get("host", ""), origins, address)
            if is_ours and admits(request.headers.getlist("origin"), origins, address):
                return await self._answer(request)
            return _error(403, "this Host or Origin is not allowed; give --allow-origin")

        cors = Middleware(
            CORSMiddleware,
            origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
        app = Starlette(
            routes=[Route("/{path:path}", guarded, methods=["GET", "POST"])], middleware=[cors]
        )
        with listen_socket(endpoint) as listener:
            address = bound(endpoint, listener)
            async with serving_app(able_to_hang_up(app), listener):
                yield address
        if self._erased:
            raise self._erased

    async def _answer(self, request: Request) -> Response:
        named = split_names(request.scope["raw_path"])
        in_header = character_name(dict(request.headers.raw).get(CHARACTER_HEADER, b""))
        name, path = in_header or named.character, named.target.decode("latin-1")
        if request.method != "POST":
            described = built_answers.description(path, list(self._answers.models))
            return json_response(described) if described else _error(404, "no such route")
        target = f"{path}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        try:
            return self._reply(name, target, await _body(request, target))
        except ClientDisconnect:
            return _error(400, "the request broke off")
        except DecodeError as error:
            return self._miss(400, f"a request cannot be read: {error}")
        except NotRecorded as error:
            return self._miss(404, str(error))
        except Erased as error:
            self._erased = error
            self.finished.set()
            return _error(410, str(error))

    def _reply(self, name: str, target: str, body: Json | None) -> Response:
        question = question_of(target, body)
        if question is None:
            return json_response(built_answers.model_loaded(body or {}))
        if question.route.endswith(TEMPLATE_ROUTE):
            return json_response(built_answers.applied_template(body or {}))
        # The same text always has the same vector, so such a call needs no --loop.
        repeats = dialect_for(target) is None or question.is_warm_up
        match = self._answers.match(question, name, repeats=repeats)
        if match.is_substitute:
            self._remark(f"a line that was not recorded was answered with turn {match.turn}")
        stand_ins = StandIns(question.line, as_base64=text(body, "encoding_format") == "base64")
        delivery = delivery_of(match.reply, target, stand_ins, stream=wants_stream(target, body))
        if stand_ins.remark:
            self._remark_once(stand_ins.remark)
        return PacedResponse(delivery, match.reply, self._speed)

    def _miss(self, status: int, why: str) -> Response:
        self.misses += 1
        self._remark(why)
        response = _error(status, why)
        if self._strict:
            response.background = BackgroundTask(self._finish)  # once the game has the error
        return response

    async def _finish(self) -> None:
        self.finished.set()


async def _body(request: Request, target: str) -> Json | None:
    """None for one that is not JSON, such as audio, on a route that no dialect reads."""
    body = bodies.Body(request.headers.get("content-encoding", ""), bodies.WholeBody())
    async for chunk in request.stream():
        body.feed(chunk)
        if body.problem:
            raise DecodeError(body.problem)
    data = b"".join(body.finish())
    if dialect := dialect_for(target):
        return dialect.parse_request(data)
    try:
        return bodies.parse_object(data)
    except DecodeError:
        return None


def _error(status: int, why: str) -> Response:
    """With a status that the SDKs do not retry."""
    error = {"message": f"replay: {why}", "type": "not_recorded", "code": status}
    return json_response({"error": error}, status)
