"""The simulated server: it speaks Tryll's protocol, and knows only the story's lines."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import count

import anyio
from anyio.abc import TaskGroup

from tryll_capture.demo.story import CAST, Cast, Npc, ScriptedLine
from tryll_capture.demo.turn import Agent, Pace, SimulatedTurn
from tryll_capture.peer import Peer, serve
from tryll_capture.system.address import Endpoint
from tryll_protocol.errors import DecodeError
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.wire.message import Message, Payload

HELLO = {
    "protocol_version": CORE.version,
    "codegen_fingerprint": CORE.fingerprint,
    "build_config": "simulated",
    "version": "0.10-simulated",
    "run_id": "simulated",
    "mode": "simulated",
}
MODEL_BYTES, DOWNLOAD_STEPS = 2_000_000_000, 5

_STRANGER = Npc("", "You are a stranger in Saltmere.", {"talk": "Generate"}, ())
_UNSCRIPTED = "I am simulated, and that line is not in my script."


def simulated_server(
    url: str | Endpoint = "tcp://127.0.0.1:0",
    *,
    speed: float = 1.0,
    text: bool = False,
    cast: Cast = CAST,
) -> AbstractAsyncContextManager[Endpoint]:
    """Serve until the block ends, and give the bound address.

    A `speed` of 0 is instant. `text` sends a WebSocket's hello in the JSON form. To plant a
    regression, give a `cast` from `story.cast_with`.
    """
    handler = partial(serve_session, cast=cast, pace=Pace(speed, time.perf_counter))
    return serve(Endpoint.parse(str(url)), handler, text=text)


async def serve_session(peer: Peer, cast: Cast, pace: Pace) -> None:
    """Answer one game until it hangs up."""
    async with anyio.create_task_group() as turns:
        await _Session(peer, turns, cast, pace).run()
        turns.cancel_scope.cancel()


class _Session:
    def __init__(self, peer: Peer, turns: TaskGroup, cast: Cast, pace: Pace) -> None:
        self._peer, self._turns, self._pace = peer, turns, pace
        self._npcs = {npc.name: npc for npc in cast}
        self._agents: dict[int, Agent] = {}
        self._agent_ids = count(1)

    async def run(self) -> None:
        await self._peer.send(names.CONNECTION_READY, HELLO)
        while True:
            try:
                if (request := await self._peer.receive()) is None:
                    return
            except DecodeError as error:
                await self._peer.send(names.ERROR_RESPONSE, {"code": 5001, "message": str(error)})
            else:
                await self._dispatch(request)

    async def _dispatch(self, request: Message) -> None:
        if about_session := _SESSION_REQUESTS.get(request.type):
            await about_session(self, request)
        elif request.type in _AGENT_REQUESTS:
            if agent := self._agents.get(request.id("agent_id")):
                await _AGENT_REQUESTS[request.type](self, request, agent)
            else:
                await self._refuse(request, 3001, "no such agent")
        elif "request_id" in request.payload:
            await self._refuse(request, 5002, f"{request.type} is not simulated")

    async def _create_session(self, request: Message) -> None:
        await self._reply(request, names.CREATE_SESSION_RESPONSE, session_id=1)

    async def _download(self, request: Message) -> None:
        model = request.payload.get("model_name", "")
        for step in range(1, DOWNLOAD_STEPS + 1):
            await anyio.sleep(0.01 / self._pace.speed if self._pace.speed else 0)
            await self._reply(
                request,
                names.DOWNLOAD_PROGRESS,
                model_name=model,
                bytes_downloaded=MODEL_BYTES * step // DOWNLOAD_STEPS,
                total_bytes=MODEL_BYTES,
                percent=100 * step / DOWNLOAD_STEPS,
            )
        await self._reply(request, names.DOWNLOAD_COMPLETE, model_name=model, success=True)

    async def _create_agent(self, request: Message) -> None:
        name = _values(request.payload.get("variables", [])).get("name", "")
        npc = self._npcs.get(name, _STRANGER)
        agent = Agent(next(self._agent_ids), npc, request.payload["enable_diagnostics"])
        self._agents[agent.id] = agent
        await self._reply(request, names.CREATE_AGENT_RESPONSE, agent_id=agent.id)

    async def _destroy(self, request: Message, agent: Agent) -> None:
        del self._agents[agent.id]
        await self._cancel(request, agent)

    async def _update(self, request: Message, agent: Agent) -> None:
        agent.variables |= _values(request.payload.get("updates", []))
        await self._reply(request, names.ACK, agent_id=agent.id)

    async def _begin_turn(self, request: Message, agent: Agent) -> None:
        if agent.turn:
            await self._refuse(request, 3004, "the agent is busy with another turn")
            return
        says = request.payload.get("text", "")
        line = next((line for line in agent.npc.lines if line.says == says), None)
        line = line or ScriptedLine(says, _UNSCRIPTED)
        agent.turn = SimulatedTurn(self._peer, agent, request.id("request_id"), line, self._pace)
        self._turns.start_soon(agent.turn.run)

    async def _cancel(self, request: Message, agent: Agent) -> None:
        await self._reply(request, names.ACK, agent_id=agent.id)
        if agent.turn:
            agent.turn.cancel()

    async def _resume(self, request: Message, agent: Agent) -> None:
        results = request.payload.get("tool_results")
        if not (turn := agent.turn) or not turn.paused:
            await self._refuse(request, 3012, "the agent is not paused")
        elif not results:
            await self._refuse(request, 3016, "the tool call needs a result")
        else:
            await self._reply(request, names.ACK, agent_id=agent.id)
            turn.resume(results[0].get("result", ""))

    async def _refuse(self, request: Message, code: int, message: str) -> None:
        agent_id = request.id("agent_id")
        await self._reply(
            request, names.ERROR_RESPONSE, code=code, message=message, agent_id=agent_id
        )

    async def _reply(self, request: Message, type: str, **payload: object) -> None:
        await self._peer.send(type, {"request_id": request.id("request_id"), **payload})


def _values(variables: list[Payload]) -> dict[str, str]:
    return {each.get("name", ""): str(each.get("value", {}).get("v", "")) for each in variables}


_SESSION_REQUESTS: dict[str, Callable[[_Session, Message], Awaitable[None]]] = {
    names.CREATE_SESSION_REQUEST: _Session._create_session,
    names.DOWNLOAD_MODEL_REQUEST: _Session._download,
    names.CREATE_AGENT_REQUEST: _Session._create_agent,
}
_AGENT_REQUESTS: dict[str, Callable[[_Session, Message, Agent], Awaitable[None]]] = {
    names.SEND_MESSAGE_REQUEST: _Session._begin_turn,
    names.CANCEL_REQUEST: _Session._cancel,
    names.RESUME_AGENT_REQUEST: _Session._resume,
    names.UPDATE_AGENT_VARIABLES_REQUEST: _Session._update,
    names.DESTROY_AGENT_REQUEST: _Session._destroy,
}
