"""One export: a source, a selection of it, and the format to render that in."""

import importlib
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tryll_capture.export.request import AGENT_LOG, FORMATS, ExportRequest
from tryll_capture.journal.selection import EVERYTHING, Selection
from tryll_capture.journal.source import Source
from tryll_capture.reading.turns import read_ahead
from tryll_capture.settings import Settings
from tryll_protocol.redaction.redactor import Redactor

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much, in any unit."""


@dataclass
class ExportJob:
    source: Source
    selection: Selection = EVERYTHING
    format: str = AGENT_LOG
    coalesce: bool = True
    redactor: Redactor | None = None
    rules: Path | None = None
    progress: Progress = lambda done, total: None

    def __post_init__(self) -> None:
        if self.redactor:
            read_ahead(self.source, self.selection, self.redactor)

    @classmethod
    def of(cls, source: Source, request: ExportRequest, settings: Settings) -> Self:
        redactor = redactor_for(settings, request.redact, request.redact_text)
        return cls(source, request.selection, request.format, request.coalesce, redactor)

    def render(self) -> Iterator[bytes]:
        """It stops with `Erased` as soon as the journal is, even with nothing left to read."""
        for piece in importlib.import_module(FORMATS[self.format].module).render(self):
            self.source.snapshot.check()
            yield piece

    def file_name(self) -> str:
        """The default one, which is safe on Windows."""
        header = self.source.header(self.selection)
        header = self.redactor.header(header) if self.redactor else header
        project = re.sub(r"[^\w-]+", "_", header.exporter.project_name)[:50].strip("_")
        stamp = time.strftime("%Y%m%d-%H%M%S")
        return f"TryllAgentLog_{project or 'Project'}_{stamp}{FORMATS[self.format].suffix}"


def redactor_for(settings: Settings, secrets: bool = False, text: bool = False) -> Redactor | None:
    """The settings can ask for more redaction than the caller does, never less."""
    text = text or settings.redact_text
    if secrets or text or settings.redact:
        return Redactor(settings.redact_patterns, all_text=text)
    return None
