"""`view`."""

import threading
import webbrowser
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.filters import filtered
from tryll_capture.cli.options import remark
from tryll_capture.control.client import Daemon
from tryll_capture.settings import Settings, load_settings
from tryll_protocol.agent_log.model import format_utc
from tryll_protocol.analysis.filters import ALL, ANY, Filter, Matcher
from tryll_protocol.errors import TryllError
from tryll_protocol.turns.turn import plain_status
from tryll_protocol.why.experiment import DEFAULT_BUDGET

_OPENING_S = 3.0
_CONDITIONS = {"finding=any": "finding~", "kind=side": "kind!=dialogue"}
_NO_BROWSER = "No browser could be started; open the address yourself."
_OWN_SCHEMA = (
    "The daemon's viewer reads with the daemon's schema; give --project or --schema to `run`."
)


@filtered
def view(
    sources: options.Sources = None,
    filter: Filter = ALL,
    browser: Annotated[bool, Option(help="Open the URL as well as printing it.")] = True,
    upstream: Annotated[
        str, Option(metavar="URL", help="A model server for Find the cause and Try again.")
    ] = "",
    model: Annotated[str, Option(metavar="NAME", help="Use this model on that server.")] = "",
    budget: Annotated[
        int, Option(metavar="N", min=1, help="The most calls that one Find the cause makes.")
    ] = DEFAULT_BUDGET,
    api_key_env: Annotated[
        str, Option(metavar="NAME", help="The environment variable that holds that server's key.")
    ] = "",
    project: options.Project = None,
    schema: options.SchemaPath = None,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Open the viewer in a browser: the daemon's, or else one that serves until Ctrl+C."""
    settings = load_settings(config, journal=journal, project=project, schema=schema)
    announce = partial(_announce, place=_place(filter, sources, settings), browser=browser)
    if (model or api_key_env) and not upstream:
        raise TryllError("--model and --api-key-env are for a model server; add --upstream URL")
    if not (sources or upstream) and (daemon := Daemon.find(settings.journal_path)):
        daemon.status()
        if project or schema:
            remark(_OWN_SCHEMA)
        announce(daemon.url, daemon.token, wait_s=_OPENING_S)
        return

    import anyio

    from tryll_capture.recordings.opening import open_source
    from tryll_capture.viewer.server.serve import serve

    experiments = None
    if upstream:
        from tryll_capture.model_client import key_from
        from tryll_capture.viewer.server.experiments import Experiments
        from tryll_capture.why.live import LiveServer

        server = LiveServer(upstream, key=key_from(api_key_env), model=model)
        experiments = Experiments(settings, sources or [], server, budget, api_key_env)
    if not sources:  # A journal that cannot be read is told here, not in the page.
        with open_source(None, settings, missing_ok=True) as source:
            reason = "" if source.live else "No daemon is running. "
            remark(f"{reason}Serving {settings.journal_path} until Ctrl+C.")
    anyio.run(serve, settings, sources or [], announce, experiments)


def _place(filter: Filter, sources: list[Path] | None, settings: Settings) -> dict[str, str]:
    """The filter as static/place.js reads it from the URL."""
    if filter == ALL:
        return {}
    matcher = Matcher(filter)
    since_ms, agent = matcher.since_ms, filter.agent
    with options.recordings(sources, settings, filter) as opened:
        # The page has no filter for the newest turns, nor for an agent by its label.
        oldest = next(opened.summaries(filter), None)
        if oldest and filter.last:
            since_ms = oldest.started_at
        if oldest and agent:
            agent = oldest.agent
    fields = {"tool": filter.tool, "node": filter.node}
    finding, kind = (word.lower().replace("-", "_") for word in (filter.finding, filter.kind))
    choices = {"status": plain_status(filter.status), "finding": finding, "kind": kind}
    if kind == ANY:
        del choices["kind"]
    # The page's list shows one of these, and the others become conditions.
    shown = next((name for name, choice in choices.items() if choice), "")
    fields |= {name: choice for name, choice in choices.items() if name != shown}
    conditions = [f"{name}={value}" for name, value in fields.items() if value]
    conditions = [_CONDITIONS.get(condition, condition) for condition in conditions]
    place = {
        "turn": oldest.id if oldest and filter.turn else "",
        "q": filter.search,
        "prompts": "yes" if filter.prompts else "",
        "character": filter.character,
        "tag": "\n".join(filter.tag),
        "where": "; ".join([*filter.where, *conditions]),
        "agent": agent or str(filter.epoch or ""),
        "show": shown and f"{shown}:{choices[shown]}",
        "time": "between" if since_ms or matcher.until_ms else "",
        "from": format_utc(since_ms) if since_ms else "",
        "to": format_utc(matcher.until_ms) if matcher.until_ms else "",
    }
    return {key: value for key, value in place.items() if value}


def _announce(
    address: str, token: str, *, place: dict[str, str], browser: bool, wait_s: float = 0
) -> None:
    """The token is in the fragment, which a browser sends to no one."""
    url = f"{address}/#{urlencode({'token': token} | place)}"
    print(url, flush=True)
    if browser:  # Some browsers do not return until they are closed.
        opening = threading.Thread(target=_open, args=(url,), daemon=True)
        opening.start()
        opening.join(wait_s)


def _open(url: str) -> None:
    if not webbrowser.open(url):
        remark(_NO_BROWSER)
