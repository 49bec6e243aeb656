"""Pauses and tool calls: how each went on the wire, and joining that to the diagnostics."""

from collections import Counter
from typing import Any

from tryll_protocol.agent_log.model import Event
from tryll_protocol.calls.entries import OPTIONAL_RESULT
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.debug_info import parse_arguments
from tryll_protocol.turns.turn import Ending, ToolCall, TurnPause
from tryll_protocol.values import count, pairs, span, tables, text

_PAUSING = frozenset({"pause", "pause_and_acknowledge", "await_result"})
_NOTIFYING = frozenset({"notify", "notify_and_acknowledge"})
_REASONS = {
    "cancelled": "the turn was cancelled while the call waited",
    "timed_out": "the pause timed out before the game resumed it",
    "disconnected": "the connection dropped while the call waited",
    "waiting": "the game has not resumed the turn",
    "unknown": "the end of the pause was not recorded",
}


class Waits:
    """Follows one turn's events, from which refused resumes have been taken out."""

    def __init__(self) -> None:
        self.pauses: list[TurnPause] = []
        self.calls: list[ToolCall] = []
        self._held: list[ToolCall] = []
        """The calls that the last pause holds up."""
        self._expected: TurnPause | None = None

    def add(self, event: Event, at_ms: float) -> None:
        payload = event.payload
        if event.type == names.RESUME_AGENT_REQUEST:
            self._resume(event, at_ms)
        elif event.type in (names.NODE_EVENT, names.ANSWER_TEXT):
            node, kind = text(payload, "node_name"), text(payload, "event_type")
            if kind == "paused":
                self._pause(node, pairs(payload), at_ms)
                return
            if self._open and node not in ("", self._open.node):
                self._move_on(at_ms)
            if kind == "tool_call":
                self._call(node, pairs(payload), at_ms)

    def end(self, ending: Ending, at_ms: float) -> None:
        """Close the open pause, if there is one."""
        if self._open:
            self._settle(self._open, ending, at_ms)

    def _move_on(self, at_ms: float) -> None:
        """Only a Pause node's timeout exit goes on with no resume."""
        pause = self._open
        timed = pause and pause.timeout_ms and pause.cause != "tool_call"
        self.end("timed_out" if timed else "unknown", at_ms)

    def _settle(self, pause: TurnPause, ending: Ending, at_ms: float) -> None:
        pause.ending, pause.duration_ms = ending, span(at_ms - pause.start_ms)
        for call in self._held:
            call.outcome, call.reason = ending, _REASONS.get(ending, "")
            if ending not in ("waiting", "unknown"):
                call.duration_ms = span(at_ms - call.start_ms)
            if pause.resume_node and call.result is None:
                call.outcome = "skipped"
                call.reason = f"the game resumed at {pause.resume_node} and gave no result"

    @property
    def _open(self) -> TurnPause | None:
        return self.pauses[-1] if self.pauses and self.pauses[-1].ending == "waiting" else None

    def _call(self, node: str, given: dict[str, str], at_ms: float) -> None:
        call = ToolCall(
            id=text(given, "call_id"),
            name=text(given, "tool_name"),
            arguments=parse_arguments(given.get("arguments_json")),
            node=node,
            disposition=text(given, "disposition"),
            start_ms=at_ms,
        )
        self.calls.append(call)
        # A quick game resumes before `paused` has passed us, so the call opens the pause.
        if call.disposition in _PAUSING and not self._open:
            self._expected = TurnPause(node=node, cause="tool_call", start_ms=at_ms)
            self.pauses.append(self._expected)
            self._held = []
        if self._open and call.disposition not in _NOTIFYING:
            self._held.append(call)

    def _pause(self, node: str, given: dict[str, str], at_ms: float) -> None:
        pause, self._expected = self._expected, None
        cause = text(given, "cause")
        if pause is None or (pause.node != node and cause != "tool_call"):
            self._move_on(at_ms)
            pause = TurnPause(node=node, cause=cause, start_ms=at_ms)
            self.pauses.append(pause)
            self._held = [c for c in self.calls if c.node == node and c.outcome == "made"]
        pause.timeout_ms = count(given, "timeout_ms") or 0

    def _resume(self, event: Event, at_ms: float) -> None:
        results = {
            text(result, "call_id"): text(result, "result")
            for result in tables(event.payload, "tool_results")
        }
        # A straggling token of an earlier node may have passed for the pause's end.
        pause = next((p for p in self.pauses[-1:] if p.ending in ("waiting", "unknown")), None)
        for call in (pause and self._held) or self.calls:
            if call.result is None:
                call.result = results.get(call.id)
        pause = pause or self._pause_in_hindsight()
        if pause:
            pause.resume_node = text(event.payload, "resume_node")
            self._settle(pause, "resumed", at_ms)

    def _pause_in_hindsight(self) -> TurnPause | None:
        """A model server's call turns out to have been waited for only when its result comes."""
        unsettled = [call for call in self.calls if call.outcome == "made"]
        optional = [call for call in unsettled if call.disposition == OPTIONAL_RESULT]
        held = [call for call in optional if call.result is not None]
        if not held:
            return None
        self._held = held
        self.pauses.append(
            TurnPause(node=held[0].node, cause="tool_call", start_ms=held[0].start_ms)
        )
        return self.pauses[-1]


def merge_calls(turn_id: str, accounts: list[list[ToolCall]]) -> list[ToolCall]:
    """One call for each that any account tells of. The earlier account is trusted more."""
    calls: list[ToolCall] = []
    for account in accounts:
        unclaimed = list(calls)
        # Those that agree on their arguments pair off first, so that no other takes their twin.
        rest = [other for other in account if not _claim(other, unclaimed, exactly=True)]
        calls += [other for other in rest if not _claim(other, unclaimed, exactly=False)]
    calls.sort(key=lambda call: (call.step is None, call.step or 0))
    seen: Counter[str] = Counter()
    for number, call in enumerate(calls, 1):
        id = call.id if call.id.strip() else f"{turn_id}#{number}"
        seen[id] += 1
        call.id = id if seen[id] == 1 else f"{id}#{seen[id]}"
    return calls


def _claim(other: ToolCall, unclaimed: list[ToolCall], *, exactly: bool) -> bool:
    """Take `other`'s twin out of `unclaimed`, and fill it in."""
    for index, call in enumerate(unclaimed):
        if call.name != other.name or (call.node and other.node and call.node != other.node):
            continue
        if not exactly or _flat(call.arguments) == _flat(other.arguments):
            _complete(unclaimed.pop(index), other)
            return True
    return False


def _flat(arguments: Any) -> Any:
    """Some accounts give every argument as a string."""
    if not isinstance(arguments, dict):
        return arguments
    return {name: parse_arguments(value) for name, value in arguments.items()}


def _complete(call: ToolCall, other: ToolCall) -> None:
    for field in ("id", "arguments", "step", "disposition", "result"):
        if getattr(call, field) is None or (field != "result" and getattr(call, field) == ""):
            setattr(call, field, getattr(other, field))
