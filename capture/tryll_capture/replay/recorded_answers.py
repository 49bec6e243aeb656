"""A model server's recorded answers, and which of them a live request gets."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from tryll_capture.replay.spill import Place, Spill
from tryll_protocol.analysis.characters import name_key
from tryll_protocol.errors import TryllError
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import Dialect, ModelRequest
from tryll_protocol.resending.matching import Matching, Usage, closest
from tryll_protocol.turns.turn import Turn
from tryll_protocol.values import Json

_MAX_TOOL_LOOPS = 1024


class NotRecorded(TryllError):
    """It quotes no conversation."""


class Reply(Struct):
    status: int
    body: Json
    wait_ms: float
    """Before its first word."""
    duration_ms: float


class _Answer(NamedTuple):
    turn: str
    replies: tuple[Place, ...]
    """One for each request of its tool loop."""


class Match(NamedTuple):
    turn: str
    reply: Reply
    is_substitute: bool = False


class RecordedAnswers:
    """Memory holds each player's line and each distinct system prompt."""

    def __init__(self, turns: Iterable[Turn], spill: Spill, matching: Matching) -> None:
        self.turns = 0
        self.models: dict[str, None] = {}
        self._spill, self._matching = spill, matching
        self._usage = Usage[_Answer]()
        self._answers: dict[tuple[str, str], dict[str, list[_Answer]]] = defaultdict(dict)
        """By dialect and character, and then by the player's line."""
        self._characters: dict[str, dict[str, None]] = defaultdict(dict)
        """By system prompt."""
        self._tool_loops: dict[tuple[str, str], _Answer] = {}
        """What is left of each turn whose tool calls the game has yet to answer."""
        for turn in turns:
            self._add(turn)
        if not self.turns:
            raise TryllError(
                "the recording has no whole exchange with a model server; replay Tryll on tcp://"
                " or ws://, and export without --no-prompts or --redact-text"
            )

    def match(self, dialect: Dialect, request: ModelRequest, name: str) -> Match:
        """`name` is the character's, if the game gave it. Raises NotRecorded."""
        if request.results:
            answer = self._tool_loops.pop((name, request.link or request.input), None)
            if answer is None:
                raise NotRecorded("no answer to these tool results is recorded")
            return Match(answer.turn, self._reply(answer, dialect, request, name))
        again = self._matching.loop
        lines = [self._answers.get((dialect.name, who), {}) for who in self._whose(request, name)]
        recorded = [answer for own in lines for answer in own.get(request.input, ())]
        answer = exact = self._usage.next(recorded, again=again)
        if exact is None and self._matching.nearest:
            others = (line for own in lines for line in own.items())
            answer = self._usage.closest(request.input, others, again=again)
        if answer is None:
            further = "further " * bool(recorded)
            cure = "--loop" if recorded or self._matching.nearest else "--match nearest"
            raise NotRecorded(f"no {further}recording of this {dialect.name} line; try {cure}")
        self._usage.use(answer)
        return Match(answer.turn, self._reply(answer, dialect, request, name), exact is None)

    def _whose(self, request: ModelRequest, name: str) -> Iterable[str]:
        """The character of that name, or else those who had the closest system prompt."""
        if any(who == name_key(name) for _, who in self._answers):
            return [name_key(name)]
        if request.system in self._characters:
            return self._characters[request.system]
        prompt = closest(request.system, ((prompt, prompt) for prompt in self._characters))
        return self._characters[prompt or ""]

    def _reply(self, answer: _Answer, dialect: Dialect, request: ModelRequest, name: str) -> Reply:
        reply = self._spill.read(answer.replies[0], Reply)
        if answer.replies[1:]:
            for key in {request.input, request.link, dialect.read_answer(reply.body).link}:
                self._tool_loops[name, key] = _Answer(answer.turn, answer.replies[1:])
            while len(self._tool_loops) > _MAX_TOOL_LOOPS:
                del self._tool_loops[next(iter(self._tool_loops))]
        return reply

    def _add(self, turn: Turn) -> None:
        """A turn that was cut short has no whole answer to give."""
        calls = [(node, node.exchange) for node in turn.nodes if node.exchange]
        if not calls or turn.gaps or turn.status not in ("success", "error"):
            return
        first = calls[0][1]
        dialect = dialect_for(first.path)
        request = (
            dialect.read_request(first.request, first.path) if dialect and first.request else None
        )
        if request is None or any(exchange.response is None for _, exchange in calls):
            return
        replies = []
        for node, exchange in calls:
            wait_ms = min(max((turn.ttft_ms or 0) - node.start_ms, 0), node.duration_ms)
            reply = Reply(
                exchange.status or 200, exchange.response or {}, wait_ms, node.duration_ms
            )
            replies.append(self._spill.add(reply))
        character = name_key(turn.character)
        lines = self._answers[first.dialect, character]
        lines.setdefault(request.input, []).append(_Answer(turn.id, tuple(replies)))
        self._characters[request.system][character] = None
        self.models[str(request.parameters.get("model_name") or turn.model)] = None
        self.turns += 1
