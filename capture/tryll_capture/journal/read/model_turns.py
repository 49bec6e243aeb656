"""A model server's turns, derived from what is stored each time that they are read.

    entries --projection--> messages --+
                                       +--> with their reading --> events
    format 2's or an export's messages-+

A reading looks at a turn's neighbours, which its link names. Links come from a pass over all
turns in order. The writer keeps them in `turns.link`, and if the ledger says that those are of
another version, a reader makes the pass itself, in memory.
"""

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from tryll_capture.journal.format.tables import Form, Stored
from tryll_capture.journal.read.render import Renderer
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_protocol.agent_log import envelope
from tryll_protocol.agent_log.model import Event, format_utc
from tryll_protocol.calls.entries import decode_entry
from tryll_protocol.calls.projection import Item, TurnCalls
from tryll_protocol.reading.links import Linker
from tryll_protocol.reading.model import (
    VERSION,
    CallText,
    Context,
    Link,
    Reading,
    ReadingRule,
    ReadingRules,
)
from tryll_protocol.reading.read import read_turn
from tryll_protocol.reading.rules import corrected
from tryll_protocol.turns import model_turn
from tryll_protocol.values import tables

_CACHED_BYTES = 16 * 1024 * 1024
_SMALLEST_CACHED = _CACHED_BYTES // 128
_ROWS = """
    SELECT first_seq, name, last_seq, link, epoch, agent_id, label
    FROM turns CROSS JOIN agents ON id = agent"""
_TRANSLATED = "+epoch IN (SELECT epoch FROM epochs WHERE translated_from IS NOT NULL)"

decode_link = msgspec.msgpack.Decoder(Link).decode


class ModelRow(NamedTuple):
    first_seq: int
    name: str
    last_seq: int
    link: bytes | None
    epoch: int
    agent_id: str
    label: str


class Loaded(NamedTuple):
    stored: list[Stored]
    calls: TurnCalls | None
    """None for a turn that is stored as messages."""
    texts: list[CallText]


class ModelTurns:
    def __init__(
        self,
        snapshot: Snapshot,
        renderer: Renderer,
        rules: ReadingRules,
        stored_events: Callable[[int], list[Stored]],
        progress: Callable[[int, int], None],
    ) -> None:
        self._snapshot = snapshot
        self._renderer = renderer
        self._rules = rules
        self._stored_events = stored_events
        self._progress = progress
        self._loaded: LRUCache[tuple[int, int], Loaded] = LRUCache(_CACHED_BYTES, _size_of)
        self._linker, self._linked_seq = Linker(), 0
        self._links: dict[str, Link] = {}

    def events(self, name: str, origin: int, *, joined: bool) -> list[Event]:
        """With `joined`, some chunks of text may come as one event."""
        row = self._row(name)
        if row is None:
            return []
        events = self._plain_events(row, self.load(row), origin, joined=joined)
        reading, _ = self._read(row, events)
        if reading:
            model_turn.put_reading(events, reading)
        for other in tables(model_turn.diagnostics_of(events), "overlapping"):
            other_row = None if "kind" in other else self._row(str(other.get("turn")))
            other_reading = self._read(other_row, [])[0] if other_row else None
            if other_reading:
                other["kind"] = other_reading.kind
        return events

    def rows(self, after_seq: int = 0) -> Iterator[ModelRow]:
        sql = f"{_ROWS} WHERE first_seq > ? AND first_seq <= ? AND {_TRANSLATED} ORDER BY first_seq"
        return map(
            ModelRow._make, self._snapshot.scan(sql, after_seq, self._snapshot.ledger.last_seq)
        )

    def newest_rows(self, limit: int) -> list[ModelRow]:
        """Newest first."""
        sql = f"{_ROWS} WHERE {_TRANSLATED} ORDER BY first_seq DESC LIMIT ?"
        return list(map(ModelRow._make, self._snapshot.all(sql, limit)))

    def unmatched_rules(self, limit: int) -> list[ReadingRule]:
        """Those that match nothing in so many of the newest turns. None if there is no turn."""
        rows = self.newest_rows(limit)
        unmatched = list(self._rules if rows else ())
        while unmatched and rows:
            row = rows.pop(0)
            _, matched = self._read(row, self._plain_events(row, self.load(row), 0, joined=True))
            unmatched = [rule for rule in unmatched if rule not in matched]
        return unmatched

    def load(self, row: ModelRow) -> Loaded:
        key = row.first_seq, min(row.last_seq, self._snapshot.ledger.last_seq)
        if key not in self._loaded:
            stored = self._stored_events(row.first_seq)
            if stored and stored[0].form >= Form.ENTRY:
                calls = TurnCalls((_item(event), event.at) for event in stored)
                texts = [
                    call.text(result)
                    for call, result in zip(calls.calls, calls.results, strict=True)
                ]
                self._loaded[key] = Loaded(stored, calls, texts)
            else:
                ends = (
                    [stored[0], *(event for event in stored[1:] if b"debug_info" in event.body)]
                    if stored
                    else []
                )
                events = list(self._renderer.events(ends, 0, row.epoch, int(row.agent_id)))
                self._loaded[key] = Loaded(
                    stored, None, model_turn.call_texts_in(events, row.label)
                )
        return self._loaded[key]

    def _plain_events(
        self, row: ModelRow, loaded: Loaded, origin: int, *, joined: bool
    ) -> list[Event]:
        agent_id = int(row.agent_id)
        if loaded.calls is None:
            return list(self._renderer.events(loaded.stored, origin, row.epoch, agent_id, row.name))
        events = []
        request_id = int(row.name.rpartition(":")[2])
        for place, message, chunks in loaded.calls.messages(agent_id, request_id, joined=joined):
            seq, at, skew_ms, _, _ = loaded.stored[place]
            t_ms, utc = (at - origin) / 1000, format_utc(at // 1000 + skew_ms)
            events.append(
                envelope.message_event(message, seq, t_ms, utc, row.epoch, row.name, agent_id)
            )
            events[-1].chunks = chunks
        return events

    def _read(self, row: ModelRow, events: list[Event]) -> tuple[Reading | None, set[ReadingRule]]:
        """Also gives the user's rules that matched."""
        texts = self.load(row).texts
        reading = model_turn.exported_reading(events, is_readable=bool(texts))
        if not texts:
            return reading, set()
        reading = reading or read_turn(texts, Context(self._link(row), self._neighbour))
        return corrected(reading, texts, self._rules) if self._rules else (reading, set())

    def _neighbour(self, name: str) -> CallText | None:
        row = self._row(name)
        texts = self.load(row).texts if row else []
        # Its first request has its template, and its last answer is the one that is resent.
        return msgspec.structs.replace(texts[0], answer=texts[-1].answer) if texts else None

    def _link(self, row: ModelRow) -> Link:
        ledger = self._snapshot.ledger
        if row.link and ledger.linked_with == VERSION:
            return decode_link(row.link)
        for each in self.rows(self._linked_seq) if self._linked_seq < ledger.last_seq else ():
            if texts := self.load(each).texts:
                self._links |= self._linker.replay(each.name, texts)
            self._linked_seq = each.first_seq
            self._progress(len(self._links), max(ledger.turns, len(self._links)))
        return self._links.get(row.name) or Link(row.name, "")

    def _row(self, name: str) -> ModelRow | None:
        row = self._snapshot.one(f"{_ROWS} WHERE name = ?", name)
        return row and ModelRow._make(row)


def _item(event: Stored) -> Item:
    if event.form == Form.ENTRY:
        entry: Item = decode_entry(event.body)
        return entry
    return event.body if event.form == Form.PIECE else None


def _size_of(loaded: Loaded) -> int:
    size = sum(map(len, map(attrgetter("body"), loaded.stored)))
    return min(max(size, _SMALLEST_CACHED), _CACHED_BYTES // 2)
