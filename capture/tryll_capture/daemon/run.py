"""The daemon's life: claim the journal, start the parts, wait, and end them in order."""

import gc
import os
import secrets
import uuid
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path

import anyio
import structlog

from tryll_capture.control import presence
from tryll_capture.control.server import control_routes, serving
from tryll_capture.control.status import Unmet
from tryll_capture.daemon import taps
from tryll_capture.daemon.controller import Controller
from tryll_capture.daemon.listeners import Listeners, listening
from tryll_capture.daemon.supervisor import PATIENCE_S, RecorderSupervisor
from tryll_capture.export.downloads import export_route
from tryll_capture.journal import store
from tryll_capture.journal.locks import writer_lock
from tryll_capture.journal.records import Flush, Stop
from tryll_capture.journal.retention import Limits
from tryll_capture.journal.tables import Ledger
from tryll_capture.journal.writer import Run
from tryll_capture.project import Setup
from tryll_capture.reading.opening import load_setup
from tryll_capture.relay.backlog import Backlog
from tryll_capture.relay.intake import Intake
from tryll_capture.settings import Settings
from tryll_capture.system.address import is_loopback
from tryll_capture.system.clock import Clock
from tryll_capture.system.logs import logging_to_stderr
from tryll_capture.system.signals import on_interrupt
from tryll_capture.system.tasks import ungrouped
from tryll_capture.viewer.routes import viewer_routes

_FAREWELL_S = 1.0
"""How long a stop waits for a recorder that shows no progress."""

log = structlog.get_logger()


def run_daemon(settings: Settings) -> None:
    """Returns when the daemon is told to stop, or at the end of a packet capture file."""
    taps.check_flags(settings)
    with (
        logging_to_stderr(settings.log_format, settings.log_level),
        presence.claim(settings.journal_path),
        listening(settings) as listeners,
        ungrouped(),
    ):
        ledger = _prepare(settings.journal_path)
        taps.check_journal(settings, ledger)
        anyio.run(_live, settings, load_setup(settings), ledger, listeners)


def _prepare(journal: Path) -> Ledger:
    try:
        with writer_lock(journal):
            ledger, aside = store.prepare(journal)
    except store.FAULTS as error:
        raise store.unusable(journal, error) from None
    if aside:
        log.error("the journal was corrupt and has been set aside", path=str(aside))
    return ledger


async def _live(settings: Settings, setup: Setup, ledger: Ledger, listeners: Listeners) -> None:
    controller = _assemble(settings, setup, ledger)

    def interrupt() -> None:
        if controller.stopping.is_set():  # a second Ctrl+C does not wait for the backlog
            everything.cancel()
        controller.stopping.set()

    with anyio.CancelScope() as everything, on_interrupt(interrupt):
        async with (
            _sending(settings),
            _recording(controller, PATIENCE_S if settings.pcap else _FAREWELL_S),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(_serve, settings, setup, listeners, controller)
            await controller.stopping.wait()
            tasks.cancel_scope.cancel()


def _assemble(settings: Settings, setup: Setup, ledger: Ledger) -> Controller:
    limits = Limits(
        settings.max_turns,
        settings.max_observations,
        settings.max_session_observations,
        settings.max_journal_mb,
    )
    run = Run(uuid.uuid4().hex, limits, setup.schema, setup.exporter)
    clock = Clock(ledger.last_at)
    backlog = Backlog(clock, limits.batch_bytes)
    controller = Controller(
        settings.journal_path,
        Intake(backlog, clock, ledger.last_epoch),
        RecorderSupervisor(backlog, settings.journal_path, run, ledger),
    )
    controller.facts |= {
        "project": setup.project and str(setup.project.root),
        "schema": setup.source and str(setup.source),
        "schema_protocol": setup.schema.version,
        "diagnostics": settings.diagnostics,
    }
    for warning in setup.warnings:
        controller.warn(warning)
    return controller


def _sending(settings: Settings) -> AbstractAsyncContextManager[object]:
    if not settings.otlp:
        return nullcontext()
    from tryll_capture.otlp.outbox import sending

    return sending(settings)


@asynccontextmanager
async def _recording(controller: Controller, patience_s: float) -> AsyncIterator[None]:
    """Raises Unmet on leaving if the recorder could not write all that it was given."""
    supervisor = controller.supervisor
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(supervisor.run)
        try:
            yield
        finally:
            controller.intake.close_all("the capture was stopped")
            try:
                await supervisor.deliver(Stop(), patience_s)
            except Unmet as error:
                raise Unmet(f"the newest messages were not recorded, since {error}") from None
            supervisor.dismiss()
            tasks.cancel_scope.deadline = anyio.current_time() + _FAREWELL_S / 2


async def _serve(
    settings: Settings, setup: Setup, listeners: Listeners, controller: Controller
) -> None:
    journal, token = settings.journal_path, secrets.token_urlsafe(32)
    routes = [*control_routes(controller), export_route(controller, settings)]
    controller.facts["control"] = listeners.control_url
    for host, port, *_ in (listener.getsockname() for listener in listeners if listener):
        if not is_loopback(host):
            controller.warn(f"port {port} is open to the network, on {host}")
    with suppress(Unmet):  # traffic must flow even if the recorder cannot start
        await controller.supervisor.deliver(Flush())
    async with anyio.create_task_group() as tasks:
        await tasks.start(taps.tap, settings, setup.schema, listeners.game, controller)
        async with (
            viewer_routes(settings, token) as pages,
            serving([*routes, *pages], listeners.control, token),
        ):
            presence.publish(journal, presence.Presence(os.getpid(), listeners.control_url, token))
            facts = {key: value for key, value in controller.facts.items() if value}
            log.info("ready", state=controller.state, **facts, journal=str(journal))
            gc.freeze()  # or a full collection would walk every module while the game waits
            await controller.give_hints()
            await anyio.sleep_forever()
