"""`run --otlp`, as the relay sees it: a child to keep alive, and its reports to log."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import structlog

from tryll_capture.journal.format.otlp_progress import cursor_path
from tryll_capture.otlp.target import load_target
from tryll_capture.settings import Settings
from tryll_capture.system.channel import RAISED, REFUSED, ChannelClosed
from tryll_capture.system.children import Child, start_child
from tryll_capture.system.files import create_private
from tryll_protocol.errors import TryllError

_RESTART_S = 1.0
_SHUTDOWN_S = 0.5
_DELIVERY_S = 600.0
"""For a packet capture, whose run has no other purpose left."""

log = structlog.get_logger()


@asynccontextmanager
async def sending(settings: Settings) -> AsyncIterator[None]:
    """Raises TryllError for a bad setting, or at the end of a capture that was not delivered."""
    target = load_target(settings.otlp)
    with suppress(OSError):  # so that `status` counts from the start
        create_private(cursor_path(settings.journal_path)).close()
    log.info("sending turns", to=target.name, redacted=settings.redact or settings.redact_text)
    sender = _SenderProcess(settings)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sender.run)
        yield
        sender.finishing.set()
        patience_s = _DELIVERY_S if settings.pcap else _SHUTDOWN_S
        tasks.cancel_scope.deadline = anyio.current_time() + patience_s
    if settings.pcap and not sender.drained:
        cause = sender.problem or f"{target.name} is too slow"
        raise TryllError(f"not all turns were sent: {cause} (`export --otlp` sends the journal)")
    if not sender.drained:
        log.warning("any unsent turns wait in the journal for the next run with --otlp")


class _SenderProcess:
    def __init__(self, settings: Settings) -> None:
        self.finishing = anyio.Event()
        self.drained = False
        self.problem = ""
        self._settings = settings

    async def run(self) -> None:
        while True:
            try:
                code = await self._run_one()
            except OSError as error:
                self._report(f"the sender cannot start: {error.strerror}")
                code = None
            if self.finishing.is_set():
                self.drained = code == 0
                return
            self._report(self.problem or f"the sender ended with code {code}; restarting it")
            with anyio.move_on_after(_RESTART_S):
                await self.finishing.wait()

    async def _run_one(self) -> int:
        async with start_child("tryll_capture.otlp") as child, anyio.create_task_group() as tasks:
            tasks.start_soon(self._instruct, child)
            async for problem in child.items(str):
                self._report(problem)
            code, cause = await child.wait()
            if code in (REFUSED, RAISED):
                self._report(cause)
            tasks.cancel_scope.cancel()
        return code

    async def _instruct(self, child: Child) -> None:
        """Not on the command line, where anyone could read a password in the URL."""
        with suppress(ChannelClosed):
            await child.send(self._settings)
            await self.finishing.wait()
            await child.send(None)

    def _report(self, problem: str) -> None:
        if problem and problem != self.problem:
            log.warning("sending has a problem, and recording goes on", cause=problem)
        elif self.problem and not problem:
            log.info("sending again")
        self.problem = problem
