"""Words for writing a conversation. Each gives a `Message`, or a list of them."""

import json

from tryll_protocol.agent_log.envelope import message_event
from tryll_protocol.agent_log.model import format_utc
from tryll_protocol.agent_log.tracker import Tracker
from tryll_protocol.tryll.schema.core import CORE, CORE_MARKS
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.message import Message, encode_text
from tryll_protocol.tryll.wire.writer import Encoder

START_MS = 1_767_323_045_000
_ENCODER = Encoder(CORE)


def m(type, /, **payload):
    return Message(type, CORE_MARKS.direction.get(type, "in"), payload)


def binary(message):
    return _ENCODER.encode(message.type, message.payload)


def text(message):
    return encode_text(message.type, message.payload)


def hello(**fields):
    usual = {"protocol_version": 29, "version": "0.10.1", "run_id": "run-1", "mode": "client-dev"}
    return m("ConnectionReady", **usual | fields)


def session(**fields):
    return [
        hello(**fields),
        m("CreateSessionRequest", request_id=1, game_name="Harbour"),
        m("CreateSessionResponse", request_id=1, session_id=1),
    ]


def create(request, agent, **fields):
    usual = {"graph": {"nodes": [{"name": "talk"}]}, "default_model_name": "tiny-1b"}
    return [
        m("CreateAgentRequest", request_id=request, **usual | fields),
        m("CreateAgentResponse", request_id=request, agent_id=agent),
    ]


def opening(agent=7):
    """A session with one agent. Request ids from 3 are free."""
    return [*session(), *create(2, agent)]


def ask(request, agent, words):
    return m("SendMessageRequest", request_id=request, agent_id=agent, text=words)


def token(request, agent, words, **fields):
    usual = {"text": words, "is_delta": True, "node_name": "talk"}
    return m("AnswerText", request_id=request, agent_id=agent, **usual | fields)


def done(request, agent, diagnostics=None, **fields):
    if diagnostics is not None:
        fields["debug_info"] = json.dumps(diagnostics)
    return m("TurnComplete", request_id=request, agent_id=agent, **fields)


def error(request, code, agent=0, message="no"):
    return m("ErrorResponse", request_id=request, code=code, message=message, agent_id=agent)


def node_event(request, agent, event_type, node="tools", **pairs):
    fields = {"node_name": node, "event_type": event_type}
    kv_pairs = [{"key": key, "value": value} for key, value in pairs.items()]
    return m("NodeEvent", request_id=request, agent_id=agent, kv_pairs=kv_pairs, **fields)


def turn(request, agent, *words):
    tokens = [token(request, agent, word) for word in words]
    return [ask(request, agent, f"question {request}"), *tokens, done(request, agent)]


def events_of(messages, epoch=1):
    """The unmerged events of one connection, 10 ms apart, with no journal involved."""
    decoder, tracker, events = Decoder(CORE), Tracker(epoch), []
    for index, written in enumerate(messages):
        message = decoder.decode(text(written), text=True, dir=written.dir)
        place, t_ms = tracker.place(message, index + 1), 10 * index
        utc = format_utc(START_MS + t_ms)
        events.append(
            message_event(message, index + 1, float(t_ms), utc, epoch, place.turn, place.agent_id)
        )
    return events
