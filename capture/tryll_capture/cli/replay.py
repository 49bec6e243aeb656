"""`replay`."""

from contextlib import AbstractAsyncContextManager
from typing import Annotated, Literal

import anyio
import typer
from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.options import reading, remark
from tryll_capture.cli.progress import showing_progress
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.replay.loading import load_epoch, was_text
from tryll_capture.replay.model_server import ModelReplay
from tryll_capture.replay.recorded_answers import RecordedAnswers
from tryll_capture.replay.server import Replay
from tryll_capture.replay.spill import spilling
from tryll_capture.settings import Settings, load_settings
from tryll_capture.system.address import Endpoint, is_loopback
from tryll_capture.system.signals import on_interrupt
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.errors import TryllError
from tryll_protocol.resending.matching import Matching


def replay(
    file: options.SourceFile = None,
    listen: Annotated[
        str | None,
        Option(metavar="URL", help=f"Where the game connects (default {Settings().listen})."),
    ] = None,
    epoch: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The connection to replay (default: the newest turn's)."),
    ] = None,
    speed: Annotated[float, Option(metavar="X", help="1 is as recorded, and 0 instant.")] = 1.0,
    match: Annotated[
        Literal["exact", "nearest"],
        Option(case_sensitive=False, help="`nearest` answers a new line with the closest one's."),
    ] = "exact",
    loop: Annotated[bool, Option("--loop", help="Let each answer be given again.")] = False,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 1 after a request that has no recording.")
    ] = False,
    once: Annotated[bool, Option("--once", help="Exit when the first game hangs up.")] = False,
    text: Annotated[
        bool | None,
        Option("--text/--binary", help="The form of a WebSocket's hello (default: as recorded)."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="A web page that may connect.")
    ] = None,
    project: options.Project = None,
    schema: options.SchemaPath = None,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Stand in for the server, and answer a game from a recording."""
    if not speed >= 0:
        raise TryllError("--speed must be 0 (instant) or more; 1 is as recorded")
    flags = {"listen": listen, "allow_origins": allow_origin or None}
    settings = load_settings(config, journal=journal, project=project, schema=schema, **flags)
    endpoint, origins = Endpoint.parse(settings.listen), settings.allow_origins
    matching = Matching(nearest=match == "nearest", loop=loop)
    if once and endpoint.is_http:
        raise TryllError("--once needs tcp:// or ws://, since an HTTP client hangs up at any time")
    server: Replay | ModelReplay
    listening: AbstractAsyncContextManager[Endpoint]
    with spilling(None if file else settings.journal_path) as spill:
        with reading(file, settings) as source, showing_progress("Reading") as progress:
            reader = TurnReader(source)
            if endpoint.is_http:
                answers = RecordedAnswers(reader.turns(Filter(epoch=epoch or 0)), spill, matching)
                server = ModelReplay(answers, remark, speed=speed, strict=strict)
                listening = server.listen(endpoint, origins)
                what = f"a model server (turns: {answers.turns:,})"
            else:
                recorded = load_epoch(reader, epoch, spill, progress)
                for line in recorded.remarks:
                    remark(line)
                server = Replay(
                    recorded, remark, speed=speed, strict=strict, once=once, matching=matching
                )
                as_text = was_text(source, recorded.epoch) if text is None else text
                listening = server.listen(endpoint, text=as_text, origins=origins)
                what = f"epoch {recorded.epoch} (turns: {recorded.turns:,})"
        anyio.run(_serve, listening, server.finished, what)
    if server.misses:
        remark(f"Requests that the recording could not answer: {server.misses:,}")
        raise typer.Exit(1 if strict else 0)


async def _serve(
    listening: AbstractAsyncContextManager[Endpoint], finished: anyio.Event, what: str
) -> None:
    with on_interrupt(finished.set):
        async with listening as url:
            if not is_loopback(url.host):
                remark(f"warning: {url} is open to the network, and so is the recording")
            remark(f"Replaying {what} on {url}")
            print(url, flush=True)
            await finished.wait()
