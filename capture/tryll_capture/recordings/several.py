"""Several recordings read as one: merged by time, each turn once, characters known across all."""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from heapq import merge
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tryll_capture.journal.read.lookup import no_such_turn
from tryll_capture.journal.read.selection import EVERYTHING, Selection
from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.journal.read.summaries import Progress
from tryll_capture.recordings.opening import no_progress, open_source
from tryll_capture.recordings.paths import recording_files
from tryll_capture.recordings.reader import (
    TurnReader,
    check_character,
    read_each,
    stretch_of,
    unless_evicted,
    with_progress,
)
from tryll_capture.settings import Settings
from tryll_protocol.analysis.characters import Characters
from tryll_protocol.analysis.filters import ALL, Filter, Matcher
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.errors import Refusal, TryllError
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.turns.turn import Turn

_COPY_WINDOW = 500
"""Copies of a turn are neighbours in time, unless a clock was set back. So many are compared."""
_REDACTED = re.compile(r"<redacted>|<text \d+>")

_T = TypeVar("_T")


class Recordings:
    """With more than one, a turn's id ends in `@` and its recording's name."""

    def __init__(self, readers: list[TurnReader], unreadable: Iterable[str] = ()) -> None:
        self.readers = readers
        self.sources = [reader.source for reader in readers]
        self.unreadable = list(unreadable)
        """Why each file that is left out was. It grows if one turns out to be damaged."""
        self._by_name = {reader.name: reader for reader in readers}
        if len(readers) > 1:
            share_characters(readers)
            for reader in readers:
                reader.id_suffix = f"@{reader.name}"

    def summaries(self, filter: Filter = ALL, *, newest_first: bool = False) -> Iterator[Summary]:
        return self.read_each(self.shown, self.originals(filter, newest_first))

    def turns(self, filter: Filter = ALL) -> Iterator[Turn]:
        if len(self.readers) == 1 and not filter.turn:  # with no index, this reads half as much
            return self.readers[0].turns(filter)
        return self.read_each(lambda summary: self.turn(summary.id), self.originals(filter))

    def turn(self, turn_id: str) -> Turn:
        reader, own_id = self.locate(turn_id)
        return reader.turn(own_id)

    def original(self, turn: Turn | Summary) -> Turn:
        return self._of(turn).original(turn)

    def findings(self, turn: Turn) -> list[Finding]:
        return self._of(turn).findings(turn)

    def originals(self, filter: Filter = ALL, newest_first: bool = False) -> Iterator[Summary]:
        """Unredacted, and so always quick. Pass any that is to be printed through `shown`."""
        if len(self.readers) == 1 or split_id(filter.turn)[1]:
            reader, own_id = self.locate(filter.turn)
            return reader.originals(replace(filter, turn=own_id), newest_first)
        matcher = Matcher(filter)
        check_character(filter.character, self.character_names())
        stretch = stretch_of(matcher)

        def scan(backwards: bool) -> Iterator[Summary]:
            return with_progress(self._scan(stretch, backwards), self.sources)

        return matcher.choose(scan, unless_evicted(self.original), newest_first)

    def shown(self, summary: Summary) -> Summary:
        return self._of(summary).shown(summary)

    def read_each(
        self, read: Callable[[Summary], _T], summaries: Iterable[Summary]
    ) -> Iterator[_T]:
        """Without those that have been evicted meanwhile, or are damaged."""
        for summary in summaries:
            with self._noting_damage():
                yield from read_each(read, [summary])

    def locate(self, turn_id: str) -> tuple[TurnReader, str]:
        """The reader that has it, and its id there. The `@` part is needed only if several do."""
        own_id, name = split_id(turn_id)
        if name:
            return self._named(name), own_id
        if len(self.readers) == 1:
            return self.readers[0], own_id
        found = list(self.originals(Filter(turn=own_id)))
        if not found:
            raise no_such_turn(turn_id)
        if len(found) > 1:
            ids = " or ".join(summary.id for summary in found[:3])
            raise Refusal(f"{len(found)} recordings have a turn {own_id}; give one, such as {ids}")
        return self._of(found[0]), own_id

    def parts(self, filter: Filter) -> list[tuple[TurnReader, Selection]]:
        """The chosen turns of each recording that has any, oldest first, for reading events.

        With no filter, a recording that shares no turn with another is taken whole.
        """
        if len(self.readers) == 1:
            reader, own_id = self.locate(filter.turn)
            return [(reader, reader.selection(replace(filter, turn=own_id)))]
        seqs: dict[str, set[int]] = {}
        for summary in self.originals(filter):
            seqs.setdefault(summary.recording, set()).add(summary.first_seq)
        parts = {name: Selection(turns=frozenset(chosen)) for name, chosen in seqs.items()}
        for reader in self.readers if filter == ALL else ():
            with self._noting_damage():
                if len(seqs.get(reader.name, ())) == sum(1 for _ in reader.source.summaries()):
                    parts[reader.name] = EVERYTHING
        return [(self._by_name[name], selection) for name, selection in parts.items()]

    def character_names(self) -> Iterator[str]:
        """Unredacted, and one for each agent."""
        for reader in self.readers:
            with self._noting_damage():
                yield from reader.character_names()

    def _of(self, turn: Turn | Summary) -> TurnReader:
        return self._by_name[turn.recording]

    def _named(self, name: str) -> TurnReader:
        if name in self._by_name:
            return self._by_name[name]
        for reader in self.readers:
            if Path(reader.name).resolve() == Path(name).resolve():
                return reader
        raise Refusal(f"{name} is not among the recordings that were opened")

    def _scan(self, stretch: Selection, newest_first: bool) -> Iterator[Summary]:
        """A copy that fails the filter is read too, since it may displace one that passes."""
        scans, refusals = [], []
        for reader in self.readers:
            try:
                scans.append(self._until_damage(reader.scan(stretch, newest_first)))
            except Refusal as refusal:  # this one lacks the agent, turn or epoch
                refusals.append(refusal)
        if not scans:
            raise refusals[0]
        return _each_once(merge(*scans, key=attrgetter("started_at"), reverse=newest_first))

    def _until_damage(self, items: Iterator[_T]) -> Iterator[_T]:
        with self._noting_damage():
            yield from items

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        """One damaged recording among several does not keep the others from being read."""
        try:
            yield
        except TryllError as error:
            if len(self.readers) == 1 or isinstance(error, Erased | Refusal):
                raise
            cause = f"some turns, because {error}"
            if cause not in self.unreadable:
                self.unreadable.append(cause)


@contextmanager
def open_recordings(
    paths: Sequence[Path],
    settings: Settings,
    redactor: Redactor | None = None,
    *,
    progress: Progress = no_progress,
    ignored: Iterable[Path] = (),
) -> Iterator[Recordings]:
    """Journals, exported logs, folders and patterns; or with no `paths`, the settings' journal.

    Raises TryllError if none can be read. `ignored` are the caller's own files, such as its rules.
    """
    skipped = {path.resolve() for path in ignored}
    files = [file for file in recording_files(paths) if file.resolve() not in skipped]
    readers: list[TurnReader] = []
    failures: list[TryllError] = []
    with ExitStack() as stack:

        def by_file(done: int, total: int) -> None:
            progress(len(readers) + len(failures), len(files))

        for file in files if paths else [None]:
            name = _name(file or settings.journal_path, redactor, readers)
            try:
                source = stack.enter_context(
                    open_source(file, settings, progress=by_file if len(files) > 1 else progress)
                )
                readers.append(TurnReader(source, redactor, name))
            except TryllError as error:
                failures.append(error)
        if not readers:
            raise failures[0] if len(failures) == 1 else _none_readable(paths, failures)
        for reader in readers:
            reader.source.progress = progress
        yield Recordings(readers, map(str, failures))


@contextmanager
def open_served(paths: list[str], settings: Settings) -> Iterator[Recordings]:
    """For a server's child, which never waits for the daemon. A missing journal reads as empty."""
    if paths:
        with open_recordings(list(map(Path, paths)), settings) as recordings:
            yield recordings
    else:
        with open_source(None, settings, barrier=False, missing_ok=True) as source:
            yield Recordings([TurnReader(source)])


def share_characters(readers: list[TurnReader]) -> None:
    """A name that was given in any of their recordings is then known in all."""
    characters = Characters(each for reader in readers for each in reader.source.namings())
    for reader in readers:
        reader.characters = characters


def split_id(turn_id: str) -> tuple[str, str]:
    """The id within its recording, and the recording's name if it has one."""
    own_id, _, name = turn_id.partition("@")
    return own_id, name


def _name(file: Path, redactor: Redactor | None, readers: list[TurnReader]) -> str:
    # Forward slashes can be pasted into any shell, and a name that is not Unicode cannot be JSON.
    name = file.as_posix().encode(errors="replace").decode()
    name = redactor.text(name) if redactor else name
    is_taken = any(reader.name == name for reader in readers)
    return f"{name} ({len(readers) + 1})" if is_taken else name


def _none_readable(paths: Sequence[Path], failures: list[TryllError]) -> TryllError:
    causes = "".join(f"; {failure}" for failure in failures[:3])
    return TryllError(f"no recording can be read in {', '.join(map(str, paths))}{causes}")


def _each_once(summaries: Iterable[Summary]) -> Iterator[Summary]:
    """Of a turn's copies, the one that was exported with the most of it."""
    waiting: OrderedDict[tuple[object, ...], Summary] = OrderedDict()
    for summary in summaries:
        key: tuple[object, ...] = (summary.started_at, split_id(summary.id)[0])
        while key in waiting and not _are_copies(waiting[key], summary):
            key += ("another",)
        if key not in waiting or _fullness(summary) > _fullness(waiting[key]):
            waiting[key] = summary
        if len(waiting) > _COPY_WINDOW:
            yield waiting.popitem(last=False)[1]
    yield from waiting.values()


def _are_copies(one: Summary, other: Summary) -> bool:
    """For two with the same id and time. One may have been redacted, or exported in mid-answer."""
    if _is_redacted(one) or _is_redacted(other):
        return True
    shorter, longer = sorted((one.answer, other.answer), key=len)
    return one.input == other.input and longer.startswith(shorter)


def _fullness(summary: Summary) -> tuple[bool, ...]:
    is_scored = summary.score is not None
    return summary.complete, not _is_redacted(summary), summary.has_diagnostics, is_scored


def _is_redacted(summary: Summary) -> bool:
    return bool(_REDACTED.search(f"{summary.input} {summary.answer}"))
