"""How a message, or something that happened to us, becomes an event."""

from typing import Any

from tryll_protocol.agent_log.model import Event, Kind, Scope
from tryll_protocol.text import parse_json
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message, Payload

LOCAL_KINDS: dict[str, Kind] = {
    names.LOG_CONNECTION_STATE: "connection",
    names.LOG_LOCAL_ERROR: "local_error",
    names.LOG_CAPTURE_GAP: "marker",
    names.LOG_MARKER: "marker",
    names.LOG_SCORE: "marker",
}
METADATA = frozenset({names.AUDIO_BUFFER, names.SET_INFERENCE_THROTTLE})
INHERIT_AGENT = frozenset({names.ACK, names.ERROR_RESPONSE})
"""With no agent id of their own, these show their request's."""

_REPLIES = frozenset({names.ACK, names.TURN_COMPLETE, names.DOWNLOAD_COMPLETE})
_AGENT_SCOPED = frozenset(
    {names.CREATE_AGENT_REQUEST, names.BEGIN_UTTERANCE_REQUEST, names.GET_AGENT_VARIABLES_RESPONSE}
)


def kind_of(message: Message) -> Kind:
    if message.dir == "out":
        return "request"
    if message.type == names.ERROR_RESPONSE:
        return "error"
    return "reply" if message.type in _REPLIES or message.type.endswith("Response") else "push"


def scope_of(message: Message) -> Scope:
    if message.type in METADATA:
        return "metadata"
    return "agent" if "agent_id" in message.payload or message.type in _AGENT_SCOPED else "session"


def message_event(
    message: Message, seq: int, t_ms: float, utc: str, epoch: int, turn: str, about: int
) -> Event:
    """`about` is the agent that the message was attributed to."""
    kind = kind_of(message)
    inherits = bool(turn) or message.type in INHERIT_AGENT
    return Event(
        seq=seq,
        t_ms=t_ms,
        utc=utc,
        epoch=epoch,
        dir=message.dir,
        kind=kind,
        scope=scope_of(message),
        type=message.type,
        request_id=message.id("request_id"),
        agent_id=message.id("agent_id") or (about if inherits else 0),
        voice_input_id=message.id("voice_input_id"),
        turn=turn,
        origin="server" if kind == "error" else "",
        payload=inline_diagnostics(message.payload)
        if message.type == names.TURN_COMPLETE
        else message.payload,
    )


def inline_diagnostics(payload: Payload) -> Payload:
    """A TurnComplete's payload, with `debug_info` parsed if it can be."""
    text = payload.get("debug_info")
    if not text or not isinstance(text, str):
        return payload
    inlined: dict[str, Any]
    try:
        inlined = {"debug_info": parse_json(text)}
    except ValueError as error:
        inlined = {"debug_info": text, "debug_info__parse_error": str(error)}
    shown: Payload = {}
    for key, value in payload.items():
        shown |= inlined if key == "debug_info" else {key: value}
    return shown


def connection_state(state: str, reason: str = "") -> Payload:
    return {"state": state, "reason": reason} if reason else {"state": state}


def capture_gap(reason: str, missed: int | None = None) -> Payload:
    return {"reason": reason} if missed is None else {"reason": reason, "missed": missed}


def connection_dropped(request_type: str) -> Payload:
    return _local_error(1002, "ConnectionDropped", f"{request_type} got no answer", "transport")


def malformed(explanation: str) -> Payload:
    return _local_error(5001, "MalformedMessage", explanation, "transport")


def _local_error(code: int, name: str, message: str, origin: str) -> Payload:
    return {"code": code, "code_name": name, "message": message, "origin": origin}
