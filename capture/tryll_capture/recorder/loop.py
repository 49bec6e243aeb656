"""Write each batch, however long the journal takes to allow it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from tryll_capture.journal import store
from tryll_capture.journal.epochs import newest_epoch
from tryll_capture.journal.locks import writer_lock
from tryll_capture.journal.records import Batch, Refusal
from tryll_capture.journal.writer import Writer
from tryll_capture.recorder.pipe import Orders, Receipt
from tryll_capture.system.channel import LENGTH, packed
from tryll_protocol.errors import TryllError

_RETRY_S = 0.25
_LIFE_SIGN_S = 0.5


def record(batches: BinaryIO, receipts: BinaryIO) -> None:
    items = _items(batches)
    if (first := next(items, None)) is None:
        return
    orders = msgspec.msgpack.decode(first, type=Orders)
    decode = msgspec.msgpack.Decoder(Batch).decode
    recorder = _Recorder(orders, receipts)
    with writer_lock(Path(orders.journal)):
        try:
            for item in items:
                recorder.write(decode(item))
        finally:
            recorder.close()


def _items(pipe: BinaryIO) -> Iterator[bytes]:
    while len(prefix := pipe.read(LENGTH.size)) == LENGTH.size:
        (length,) = LENGTH.unpack(prefix)
        if len(item := pipe.read(length)) == length:
            yield item


class _Recorder:
    def __init__(self, orders: Orders, receipts: BinaryIO) -> None:
        self._path = Path(orders.journal)
        self._run = orders.run
        self._pipe = receipts
        self._last = Receipt(0, orders.ledger)
        self._writer: Writer | None = None
        self._damaged = False
        self._busy_since = 0.0

    def write(self, batch: Batch) -> None:
        """Meanwhile the relay's queue holds what follows, so a short fault loses nothing."""
        while True:
            try:
                receipt = self._attempt(batch)
            except (*store.FAULTS, TryllError) as error:
                if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError):
                    raise  # our own mistake, which waiting will not mend
                self.close()
                self._damaged = self._damaged or store.is_damage(error)
                cause = (
                    error if isinstance(error, TryllError) else store.unusable(self._path, error)
                )
                # If the relay is gone this raises, and ends us.
                self._pipe.write(packed(replace(self._last, fault=str(cause), refusal="")))
                time.sleep(_RETRY_S)
            else:
                self._last = receipt
                # A relay that was killed has left batches in the pipe, which still count.
                with suppress(OSError):
                    self._pipe.write(packed(receipt))
                return

    def close(self) -> None:
        if self._writer:
            with suppress(sqlite3.Error):
                self._writer.db.close()
        self._writer = None

    def _attempt(self, batch: Batch) -> Receipt:
        self._busy_since = time.monotonic()
        if not self._path.exists():
            self.close()
        writer = self._writer = self._writer or self._open()
        refusal = ""
        try:
            writer.write(batch)
        except Refusal as error:
            refusal = str(error)
        untidy = not writer.tidy()
        epoch = newest_epoch(writer.db)
        # A copy, because a transaction that fails leaves the writer's own half counted.
        ledger = replace(writer.ledger, evicted=replace(writer.ledger.evicted))
        return Receipt(batch.number, ledger, "", refusal, epoch.warning if epoch else "", untidy)

    def _open(self) -> Writer:
        if self._damaged:
            store.set_aside(self._path)
            self._damaged = False
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        db = store.open_to_write(self._path, self._last.ledger)
        db.set_progress_handler(self._show_life, 100_000)
        return Writer(db, self._path, self._run)

    def _show_life(self) -> None:
        """One transaction can be long, as when a limit was lowered. That is not a hang."""
        if time.monotonic() - self._busy_since > _LIFE_SIGN_S:
            self._busy_since = time.monotonic()
            with suppress(OSError):
                self._pipe.write(packed(self._last))
