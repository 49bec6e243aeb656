"""Sorting one epoch's events into exchanges: a request, and all that came of it."""

from collections import deque

import msgspec

from tryll_protocol.agent_log.envelope import METADATA
from tryll_protocol.agent_log.model import Event
from tryll_protocol.agent_log.tracker import MAX_ENDED_TURNS, MAX_PENDING, Tracker
from tryll_protocol.errors import TryllError
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, Message
from tryll_protocol.tryll.wire.writer import Encoder

SEND, RESUME, CANCEL = names.SEND_MESSAGE_REQUEST, names.RESUME_AGENT_REQUEST, names.CANCEL_REQUEST
CREATE_SESSION, CREATE_AGENT = names.CREATE_SESSION_REQUEST, names.CREATE_AGENT_REQUEST

BY_ORDER = frozenset(
    {CREATE_SESSION, CREATE_AGENT, names.CREATE_VOICE_INPUT_REQUEST, names.BEGIN_UTTERANCE_REQUEST}
)
"""Requests that match whatever they hold. Any other must hold what the recorded one did."""


class Fingerprints:
    """Gives equal requests equal text, in whichever form and by whichever tool they were read."""

    def __init__(self, schema: Schema) -> None:
        self._encoder, self._decoder = Encoder(schema), Decoder(schema)

    def of(self, request: Message) -> str:
        if request.type == SEND:
            return str(request.payload.get("text", ""))
        if request.type in BY_ORDER:
            return ""
        try:
            wire = self._encoder.encode(request.type, request.payload | {"request_id": 0})
            return msgspec.json.encode(self._decoder.decode(wire).payload).decode()
        except TryllError:
            return ""


def message_of(event: Event) -> Message:
    return Message(event.type, event.dir or "in", event.payload)


def subject_of(request: Message) -> int:
    """The agent or voice input that a request is about, or 0."""
    return request.id("agent_id") or request.id("voice_input_id")


class Sorter:
    """An exchange is known by the `seq` of its request.

    Turns are worked out afresh, since the plugins also give them to requests that are not sends.
    A turn's resumes and cancels, and their answers, are part of its exchange.
    """

    def __init__(self) -> None:
        self._tracker = Tracker(epoch=0)
        self._sends: dict[str, int] = {}
        """By turn."""
        self._joined: dict[int, int] = {}
        """The exchange of each unanswered resume or cancel, by its own `seq`."""
        self._unnumbered: deque[tuple[int, int]] = deque(maxlen=MAX_PENDING)
        """The agent and exchange of each unanswered request that has no id."""
        self._utterances: dict[int, int] = {}
        """By voice input, the latest request."""

    def place(self, event: Event) -> int | None:
        """The event's exchange, which is its own `seq` if it opens one."""
        if event.is_gap and event.payload.get("missed") != 0:
            # What follows a hole cannot be joined to what came before it.
            self._tracker.hang_up()
            for table in (self._sends, self._joined, self._unnumbered, self._utterances):
                table.clear()
        if event.dir is None or event.type in METADATA:
            return None
        self._tracker.just_ended.clear()
        message = message_of(event)
        if event.dir == "out":
            return self._request(message, event.seq)
        return self._reply(message, event)

    def _request(self, request: Message, seq: int) -> int:
        agent_id, turn = request.id("agent_id"), self._tracker.place(request, seq).turn
        if request.type == SEND:
            self._sends[turn] = seq
            if len(self._sends) > self._tracker.open_count + MAX_ENDED_TURNS * 2:
                self._forget_old_turns()
            return seq
        joined = self._running(agent_id) if request.type in (RESUME, CANCEL) else None
        if not request.id("request_id"):
            if "request_id" in request.payload:
                self._unnumbered.append((agent_id, joined or seq))
        elif joined:
            self._joined[seq] = joined
        if voice_id := request.id("voice_input_id"):
            self._utterances[voice_id] = seq
        return joined or seq

    def _reply(self, reply: Message, event: Event) -> int | None:
        request_id, agent_id = reply.id("request_id"), reply.id("agent_id")
        if reply.type == names.WIRE_TRANSCRIPT_UPDATE:
            return self._utterances.get(reply.id("voice_input_id"))
        if not request_id and (exchange := self._answer_in_order(reply, event.kind)):
            return exchange
        pending = self._tracker.pending.get(request_id)
        turn = self._tracker.place(reply, event.seq).turn
        if pending and pending.type != SEND and (event.kind != "push" or not turn):
            return self._joined.pop(pending.seq, pending.seq)
        if not turn and not request_id and reply.payload.get("code") == INFERENCE_FAILED:
            return self._running(agent_id)
        return self._sends.get(turn)

    def _answer_in_order(self, reply: Message, kind: str) -> int | None:
        """Without ids, an answer is for the oldest request that it could be for."""
        progress = reply.type == names.DOWNLOAD_PROGRESS
        of_a_turn = (
            reply.type == names.TURN_COMPLETE or reply.payload.get("code") == INFERENCE_FAILED
        )
        if (kind == "push" and not progress) or of_a_turn:
            return None
        for waiting in self._unnumbered:
            agent_id, exchange = waiting
            if not agent_id or reply.id("agent_id") in (0, agent_id):
                if not progress:
                    self._unnumbered.remove(waiting)
                return exchange
        return None

    def _running(self, agent_id: int) -> int | None:
        turns = self._tracker.open.get(agent_id)
        return self._sends.get(turns[0].id) if turns else None

    def _forget_old_turns(self) -> None:
        known = {turn.id for turns in self._tracker.open.values() for turn in turns}
        known.update(self._tracker.ended)
        self._sends = {turn: seq for turn, seq in self._sends.items() if turn in known}
