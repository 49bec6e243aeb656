"""`run --otlp`, as the relay sees it: a child to keep alive, and its reports to log."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import msgspec
import structlog
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream

from tryll_capture.journal.otlp_progress import cursor_path
from tryll_capture.otlp.target import load_target
from tryll_capture.settings import Settings
from tryll_capture.system.children import child
from tryll_capture.system.files import create_private
from tryll_protocol.errors import TryllError

_RESTART_S = 1.0
_FAREWELL_S = 0.5
_DELIVERY_S = 600.0
"""For a packet capture, whose run has no other purpose left."""
_MAX_LINE = 64 * 1024
_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)

log = structlog.get_logger()


@asynccontextmanager
async def sending(settings: Settings) -> AsyncIterator[None]:
    """Raises TryllError for a bad setting, or at the end of a capture that was not delivered."""
    target = load_target(settings.otlp)
    with suppress(OSError):  # so that `status` counts from the start
        create_private(cursor_path(settings.journal_path)).close()
    log.info("sending turns", to=target.name, redacted=settings.redact or settings.redact_text)
    keeper = _Keeper(settings)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keeper.run)
        yield
        keeper.finishing.set()
        patience_s = _DELIVERY_S if settings.pcap else _FAREWELL_S
        tasks.cancel_scope.deadline = anyio.current_time() + patience_s
    if settings.pcap and not keeper.drained:
        cause = keeper.problem or f"{target.name} is too slow"
        raise TryllError(f"not all turns were sent: {cause} (`export --otlp` sends the journal)")
    if not keeper.drained:
        log.warning("any unsent turns wait in the journal for the next run with --otlp")


class _Keeper:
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
        async with child("tryll_capture.otlp") as process, anyio.create_task_group() as tasks:
            assert process.stdin
            assert process.stdout
            assert process.stderr
            tasks.start_soon(self._instruct, process.stdin)
            tasks.start_soon(_discard, process.stderr)
            await self._listen(BufferedByteReceiveStream(process.stdout))
            code = await process.wait()
            tasks.cancel_scope.cancel()
        return code

    async def _instruct(self, pipe: ByteSendStream) -> None:
        """Not on the command line, where anyone could read a password in the URL."""
        with suppress(*_PIPE_ERRORS):
            await pipe.send(msgspec.json.encode(self._settings) + b"\n")
            await self.finishing.wait()
            await pipe.send(b"\n")

    async def _listen(self, pipe: BufferedByteReceiveStream) -> None:
        with suppress(*_PIPE_ERRORS, anyio.DelimiterNotFound):
            while True:
                line = await pipe.receive_until(b"\n", _MAX_LINE)
                with suppress(ValueError):  # a library's own print
                    self._report(msgspec.json.decode(line, type=str))

    def _report(self, problem: str) -> None:
        if problem and problem != self.problem:
            log.warning("sending has a problem, and recording goes on", cause=problem)
        elif self.problem and not problem:
            log.info("sending again")
        self.problem = problem


async def _discard(pipe: ByteReceiveStream) -> None:
    with suppress(*_PIPE_ERRORS):
        async for _ in pipe:
            pass
