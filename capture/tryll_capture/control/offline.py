"""`status` and the state commands for a journal that has no daemon."""

import time
from contextlib import closing
from pathlib import Path

from tryll_capture.control import presence
from tryll_capture.control.erasure import Erasure, erase_copies
from tryll_capture.control.status import STILL_READ, Status, Unmet, status_of
from tryll_capture.journal import store
from tryll_capture.journal.epochs import newest_epoch
from tryll_capture.journal.locks import writer_lock
from tryll_capture.journal.records import Batch, Clear, Command, Discard, Flush, Stop
from tryll_capture.journal.tables import Ledger
from tryll_capture.journal.writer import Writer
from tryll_capture.system.clock import Clock

_PATIENCE_S = 5.0


def status(journal: Path) -> Status:
    try:
        if not store.exists(journal):
            return status_of(journal, Ledger())
        with closing(store.connect(journal)) as db:
            ledger, epoch = store.read_ledger(db, journal), newest_epoch(db)
    except store.FAULTS as error:
        raise store.unusable(journal, error) from None
    found = status_of(journal, ledger)
    if epoch and epoch.warning:
        found.warnings.append(epoch.warning)
    if ledger.run or presence.is_unfinished(journal):
        found.warnings.append(store.UNCLEAN)
    return found


def ledger_to_start_from(journal: Path) -> Ledger:
    """Quickly, for a daemon. Its recorder will check the whole journal."""
    try:
        with writer_lock(journal):  # the recorder of a killed run may still be writing
            if store.exists(journal):
                with closing(store.connect(journal)) as db:
                    return store.read_ledger(db, journal)
    except store.Corrupt:
        pass
    except store.FAULTS as error:
        if not store.is_damage(error):
            raise store.unusable(journal, error) from None
    return Ledger()


def command(journal: Path, command: Command) -> Status:
    nothing_to_erase = not (journal.exists() or store.set_aside_files(journal))
    if not (isinstance(command, Flush | Stop) or (isinstance(command, Clear) and nothing_to_erase)):
        try:
            with presence.claim(journal, _PATIENCE_S), writer_lock(journal):
                _write(journal, command)
        except store.FAULTS as error:
            raise store.unusable(journal, error) from None
    if isinstance(command, Erasure):
        erase_copies(journal)
    return status(journal)


def _write(journal: Path, command: Command) -> None:
    erases = isinstance(command, Clear | Discard)
    if erases:
        store.prepare(journal)  # a corrupt journal is set aside, and then erased with the rest
    with closing(store.open_to_write(journal, patience_s=_PATIENCE_S)) as db:
        writer = Writer(db, journal)
        clock = Clock(writer.ledger.last_at)
        writer.write(Batch(0, clock.now(), clock.skew_ms(), [], command))
        deadline = time.monotonic() + _PATIENCE_S
        while not writer.tidy() and erases:
            if time.monotonic() > deadline:
                raise Unmet(f"{STILL_READ}; close it and run this again")
            time.sleep(0.1)
