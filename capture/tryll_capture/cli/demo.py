"""`demo`."""

import re
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tryll_capture.cli.options import remark
from tryll_capture.cli.outputs import check_output
from tryll_capture.demo.village_story import PUZZLING_WORDS
from tryll_capture.settings import Settings
from tryll_capture.system.files import typed_path
from tryll_capture.system.interrupts import INTERRUPTED
from tryll_protocol.errors import TryllError
from tryll_protocol.text import plural

if TYPE_CHECKING:
    from tryll_capture.daemon.scratch import ScratchDaemon

_NEXT = """\
Maren told the player of a dragon statue that does not exist. Why did she say that?
  tryll-capture view {file}
  tryll-capture show {turn} {file}
To watch a game as it plays, and to record your own:
  tryll-capture demo --live
  tryll-capture run --help
To trace a false memory through a week of a game that uses a model server:
  tryll-capture demo --model-server"""
_NEXT_IN_THE_VILLAGE = """\
Wrote {file}. On Friday Maren says that Tobin {words}. He did not. Why does she say so?
  tryll-capture why {turn} "{words}" {file}
To prove it, start the simulated model in another terminal, and run the experiment:
  tryll-capture demo --serve
  tryll-capture why {turn} "{words}" {file} --upstream {server}"""
_SERVER = "http://127.0.0.1:9120"


def demo(
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The default is a new file in this folder."),
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Keep playing with the viewer open, until Ctrl+C.")
    ] = False,
    week: Annotated[
        bool, Option("--week", help="Write a week of playtests into a folder, -o or `playtests`.")
    ] = False,
    model_server: Annotated[
        bool,
        Option("--model-server", help="Record a week of a game that uses a model server instead."),
    ] = False,
    serve: Annotated[
        bool, Option("--serve", help="Only be that game's simulated model server, until Ctrl+C.")
    ] = False,
    listen: Annotated[str, Option(metavar="URL", help="With --serve, where to listen.")] = _SERVER,
    browser: Annotated[bool, Option(help="With --live, open the viewer's URL.")] = True,
) -> None:
    """Record a simulated game through a real daemon, and summarise the export."""
    demos = {"--week": week, "--live": live, "--model-server": model_server, "--serve": serve}
    chosen = [flag for flag, is_given in demos.items() if is_given]
    if len(chosen) > 1:
        raise TryllError(f"{' and '.join(chosen)} are different demos; choose one")
    if serve:
        _serve(listen)
        return
    if week:
        _write_week(typed_path(str(output or "playtests")))
        return

    import anyio

    from tryll_capture.cli.check import print_summary
    from tryll_capture.demo.show import play_live, record, record_village

    if output:
        output = _checked(output)
    remark("Recording a simulated game and a simulated server. No model runs: all is scripted.")
    if live:
        exported = anyio.run(play_live, output, partial(_announce, browser=browser))
    else:
        exported = anyio.run(record_village if model_server else record, output or Path())
        if exported is None:
            raise typer.Exit(INTERRUPTED)
    if exported and model_server:
        _suggest(_NEXT_IN_THE_VILLAGE, *exported)
    elif exported and not print_summary(exported.path):
        raise typer.Exit(1)
    elif exported and not live:
        _suggest(_NEXT, *exported)


def _serve(url: str) -> None:
    import anyio

    from tryll_capture.demo.show import serve_village
    from tryll_capture.system.address import Endpoint

    def announce(server: Endpoint) -> None:
        print(server, flush=True)
        remark("The simulated model answers until Ctrl+C. No model runs: all is scripted.")

    endpoint = Endpoint.parse(url)
    if endpoint.scheme != "http":
        raise TryllError(f"--listen takes an http:// URL, such as {_SERVER}")
    anyio.run(serve_village, endpoint, announce)


def _write_week(folder: Path) -> None:
    from tryll_capture.demo.week import record_week

    remark("Writing a simulated week of playtests. No model runs: all is scripted.")
    files = record_week(folder)
    remark(f"{plural(len(files), 'recording')} in {folder}. One build made a character worse:")
    remark(f"  tryll-capture stats {_quoted(folder)} --by tag:build")
    remark("docs/playtests.md follows the trail from there.")


def _checked(output: Path) -> Path:
    """Before the play, so that nobody watches for ten minutes and then loses the file."""
    if str(output) == "-":
        raise TryllError("the demo prints a summary, so its export needs a file; give -o a name")
    if not (output := typed_path(str(output))).parent.is_dir():
        raise TryllError(f"cannot write {output}: its folder does not exist; create it first")
    check_output("-o", output, Settings(), [], exports=True)
    return output


def _announce(daemon: "ScratchDaemon", *, browser: bool) -> None:
    import webbrowser

    url = f"{daemon.control.url}/#token={daemon.control.token}"
    print(url, flush=True)
    remark(f"Journal: {daemon.journal}")
    remark(f"In another terminal, try: tryll-capture tail --journal {_quoted(daemon.journal)}")
    remark("The simulated game plays on until Ctrl+C.")
    if browser:  # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _suggest(advice: str, path: Path, turn: str) -> None:
    filled = advice.format(file=_quoted(path), turn=turn, words=PUZZLING_WORDS, server=_SERVER)
    for line in ("", *filled.splitlines()):
        remark(line)


def _quoted(path: Path) -> str:
    return str(path) if re.fullmatch(r"[\w./:-]+", str(path)) else f'"{path}"'
