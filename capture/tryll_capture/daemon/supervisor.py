"""Keeps a recorder alive, carries the backlog to it, and waits on its receipts.

A batch stays in the backlog until a receipt covers it, so a new recorder is sent all that the old
one had not committed. A recorder is replaced when it ends, when it is silent for too long, and
when it holds up an erasure: its successor then destroys the files, which needs no free space.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
import structlog
from anyio.to_thread import run_sync
from msgspec.structs import replace

from tryll_capture.control import erasure
from tryll_capture.control.erasure import Erasure
from tryll_capture.control.status import RecorderStatus, Unmet
from tryll_capture.journal.format.tables import Ledger
from tryll_capture.journal.write.records import Command
from tryll_capture.journal.write.writer import Run
from tryll_capture.recorder.pipe import Receipt, Start
from tryll_capture.relay.backlog import Backlog
from tryll_capture.system.channel import RAISED, ChannelClosed
from tryll_capture.system.children import Child, Exit, start_child
from tryll_protocol.errors import Refusal

PATIENCE_S = 5.0
"""How long a barrier waits with no sign of progress."""

_STARTING_S = 15.0
"""For a new process to load its modules, which a busy machine or a virus scanner slows."""
_HUNG_S = 30.0
_ERASURE_S = 2.0
_TICK_S = 0.5
_ROOM_BYTES = 4 * 1024 * 1024

log = structlog.get_logger()


class _QueuedErasure(NamedTuple):
    batch: int
    command: Erasure
    due_at: float


class RecorderSupervisor:
    def __init__(self, backlog: Backlog, journal: Path, run: Run, ledger: Ledger) -> None:
        self.receipt = Receipt(0, ledger)
        self._backlog = backlog
        self._journal = journal
        self._run = run
        self._pid: int | None = None
        self._answers = False
        """The present recorder has sent a receipt."""
        self._restarts = 0
        self._fault = ""
        self._heard_at = self._progress_at = time.monotonic()
        self._news = anyio.Event()
        self._refusals: dict[int, str] = {}
        self._erasures: list[_QueuedErasure] = []
        self._forced = 0
        """The batch of an erasure that is remembered on disk, until it is committed."""
        self._leaving = False

    @property
    def status(self) -> RecorderStatus:
        silent = self._backlog.batches and time.monotonic() - self._heard_at > PATIENCE_S
        fault = self._fault or ("the recorder is not responding" if silent else "")
        return RecorderStatus(self._pid, self._restarts, fault, self._backlog.size)

    def erase_first(self, command: Erasure) -> None:
        """One that an earlier run left unfinished. Call it before `run`."""
        self._forced = self._backlog.seal(command)

    async def started(self) -> None:
        """Wait until the recorder has said anything at all, or has failed to."""
        with anyio.move_on_after(_STARTING_S):
            while not (self._answers or self._fault):
                await self._news.wait()

    async def deliver(self, command: Command) -> None:
        """Returns once the command, and all that came before it, is committed."""
        number = self._backlog.seal(command)
        if isinstance(command, Erasure):
            self._erasures.append(_QueuedErasure(number, command, time.monotonic() + _ERASURE_S))
        self._refusals[number] = ""
        try:
            await self._committed(number)
            await self._forget_erasure()
            if self._refusals[number]:
                raise Refusal(self._refusals[number])
        finally:
            del self._refusals[number]

    async def settle(self, seconds: float) -> None:
        """Give the recorder a moment to catch up."""
        with anyio.move_on_after(seconds), suppress(Unmet):
            await self._committed(self._backlog.seal_if_open())

    async def wait_for_room(self) -> None:
        """A tap that can wait, such as a file's, calls this and so need not drop."""
        await anyio.lowlevel.checkpoint()
        while self._backlog.size > _ROOM_BYTES:
            await self._news.wait()

    def dismiss(self) -> None:
        """Let the recorder end once it has been sent everything. Then `run` returns."""
        self._leaving = True
        self._backlog.arrival.set()

    async def run(self) -> None:
        failures, failed_at = 0, 0
        while True:
            code, cause = await self._run_one()
            if self._leaving:
                return
            self._restarts += 1
            self._report(f"the recorder ended ({cause}); restarting it")
            self._wake_waiters()
            failures = failures + 1 if failed_at == self.receipt.batch else 1
            failed_at = self.receipt.batch
            if code == RAISED and failures > 1 and self._backlog.batches:
                self._backlog.give_up_oldest(entirely=failures > 2)
            await anyio.sleep(min(0.05 * failures, 1.0))
            self._backlog.seal()  # so that the next recorder has something to answer

    async def _run_one(self) -> Exit:
        try:
            async with start_child("tryll_capture.recorder") as recorder:
                self._pid, self._heard_at = recorder.pid, time.monotonic()
                self._answers = False
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._send, recorder)
                    tasks.start_soon(self._watch, recorder)
                    async for receipt in recorder.items(Receipt):
                        self._take(receipt)
                    tasks.cancel_scope.cancel()
                return await recorder.wait()
        except OSError as error:
            return Exit(1, f"it cannot start: {error.strerror}")
        finally:
            self._pid = None

    async def _send(self, recorder: Child) -> None:
        backlog, sent = self._backlog, 0
        forced = self._forced if self._forced > self.receipt.batch else 0
        with suppress(ChannelClosed):
            await recorder.send(Start(str(self._journal), self._run, self.receipt.ledger, forced))
            while True:
                if backlog.batches and sent < backlog.sealed:
                    sealed = backlog.batches[max(0, sent + 1 - backlog.batches[0].number)]
                    sent = sealed.number
                    await recorder.send_packed(sealed.data)
                elif self._leaving:
                    return await recorder.close()
                else:
                    backlog.arrival.clear()
                    await backlog.arrival.wait()

    def _take(self, receipt: Receipt) -> None:
        self._answers, self._heard_at = True, time.monotonic()
        self._report(receipt.fault)
        if not receipt.fault:
            self._progress_at = self._heard_at
        if receipt.batch > self.receipt.batch:
            if receipt.warning and receipt.warning != self.receipt.warning:
                log.warning(receipt.warning)
            if receipt.batch in self._refusals:
                self._refusals[receipt.batch] = receipt.refusal
            self.receipt = receipt
            self._backlog.committed(receipt.batch)
            self._erasures = [each for each in self._erasures if each.batch > receipt.batch]
        else:
            self.receipt = replace(self.receipt, notes=receipt.notes)
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        self._news.set()
        self._news = anyio.Event()

    def _report(self, fault: str) -> None:
        if fault and fault != self._fault:
            log.error("recording is held up, and traffic flows on", cause=fault)
        elif self._fault and not fault:
            log.info("recording again")
        self._fault = fault
        self._backlog.faulty = bool(fault)

    async def _watch(self, recorder: Child) -> None:
        while True:
            await anyio.sleep(_TICK_S)
            await self._forget_erasure()
            if await self._force_late_erasure():
                recorder.kill()
            elif not self._backlog.batches:
                self._heard_at = time.monotonic()
                if self.receipt.untidy:
                    self._backlog.seal()
            elif time.monotonic() - self._heard_at > _HUNG_S:
                recorder.kill()

    async def _force_late_erasure(self) -> bool:
        for batch, command, due_at in self._erasures:
            if batch > self._forced and time.monotonic() > due_at:
                await run_sync(erasure.remember, self._journal, command)
                self._forced = batch
                return batch > self.receipt.batch
        return False

    async def _forget_erasure(self) -> None:
        if 0 < self._forced <= self.receipt.batch:
            self._forced = 0
            with anyio.CancelScope(shield=True):
                await run_sync(erasure.forget, self._journal)

    async def _committed(self, number: int) -> None:
        began = time.monotonic()
        while self.receipt.batch < number:
            patience_s = PATIENCE_S if self._answers else _STARTING_S
            left = max(began, self._progress_at) + patience_s - time.monotonic()
            if left <= 0:
                cause = self._fault or "it is not responding"
                raise Unmet(f"the recorder has not caught up in {patience_s:g} s: {cause}")
            with anyio.move_on_after(left):
                await self._news.wait()
