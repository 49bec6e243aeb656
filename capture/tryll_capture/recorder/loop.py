"""Write each batch, however long the journal takes to allow it.

Batches come first. Packing, indexing and upgrading take the time between them, in short slices.
"""

import queue
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from tryll_capture.journal.format.locks import writer_lock
from tryll_capture.journal.write.records import Batch, HttpBytes, Stop, Traffic
from tryll_capture.journal.write.sink import Sink
from tryll_capture.recorder.ingest import Ingester
from tryll_capture.recorder.parts import Parts
from tryll_capture.recorder.pipe import Receipt, Start
from tryll_capture.system.channel import ChannelClosed, Parent
from tryll_capture.system.this_process import collect_less_often
from tryll_protocol.errors import Refusal, TryllError

_RETRY_S = 0.25
_BETWEEN_SLICES_S = 0.005
"""Long enough for the next batch of a burst to arrive."""
_IDLE_S = 1.0
"""Once the work is done. Looking for more after every batch would cost CPU for nothing."""


def record(relay: Parent) -> None:
    collect_less_often()
    start = relay.receive(Start)
    batches = _read_ahead(relay)
    with writer_lock(Path(start.journal)), closing(_Recorder(start, relay)) as recorder:
        work_at = 0.0
        while True:
            try:
                batch = batches.get(timeout=max(work_at - time.monotonic(), _BETWEEN_SLICES_S))
            except queue.Empty:
                if not recorder.work():
                    work_at = time.monotonic() + _IDLE_S
                continue
            if batch is None:
                recorder.finish()
                return
            recorder.write(batch)


def _read_ahead(relay: Parent) -> queue.Queue[Batch | None]:
    """None is the end. It holds little, since the relay keeps the backlog and its limit."""
    batches: queue.Queue[Batch | None] = queue.Queue(1)

    def read() -> None:
        try:
            for batch in relay.items(Batch):
                batches.put(batch)
        finally:
            batches.put(None)

    threading.Thread(target=read, name="batches", daemon=True).start()
    return batches


class _Recorder:
    def __init__(self, start: Start, relay: Parent) -> None:
        self._relay = relay
        self._sink = Sink(Path(start.journal), start.run, start.ledger, self._show_life, Ingester)
        self._parts = Parts()
        self._erasure = start.erasure
        self._must_wipe = bool(start.erasure)
        self._committed = 0
        self._stopped = False

    def write(self, batch: Batch) -> None:
        """Meanwhile the relay's queue holds what follows, so a short fault loses nothing."""
        batch.records = list(self._parts.joined(batch.records))
        if batch.number <= self._erasure:
            batch.records = [r for r in batch.records if not isinstance(r, Traffic | HttpBytes)]
        while True:
            try:
                refusal = self._attempt(batch)
                break
            except TryllError as fault:
                self._relay.send(self._receipt(fault=str(fault)))  # it ends us if the relay is gone
                time.sleep(_RETRY_S)
        self._committed, self._stopped = batch.number, isinstance(batch.command, Stop)
        self._send(self._receipt(refusal=refusal))

    def work(self) -> bool:
        if not self._committed:
            return False
        notes = self._sink.notes
        has_more = self._sink.work()
        if self._sink.notes != notes:
            self._send(self._receipt())
        return has_more

    def finish(self) -> None:
        """After a kill the next run may be waiting for the lock, and will do the rest itself."""
        if self._stopped:
            self._sink.finish()

    def close(self) -> None:
        self._sink.close()

    def _attempt(self, batch: Batch) -> str:
        """Gives the reason if the command is refused."""
        if self._must_wipe:
            self._sink.wipe()
            self._must_wipe = False
        try:
            self._sink.write(batch)
        except Refusal as refusal:
            return str(refusal)
        return ""

    def _receipt(self, *, fault: str = "", refusal: str = "", step: str = "") -> Receipt:
        sink = self._sink
        notes = [*sink.notes, step] if step else sink.notes
        return Receipt(
            self._committed, sink.ledger, fault, refusal, sink.warning, notes, sink.untidy
        )

    def _send(self, receipt: Receipt) -> None:
        # A relay that was killed has left batches in the channel, which still count.
        with suppress(ChannelClosed):
            self._relay.send(receipt)

    def _show_life(self, step: str) -> None:
        """A long step is no hang. If the relay is gone this raises, and frees the lock."""
        self._relay.send(self._receipt(step=step))
