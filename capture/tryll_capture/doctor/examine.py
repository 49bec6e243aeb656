"""The checks in order, and what the daemon and the journal have to tell."""

from collections.abc import Collection, Iterator
from itertools import groupby

from msgspec.structs import replace

from tryll_capture.control.client import Daemon
from tryll_capture.control.status import Status
from tryll_capture.doctor.diagnosis import OR_SNIFF, Diagnosis, fault
from tryll_capture.doctor.editor import check_client, check_launch, check_package, check_project
from tryll_capture.doctor.model_servers import check_model_server, check_prompts, find_model_servers
from tryll_capture.doctor.ports import check_feed, check_listen, check_upstream, same_place
from tryll_capture.doctor.probe import ProbeResult, probe
from tryll_capture.doctor.unreal import check_steps
from tryll_capture.journal.read.source import Source
from tryll_capture.project import SchemaSetup
from tryll_capture.recordings.opening import load_setup, open_source
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.settings import Settings
from tryll_capture.system.address import Endpoint
from tryll_protocol.errors import TryllError

_MAX_NAMED = 5


def examine(settings: Settings, *, given: Collection[str] = ()) -> Iterator[Diagnosis]:
    """What a running daemon uses replaces `settings`, but for the addresses that are `given`."""
    status = Status(journal=str(settings.journal_path))
    try:
        if daemon := Daemon.find(settings.journal_path):
            status = daemon.status()
            settings = _as_running(settings, status, given)
    except TryllError as error:
        yield fault("daemon", str(error))
    setup = load_setup(settings)
    if _relays_http(settings):
        yield _check_port(Endpoint.parse(settings.listen), status)[0]
        for server in settings.servers:
            yield from check_model_server(server)
    else:
        yield from _check_tryll(settings, setup, status, given)
    yield from _check_daemon(status, setup)
    try:
        readable = replace(settings, project="", schema="") if setup.failed else settings
        with open_source(None, readable, barrier=False, missing_ok=True) as source:
            yield from _check_journal(source, settings)
    except TryllError as error:
        yield fault("journal", str(error))


def _as_running(settings: Settings, status: Status, given: Collection[str]) -> Settings:
    if not (settings.project or settings.schema):
        settings = replace(settings, project=status.project or "", schema=status.schema or "")
    running = {"listen": status.listen, "upstream": status.upstream}
    if not given:
        running |= {"connect": status.connect or "", "sniff": status.packets or "", "pcap": ""}
    # `status` hides a URL's login, which the settings may still have.
    changes = {
        key: url
        for key, url in running.items()
        if url is not None and key not in given and not _shows_as(getattr(settings, key), url)
    }
    if status.routes and "upstream" not in given:
        settings = replace(settings, routes=status.routes)
        changes |= {} if status.upstream else {"upstream": ""}
    return replace(settings, diagnostics=status.diagnostics, **changes)


def _shows_as(url: str, shown: str) -> bool:
    return "://" in url and str(Endpoint.parse(url)) == shown


def _relays_http(settings: Settings) -> bool:
    return settings.relays and Endpoint.parse(settings.listen).scheme == "http"


def _check_tryll(
    settings: Settings, setup: SchemaSetup, status: Status, given: Collection[str]
) -> Iterator[Diagnosis]:
    """With no sign that the game uses Tryll, a model server is likelier to be what is wanted."""
    diagnoses = [*check_project(setup), *_check_way_in(settings, setup, status)]
    has_plugin = setup.project is not None and setup.project.has_plugin()
    is_chosen = status.running or not settings.relays or settings.launch or "upstream" in given
    models = [] if has_plugin or is_chosen else find_model_servers()
    for diagnosis in diagnoses:
        is_excused = models and diagnosis.level == "fault" and diagnosis.topic != "port"
        yield replace(diagnosis, level="note") if is_excused else diagnosis
    yield from models


def _check_way_in(settings: Settings, setup: SchemaSetup, status: Status) -> Iterator[Diagnosis]:
    if settings.sniff or settings.pcap:
        yield Diagnosis("ok", "port", "packets are recorded, so no port or setting has to change")
    elif settings.connect and status.connect and status.connections:
        yield Diagnosis("ok", "feed", f"the daemon is connected to {status.connect}")
    elif settings.connect:
        yield from check_feed(Endpoint.parse(settings.connect), setup)
    elif setup.project and setup.project.has_capture_package() and not settings.launch:
        yield from check_package(setup.project, settings)
    else:
        yield from _check_relay(settings, setup, status)


def _check_relay(settings: Settings, setup: SchemaSetup, status: Status) -> Iterator[Diagnosis]:
    listen, upstream = Endpoint.parse(settings.listen), Endpoint.parse(settings.upstream)
    port, holder = _check_port(listen, status)
    server = ProbeResult()
    yield port
    yield from check_launch(setup.project, settings)
    if same_place(listen, upstream):
        text = f"--listen and --upstream are both {upstream.authority}"
        yield Diagnosis("fault", "server", text, "start the server on another port, such as 9200")
    else:
        server = probe(upstream)
        will_launch = bool(settings.launch) and not status.running
        yield from check_upstream(upstream, server, setup, will_launch=will_launch)
    if setup.project is None:
        return
    client = list(check_client(setup.project, listen))
    yield from client
    if setup.project.host == "unreal":
        is_set_up = all(diagnosis.level != "fault" for diagnosis in client)
        yield from check_steps(
            setup.project, status, is_set_up=is_set_up, holder=holder, server=server
        )


def _check_port(listen: Endpoint, status: Status) -> tuple[Diagnosis, ProbeResult | None]:
    if status.listen and same_place(listen, Endpoint.parse(status.listen)):
        return Diagnosis("ok", "port", f"the relay listens on {status.listen}"), None
    return check_listen(listen)


def _check_daemon(status: Status, setup: SchemaSetup) -> Iterator[Diagnosis]:
    if not status.running:
        text = f"none is running on {status.journal}"
        has_package = setup.project and setup.project.has_capture_package()
        cure = "press Play in Unity" if has_package else "start it with `tryll-capture run`"
        yield Diagnosis("note", "daemon", text, cure)
        return
    yield Diagnosis("ok", "daemon", f"running as process {status.pid}, {status.state}")
    if setup.source and not setup.schema.fits(status.schema_protocol):
        yield Diagnosis(
            "fault",
            "version",
            f"the daemon's schema is for protocol {status.schema_protocol} and this one is for"
            f" {setup.schema.version}",
            "restart it with this --project or --schema",
        )
    elif setup.source and not status.schema:
        text = "it has only the built-in core, so node parameters are not decoded"
        yield Diagnosis("note", "daemon", text, "restart it with this --project or --schema")
    if status.hint and status.listen and not status.listen.startswith("http"):
        seen = f"{status.probes} probes but no session" if status.probes else "no connection"
        yield Diagnosis(
            "fault",
            "daemon",
            f"the relay has seen {seen}: if the game has run, it bypassed the relay",
            f"mend the project's settings and play again; {OR_SNIFF}",
        )
    elif status.hint:
        yield Diagnosis("note", "daemon", status.hint)
    recorder_fault = status.recorder and status.recorder.fault
    for warning in status.warnings:
        if warning not in setup.warnings:
            yield Diagnosis("fault" if warning == recorder_fault else "note", "daemon", warning)


def _check_journal(source: Source, settings: Settings) -> Iterator[Diagnosis]:
    if source.state in ("paused", "discarded"):
        text = f"the state is {source.state}, so nothing is being recorded"
        yield Diagnosis("fault", "journal", text, "run `tryll-capture resume`")
    for epoch in (source.header().capture.epochs or [])[-1:]:
        if epoch.warning:
            yield fault("version", epoch.warning)
    yield from check_prompts(TurnReader(source))
    if not _relays_http(settings):
        yield from _check_agents(source, settings)


def _check_agents(source: Source, settings: Settings) -> Iterator[Diagnosis]:
    """Only those of the newest connection, since the set-up may have been mended since."""
    known = (row for row in source.agents() if row.created_seq or row.completed_turns)
    newest = 0
    lacking: list[str] = []
    for epoch, rows in groupby(known, key=lambda row: row.epoch):
        if epoch > newest:
            newest, lacking = epoch, []
        if epoch == newest:
            lacking += [f"{row.epoch}:{row.agent_id}" for row in rows if not row.diagnostics]
    if not lacking:
        if newest:
            yield Diagnosis("ok", "agents", f"all of epoch {newest} have diagnostics")
        return
    more = f" and {len(lacking) - _MAX_NAMED} more" if len(lacking) > _MAX_NAMED else ""
    text = f"no diagnostics, and so no prompts, for {', '.join(lacking[:_MAX_NAMED])}{more}"
    if settings.diagnostics:
        yield Diagnosis(
            "note", "agents", text, "restart Play: --diagnostics affects only new agents"
        )
    elif settings.connect or settings.sniff or settings.pcap:
        cure = "set enable_diagnostics in the game, or use a relay with --diagnostics"
        yield Diagnosis("fault", "agents", text, cure)
    else:
        yield Diagnosis("fault", "agents", text, "give --diagnostics to `run`, and restart Play")
