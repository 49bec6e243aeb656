"""The queue between the taps and the recorder: bounded, in order, and honest about drops."""

import asyncio
from collections import deque
from typing import NamedTuple

import msgspec
import structlog

from tryll_capture.journal.write.records import (
    Batch,
    Command,
    Gap,
    HttpBytes,
    MessagePart,
    Record,
    Traffic,
)
from tryll_capture.relay.guard import Guard
from tryll_capture.system.channel import LENGTH, packed
from tryll_capture.system.clock import Clock

CAPACITY = 64 * 1024 * 1024
"""Bytes: over 500,000 token frames."""

_SEAL_S = 0.12
"""About what a hard kill can lose. A shorter one spends much more CPU on commits."""
_RECORD_BYTES = 20

log = structlog.get_logger()

Droppable = Traffic | MessagePart | HttpBytes


class SealedBatch(NamedTuple):
    """A sealed batch. It is kept until the recorder has committed it."""

    number: int
    data: bytes
    missed: int


class Backlog:
    def __init__(self, clock: Clock, batch_bytes: int, capacity: int = CAPACITY) -> None:
        self.batches: deque[SealedBatch] = deque()
        self.sealed = 0
        """The number of the newest sealed batch."""
        self.size = 0
        self.arrival = asyncio.Event()
        self.faulty = False
        """The recorder cannot write, so a drop is its doing and not that of a burst."""
        self.guard = Guard(clock, self._seal_soon)
        self._clock = clock
        self._batch_bytes = batch_bytes
        self._capacity = capacity
        self._records: list[Record] = []
        self._unsealed = 0
        self._timer: asyncio.TimerHandle | None = None
        self._gap: Gap | None = None
        self._missed = 0

    @property
    def missed(self) -> int:
        """Dropped messages that the journal has yet to hear of."""
        dropping = (self._gap.missed or 0) if self._gap else 0
        return dropping + self._missed + sum(batch.missed for batch in self.batches)

    @property
    def has_room(self) -> bool:
        """Dropping goes on until there is some, so that one overflow is one gap."""
        return self.size < self._capacity * 7 // 8

    @property
    def is_filling(self) -> bool:
        return self.size > self._capacity * 3 // 4

    def offer(self, record: Droppable) -> None:
        content = sum(map(len, record.bodies)) if isinstance(record, Traffic) else len(record.data)
        size = content + _RECORD_BYTES
        if self._gap is None and self.size + size <= self._capacity:
            self._append(record, size)
        elif self._gap is None:
            reason = "journal_error" if self.faulty else "overflow"
            self._gap = Gap(0, record.at, reason, _messages_in(record))
            log.warning("the queue is full: messages are forwarded but not recorded", why=reason)
        else:
            self._gap.missed = (self._gap.missed or 0) + _messages_in(record)

    def put(self, record: Record) -> None:
        """Unlike traffic, it is never dropped."""
        self.guard.catch_up()
        self._end_gap()
        self._append(record, _RECORD_BYTES)

    def seal(self, command: Command | None = None) -> int:
        """Close the open batch, even if it is empty, and give its number."""
        self.guard.catch_up()
        if command:
            self._end_gap()
        if self._timer:
            self._timer.cancel()
        self.sealed += 1
        batch = Batch(self.sealed, self._clock.now(), self._clock.skew_ms(), self._records, command)
        sealed = SealedBatch(self.sealed, packed(batch), self._missed)
        self.batches.append(sealed)
        self.size += len(sealed.data) - self._unsealed
        self._records, self._unsealed, self._missed, self._timer = [], 0, 0, None
        self.arrival.set()
        return self.sealed

    def seal_if_open(self) -> int:
        self.guard.catch_up()
        return self.seal() if self._records else self.sealed

    def committed(self, number: int) -> None:
        while self.batches and self.batches[0].number <= number:
            self.size -= len(self.batches.popleft().data)
        if self.has_room:
            self._end_gap()

    def give_up_oldest(self, *, entirely: bool) -> None:
        """Put a gap in place of the traffic that keeps making the recorder raise."""
        old = self.batches[0]
        batch = msgspec.msgpack.decode(old.data[LENGTH.size :], type=Batch)
        kept = [record for record in batch.records if not isinstance(record, Droppable)]
        lost = sum(map(_messages_in, batch.records))
        if entirely:
            batch.records = [Gap(0, batch.at, "journal_error", old.missed + lost)]
        elif len(kept) < len(batch.records):
            batch.records = [*kept, Gap(0, batch.at, "journal_error", lost)]
        self.batches[0] = new = SealedBatch(old.number, packed(batch), old.missed + lost)
        self.size += len(new.data) - len(old.data)

    def _append(self, record: Record, size: int) -> None:
        self._records.append(record)
        self._unsealed += size
        self.size += size
        if self._unsealed >= self._batch_bytes:
            self.seal()
        elif self._timer is None:
            self._seal_soon()

    def _seal_soon(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SEAL_S, self._seal_on_time)

    def _seal_on_time(self) -> None:
        self.seal_if_open()
        self._timer = None

    def _end_gap(self) -> None:
        if gap := self._gap:
            self._gap = None
            self._missed += gap.missed or 0
            self._append(gap, _RECORD_BYTES)


def _messages_in(record: Record) -> int:
    """A read of HTTP counts as one. A message in parts is counted with its end."""
    return len(record.bodies) if isinstance(record, Traffic) else isinstance(record, HttpBytes)
