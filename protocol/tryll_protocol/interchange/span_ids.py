"""Ids that a turn keeps wherever it is read from, and that no other machine's turn has.

An export names neither its machine nor its journal, so they are made of what it does keep: the
server's run, the turn's place in the recording, and when things happened, to the microsecond.
Conversation text plays no part, so redaction changes nothing and an id gives nothing away.
"""

from hashlib import sha256
from typing import NamedTuple

import msgspec

from tryll_protocol.agent_log.model import Event
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.build import Record
from tryll_protocol.values import span, text

_SESSION = (names.CONNECTION_READY, names.CREATE_SESSION_REQUEST)
_AGENT = (*_SESSION, names.CREATE_AGENT_REQUEST)


class Ids(NamedTuple):
    trace: bytes
    session: str
    """The game's connection."""

    def span(self, *place: str | int) -> bytes:
        return _digest(self.trace.hex(), place)[:8]


def identify(record: Record, machine: str) -> Ids:
    """`machine` only tells sessions apart whose opening was not recorded."""
    first = min(record.events, key=lambda event: event.seq)
    trace = _digest(record.row.turn, first.seq, first.utc, _opening(record.around, _AGENT))
    day = first.utc.partition("T")[0]
    session = _digest(first.epoch, _opening(record.around, _SESSION) or (machine, day))
    return Ids(trace[:16], session[:16].hex())


def _opening(events: list[Event], types: tuple[str, ...]) -> list[object]:
    """`t_ms` has a new origin in each export, so only its differences count."""
    found = sorted((event for event in events if event.type in types), key=lambda e: e.seq)
    return [
        (event.utc, span(abs(event.t_ms - found[0].t_ms)), text(event.payload, "run_id"))
        for event in found
    ]


def _digest(*parts: object) -> bytes:
    return sha256(msgspec.json.encode(parts)).digest()
