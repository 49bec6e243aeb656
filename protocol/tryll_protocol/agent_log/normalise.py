"""A document without what differs from one run to the next: times, ids and interleaving.

An owner is what has an order of its own: an agent, a voice input, the rest of a connection, or the
markers. Ids are numbered afresh in each owner, so that no owner depends on another.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tryll_protocol.agent_log.check import TURN_ID
from tryll_protocol.agent_log.model import AgentRow, Event, Header, Server, TurnRow, default_label
from tryll_protocol.agent_log.parse import Part
from tryll_protocol.tryll.schema import names

_CREATIONS = frozenset({names.CREATE_AGENT_REQUEST, names.CREATE_VOICE_INPUT_REQUEST})
"""Only the reply tells which owner these begin."""

# What is compared of the other parts.
_HEADER_KEYS = ("protocol", "server", "capture")
_TURN_KEYS = ("complete", "status", "tokens_generated")
_AGENT_KEYS = ("diagnostics", "created_before_diagnostics_capture", "completed_turns")

# Each key that holds an id, with the series that it is numbered in.
_SERIES = {
    "request_id": "request",
    "carrier_request_id": "request",
    "agent_id": "agent",
    "voice_input_id": "voice",
    "session_id": "session",
    "turn": "turn",
    "call_id": "call",
    "tool_call_id": "call",
    "model_id": "call",
    "exchange_id": "exchange",
}
_TIMING = re.compile(r"(_ms|_us|_ns|_s|_per_sec|_per_second|_utc|timestamp|(^|_)(rtf|tps))$")
_ID_IN_MESSAGE = re.compile(r"(?i)\b(agent|request|voice input)(?:[ _]?id)?[ =:#]{0,3}\d+")


class Owner(NamedTuple):
    epoch: int
    kind: str
    id: int = 0

    def __str__(self) -> str:
        if self.kind in ("agent", "voice input"):
            return f"{self.kind} {self.epoch}:{self.id}"
        return f"{self.kind} {self.epoch}" if self.epoch else self.kind


class Item(NamedTuple):
    owner: Owner
    array: str
    """`agents`, `events` or `turns`, or empty for the header."""
    position: int
    value: dict[str, Any]

    @property
    def path(self) -> str:
        return f"{self.array}[{self.position}]" if self.array else ""


class Leniency(NamedTuple):
    """What else is left out when two files have different exporters."""

    recorder: bool = False
    """All that depends on who recorded."""
    server: bool = False
    """What the hello said, since one of the two missed it."""

    @classmethod
    def between(cls, first: Header, second: Header) -> "Leniency":
        exporters = {
            "ours" if each.exporter.tool else each.exporter.host for each in (first, second)
        }
        differ = len(exporters) > 1
        return cls(differ, differ and Server() in (first.server, second.server))


def normalise(parts: Iterable[Part], leniency: Leniency) -> Iterator[Item]:
    """The items come in order within each owner and array."""
    owners, positions, epochs = _Owners(), Counter[type](), {0}
    for part in parts:
        position = positions[type(part)]
        positions[type(part)] += 1
        match part:
            case Header():
                yield Item(Owner(0, "header"), "", 0, _header(part, leniency))
            case AgentRow():
                kept = {key: getattr(part, key) for key in _AGENT_KEYS}
                is_named = not leniency.recorder and part.label != default_label(part.agent_id)
                kept["label"] = part.label if is_named else ""
                yield Item(Owner(part.epoch, "agent", part.agent_id), "agents", position, kept)
            case Event() if not leniency.recorder:
                yield from owners.place(part, position)
            case Event() if not _is_the_recorders(part, epochs):
                epochs.add(part.epoch)
                yield from owners.place(replace(part, carrier_request_id=0), position)
            case TurnRow():
                kept = {key: getattr(part, key) for key in _TURN_KEYS}
                yield Item(_owner_of_turn(part.turn), "turns", position, kept)
    yield from owners.unanswered()


def _is_the_recorders(event: Event, epochs: set[int]) -> bool:
    """`epochs` have had messages. A gap that opens another lies between two Plays."""
    if event.is_gap:
        return event.epoch not in epochs or event.payload.get("reason") == "epoch_change"
    return event.kind in ("connection", "marker") or event.type == names.CONNECTION_READY


def _header(header: Header, leniency: Leniency) -> dict[str, Any]:
    kept = {key: msgspec.to_builtins(getattr(header, key)) for key in _HEADER_KEYS}
    kept["server"].pop("run_id", None)
    for key in ("oldest_retained_utc", "selected_agent_id", "epochs"):
        kept["capture"].pop(key, None)
    if leniency.recorder:
        del kept["capture"]["retention"], kept["capture"]["state"]
    if leniency.server:
        del kept["server"]
    return kept


def _owner_of_turn(turn: object) -> Owner:
    found = TURN_ID.fullmatch(str(turn))
    return Owner(int(found[1]), "agent", int(found[2])) if found else Owner(0, "markers")


class _Owners:
    def __init__(self) -> None:
        self._numberings: dict[Owner, _Numbering] = defaultdict(_Numbering)
        self._asked: dict[tuple[int, int], Owner] = {}
        self._creations: dict[tuple[int, int], tuple[Event, int]] = {}

    def place(self, event: Event, position: int) -> Iterator[Item]:
        request, owner = (event.epoch, event.request_id), self._owner(event)
        if creation := self._creations.pop(request, None):
            yield self._item(owner, *creation)
        if event.type in _CREATIONS and event.request_id:
            self._creations[request] = event, position
            return
        if event.kind == "request" and event.request_id:
            self._asked[request] = owner
        elif event.kind != "push":
            self._asked.pop(request, None)
        yield self._item(owner, event, position)

    def unanswered(self) -> Iterator[Item]:
        for event, position in self._creations.values():
            yield self._item(self._owner(event), event, position)

    def _owner(self, event: Event) -> Owner:
        if event.kind == "marker":
            return _owner_of_turn(event.payload.get("turn"))
        if event.agent_id:
            return Owner(event.epoch, "agent", event.agent_id)
        if event.voice_input_id:
            return Owner(event.epoch, "voice input", event.voice_input_id)
        return self._asked.get((event.epoch, event.request_id), Owner(event.epoch, "session"))

    def _item(self, owner: Owner, event: Event, position: int) -> Item:
        kept = msgspec.structs.asdict(event)
        for key in ("seq", "t_ms", "t_end_ms", "utc", "epoch"):
            del kept[key]
        payload = kept["payload"] = dict(event.payload)
        if event.kind == "connection":
            payload.pop("reason", None)
        if event.kind in ("error", "local_error") and isinstance(payload.get("message"), str):
            payload["message"] = _ID_IN_MESSAGE.sub(r"\1 N", payload["message"])
        return Item(owner, "events", position, self._numberings[owner].clean(kept))


class _Numbering:
    def __init__(self) -> None:
        self._series: dict[str, dict[int | str, int]] = defaultdict(dict)

    def clean(self, value: Any, key: str = "", timed: bool = False) -> Any:
        """`timed` is true inside diagnostics."""
        if isinstance(value, dict):
            return self._table(value, key, timed or key == "debug_info")
        if isinstance(value, list):
            return [self.clean(item, key, timed) for item in value]
        if key in _SERIES and value and type(value) in (int, str):
            numbers = self._series[_SERIES[key]]
            return f"{_SERIES[key]} #{numbers.setdefault(value, len(numbers) + 1)}"
        # The plugins write whole floats with no `.0`.
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _table(self, table: dict[str, Any], parent: str, timed: bool) -> dict[str, Any]:
        aliases = {"id": "call_id"} if parent == "tool_calls" else {}
        if parent == "kv_pairs":
            aliases = {"value": str(table.get("key"))}
        if parent == "params" and timed:
            return table  # A tool's arguments are the game's own, whatever they are called.
        # Sorted, so that ids are numbered alike however the keys were written.
        return {
            key: self.clean(value, aliases.get(key, key), timed)
            for key, value in sorted(table.items())
            if key != "run_id" and not (timed and _is_timing(key, value))
        }


def _is_timing(key: str, value: Any) -> bool:
    flattened_argument = key.startswith("arg.")
    return not (flattened_argument or isinstance(value, dict | list)) and bool(_TIMING.search(key))
