"""The capture state, and the commands that change it."""

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import anyio
import structlog
from anyio.to_thread import run_sync
from msgspec.structs import replace

from tryll_capture.control.erasure import Erasure, erase_copies
from tryll_capture.control.status import STILL_READ, Status, Unmet, status_of
from tryll_capture.daemon.supervisor import PATIENCE_S, RecorderSupervisor
from tryll_capture.journal.write.records import Command, Flush, Resume, Stop, mode_after
from tryll_capture.relay.intake import Intake
from tryll_protocol.agent_log.model import State
from tryll_protocol.errors import Refusal

QUIET_S = 60.0
STOPPED = "the capture was stopped"

_SETTLE_S = 0.3
_KEEP_TIME_S = 30.0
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
        self.intake = intake
        self.supervisor = supervisor
        self.warn = intake.warn
        self.stopping = anyio.Event()
        self.facts: dict[str, object] = {}
        """The fields of `Status` that the journal does not know."""
        self.lag_s = 0.0
        """How late the tap hears things. A command waits that long, so that it is a barrier."""
        self.on_erase: list[Callable[[], Awaitable[None]]] = []
        """Awaited before `clear` and `discard` answer, for dialogue that is held in memory."""
        self._journal = journal
        self._mode = supervisor.receipt.ledger.mode
        self._draining = anyio.Event()
        self._began = time.monotonic()

    @property
    def state(self) -> State:
        if self._mode != "recording":
            return self._mode
        return "capturing" if self.intake.live else "idle"

    async def status(self, *, settle: bool = True) -> Status:
        if settle and not self.stopping.is_set():
            await self.supervisor.settle(_SETTLE_S)
        intake, receipt = self.intake, self.supervisor.receipt
        missed = intake.backlog.missed
        # It looks at the disk, which the relay must never wait for.
        status = replace(await run_sync(status_of, self._journal, receipt.ledger), **self.facts)
        status.running, status.pid, status.state = True, os.getpid(), self.state
        status.stopping = self._draining.is_set() or self.stopping.is_set()
        status.connections, status.probes = intake.sockets, intake.probes
        status.missed += missed
        status.recorder = self.supervisor.status
        problems = (receipt.warning, *intake.unreachable.values(), status.recorder.fault)
        status.warnings += [*intake.warnings, *receipt.notes, *filter(None, problems)]
        status.hint = self.hint
        return status

    async def command(self, command: Command) -> None:
        """A change of state holds from this moment, even if the recorder never confirms it."""
        if isinstance(command, Stop):
            await self._stop(when_idle=command.when_idle)
            return
        if isinstance(command, Resume) and self._draining.is_set():
            raise Refusal("the daemon is stopping, and records nothing more; run it again")
        if self.lag_s:
            await anyio.sleep(self.lag_s)
        self._change_mode(command)
        if isinstance(command, Erasure):
            await self._erase(command)
        else:
            await self.supervisor.deliver(command)

    def finish_erasure(self, command: Erasure) -> None:
        """One that an earlier run left unfinished. Call it before the recorder starts."""
        self._change_mode(command)
        self.supervisor.erase_first(command)

    async def keep_time(self) -> None:
        """A turn that waits for a tool's result times out, but only a batch tells the time."""
        while True:
            await anyio.sleep(_KEEP_TIME_S)
            if self.intake.live or self.intake.http_epoch:
                self.intake.backlog.seal()

    async def stop_when_idle(self) -> None:
        """A task that acts on `stop --when-idle`."""
        await self._draining.wait()
        await self.intake.idle()
        self.stopping.set()

    @property
    def hint(self) -> str:
        """Why nothing may have been recorded."""
        if self.intake.sessions or self.intake.unreachable:
            return ""
        quiet = time.monotonic() - self._began >= QUIET_S
        if "packets" in self.facts:
            return _NO_PACKETS if quiet else ""
        if self.intake.probes:
            return _ONLY_PROBES
        return _NOTHING if quiet else ""

    async def give_hints(self) -> None:
        """A real session follows its probe at once, so a hint must hold twice to be logged."""
        previous = logged = ""
        while not self.intake.sessions:
            await anyio.sleep(1.5)
            hint = self.hint
            if hint and hint == previous and hint != logged:
                log.warning(hint)
                logged = hint
            previous = hint

    def _change_mode(self, command: Command) -> None:
        mode = mode_after(command, self._mode)
        if mode != self._mode:
            self._mode = mode
            log.info(mode)

    async def _stop(self, *, when_idle: bool) -> None:
        if not when_idle:
            self.stopping.set()
            return
        log.info("recording has stopped; the daemon ends when the game hangs up")
        self.intake.close_all(STOPPED)
        try:
            await self.supervisor.deliver(Flush())
        finally:
            self._draining.set()

    async def _erase(self, command: Erasure) -> None:
        """The copies go even if the journal itself has to wait."""
        try:
            await self.supervisor.deliver(command)
            await self._scrubbed()
        except Unmet:
            with suppress(Unmet):
                await self._erase_copies()
            raise
        await self._erase_copies()

    async def _erase_copies(self) -> None:
        for forget in self.on_erase:
            await forget()
        await run_sync(erase_copies, self._journal)

    async def _scrubbed(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while self.supervisor.receipt.ledger.unscrubbed:
            if time.monotonic() > deadline:
                raise Unmet(f"{STILL_READ}; it goes as soon as that program lets go")
            await anyio.sleep(0.05)
            await self.supervisor.deliver(Flush())
