"""The recorded calls to a model server, indexed, and those of them that fit a live request."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from tryll_capture.replay.spill import SpillPlace
from tryll_protocol.analysis.characters import name_key
from tryll_protocol.resending.nearest import Ageing, Ages, NearestIndex
from tryll_protocol.resending.personas import Persona, by_template, whose
from tryll_protocol.resending.question import CallQuestion
from tryll_protocol.resending.removed import has_removed, kept_length, matches
from tryll_protocol.resending.serving import CallEnding


@dataclass(eq=False, kw_only=True)
class ReplayedCall:
    turn: str
    persona: Persona
    question: CallQuestion
    reply: SpillPlace
    ending: CallEnding
    said: str
    link: str
    """What a request that follows its answer gives as its own link."""
    call_ids: frozenset[str]
    """Those of the tool calls in its answer."""
    next: "ReplayedCall | None" = None
    """The call that brought their results."""


class OpenToolLoop(NamedTuple):
    """A turn whose tool calls the live game has yet to answer."""

    name: str
    asked: CallQuestion
    answered: ReplayedCall


class Substitutes:
    """The calls that may stand in for one character's unrecorded lines."""

    def __init__(self, calls: list[ReplayedCall]) -> None:
        self.live = Ageing()
        self._calls = calls
        self._index = NearestIndex(self._recorded_ages())
        self.has_one_line = len(calls) > 1 and len({call.question.line for call in calls}) == 1
        """Its last user message is a fixed cue, so what it is asked stands elsewhere."""

    def ranked(self, ages: Ages) -> Iterator[ReplayedCall]:
        return (self._calls[number] for number in self._index.ranked(ages))

    def _recorded_ages(self) -> Iterator[Ages]:
        recorded = Ageing()
        for call in self._calls:
            yield recorded.asked(call.question.line, call.question.context)
            recorded.answered(call.said)


class RouteCalls:
    """The recorded calls of one dialect, or of one path that no dialect reads."""

    def __init__(self) -> None:
        self.personas: dict[tuple[str, str], Persona] = {}
        """By character and kind of call."""
        self.by_question: dict[CallQuestion, list[ReplayedCall]] = defaultdict(list)
        self._calls: list[ReplayedCall] = []
        self._by_line: dict[str, list[ReplayedCall]] = defaultdict(list)
        self._redacted_lines: set[str] = set()
        self._substitutes: dict[tuple[Persona, ...], Substitutes] = {}

    def add(self, call: ReplayedCall) -> None:
        call.persona.add(call.question, call.link)
        self._calls.append(call)
        self.by_question[call.question].append(call)
        self._by_line[call.question.line].append(call)
        if has_removed(call.question.line):
            self._redacted_lines.add(call.question.line)

    def same_line(self, question: CallQuestion, characters: set[str]) -> list[list[ReplayedCall]]:
        """The characters' calls with this line, in groups that fit equally well, the best first."""
        lines = {line for line in self._redacted_lines if matches(line, question.line)}
        calls = [
            call
            for line in lines | {question.line}
            for call in self._by_line.get(line, ())
            if call.persona.character in characters and _is_same_step(call.question, question)
        ]
        misfits = {
            call: (
                call.question.link != question.link,
                -kept_length(call.question.line) if lines else 0,
                call.question.distance(question),
            )
            for call in calls
        }
        calls.sort(key=lambda call: (misfits[call], call.reply.offset))
        return [list(group) for _, group in groupby(calls, misfits.get)]

    def substitutes(self, personas: tuple[Persona, ...]) -> Substitutes:
        if personas not in self._substitutes:
            own = set(personas)
            calls = [call for call in self._calls if call.persona in own and _can_stand_in(call)]
            self._substitutes[personas] = Substitutes(calls)
        return self._substitutes[personas]


class CallSearch:
    """What a route has for one live request. Each part is worked out when it is first needed."""

    def __init__(
        self, route: RouteCalls, question: CallQuestion, name: str, *, is_lenient: bool
    ) -> None:
        self.question = question
        self._route, self._name, self._is_lenient = route, name, is_lenient

    @cached_property
    def personas(self) -> list[Persona]:
        recorded = list(self._route.personas.values())
        return whose(self.question, self._name, recorded, is_edit_allowed=self._is_lenient)

    @cached_property
    def same_line(self) -> list[list[ReplayedCall]]:
        return self._route.same_line(self.question, self._characters)

    def identical(self) -> list[list[ReplayedCall]]:
        calls = self._route.by_question.get(self.question, [])
        name = name_key(self._name)
        if name and any(persona.character == name for persona in self._route.personas.values()):
            return [[c for c in calls if c.persona.character == name or not c.persona.is_named]]
        return [[call for call in calls if call.persona.answers_to(self._name)]]

    def substitutes(self) -> Substitutes:
        return self._route.substitutes(tuple(by_template(self.question, self.personas)))

    def continues(self, loop: OpenToolLoop) -> bool:
        """Whether the request brings the results that `loop` waits for."""
        question, asked = self.question, loop.asked
        if loop.name != self._name or asked.route != question.route:
            return False
        if question.link and not question.line:
            return question.link in (loop.answered.link, asked.link)
        if asked.line != question.line or asked.tool_round + 1 != question.tool_round:
            return False
        return (
            asked.system == question.system or loop.answered.persona.character in self._characters
        )

    @cached_property
    def _characters(self) -> set[str]:
        return {persona.character for persona in self.personas}


def _is_same_step(recorded: CallQuestion, live: CallQuestion) -> bool:
    return (recorded.tool_round, recorded.is_warm_up) == (live.tool_round, live.is_warm_up)


def _can_stand_in(call: ReplayedCall) -> bool:
    question = call.question
    return call.ending == "whole" and not (question.tool_round or question.is_warm_up)
