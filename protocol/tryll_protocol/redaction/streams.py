"""Text that came in chunks is read as a whole, since no one token looks like a secret."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from tryll_protocol.agent_log.model import Event
from tryll_protocol.secrets.spans import Span, merged
from tryll_protocol.tryll.schema import names

MAX_HELD = 32 * 1024 * 1024
"""Roughly in bytes. Past it, the oldest stream is released before its turn has ended."""

_EVENT_SIZE = 600
_OVERLAP = 256
"""The chunks that a stream released early keeps, on each side of the cut."""

Find = Callable[[str], list[Span]]


class Chunk(NamedTuple):
    event: Event
    gaps: int
    """How many capture gaps came before it."""
    released: bool = False
    """It is here only as context for later chunks."""

    @property
    def text(self) -> str:
        return str(self.event.payload["text"])


class Passage(NamedTuple):
    """The chunks of one text, and the secrets in it."""

    chunks: list[Chunk]
    text: str
    spans: list[Span]


def is_chunk(event: Event) -> bool:
    streamed = (
        event.type in (names.ANSWER_TEXT, names.WIRE_TRANSCRIPT_UPDATE)
        or "is_delta" in event.payload
    )
    return streamed and isinstance(event.payload.get("text"), str)


def gather(events: Iterable[Event]) -> Iterator[Event | list[Chunk]]:
    """Other events at once, and each stream's chunks together just before the event that ends it.

    A list may hold `released` chunks, which another list gives out.
    """
    streams: dict[Hashable, list[Chunk]] = {}
    gaps = held = 0
    for event in events:
        key = event.epoch, event.turn or (event.request_id, event.agent_id, event.voice_input_id)
        gaps += event.is_gap
        chunked = is_chunk(event)
        if chunked:
            streams.setdefault(key, []).append(Chunk(event, gaps))
            held += _EVENT_SIZE + len(event.payload["text"])
        for over in _ended_by(event, key, streams):
            held -= _size(streams[over])
            yield streams.pop(over)
        if not chunked:
            yield event
        while held > MAX_HELD:
            oldest = next(iter(streams))
            chunks = streams.pop(oldest)
            held -= _size(chunks)
            if len(chunks) > 4 * _OVERLAP:
                going, staying = chunks[:-_OVERLAP], chunks[-_OVERLAP:]
                streams[oldest] = _as_context(going[-_OVERLAP:]) + staying
                held += _size(streams[oldest])
                chunks = going + _as_context(staying)
            yield chunks
    yield from streams.values()


def passages(chunks: list[Chunk], find: Find) -> list[Passage]:
    """Each text that the chunks spell, with its secrets."""
    by_node: dict[str, list[Chunk]] = {}
    for chunk in chunks:
        by_node.setdefault(str(chunk.event.payload.get("node_name")), []).append(chunk)
    return [passage for spoken in by_node.values() for passage in _passages_of_node(spoken, find)]


def _passages_of_node(chunks: list[Chunk], find: Find) -> list[Passage]:
    groups: list[list[Chunk]] = []
    for chunk in chunks:
        payload = chunk.event.payload
        appends = payload.get("is_delta", chunk.event.type == names.ANSWER_TEXT)
        if groups and appends and not groups[-1][-1].event.payload.get("is_final"):
            groups[-1].append(chunk)
        else:
            groups.append([chunk])
    found: list[Passage] = []
    for group in reversed(groups):
        text = "".join(chunk.text for chunk in group)
        spans = find(text) + _between_gaps(group, find)
        if found and found[-1].text.startswith(text):
            # A draft of the next text: it may end in half of a secret.
            spans += [span for span in found[-1].spans if span.start < len(text)]
        found.append(Passage(group, text, merged(spans)))
    return found[::-1]


def _between_gaps(chunks: list[Chunk], find: Find) -> list[Span]:
    """A gap may have swallowed the space that marks the start of a secret."""
    spans: list[Span] = []
    if chunks[0].gaps != chunks[-1].gaps:
        offset = 0
        for _, stretch in groupby(chunks, key=lambda chunk: chunk.gaps):
            text = "".join(chunk.text for chunk in stretch)
            spans += [span.shifted(offset) for span in find(text)]
            offset += len(text)
    return spans


def _ended_by(event: Event, key: Hashable, streams: dict[Hashable, list[Chunk]]) -> list[Hashable]:
    if event.kind == "connection" and event.payload.get("state") == "dropped":
        return [key for key, chunks in streams.items() if chunks[0].event.epoch == event.epoch]
    ends = event.type == names.TURN_COMPLETE or event.payload.get("kind") == "UtteranceFinal"
    return [key] if ends and key in streams else []


def _as_context(chunks: list[Chunk]) -> list[Chunk]:
    return [chunk._replace(released=True) for chunk in chunks]


def _size(chunks: list[Chunk]) -> int:
    return sum(_EVENT_SIZE + len(chunk.text) for chunk in chunks)
