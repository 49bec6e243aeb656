"""Carrying out a plan through a daemon of its own, so that it is recorded as any game is."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from tryll_capture.daemon.scratch import ScratchDaemon, scratch_daemon
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.read.selection import EVERYTHING, Selection
from tryll_capture.journal.write.records import Label, Mark, Tag
from tryll_capture.model_client import ModelClient
from tryll_capture.recordings.opening import open_source
from tryll_capture.recordings.several import open_recordings
from tryll_capture.rerun.http_client import HttpClient
from tryll_capture.rerun.plan import Plan, PlannedSession
from tryll_capture.rerun.tryll_client import connected
from tryll_capture.settings import NO_LIMIT, Settings
from tryll_capture.system.address import Endpoint
from tryll_capture.system.signals import on_interrupt
from tryll_protocol.comparison.chance import MAX_SAMPLES
from tryll_protocol.comparison.pairing import UNFINISHED, Promptings, gather
from tryll_protocol.comparison.resampling import lines_to_repeat
from tryll_protocol.comparison.samples import AGAIN
from tryll_protocol.errors import TryllError
from tryll_protocol.resending.rerun import Line

_LISTENERS = {"tcp": "tcp", "ws": "ws", "wss": "ws", "http": "http", "https": "http"}


@dataclass
class Rerun:
    plan: Plan
    upstream: str
    samples: int | None
    """None for one, and more wherever that looks worse."""
    key: str
    model: str
    timeout_s: float
    remark: Callable[[str], None]
    progress: Callable[[int, int], None]
    done: int = 0
    stopped: str = ""
    """Why it ended early, if it did."""

    def __post_init__(self) -> None:
        self.planned = self.plan.lines * (self.samples or 1)
        self._tags: dict[str, str] = {}
        self._answers: Promptings = {}
        self._seen: set[str] = set()

    async def record(
        self, settings: Settings, folder: Path, save: Callable[[ExportJob], None]
    ) -> None:
        """`save` is given what was done, however the rerun ends, unless that is nothing."""
        own = Settings(
            listen=f"{_LISTENERS[Endpoint.parse(self.upstream).scheme]}://127.0.0.1:0",
            upstream=self.upstream,
            project=settings.project,
            schema=settings.schema,
            marks=settings.marks,
            reading=settings.reading,
            max_journal_mb=NO_LIMIT,
        )
        with anyio.CancelScope() as starting, on_interrupt(starting.cancel):
            async with scratch_daemon(own, folder) as daemon:
                recorded = replace(settings, journal=str(daemon.journal))
                with anyio.CancelScope() as talking, on_interrupt(talking.cancel):
                    await self._talk(daemon, recorded)
                if talking.cancel_called:
                    self.stopped = "it was interrupted"
                if self.done:
                    await daemon.settle()
                    await run_sync(self._export, daemon, recorded, save, talking.cancel_called)
        if starting.cancel_called:
            self.stopped = "it was interrupted"

    async def _talk(self, daemon: ScratchDaemon, recorded: Settings) -> None:
        relay, server = Endpoint.parse(await daemon.relay_url()), Endpoint.parse(self.upstream)
        try:
            if not self.plan.over_http:
                await self._play(partial(self._play_tryll, relay, daemon), daemon, recorded)
                return
            async with ModelClient(
                server, key=self.key, timeout_s=self.timeout_s, warn=self.remark, relay=relay
            ) as model:
                client = HttpClient(model, self.plan.spill, self.model, self.remark)
                await self._play(partial(self._play_http, client, daemon), daemon, recorded)
        except TimeoutError:
            self.stopped = f"the server said nothing for {self.timeout_s:g} s; raise --timeout"
        except ConnectionError:
            warnings = (await run_sync(daemon.control.status)).warnings
            self.stopped = "; ".join(warnings) or "the server hung up"
        except TryllError as error:
            self.stopped = str(error)

    async def _play(
        self,
        play: Callable[[PlannedSession], Awaitable[None]],
        daemon: ScratchDaemon,
        recorded: Settings,
    ) -> None:
        # Whole passes, since a line said twice running would find itself in the cache.
        for session in self.plan.sessions * (self.samples or 1):
            await play(session)
        if self.samples:
            return
        await daemon.command(Tag({AGAIN: "1"}))
        repeats: Counter[str] = Counter()
        while True:
            await daemon.settle()
            wanted = await run_sync(self._lines_to_repeat, recorded)
            # A line may never bring a sample that counts, as when it is always cancelled.
            wanted = {tie for tie in wanted if repeats[tie] < MAX_SAMPLES}
            if not wanted:
                return
            repeats.update(wanted)
            for session in self.plan.sessions:
                if (part := session.leading_to(wanted)).entries:
                    await play(part)

    def _lines_to_repeat(self, recorded: Settings) -> set[str]:
        plan = self.plan
        with open_recordings([], recorded) as recordings:
            newest_first = recordings.originals(newest_first=True)
            unseen = list(takewhile(lambda turn: turn.id not in self._seen, newest_first))
            gather(self._answers, reversed(unseen), plan.sampler, recordings.original)
        self._seen.update(turn.id for turn in unseen)
        return lines_to_repeat(
            plan.originals, self._answers, plan.sampler, self.done - self.planned
        )

    async def _play_http(
        self, client: HttpClient, daemon: ScratchDaemon, session: PlannedSession
    ) -> None:
        for line in self.plan.steps(session):
            assert isinstance(line, Line)
            await self._tag(line, daemon)
            await client.say(line)
            self._count()

    async def _play_tryll(
        self, relay: Endpoint, daemon: ScratchDaemon, session: PlannedSession
    ) -> None:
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
        self.progress(min(self.done, self.planned), self.planned)

    def _export(
        self,
        daemon: ScratchDaemon,
        recorded: Settings,
        save: Callable[[ExportJob], None],
        interrupted: bool,
    ) -> None:
        """A turn that Ctrl+C cut off is left out, or it would be taken for a failure."""
        with open_source(None, recorded) as source:
            ended = {row.first_seq: row.turn for row in source.turn_rows() if row.complete}
        if self.stopped:  # tied to a turn, so that it is exported with it
            first = next(iter(ended.values()), "")
            daemon.control.command(Mark(f"{UNFINISHED}: {self.stopped}", first))
        with open_source(None, recorded) as source:
            save(
                ExportJob(source, Selection(turns=frozenset(ended)) if interrupted else EVERYTHING)
            )
