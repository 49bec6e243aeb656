"""The options that commands share, and opening what they name."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Option

from tryll_capture.cli.progress import showing_progress
from tryll_capture.settings import Settings
from tryll_capture.system.this_process import collect_less_often
from tryll_protocol.text import one_line, plural

if TYPE_CHECKING:
    from tryll_capture.journal.read.source import Source
    from tryll_capture.recordings.several import Recordings
    from tryll_protocol.analysis.filters import Filter
    from tryll_protocol.redaction.redactor import Redactor

_MAX_NAMED = 20


def typed(text: str | None) -> str | None:
    """Bytes that the terminal's encoding could not explain become U+FFFD."""
    return text and text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


Journal = Annotated[
    Path | None, Option(metavar="PATH", help="The journal. The default is in your data folder.")
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
SourceFile = Annotated[
    Path | None, Argument(metavar="[FILE]", help="An exported log or another journal to read.")
]
Sources = Annotated[
    list[Path] | None,
    Argument(metavar="[SOURCE]...", help="Journals, exported logs, or folders of them."),
]
Project = Annotated[
    Path | None, Option(metavar="DIR", help="A Unity or Unreal project, for its schema.")
]
SchemaPath = Annotated[
    Path | None, Option(metavar="PATH", help="A plugin folder, a .bfbs or a .fbs.")
]
Redact = Annotated[bool, Option("--redact", help="Remove secrets and e-mail addresses.")]
RedactText = Annotated[bool, Option("--redact-text", help="Remove all conversation text as well.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
OtherModel = Annotated[str, Option(metavar="NAME", help="Use this model instead.")]
ApiKeyEnv = Annotated[
    str, Option(metavar="NAME", help="The environment variable that holds the server's key.")
]
Timeout = Annotated[
    int, Option(metavar="SECONDS", min=1, help="Give up on a server that is silent so long.")
]
Text = Annotated[str, Argument(callback=typed)]


@contextmanager
def reading(
    file: Path | None, settings: Settings, *, missing_ok: bool = False, to_share: bool = False
) -> Iterator["Source"]:
    """The source, after its warnings. If it lacks the newest traffic, the command ends with 2.

    What is read `to_share` is one project's even where the command is run in none.
    """
    from tryll_capture.recordings.opening import open_source

    collect_less_often()
    with (
        showing_progress("Reading") as progress,
        open_source(file, settings, missing_ok=missing_ok, progress=progress) as source,
    ):
        for warning in source.warnings():
            remark(f"warning: {warning}")
        if not file:
            _choose_project(source, settings, to_share)
        yield source
    _require_newest(source)


@contextmanager
def recordings(
    sources: list[Path] | None,
    settings: Settings,
    filter: "Filter | None" = None,
    redactor: "Redactor | None" = None,
    *,
    ignored: Iterable[Path] = (),
    to_share: bool = False,
) -> Iterator["Recordings"]:
    """Like `reading`. It ends by naming what was left out: files, and turns near `filter`."""
    from tryll_capture.recordings.caveats import filter_caveats
    from tryll_capture.recordings.several import open_recordings

    collect_less_often()
    with (
        showing_progress("Reading") as progress,
        open_recordings(
            sources or [], settings, redactor, progress=progress, ignored=ignored
        ) as opened,
    ):
        for reader in opened.readers:
            whose = f"{reader.name}: " if reader.id_suffix else ""
            for warning in reader.source.warnings():
                remark(f"warning: {whose}{warning}")
        if not sources:
            _choose_project(opened.sources[0], settings, to_share)
        yield opened
        end_progress(*opened.sources)
        for caveat in filter_caveats(opened.readers, filter) if filter else ():
            remark(f"warning: {caveat}")
    for cause in opened.unreadable[:_MAX_NAMED]:
        remark(f"warning: left out: {cause}")
    if more := opened.unreadable[_MAX_NAMED:]:
        remark(f"warning: left out: {plural(len(more), 'more file')}")
    for source in opened.sources:
        _require_newest(source)


def end_progress(*sources: "Source") -> None:
    """End the progress line before printing, or it would mix with the output or a pager's."""
    for source in sources:
        source.progress(1, 1)
        source.progress = lambda done, total: None


def _choose_project(source: "Source", settings: Settings, to_share: bool) -> None:
    from tryll_capture.recordings.caveats import project_caveat

    if to_share and not settings.journal:
        source.keep_to_one_project()
    if caveat := project_caveat(source):
        remark(f"note: {caveat}")


def _require_newest(source: "Source") -> None:
    from tryll_capture.control.status import Unmet

    if source.behind:
        raise Unmet(f"the newest messages are missing from this: {source.behind}")


def remark(text: str) -> None:
    """One line for a person, apart from the data."""
    print(one_line(text), file=sys.stderr, flush=True)


def print_json(value: object, *, indent: int | None = 2) -> None:
    """The JSON is ASCII, which no console's encoding or control sequences can get wrong."""
    print(json.dumps(json.loads(msgspec.json.encode(value)), indent=indent), flush=True)
