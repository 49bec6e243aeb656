"""The daemon's life: claim the journal, start the parts, wait, and end them in order.

All that is slow comes before the game's port is opened, or happens in the recorder. So a game
that can connect is forwarded at once, and its traffic queues while the journal is being checked.
"""

import gc
import os
import secrets
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    closing,
    nullcontext,
    suppress,
)

import anyio
import structlog
from anyio.to_thread import run_sync
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from tryll_capture.control import erasure, offline, presence
from tryll_capture.control.presence import Claim, Presence
from tryll_capture.control.server import control_routes, json_response, read_struct, serving
from tryll_capture.control.status import Unmet
from tryll_capture.daemon import taps
from tryll_capture.daemon.controller import STOPPED, Controller
from tryll_capture.daemon.listeners import Listeners, listening
from tryll_capture.daemon.supervisor import RecorderSupervisor
from tryll_capture.export.downloads import export_route
from tryll_capture.journal.format.tables import Ledger
from tryll_capture.journal.read.projects import LATEST, ProjectScope
from tryll_capture.journal.read.snapshot import open_journal
from tryll_capture.journal.write.records import Stop, Tag
from tryll_capture.journal.write.retention import Limits
from tryll_capture.journal.write.writer import Run
from tryll_capture.project import SchemaSetup
from tryll_capture.recordings.opening import load_setup
from tryll_capture.relay.backlog import Backlog
from tryll_capture.relay.intake import Intake
from tryll_capture.settings import Settings
from tryll_capture.system.address import is_loopback
from tryll_capture.system.clock import Clock
from tryll_capture.system.logs import logging_to_stderr
from tryll_capture.system.signals import on_interrupt
from tryll_capture.system.tasks import ungrouped
from tryll_capture.viewer.server.routes import viewer_routes
from tryll_protocol.errors import TryllError

_FINISHING_S = 25.0
"""How long the recorder may pack and index after its last batch. Cutting it short loses nothing."""
_RESTORE_S = 0.5

log = structlog.get_logger()


class _Upstream(Struct, forbid_unknown_fields=True):
    url: str


def run_daemon(settings: Settings, on_ready: Callable[[Presence], None] = lambda _: None) -> None:
    """Returns when the daemon is told to stop, or at the end of a packet capture file."""
    taps.check_flags(settings)
    with (
        logging_to_stderr(settings.log_format, settings.log_level),
        presence.claim(settings.journal_path) as claim,
        ungrouped(),
    ):
        ledger = offline.ledger_to_start_from(settings.journal_path)
        taps.check_journal(settings, ledger)
        anyio.run(_live, settings, load_setup(settings), ledger, claim, on_ready)


async def _live(
    settings: Settings,
    setup: SchemaSetup,
    ledger: Ledger,
    claim: Claim,
    on_ready: Callable[[Presence], None],
) -> None:
    controller = _assemble(settings, setup, ledger)
    token = secrets.token_urlsafe(32)

    def interrupt() -> None:
        if controller.stopping.is_set():  # a second Ctrl+C does not wait for the backlog
            everything.cancel()
        controller.stopping.set()

    async def serve(listeners: Listeners, routes: list[BaseRoute]) -> None:
        _note_listeners(controller, listeners)
        routes = [*routes, _upstream_route(settings, listeners, controller)]
        async with anyio.create_task_group() as tasks:
            await tasks.start(taps.tap, settings, setup.schema, listeners.game, controller)
            async with serving(routes, listeners.control, token):
                await controller.supervisor.started()
                found = Presence(os.getpid(), listeners.control_url, token)
                await run_sync(claim.publish, found)
                facts = {key: value for key, value in controller.facts.items() if value}
                log.info(
                    "ready", state=controller.state, **facts, journal=str(settings.journal_path)
                )
                on_ready(found)
                tasks.start_soon(controller.give_hints)
                tasks.start_soon(controller.keep_time)
                tasks.start_soon(controller.stop_when_idle)
                await _keep_restoring(claim)

    with anyio.CancelScope() as everything, on_interrupt(interrupt):
        viewer = viewer_routes(settings, token, on_erase=controller.on_erase)
        async with _sending(settings), viewer as pages:
            routes = [*control_routes(controller), export_route(controller, settings), *pages]
            gc.freeze()  # or a full collection would walk every module while the game waits
            with listening(settings) as listeners:
                async with _recording(controller, claim), anyio.create_task_group() as tasks:
                    tasks.start_soon(serve, listeners, routes)
                    await controller.stopping.wait()
                    tasks.cancel_scope.cancel()


def _assemble(settings: Settings, setup: SchemaSetup, ledger: Ledger) -> Controller:
    limits = Limits(
        settings.max_turns,
        settings.max_observations,
        settings.max_session_observations,
        settings.max_journal_mb,
    )
    journal = settings.journal_path
    run = Run(uuid.uuid4().hex, limits, setup.schema, setup.exporter, settings.reading)
    clock = Clock(ledger.last_at)
    backlog = Backlog(clock, limits.batch_bytes)
    intake = Intake(backlog, clock, ledger.last_epoch)
    controller = Controller(journal, intake, RecorderSupervisor(backlog, journal, run, ledger))
    controller.facts |= {
        "project": setup.project and str(setup.project.root),
        "schema": setup.source and str(setup.source),
        "schema_protocol": setup.schema.version,
        "diagnostics": settings.diagnostics,
    }
    for warning in setup.warnings:
        controller.warn(warning)
    if unfinished := erasure.unfinished(journal):
        controller.finish_erasure(unfinished)
    if presence.is_unfinished(journal) and not ledger.run and not settings.pcap:
        # The last run ended before its first commit, so the journal itself cannot tell.
        intake.gap("unclean_shutdown")
    if ledger.tags and _follows_another_project(settings, setup):
        controller.warn(f"the last project's tags were removed: {', '.join(ledger.tags)}")
        backlog.seal(Tag(dict.fromkeys(ledger.tags, "")))
    backlog.seal(Tag(settings.tags) if settings.tags else None)  # the recorder's first work
    return controller


def _follows_another_project(settings: Settings, setup: SchemaSetup) -> bool:
    """In the default journal, where one game's tags must not go into another's exports."""
    own = setup.exporter.project_name
    if settings.journal or not own:
        return False
    with suppress(TryllError), closing(open_journal(settings.journal_path)) as snapshot:
        return ProjectScope(snapshot, LATEST).name.casefold() not in ("", own.casefold())
    return False


def _note_listeners(controller: Controller, listeners: Listeners) -> None:
    controller.facts["control"] = listeners.control_url
    for host, port, *_ in (listener.getsockname() for listener in listeners if listener):
        if not is_loopback(host):
            controller.warn(f"port {port} is open to the network, on {host}")


def _upstream_route(settings: Settings, listeners: Listeners, controller: Controller) -> Route:
    async def change(request: Request) -> Response:
        url = (await read_struct(request, _Upstream)).url
        await taps.set_upstream(url, settings, listeners, controller)
        # The game's connection waits for this answer, so the answer waits for nothing.
        return json_response(await controller.status(settle=False))

    return Route("/v1/upstream", change, methods=["POST"])


def _sending(settings: Settings) -> AbstractAsyncContextManager[object]:
    if not settings.otlp:
        return nullcontext()
    from tryll_capture.otlp.outbox import sending

    return sending(settings)


@asynccontextmanager
async def _recording(controller: Controller, claim: Claim) -> AsyncIterator[None]:
    """Raises Unmet on leaving if the recorder could not write all that it was given."""
    supervisor = controller.supervisor
    claim.begin()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(supervisor.run)
        try:
            yield
        finally:
            controller.intake.close_all(STOPPED)
            try:
                await supervisor.deliver(Stop())
            except Unmet as error:
                raise Unmet(f"the newest messages were not recorded, since {error}") from None
            claim.finish()
            supervisor.dismiss()
            tasks.cancel_scope.deadline = anyio.current_time() + _FINISHING_S


async def _keep_restoring(claim: Claim) -> None:
    """So that commands still find us after `rm journal.db*`."""
    while True:
        await anyio.sleep(_RESTORE_S)
        await run_sync(claim.restore)
