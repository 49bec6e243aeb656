"""The finding for a call that waited before the server began on it."""

from collections.abc import Iterator

from tryll_protocol.analysis.finding import Finding
from tryll_protocol.reading.model import DIALOGUE
from tryll_protocol.text import plural
from tryll_protocol.turns.details import duration
from tryll_protocol.turns.turn import Node, OtherCall, Turn
from tryll_protocol.turns.wait import first_token_in, wait_in

_NOTICEABLE_MS = 250
"""Behind a call that is known."""
_UNEXPLAINED_MS = 1000
_UNEXPLAINED_SHARE = 0.25
"""With no other call to blame, less than this may be the network and the server's own chores."""


def of_queue(turn: Turn) -> Iterator[Finding]:
    for node in turn.nodes:
        if node.converses and (said := _why_it_waited(turn, node)):
            yield Finding("queued", said, node.name)


def _why_it_waited(turn: Turn, node: Node) -> str:
    queue_ms = wait_in(turn, node).queue_ms
    if queue_ms is None:
        return _behind_in_ollama(turn, node)
    # A call that ran on after the server had begun on this one was beside it, and not ahead.
    began_ms = queue_ms + (node.load_ms or 0)
    ahead = _calls_ahead(turn, node, until_ms=began_ms + _NOTICEABLE_MS)
    if ahead and queue_ms >= _NOTICEABLE_MS:
        return f"the call waited {duration(queue_ms)} in the server's queue, behind {_named(ahead)}"
    if queue_ms < max(_UNEXPLAINED_MS, node.duration_ms * _UNEXPLAINED_SHARE):
        return ""
    if not node.exchange:
        return f"{node.name} waited {duration(queue_ms)} in the server's queue"
    return (
        f"the call waited {duration(queue_ms)} before the server began on it, behind no call that"
        " is recorded: another program may use the server, or the network is slow"
    )


def _behind_in_ollama(turn: Turn, node: Node) -> str:
    """Its /v1 routes give no times, but it answers one call at a time unless told otherwise."""
    if not (node.exchange and node.exchange.is_ollama):
        return ""
    first_token_ms = first_token_in(turn, node)
    ahead = _calls_ahead(turn, node, node.duration_ms if first_token_ms is None else first_token_ms)
    waited_ms = (ahead[0].end_ms or 0) - node.start_ms if ahead else 0
    if waited_ms < _NOTICEABLE_MS:
        return ""
    return (
        f"the call probably waited {duration(waited_ms)} in Ollama's queue, behind {_named(ahead)}"
    )


def _calls_ahead(turn: Turn, node: Node, until_ms: float) -> list[OtherCall]:
    """Those in flight as the node began that ended within `until_ms` of that, the last first.

    Of two calls that are sent together, a server may take the later one first.
    """
    sent_ms = node.start_ms
    ahead = [
        other
        for other in turn.overlapping
        if other.end_ms is not None
        and other.start_ms <= sent_ms + _NOTICEABLE_MS
        and sent_ms < other.end_ms <= sent_ms + until_ms
    ]
    return sorted(ahead, key=lambda other: other.end_ms or 0, reverse=True)


def _named(ahead: list[OtherCall]) -> str:
    last = ahead[0]
    name = last.turn if last.kind == DIALOGUE else f"{last.turn} ({last.kind})"
    return f"{name} and {plural(len(ahead) - 1, 'other')}" if ahead[1:] else name
