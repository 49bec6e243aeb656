"""`view`."""

import threading
import webbrowser
from functools import partial
from typing import Annotated

from typer import Option

from tryll_capture.cli import options
from tryll_capture.cli.options import remark
from tryll_capture.control.client import Daemon
from tryll_capture.settings import load_settings

_OPENING_S = 3.0
_NO_BROWSER = "No browser could be started; open the address yourself."
_OWN_SCHEMA = (
    "The daemon's viewer reads with the daemon's schema; give --project or --schema to `run`."
)


def view(
    file: options.SourceFile = None,
    browser: Annotated[bool, Option(help="Open the URL as well as printing it.")] = True,
    project: options.Project = None,
    schema: options.SchemaPath = None,
    journal: options.Journal = None,
    config: options.Config = None,
) -> None:
    """Open the viewer in a browser: the daemon's, or else one that serves until Ctrl+C."""
    settings = load_settings(config, journal=journal, project=project, schema=schema)
    if not file and (daemon := Daemon.find(settings.journal_path)):
        daemon.status()
        if project or schema:
            remark(_OWN_SCHEMA)
        _announce(daemon.url, daemon.token, browser=browser, wait_s=_OPENING_S)
        return

    import anyio

    from tryll_capture.reading.opening import open_source
    from tryll_capture.viewer.serve import serve

    if not file:  # A journal that cannot be read is told here, not in the page.
        with open_source(None, settings, missing_ok=True):
            remark(f"No daemon is running. Serving {settings.journal_path} until Ctrl+C.")
    anyio.run(serve, settings, file, partial(_announce, browser=browser))


def _announce(address: str, token: str, *, browser: bool, wait_s: float = 0) -> None:
    """The token is in the fragment, which a browser sends to no one."""
    url = f"{address}/#token={token}"
    print(url, flush=True)
    if browser:  # Some browsers do not return until they are closed.
        opening = threading.Thread(target=_open, args=(url,), daemon=True)
        opening.start()
        opening.join(wait_s)


def _open(url: str) -> None:
    if not webbrowser.open(url):
        remark(_NO_BROWSER)
