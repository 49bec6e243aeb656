"""OpenAI's Realtime protocol: one WebSocket, one character.

A turn begins when the server creates a response, and its input is what the game added since the
last one. A transcript or a barge-in may come after the answer has ended, and is then a late
event of its turn. A response that is kept out of the conversation gets an agent of its own.
"""

import re
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl

from tryll_protocol.calls.agent import Agent
from tryll_protocol.calls.diagnostics import Status, Step
from tryll_protocol.calls.output import Mark, Output, Unread
from tryll_protocol.calls.realtime_history import History, Item
from tryll_protocol.calls.sanitise import Sanitiser, size_of
from tryll_protocol.errors import DecodeError
from tryll_protocol.http.bodies import parse_object
from tryll_protocol.providers import common
from tryll_protocol.providers.model import Usage
from tryll_protocol.providers.openai_responses import read_answer, read_item
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.message import omitted
from tryll_protocol.values import Json, count, table, tables, text

NAME = "openai.realtime"
HEARD = "heard"
INTERRUPTED = "interrupted"
"""The two node events that Tryll does not have."""

_MAX_RESPONSES = 16
_PATIENCE_US = 30_000_000
_FAMILIES = re.compile(r"(session|conversation|response|input_audio_buffer|rate_limits)\.[a-z_.]+")
# The beta's names lack `output_`.
_WORDS = re.compile(r"response\.(output_)?(text|audio_transcript)\.delta")
_AUDIO = ("response.output_audio.delta", "response.audio.delta")
_STATUSES: dict[str, Status] = {"cancelled": "Cancelled", "failed": "Error"}


def is_realtime_route(target: str) -> bool:
    return "realtime" in target.partition("?")[0].split("/")


def is_realtime(message: bytes) -> bool:
    """A Tryll message has a `payload`, and no dot in its type."""
    try:
        event = parse_object(message)
    except DecodeError:
        return False
    is_error = event.get("type") == "error" and "error" in event
    return "payload" not in event and bool(is_error or _FAMILIES.fullmatch(text(event, "type")))


class _Asked(NamedTuple):
    """A `response.create` that the server has yet to answer."""

    at: int
    mark: Mark
    event_id: str
    overrides: Json


class _Running(NamedTuple):
    agent: Agent
    step: Step
    format: Json
    spoken: list[Item]


class Realtime:
    def __init__(
        self,
        output: Output,
        name: str = "",
        tags: Mapping[str, str] = {},
        target: str = "",
        sanitiser: Sanitiser | None = None,
    ) -> None:
        self._output = output
        self._name = name
        self._tags = tags
        self._sanitiser = sanitiser or Sanitiser()
        self._path = self._sanitiser.target(target) if target else ""
        self._history = History(output)
        self._history.configure({"model": dict(parse_qsl(target.partition("?")[2])).get("model")})
        self._agents = [Agent(output, name)]
        """The conversation's own comes first."""
        self._asked: deque[_Asked] = deque(maxlen=_MAX_RESPONSES)
        self._running: dict[str, _Running] = {}
        self._ended: deque[str] = deque(maxlen=_MAX_RESPONSES)
        self._speech_began_ms = 0

    def feed(self, dir: Direction, message: bytes) -> None:
        try:
            event = parse_object(message)
        except DecodeError as error:
            explanation = f"a Realtime message of {len(message):,} bytes was not read: {error}"
            self._output.items.append(Unread(explanation))
            return
        kind = text(event, "type")
        if kind in _AUDIO or _WORDS.fullmatch(kind):
            self._delta(kind, event)
        elif kind == "input_audio_buffer.append":
            size = size_of(text(event, "audio"))
            voice = {"voice_input_id": self._agents[0].id, "pcm": omitted(size, size)}
            self._output.send("out", names.AUDIO_BUFFER, **voice)
        elif dir == "out":
            self._from_game(kind, self._sanitiser.body(event))
        else:
            self._from_server(kind, self._sanitiser.body(event))

    def doubt(self) -> None:
        """Messages have gone by unseen."""
        self._history.miss_some()
        self._asked.clear()

    def expire(self) -> None:
        for agent in self._agents:
            agent.expire()

    def forget(self) -> None:
        """The journal has been erased, and with it any turn that waits."""
        for agent in self._agents:
            if agent.state == "waiting":
                agent.settle()

    def close(self, *, by_game: bool, reason: str) -> None:
        for running in self._running.values():
            running.step.error = "" if by_game else f"the answer was cut short: {reason}"
            running.agent.finish("Cancelled" if by_game else "Error")
        self.abandon()

    def abandon(self) -> None:
        self._running.clear()
        for agent in self._agents:
            agent.settle()

    def _from_game(self, kind: str, event: Json) -> None:
        output = self._output
        if kind == "session.update":
            self._history.configure(table(event, "session"))
        elif kind == "conversation.item.create":
            self._history.add(table(event, "item"), by_game=True)
        elif kind == "response.create":
            asked = _Asked(
                output.now, output.mark(), text(event, "event_id"), table(event, "response")
            )
            self._asked.append(asked)
        elif kind == "conversation.item.truncate":
            self._interrupt(event)

    def _from_server(self, kind: str, event: Json) -> None:
        history, item_id = self._history, text(event, "item_id")
        match kind:
            case "session.created" | "session.updated":
                history.configure(table(event, "session"), as_defaults=kind == "session.created")
            case "conversation.item.created" | "conversation.item.added":
                history.add(table(event, "item"), by_game=False)
            case "conversation.item.deleted":
                history.delete(item_id)
            case "conversation.item.truncated":
                self._interrupt(event)
            case "input_audio_buffer.speech_started":
                self._speech_began_ms = count(event, "audio_start_ms") or 0
            case "input_audio_buffer.speech_stopped" if item_id:
                ended_ms = count(event, "audio_end_ms") or 0
                history.spoken(item_id).audio_ms = max(ended_ms - self._speech_began_ms, 0)
            case "input_audio_buffer.committed" if item_id:
                history.spoken(item_id)
            case "conversation.item.input_audio_transcription.completed":
                self._transcribed(history.spoken(item_id), text(event, "transcript").strip())
            case "response.created":
                self._begin(text(event, "response", "id"), self._take_asked())
            case "response.output_item.added":
                self._own(table(event, "item"), self._running.get(text(event, "response_id")))
            case "response.done":
                self._done(table(event, "response"))
            case "error":
                self._error(self._sanitiser.errors_in(event))

    def _take_asked(self) -> _Asked | None:
        """One that the server passed over in silence must not be paired with a later response."""
        while self._asked:
            asked = self._asked.popleft()
            if self._output.now - asked.at <= _PATIENCE_US:
                return asked
        return None

    def _begin(self, id: str, asked: _Asked | None, *, was_seen: bool = True) -> _Running:
        output, history = self._output, self._history
        asked = asked or _Asked(output.now, output.mark(), "", {})
        is_aside = asked.overrides.get("conversation") == "none"
        agent = self._free_agent(is_aside)
        request = history.request(asked.overrides)
        step = Step(
            dialect=NAME,
            request=request,
            began_at=asked.at,
            asked=asked.mark if was_seen else None,
            answered=output.mark() if was_seen else None,
            path=self._path,
        )
        new = [] if is_aside else history.take_new()
        said = [item for item in new if item.line.role == "user"]
        results = [history.line_of(item) for item in new if item.line.role == "tool"]
        if results and agent.awaited and not said:
            agent.resume(step, results)
        else:
            heard = (history.line_of(i).content for i in said if not i.is_spoken or i.transcript)
            input = request.input if "input" in asked.overrides else "\n".join(heard)
            agent.begin(step, input if was_seen else None, self._tags)
        spoken = [item for item in said if item.is_spoken]
        for item in spoken:
            item.request_id = agent.request_id
            self._note_heard(item)
        self._running[id] = _Running(agent, step, history.audio_format(asked.overrides), spoken)
        return self._running[id]

    def _free_agent(self, is_aside: bool) -> Agent:
        """A conversation has one response at a time, so we have missed the end of any other."""
        others = (agent for agent in self._agents[1:] if agent.state != "answering")
        agent = next(others, None) if is_aside else self._agents[0]
        if agent is None and len(self._agents) <= _MAX_RESPONSES:
            self._agents.append(Agent(self._output, self._name))
        agent = agent or self._agents[-1]
        self._running = {id: one for id, one in self._running.items() if one.agent is not agent}
        return agent

    def _delta(self, kind: str, event: Json) -> None:
        id = text(event, "response_id") or next(reversed(self._running), "")
        if id in self._ended:
            return
        running = self._running.get(id) or self._begin(id, None, was_seen=False)
        running.step.answered = self._output.extend(running.step.answered)
        delta = text(event, "delta")
        if kind in _AUDIO:
            self._own({"id": event.get("item_id"), "role": "assistant"}, running)
            running.agent.speak(size_of(delta), running.format)
        elif delta:
            running.agent.say(self._sanitiser.text(delta))

    def _own(self, given: Json, running: _Running | None) -> Item | None:
        """Put an item of this response in the history, if the response belongs there."""
        if running is None or running.agent is not self._agents[0] or not text(given, "id"):
            return None
        item = self._history.add(given, by_game=False)
        if item:
            item.request_id = running.agent.request_id
        return item

    def _done(self, response: Json) -> None:
        id = text(response, "id") or next(reversed(self._running), "")
        if id in self._ended:
            return
        running = self._running.get(id) or self._begin(id, None, was_seen=False)
        del self._running[id]
        self._ended.extend(filter(None, [id]))
        step = running.step
        step.answered = self._output.extend(step.answered)
        step.response, step.answer = response, read_answer(response)
        status = _STATUSES.get(text(response, "status"), "Success")
        if status == "Error":
            step.response = self._sanitiser.errors_in(response)
            step.error, step.error_type = common.read_error(table(step.response, "status_details"))
        if status == "Cancelled" and not step.answer.usage.prompt_tokens:
            step.answer.usage = Usage()  # zeros, for work that the server did not count
        for given in tables(response, "output"):
            if (item := self._own(given, running)) and (line := read_item(given)):
                item.line, item.mark = line, step.answered
        untranscribed = any(item.transcript is None for item in running.spoken)
        running.agent.finish(status, awaits_more=untranscribed and self._history.transcribes)

    def _error(self, event: Json) -> None:
        """An error may be the server's whole answer to a `response.create`."""
        message, kind = common.read_error(event)
        cause = text(event, "error", "event_id")
        is_about_one = ("response" in kind or "rate_limit" in kind) and "cancel" not in kind
        refused = next(
            (a for a in self._asked if (a.event_id == cause if cause else is_about_one)), None
        )
        if refused is None:
            self._agents[0].fail(message)
            return
        self._asked.remove(refused)
        if any(running.agent is self._agents[0] for running in self._running.values()):
            self._agents[0].fail(message)  # its input waits for the next response
            return
        running = self._begin("", refused)
        del self._running[""]
        running.step.error, running.step.error_type = message, kind
        running.agent.finish("Error")

    def _transcribed(self, item: Item, transcript: str) -> None:
        # The player spoke before the transcript came, perhaps while we were not recording.
        item.mark = self._output.extend(item.mark)
        item.transcript = item.line.content = transcript
        if item.request_id:
            self._note_heard(item)
            agent = self._agents[0]
            if agent.state == "waiting" and not agent.awaited:
                agent.settle()

    def _note_heard(self, item: Item) -> None:
        if self._output.kept(item.mark):
            known = {"item_id": item.id, "text": item.transcript, "audio_ms": item.audio_ms}
            given = {key: value for key, value in known.items() if value is not None}
            self._agents[0].note(item.request_id, HEARD, **given)

    def _interrupt(self, event: Json) -> None:
        """The server repeats what the game said, so the second is left out."""
        item, heard_ms = self._history.find(text(event, "item_id")), count(event, "audio_end_ms")
        if item and item.request_id and heard_ms not in (None, item.audio_ms):
            item.audio_ms = heard_ms
            self._agents[0].note(item.request_id, INTERRUPTED, audio_end_ms=heard_ms)
