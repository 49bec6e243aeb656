"""All that a rerun will send, worked out before it sends anything."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tryll_capture.journal.read.selection import Selection
from tryll_capture.journal.read.source import Source
from tryll_capture.recordings.several import Recordings, split_id
from tryll_capture.replay.loading import was_text
from tryll_capture.replay.spill import Place, Spill
from tryll_protocol.analysis.characters import name_key
from tryll_protocol.analysis.comparison.pairing import TIE, tie_of
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.providers.again import with_definition
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.redaction.policy import is_redacted
from tryll_protocol.resending import rerun
from tryll_protocol.resending.rerun import Line, SetUp
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.codec import Decoder
from tryll_protocol.tryll.wire.message import Payload
from tryll_protocol.tryll.wire.writer import Encoder
from tryll_protocol.turns.turn import Exchange


class Session(NamedTuple):
    """One connection to Tryll, or one recorded run's requests to a model server."""

    schema: Schema
    as_text: bool
    steps: list[Place]


@dataclass
class Plan:
    spill: Spill
    over_http: bool
    sessions: list[Session] = field(default_factory=list)
    lines: int = 0
    requests: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by turn."""
    warnings: dict[str, None] = field(default_factory=dict)
    """An ordered set."""

    def steps(self, session: Session) -> Iterator[SetUp | Line]:
        for place in session.steps:
            yield self.spill.read(place, tuple[SetUp | Line])[0]


class Definitions:
    """How each character was defined at its last turn in a newer recording."""

    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings
        self._newest = {name_key(turn.character): turn for turn in recordings.summaries(ALL)}

    def creation(self, character: str) -> Payload | None:
        turn = self._newest.get(name_key(character))
        if turn is None:
            return None
        context = _source_of(turn, self._recordings).context(turn.epoch, turn.agent_id)
        return next((e.payload for e in context if e.type == names.CREATE_AGENT_REQUEST), None)

    def exchange(self, character: str) -> Exchange | None:
        turn = self._newest.get(name_key(character))
        return (
            next(iter(rerun.exchanges_of(self._recordings.turn(turn.id))), None) if turn else None
        )


class Planner:
    def __init__(self, plan: Plan, model: str, definitions: Definitions | None) -> None:
        self._plan, self._model, self._definitions = plan, model, definitions

    def add(self, recordings: Recordings, filter: Filter) -> None:
        epochs: dict[tuple[str, int], list[Summary]] = defaultdict(list)
        for summary in recordings.summaries(filter):
            epochs[summary.recording, summary.epoch].append(summary)
        for (_, epoch), summaries in epochs.items():
            source = _source_of(summaries[0], recordings)
            schema, as_text = source.schema(epoch), was_text(source, epoch)
            lines = self._lines(recordings, summaries)
            steps: Iterable[SetUp | Line]
            if self._plan.over_http:
                steps = self._for_http(lines)
            else:
                steps = self._for_tryll(source, epoch, lines)
                self._check_layouts(steps, schema, as_text)
            places = [self._add_step(step) for step in steps]
            if places:
                self._plan.sessions.append(Session(schema, as_text, places))

    def _lines(self, recordings: Recordings, summaries: list[Summary]) -> Iterator[Line]:
        for summary in summaries:
            turn = recordings.turn(summary.id)
            if why := rerun.obstacle(turn, over_http=self._plan.over_http):
                self._plan.skipped[turn.id] = why
            else:
                yield rerun.line_of(turn, summary.tags | {TIE: tie_of(summary)})

    def _add_step(self, step: SetUp | Line) -> Place:
        if isinstance(step, Line):
            self._plan.lines += 1
            self._plan.requests += len(step.exchanges or step.resume_nodes) - bool(step.exchanges)
            self._plan.requests += len(step.while_paused)
        self._plan.requests += 1
        return self._plan.spill.add([step])

    def _for_http(self, lines: Iterator[Line]) -> Iterator[Line]:
        for line in lines:
            newer = self._definitions.exchange(line.character) if self._definitions else None
            for exchange in line.exchanges:
                request, dialect = exchange.request or {}, dialect_for(exchange.path)
                if dialect and newer and newer.request and newer.dialect == exchange.dialect:
                    request = with_definition(dialect, request, newer.request)
                elif self._definitions:
                    self._warn_of_no_definition(line.character)
                exchange.request = request | ({"model": self._model} if self._model else {})
            yield line

    def _for_tryll(self, source: Source, epoch: int, lines: Iterator[Line]) -> list[SetUp | Line]:
        by_turn = {split_id(line.id)[0]: line for line in lines}
        characters = {line.agent_id: line.character for line in by_turn.values()}
        steps: list[SetUp | Line] = []
        created: set[int] = set()
        for step in rerun.steps_of(source.events(Selection(epoch=epoch)), by_turn):
            if isinstance(step, Line) and step.agent_id not in created:
                self._plan.skipped[step.id] = "its agent's creation is redacted or not recorded"
            elif isinstance(step, Line):
                steps.append(step)
            elif rerun.is_creation(step):
                step.payload = self._creation(step.payload, characters[step.agent_id])
                if self._is_whole(step):
                    created.add(step.agent_id)
                    steps.append(step)
            elif step.agent_id in (0, *created) and self._is_wanted(step) and self._is_whole(step):
                steps.append(step)
        if not any(isinstance(step, Line) for step in steps):
            return []
        if any(gap.epoch in (0, epoch) for gap in source.gaps()):
            self._warn("the recording has a gap, and any set-up that fell in it is not sent")
        if isinstance(steps[0], Line) or steps[0].type != names.CREATE_SESSION_REQUEST:
            steps.insert(0, SetUp(names.CREATE_SESSION_REQUEST, {}, 0))
        return steps

    def _creation(self, recorded: Payload, character: str) -> Payload:
        newer = self._definitions.creation(character) if self._definitions else None
        if self._definitions and newer is None:
            self._warn_of_no_definition(character)
        creation = rerun.redefined(recorded, newer) if newer else recorded
        return rerun.with_model(creation, self._model) if self._model else creation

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
        return not (self._model and step.type == names.LOAD_MODEL_REQUEST)

    def _is_whole(self, step: SetUp) -> bool:
        if rerun.lacks_data(step.payload) or is_redacted(step.payload):
            self._warn(f"a {step.type} is not sent, since the recording lacks its contents")
            return False
        return True

    def _warn_of_no_definition(self, character: str) -> None:
        self._warn(f"--definitions-from has no definition of {character}, so the old one is used")

    def _warn(self, warning: str) -> None:
        self._plan.warnings[warning] = None


def _source_of(turn: Summary, recordings: Recordings) -> Source:
    return next(reader.source for reader in recordings.readers if reader.name == turn.recording)
