"""A rerun's side of a Tryll connection. It has one request in flight at a time."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any

import anyio

from tryll_capture.peer import Peer, dial
from tryll_capture.rerun.plan import PlannedSession
from tryll_capture.system.address import Endpoint
from tryll_protocol.agent_log.envelope import kind_of
from tryll_protocol.errors import DecodeError, TryllError
from tryll_protocol.resending.rerun import Line, Results, SetUp, is_creation
from tryll_protocol.text import parse_json
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, Message, Payload
from tryll_protocol.values import pairs

_MAX_PAUSES = 32
"""In one turn. A graph that loops through a pause would otherwise never end."""


class TryllClient:
    def __init__(self, peer: Peer, timeout_s: float, warn: Callable[[str], None]) -> None:
        self._peer, self._timeout_s, self._warn = peer, timeout_s, warn
        self._request_ids = count(1)
        self.agents: dict[int, int] = {}
        """The live id of each recorded agent."""

    async def set_up(self, step: SetUp) -> None:
        request_id = await self._send(step.type, step.payload, step.agent_id)
        reply = await self.receive()
        while reply.id("request_id") != request_id or kind_of(reply) == "push":
            reply = await self.receive()
        if reply.type != names.ERROR_RESPONSE:
            if is_creation(step):
                self.agents[step.agent_id] = reply.id("agent_id")
            return
        refusal = f"the server refused a {step.type}: {reply.payload.get('message')}"
        if is_creation(step) or step.type == names.CREATE_SESSION_REQUEST:
            raise TryllError(refusal)
        self._warn(refusal)

    async def say(self, line: Line) -> None:
        sent = await self._send(names.SEND_MESSAGE_REQUEST, {"text": line.input}, line.agent_id)
        results, set_up, pauses = Results(line.calls), line.while_paused, 0
        calls: list[dict[str, str]] = []
        resumed = None
        while not _ends_turn(message := await self.receive(), sent):
            event_type = message.payload.get("event_type")
            if message.type == names.ERROR_RESPONSE and message.id("request_id") == resumed:
                await self._cancel(
                    line, f"the server refused its resume: {message.payload.get('message')}"
                )
            elif event_type == "tool_call":
                calls.append(pairs(message.payload))
            elif event_type == "paused" and pauses == _MAX_PAUSES:
                await self._cancel(line, f"it paused {_MAX_PAUSES} times")
            elif event_type == "paused":
                for step in set_up:  # not awaited, since a pause that times out ends the turn
                    await self._send(step.type, step.payload, step.agent_id)
                resumed = await self._resume(line, message, calls, results)
                set_up, calls, pauses = [], [], pauses + 1
        for step in set_up:
            await self.set_up(step)

    async def receive(self) -> Message:
        with anyio.move_on_after(self._timeout_s):
            while True:
                with suppress(DecodeError):  # the log says so, and it may be of no concern here
                    if message := await self._peer.receive():
                        return message
                    raise ConnectionError
        raise TimeoutError

    async def _resume(
        self, line: Line, pause: Message, calls: list[dict[str, str]], results: Results
    ) -> int | None:
        given = []
        for call in calls:
            name = call.get("tool_name", "")
            if recorded := results.take(name, _arguments(call)):
                given.append({"call_id": call.get("call_id", ""), "result": recorded.result})
            elif call.get("disposition") == "await_result":
                await self._cancel(line, f"it called {name}, for which no result is recorded")
                return None
        resume_node = line.resume_nodes.get(pause.payload.get("node_name", ""), "")
        payload = {"resume_node": resume_node, "tool_results": given}
        return await self._send(names.RESUME_AGENT_REQUEST, payload, line.agent_id)

    async def _cancel(self, line: Line, why: str) -> None:
        self._warn(f"{line.id} was cancelled: {why}")
        await self._send(names.CANCEL_REQUEST, {}, line.agent_id)

    async def _send(self, type: str, payload: Payload, recorded_agent: int) -> int:
        ids = {"request_id": next(self._request_ids)}
        if recorded_agent and type != names.CREATE_AGENT_REQUEST:
            ids["agent_id"] = self.agents[recorded_agent]
        await self._peer.send(type, payload | ids)
        return ids["request_id"]


@asynccontextmanager
async def connected(
    endpoint: Endpoint, session: PlannedSession, timeout_s: float, warn: Callable[[str], None]
) -> AsyncIterator[TryllClient]:
    """Its client raises ConnectionError if the server hangs up, or TimeoutError if it is mute."""
    assert session.schema is not None
    async with dial(endpoint, text=session.as_text, schema=session.schema) as peer:
        client = TryllClient(peer, timeout_s, warn)
        await client.receive()  # the hello
        yield client


def _ends_turn(message: Message, sent: int) -> bool:
    if message.id("request_id") not in (0, sent):
        return False
    is_fatal = (
        message.type == names.ERROR_RESPONSE and message.payload.get("code") != INFERENCE_FAILED
    )
    return is_fatal or message.type == names.TURN_COMPLETE


def _arguments(call: dict[str, str]) -> Any:
    written = call.get("arguments_json", "")
    with suppress(ValueError):
        return parse_json(written)
    return written
