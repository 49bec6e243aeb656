"""What the relay and the recorder say to each other."""

from msgspec import Struct

from tryll_capture.journal.tables import Ledger
from tryll_capture.journal.writer import Run


class Start(Struct):
    """The first item to a recorder. Batches follow, and the end of the pipe ends it."""

    journal: str
    run: Run
    ledger: Ledger
    """The last one that the relay saw, in case the journal's own is lost."""


class Receipt(Struct):
    batch: int
    """Everything up to this batch is committed."""
    ledger: Ledger
    fault: str = ""
    """Why the next batch cannot be written just now."""
    refusal: str = ""
    """Why this batch's command was not carried out."""
    warning: str = ""
    """What is wrong with the newest epoch."""
    untidy: bool = False
    """A reader has put off some housekeeping, so send another batch even if it is empty."""
