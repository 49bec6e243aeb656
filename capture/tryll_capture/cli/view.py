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
from tryll_protocol.turns.turn import plain_status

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
    project: options.Project = None,
    schema: options.SchemaPath = None,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Open the viewer in a browser: the daemon's, or else one that serves until Ctrl+C."""
    settings = load_settings(config, journal=journal, project=project, schema=schema)
    announce = partial(_announce, place=_place(filter, sources, settings), browser=browser)
    if not sources and (daemon := Daemon.find(settings.journal_path)):
        daemon.status()
        if project or schema:
            remark(_OWN_SCHEMA)
        announce(daemon.url, daemon.token, wait_s=_OPENING_S)
        return

    import anyio

    from tryll_capture.recordings.opening import open_source
    from tryll_capture.viewer.server.serve import serve

    if not sources:  # A journal that cannot be read is told here, not in the page.
        with open_source(None, settings, missing_ok=True):
            remark(f"No daemon is running. Serving {settings.journal_path} until Ctrl+C.")
    anyio.run(serve, settings, sources or [], announce)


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
