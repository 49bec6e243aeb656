"""Starting the tap that the settings ask for."""

import socket
from contextlib import AsyncExitStack

import anyio
from anyio.abc import TaskStatus
from anyio.to_thread import run_sync

from tryll_capture.daemon.controller import Controller
from tryll_capture.daemon.launch import launched_server
from tryll_capture.daemon.listeners import Listeners
from tryll_capture.journal.format.tables import Ledger
from tryll_capture.relay.taps.feed import follow_feed
from tryll_capture.relay.taps.relay import Relay
from tryll_capture.settings import Settings
from tryll_capture.system.address import Endpoint, bound
from tryll_protocol.errors import TryllError
from tryll_protocol.tryll.schema.model import Schema


def check_flags(settings: Settings) -> None:
    if (settings.diagnostics or settings.launch) and not settings.relays:
        raise TryllError("--diagnostics and --launch need a relay; use --listen and --upstream")
    if settings.sniff_filter and not settings.sniff:
        raise TryllError("--sniff-filter narrows a live capture; add --sniff loopback")
    if settings.launch and not settings.upstream:
        raise TryllError("--launch waits for its server at --upstream; give that too")
    for server in settings.servers if settings.relays else ():
        _check_pair(Endpoint.parse(settings.listen), server)
    if settings.diagnostics and Endpoint.parse(settings.listen).is_http:
        raise TryllError("--diagnostics is for Tryll; over HTTP the prompt is always recorded")


def _check_pair(listen: Endpoint, upstream: Endpoint) -> None:
    if listen.is_http and not upstream.is_http:
        raise TryllError(
            f"an http:// listener cannot relay to {upstream};"
            " give the model server's address, as in --upstream http://127.0.0.1:11434"
        )
    if upstream.is_http and not listen.is_http:
        raise TryllError(
            f"a {listen.scheme}:// listener cannot relay to {upstream};"
            f" add --listen http://{listen.authority}"
        )


def check_journal(settings: Settings, ledger: Ledger) -> None:
    """A file's packets have times of their own, which cannot be woven into an earlier recording."""
    if settings.pcap and (ledger.events or ledger.mode != "recording"):
        fault = "holds a recording" if ledger.events else f"is {ledger.mode}"
        raise TryllError(
            f"--pcap needs a new or empty journal, and {settings.journal_path} {fault};"
            " give --journal a new path"
        )


async def set_upstream(
    url: str, settings: Settings, listeners: Listeners, controller: Controller
) -> None:
    """New connections go to `url`, and open ones stay where they are. Raises TryllError."""
    if not settings.relays:
        raise TryllError("this daemon is no relay; start it with --listen and --upstream")
    upstream = Endpoint.parse(url)
    if settings.launch and upstream != controller.intake.upstream:
        raise TryllError("this daemon runs its own server; start it without --launch")
    _check_pair(Endpoint.parse(settings.listen), upstream)
    await run_sync(listeners.check_target, upstream)  # it may look a name up
    controller.intake.upstream = upstream
    controller.intake.unreachable.clear()
    controller.facts["upstream"] = str(upstream)


async def tap(
    settings: Settings,
    schema: Schema,
    listener: socket.socket | None,
    controller: Controller,
    task_status: TaskStatus[None],
) -> None:
    """Returns only at the end of a capture of packets."""
    if listener:
        await _relay(settings, schema, listener, controller, task_status)
    elif settings.connect:
        feed = Endpoint.parse(settings.connect)
        controller.facts["connect"] = str(feed)
        task_status.started()
        await follow_feed(feed, controller.intake)
    else:
        from tryll_capture.relay.taps.packets import SNIFF_LAG_S, record_packets

        controller.lag_s = SNIFF_LAG_S if settings.sniff else 0.0
        controller.facts["packets"] = settings.pcap or settings.sniff
        wait_for_room = controller.supervisor.wait_for_room
        await record_packets(
            settings, controller.intake, wait_for_room, controller.warn, task_status
        )
        controller.stopping.set()


async def _relay(
    settings: Settings,
    schema: Schema,
    listener: socket.socket,
    controller: Controller,
    task_status: TaskStatus[None],
) -> None:
    def server_exited(reason: str) -> None:
        controller.warn(reason)
        controller.intake.server_news("dropped", reason)

    listen = bound(Endpoint.parse(settings.listen), listener)
    upstream = Endpoint.parse(settings.upstream) if settings.upstream else None
    routes = {name: Endpoint.parse(url) for name, url in settings.routes.items()}
    controller.intake.upstream = upstream
    controller.facts |= {
        "listen": str(listen),
        "upstream": upstream and str(upstream),
        "routes": {name: str(server) for name, server in routes.items()},
    }
    relay = Relay(
        listen,
        controller.intake,
        routes=routes,
        allowed_origins=settings.allow_origins,
        diagnostics=schema if settings.diagnostics else None,
    )
    async with AsyncExitStack() as stack:
        if settings.launch:
            server = launched_server(settings, server_exited)
            await stack.enter_async_context(server)
        await stack.enter_async_context(relay.serving(listener))
        task_status.started()
        await anyio.sleep_forever()
