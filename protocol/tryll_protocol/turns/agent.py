"""What an agent was given outside its turns: its graph, tools and variables."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from tryll_protocol.agent_log.model import Event
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.turn import Tool, ToolParameter
from tryll_protocol.values import at, items, table, tables, text

UPDATE = names.UPDATE_AGENT_VARIABLES_REQUEST
HISTORY_EDITS = frozenset(
    {
        names.REMOVE_INTERACTIONS_FROM_END_REQUEST,
        names.IMPORT_DIALOG_REQUEST,
        names.LOAD_DIALOG_REQUEST,
    }
)
CHANGES = HISTORY_EDITS | {
    names.APPEND_INTERACTIONS_REQUEST,
    names.EVICT_AGENT_KV_CACHE_REQUEST,
    names.CHANGE_AGENT_PARAM_REQUEST,
}

_CONTEXT = {
    names.CONNECTION_READY: ["run_id"],
    names.CREATE_SESSION_REQUEST: ["game_name"],
    names.CREATE_AGENT_REQUEST: [
        "graph",
        "default_model_name",
        "variables",
        "maintain_dialogue_history",
    ],
}

MAX_REFUSAL_DISTANCE = 64
"""A request is taken as accepted when this many events pass with no error for it."""


def accepted(events: Iterable[Event], types: Iterable[str]) -> Iterator[Event]:
    """`events` in their order, without the requests of these types that the server refused."""
    refusable = frozenset(types)
    recent: deque[Event] = deque()
    for event in events:
        if event.kind == "error":
            for earlier in reversed(recent):
                if earlier.type in refusable and earlier.request_id == event.request_id:
                    recent.remove(earlier)
                    break
        recent.append(event)
        if len(recent) > MAX_REFUSAL_DISTANCE:
            yield recent.popleft()
    yield from recent


class AgentState:
    """Condenses all that an agent was sent into a few events, which can be redacted as any are."""

    def __init__(self, context: list[Event]) -> None:
        self.seq = 0
        """Everything before it has been taken in."""
        self._context = [
            replace(event, payload={key: event.payload.get(key) for key in _CONTEXT[event.type]})
            for event in context
            if event.type in _CONTEXT
        ]
        self._declared = {
            text(variable, "name"): variable
            for event in context
            for variable in tables(event.payload, "variables")
        }
        self._assigned: dict[str, dict[str, Any]] = {}
        self._update: Event | None = None
        self._changes: dict[str, Event] = {}

    def advance(self, events: Iterable[Event], to_seq: int) -> None:
        """`events` may go on past `to_seq`, to show which requests were refused."""
        for event in accepted(events, {UPDATE, *CHANGES}):
            if not self.seq <= event.seq < to_seq:
                continue
            if event.type in CHANGES:
                self._changes[event.type] = replace(event, payload={})
            elif event.type == UPDATE:
                self._update = event
                for update in tables(event.payload, "updates"):
                    self._apply(update)
        self.seq = to_seq

    def events(self, since_seq: int) -> list[Event]:
        """The agent's context, its variables now, and the changes made after `since_seq`."""
        found = [*self._context, *(e for e in self._changes.values() if e.seq > since_seq)]
        if self._update:
            found.append(replace(self._update, payload={"updates": [*self._assigned.values()]}))
        return found

    def _apply(self, update: dict[str, Any]) -> None:
        name, op = text(update, "name"), update.get("op", "Assign")
        if op == "Assign":
            self._assigned[name] = update
        elif op == "Reset":
            self._assigned.pop(name, None)
        elif op in ("AddToSet", "RemoveFromSet"):
            had = _members(self._assigned.get(name) or self._declared.get(name))
            given = _members(update)
            members = had | given if op == "AddToSet" else [m for m in had if m not in given]
            whole = {"op": "Assign", "value_type": "VarStringSet", "value": {"v": list(members)}}
            self._assigned[name] = update | whole


class Setup:
    """The same events, read."""

    def __init__(self, events: Iterable[Event]) -> None:
        payloads = {event.type: event.payload for event in events}
        created = payloads.get(names.CREATE_AGENT_REQUEST)
        variables = tables(created, "variables") + tables(payloads.get(UPDATE), "updates")
        self.run_id = text(payloads.get(names.CONNECTION_READY), "run_id")
        self.game = text(payloads.get(names.CREATE_SESSION_REQUEST), "game_name")
        self.default_model = text(created, "default_model_name")
        self.variables = {text(variable, "name"): _value(variable) for variable in variables}
        self.keeps_history = at(created, "maintain_dialogue_history") is not False
        self.changes = sorted(CHANGES.intersection(payloads))
        self._nodes = {text(node, "name"): node for node in tables(created, "graph", "nodes")}

    def type_of(self, node: str) -> str:
        return text(self._nodes.get(node), "params_type").removesuffix("Params")

    def model_of(self, node: str) -> str:
        return text(self._nodes.get(node), "params", "model_name") or self.default_model

    def tools(self) -> list[Tool]:
        return [
            Tool(
                text(tool, "name"),
                text(tool, "description"),
                [
                    ToolParameter(text(p, "name"), text(p, "type"), text(p, "description"))
                    for p in tables(tool, "parameters")
                ],
                name,
            )
            for name, node in self._nodes.items()
            for tool in tables(node, "params", "tools")
        ]


def _value(variable: dict[str, Any]) -> Any:
    """An empty string or set may be absent on the wire."""
    empty: dict[str, Any] = {"VarString": "", "VarStringSet": []}
    return table(variable, "value").get("v", empty.get(text(variable, "value_type")))


def _members(variable: dict[str, Any] | None) -> dict[str, None]:
    given = items(variable, "value", "v") or [at(variable, "value", "v")]
    return dict.fromkeys(member for member in given if isinstance(member, str))
