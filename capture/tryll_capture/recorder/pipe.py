"""What the relay and the recorder say to each other."""

from msgspec import Struct

from tryll_capture.journal.format.tables import Ledger
from tryll_capture.journal.write.writer import Run


class Start(Struct):
    """The first item to a recorder. Batches follow, and the end of the channel ends it."""

    journal: str
    run: Run
    ledger: Ledger
    """The last one that the relay saw, in case the journal's own is lost."""
    erasure: int = 0
    """A batch that erases and must not wait. The files go first, and no traffic before it."""


class Receipt(Struct):
    """Sent for each batch, and again as a sign of life or when something in it has changed."""

    batch: int
    """Everything up to this batch is committed."""
    ledger: Ledger
    fault: str = ""
    """Why the next batch cannot be written just now."""
    refusal: str = ""
    """Why this batch's command was not carried out."""
    warning: str = ""
    """What is wrong with the newest epoch."""
    notes: list[str] = []
    """For `status`: a long step and its progress, or a damaged journal that was set aside."""
    untidy: bool = False
    """A reader has put off some housekeeping, so send another batch even if it is empty."""
