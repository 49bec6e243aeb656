"""One epoch, indexed by request.

It is copied into a temporary database, so that memory holds only the exchanges being played,
and so that a journal may go on growing and evicting underneath.
"""

import sqlite3
from collections.abc import Iterable
from difflib import SequenceMatcher

import msgspec
from msgspec.structs import replace

from tryll_protocol.agent_log.model import AgentRow, Event, Header
from tryll_protocol.replay.exchanges import SEND, Fingerprints, Sorter, message_of, subject_of
from tryll_protocol.replay.opening import Opening
from tryll_protocol.replay.script import Script, script_of
from tryll_protocol.schema.model import Schema
from tryll_protocol.wire.message import Message

_TABLES = """
CREATE TABLE events (exchange, seq, event, PRIMARY KEY (exchange, seq)) WITHOUT ROWID;
CREATE TABLE requests (place PRIMARY KEY, exchange, subject, type, fingerprint) WITHOUT ROWID;
CREATE INDEX matches ON requests (type, subject, fingerprint, place);
"""
"""A request opens an exchange if its place is that exchange. A resume within a turn does not."""
_COMPARED_CHARACTERS = 200
_COMPARED_REQUESTS = 2_000

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Event).decode

Key = tuple[str, str, str]
"""A request's subject, type and fingerprint. Requests with one key are answered in order."""


class RecordedEpoch:
    def __init__(
        self,
        epoch: int,
        header: Header,
        agents: Iterable[AgentRow],
        events: Iterable[Event],
        schema: Schema,
    ) -> None:
        """`events` are the epoch's own and every gap, in order."""
        self.epoch, self.schema = epoch, schema
        self._fingerprints = Fingerprints(schema)
        self._db = sqlite3.connect("")  # On disk, and gone when closed, however that happens.
        self._db.executescript(_TABLES)
        sorter, opening = Sorter(), Opening(epoch, header, schema)
        for seq, recorded in enumerate(events, 1):
            event = replace(recorded, seq=seq)
            exchange = sorter.place(event)
            opening.see(event, exchange)
            if exchange is not None:
                self._add(exchange, event, place=seq)
        for exchange in opening.unanswered:
            self._db.execute("DELETE FROM requests WHERE place = ?", (exchange,))
        for place, event in opening.mend(agents):
            self._add(place, event, place=place)
        self._db.commit()
        self.hello, self.remarks = opening.hello, opening.remarks

    def close(self) -> None:
        self._db.close()

    @property
    def turns(self) -> int:
        query = "SELECT count(*) FROM requests WHERE type = ?"
        return int(self._db.execute(query, (SEND,)).fetchone()[0])

    def key(self, request: Message) -> Key:
        return str(subject_of(request)), request.type, self._fingerprints.of(request)

    def after(self, key: Key, exchange: float) -> float | None:
        """The first exchange with `key` that is later than `exchange`."""
        found: float | None = self._db.execute(
            "SELECT min(place) FROM requests"
            " WHERE (subject, type, fingerprint) = (?, ?, ?) AND place > ? AND place = exchange",
            (*key, exchange),
        ).fetchone()[0]
        return found

    def script(self, exchange: float) -> Script:
        query = "SELECT event FROM events WHERE exchange = ? ORDER BY seq"
        request, *rest = (_decode(row[0]) for row in self._db.execute(query, (exchange,)))
        return script_of(request, rest)

    def nearest(self, key: Key) -> Event | None:
        """The recorded request most like `key`.

        That is the same one to another agent, or else the closest of its type to this agent or
        to any, or else the type with the closest name.
        """
        subject, type, fingerprint = key
        for column, like, where, values in (
            ("subject", subject, "type = ? AND fingerprint = ?", (type, fingerprint)),
            ("fingerprint", fingerprint, "type = ? AND subject = ?", (type, subject)),
            ("fingerprint", fingerprint, "type = ?", (type,)),
            ("type", type, "true", ()),
        ):
            query = f"SELECT {column}, min(place) FROM requests WHERE {where} GROUP BY 1 LIMIT ?"
            rows = self._db.execute(query, (*values, _COMPARED_REQUESTS))
            if (place := _closest(like, rows)) is not None:
                return self._request_at(place)
        return None

    def _request_at(self, place: float) -> Event:
        query = (
            "SELECT event FROM requests JOIN events USING (exchange) WHERE place = ?"
            " AND (seq = place OR place = exchange) ORDER BY seq"
        )
        return _decode(self._db.execute(query, (place,)).fetchone()[0])

    def _add(self, exchange: float, event: Event, *, place: float) -> None:
        self._db.execute(
            "INSERT INTO events VALUES (?, ?, ?)", (exchange, event.seq, _encode(event))
        )
        if event.dir == "out":
            key = self.key(message_of(event))
            self._db.execute("INSERT INTO requests VALUES (?, ?, ?, ?, ?)", (place, exchange, *key))


def _closest(text: str, candidates: Iterable[tuple[str, float]]) -> float | None:
    matcher = SequenceMatcher(b=text[:_COMPARED_CHARACTERS].casefold(), autojunk=False)
    best, found = -1.0, None
    for candidate, place in candidates:
        matcher.set_seq1(candidate[:_COMPARED_CHARACTERS].casefold())
        if matcher.quick_ratio() > best and matcher.ratio() > best:
            best, found = matcher.ratio(), place
    return found
