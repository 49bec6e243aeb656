"""An exchange as something to perform: what to send, and where to wait for the game."""

from collections.abc import Iterable

from msgspec import Struct

from tryll_protocol.agent_log.model import Event
from tryll_protocol.resending.exchanges import CANCEL, RESUME, SEND
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED

AGENT_BUSY = 3004


class WaitPoint(Struct):
    """A point at which the recorded game resumed or cancelled the turn."""

    type: str
    t_ms: float
    request: Event | None = None
    ack: Event | None = None


class Script(Struct):
    request: Event
    steps: list[Event | WaitPoint]
    ending: Event | None
    """The step that completes a turn, or the last answer to any other request."""
    refused: list[tuple[Event, Event]] = []
    """The resumes and cancels that the server refused, each with its error."""

    @property
    def is_refusal(self) -> bool:
        """The agent was busy with another turn."""
        return self.ending is not None and self.ending.payload.get("code") == AGENT_BUSY

    @property
    def was_cancelled(self) -> bool:
        return self.ending is not None and self.ending.payload.get("status") == "Cancelled"


def script_of(request: Event, events: Iterable[Event]) -> Script:
    """`events` are the rest of the request's exchange, in order."""
    if request.type != SEND:
        answers = list(events)
        return Script(request, [*answers], next((e for e in answers if e.kind != "push"), None))
    script = Script(request, [], None)
    _add_steps(script, events)
    said = [step for step in script.steps if isinstance(step, Event)]
    script.ending = next(filter(_ends_turn, said), None)
    if script.ending is None and said and script.steps[-1] is said[-1] and _is_pause(said[-1]):
        script.steps.append(WaitPoint(RESUME, said[-1].t_ms))
    waits = [step.type for step in script.steps if isinstance(step, WaitPoint)]
    if script.ending and script.was_cancelled and CANCEL not in waits:
        script.steps.insert(
            script.steps.index(script.ending), WaitPoint(CANCEL, script.ending.t_ms)
        )
    return script


def _add_steps(script: Script, events: Iterable[Event]) -> None:
    steps = script.steps
    unanswered: list[WaitPoint] = []
    for event in events:
        if event.dir == "out":
            wait = WaitPoint(event.type, event.t_ms, event)
            steps.append(wait)
            unanswered.append(wait)
        elif not (asked := next((wait for wait in unanswered if _answers(event, wait)), None)):
            steps.append(event)
        else:
            unanswered.remove(asked)
            if event.kind == "error" and asked.request:
                steps.remove(asked)
                script.refused.append((asked.request, event))
            else:
                asked.ack = event


def _answers(event: Event, wait: WaitPoint) -> bool:
    is_answer = event.type == names.ACK or (event.kind == "error" and not _is_failure(event))
    return is_answer and wait.request is not None and event.request_id == wait.request.request_id


def _is_failure(event: Event) -> bool:
    return event.payload.get("code") == INFERENCE_FAILED


def _ends_turn(event: Event) -> bool:
    return event.type == names.TURN_COMPLETE or (event.kind == "error" and not _is_failure(event))


def _is_pause(event: Event) -> bool:
    return event.type == names.NODE_EVENT and event.payload.get("event_type") == "paused"
