"""`--format screenplay`."""

from collections.abc import Iterator

from tryll_capture.export.job import ExportJob
from tryll_protocol.interchange.screenplay import render_screenplay


def render(job: ExportJob) -> Iterator[bytes]:
    gaps = job.source.gaps()
    return map(str.encode, render_screenplay(job.project_name(), job.summaries(), gaps))
