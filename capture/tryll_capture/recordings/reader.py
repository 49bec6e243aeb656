"""`TurnReader`: the one way to a recording's turns, their findings and their redaction.

Filters judge what was really said. Whatever comes out has been through the redactor, which knows
every secret that the recording names, whichever turns are read.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from heapq import merge
from typing import TypeVar

from msgspec.structs import replace

from tryll_capture.journal.read.gather import RecordReader
from tryll_capture.journal.read.lookup import no_such_turn
from tryll_capture.journal.read.selection import EVERYTHING, Selection
from tryll_capture.journal.read.source import Source
from tryll_capture.journal.read.summaries import Summarizer
from tryll_protocol.agent_log.model import AgentRow, TurnRow, default_label
from tryll_protocol.analysis.characters import Characters, no_such_character
from tryll_protocol.analysis.filters import ALL, FAILED, Filter, Matcher
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.summary import Summary, summary_of
from tryll_protocol.errors import Refusal
from tryll_protocol.interchange.actions import (
    Action,
    ActionExchange,
    exchanges,
    request_action,
    turn_actions,
)
from tryll_protocol.reading.model import DIALOGUE
from tryll_protocol.redaction.policy import MAX_REMEMBERED
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.turns.build import Record, build_turn
from tryll_protocol.turns.price import price_for
from tryll_protocol.turns.turn import Turn, plain_status

_PROGRESS_EVERY = 64

_T = TypeVar("_T")


class TurnReader:
    """Memory holds one turn, and a little for each recent agent. Not for two threads at once."""

    def __init__(self, source: Source, redactor: Redactor | None = None, name: str = "") -> None:
        self.source = source
        self.redactor = redactor
        self.name = name
        """What its turns give as their `recording`."""
        self.id_suffix = ""
        """Makes ids unique among several recordings."""
        self._load()

    def refresh(self) -> None:
        """Move on to the present."""
        self.source.refresh()
        self._load()

    def summaries(
        self, filter: Filter = ALL, *, newest_first: bool = False, beyond: int = 0
    ) -> Iterator[Summary]:
        """From the index, so quick; but with a redactor each turn that passes is read whole."""
        return read_each(self.shown, self.originals(filter, newest_first, beyond))

    def turns(self, filter: Filter = ALL) -> Iterator[Turn]:
        """In the order in which they began."""
        return self._whole(self.selection(filter))

    def turn(self, turn_id: str) -> Turn:
        """Raises Refusal if there is no such turn."""
        return self.turn_of(self.record(turn_id), self.redactor)

    def summary(self, turn_id: str) -> Summary:
        """Raises Refusal if there is no such turn."""
        summary = self.source.summary(self._own(turn_id))
        if summary is None:
            raise no_such_turn(turn_id)
        return self.shown(self.named(summary))

    def build(self, row: TurnRow) -> Turn | None:
        """None for a row that is no conversation."""
        record = self._records.read(row)
        return record and self.turn_of(record, self.redactor)

    def original(self, turn: Turn | Summary) -> Turn:
        """Unredacted, for whatever must judge what was really said."""
        if isinstance(turn, Turn) and not self.redactor:
            return turn
        return self.turn_of(self.record(turn.id), None)

    def findings(self, turn: Turn) -> list[Finding]:
        own_id = self._own(turn.id)
        found = self.source.findings(own_id)
        if found and self.redactor:  # they quote the turn, and may cut a secret in two
            return self._summarizer.findings(replace(turn, id=own_id), self.redactor)
        return found

    def actions(self, selection: Selection = EVERYTHING) -> Iterator[Action]:
        """A turn's actions come where it began, and a request's where it was answered."""

        def of_requests() -> Iterator[tuple[int, list[Action]]]:
            for type, own in exchanges(self.source.events(selection)):
                shown = list(self.redactor.events(own)) if self.redactor else own
                yield own[-1].seq, [request_action(ActionExchange(type, shown))]

        of_turns = ((turn.first_seq, turn_actions(turn)) for turn in self._whole(selection))
        for _, actions in merge(of_turns, of_requests(), key=lambda pair: pair[0]):
            yield from actions

    def selection(self, filter: Filter) -> Selection:
        """The same turns, for whatever reads events."""
        matcher = Matcher(filter)
        stretch = replace(stretch_of(matcher), turn=self._own(filter.turn))
        if not matcher.looks_inside:
            return replace(stretch, last=filter.last)
        chosen = frozenset(summary.first_seq for summary in self.originals(filter))
        return replace(stretch, turns=chosen)

    def character(self, agent: AgentRow) -> str:
        return self._shown_name(self._character(agent))

    # What follows is unredacted, for `Recordings` and others that choose turns themselves.

    def originals(
        self, filter: Filter, newest_first: bool = False, beyond: int = 0
    ) -> Iterator[Summary]:
        matcher = Matcher(filter)
        check_character(filter.character, self.character_names())
        stretch = replace(
            stretch_of(matcher),
            turn=self._own(filter.turn),
            unsuccessful=plain_status(filter.status) not in ("", "success", FAILED),
        )

        def is_wanted(agent: AgentRow) -> bool:
            # Any turn of a model server's agent may have another speaker.
            is_translated = self.source.is_translated(agent.epoch)
            return is_translated or matcher.takes_character(self._character(agent))

        def scan(backwards: bool) -> Iterator[Summary]:
            # The journal passes over most of the turns that would fail, without reading them.
            stored = self.source.summaries(
                stretch,
                newest_first=backwards,
                beyond=beyond,
                agent_test=is_wanted if filter.character else None,
                tags_test=matcher.takes_tags if filter.tag else None,
            )
            return with_progress(map(self.named, stored), [self.source])

        return matcher.choose(scan, unless_evicted(self.original), newest_first)

    def scan(self, stretch: Selection, newest_first: bool, beyond: int = 0) -> Iterator[Summary]:
        """Raises Refusal at once if the agent, turn or epoch is not recorded."""
        stretch = replace(stretch, turn=self._own(stretch.turn))
        stored = self.source.summaries(stretch, newest_first=newest_first, beyond=beyond)
        return map(self.named, stored)

    def named(self, summary: Summary) -> Summary:
        """One of the source's own, with what only a reader knows filled in."""
        summary.id += self.id_suffix
        agent = summary.epoch, summary.agent_id, summary.label
        summary.character = self._name(*agent, summary.definition, summary.speaker, summary.kind)
        summary.recording = self.name
        summary.price = self._price(summary.model)
        return summary

    def shown(self, summary: Summary) -> Summary:
        if not self.redactor:
            return summary
        turn = self.turn(summary.id)
        return summary_of(turn, self.findings(turn))

    def record(self, turn_id: str) -> Record:
        return self._records.find(self._own(turn_id))

    def turn_of(self, record: Record, redactor: Redactor | None) -> Turn:
        agent, reading = record.agent, record.reading
        if reading:
            definition = reading.definition or agent.definition or ""
            character = self._name(
                agent.epoch, agent.agent_id, agent.label, definition, reading.speaker, reading.kind
            )
        else:
            character = self._name(agent.epoch, agent.agent_id, agent.label, agent.definition or "")
        character = self._shown_name(character) if redactor else character
        turn = named_turn(record.redacted(redactor), character, self.name, bool(self.id_suffix))
        turn.price = self._price(turn.model)
        return turn

    def character_names(self) -> Iterator[str]:
        """With repeats. Those that were read from a model server's turns come last."""
        has_model_turns = False
        for agent in self.source.agents():
            is_translated = self.source.is_translated(agent.epoch)
            has_model_turns |= is_translated
            if not is_translated or agent.label != default_label(agent.agent_id):
                yield self._character(agent)
        for turn in self.scan(EVERYTHING, newest_first=True) if has_model_turns else ():
            yield from filter(None, [turn.character, *(line.speaker for line in turn.lines or ())])

    def _load(self) -> None:
        self.characters = Characters(self.source.namings())
        self._records, self._summarizer = RecordReader(self.source), Summarizer(self.source)
        self._price = cache(lambda model: price_for(model, self.source.prices))
        self._reuses_unknown_id = cache(self.source.reuses_unknown_id)
        self._shown_name = cache(self.redactor.label) if self.redactor else str
        if self.redactor:
            self.redactor.remember(self.source.named_secrets(MAX_REMEMBERED))

    def _whole(self, selection: Selection) -> Iterator[Turn]:
        rows = with_progress(self.source.turn_rows(selection), [self.source])
        return filter(None, map(self.build, rows))

    def _character(self, agent: AgentRow) -> str:
        is_labelled = agent.label != default_label(agent.agent_id)
        is_read = self.source.is_translated(agent.epoch) and not is_labelled
        newest = self.source.newest_summary(agent) if is_read else None
        if newest:
            return self.named(newest).character or newest.kind
        return self._name(agent.epoch, agent.agent_id, agent.label, agent.definition or "")

    def _name(
        self,
        epoch: int,
        agent_id: int,
        label: str,
        definition: str,
        speaker: str = "",
        kind: str = DIALOGUE,
    ) -> str:
        """A side call is nobody's, unless the game or the user has named it."""
        if kind != DIALOGUE:
            return (
                self.characters.name(agent_id, label, "")
                if label != default_label(agent_id)
                else ""
            )
        name = self.characters.name(agent_id, label, definition, speaker)
        if name == default_label(agent_id) and self._reuses_unknown_id(epoch, agent_id):
            return f"{name} of epoch {epoch}"
        return name

    def _own(self, turn_id: str) -> str:
        return turn_id.removesuffix(self.id_suffix)


def named_turn(record: Record, character: str, recording: str, among_several: bool) -> Turn:
    """All that it is given must be redacted already, if that is wanted."""
    turn = build_turn(record)
    turn.character, turn.recording = character, recording
    if among_several:
        turn.id += f"@{recording}"
    return turn


def stretch_of(matcher: Matcher) -> Selection:
    """The part of a filter that the journal looks up."""
    filter = matcher.filter
    return Selection(
        agent=filter.agent,
        turn=filter.turn,
        epoch=filter.epoch,
        since_ms=matcher.since_ms,
        until_ms=matcher.until_ms,
    )


def with_progress(turns: Iterable[_T], sources: list[Source]) -> Iterator[_T]:
    total = sum(source.count_turns() for source in sources)
    for done, turn in enumerate(turns):
        if not done % _PROGRESS_EVERY:
            sources[0].progress(done, total)
        yield turn


def unless_evicted(read: Callable[[Summary], _T]) -> Callable[[Summary], _T | None]:
    """A slow caller does not hold up eviction, so a turn may be gone before it is read."""

    def attempt(summary: Summary) -> _T | None:
        try:
            return read(summary)
        except Refusal:
            return None

    return attempt


def read_each(read: Callable[[Summary], _T], summaries: Iterable[Summary]) -> Iterator[_T]:
    return filter(None, map(unless_evicted(read), summaries))


def check_character(wanted: str, names: Iterable[str]) -> None:
    if wanted and (complaint := no_such_character(wanted, names)):
        raise Refusal(complaint)
