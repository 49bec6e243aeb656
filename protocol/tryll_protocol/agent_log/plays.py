"""Telling apart the Play sessions in a plugin's export.

Unreal counts epochs, agents and requests from 1 again on each Play, so two turns can share an id.
A new Play shows as a hello in an epoch that has already had messages, or as a first request after
a gap that goes back to an earlier id or epoch. Its epochs get unused numbers.

States: *passing* events on, or *holding* those since a gap, until a request or a hello says which
Play they belong to. Events leave in the order in which they came.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from tryll_protocol.agent_log.model import Event
from tryll_protocol.tryll.schema import names

MAX_HELD = 1000
"""A new Play makes a request long before this many events, so they belong to the old one."""


class Plays:
    def __init__(self) -> None:
        self._held: list[Event] = []
        self._last_requests: dict[int, int] = {}
        """For each written epoch that has had messages in this Play, its highest request id."""
        self._carrier = 0
        self._numbers: dict[int, int] | None = None
        """Each written epoch's new number. None in the first Play, which keeps its own."""
        self._highest = self._current = 0

    def add(self, event: Event) -> Iterator[Event]:
        if event.is_gap or len(self._held) >= MAX_HELD:
            yield from self.release()
        is_hello = event.type == names.CONNECTION_READY
        is_request = event.kind == "request" and bool(event.request_id)
        if (is_hello and event.epoch in self._last_requests) or (
            is_request and self._held and self._goes_back(event)
        ):
            self._begin_play(event.epoch)
        if event.is_gap or self._held:
            self._held.append(event)
            if is_hello or is_request:
                yield from self.release()
        else:
            yield self._renumbered(event)

    def release(self) -> list[Event]:
        """Also for the end of the events."""
        held, self._held = self._held, []
        return [self._renumbered(event) for event in held]

    def _goes_back(self, request: Event) -> bool:
        if request.epoch < max(self._last_requests, default=0):
            return True
        # Staged variables go out just before their send, which has the lower id.
        is_carrier = request.request_id == self._carrier
        return not is_carrier and request.request_id <= self._last_requests.get(request.epoch, 0)

    def _begin_play(self, epoch: int) -> None:
        self._last_requests, self._carrier, self._numbers = {}, 0, {}
        self._current = self._number(epoch)

    def _number(self, epoch: int) -> int:
        if self._numbers is not None:
            epoch = self._numbers.setdefault(epoch, max(epoch, self._highest + 1))
        self._highest = max(self._highest, epoch)
        return epoch

    def _renumbered(self, event: Event) -> Event:
        written = event.epoch
        if event.dir:
            request_id = event.request_id if event.kind == "request" else 0
            self._last_requests[written] = max(self._last_requests.get(written, 0), request_id)
            self._carrier = event.carrier_request_id
        if event.kind == "marker" and self._numbers is not None:
            # With no epoch, a gap would also touch the unfinished turns of earlier Plays.
            return replace(event, epoch=self._current)
        if not written:
            return event
        self._current = self._number(written)
        if self._current == written:
            return event
        _, colon, rest = event.turn.partition(":")
        turn = f"{self._current}:{rest}" if colon else event.turn
        return replace(event, epoch=self._current, turn=turn)
