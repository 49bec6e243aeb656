"""The `tryll.agent_log` document, from a source of any size in the same memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from tryll_capture.export.job import ExportJob
from tryll_capture.export.sorter import in_order
from tryll_protocol.agent_log.coalesce import coalesce
from tryll_protocol.agent_log.document import render_document, render_event
from tryll_protocol.agent_log.model import Event
from tryll_protocol.errors import TryllError
from tryll_protocol.text import plural

_MAX_NAMED_TYPES = 3
_PROGRESS_EVERY = 256


def render(job: ExportJob) -> Iterator[bytes]:
    source, selection, redactor = job.source, job.selection, job.redactor
    with source.snapshot.whole():
        events = _sorted_events(job)
        first = list(islice(events, 1))  # it reads them all, so that a failure comes before output
        header = source.header(selection, coalesced=job.coalesce)
        agents, turns = source.agents(selection), source.turn_rows(selection)
        if redactor:
            header, agents = redactor.header(header), map(redactor.agent, agents)
            turns = map(redactor.turn_row, turns)
        yield from render_document(header, agents, chain(first, events), turns)


def _sorted_events(job: ExportJob) -> Iterator[bytes]:
    try:
        yield from in_order(_rendered_events(job), job.journal)
    except OSError as error:
        job.source.snapshot.check_now()
        raise TryllError(
            f"cannot export: {error.strerror}; it needs room beside the journal or in the cache"
        ) from None


def _rendered_events(job: ExportJob) -> Iterator[tuple[int, bytes]]:
    source, undecoded = job.source, Counter[str]()
    events = _counted(source.events(job.selection, rebase=True, joined=job.coalesce), job)
    if job.coalesce:
        events = coalesce(events, source.merge_rule)
    if job.redactor:
        events = job.redactor.events(events)
    for event in events:
        if event.payload.get("undecoded") is True:
            undecoded[event.type] += 1
        yield event.seq, render_event(event)
    if undecoded and job.journal:
        types = ", ".join(name for name, _ in undecoded.most_common(_MAX_NAMED_TYPES))
        job.warnings.append(
            f"the journal holds more of {plural(undecoded.total(), 'message')} ({types}) than the"
            " schema in use can read; give --project or --schema to export the rest"
        )


def _counted(events: Iterable[Event], job: ExportJob) -> Iterator[Event]:
    """A journal counts every message, of which one event may hold a run."""
    done, total = 0, job.source.count_events(job.selection)
    is_journal = job.journal is not None
    for index, event in enumerate(events):
        if not index % _PROGRESS_EVERY:
            job.progress(min(done, total), total)
        done += event.chunks if is_journal and event.chunks else 1
        yield event
