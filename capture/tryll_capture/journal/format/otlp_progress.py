"""How far the daemon has come in sending a journal. It is kept in a file beside the journal."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import Struct

from tryll_capture.journal.format import store
from tryll_capture.journal.format.tables import Ledger
from tryll_capture.system.files import replacing


class Cursor(Struct):
    """It holds no conversation text and no credentials."""

    journal: str
    """The ledger's id."""
    after: int = 0
    """Every turn up to this one, in the order of closing, has been dealt with."""
    last_closed: int = 0
    erasures: int = 0
    """These two are the ledger's, as of the last survey."""
    pending: int = 0
    sent: int = 0
    rejected: int = 0
    rejected_spans: int = 0
    evicted: int = 0
    erased: int = 0
    error: str = ""
    last_rejection: str = ""

    @classmethod
    def load(cls, journal: Path, ledger: Ledger) -> Self:
        """With no usable file, sending starts over, which stable ids make harmless."""
        with suppress(OSError, ValueError):
            found = msgspec.json.decode(cursor_path(journal).read_bytes(), type=cls)
            if found.journal == ledger.id:
                return found
        return cls(ledger.id)

    def save(self, journal: Path) -> None:
        with replacing(cursor_path(journal)) as file:
            file.write(msgspec.json.encode(self))

    def expected(self, ledger: Ledger) -> int:
        """How many turns would be pending if none had gone since the last survey."""
        return self.pending + ledger.last_closed - self.last_closed

    def survey(self, ledger: Ledger, pending: int) -> None:
        """Account for the turns that closed and are neither dealt with nor still there."""
        gone = evicted = max(self.expected(ledger) - pending, 0)
        if ledger.erasures != self.erasures:  # which also restarted the ledger's own count
            evicted = min(gone, ledger.evicted.turns)
        self.evicted += evicted
        self.erased += gone - evicted
        self.pending, self.last_closed, self.erasures = pending, ledger.last_closed, ledger.erasures


def cursor_path(journal: Path) -> Path:
    return store.beside(journal, ".otlp")


def progress(journal: Path, ledger: Ledger) -> dict[str, Any] | None:
    """For `status`. It asks the journal nothing, since the relay calls it."""
    cursor = Cursor.load(journal, ledger)
    if ledger.last_closed >= cursor.last_closed and ledger.erasures >= cursor.erasures:
        cursor.survey(ledger, min(cursor.expected(ledger), ledger.turns))
    shown = ("sent", "pending", "rejected", "rejected_spans", "evicted", "erased")
    return {name: getattr(cursor, name) for name in (*shown, "error", "last_rejection")}
