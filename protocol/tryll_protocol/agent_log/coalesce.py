"""Merging a stream's consecutive messages into one run.

A stream is a turn, or else a request or a voice input. It is in one of two states:

    idle   a message that the schema marks as merging opens a run; any other passes
    open   a message of the run's type and node joins it; any other ends it, and is then
           taken as in `idle`

A capture gap ends every run, so text is never joined across a hole. A dropped connection ends
its own runs. Other streams' traffic ends nothing.

Invariants:
- Every message is in exactly one event that comes out, and `chunks` counts them.
- A run keeps the `seq` and the envelope of its first message. A run of one is that message.
- Coalescing the result again changes nothing.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from tryll_protocol.agent_log.model import Event
from tryll_protocol.tryll.schema.model import Merge
from tryll_protocol.tryll.wire.message import Payload, is_omitted, omitted

MergeRule = Callable[[Event], Merge | None]
"""Says how an event merges, by the schema of its epoch."""


class _ChunkRun:
    def __init__(self, first: Event, merge: Merge) -> None:
        self.first = self.last = first
        self.chunks = first.chunks or 1
        self._merge = merge
        self._payload = first.payload
        self._texts = [first.payload.get("text")]

    def accepts(self, event: Event) -> bool:
        node = event.payload.get("node_name")
        return event.type == self.first.type and node == self.first.payload.get("node_name")

    def add(self, event: Event) -> None:
        self.last = event
        self.chunks += event.chunks or 1
        if self._merge == "sum":
            self._payload = _add_sizes(self._payload, event.payload)
        elif self._merge == "last":
            self._payload = event.payload
        elif event.payload.get("is_delta", True):
            self._texts.append(event.payload.get("text"))
        else:
            self._texts = [event.payload.get("text")]

    def finish(self) -> Event:
        if self.last is self.first:
            return self.first
        payload = self._joined() if self._merge == "concat" else self._payload
        end = self.last.t_ms if self.last.t_end_ms is None else self.last.t_end_ms
        return replace(self.first, t_end_ms=end, chunks=self.chunks, payload=payload)

    def _joined(self) -> Payload:
        texts = [text for text in self._texts if isinstance(text, str)]
        flags = {key: self.last.payload[key] for key in _FLAGS if key in self.last.payload}
        if not texts:
            return {key: value for key, value in self._payload.items() if key != "text"} | flags
        # The first chunk may have had no text, and the key still belongs before the flags.
        joined: Payload = {}
        for key, value in self._payload.items():
            if key in _FLAGS:
                joined.setdefault("text")
            joined[key] = value
        return joined | flags | {"text": "".join(texts)}


_FLAGS = ("is_delta", "is_final")


def coalesce(events: Iterable[Event], rule: MergeRule) -> Iterator[Event]:
    """Yield each event or run as soon as it is whole, so not in `seq` order.

    Nothing waits behind a long run: the memory held is that of the open runs alone.
    """
    runs: dict[Hashable, _ChunkRun] = {}
    for event in events:
        stream = _stream_of(event)
        run = runs.get(stream)
        if run:
            if run.accepts(event):
                run.add(event)
                continue
            yield runs.pop(stream).finish()
        merge = None if stream is None else rule(event)
        if merge:
            runs[stream] = _ChunkRun(event, merge)
            continue
        yield event
        if event.is_gap or event.kind == "connection":
            over = [key for key, run in runs.items() if event.is_gap or _hung_up(run, event)]
            yield from (runs.pop(key).finish() for key in over)
    yield from (run.finish() for run in runs.values())


def coalesce_in_order(events: Iterable[Event], rule: MergeRule) -> list[Event]:
    """For as many events as fit in memory, such as one turn's."""
    return sorted(coalesce(events, rule), key=lambda event: event.seq)


def _stream_of(event: Event) -> Hashable:
    if event.turn:
        return event.turn
    if event.request_id:
        return event.epoch, "request", event.request_id
    return (event.epoch, "voice", event.voice_input_id) if event.voice_input_id else None


def _hung_up(run: _ChunkRun, event: Event) -> bool:
    return run.first.epoch == event.epoch and event.payload.get("state") == "dropped"


def _add_sizes(first: Any, second: Any) -> Any:
    """`first`, with the sizes of `second`'s bulk fields added at any depth."""
    if is_omitted(second):
        if not is_omitted(first):
            return second
        return omitted(first["count"] + second["count"], first["bytes"] + second["bytes"])
    if not isinstance(second, dict) or not isinstance(first, dict | None):
        return first
    sums = {key: _add_sizes((first or {}).get(key), value) for key, value in second.items()}
    return (first or {}) | {key: value for key, value in sums.items() if value is not None} or first
