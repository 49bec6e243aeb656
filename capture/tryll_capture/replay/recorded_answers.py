"""A model server's recorded answers, and which of them a live request gets.

A request is given the first of these that has an answer left:

1. For tool results, the next call of the turn that this replay began for that character.
2. A call with the very same prompt.
3. A call of the same character with the same line, where a removed value matches any value.
4. With `--match nearest`, the nearest call of the same character that succeeded.

Calls that fit equally well are given in their recorded order, so a retry follows its failure.
"""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from tryll_capture.replay.recorded_calls import CallSearch, OpenToolLoop, ReplayedCall, RouteCalls
from tryll_capture.replay.spill import Spill
from tryll_protocol.agent_log.model import default_label
from tryll_protocol.analysis.characters import name_key
from tryll_protocol.errors import TryllError
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import ModelAnswer
from tryll_protocol.resending.matching import GivenAnswers, Matching
from tryll_protocol.resending.personas import Persona
from tryll_protocol.resending.question import CallQuestion, recorded_question
from tryll_protocol.resending.serving import RecordedReply, reply_of
from tryll_protocol.turns.turn import Turn

_MAX_TOOL_LOOPS = 1024
_ENDED = ("success", "error", "cancelled")


class NotRecorded(TryllError):
    """It quotes no conversation."""


class MatchedReply(NamedTuple):
    turn: str
    reply: RecordedReply
    is_substitute: bool = False


class RecordedAnswers:
    """Memory holds each distinct message of the recorded prompts. The replies are in the spill."""

    def __init__(self, turns: Iterable[Turn], spill: Spill, matching: Matching) -> None:
        self.turns = 0
        self.models: dict[str, None] = {}
        self._spill, self._matching = spill, matching
        self._given = GivenAnswers[ReplayedCall]()
        self._routes: dict[str, RouteCalls] = {}
        self._tool_loops = deque[OpenToolLoop](maxlen=_MAX_TOOL_LOOPS)
        for turn in turns:
            if not turn.gaps and turn.status in _ENDED:
                self._add(turn)
        if not self.turns:
            raise TryllError(
                "the recording has no whole exchange with a model server; replay Tryll on tcp://"
                " or ws://, and export without --no-prompts or --redact-text"
            )

    def match(self, question: CallQuestion, name: str, *, repeats: bool = False) -> MatchedReply:
        """`name` is the character's, if the game gave it. Raises NotRecorded.

        With `repeats`, a request whose recordings have run out gets the last of them again.
        """
        route = self._routes.get(question.route)
        if route is None:
            raise NotRecorded("no call on this route is recorded")
        may_substitute = self._matching.nearest and not question.tool_round
        search = CallSearch(route, question, name, is_lenient=self._matching.nearest)
        substitutes = search.substitutes() if may_substitute else None
        ages = substitutes.live.asked(question.line, question.context) if substitutes else {}
        call = self._continue_loop(search) or self._next(search.identical())
        if call is None and not (substitutes and substitutes.has_one_line):
            call = self._next(search.same_line)
        if call is None and repeats and search.same_line:
            call = search.same_line[0][-1]
        exact = call
        if call is None and substitutes:
            nearest = ([each] for each in substitutes.ranked(ages))
            call = self._given.first_of(nearest, again=self._matching.loop)
        if call is None:
            raise NotRecorded(self._explain(search))
        self._given.use(call)
        if substitutes:
            substitutes.live.answered(call.said)
        if call.next:
            self._tool_loops.append(OpenToolLoop(name, question, call))
        return MatchedReply(call.turn, self._spill.read(call.reply, RecordedReply), exact is None)

    def _next(self, choices: list[list[ReplayedCall]]) -> ReplayedCall | None:
        """A cancelled call comes last, since this time the game may want the whole answer."""
        ended = ([call for call in calls if call.ending != "cancelled"] for calls in choices)
        again = self._matching.loop
        return self._given.first_of(ended, again=again) or self._given.first_of(
            choices, again=again
        )

    def _continue_loop(self, search: CallSearch) -> ReplayedCall | None:
        question = search.question
        if not question.tool_round:
            return None
        loop = min(
            filter(search.continues, self._tool_loops),
            key=lambda loop: (
                not loop.answered.call_ids & question.call_ids,
                loop.asked.system != question.system,
                loop.asked.distance(question),
            ),
            default=None,
        )
        if loop is None:
            return None
        self._tool_loops.remove(loop)
        return loop.answered.next

    def _explain(self, search: CallSearch) -> str:
        is_used_up = bool(search.identical()[0] or search.same_line)
        if is_used_up:
            return "no further recording of this line; try --loop"
        if search.question.tool_round:
            return "no answer to these tool results is recorded"
        if not search.personas:
            return "no recording of this character; if its prompt has changed, " + (
                "name it with /as/NAME" if self._matching.nearest else "try --match nearest"
            )
        cure = "--loop" if self._matching.nearest else "--match nearest"
        return f"no recording of this line; try {cure}"

    def _add(self, turn: Turn) -> None:
        calls: list[ReplayedCall] = []
        for node in turn.nodes:
            exchange, question, reply = node.exchange, recorded_question(node), reply_of(turn, node)
            if not (exchange and reply and question):
                break
            dialect = dialect_for(exchange.path)
            answer = dialect.read_answer(reply.body or {}) if dialect else ModelAnswer()
            route = self._routes.setdefault(question.route, RouteCalls())
            is_named = turn.label not in ("", default_label(turn.agent_id))
            persona = route.personas.setdefault(
                (name_key(turn.character), turn.kind), Persona(turn.character, is_named=is_named)
            )
            call = ReplayedCall(
                turn=turn.id,
                persona=persona,
                question=question,
                reply=self._spill.add(reply),
                ending=reply.ending,
                said="\n".join(line.text for line in turn.said) if self._matching.nearest else "",
                link=answer.link,
                call_ids=frozenset(made.id for made in answer.calls),
            )
            route.add(call)
            calls.append(call)
            if model := node.parameters.get("requested_model") or node.model or turn.model:
                self.models[str(model)] = None
        for call, following in pairwise(calls):
            call.next = following
        self.turns += bool(calls)
