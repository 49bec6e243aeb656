"""What `status` says, with a daemon or without."""

from pathlib import Path
from typing import Any

from msgspec import Struct, field

from tryll_capture.journal.format import store
from tryll_capture.journal.format.tables import Ledger
from tryll_protocol.agent_log.model import Evicted, State
from tryll_protocol.errors import TryllError

STILL_READ = "erased text is still on disk, because another program is reading the journal"


class Unmet(TryllError):
    """The daemon took a command, but has not been able to finish it."""


class RecorderStatus(Struct):
    pid: int | None
    restarts: int
    fault: str
    queued_bytes: int


class Status(Struct, kw_only=True):
    running: bool = False
    state: State = "idle"
    stopping: bool = False
    pid: int | None = None
    listen: str | None = None
    upstream: str | None = None
    routes: dict[str, str] = {}
    connect: str | None = None
    packets: str | None = None
    control: str | None = None
    project: str | None = None
    schema: str | None = None
    """None is the built-in core."""
    schema_protocol: int = 0
    diagnostics: bool = False
    journal: str
    journal_bytes: int = 0
    connections: int = 0
    probes: int = 0
    events: int = 0
    turns: int = 0
    evicted: Evicted = field(default_factory=Evicted)
    missed: int = 0
    """Messages that were forwarded but lost to an overflow or a fault."""
    undecoded: int = 0
    """Messages that were forwarded but not understood."""
    other_requests: dict[str, int] = {}
    """HTTP requests that are no turn, by method and path."""
    tags: dict[str, str] = {}
    upgrading: bool = False
    recorder: RecorderStatus | None = None
    otlp: dict[str, Any] | None = None
    warnings: list[str] = []
    hint: str = ""


def status_of(journal: Path, ledger: Ledger) -> Status:
    """The status, as far as the journal can tell it."""
    warnings = [
        f"a corrupt journal was set aside as {file}; `clear` or `discard` deletes it"
        for file in store.set_aside_files(journal)
        if not file.name.endswith(("-wal", "-shm"))
    ]
    if ledger.unscrubbed:
        warnings.append(STILL_READ)
    return Status(
        state="idle" if ledger.mode == "recording" else ledger.mode,
        journal=str(journal),
        journal_bytes=store.size_on_disk(journal),
        events=ledger.events,
        turns=ledger.turns,
        evicted=ledger.evicted,
        missed=ledger.lost,
        undecoded=ledger.undecoded,
        other_requests=ledger.other_requests,
        tags=ledger.tags,
        upgrading=bool(ledger.upgrading),
        otlp=_otlp_progress(journal, ledger),
        warnings=warnings,
    )


def _otlp_progress(journal: Path, ledger: Ledger) -> dict[str, Any] | None:
    if not store.beside(journal, ".otlp").exists():
        return None
    from tryll_capture.journal.format.otlp_progress import progress

    return progress(journal, ledger)
