"""What a rerun sends: the recorded lines and their set-up, and nothing else."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from tryll_protocol.agent_log.model import Event
from tryll_protocol.calls.sanitise import CREDENTIAL
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.common import without
from tryll_protocol.providers.model import ModelAnswer
from tryll_protocol.resending.removed import has_loss
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import UNDECODED, Payload, is_omitted
from tryll_protocol.turns.turn import Exchange, ToolCall, Turn
from tryll_protocol.values import at, tables, text

SET_UP = frozenset(
    {
        names.CREATE_SESSION_REQUEST,
        names.SET_SESSION_LOCALE_REQUEST,
        names.LOAD_MODEL_REQUEST,
        names.CREATE_STRING_STORAGE_REQUEST,
        names.CREATE_EMBEDDED_STRING_STORAGE_REQUEST,
        names.ENSURE_MUTABLE_KB_REQUEST,
        names.IMPORT_MUTABLE_KB_REQUEST,
        names.MUTABLE_KB_WRITE_REQUEST,
        names.LOAD_GAME_MEMORY_REQUEST,
        names.CREATE_AGENT_REQUEST,
        names.UPDATE_AGENT_VARIABLES_REQUEST,
        names.CHANGE_AGENT_PARAM_REQUEST,
        names.SET_AGENT_VOICE_REQUEST,
        names.SET_AGENT_DELIVERY_MODE_REQUEST,
        names.APPEND_INTERACTIONS_REQUEST,
        names.REMOVE_INTERACTIONS_FROM_END_REQUEST,
        names.IMPORT_DIALOG_REQUEST,
        names.LOAD_DIALOG_REQUEST,
        names.PREFILL_AGENT_KV_CACHE_REQUEST,
        names.EVICT_AGENT_KV_CACHE_REQUEST,
        names.DESTROY_AGENT_REQUEST,
    }
)
"""Each changes only the rerun's own session. Nothing that is missing here is ever sent."""

UNLINKED = "its previous_response_id or context names an answer that was not rerun"

_OF_THE_SESSION = ("request_id", "enable_diagnostics")
_SPEAKING_NODES = ("GenerateParams", "GenerateAndSpeakParams", "ToolCallParams")


class SetUp(Struct, tag=True, tag_field="step"):
    type: str
    payload: Payload
    agent_id: int
    """As recorded. For a creation, that of the agent that it made."""


class Line(Struct, tag=True, tag_field="step"):
    """A recorded turn, as something to say again."""

    id: str
    agent_id: int
    character: str
    tags: dict[str, str]
    input: str
    calls: list[ToolCall]
    resume_nodes: dict[str, str]
    """By the node that paused, where the game sent the turn next."""
    exchanges: list[Exchange]
    """Its requests, if it went to a model server over HTTP."""
    while_paused: list[SetUp] = []


class Results:
    """Answers a live turn's tool calls. Each recorded result is given once."""

    def __init__(self, recorded: list[ToolCall]) -> None:
        self._unused = [call for call in recorded if call.result is not None]

    def take(self, name: str, arguments: Any) -> ToolCall | None:
        """That of the same call, or else the next of the same tool."""
        alike = [call for call in self._unused if call.name == name]
        found = next((call for call in alike if call.arguments == arguments), None)
        found = found or next(iter(alike), None)
        if found:
            self._unused.remove(found)
        return found


def line_of(turn: Turn, tags: dict[str, str]) -> Line:
    resume_nodes = {pause.node: pause.resume_node for pause in turn.pauses}
    return Line(
        turn.id,
        turn.agent_id,
        turn.character,
        tags,
        turn.input or "",
        turn.tool_calls,
        resume_nodes,
        exchanges_of(turn),
    )


def exchanges_of(turn: Turn) -> list[Exchange]:
    return [node.exchange for node in turn.nodes if node.exchange]


def obstacle(turn: Turn, *, over_http: bool) -> str:
    """Why the turn cannot be said again, or nothing."""
    exchanges = exchanges_of(turn)
    requests = [exchange.request for exchange in exchanges]
    if turn.gaps or turn.input is None:
        return "a capture gap touched it"
    if turn.was_refused_as_busy:
        return "the agent was busy, so it never heard the line"
    if over_http != bool(turn.translated_from):
        asked = "a model server" if over_http else "Tryll"
        return f"it went to {turn.translated_from or 'Tryll'}, not to {asked}"
    if over_http and turn.has_withheld_words:
        return "it is not whole: its prompt had words that were paused or discarded"
    if has_loss([turn.input, turn.variables, requests, [call.result for call in turn.tool_calls]]):
        return "it is not whole: some of its text was clipped or left out"
    if not over_http:
        return ""
    if not requests or None in requests:
        return "the recording holds no HTTP request for it"
    if not all(dialect_for(exchange.path) for exchange in exchanges):
        return "its route gives no answer in words"
    if any(at(request, "conversation") for request in requests):
        return "it would add to a conversation that the server keeps"
    inputs = (item for request in requests for item in tables(request, "input"))
    if any(item.get("type") == "item_reference" for item in inputs):
        return "it names an item that only the recorded server keeps"
    return "its request held media or a credential" if lacks_data(requests) else ""


def link_of(exchange: Exchange) -> str:
    """The earlier answer that its request names in place of a history, if it does."""
    dialect = dialect_for(exchange.path)
    request = dialect.read_request(exchange.request or {}, exchange.path) if dialect else None
    return request.link if request else ""


def recorded_answer(exchange: Exchange) -> ModelAnswer:
    dialect = dialect_for(exchange.path)
    return dialect.read_answer(exchange.response or {}) if dialect else ModelAnswer()


def lacks_data(value: Any) -> bool:
    """Whether a part of it was kept only as its size, or not at all."""
    if is_omitted(value):
        return bool(value["count"])
    if isinstance(value, dict):
        return any(map(lacks_data, value.values()))
    return any(map(lacks_data, value)) if isinstance(value, list) else value == CREDENTIAL


def lacks_layout(value: Any) -> bool:
    """Whether a table in it was read by a schema that knows only some of its fields."""
    if isinstance(value, dict):
        return UNDECODED in value or any(map(lacks_layout, value.values()))
    return isinstance(value, list) and any(map(lacks_layout, value))


def steps_of(events: Iterable[Event], lines: Mapping[str, Line]) -> list[SetUp | Line]:
    """One epoch's `lines`, each by its turn's id, with the set-up that the server accepted."""
    steps: list[SetUp | Line] = []
    unanswered: dict[int, SetUp] = {}
    refused: set[int] = set()
    line_at: dict[str, int] = {}
    for event in events:
        if event.type in SET_UP:
            unanswered[event.request_id] = SetUp(event.type, event.payload, event.agent_id)
            steps.append(unanswered[event.request_id])
        elif event.type == names.SEND_MESSAGE_REQUEST and event.turn in lines:
            line_at[event.turn] = len(steps)
            steps.append(lines[event.turn])
        elif event.type == names.RESUME_AGENT_REQUEST and event.turn in line_at:
            line = lines[event.turn]
            line.while_paused = list(_set_up_of(line.agent_id, steps[line_at[event.turn] :]))
        elif event.kind in ("reply", "error") and event.request_id in unanswered:
            step = unanswered.pop(event.request_id)
            if event.kind == "error":
                refused.add(id(step))
            elif event.type == names.CREATE_AGENT_RESPONSE:
                step.agent_id = event.agent_id
    moved = {id(step) for line in lines.values() for step in line.while_paused}
    return _needed([step for step in steps if id(step) not in refused and id(step) not in moved])


def _set_up_of(agent_id: int, steps: Iterable[SetUp | Line]) -> Iterator[SetUp]:
    return (step for step in steps if isinstance(step, SetUp) and step.agent_id == agent_id)


def _needed(steps: list[SetUp | Line]) -> list[SetUp | Line]:
    """Without the agents that say nothing, and without all that follows the last line."""
    speakers = {step.agent_id for step in steps if isinstance(step, Line)}
    while steps and isinstance(steps[-1], SetUp):
        steps.pop()
    return [
        step
        for step in steps
        if step.agent_id in speakers
        or not (step.agent_id or (isinstance(step, SetUp) and is_creation(step)))
    ]


def is_creation(step: SetUp) -> bool:
    return step.type == names.CREATE_AGENT_REQUEST


def redefined(recorded: Payload, newer: Payload) -> Payload:
    """A newer agent, whose variables start as they did in the recording where it has them."""
    started = {each.get("name"): each for each in tables(recorded, "variables")}
    variables = []
    for declared in tables(newer, "variables"):
        old = started.pop(declared.get("name"), {})
        fits = old.get("value_type") == declared.get("value_type") and "value" in old
        variables.append(declared | {"value": old["value"]} if fits else declared)
    # Those that the newer one dropped stay, or the recorded updates to them would be refused.
    variables += started.values()
    own = {key: value for key, value in recorded.items() if key in _OF_THE_SESSION}
    return without(newer, *_OF_THE_SESSION) | own | ({"variables": variables} if variables else {})


def with_model(creation: Payload, model: str) -> Payload:
    """In the nodes that converse. One that retrieves or classifies keeps its own."""
    changed = copy.deepcopy(creation) | {"default_model_name": model}
    for node in tables(changed, "graph", "nodes"):
        if node.get("params_type") in _SPEAKING_NODES and text(node, "params", "model_name"):
            node["params"]["model_name"] = model
    return changed


def with_strings_replaced(value: Any, replacements: Mapping[str, str]) -> Any:
    """For a recorded request that names tool calls which now have other ids."""
    if isinstance(value, dict):
        return {key: with_strings_replaced(item, replacements) for key, item in value.items()}
    if isinstance(value, list):
        return [with_strings_replaced(item, replacements) for item in value]
    return replacements.get(value, value) if isinstance(value, str) else value
