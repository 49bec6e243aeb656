"""A turn and the side calls that served it, from the player's words to the first sound.

Nothing on the wire ties a side call to a turn, so time does. A transcription serves the next line
of dialogue, speech the last one, and any other call the nearer of the two.
"""

import math
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from tryll_protocol.analysis.summary import Summary
from tryll_protocol.turns.details import duration

REACH_MS = 30_000
"""How far before a turn's start and after its end to look for side calls."""

_MAX_GAP_MS = 5000
"""After so long with no call in flight, the next one is for something else."""


class TimelineStep(Struct, kw_only=True):
    turn: str
    kind: str
    model: str
    start_ms: float
    """From the start of the first step."""
    duration_ms: float
    is_awaited: bool
    """It began before the player heard or saw anything."""


class Timeline(Struct, kw_only=True):
    steps: list[TimelineStep]
    wait_ms: float
    """From the first step's start to the first sound, or with no speech the first words."""
    slowest: str
    """The step that took most of that wait. Empty if the game took more, between the calls."""
    sentence: str


def timeline(turn: Summary, around: Iterable[Summary]) -> Timeline | None:
    """`around` has the recording's turns within `REACH_MS`. None if no side call served it."""
    if not turn.is_dialogue:
        return None
    others = sorted((each for each in around if each.id != turn.id), key=attrgetter("started_at"))
    lines = [turn, *(each for each in others if each.is_dialogue)]
    serving = [each for each in others if not each.is_dialogue and _served(each, lines) is turn]
    calls = _unbroken(turn, serving)
    if len(calls) == 1:
        return None
    origin = calls[0].started_at
    speech = next((call for call in calls if call.kind == "speech"), None)
    heard_at = _first_output(speech or turn)
    steps = [
        TimelineStep(
            turn=call.id,
            kind=call.kind,
            model=call.model,
            start_ms=call.started_at - origin,
            duration_ms=call.duration_ms,
            is_awaited=call.started_at < heard_at,
        )
        for call in calls
    ]
    slowest, slowest_ms = _slow_step(calls, turn, speech, heard_at)
    start = "the player's words" if calls[0].kind == "transcription" else "the first call"
    end = "the first sound" if speech or turn.first_audio_ms is not None else "the first words"
    step = f"{slowest.kind} {slowest.id}" if slowest else "the game, between the calls"
    sentence = (
        f"{duration(heard_at - origin)} from {start} to {end};"
        f" the slow step is {step}, with {duration(slowest_ms)}"
    )
    slow_id = slowest.id if slowest else ""
    return Timeline(steps=steps, wait_ms=heard_at - origin, slowest=slow_id, sentence=sentence)


def _served(call: Summary, lines: list[Summary]) -> Summary | None:
    by_start = attrgetter("started_at")
    begun = [line for line in lines if line.started_at <= call.started_at]
    coming = [line for line in lines if line.started_at > call.started_at]
    last, following = (
        max(begun, key=by_start, default=None),
        min(coming, key=by_start, default=None),
    )
    if call.kind == "transcription":
        return following
    if call.kind == "speech":
        return last
    since_last = call.started_at - _end(last) if last else math.inf
    until_next = max(following.started_at - _end(call), 0) if following else math.inf
    return last if since_last <= until_next else following


def _unbroken(turn: Summary, serving: list[Summary]) -> list[Summary]:
    """The turn, and those calls that no long silence parts from it, in the order they began."""
    calls = [turn]
    for call in reversed([call for call in serving if call.started_at < turn.started_at]):
        if calls[0].kind == "transcription" or calls[0].started_at - _end(call) > _MAX_GAP_MS:
            break
        calls.insert(0, call)
    for call in (call for call in serving if call.started_at >= turn.started_at):
        if call.started_at - max(map(_end, calls)) > _MAX_GAP_MS:
            break
        calls.append(call)
    return calls


def _slow_step(
    calls: list[Summary], turn: Summary, speech: Summary | None, heard_at: float
) -> tuple[Summary | None, float]:
    """Goes back from the first sound. Each call is charged until the step that it led to began.

    A call that ran on beside the turn or its speech held up nobody, and is passed over.
    """
    charged: list[tuple[Summary | None, float]] = []
    reached, idle_ms = heard_at, 0.0
    for call in reversed(calls):
        is_beside = _end(call) > reached or turn.started_at <= call.started_at < _end(turn)
        is_needed = call is turn or call is speech or not is_beside
        if is_needed and call.started_at < reached:
            until = min(_end(call), reached)
            idle_ms += reached - until
            charged.append((call, until - call.started_at))
            reached = call.started_at
    return max([*charged, (None, idle_ms)], key=lambda pair: pair[1])


def _first_output(call: Summary) -> float:
    times = (call.first_audio_ms, call.ttft_ms, call.duration_ms)
    return call.started_at + next(ms for ms in times if ms is not None)


def _end(call: Summary) -> float:
    return call.started_at + call.duration_ms
