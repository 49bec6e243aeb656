"""`replay`."""

from contextlib import closing
from typing import Annotated

import typer
from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.options import reading, remark
from tryll_capture.cli.progress import showing_progress
from tryll_capture.settings import Settings, load_settings
from tryll_capture.system.address import Endpoint, is_loopback
from tryll_protocol.errors import TryllError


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
    import anyio

    from tryll_capture.replay.loading import load_recording
    from tryll_capture.replay.server import Replay
    from tryll_capture.system.signals import on_interrupt

    if not speed >= 0:
        raise TryllError("--speed must be 0 (instant) or more; 1 is as recorded")
    flags = {"listen": listen, "allow_origins": allow_origin or None}
    settings = load_settings(config, journal=journal, project=project, schema=schema, **flags)
    with reading(file, settings) as source, showing_progress("Reading") as progress:
        recording, was_text = load_recording(source, epoch, progress)
    for line in recording.remarks:
        remark(line)

    async def serve() -> int:
        server = Replay(recording, remark, speed=speed, strict=strict, once=once)
        form = was_text if text is None else text
        endpoint = Endpoint.parse(settings.listen)
        with on_interrupt(server.finished.set):
            async with server.listen(endpoint, text=form, origins=settings.allow_origins) as url:
                if not is_loopback(url.host):
                    remark(f"warning: {url} is open to the network, and so is the recording")
                remark(f"Replaying epoch {recording.epoch} (turns: {recording.turns:,}) on {url}")
                print(url, flush=True)
                await server.finished.wait()
        return server.misses

    with closing(recording):
        misses = anyio.run(serve)
    if misses:
        remark(f"Requests that the recording could not answer: {misses:,}")
        raise typer.Exit(1 if strict else 0)
