"""One conversation as a Tryll agent: the messages that its turns would have been.

    idle --begin--> answering --finish--> idle
                       ^    \\--finish, with tool calls--> waiting --settle, begin--> idle
                       \\-------------------resume---------/

A waiting turn is already a success, since the game may never send a result. Its TurnComplete is
provisional, and the recorder takes that back if the turn goes on.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from tryll_protocol.calls.diagnostics import NODE, Status, Step, debug_info
from tryll_protocol.calls.output import Ended, Mark, Named, Output, Spoken, Translated
from tryll_protocol.calls.sanitise import clipped
from tryll_protocol.providers.model import ChatMessage, FunctionCall, ModelRequest, Tool
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message, omitted
from tryll_protocol.values import Json, table, text

MAX_STEPS = 64
"""A longer tool loop goes on in a new turn."""
WAIT_US = 120_000_000
"""A result that comes later than this begins a new turn."""

OPTIONAL_RESULT = "optional_result"
"""The disposition of a call that the game is free to answer or not."""

_INFERENCE_FAILED = 4001


class Agent:
    def __init__(self, output: Output, name: str = "") -> None:
        self.id = output.agent_id()
        self.name = name
        self.state: Literal["idle", "answering", "waiting"] = "idle"
        self.request_id = 0
        """That of its latest turn."""
        self._output = output
        self._created: Mark = None
        self._steps: list[Step] = []
        self._status: Status = "Success"
        self._first_text_at: int | None = None

    @property
    def awaited(self) -> list[FunctionCall]:
        """The calls whose results would continue the turn."""
        can_go_on = self.state == "waiting" and len(self._steps) < MAX_STEPS
        return self._steps[-1].answer.calls if can_go_on else []

    def begin(self, step: Step, input: str | None, tags: Mapping[str, str]) -> None:
        """With no `input`, the turn's start was missed."""
        output = self._output
        self.settle()
        is_recorded = output.kept(step.asked)
        if is_recorded and not output.kept(self._created):
            self._create(step.request)
        self.state, self.request_id = "answering", output.request_id()
        self._steps, self._first_text_at = [step], None
        if input is not None and (is_recorded or not output.recording):
            sent = self._message("out", names.SEND_MESSAGE_REQUEST, text=clipped(input))
            output.items.append(Translated(step.began_at, sent, tags))

    def resume(self, step: Step, results: list[ChatMessage]) -> None:
        output = self._output
        given = _match_results(self.awaited, results) if output.kept(step.asked) else []
        ids = {"request_id": output.request_id(), "agent_id": self.id}
        output.send("out", names.RESUME_AGENT_REQUEST, **ids, tool_results=given)
        output.send("in", names.ACK, **ids)
        self.state = "answering"
        self._steps.append(step)

    def say(self, words: str) -> None:
        """A streamed piece of the answer."""
        if self._first_text_at is None:
            self._first_text_at = self._output.now
        self._steps[-1].said.append(words)
        self._text(words, is_final=False)

    def speak(self, size: int, format: Json) -> None:
        step = self._steps[-1]
        if step.first_audio_at is None:
            step.first_audio_at = self._output.now
            self._send(names.TTS_AUDIO_FORMAT_FRAME, format=format, node_name=NODE)
        self._send(names.TTS_AUDIO_FRAME, pcm=omitted(size, size), node_name=NODE)

    def note(self, request_id: int, kind: str, **values: object) -> None:
        """An event of one of its turns, which may have ended."""
        pairs = [{"key": key, "value": str(value)} for key, value in values.items()]
        ids = {"request_id": request_id, "agent_id": self.id}
        self._output.send(
            "in", names.NODE_EVENT, **ids, node_name=NODE, event_type=kind, kv_pairs=pairs
        )
        if self.state == "waiting" and request_id == self.request_id:
            self._complete()

    def finish(self, status: Status, *, awaits_more: bool = False) -> None:
        """The step has its answer, or as much as there will be."""
        step, is_kept = self._steps[-1], self._output.kept(self._steps[-1].answered)
        step.ended_at, self._status = self._output.now, status
        answer = step.answer
        said, step.said = "".join(step.said), []
        answer.text = answer.text or clipped(said)
        rest = answer.text[len(said) :] if is_kept and answer.text.startswith(said) else ""
        if rest or said:
            self._text(rest, is_final=True)
        answer.calls = self._with_ids(answer.calls) if status == "Success" else []
        if answer.calls and answer.finish_reason == "stop":
            answer.finish_reason = "tool_calls"
        for call in answer.calls if is_kept else ():
            given = {"tool_name": call.name, "arguments_json": call.arguments_json}
            self.note(
                self.request_id, "tool_call", **given, call_id=call.id, disposition=OPTIONAL_RESULT
            )
        if status == "Error":
            message = step.error if is_kept else "the error was not recorded"
            self._send(names.ERROR_RESPONSE, code=_INFERENCE_FAILED, message=message)
        self.state = "waiting" if answer.calls or awaits_more else "idle"
        self._complete()

    def fail(self, message: str) -> None:
        """An error that belongs to no turn."""
        ids = {"request_id": 0, "agent_id": self.id}
        self._output.send(
            "in", names.ERROR_RESPONSE, **ids, code=_INFERENCE_FAILED, message=message
        )

    def expire(self) -> None:
        if self.state == "waiting" and self._output.now - self._steps[-1].ended_at > WAIT_US:
            self.settle()

    def settle(self) -> None:
        """Leave the turn as it stands."""
        if self.state != "idle":
            self._output.items.append(Ended(self.id))
        self.state, self._steps = "idle", []

    def destroy(self) -> None:
        """We no longer follow it, so the journal need not keep it once its turns have gone."""
        self.settle()
        if self._output.kept(self._created):
            ids = {"request_id": self._output.request_id(), "agent_id": self.id}
            self._output.send("out", names.DESTROY_AGENT_REQUEST, **ids)
            self._output.send("in", names.ACK, **ids)

    def _create(self, request: ModelRequest) -> None:
        output, model = self._output, text(request.parameters, "model_name")
        params: Json = {"model_name": model, "system_prompt": clipped(request.system)}
        if request.tools:
            params["tools"] = [_tool_definition(tool) for tool in request.tools]
        kind = "ToolCallParams" if request.tools else "GenerateParams"
        node = {"name": NODE, "params_type": kind, "params": params}
        request_id = output.request_id()
        output.send(
            "out",
            names.CREATE_AGENT_REQUEST,
            request_id=request_id,
            graph={"nodes": [node], "start_node": NODE},
            default_model_name=model,
            enable_diagnostics=True,
        )
        output.send("in", names.CREATE_AGENT_RESPONSE, request_id=request_id, agent_id=self.id)
        self._created = output.mark()
        self._name()

    def _name(self) -> None:
        if self.name and self._output.recording:
            self._output.items.append(Named(self.id, self.name))

    def _complete(self) -> None:
        output, steps = self._output, self._steps
        complete = self._message(
            "in",
            names.TURN_COMPLETE,
            status=self._status,
            debug_info=debug_info(steps, self._status, self._first_text_at, output.erasures),
            tokens_generated=min(sum(s.answer.usage.output_tokens or 0 for s in steps), 2**32 - 1),
        )
        output.items.append(Translated(output.now, complete, {}, self.state == "waiting"))
        if output.recording:
            output.items.append(Spoken(steps[0].dialect))
        if not output.kept(self._created):
            self._name()
        if self.state == "idle":
            self._steps = []

    def _with_ids(self, calls: list[FunctionCall]) -> list[FunctionCall]:
        step = len(self._steps)
        return [replace(c, id=c.id or f"call_{step}_{n}") for n, c in enumerate(calls, 1)]

    def _text(self, words: str, *, is_final: bool) -> None:
        payload = {
            "request_id": self.request_id,
            "agent_id": self.id,
            "text": words,
            "is_delta": True,
            "is_final": is_final,
            "node_name": NODE,
        }
        output = self._output
        output.items.append(Translated(output.now, Message(names.ANSWER_TEXT, "in", payload)))

    def _send(self, type: str, **payload: object) -> None:
        self._output.send("in", type, request_id=self.request_id, agent_id=self.id, **payload)

    def _message(self, dir: Literal["in", "out"], type: str, **payload: object) -> Message:
        return Message(type, dir, {"request_id": self.request_id, "agent_id": self.id, **payload})


def _match_results(calls: list[FunctionCall], results: list[ChatMessage]) -> list[Json]:
    """By id; or else, since Ollama needs none, by the tool's name; or else in order."""
    ids = {call.id for call in calls}
    claimed = {result.call_id for result in results}
    free = [call for call in calls if call.id not in claimed]
    matched = []
    for result in results:
        call_id = result.call_id
        if call_id not in ids and free:
            call = next((call for call in free if call.name == result.tool_name), free[0])
            free.remove(call)
            call_id = call.id
        matched.append({"call_id": call_id, "result": result.content})
    return matched


def _tool_definition(tool: Tool) -> Json:
    parameters = [
        {"name": name, "type": text(schema, "type"), "description": text(schema, "description")}
        for name, schema in table(tool.schema, "properties").items()
    ]
    return {"name": tool.name, "description": tool.description, "parameters": parameters}
