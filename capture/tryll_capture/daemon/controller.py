"""The capture state, and the commands that change it."""

import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
import structlog
from anyio.to_thread import run_sync
from msgspec.structs import replace

from tryll_capture.control.status import STILL_READ, Status, Unmet, status_of
from tryll_capture.daemon.supervisor import PATIENCE_S, RecorderSupervisor
from tryll_capture.journal.records import Clear, Command, Discard, Flush, Stop, mode_after
from tryll_capture.relay.intake import Intake
from tryll_protocol.agent_log.model import State

QUIET_S = 60.0

_SETTLE_S = 0.3
_ONLY_PROBES = (
    "a launcher has probed this port but no game has spoken, so the editor has probably started"
    " its own server on another port; run `tryll-capture doctor`, or record with --sniff loopback"
)
_NOTHING = (
    "no game has connected; it may be set to another port or be launching its own server."
    " Run `tryll-capture doctor`"
)
_NO_PACKETS = "no Tryll connection has begun; one that was open before the capture must reconnect"

log = structlog.get_logger()


class Controller:
    def __init__(self, journal: Path, intake: Intake, supervisor: RecorderSupervisor) -> None:
        self.stopping = anyio.Event()
        self.facts: dict[str, object] = {}
        """The fields of `Status` that hold for the whole run."""
        self.warnings: list[str] = []
        self.lag_s = 0.0
        """How late the tap hears things. A command waits that long, so that it is a barrier."""
        self.on_erase: list[Callable[[], Awaitable[None]]] = []
        """Awaited before `clear` and `discard` answer, for dialogue that is held in memory."""
        self._journal = journal
        self.intake = intake
        self.supervisor = supervisor
        self._mode = supervisor.receipt.ledger.mode
        self._began = time.monotonic()

    @property
    def state(self) -> State:
        if self._mode != "recording":
            return self._mode
        return "capturing" if self.intake.live else "idle"

    async def status(self) -> Status:
        if not self.stopping.is_set():
            await self.supervisor.settle(_SETTLE_S)
        intake, receipt = self.intake, self.supervisor.receipt
        missed = intake.backlog.missed
        # It looks at the disk, which the relay must never wait for.
        status = replace(await run_sync(status_of, self._journal, receipt.ledger), **self.facts)
        status.running, status.pid, status.state = True, os.getpid(), self.state
        status.connections, status.probes = len(intake.live), intake.probes
        status.missed += missed
        status.recorder = self.supervisor.status
        news = (*self.warnings, receipt.warning, intake.unreachable, status.recorder.fault)
        status.warnings += filter(None, news)
        status.hint = self.hint
        return status

    async def command(self, command: Command) -> None:
        """A change of state holds from this moment, even if the recorder never confirms it."""
        if isinstance(command, Stop):
            self.stopping.set()
            return
        if self.lag_s:
            await anyio.sleep(self.lag_s)
        if (mode := mode_after(command, self._mode)) != self._mode:
            self._mode = mode
            log.info(mode)
        await self.supervisor.deliver(command)
        if isinstance(command, Clear | Discard):
            for forget in self.on_erase:
                await forget()
            await self._scrubbed()

    def warn(self, warning: str) -> None:
        """Into the log and `status`, once."""
        if warning not in self.warnings and len(self.warnings) < 20:
            self.warnings.append(warning)
            log.warning(warning)

    @property
    def hint(self) -> str:
        """Why nothing may have been recorded."""
        if self.intake.sessions or self.intake.unreachable:
            return ""
        quiet = time.monotonic() - self._began >= QUIET_S
        if "packets" in self.facts:
            return _NO_PACKETS if quiet else ""
        return _ONLY_PROBES if self.intake.probes else _NOTHING if quiet else ""

    async def give_hints(self) -> None:
        """A real session follows its probe at once, so a hint must hold twice to be logged."""
        previous = logged = ""
        while not self.intake.sessions:
            await anyio.sleep(1.5)
            if (hint := self.hint) and hint == previous != logged:
                log.warning(logged := hint)
            previous = hint

    async def _scrubbed(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while self.supervisor.receipt.ledger.unscrubbed:
            if time.monotonic() > deadline:
                raise Unmet(f"{STILL_READ}; it goes as soon as that program lets go")
            await anyio.sleep(0.05)
            await self.supervisor.deliver(Flush())
