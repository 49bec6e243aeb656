"""`status` and the state commands for a journal that has no daemon."""

from pathlib import Path

from tryll_capture.control import erasure, presence
from tryll_capture.control.erasure import Erasure
from tryll_capture.control.status import STILL_READ, Status, Unmet, status_of
from tryll_capture.journal.format import store
from tryll_capture.journal.format.locks import writer_lock
from tryll_capture.journal.format.tables import Ledger
from tryll_capture.journal.write.records import Clear, Command, Flush, Stop
from tryll_capture.journal.write.sink import apply_command, read_state

_PATIENCE_S = 5.0


def status(journal: Path) -> Status:
    ledger, warning = read_state(journal)
    found = status_of(journal, ledger)
    if warning:
        found.warnings.append(warning)
    if ledger.run or presence.is_unfinished(journal):
        found.warnings.append(store.UNCLEAN)
    if erasure.unfinished(journal):
        found.warnings.append(erasure.UNFINISHED)
    return found


def ledger_to_start_from(journal: Path) -> Ledger:
    """Quickly, for a daemon. Its recorder checks all of it, and sets a corrupt one aside."""
    try:
        # The recorder of a killed run may still be writing.
        with store.explaining(journal), writer_lock(journal):
            return store.peek_ledger(journal)
    except store.Corrupt:
        return Ledger()


def command(journal: Path, command: Command) -> Status:
    nothing_to_erase = not (
        journal.exists() or store.wal_size(journal) or store.set_aside_files(journal)
    )
    if isinstance(command, Clear) and nothing_to_erase:
        erasure.erase_copies(journal)
    elif not isinstance(command, Flush | Stop):
        with store.explaining(journal), presence.claim(journal, _PATIENCE_S), writer_lock(journal):
            if unfinished := erasure.unfinished(journal):
                _apply(journal, unfinished)
            _apply(journal, command)
    return status(journal)


def _apply(journal: Path, command: Command) -> None:
    is_scrubbed = apply_command(journal, command)
    if isinstance(command, Erasure):
        erasure.forget(journal)
        erasure.erase_copies(journal)
    if not is_scrubbed:
        raise Unmet(f"{STILL_READ}; close it and run this again")
