"""All that a rerun will send, worked out before it sends anything."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from tryll_capture.journal.read.selection import Selection
from tryll_capture.journal.read.source import Source
from tryll_capture.recordings.several import Recordings, split_id
from tryll_capture.replay.loading import was_text
from tryll_capture.replay.spill import Spill, SpillPlace
from tryll_capture.rerun.changes import Changes, source_of
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.comparison.pairing import TIE, Promptings, gather, tie_of
from tryll_protocol.comparison.samples import AGAIN, Sampler
from tryll_protocol.providers.common import without
from tryll_protocol.resending import rerun
from tryll_protocol.resending.removed import has_loss, with_stand_ins
from tryll_protocol.resending.rerun import Line, SetUp
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.writer import Encoder


class PlannedStep(NamedTuple):
    """A step, whose contents wait in the spill."""

    place: SpillPlace
    agent_id: int
    tie: str
    """Empty for set-up."""
    requests: int


class PlannedSession(NamedTuple):
    """One connection to Tryll, or all the requests to a model server."""

    entries: list[PlannedStep]
    schema: Schema | None = None
    """Tryll's."""
    as_text: bool = False

    def leading_to(self, ties: Collection[str]) -> "PlannedSession":
        """Only these lines; but a Tryll agent must hear all that it heard before them too."""
        if self.schema is None:
            return self._replace(entries=[entry for entry in self.entries if entry.tie in ties])
        ends = {entry.agent_id: at for at, entry in enumerate(self.entries) if entry.tie in ties}
        ends[0] = max(ends.values(), default=-1)
        needed = [each for at, each in enumerate(self.entries) if at <= ends.get(each.agent_id, -1)]
        return self._replace(entries=needed)


@dataclass
class Plan:
    spill: Spill
    over_http: bool
    sampler: Sampler
    sessions: list[PlannedSession] = field(default_factory=list)
    originals: Promptings = field(default_factory=dict)
    """The recorded answers, by which the new ones are judged."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by turn."""
    warnings: dict[str, None] = field(default_factory=dict)
    """An ordered set."""

    @property
    def lines(self) -> int:
        return sum(bool(entry.tie) for session in self.sessions for entry in session.entries)

    @property
    def requests(self) -> int:
        return sum(entry.requests for session in self.sessions for entry in session.entries)

    def steps(self, session: PlannedSession) -> Iterator[SetUp | Line]:
        """The steps, with a stand-in for each secret that the recording lacks."""
        for entry in session.entries:
            written = self.spill.read(entry.place, list[Any])[0]
            yield msgspec.convert([with_stand_ins(written)], tuple[SetUp | Line])[0]


class Planner:
    def __init__(self, plan: Plan, recordings: Recordings, changes: Changes) -> None:
        self._plan, self._recordings, self._changes = plan, recordings, changes

    def add(self, filter: Filter) -> None:
        summaries = self._recordings.summaries(filter.of_dialogue())
        if self._plan.over_http:
            self._plan.sessions.append(PlannedSession(self._for_http(summaries)))
            return
        epochs: dict[tuple[str, int], list[Summary]] = defaultdict(list)
        for summary in summaries:
            epochs[summary.recording, summary.epoch].append(summary)
        for (_, epoch), own in epochs.items():
            source = source_of(own[0], self._recordings)
            steps = self._for_tryll(source, epoch, [line for line in map(self._line, own) if line])
            if steps:
                schema, as_text = source.schema(epoch), was_text(source, epoch)
                self._check_layouts(steps, schema, as_text)
                self._plan.sessions.append(
                    PlannedSession(list(map(self._entry, steps)), schema, as_text)
                )

    def _line(self, summary: Summary) -> Line | None:
        turn, plan = self._recordings.turn(summary.id), self._plan
        if why := rerun.obstacle(turn, over_http=plan.over_http):
            plan.skipped[turn.id] = why
            return None
        if turn.has_withheld_words:
            self._warn(f"{turn.id} is not whole: its agent will not have heard the withheld words")
        gather(plan.originals, [summary], plan.sampler, lambda _: turn)
        return rerun.line_of(turn, without(summary.tags, AGAIN) | {TIE: tie_of(summary)})

    def _entry(self, step: SetUp | Line) -> PlannedStep:
        place = self._plan.spill.add([step])
        if isinstance(step, SetUp):
            return PlannedStep(place, step.agent_id, "", 1)
        requests = len(step.exchanges) or 1 + len(step.resume_nodes) + len(step.while_paused)
        return PlannedStep(place, step.agent_id, step.tags[TIE], requests)

    def _for_http(self, summaries: Iterator[Summary]) -> list[PlannedStep]:
        """A turn may name an earlier answer in place of its history. The two then go together."""
        entries: list[PlannedStep] = []
        parents: list[int | None] = []
        wanted: set[int] = set()
        givers: dict[str, int] = {}
        upstreams: set[str] = set()
        sends_all = bool(self._changes.model) or not self._changes.edits_anything
        for summary in summaries:
            line = self._line(summary)
            if line is None:
                continue
            link = rerun.link_of(line.exchanges[0])
            if link and link not in givers:
                self._plan.skipped[line.id] = rerun.UNLINKED
                continue
            is_changed = self._changes.edit_line(line, summary.kind)
            if is_changed is None:
                self._plan.skipped[line.id] = "its prompt lacks a text that the definition changes"
                continue
            parents.append(givers.get(link))
            if sends_all or is_changed or parents[-1] in wanted:
                wanted.add(len(entries))
            if own_link := rerun.recorded_answer(line.exchanges[-1]).link:
                givers[own_link] = len(entries)
            entries.append(self._entry(line))
            upstreams.add(summary.upstream)
        for index, parent in reversed(list(enumerate(parents))):
            if index in wanted and parent is not None:
                wanted.add(parent)
        if len(upstreams) > 1:
            self._warn("these turns went to several servers; choose with --where upstream=URL")
        return [entries[index] for index in sorted(wanted)]

    def _for_tryll(self, source: Source, epoch: int, lines: list[Line]) -> list[SetUp | Line]:
        by_turn = {split_id(line.id)[0]: line for line in lines}
        characters = {line.agent_id: line.character for line in lines}
        steps: list[SetUp | Line] = []
        created: set[int] = set()
        for step in rerun.steps_of(source.events(Selection(epoch=epoch)), by_turn):
            character = characters.get(step.agent_id, "")
            if isinstance(step, Line) and step.agent_id not in created:
                self._plan.skipped[step.id] = "its agent's creation is not recorded in full"
            elif isinstance(step, Line):
                for meanwhile in step.while_paused:
                    self._changes.edit_set_up(meanwhile, character)
                steps.append(step)
            elif rerun.is_creation(step) or step.agent_id in (0, *created):
                self._changes.edit_set_up(step, character)
                if self._is_wanted(step) and self._is_whole(step):
                    created.add(step.agent_id)
                    steps.append(step)
        if not any(isinstance(step, Line) for step in steps):
            return []
        if any(gap.epoch in (0, epoch) for gap in source.gaps()):
            self._warn("the recording has a gap, and any set-up that fell in it is not sent")
        if isinstance(steps[0], Line) or steps[0].type != names.CREATE_SESSION_REQUEST:
            steps.insert(0, SetUp(names.CREATE_SESSION_REQUEST, {}, 0))
        return steps

    def _check_layouts(self, steps: list[SetUp | Line], schema: Schema, as_text: bool) -> None:
        """The binary form drops what the schema lacks, on the way in and on the way out."""
        encoder, decoder = Encoder(schema), Decoder(schema)
        for step in (step for step in steps if isinstance(step, SetUp)):
            sent = step.payload
            if not as_text:
                sent = decoder.decode(encoder.encode(step.type, step.payload)).payload
            if rerun.lacks_layout([step.payload, sent]):
                self._warn(
                    f"a {step.type} is sent without the parts that the schema lacks, such as a"
                    " node's prompt; record and rerun with --project"
                )

    def _is_wanted(self, step: SetUp) -> bool:
        """The recorded model need not take up memory beside the one that replaces it."""
        return not (self._changes.model and step.type == names.LOAD_MODEL_REQUEST)

    def _is_whole(self, step: SetUp) -> bool:
        if rerun.lacks_data(step.payload) or has_loss(step.payload):
            self._warn(f"a {step.type} is not sent, since the recording lacks its contents")
            return False
        return True

    def _warn(self, warning: str) -> None:
        self._plan.warnings[warning] = None
