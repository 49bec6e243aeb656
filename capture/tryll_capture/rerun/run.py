"""Carrying out a plan through a daemon of its own, so that it is recorded as any game is."""

from collections.abc import Callable
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from tryll_capture.daemon.scratch import ScratchDaemon, scratch_daemon
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.read.selection import EVERYTHING, Selection
from tryll_capture.journal.write.records import Label, Tag
from tryll_capture.model_client import ModelClient
from tryll_capture.recordings.opening import open_source
from tryll_capture.rerun.http_client import HttpClient
from tryll_capture.rerun.plan import Plan, Session
from tryll_capture.rerun.tryll_client import connected
from tryll_capture.settings import Settings
from tryll_capture.system.address import Endpoint
from tryll_capture.system.signals import on_interrupt
from tryll_protocol.errors import TryllError
from tryll_protocol.resending.rerun import Line

_NO_LIMIT = 2**40
_LISTENERS = {"tcp": "tcp", "ws": "ws", "wss": "ws", "http": "http", "https": "http"}


@dataclass
class Rerun:
    plan: Plan
    upstream: str
    samples: int
    key: str
    model: str
    timeout_s: float
    remark: Callable[[str], None]
    progress: Callable[[int, int], None]
    done: int = 0
    stopped: str = ""
    """Why it ended early, if it did."""

    def __post_init__(self) -> None:
        self._tags: dict[str, str] = {}

    async def record(self, settings: Settings, save: Callable[[ExportJob], None]) -> None:
        """`save` is given what was done, however the rerun ends, unless that is nothing."""
        own = Settings(
            listen=f"{_LISTENERS[Endpoint.parse(self.upstream).scheme]}://127.0.0.1:0",
            upstream=self.upstream,
            project=settings.project,
            schema=settings.schema,
            marks=settings.marks,
            max_turns=_NO_LIMIT,
            max_observations=_NO_LIMIT,
            max_session_observations=_NO_LIMIT,
            max_journal_mb=_NO_LIMIT,
        )
        with anyio.CancelScope() as starting, on_interrupt(starting.cancel):
            async with scratch_daemon(own) as daemon:
                with anyio.CancelScope() as talking, on_interrupt(talking.cancel):
                    await self._talk(daemon)
                if self.done:
                    await daemon.settle()
                    recorded = replace(own, journal=str(daemon.journal))
                    await run_sync(_export, recorded, save, talking.cancel_called)
        if starting.cancel_called or talking.cancel_called:
            self.stopped = "it was interrupted"

    async def _talk(self, daemon: ScratchDaemon) -> None:
        relay = Endpoint.parse(await daemon.relay_url())
        play = self._play_http if self.plan.over_http else self._play_tryll
        try:
            # Whole passes, since a line said twice running would find itself in the cache.
            for _ in range(self.samples):
                for session in self.plan.sessions:
                    await play(session, relay, daemon)
        except TimeoutError:
            self.stopped = f"the server said nothing for {self.timeout_s:g} s; raise --timeout"
        except ConnectionError:
            warnings = (await run_sync(daemon.control.status)).warnings
            self.stopped = "; ".join(warnings) or "the server hung up"
        except TryllError as error:
            self.stopped = str(error)

    async def _play_http(self, session: Session, relay: Endpoint, daemon: ScratchDaemon) -> None:
        async with ModelClient(
            Endpoint.parse(self.upstream),
            key=self.key,
            timeout_s=self.timeout_s,
            warn=self.remark,
            relay=relay,
        ) as server:
            client = HttpClient(server, self.model, self.remark)
            for line in self.plan.steps(session):
                assert isinstance(line, Line)
                await self._tag(line, daemon)
                await client.say(line)
                self._count()

    async def _play_tryll(self, session: Session, relay: Endpoint, daemon: ScratchDaemon) -> None:
        labelled: set[int] = set()
        async with connected(relay, session, self.timeout_s, self.remark) as client:
            for step in self.plan.steps(session):
                if not isinstance(step, Line):
                    await client.set_up(step)
                    continue
                if step.agent_id not in labelled:
                    labelled.add(step.agent_id)
                    live_id = str(client.agents[step.agent_id])
                    await daemon.command(Label(live_id, step.character, live=True))
                await self._tag(step, daemon)
                await client.say(step)
                self._count()

    async def _tag(self, line: Line, daemon: ScratchDaemon) -> None:
        await daemon.command(Tag(dict.fromkeys(self._tags, "") | line.tags))
        self._tags = line.tags

    def _count(self) -> None:
        self.done += 1
        self.progress(self.done, self.plan.lines * self.samples)


def _export(settings: Settings, save: Callable[[ExportJob], None], interrupted: bool) -> None:
    """A turn that Ctrl+C cut off is left out, or it would be taken for a failure."""
    with open_source(None, settings) as source:
        ended = frozenset(row.first_seq for row in source.turn_rows() if row.complete)
        save(ExportJob(source, Selection(turns=ended) if interrupted else EVERYTHING))
