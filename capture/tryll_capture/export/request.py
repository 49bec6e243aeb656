"""What an export is asked for, in the words of the command line and the control API."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from tryll_capture.settings import Settings, nearest
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.errors import TryllError

AGENT_LOG = "agent-log"

SEPARATORS = ("", ",", ";", "tab")
"""Of a CSV file. Empty for the one that Excel expects on this machine."""

_REPEATABLE = ("tag", "where")


class Format(NamedTuple):
    module: str
    """It has a `render(job: ExportJob) -> Iterator[bytes]`."""
    suffix: str
    media_type: str
    about: str
    takes_rules: bool = False


def _trace(name: str, about: str, *, takes_rules: bool = False) -> tuple[str, Format]:
    return name, Format("traces", f".{name}.jsonl", "application/jsonl", about, takes_rules)


FORMATS = dict([
    (AGENT_LOG, Format("agent_log", ".json", "application/json", "Every event, as Tryll's log")),
    ("html", Format("html", ".html", "text/html", "The viewer as one offline page")),
    ("csv", Format("spreadsheet", ".csv", "text/csv", "One row a turn, for a spreadsheet")),
    ("screenplay", Format("screenplay", ".fountain", "text/plain", "The dialogue as a script")),
    _trace("turn-trace", "One TurnTrace a line", takes_rules=True),
    _trace("execution-trace", "One ExecutionTrace a line", takes_rules=True),
    _trace("readback", "One ReadbackEntry a line"),
    _trace("agent-actions", "One AgentAction a line"),
    ("reflection", Format("traces", ".reflection.txt", "text/plain",
                          "Each turn as text for a model to judge", takes_rules=True)),
])  # fmt: skip


class ExportRequest(Filter, frozen=True, kw_only=True):
    format: str = AGENT_LOG
    coalesce: bool = True
    redact: bool = False
    redact_text: bool = False
    no_prompts: bool = False
    separator: str = ""
    wait: bool = True
    """For the recorder to catch up."""
    recording: str = ""
    """One of several, as the viewer lists it."""
    as_listed: bool = False
    """Take every project that the viewer lists, and not just one."""

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise TryllError(f"there is no format {self.format!r}; {nearest(self.format, FORMATS)}")
        if self.separator not in SEPARATORS:
            raise TryllError(f"{self.separator!r} is no separator; give ',' or ';' or tab")
        if self.separator and self.format != "csv":
            raise TryllError("a separator is for the format csv")

    @property
    def filter(self) -> Filter:
        return Filter(**{name: getattr(self, name) for name in Filter.__struct_fields__})

    @classmethod
    def from_query(cls, query: Iterable[tuple[str, str]]) -> Self:
        given: dict[str, str | tuple[str, ...]] = {}
        for key, value in query:
            if key not in cls.__struct_fields__:
                known = nearest(key, cls.__struct_fields__)
                raise TryllError(f"unknown parameter {key!r}; {known}")
            given[key] = (*given.get(key, ()), value) if key in _REPEATABLE else value
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            raise TryllError(f"bad parameter: {error}") from None


class ExportTask(Struct):
    """An export for a child process to make."""

    request: ExportRequest
    settings: Settings
    paths: list[str] = []
    """With none, the journal."""
