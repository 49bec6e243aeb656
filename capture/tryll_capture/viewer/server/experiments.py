"""Find the cause, and Try again: the viewer's only calls to a model server.

The server, its key and the budget come from `view`'s command line, and a page sends only a turn's
id and texts. These routes never run in a daemon, whose event loop belongs to the game.
"""

import math
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import anyio
import msgspec
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tryll_capture.control.server import json_response, read_struct
from tryll_capture.recordings.several import Recordings, open_served
from tryll_capture.settings import Settings
from tryll_capture.viewer.page import why
from tryll_capture.viewer.page.shapes import AskAgain, AskWhy, ExperimentNews, Proof, Retrial
from tryll_capture.viewer.server.rerun_command import rerun_command
from tryll_capture.why.live import CauseSearch, LiveServer, SearchProgress, try_again
from tryll_capture.why.past import past_of
from tryll_protocol.analysis.diff import spell
from tryll_protocol.errors import Refusal, TryllError
from tryll_protocol.providers.model import ModelAnswer
from tryll_protocol.turns.turn import PromptMessage, Turn

SAMPLES = 3

_STAGES = {"repeat": "Asking again", "search": "Leaving parts out", "confirm": "Confirming"}

_T = TypeVar("_T")


class Experiments:
    def __init__(
        self,
        settings: Settings,
        paths: Sequence[Path],
        server: LiveServer,
        budget: int,
        key_variable: str = "",
    ) -> None:
        self._settings = settings
        self._paths = list(map(str, paths))
        self._server = server
        self._budget = budget
        self._key_variable = key_variable

    @property
    def upstream(self) -> str:
        """Without any login or query."""
        return str(self._server.endpoint)

    def routes(self) -> list[Route]:
        return [
            Route("/v1/view/plan", self._plan, methods=["POST"]),
            Route("/v1/view/cause", self, methods=["POST"]),
            Route("/v1/view/again", self._again, methods=["POST"]),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Run an experiment, with a line of JSON for each call. It ends when the page hangs up."""
        search = await self._search(Request(scope, receive))
        writing, written = anyio.create_memory_object_stream[ExperimentNews](math.inf)

        def on_progress(now: SearchProgress) -> None:
            told = f"{_STAGES[now.stage]}: call {now.calls} of at most {now.budget}"
            writing.send_nowait(ExperimentNews(progress=told))

        async def run() -> None:
            with writing:
                try:
                    await search.run(on_progress)
                    proof = await self._read(lambda opened: _proof(search, opened))
                    writing.send_nowait(ExperimentNews(proof=proof))
                except TryllError as error:
                    writing.send_nowait(ExperimentNews(error=str(error)))

        async def lines() -> AsyncIterator[bytes]:
            async for news in written:
                yield msgspec.json.encode(news) + b"\n"

        with written:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(run)
                response = StreamingResponse(lines(), 200, {"Cache-Control": "no-store"})
                await response(scope, receive, send)
                tasks.cancel_scope.cancel()

    async def _plan(self, request: Request) -> Response:
        return json_response({"plan": (await self._search(request)).plan})

    async def _search(self, request: Request) -> CauseSearch:
        asked = await read_struct(request, AskWhy)

        def prepare(opened: Recordings) -> CauseSearch:
            question = why.question_of(opened.turn(asked.id), asked.phrase, past_of(opened))
            return CauseSearch(question, self._server, self._budget)

        return await self._read(prepare)

    async def _again(self, request: Request) -> Response:
        asked = await read_struct(request, AskAgain)
        turn = await self._read(lambda opened: opened.turn(asked.id))
        prompt = turn.nodes[asked.step].prompt if asked.step < len(turn.nodes) else []
        contents = [message.content for message in prompt]
        for index, text in asked.edits:
            if index >= len(prompt):
                raise Refusal(f"that prompt of {turn.id} has no message {index + 1}")
            contents[index] = _content(prompt[index], text)
        answers = await try_again(turn, asked.step, contents, self._server, SAMPLES)
        edited = ((prompt[index].content, contents[index]) for index, _ in asked.edits)
        command = rerun_command(self._rerun_options(turn), edited)
        return json_response(Retrial(list(map(_spelled, answers)), command))

    def _rerun_options(self, turn: Turn) -> list[str]:
        """Tryll's turns are rerun on Tryll's server."""
        flags = {"--journal": "" if self._paths else self._settings.journal}
        if turn.translated_from:
            flags["--upstream"], flags["--model"] = self.upstream, self._server.model
            flags["--api-key-env"] = self._key_variable
        else:
            flags["--upstream"] = self._settings.upstream
        return [*self._paths, *(word for pair in flags.items() if pair[1] for word in pair)]

    async def _read(self, read: Callable[[Recordings], _T]) -> _T:
        """No recording is held open while the server is asked."""

        def work() -> _T:
            with open_served(self._paths, self._settings) as opened:
                return read(opened)

        return await run_sync(work)


def _proof(search: CauseSearch, opened: Recordings) -> Proof:
    found = search.explanation(past_of(opened))
    trails = found.cause.trails if found.cause else []
    suspects = [f'Not confirmed: {part.where}: "{part.text}"' for part in found.suspects]
    causes = [why.clue(source) for trail in trails for source in trail]
    return Proof(found.conclusion, causes, [*suspects, *found.notes])


def _content(message: PromptMessage, edited: str) -> str:
    """The page shows a message with its tool calls, and its text box has no carriage returns."""
    text = edited.removesuffix(spell(message)[len(message.content) :])
    return text.replace("\n", "\r\n") if "\r\n" in message.content else text


def _spelled(answer: ModelAnswer) -> str:
    calls = (f"{call.name}({call.arguments_json})" for call in answer.calls)
    return "\n".join(filter(None, (answer.text, *calls)))
