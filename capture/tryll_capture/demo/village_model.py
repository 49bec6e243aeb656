"""The simulated model server. It speaks OpenAI's chat, and knows only the village's script.

It reads each prompt that it is sent, so what is left out of one or replaced in it changes the
answer. That is what lets `why` and `rerun` work against it.
"""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import anyio
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from tryll_capture.control.server import serving_app
from tryll_capture.demo.story import MODEL
from tryll_capture.demo.village_story import WEEK, Saying, Talk
from tryll_capture.system.address import Endpoint, bound, listen_socket
from tryll_protocol.errors import DecodeError
from tryll_protocol.http.bodies import SSE, parse_object
from tryll_protocol.providers import openai_chat
from tryll_protocol.values import Json

SUM_UP, RATE = "Sum up this talk", "how much does this memory matter"
"""How the game's two kinds of side call are told from dialogue."""

_UNSCRIPTED = "I am simulated, and that line is not in my script."
_PREFILL_S, _WORD_S = 0.12, 0.002
_CHARACTERS_A_TOKEN = 4


@asynccontextmanager
async def simulated_model(
    endpoint: Endpoint, overlooks: Callable[[], bool] = lambda: False
) -> AsyncIterator[Endpoint]:
    """Serve until the block ends. `overlooks` says whether an answer ignores what it was told."""
    routes = [
        Route("/v1/chat/completions", partial(_chat, overlooks=overlooks), methods=["POST"]),
        Route("/v1/embeddings", _embeddings, methods=["POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers={DecodeError: _refusal})
    with listen_socket(endpoint) as listener:
        async with serving_app(app, listener):
            yield bound(endpoint, listener)


def answer_to(prompt: str, overlooks: Callable[[], bool]) -> str:
    """The script's answer to whichever of its lines comes last in the prompt."""
    if RATE in prompt:
        return "3"
    script = [(talk, each) for day in WEEK.values() for talk in day for each in talk.sayings]
    talk, saying = max(script, key=lambda entry: prompt.rfind(entry[1].heard))
    if saying.heard not in prompt:
        return _UNSCRIPTED
    if SUM_UP in prompt:
        return talk.summary or _UNSCRIPTED
    return _laid_out(talk, _words_of(saying, prompt, overlooks))


def _words_of(saying: Saying, prompt: str, overlooks: Callable[[], bool]) -> str:
    if saying.if_told and (saying.if_told not in prompt or overlooks()):
        return saying.otherwise
    return saying.answer


def _laid_out(talk: Talk, words: str) -> str:
    if talk.shape == "one_message":
        return f"- {words}\n% Thank you.\n% Goodbye."
    if talk.shape == "chorus":
        lines = zip(talk.cast, words.splitlines(), strict=True)
        return "\n".join(json.dumps({"name": name, "text": text}) for name, text in lines)
    return words


async def _chat(request: Request, overlooks: Callable[[], bool]) -> Response:
    asked = openai_chat.DIALECT.read_request(parse_object(await request.body()), "")
    assert asked
    prompt = "\n".join(message.content for message in asked.prompt)
    answer = answer_to(prompt, overlooks)
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": answer},
        "finish_reason": "stop",
    }
    usage = {"prompt_tokens": _tokens(prompt), "completion_tokens": _tokens(answer)}
    body = {"id": "simulated", "object": "chat.completion", "model": MODEL, "choices": [choice]}
    await anyio.sleep(_PREFILL_S)
    if asked.stream:
        return StreamingResponse(_events(body | {"usage": usage}), media_type=SSE)
    return JSONResponse(body | {"usage": usage})


async def _events(body: Json) -> AsyncIterator[str]:
    for event in openai_chat.DIALECT.unfold(body):
        yield f"data: {json.dumps(event)}\n\n"
        await anyio.sleep(_WORD_S)
    yield "data: [DONE]\n\n"


async def _embeddings(request: Request) -> Response:
    tokens = _tokens((await request.body()).decode(errors="replace"))
    vector = {"object": "embedding", "index": 0, "embedding": [0.125] * 64}
    return JSONResponse({"model": MODEL, "data": [vector], "usage": {"prompt_tokens": tokens}})


async def _refusal(_: Request, error: Exception) -> Response:
    return JSONResponse({"error": {"message": str(error)}}, 400)


def _tokens(text: str) -> int:
    return len(text) // _CHARACTERS_A_TOKEN + 1
