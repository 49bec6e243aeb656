"""Where the player's wait went: queue, load, prefill and generation.

A part is what the server said of it, or what follows from its figures and our clock. Nothing is
guessed: a part that cannot be told is None, and its time stays in the rest, so that the parts, the
pauses and the rest always add up to the turn's duration.
"""

from collections.abc import Iterable

from msgspec import Struct

from tryll_protocol.turns.details import duration
from tryll_protocol.turns.turn import Node, Turn
from tryll_protocol.values import span

PARTS = ("queue", "load", "prefill", "generation")


class Wait(Struct, frozen=True, gc=False):
    queue_ms: float | None = None
    """Until the server began on the call. For a model server this includes the network."""
    load_ms: float | None = None
    prefill_ms: float | None = None
    generation_ms: float | None = None

    def parts(self) -> dict[str, float | None]:
        return {part: getattr(self, f"{part}_ms") for part in PARTS}

    def breakdown(self, duration_ms: float, paused_ms: float) -> dict[str, float | None]:
        """The parts, then `paused` and `other`. Those that are known add up to the duration."""
        parts = self.parts() | {"paused": paused_ms}
        known = sum(ms or 0 for ms in parts.values())
        return parts | {"other": span(duration_ms - known)}


def spell_wait(wait: Wait, duration_ms: float, paused_ms: float) -> str:
    """The parts that are known, and one figure for the rest. Empty if no part is known."""
    parts = wait.breakdown(duration_ms, paused_ms)
    unknown = [part for part in PARTS if parts[part] is None]
    if len(unknown) == len(PARTS):
        return ""
    said = [f"{part} {duration(parts[part])}" for part in PARTS if part not in unknown]
    if paused_ms:
        said.append(f"paused {duration(paused_ms)}")
    said.append(f"other {duration(parts['other'])}")
    return ", ".join(said) + (f" (not known: {', '.join(unknown)})" if unknown else "")


def wait_of(turn: Turn) -> Wait:
    """Each part is summed over the runs of a model that tell it."""
    if not turn.has_diagnostics:
        return Wait(generation_ms=_streaming_ms(turn))
    waits = [wait_in(turn, node) for node in _model_runs(turn)]
    return Wait(*(_total(wait.parts()[part] for wait in waits) for part in PARTS))


def wait_in(turn: Turn, node: Node) -> Wait:
    """One run of a model."""
    first_token_ms = first_token_in(turn, node)
    queue, load, prefill, generation = node.queue_ms, node.load_ms, node.prefill_ms, node.decode_ms
    if generation is None and first_token_ms is not None and (node.exchange or prefill is None):
        generation = node.duration_ms - first_token_ms
    if prefill is not None and not node.exchange:
        generation = node.duration_ms - prefill - (queue or 0)
    elif prefill is not None and generation is not None and queue is None:
        # No model server reports its queue: that is what is left before its own work began.
        until_generation = node.duration_ms - generation
        if first_token_ms is not None:
            until_generation = min(until_generation, first_token_ms)
        queue = until_generation - prefill - (load or 0)
    return Wait(*(None if ms is None else span(ms) for ms in (queue, load, prefill, generation)))


def first_token_in(turn: Turn, node: Node) -> float | None:
    """From the node's start. None unless its output was seen to come in pieces."""
    if node.first_token_ms is not None:
        return node.first_token_ms
    if turn.ttft_ms is None or node.reasoning:  # reasoning comes before the turn's first token
        return None
    return turn.ttft_ms - node.start_ms if node.start_ms <= turn.ttft_ms < node.end_ms else None


def timed_tokens(turn: Turn) -> int:
    """How many tokens were made in the turn's `generation_ms`. Zero if that cannot be told."""
    runs = _model_runs(turn) if turn.has_diagnostics else []
    timed = [node for node in runs if wait_in(turn, node).generation_ms is not None]
    if not any(node.exchange for node in runs):
        return (turn.output_tokens or 0) if len(timed) == len(runs) else 0  # Tryll counts by turn
    if any(node.output_tokens is None for node in timed):
        return 0
    return sum(map(_tokens_seen, timed))


def _tokens_seen(node: Node) -> int:
    """Reasoning that a service keeps to itself is over before the first token that we time."""
    is_hidden = node.decode_ms is None and not node.reasoning
    hidden = (node.reasoning_tokens or 0) if is_hidden else 0
    return max((node.output_tokens or 0) - hidden, 0)


def _model_runs(turn: Turn) -> list[Node]:
    return [node for node in turn.nodes if node.converses or node.fold]


def _streaming_ms(turn: Turn) -> float | None:
    if turn.ttft_ms is None:
        return None
    paused = sum(pause.duration_ms for pause in turn.pauses if pause.start_ms >= turn.ttft_ms)
    return span(turn.duration_ms - turn.ttft_ms - paused)


def _total(parts: Iterable[float | None]) -> float | None:
    known = [ms for ms in parts if ms is not None]
    return round(sum(known), 1) if known else None
