"""One epoch of a Tryll recording, indexed by request. Memory holds the index, and no answers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from tryll_capture.replay.spill import Place, Spill
from tryll_protocol.agent_log.model import AgentRow, Event, Header
from tryll_protocol.resending.exchanges import SEND, Fingerprints, Sorter, message_of, subject_of
from tryll_protocol.resending.matching import closest
from tryll_protocol.resending.opening import Opening
from tryll_protocol.resending.script import Script, script_of
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.message import Message


class Key(NamedTuple):
    """Requests with one key are answered in their recorded order."""

    subject: int
    type: str
    fingerprint: str


class RecordedEpoch:
    """An exchange is known by a number that orders it: the `seq` of its request, or a fraction."""

    def __init__(
        self,
        epoch: int,
        header: Header,
        agents: Iterable[AgentRow],
        events: Iterable[Event],
        schema: Schema,
        spill: Spill,
        characters: Mapping[int, str] = {},
    ) -> None:
        """`events` are the epoch's own and every gap, in order. `characters` is by agent id."""
        self.epoch, self.schema = epoch, schema
        self._spill, self._characters = spill, characters
        self._fingerprints = Fingerprints(schema)
        self._events: dict[float, list[Place]] = defaultdict(list)
        self._exchanges: dict[Key, list[float]] = defaultdict(list)
        self._requests: dict[Key, Place] = {}
        """The first with each key. A resume within a turn is here, though it opens no exchange."""
        self._successes: set[float] = set()
        sorter, opening = Sorter(), Opening(epoch, header, schema)
        for seq, recorded in enumerate(events, 1):
            event = replace(recorded, seq=seq)
            exchange = sorter.place(event)
            opening.see(event, exchange)
            if exchange is not None:
                self._add(exchange, event)
        for exchange_built, event in opening.mend(agents):
            self._add(exchange_built, event)
        for exchanges in self._exchanges.values():
            exchanges[:] = sorted(set(exchanges) - opening.unanswered)
        self.hello, self.remarks = opening.hello, opening.remarks

    @property
    def turns(self) -> int:
        return sum(len(own) for key, own in self._exchanges.items() if key.type == SEND)

    def key(self, request: Message) -> Key:
        return Key(subject_of(request), request.type, self._fingerprints.of(request))

    def exchanges(self, key: Key) -> list[float]:
        return self._exchanges.get(key, [])

    def substitutes(self, key: Key) -> Iterator[tuple[str, list[float]]]:
        """What the same character was asked with requests of this type, and its good answers."""
        character = self._characters.get(key.subject, key.subject)
        for other, exchanges in self._exchanges.items():
            is_same = self._characters.get(other.subject, other.subject) == character
            if other.type == key.type and is_same:
                good = [each for each in exchanges if key.type != SEND or each in self._successes]
                yield other.fingerprint, good

    def script(self, exchange: float) -> Script:
        request, *rest = (self._spill.read(place, Event) for place in self._events[exchange])
        return script_of(request, rest)

    def nearest(self, key: Key) -> Event | None:
        """The recorded request most like `key`.

        That is the same one to another agent, or else the closest of its type to this agent or
        to any, or else the type with the closest name.
        """
        alike = [other for other in self._requests if other.type == key.type]
        twins = [other for other in alike if other.fingerprint == key.fingerprint]
        own = [other for other in alike if other.subject == key.subject]
        found = (
            closest(str(key.subject), ((str(other.subject), other) for other in twins))
            or closest(key.fingerprint, ((other.fingerprint, other) for other in own or alike))
            or closest(key.type, {other.type: other for other in reversed(self._requests)}.items())
        )
        return self._spill.read(self._requests[found], Event) if found else None

    def _add(self, exchange: float, event: Event) -> None:
        place = self._spill.add(event)
        opens = exchange not in self._events
        self._events[exchange].append(place)
        if event.dir == "out":
            key = self.key(message_of(event))
            self._requests.setdefault(key, place)
            if opens:
                self._exchanges[key].append(exchange)
        elif event.type == names.TURN_COMPLETE and event.payload.get("status") == "Success":
            self._successes.add(exchange)
