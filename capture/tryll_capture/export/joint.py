"""One export of any number of recordings. They follow one another, oldest first, each turn once."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from tryll_capture.export.job import ExportJob, Progress, redactor_for
from tryll_capture.export.request import AGENT_LOG, ExportRequest
from tryll_capture.journal.read.selection import Selection
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.recordings.several import Recordings
from tryll_capture.settings import Settings


class JointExport:
    """A job for each recording that has chosen turns, and always at least one."""

    def __init__(self, recordings: Recordings, request: ExportRequest, settings: Settings) -> None:
        """`recordings` have no redactor, since filters judge what was really said."""
        redactor = redactor_for(settings, request.redact, request.redact_text, request.no_prompts)
        parts = [
            (reader, selection)
            for reader, selection in recordings.parts(request.filter)
            if request.recording in ("", reader.name)
        ] or [(recordings.readers[0], Selection(turns=frozenset()))]
        self.redactor = redactor
        self.jobs: list[ExportJob] = []
        names = _short_names([reader for reader, _ in parts])
        for (reader, selection), name in zip(parts, names, strict=True):
            job = ExportJob(reader.source, selection, request.format, request.coalesce, redactor)
            job.separator, job.reader.characters = request.separator, reader.characters
            if len(parts) > 1:
                job.reader.name = redactor.text(name) if redactor else name
                job.reader.id_suffix = f"@{job.reader.name}"
            self.jobs.append(job)

    @property
    def journal(self) -> Path | None:
        """As for a job. With None, erasing any journal reaches the temporary files."""
        return self.jobs[0].journal if len(self.jobs) == 1 else None

    def count_turns(self) -> int:
        return sum(job.count_turns() for job in self.jobs)

    def file_name(self) -> str:
        return self.jobs[-1].file_name()

    def render(self, progress: Progress = lambda done, total: None) -> Iterator[bytes]:
        """It stops with `Erased` as soon as any of its journals is."""
        jobs = self.jobs

        def report(earlier: int, done: int, total: int) -> None:
            progress(earlier * total + done, len(jobs) * total)

        for number, job in enumerate(jobs):
            job.progress = partial(report, number)
        if len(jobs) == 1:
            yield from jobs[0].render()
            return
        journals = [job.source.snapshot for job in jobs if job.journal]
        for piece in _JOINED.get(jobs[0].format, _one_after_another)(jobs):
            for snapshot in journals:
                snapshot.check()
            yield piece


def _short_names(readers: list[TurnReader]) -> list[str]:
    """Without the folders that they share, which may name the user."""
    paths = [reader.name.split("/") for reader in readers]
    while all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


def _one_after_another(jobs: list[ExportJob]) -> Iterator[bytes]:
    for job in jobs:
        yield from job.render()


def _script(jobs: list[ExportJob]) -> Iterator[bytes]:
    """Only the first keeps its title page."""
    for job in jobs:
        yield from islice(job.render(), 0 if job is jobs[0] else 1, None)


def _table(jobs: list[ExportJob]) -> Iterator[bytes]:
    from tryll_capture.export.spreadsheet import render

    return render(*jobs)


def _page(jobs: list[ExportJob]) -> Iterator[bytes]:
    from tryll_capture.export.html import render

    return render(*jobs)


def _log(jobs: list[ExportJob]) -> Iterator[bytes]:
    from tryll_capture.export.joint_log import render

    return render(jobs)


_JOINED: dict[str, Callable[[list[ExportJob]], Iterator[bytes]]] = {
    AGENT_LOG: _log,
    "csv": _table,
    "html": _page,
    "screenplay": _script,
}
"""The formats that are more than a list of lines."""
