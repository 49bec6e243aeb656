"""OpenAI's Realtime protocol: one WebSocket, one character.

A call begins when the server creates a response. No request is on the wire, so its prompt is put
together from the session, and its input is what the game added since the last response. A
transcript or a barge-in may come after the answer has ended, and is then a late remark on its turn.
"""

import re
import uuid
from collections import deque
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct

from tryll_protocol.calls import entries
from tryll_protocol.calls.call import Call
from tryll_protocol.calls.exchange import RequestHead
from tryll_protocol.calls.listener import Listener, Mark, OpenCall
from tryll_protocol.calls.realtime_history import History, SessionItem
from tryll_protocol.calls.sanitise import Sanitiser
from tryll_protocol.errors import DecodeError
from tryll_protocol.http.bodies import parse_object
from tryll_protocol.providers import common
from tryll_protocol.providers.openai_responses import read_item
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.media import size_of
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, Message, omitted
from tryll_protocol.values import Json, count, table, tables, text

_MAX_RESPONSES = 16
_PATIENCE_US = 30_000_000
_FAMILIES = re.compile(r"(session|conversation|response|input_audio_buffer|rate_limits)\.[a-z_.]+")
# The beta's names lack `output_`.
_WORDS = re.compile(r"response\.(output_)?(text|audio_transcript)\.delta")
_AUDIO = ("response.output_audio.delta", "response.audio.delta")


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


class _Running(Struct):
    open: OpenCall
    is_aside: bool
    """It is kept out of the conversation."""
    format: Json
    spoken: list[SessionItem]
    answered: Mark


class Realtime:
    def __init__(self, listener: Listener, head: RequestHead) -> None:
        self._listener = listener
        self._head = head
        self._sanitiser = Sanitiser(head.target, head.headers)
        self._id = uuid.uuid4().hex[:12]
        self._history = History(listener)
        query = dict(parse_qsl(head.target.partition("?")[2]))
        self._history.configure({"model": query["model"]} if "model" in query else {})
        self._asked: deque[_Asked] = deque(maxlen=_MAX_RESPONSES)
        self._running: dict[str, _Running] = {}
        self._ended: deque[str] = deque(maxlen=_MAX_RESPONSES)
        self._speech_began_ms = 0

    def feed(self, dir: Direction, message: bytes) -> None:
        try:
            event = parse_object(message)
        except DecodeError as error:
            what = f"a Realtime message of {len(message):,} bytes"
            self._listener.unread(f"{what} was not read: {error}")
            return
        kind = text(event, "type")
        if kind in _AUDIO or _WORDS.fullmatch(kind):
            self._delta(kind, event)
        elif kind == "input_audio_buffer.append":
            size = size_of(text(event, "audio"))
            voice = {"voice_input_id": 1, "pcm": omitted(size, size)}
            self._listener.message(Message(names.AUDIO_BUFFER, "out", voice))
        elif dir == "out":
            self._from_game(kind, self._sanitiser.body(event))
        else:
            self._from_server(kind, self._sanitiser.body(event))

    def doubt(self) -> None:
        """Messages have gone by unseen."""
        self._history.miss_some()
        self._asked.clear()

    def close(self, *, by_game: bool, reason: str) -> None:
        dropped = entries.Ended("drop", reason=f"the answer was cut short: {reason}")
        for running in self._running.values():
            running.open.add(entries.Ended("game") if by_game else dropped)
        self.abandon()

    def abandon(self) -> None:
        for running in self._running.values():
            running.open.settle()
        self._running.clear()

    def _from_game(self, kind: str, event: Json) -> None:
        listener = self._listener
        if kind == "session.update":
            self._history.configure(table(event, "session"))
        elif kind == "conversation.item.create":
            after = text(event, "previous_item_id")
            self._history.add(table(event, "item"), by_game=True, after=after)
        elif kind == "response.create":
            overrides = table(event, "response")
            self._asked.append(
                _Asked(listener.now, listener.mark(), text(event, "event_id"), overrides)
            )
        elif kind == "conversation.item.truncate":
            self._interrupt(event)

    def _from_server(self, kind: str, event: Json) -> None:
        history, item_id = self._history, text(event, "item_id")
        match kind:
            case "session.created" | "session.updated":
                history.configure(table(event, "session"), as_defaults=kind == "session.created")
            case "conversation.item.created" | "conversation.item.added":
                history.add(
                    table(event, "item"), by_game=False, after=text(event, "previous_item_id")
                )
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
                self._done(event)
            case "error":
                self._error(self._sanitiser.errors_in(event))

    def _take_asked(self) -> _Asked | None:
        """One that the server passed over in silence must not be paired with a later response."""
        while self._asked:
            asked = self._asked.popleft()
            if self._listener.now - asked.at <= _PATIENCE_US:
                return asked
        return None

    def _begin(self, id: str, asked: _Asked | None, *, was_seen: bool = True) -> _Running:
        listener, history, head = self._listener, self._history, self._head
        asked = asked or _Asked(listener.now, listener.mark(), "", {})
        is_aside = asked.overrides.get("conversation") == "none"
        self._make_room(is_aside)
        request = history.request(asked.overrides)
        request.link = "" if is_aside else self._id
        said = [] if is_aside else [item for item in history.take_new() if item.line.role == "user"]
        heard = (history.line_of(item).content for item in said if item.has_words)
        input = request.input if "input" in asked.overrides else "\n".join(heard)
        body = msgspec.json.encode(msgspec.to_builtins(request) | {"input": input})
        path = self._sanitiser.target(head.target) if head.target else ""
        sent = entries.Sent(path, body, head.upstream, "", head.character, entries.REALTIME)
        open = listener.begin(Call(sent, asked.at), asked.mark if was_seen else None, head.tags)
        open.add(entries.Received(None, {}, is_stream=True))
        spoken = [item for item in said if item.is_spoken]
        for item in spoken:
            item.call = open
            self._remark_heard(item)
        format = history.audio_format(asked.overrides)
        self._running[id] = _Running(open, is_aside, format, spoken, listener.mark())
        return self._running[id]

    def _make_room(self, is_aside: bool) -> None:
        """A conversation has one response at a time, so we have missed the end of any other."""
        for id, running in list(self._running.items()):
            if len(self._running) >= _MAX_RESPONSES or not (is_aside or running.is_aside):
                self._running.pop(id).open.settle()

    def _find(self, id: str) -> _Running | None:
        """None for a response that has ended."""
        if id in self._ended:
            return None
        running = self._running.get(id) or self._begin(id, None, was_seen=False)
        running.answered = self._listener.extend(running.answered)
        return running

    def _delta(self, kind: str, event: Json) -> None:
        running = self._find(text(event, "response_id") or next(reversed(self._running), ""))
        if running and kind in _AUDIO:
            self._own({"id": event.get("item_id"), "role": "assistant"}, running)
            format = running.format if running.open.call.first_audio_at is None else None
            running.open.add(entries.Audio(size_of(text(event, "delta")), format))
        elif running:
            running.open.add_piece(msgspec.json.encode(self._sanitiser.body(event)))

    def _own(self, given: Json, running: _Running | None) -> SessionItem | None:
        """Put an item of this response in the history, if the response belongs there."""
        if running is None or running.is_aside or not text(given, "id"):
            return None
        item = self._history.add(given, by_game=False)
        if item:
            item.call = running.open
        return item

    def _done(self, event: Json) -> None:
        id = text(event, "response", "id") or next(reversed(self._running), "")
        running = self._find(id)
        if running is None:
            return
        del self._running[id]
        self._ended.extend(filter(None, [id]))
        for given in tables(event, "response", "output"):
            item, line = self._own(given, running), read_item(given)
            if item and line:
                item.line, item.mark = line, running.answered
        untranscribed = any(item.transcript is None for item in running.spoken)
        running.open.awaits_remark = untranscribed and self._history.transcribes
        running.open.add_piece(msgspec.json.encode(event))
        running.open.add(entries.Ended("server"))

    def _error(self, event: Json) -> None:
        """An error may be the server's whole answer to a `response.create`."""
        message, kind = common.read_error(event)
        cause = text(event, "error", "event_id")
        is_about_one = ("response" in kind or "rate_limit" in kind) and "cancel" not in kind
        refused = next(
            (a for a in self._asked if (a.event_id == cause if cause else is_about_one)), None
        )
        if refused:
            self._asked.remove(refused)
        # While the conversation has a response, the refused one's input waits for the next.
        if refused is None or not all(running.is_aside for running in self._running.values()):
            error = {"request_id": 0, "code": INFERENCE_FAILED, "message": message}
            self._listener.message(Message(names.ERROR_RESPONSE, "in", error))
            return
        open = self._begin("", refused).open
        del self._running[""]
        open.add_piece(msgspec.json.encode(event))
        open.add(entries.Ended("server"))

    def _transcribed(self, item: SessionItem, transcript: str) -> None:
        # The player spoke before the transcript came, perhaps while we were not recording.
        item.mark = self._listener.extend(item.mark)
        item.transcript = item.line.content = transcript
        if not self._listener.kept(item.mark):
            self._listener.withhold(transcript)
        if item.call:
            self._remark_heard(item)
            if item.call.awaits_remark:
                item.call.settle()

    def _remark_heard(self, item: SessionItem) -> None:
        if item.call and self._listener.kept(item.mark):
            known = {"item_id": item.id, "text": item.transcript, "audio_ms": item.audio_ms}
            given = {key: str(value) for key, value in known.items() if value is not None}
            item.call.add(entries.Remark(entries.HEARD, given))

    def _interrupt(self, event: Json) -> None:
        """The server repeats what the game said, so the second is left out."""
        item, heard_ms = self._history.find(text(event, "item_id")), count(event, "audio_end_ms")
        if item:
            item.is_truncated = True
        if item and item.call and heard_ms not in (None, item.audio_ms):
            item.audio_ms = heard_ms
            item.call.add(entries.Remark(entries.INTERRUPTED, {"audio_end_ms": str(heard_ms)}))
