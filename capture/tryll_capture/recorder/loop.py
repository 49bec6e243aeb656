"""Write each batch, however long the journal takes to allow it."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from tryll_capture.journal import store
from tryll_capture.journal.epochs import newest_epoch
from tryll_capture.journal.locks import writer_lock
from tryll_capture.journal.records import Batch, Refusal
from tryll_capture.journal.writer import Writer
from tryll_capture.recorder.parts import Parts
from tryll_capture.recorder.pipe import Receipt, Start
from tryll_capture.system.channel import ChannelClosed, Parent
from tryll_protocol.errors import TryllError

_RETRY_S = 0.25
_LIFE_SIGN_S = 0.5


def record(relay: Parent) -> None:
    start = relay.receive(Start)
    recorder, parts = _Recorder(start, relay), Parts()
    with writer_lock(Path(start.journal)), closing(recorder):
        for batch in relay.items(Batch):
            batch.records = list(parts.joined(batch.records))
            recorder.write(batch)


class _Recorder:
    def __init__(self, start: Start, relay: Parent) -> None:
        self._path = Path(start.journal)
        self._run = start.run
        self._relay = relay
        self._last = Receipt(0, start.ledger)
        self._writer: Writer | None = None
        self._damaged = self._checked = False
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
                self._relay.send(replace(self._last, fault=str(cause), refusal=""))
                time.sleep(_RETRY_S)
            else:
                self._last = receipt
                # A relay that was killed has left batches in the pipe, which still count.
                with suppress(ChannelClosed):
                    self._relay.send(receipt)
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
        if not self._checked:
            store.prepare(self._path)
            self._checked = True
        db = store.open_to_write(self._path, self._last.ledger)
        db.set_progress_handler(self._show_life, 100_000)
        return Writer(db, self._path, self._run)

    def _show_life(self) -> None:
        """One transaction can be long, as when a limit was lowered. That is not a hang."""
        if time.monotonic() - self._busy_since > _LIFE_SIGN_S:
            self._busy_since = time.monotonic()
            with suppress(ChannelClosed):
                self._relay.send(self._last)
