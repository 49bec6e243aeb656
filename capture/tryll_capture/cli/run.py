"""`run`."""

from typing import Annotated, Any

from typer import Option

from tryll_capture.cli.options import Config, Journal, Project, SchemaPath, typed
from tryll_capture.settings import Settings, load_settings

_DEFAULTS = Settings()


def _tap(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="Ways in")


def _limit(what: str, default: str = "no limit by default") -> Any:
    return Option(metavar="N", help=f"{what} ({default}).", rich_help_panel="Retention")


def run(
    listen: Annotated[
        str | None, _tap("URL", f"Where the game connects (default {_DEFAULTS.listen}).")
    ] = None,
    upstream: Annotated[
        str | None, _tap("URL", f"Where its server is (default {_DEFAULTS.upstream}).")
    ] = None,
    route: Annotated[
        list[str] | None,
        _tap("NAME=URL", "Another model server, which the game reaches at /to/NAME. Repeatable."),
    ] = None,
    connect: Annotated[str | None, _tap("URL", "A WebSocket feed to dial instead.")] = None,
    pcap: Annotated[str | None, _tap("FILE", "A pcap or pcapng file, or - for stdin.")] = None,
    sniff: Annotated[
        str | None, _tap("INTERFACE", "Capture packets with dumpcap; try `loopback`.")
    ] = None,
    sniff_filter: Annotated[
        str | None, _tap("FILTER", "A capture filter, such as `tcp port 9100`.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, _tap("ORIGIN", "A web page that may use a ws:// or http:// listener.")
    ] = None,
    max_turns: Annotated[int | None, _limit("Closed turns per agent")] = None,
    max_observations: Annotated[int | None, _limit("Events per agent")] = None,
    max_session_observations: Annotated[int | None, _limit("Events of no agent")] = None,
    max_journal_mb: Annotated[
        int | None, _limit("The journal's size in MiB", f"default {_DEFAULTS.max_journal_mb}")
    ] = None,
    project: Project = None,
    schema: SchemaPath = None,
    diagnostics: Annotated[
        bool | None, Option(help="Turn diagnostics on for every new agent, to see its prompts.")
    ] = None,
    launch: Annotated[
        str | None,
        Option(
            metavar="COMMAND",
            help="Start the server, or `auto` for the project's own, and stop it with the daemon.",
        ),
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Tag the turns, with a build or a tester. Repeatable."),
    ] = None,
    otlp: Annotated[
        str | None, Option(metavar="URL", help="Send each turn to this OTLP traces endpoint.")
    ] = None,
    redact: Annotated[
        bool | None,
        Option("--redact", help="Remove secrets from what the daemon sends or exports."),
    ] = None,
    redact_text: Annotated[
        bool | None, Option("--redact-text", help="Remove all conversation text from it too.")
    ] = None,
    control: Annotated[
        str | None, Option(metavar="HOST:PORT", help="The control API (default 127.0.0.1:9110).")
    ] = None,
    log_format: Annotated[str | None, Option(metavar="console|json", help="Of the log.")] = None,
    log_level: Annotated[str | None, Option(metavar="LEVEL", help="From debug to error.")] = None,
    journal: Journal = None,
    config: Config = None,
) -> None:
    """Record the game's traffic until stopped."""
    flags: dict[str, Any] = dict(locals())
    flags["allow_origins"] = flags.pop("allow_origin") or None
    flags["routes"] = flags.pop("route") or None
    flags["tags"] = [typed(pair) for pair in flags.pop("tag") or ()] or None
    settings = load_settings(**flags)

    from tryll_capture.daemon.run import run_daemon

    run_daemon(settings)
