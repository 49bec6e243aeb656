"""What is left out whole: prompts, lore and variables, and a model server's raw bodies.

`without_prompts` keeps what it knows to be speech or structure, so a key that a later server adds
is left out too.
"""

from collections.abc import Callable, Container
from typing import Any

from tryll_protocol.agent_log.envelope import LOCAL_KINDS
from tryll_protocol.redaction.structure import KNOWN_TYPES, is_structure
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Payload

LEFT_OUT = "<left out>"

_KEPT_TYPES = frozenset({
    *LOCAL_KINDS, names.ANSWER_TEXT, names.WIRE_TRANSCRIPT_UPDATE,
    names.ERROR_RESPONSE, names.ACK, names.CONNECTION_READY, names.CREATE_SESSION_REQUEST,
    names.DOWNLOAD_COMPLETE,
})  # fmt: skip
_KEPT_NODE_EVENTS = ("tool_call", "heard", "interrupted")
_KEPT_KEYS = frozenset(
    {"tool_calls", "errors", "tags", "schema", "reading", "overlapping", "upstream"}
)
_DROPPED_KEYS = frozenset({
    "prompt", "messages", "system_prompt", "variables", "updates", "variable_replacements",
    "interaction",
})  # fmt: skip
_BODIES = ("request", "response")
_TOKEN_IDS = ("context", "tokens", "prompt")
_TOKEN_PIECES = ("logprobs", "completion_probabilities")


def without_prompts(type: str, payload: Payload, speakers: Container[object]) -> Payload:
    """`speakers` are the nodes whose text the game was sent in this turn."""
    is_kept_event = type == names.NODE_EVENT and payload.get("event_type") in _KEPT_NODE_EVENTS
    if type == names.SEND_MESSAGE_REQUEST:
        return _players_line_only(payload)
    if type in _KEPT_TYPES or is_kept_event:
        return payload
    if type not in KNOWN_TYPES:  # the game's own, whose speech we cannot tell from the rest
        own: Payload = _without(payload, lambda key, _: key in _DROPPED_KEYS)
        return own
    bare: Payload = _structure_of(without_bodies(payload), "")
    for node, bare_node in zip(_nodes(payload), _nodes(bare), strict=False):
        output = _table(node, "diagnostics", "output")
        if "text" in output and str(node.get("name")) in speakers:
            _table(bare_node, "diagnostics", "output")["text"] = output["text"]
    return bare


def without_bodies(payload: Payload) -> Payload:
    """They repeat the prompt and the answer, in a layout that is not ours."""
    return _change_exchanges(payload, lambda key, _: key in _BODIES)


def without_tokens(payload: Payload) -> Payload:
    """A body may spell its text again as token ids or pieces, where no pattern can see it."""

    def spells_text(key: str, value: Any) -> bool:
        is_list = isinstance(value, list)
        has_ids = key in _TOKEN_IDS and is_list and not all(type(item) is str for item in value)
        return has_ids or (key in _TOKEN_PIECES and bool(value) and isinstance(value, list | dict))

    return _change_exchanges(payload, spells_text)


def _players_line_only(sent: Payload) -> Payload:
    """A model server's turn marks a text that may be a whole template."""
    bare = dict(sent)
    if sent.get("is_prompt") and sent.get("text"):
        bare["text"] = LEFT_OUT
    if "debug_info" in sent:
        bare["debug_info"] = _structure_of(without_bodies(sent)["debug_info"], "")
    return bare


def _structure_of(value: Any, key: str) -> Any:
    if key in _KEPT_KEYS:
        return value
    if isinstance(value, str):
        return value if not value or is_structure(key, value) else LEFT_OUT
    if isinstance(value, list):
        return [_structure_of(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    kept: Payload = {}
    for name, item in value.items():
        if name in _DROPPED_KEYS and item:
            kept[f"{name}_left_out"] = True
        else:
            in_pair = key == "kv_pairs" and name == "value"
            kept[name] = _structure_of(item, str(value.get("key")) if in_pair else name)
    return kept


def _without(value: Any, unwanted: Callable[[str, Any], bool]) -> Any:
    """At any depth. A note stands in the place of each member that goes."""
    if isinstance(value, list):
        return [_without(item, unwanted) for item in value]
    if not isinstance(value, dict):
        return value
    return dict(
        (f"{key}_left_out", True) if unwanted(key, item) else (key, _without(item, unwanted))
        for key, item in value.items()
    )


def _change_exchanges(payload: Payload, unwanted: Callable[[str, Any], bool]) -> Payload:
    def changed(node: Any) -> Any:
        exchange = _table(node, "diagnostics", "exchange")
        if not exchange:
            return node
        diagnostics = node["diagnostics"] | {"exchange": _without(exchange, unwanted)}
        return node | {"diagnostics": diagnostics}

    nodes = _nodes(payload)
    if not nodes or "translated_from" not in payload["debug_info"]:
        return payload
    return payload | {"debug_info": payload["debug_info"] | {"nodes": list(map(changed, nodes))}}


def _nodes(payload: Payload) -> list[Any]:
    nodes = _table(payload, "debug_info").get("nodes")
    return nodes if isinstance(nodes, list) else []


def _table(value: Any, *path: str) -> Payload:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
