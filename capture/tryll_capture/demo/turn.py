"""One turn of the simulated server: the agent's nodes, run in order over a scripted line."""

import json
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import anyio

from tryll_capture.demo import node_reports
from tryll_capture.demo.node_reports import SAMPLING, NodeContext, tokens_of
from tryll_capture.demo.story import TOOLS, NodeType, Npc, ScriptedLine
from tryll_capture.peer import Peer
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, Payload

REMEMBERED_TURNS = 3
"""The context window, which is small so that the story can outgrow it."""

SEARCH_S, PREFILL_S, PREFILL_TOKEN_S, TOKEN_S = 0.004, 0.015, 0.0007, 0.009
CANCEL_WAIT_S = 10
SAMPLE_RATE, SAMPLES_PER_CHUNK, TOKENS_PER_CHUNK = 16_000, 8_000, 3
VISEMES = ("PP", "aa", "nn", "oh")

_Outcome = tuple[str, Payload]
"""A node's exit route and its diagnostics."""


class Pace(NamedTuple):
    speed: float
    """How many times faster than usual the model runs. 0 is instant."""
    now: Callable[[], float]
    """A clock in seconds."""


class Agent:
    def __init__(self, id: int, npc: Npc, diagnostics: bool) -> None:
        self.id, self.npc, self.diagnostics = id, npc, diagnostics
        self.variables = dict(npc.variables)
        self.history: deque[list[Payload]] = deque(maxlen=REMEMBERED_TURNS)
        self.contexts: dict[str, NodeContext] = defaultdict(NodeContext)
        self.calls = 0
        self.turn: SimulatedTurn | None = None


class SimulatedTurn:
    def __init__(
        self, peer: Peer, agent: Agent, request_id: int, line: ScriptedLine, pace: Pace
    ) -> None:
        self.paused = False
        self._peer, self._agent, self._line = peer, agent, line
        self._speed, self._now = pace.speed / agent.npc.slowdown, pace.now
        self._answer = line.answer
        self._ids = {"request_id": request_id, "agent_id": agent.id}
        self._woken = anyio.Event()
        self._status, self._result = "Success", ""
        self._hints: list[Payload] = []
        self._dialogue: list[Payload] = [{"role": "user", "content": line.says}]
        self._components = [node_reports.slot_component("user_message", line.says)]
        self._start = self._due = self._now()
        self._tokens = 0
        self._report: Payload = {
            "time_to_first_token_ms": 0,
            "paused_duration_s": 0,
            "pause_count": 0,
            "tool_calls": [],
            "nodes": [],
            "errors": [],
        }

    def cancel(self) -> None:
        self._status = "Cancelled"
        self._woken.set()

    def resume(self, result: str) -> None:
        self.paused, self._result = False, result
        self._woken.set()

    async def run(self) -> None:
        for name, type in self._agent.npc.nodes.items():
            if self._status != "Success":
                break
            began = self._now()
            route, found = await _NODES[type](self, name)
            entry = {"_type": f"{type}Node", "name": name, "exit_route": route}
            self._report["nodes"].append(
                entry | {"duration_s": self._since(began), "diagnostics": found}
            )
            if route == "tool_called":
                await self._await_result(name, *found["output"]["tool_calls"])
        if self._status != "Error":
            self._agent.history.append(self._dialogue)
        self._agent.turn = None
        report = self._debug_info() if self._agent.diagnostics else ""
        ending = {"status": self._status, "debug_info": report, "tokens_generated": self._tokens}
        await self._send(names.TURN_COMPLETE, **ending)

    async def _retrieve(self, node: str) -> _Outcome:
        await self._spend(SEARCH_S)
        found = node_reports.retrieval(self._agent.npc, self._line.says, self._line.nearest)
        results = found["output"]["results"]
        if results:
            self._hint("Use what you know:" + "".join(f"\n- {hit['text']}" for hit in results))
            self._components.append(node_reports.knowledge_component(results))
        else:
            self._guess()
        return "found" if results else "not_found", found

    async def _classify(self, node: str) -> _Outcome:
        await self._spend(SEARCH_S)
        found = node_reports.classification(self._line.says, self._line.nearest)
        if winner := found["output"]["classification"].get("winner"):
            intent, record = winner["intent"], {"record_id": winner["id"]}
            record |= {"record_index": winner["index"], "distance": winner["distance"]}
            await self._notify(node, "intent_classified", intent=intent, **record)
            self._hint(f"The visitor's intent is {intent}. React to it.")
            self._components.append({"_type": "IntentionComponent", "intent": intent})
        return "found" if winner else "not_found", found

    async def _choose_tool(self, node: str) -> _Outcome:
        call, calls = self._line.call, []
        if call and call.tool in self._agent.npc.ignored_tools:
            call = None
            self._guess()
        if call:
            self._agent.calls += 1
            calls.append(node_reports.model_call(call, f"c{self._agent.calls:08x}"))
            self._report["tool_calls"].append({"name": call.tool, "params": call.arguments})
        written = f"{call.tool} {calls[0]['arguments_json']}" if call else "none"
        found, _ = await self._infer(node, written, tools=len(TOOLS))
        found |= {"output": {"tool_calls": calls}, "parameters": node_reports.tool_parameters()}
        return "tool_called" if call and self._status == "Success" else "no_tool_called", found

    async def _await_result(self, node: str, call: Payload) -> None:
        assert self._line.call
        named = {"call_id": call["id"], "tool_name": call["name"]}
        named |= {"arguments_json": call["arguments_json"], "disposition": "await_result"}
        began, self.paused = self._now(), True
        await self._notify(node, "tool_call", **named)
        await self._notify(
            node, "paused", exit_route="tool_called", cause="tool_call", timeout_ms=0
        )
        await self._woken.wait()
        self._due = self._now()
        self._report |= {"paused_duration_s": self._since(began), "pause_count": 1}
        self._components += node_reports.tool_components(self._line.call, call["id"], self._result)
        self._dialogue.append({"role": "assistant", "content": "", "tool_calls": [call]})
        self._dialogue.append({"role": "tool", "content": self._result})

    async def _generate(self, node: str) -> _Outcome:
        found, text = await self._infer(node, self._answer, streamed=True)
        if self._line.failure:
            self._status = "Error"
            self._report["errors"].append({"message": self._line.failure, "node_name": node})
            await self._send(
                names.ERROR_RESPONSE, code=INFERENCE_FAILED, message=self._line.failure
            )
        else:
            await self._send(
                names.ANSWER_TEXT, text="", is_delta=True, is_final=True, node_name=node
            )
        self._dialogue.append({"role": "assistant", "content": text})
        self._components.append(node_reports.slot_component(node, text))
        return "default", found | {"output": {"text": text}, "parameters": SAMPLING | {"seed": 42}}

    async def _generate_and_speak(self, node: str) -> _Outcome:
        began = self._now()
        route, found = await self._generate(node)
        voice = {"sample_rate": SAMPLE_RATE, "time_to_first_audio_ms": self._since(began, 1000)}
        shape = {"sample_rate": SAMPLE_RATE, "channels": 1, "bits_per_sample": 16}
        await self._send(names.TTS_AUDIO_FORMAT_FRAME, format=shape, node_name=node)
        chunks = range(self._tokens // TOKENS_PER_CHUNK)
        step = SAMPLES_PER_CHUNK // len(VISEMES)
        mouth = [
            {"sample_offset": index * step, "viseme": viseme, "weight": 1.0}
            for index, viseme in enumerate(VISEMES * len(chunks))
        ]
        await self._send(names.TTS_VISEME_FRAME, node_name=node, events={"events": mouth})
        for _ in chunks:
            await self._spend(TOKEN_S)
            await self._send(
                names.TTS_AUDIO_FRAME, pcm=bytes(2 * SAMPLES_PER_CHUNK), node_name=node
            )
        return route, found | {"parameters": SAMPLING, "tts": voice}

    async def _infer(
        self, node: str, scripted: str, *, streamed: bool = False, tools: int = 0
    ) -> tuple[Payload, str]:
        """Take as long over `scripted` as a model would. Gives the report and what was written."""
        prompt, context, began = self._prompt(), self._agent.contexts[node], self._now()
        context.read(prompt)
        await self._spend(PREFILL_S + PREFILL_TOKEN_S * context.decoded)
        prefill_s = self._since(began)
        written: list[str] = []
        for token in tokens_of(scripted):
            await self._spend(TOKEN_S)
            if self._status != "Success":
                break
            written.append(token)
            if streamed:
                await self._stream(node, written)
        self._tokens += len(written)
        engine = context.wrote(written, prefill_s, self._since(began) - prefill_s, tools)
        return {"engine": engine, "input": {"prompt": prompt}}, "".join(written)

    async def _stream(self, node: str, written: list[str]) -> None:
        if len(written) == 1:
            self._report["time_to_first_token_ms"] = self._since(self._start, 1000)
        await self._send(names.ANSWER_TEXT, text=written[-1], is_delta=True, node_name=node)
        if (cue := self._line.walks_off_at) and "".join(written).endswith(cue):
            # Holding still here makes every play stop at the same word, however slow the machine.
            with anyio.move_on_after(CANCEL_WAIT_S):
                await self._woken.wait()

    def _prompt(self) -> list[Payload]:
        persona = self._agent.npc.persona.format_map(self._agent.variables)
        history = [message for turn in self._agent.history for message in turn]
        return [{"role": "system", "content": persona}, *history, *self._hints, *self._dialogue]

    def _guess(self) -> None:
        self._answer = self._line.guess or self._answer

    def _hint(self, text: str) -> None:
        self._hints.append({"role": "system", "content": text})

    def _debug_info(self) -> str:
        head = {"schema_version": 2, "status": self._status.lower()}
        interaction = {"interrupted": self._status == "Cancelled", "components": self._components}
        report = head | {"duration_s": self._since(self._start)} | self._report
        return json.dumps(report | {"interaction": interaction}, ensure_ascii=False)

    async def _spend(self, seconds: float) -> None:
        # By a deadline, since a sleep on Windows overshoots by more than a token takes.
        self._due += seconds / self._speed if self._speed else 0
        await anyio.sleep(max(0, self._due - self._now()))

    async def _notify(self, node: str, event_type: str, **values: object) -> None:
        pairs = [{"key": key, "value": str(value)} for key, value in values.items()]
        await self._send(names.NODE_EVENT, node_name=node, event_type=event_type, kv_pairs=pairs)

    async def _send(self, type: str, **payload: object) -> None:
        await self._peer.send(type, self._ids | payload)

    def _since(self, moment: float, scale: int = 1) -> float:
        return round((self._now() - moment) * scale, 6)


_NODES: dict[NodeType, Callable[[SimulatedTurn, str], Awaitable[_Outcome]]] = {
    "Retrieve": SimulatedTurn._retrieve,
    "ClassifyIntent": SimulatedTurn._classify,
    "ToolCall": SimulatedTurn._choose_tool,
    "Generate": SimulatedTurn._generate,
    "GenerateAndSpeak": SimulatedTurn._generate_and_speak,
}
