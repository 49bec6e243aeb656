"""JUnit XML, the form in which CI systems show test results."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from xml.sax.saxutils import escape, quoteattr

from tryll_capture.system.scratch import drafting, temporary
from tryll_protocol.errors import TryllError
from tryll_protocol.text import one_line

_NOT_XML = {0xFFFE: "\ufffd", 0xFFFF: "\ufffd"}


class JUnit:
    """The totals come first in the file, so the cases wait in `spool`. With none, it drops them."""

    def __init__(self, spool: IO[bytes] | None = None) -> None:
        self._spool = spool
        self._counts: Counter[str] = Counter()
        self._seconds = 0.0

    def add(
        self, group: str, name: str, faults: list[str], ms: float = 0, kind: str = "failure"
    ) -> None:
        """`kind` is `failure`, `error` or `skipped`, and matters if there are faults."""
        if self._spool is None:
            return
        self._counts["tests"] += 1
        self._seconds += ms / 1000
        case = f"<testcase classname={quoteattr(_plain(group))} name={quoteattr(_plain(name))}"
        case += f' time="{ms / 1000:.3f}"'
        if faults:
            self._counts[kind] += 1
            message, body = quoteattr(_plain(faults[0])), escape("\n".join(map(_plain, faults)))
            case += f"><{kind} message={message}>{body}</{kind}></testcase>"
        else:
            case += "/>"
        self._spool.write(f"    {case}\n".encode())

    def write(self, file: IO[bytes]) -> None:
        assert self._spool
        counts = self._counts
        totals = (
            f'tests="{counts["tests"]}" failures="{counts["failure"]}" errors="{counts["error"]}"'
            f' skipped="{counts["skipped"]}" time="{self._seconds:.3f}"'
        )
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(f'<testsuites {totals}>\n  <testsuite name="tryll-capture" {totals}>\n'.encode())
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)
        file.write(b"  </testsuite>\n</testsuites>\n")


@contextmanager
def reporting(path: Path | None, journal: Path | None, job: str) -> Iterator[JUnit]:
    """Writes `path` after the block. A broken run is written too, or CI would show the last one."""
    if path is None:
        yield JUnit()
        return
    with temporary(journal) as spool_path, spool_path.open("a+b", buffering=0) as spool:
        report = JUnit(spool)
        try:
            yield report
        except TryllError as error:
            report.add("tryll-capture", job, [str(error)], kind="error")
            _save(report, path, journal)
            raise
        _save(report, path, journal)


def _save(report: JUnit, path: Path, journal: Path | None) -> None:
    with suppress(OSError):  # `drafting` then says what is wrong
        path.parent.mkdir(parents=True, exist_ok=True)
    with drafting(path, journal) as file:
        report.write(file)


def _plain(text: str) -> str:
    return one_line(text).translate(_NOT_XML)
