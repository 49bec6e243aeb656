"""The viewer as one read-only page with the selection inside it, written a turn at a time."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from tryll_capture.export.job import ExportJob
from tryll_capture.journal.read.outline import Outline
from tryll_capture.viewer.page import overview, present, why
from tryll_capture.viewer.page.assets import standalone_page
from tryll_capture.viewer.page.shapes import (
    SPAN,
    EmbeddedItem,
    FeedEntry,
    Overview,
    PreparedWhy,
    Raw,
    Searchable,
    Why,
)
from tryll_capture.viewer.page.turns import Presenter
from tryll_protocol.agent_log.coalesce import coalesce
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis import where
from tryll_protocol.analysis.filters import ALL, ANY, FAILED, SIDE, Matcher
from tryll_protocol.analysis.findings import TITLES, Finding
from tryll_protocol.analysis.search import texts_in, turn_texts
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.analysis.typography import fold
from tryll_protocol.reading.model import KINDS
from tryll_protocol.turns.turn import STATUSES, Turn
from tryll_protocol.why.past import Past

MAX_EXPLAINED = 1000
"""Each source takes a pass over these turns, which are held in memory."""
_NEWEST = f"this page's newest {MAX_EXPLAINED:,} turns"

_CHOICES = {
    f"{name}:{choice}": Matcher(replace(ALL, **{name: choice}))
    for name, choices in {
        "status": (*STATUSES, FAILED),
        "finding": (*TITLES, ANY),
        "kind": (*KINDS, SIDE),
    }.items()
    for choice in choices
}


def render(*jobs: ExportJob) -> Iterator[bytes]:
    before, after = standalone_page()
    yield before.encode()
    overviews, explainer = {}, _Explainer(jobs)
    for number, job in enumerate(jobs):
        part = _RecordingItems(job, number * SPAN, explainer)
        yield from map(_embedded, part.items())
        overviews[job.reader.name] = part.overview()
    found = overview.joint_overview(overviews) if len(jobs) > 1 else overviews.popitem()[1]
    if jobs[0].redactor and not jobs[0].redactor.keeps_prompts:
        found.warnings.append("prompts, lore and variables were left out of this export")
    yield _embedded(EmbeddedItem(overview=found))
    yield after.encode()


def _embedded(item: EmbeddedItem) -> bytes:
    """With no `<` in it, nothing that the game said can end the element."""
    data = msgspec.json.encode(item).replace(b"<", b"\\u003c")
    return b'<script type="application/json">%b</script>\n' % data


class _Explainer:
    """Sources for the newest turns. They lead through the page's own, and quote no other."""

    def __init__(self, jobs: Sequence[ExportJob]) -> None:
        rows = ((job, row) for job in jobs for row in job.source.turn_rows(job.selection))
        newest = deque(rows, maxlen=MAX_EXPLAINED)
        built = filter(None, (job.reader.build(row) for job, row in newest))
        self._turns = {turn.id: replace(turn, diagnostics=None) for turn in built}
        self._past = Past.of(list(self._turns.values()))
        self._held = "turn in this page" if len(newest) < MAX_EXPLAINED else f"one of {_NEWEST}"

    def whys(self, turn: Turn) -> list[PreparedWhy]:
        if turn.id not in self._turns:
            refusal = f"there are sources only for {_NEWEST}; run `tryll-capture why`"
            return [PreparedWhy([], Why(phrase="", refusal=refusal))]
        return why.prepared(turn, self._past, unwritten=f"No {self._held} wrote it.")


class _RecordingItems:
    def __init__(self, job: ExportJob, base: int, explainer: _Explainer) -> None:
        """`base` is where the recording's positions begin."""
        self._job = job
        self._base = base
        self._explainer = explainer
        self._source = job.source
        self._presenter = Presenter(job.reader)
        self._turns: Counter[str] = Counter()
        self._prompted: dict[str, str] = {}

    def items(self) -> Iterator[EmbeddedItem]:
        job, source = self._job, self._source
        for row in job.counted(source.turn_rows(job.selection), job.count_turns()):
            turn = job.reader.build(row)
            if turn:
                yield self._turn(turn, row.turn)
            else:  # a plugin gives turns to mere requests too
                yield from self._events(source.turn_events(row.turn))
        yield from self._events(event for event in source.events(job.selection) if not event.turn)

    def _turn(self, turn: Turn, own_id: str) -> EmbeddedItem:
        selection, entry = self._job.selection, self._placed(self._presenter.entry(turn))
        is_whole = not (selection.agent or selection.epoch or selection.turn or selection.turns)
        head = Outline(self._source).head(own_id)
        entry.evicted_before = head.evicted_before if head and is_whole else 0
        chunks = self._list_events(entry, list(self._redacted(self._source.turn_events(own_id))))
        detail = self._presenter.detail(turn, entry, self._prompted.get(turn.agent, ""))
        self._turns[turn.agent] += 1
        if any(node.prompt for node in turn.nodes):
            self._prompted[turn.agent] = turn.id
        found = self._job.reader.findings(turn)
        whys = self._explainer.whys(turn)
        return EmbeddedItem(
            turn=detail, searchable=searchable(turn, found), whys=whys, chunks=chunks
        )

    def _events(self, events: Iterable[Event]) -> Iterator[EmbeddedItem]:
        if self._job.coalesce:
            events = coalesce(events, self._source.merge_rule)
        for event in self._redacted(events):
            entry = self._placed(self._presenter.event_entry(event))
            texts = Searchable(list(texts_in(event.payload, event.type)))
            yield EmbeddedItem(
                event=entry, searchable=texts, chunks=self._list_events(entry, [event])
            )

    def _placed(self, entry: FeedEntry) -> FeedEntry:
        return replace(entry, seq=self._base + entry.seq, recording=self._job.reader.name)

    def overview(self) -> Overview:
        source, job, redactor = self._source, self._job, self._job.redactor
        header = source.header(job.selection, coalesced=job.coalesce)
        found = overview.empty_overview(redactor.header(header) if redactor else header)
        epochs = {epoch.epoch for epoch in header.capture.epochs or ()}
        for row in source.agents(job.selection):
            turns = self._turns[f"{row.epoch}:{row.agent_id}"]
            found.agents.append(overview.agent(job.reader, row, turns))
            epochs.add(row.epoch)
        for epoch in sorted(epochs, reverse=True):
            context, ended = self._redacted(source.context(epoch)), not source.is_connected(epoch)
            found.connections.append(present.connection(epoch, list(context), ended=ended))
        found.turns, found.events = self._turns.total(), source.count_events(job.selection)
        found.redacted = bool(redactor and redactor.removes_secrets)
        return found

    def _list_events(self, entry: FeedEntry, events: list[Event]) -> list[Raw]:
        """Gives those that were merged, if the export is to have them too."""
        events = sorted(events, key=lambda event: event.seq)
        merged = self._presenter.merged(events)
        entry.events = [present.raw(event) for event in merged]
        whole = {event.seq for event in merged if not event.chunks}
        return [] if self._job.coalesce else [present.raw(e) for e in events if e.seq not in whole]

    def _redacted(self, events: Iterable[Event]) -> Iterable[Event]:
        return self._job.redactor.events(events) if self._job.redactor else events


def searchable(turn: Turn, found: list[Finding]) -> Searchable:
    """Each text once, under the first place where it stands."""
    places: dict[str, str] = {}
    for place, text in turn_texts(turn):
        places.setdefault(text, place)
    spoken = len(places)
    for place, text in turn_texts(turn, prompts=True):
        places.setdefault(text, place)
    texts = [(place, text) for text, place in places.items()]

    summary = replace(summary_of(turn, found), variables=turn.variables)
    names = [*where.NUMBERS, *where.TEXTS]
    names += (fold(f"var.{name}") for name in turn.variables)
    names += (fold(f"tag.{name}") for name in turn.tags)
    fields = {name: list(map(_plain, where.values_of(summary, name))) for name in names}
    passes = [name for name, each in _CHOICES.items() if each.matches(summary, lambda _: turn)]
    known = {name: values for name, values in fields.items() if values}
    return Searchable(texts[:spoken], texts[spoken:], known, passes)


def _plain(value: object) -> str | float:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else str(value)
