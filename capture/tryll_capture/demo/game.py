"""The simulated game: a real client, which talks to every NPC at once and reacts to each."""

from collections.abc import Awaitable, Callable
from itertools import count
from typing import NamedTuple

import anyio

from tryll_capture.demo.client import GameClient, connect
from tryll_capture.demo.story import CAST, GAME, MODEL, TOOLS, Cast, Npc, ScriptedLine
from tryll_capture.system.address import Endpoint
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, Payload


class PlayedTurn(NamedTuple):
    """One turn, as the player met it."""

    said: str
    answer: str
    status: str
    """A TurnStatus, or the code of the error that refused the turn."""
    audio_bytes: int = 0


async def play(
    url: str | Endpoint,
    *,
    text: bool = False,
    diagnostics: bool = True,
    think_s: float = 0.03,
    forever: bool = False,
    first_id: int = 1,
    on_agent: Callable[[int, str], Awaitable[None]] | None = None,
) -> dict[str, list[PlayedTurn]]:
    """Play the story on one connection, and give what each NPC was heard to say.

    `think_s` is the player's pause before a line. `on_agent` is told each NPC's id and name.
    """
    async with connect(Endpoint.parse(str(url)), text=text, first_id=first_id) as client:
        return await play_session(
            client, CAST, think_s, diagnostics=diagnostics, forever=forever, on_agent=on_agent
        )


async def play_session(
    client: GameClient,
    cast: Cast,
    think_s: float,
    *,
    diagnostics: bool = True,
    forever: bool = False,
    on_agent: Callable[[int, str], Awaitable[None]] | None = None,
) -> dict[str, list[PlayedTurn]]:
    """As `play`, on a connection that is open."""
    await client.call(names.CREATE_SESSION_REQUEST, game_name=GAME, locale="en")
    await client.call(names.DOWNLOAD_MODEL_REQUEST, model_name=MODEL)
    conversations = []
    for npc in cast:
        created = await client.call(names.CREATE_AGENT_REQUEST, **_definition(npc, diagnostics))
        conversations.append(_Conversation(client, npc, created["agent_id"]))
        if on_agent:
            await on_agent(created["agent_id"], npc.name)
    for _ in count() if forever else range(1):
        async with anyio.create_task_group() as tasks:
            for place, conversation in enumerate(conversations):
                tasks.start_soon(conversation.play, think_s * place, think_s)
    for conversation in conversations:
        await client.call(names.DESTROY_AGENT_REQUEST, agent_id=conversation.agent_id)
    return {conversation.npc.name: conversation.heard for conversation in conversations}


class _Conversation:
    """The player's conversation with one NPC."""

    def __init__(self, client: GameClient, npc: Npc, agent_id: int) -> None:
        self.npc, self.agent_id = npc, agent_id
        self.heard: list[PlayedTurn] = []
        self._client = client
        self._variables = npc.variables

    async def play(self, wait_s: float, think_s: float) -> None:
        self.heard.clear()
        await anyio.sleep(wait_s)
        for line in self.npc.lines:
            await anyio.sleep(think_s)
            await self._set_variables(self.npc.variables | line.assign)
            await self._say(line)

    async def _set_variables(self, wanted: dict[str, str]) -> None:
        if wanted != self._variables:
            self._variables = wanted
            await self._call(names.UPDATE_AGENT_VARIABLES_REQUEST, updates=_strings(wanted))

    async def _say(self, line: ScriptedLine) -> None:
        answer, audio_bytes, status, cue = "", 0, "", line.walks_off_at
        calls: list[str] = []
        request = self._client.start(
            names.SEND_MESSAGE_REQUEST, agent_id=self.agent_id, text=line.says
        )
        async with request as replies:
            while not status:
                reply = await replies.next()
                match reply.type, reply.payload:
                    case names.ANSWER_TEXT, {"text": words, "is_delta": is_delta}:
                        answer = answer + words if is_delta else words
                        if cue and cue in answer:
                            cue = ""
                            await self._call(names.CANCEL_REQUEST, mode="StopAndKeep")
                    case names.TTS_AUDIO_FRAME, {"pcm": {"bytes": size}}:
                        audio_bytes += size
                    case names.NODE_EVENT, {"event_type": "tool_call", "kv_pairs": pairs}:
                        calls += [pair["value"] for pair in pairs if pair["key"] == "call_id"]
                    case names.NODE_EVENT, {"event_type": "paused"}:
                        await self._run_tools(line, calls)
                    case names.ERROR_RESPONSE, {"code": code} if code != INFERENCE_FAILED:
                        status = str(code)
                    case names.TURN_COMPLETE, {"status": outcome}:
                        status = outcome
        self.heard.append(PlayedTurn(line.says, answer, status, audio_bytes))

    async def _run_tools(self, line: ScriptedLine, calls: list[str]) -> None:
        if line.nags:
            await self._say(ScriptedLine(line.nags, answer=""))
        result = line.call.result if line.call else ""
        results = [{"call_id": call_id, "result": result} for call_id in calls]
        await self._call(names.RESUME_AGENT_REQUEST, tool_results=results)

    async def _call(self, type: str, **payload: object) -> None:
        await self._client.call(type, agent_id=self.agent_id, **payload)


def _definition(npc: Npc, diagnostics: bool) -> Payload:
    nodes = [
        {"name": name, "params_type": f"{type}Params", "params": _PARAMS.get(type, {})}
        for name, type in npc.nodes.items()
    ]
    return {
        "graph": {"nodes": nodes, "start_node": nodes[0]["name"]},
        "default_model_name": MODEL,
        "enable_diagnostics": diagnostics and npc.diagnostics,
        "variables": _strings({"name": npc.name} | npc.variables),
    }


def _strings(variables: dict[str, str]) -> list[Payload]:
    return [
        {"name": name, "value_type": "VarString", "value": {"v": value}}
        for name, value in variables.items()
    ]


def _tool(name: str, description: str, parameters: dict[str, str]) -> Payload:
    described = [
        {"name": key, "type": "string", "description": meaning}
        for key, meaning in parameters.items()
    ]
    return {"name": name, "description": description, "parameters": described}


_PARAMS = {"ToolCall": {"tools": [_tool(name, *details) for name, details in TOOLS.items()]}}
