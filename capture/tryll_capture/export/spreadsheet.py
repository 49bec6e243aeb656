"""`--format csv`."""

import sys
from collections.abc import Iterator

from tryll_capture.export.job import ExportJob
from tryll_protocol.interchange.spreadsheet import render_table


def render(job: ExportJob) -> Iterator[bytes]:
    keys = {key: "" for row in job.source.turn_rows(job.selection) for key in row.tags}
    shown = job.redactor.tags(keys) if job.redactor else keys
    separator = "\t" if job.separator == "tab" else job.separator or _list_separator()
    return render_table(job.summaries(), sorted(shown), separator)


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
