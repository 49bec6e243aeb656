"""`--format csv`."""

import sys
from collections.abc import Iterator
from heapq import merge
from operator import attrgetter

from tryll_capture.export.job import ExportJob
from tryll_protocol.interchange.spreadsheet import render_table


def render(*jobs: ExportJob) -> Iterator[bytes]:
    """Several recordings are merged by time. They have the same options."""
    redactor, separator = jobs[0].redactor, jobs[0].separator or _list_separator()
    rows = (row for job in jobs for row in job.source.turn_rows(job.selection))
    keys = {key: "" for row in rows for key in row.tags}
    tags = sorted(redactor.tags(keys) if redactor else keys)
    turns = merge(*(job.summaries() for job in jobs), key=attrgetter("started_at"))
    return render_table(turns, tags, "\t" if separator == "tab" else separator)


def _list_separator() -> str:
    """Excel splits a UTF-8 file at the separator of Windows' regional settings."""
    if sys.platform == "win32":
        import winreg
        from contextlib import suppress

        regional = r"Control Panel\International"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, regional) as key:
            if winreg.QueryValueEx(key, "sList")[0] == ";":
                return ";"
    return ","
