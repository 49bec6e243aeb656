"""A simulated week of playtests: three testers, two builds, and a regression in the second.

The game and the server play in memory on a virtual clock. What they say goes to the journal's own
writer, with no daemon, and is exported as a tester would export it. docs/playtests.md finds the
regression.
"""

import math
import random
import tempfile
from collections.abc import Callable
from contextlib import chdir, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from msgspec.structs import replace

from tryll_capture.demo.client import client_of
from tryll_capture.demo.game import play_session
from tryll_capture.demo.server import serve_session
from tryll_capture.demo.story import CAST, Cast, cast_with
from tryll_capture.demo.turn import Pace
from tryll_capture.demo.virtual_time import VirtualTimeLoop
from tryll_capture.export.job import ExportJob
from tryll_capture.journal.format import store
from tryll_capture.journal.write import records
from tryll_capture.journal.write.retention import Limits
from tryll_capture.journal.write.writer import Run, Writer
from tryll_capture.peer import Peer
from tryll_capture.recorder.ingest import Ingester
from tryll_capture.recordings.opening import open_source
from tryll_capture.settings import Settings
from tryll_capture.system.files import replacing
from tryll_protocol.errors import TryllError
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.model import Direction

BUILDS = {"0.9.1": CAST, "0.9.2": cast_with("Maren", threshold=0.2)}
"""The second has tightened Maren's retrieval, so that she finds less lore and makes more up."""

_MONDAY = datetime(2026, 3, 2, 10, tzinfo=UTC)
_SPEEDS = {"tester-a": 0.35, "tester-b": 0.25, "tester-c": 0.18}
"""Each tester's machine."""
_PLAYS = 2
_THINK_S, _BETWEEN_PLAYS_S = 9.0, 600.0


class Playtest(NamedTuple):
    day: int
    """From Monday."""
    tester: str
    build: str


WEEK = (
    Playtest(0, "tester-a", "0.9.1"),
    Playtest(0, "tester-b", "0.9.1"),
    Playtest(1, "tester-b", "0.9.1"),
    Playtest(1, "tester-c", "0.9.1"),
    Playtest(2, "tester-a", "0.9.1"),
    Playtest(2, "tester-c", "0.9.2"),
    Playtest(3, "tester-a", "0.9.2"),
    Playtest(3, "tester-b", "0.9.2"),
    Playtest(4, "tester-b", "0.9.2"),
    Playtest(4, "tester-c", "0.9.2"),
)


def record_week(folder: Path) -> list[Path]:
    """Writes an export of each playtest into a new or empty folder. Raises TryllError."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TryllError(f"{folder} is in use; give -o a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    with tempfile.TemporaryDirectory(prefix="tryll-demo-") as scratch:
        for number, playtest in enumerate(WEEK):
            start = _MONDAY + timedelta(days=playtest.day, hours=3 * (number % 2))
            journal = Path(scratch, f"{number}.db")
            _record(journal, playtest, start)
            files.append(folder / f"{start:%Y-%m-%d}-{playtest.tester}.json")
            _export(journal, files[-1].absolute())
    return files


def _record(journal: Path, playtest: Playtest, start: datetime) -> None:
    usual = Settings()
    limits = Limits(
        usual.max_turns,
        usual.max_observations,
        usual.max_session_observations,
        usual.max_journal_mb,
    )
    with closing(store.open_to_write(journal)) as db:
        recorder = _WeekWriter(Writer(db, journal, Run(journal.stem, limits), Ingester), start)
        anyio.run(_play_all, recorder, playtest, backend_options={"loop_factory": VirtualTimeLoop})


def _export(journal: Path, file: Path) -> None:
    # A source takes its schema from the project around the current folder, and this has none.
    with (
        chdir(journal.anchor),
        open_source(None, Settings(journal=str(journal))) as source,
        replacing(file) as output,
    ):
        output.writelines(ExportJob(source).render())


class _WeekWriter:
    """Does for the writer what the daemon would: gathers records, and commits at each command."""

    def __init__(self, writer: Writer, start: datetime) -> None:
        self.pending: list[records.Record] = []
        self._writer, self._start = writer, start.timestamp()
        self._batches = 0

    def now(self) -> int:
        return round((self._start + anyio.current_time()) * 1_000_000)

    def heard(self, epoch: int, dir: Direction, body: bytes) -> None:
        self.pending.append(records.Traffic(epoch, self.now(), dir, False, [body]))

    async def label(self, epoch: int, agent_id: int, name: str) -> None:
        self.command(records.Label(f"{epoch}:{agent_id}", name))

    def command(self, command: records.Command) -> None:
        self._batches += 1
        self._writer.write(records.Batch(self._batches, self.now(), 0, self.pending, command))
        self.pending = []


async def _play_all(recorder: _WeekWriter, playtest: Playtest) -> None:
    dice = random.Random(str(playtest))
    recorder.command(records.Tag({"build": playtest.build, "tester": playtest.tester}))
    for epoch in range(1, _PLAYS + 1):
        cast = tuple(
            replace(npc, slowdown=dice.uniform(0.85, 1.2)) for npc in BUILDS[playtest.build]
        )
        recorder.pending.append(records.Opened(epoch, recorder.now()))
        await _play(recorder, epoch, cast, _SPEEDS[playtest.tester], dice)
        recorder.pending.append(records.Closed(epoch, recorder.now(), "the game hung up"))
        await anyio.sleep(_BETWEEN_PLAYS_S)
    recorder.command(records.Stop())


async def _play(
    recorder: _WeekWriter, epoch: int, cast: Cast, speed: float, dice: random.Random
) -> None:
    """Everyone goes to the inn. Of the others, a tester meets some."""
    met = (cast[0], *(npc for npc in cast[1:] if dice.random() < 0.7))
    to_server, from_game = anyio.create_memory_object_stream[bytes](math.inf)
    to_game, from_server = anyio.create_memory_object_stream[bytes](math.inf)
    game_link = _MemoryLink(to_server, from_server, partial(recorder.heard, epoch, "out"))
    server_link = _MemoryLink(to_game, from_game, partial(recorder.heard, epoch, "in"))
    game = Peer(game_link, CORE, hears="in", text=False)
    server = Peer(server_link, CORE, hears="out", text=False)

    with to_server, from_game, to_game, from_server:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(serve_session, server, cast, Pace(speed, anyio.current_time))
            async with client_of(game) as client:
                await play_session(client, met, _THINK_S, on_agent=partial(recorder.label, epoch))
            await game.close()


class _MemoryLink(NamedTuple):
    """One end of a connection, for a `Peer`."""

    outgoing: MemoryObjectSendStream[bytes]
    incoming: MemoryObjectReceiveStream[bytes]
    on_write: Callable[[bytes], None]

    async def read(self) -> bytes | None:
        return await anext(self.incoming, None)

    async def write(self, data: bytes, text: bool) -> None:
        self.on_write(data)
        await self.outgoing.send(data)

    async def close(self) -> None:
        self.outgoing.close()
