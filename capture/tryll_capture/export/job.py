"""One export: a source, a selection of it, and the format to render that in."""

import importlib
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tryll_capture.export.request import AGENT_LOG, FORMATS
from tryll_capture.journal.read.selection import EVERYTHING, Selection
from tryll_capture.journal.read.source import Source
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.settings import Settings
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.errors import TryllError
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.turns.turn import Turn

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much, in any unit."""

_PROGRESS_EVERY = 64

_Item = TypeVar("_Item")


@dataclass
class ExportJob:
    source: Source
    selection: Selection = EVERYTHING
    format: str = AGENT_LOG
    coalesce: bool = True
    redactor: Redactor | None = None
    rules: Path | None = None
    separator: str = ""
    progress: Progress = lambda done, total: None
    warnings: list[str] = field(default_factory=list)
    """What the output lacks. A format adds to it as it renders."""

    def __post_init__(self) -> None:
        self.reader = TurnReader(self.source, self.redactor)

    @property
    def journal(self) -> Path | None:
        """The one whose erasure must reach this export's temporary files."""
        return None if self.source.file_header else self.source.snapshot.path

    def render(self) -> Iterator[bytes]:
        """It stops with `Erased` as soon as the journal is, even with nothing left to read."""
        check_rules_fit(self.format, self.rules)
        module = importlib.import_module(f"{__package__}.{FORMATS[self.format].module}")
        for piece in module.render(self):
            self.source.snapshot.check()
            yield piece

    def turns(self) -> Iterator[Turn]:
        rows = self.counted(self.source.turn_rows(self.selection), self.count_turns())
        return filter(None, map(self.reader.build, rows))

    def summaries(self) -> Iterator[Summary]:
        stored = self.reader.scan(self.selection, newest_first=False)
        return map(self.reader.shown, self.counted(stored, self.count_turns()))

    def count_turns(self) -> int:
        return self.source.count_turns(self.selection)

    def counted(self, items: Iterable[_Item], total: int) -> Iterator[_Item]:
        for done, item in enumerate(items):
            if not done % _PROGRESS_EVERY:
                self.progress(done, total)
            yield item

    def project_name(self) -> str:
        header = self.source.header(self.selection)
        return (self.redactor.header(header) if self.redactor else header).exporter.project_name

    def file_name(self) -> str:
        """The default one, which is safe on Windows."""
        project = re.sub(r"[^\w-]+", "_", self.project_name())[:50].strip("_")
        stamp = time.strftime("%Y%m%d-%H%M%S")
        return f"TryllAgentLog_{project or 'Project'}_{stamp}{FORMATS[self.format].suffix}"


def check_rules_fit(format: str, rules: Path | None) -> None:
    if rules and not FORMATS[format].takes_rules:
        fitting = " or ".join(name for name, each in FORMATS.items() if each.takes_rules)
        raise TryllError(f"{format} has no place for --rules; add --format {fitting}")


def redactor_for(
    settings: Settings, secrets: bool = False, text: bool = False, no_prompts: bool = False
) -> Redactor | None:
    """The settings can ask for more redaction than the caller does, never less."""
    text = text or settings.redact_text
    secrets = secrets or text or settings.redact
    if not (secrets or no_prompts):
        return None
    patterns = settings.redact_patterns
    return Redactor(patterns, all_text=text, secrets=secrets, prompts=not no_prompts)
