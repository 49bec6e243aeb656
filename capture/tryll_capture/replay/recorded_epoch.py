"""One epoch of a Tryll recording, indexed by request. Memory holds the index, and no answers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from tryll_capture.replay.spill import Spill, SpillPlace
from tryll_protocol.agent_log.model import AgentRow, Event, Header
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.resending.exchanges import SEND, Fingerprints, Sorter, message_of, subject_of
from tryll_protocol.resending.matching import closest
from tryll_protocol.resending.nearest import Ageing, Ages, NearestIndex
from tryll_protocol.resending.opening import Opening
from tryll_protocol.resending.removed import has_removed, kept_length, matches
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
        self._events: dict[float, list[SpillPlace]] = defaultdict(list)
        self._exchanges: dict[Key, list[float]] = defaultdict(list)
        self._requests: dict[Key, SpillPlace] = {}
        """The first with each key. A resume within a turn is here, though it opens no exchange."""
        self._successes: set[float] = set()
        self._redacted: dict[tuple[int, str], set[Key]] = defaultdict(set)
        """By subject and type, the keys that lack a value."""
        self._index = cache(self._build_index)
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

    def exchanges(self, key: Key) -> list[list[float]]:
        """The exchanges that fit a request, in groups that fit equally well, the best first.

        A removed value matches any value, and the request that kept most fits best.
        """
        by_fit: dict[int, list[float]] = defaultdict(list)
        for other in self._redacted[key.subject, key.type]:
            if other != key and matches(other.fingerprint, key.fingerprint):
                by_fit[kept_length(other.fingerprint)] += self._exchanges[other]
        redacted = [sorted(by_fit[fit]) for fit in sorted(by_fit, reverse=True)]
        same = self._exchanges.get(key)
        if not same and key.type == names.UPDATE_AGENT_VARIABLES_REQUEST:
            # A secret number is redacted to 0, and only its variable's name shows that it was.
            same = self._exchanges.get(key._replace(fingerprint=Redactor().text(key.fingerprint)))
        return [group for group in (same, *redacted) if group]

    def character(self, key: Key) -> str:
        return self._characters.get(key.subject, str(key.subject))

    def substitutes(self, key: Key, ages: Ages) -> Iterator[list[float]]:
        """The good answers to the same character's requests of this type, the nearest first."""
        keys, index = self._index(self.character(key), key.type)
        for number in index.ranked(ages):
            exchanges = self._exchanges[keys[number]]
            yield [each for each in exchanges if key.type != SEND or each in self._successes]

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

    def _build_index(self, character: str, type: str) -> tuple[list[Key], NearestIndex]:
        keys = [
            key for key in self._exchanges if (self.character(key), key.type) == (character, type)
        ]
        ageing = Ageing()
        return keys, NearestIndex(ageing.asked(key.fingerprint) for key in keys)

    def _add(self, exchange: float, event: Event) -> None:
        place = self._spill.add(event)
        opens = exchange not in self._events
        self._events[exchange].append(place)
        if event.dir == "out":
            key = self.key(message_of(event))
            self._requests.setdefault(key, place)
            if opens:
                self._exchanges[key].append(exchange)
                if has_removed(key.fingerprint):
                    self._redacted[key.subject, key.type].add(key)
        elif event.type == names.TURN_COMPLETE and event.payload.get("status") == "Success":
            self._successes.add(exchange)
