"""Which conversation a request belongs to, in protocols that have no id for one.

A request resends its history, so it continues the conversation in which we saw that history's
last question and answer. The rest of the prompt only settles doubts, since lore changes and old
lines slide out. Two invariants keep characters apart:

- A request with no history of ours begins a new conversation, unless the game names it.
- A conversation answers one request at a time. A second one at once gets another agent.
"""

import re
from collections import deque
from typing import NamedTuple

from tryll_protocol.calls.agent import Agent
from tryll_protocol.calls.output import Output
from tryll_protocol.providers.model import FunctionCall, ModelAnswer, ModelRequest

MAX_CONVERSATIONS = 256
"""Past this one is forgotten: the oldest that had a single turn and no name, or else the oldest."""

_REMEMBERED = 4
"""A game that takes an answer back goes on from an earlier one."""
_SYSTEM_WORDS = 256
_TAIL = 200
_ALIKE = 0.5
_PERSONA = re.compile(r"\b(?:[Yy]ou are|[Yy]ou're|[Yy]our name is) ((?:[A-Z][\w'-]* ?){1,3})")

_Score = tuple[float, ...]


class _Said(NamedTuple):
    """One question and its answer, as hashes. An answer with no words and no calls is 0."""

    question: int
    answer: int
    link: str = ""
    tail: str = ""
    """How the text ends, for a dialogue that is resent as one string."""
    is_finished: bool = True


class _Clues:
    """What a request says of its past."""

    def __init__(self, request: ModelRequest) -> None:
        dialogue, system = request.dialogue, request.system
        self.request = request
        self.system = hash(system)
        self.words = frozenset(map(hash, system.split(maxsplit=_SYSTEM_WORDS)[:_SYSTEM_WORDS]))
        persona = _PERSONA.search(system)
        self.persona = persona[1].strip() if persona else ""
        hashes = [_hash(line.content, line.tool_calls) for line in dialogue]
        self.lines = set(hashes)
        self.whole = hash((self.system, *hashes))
        self.call_ids = {result.call_id for result in request.results}
        roles = [line.role for line in dialogue]
        answered = _last(roles, "assistant")
        asked = _last(roles[: max(answered, 0)], "user")
        self.answer = hashes[answered] if answered >= 0 else None
        self.question = hashes[asked] if asked >= 0 else None
        self.unanswered = set(hashes[answered + 1 : -1])
        self.raw = dialogue[-1].content if request.is_raw and dialogue else ""
        given = {self.answer, self.question, self.whole, request.link}
        self.keys = {*given, *self.unanswered, *self.call_ids} - {None, ""}
        """Unless it is raw, it continues only a conversation that has one of these."""


class Conversation:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.turns = 0
        self.is_continued = False
        """Its latest request gives the results that its waiting turn asked for."""
        self.keys: set[object] = set()
        self._said: deque[_Said] = deque(maxlen=_REMEMBERED)
        self._system = self._whole = self._question = 0
        self._words: frozenset[int] = frozenset()
        self._persona = self._link = self._tail = ""

    def new_input(self, request: ModelRequest) -> str:
        """The player's lines, without those that an earlier turn has had."""
        inputs = request.inputs
        last = self._said[-1] if self._said else _Said(0, 0)
        if request.is_raw and last.tail and last.tail in inputs[-1].content:
            return inputs[-1].content.rpartition(last.tail)[2].strip()
        earlier = [_hash(line.content) for line in inputs[:-1]]
        if last.question in earlier:
            inputs = inputs[earlier.index(last.question) + 1 :]
        return "\n".join(line.content for line in inputs)

    def asked(self, clues: _Clues) -> None:
        inputs = clues.request.inputs
        self.turns += 1
        self._system, self._words, self._persona = clues.system, clues.words, clues.persona
        self._whole, self._link, self._tail = clues.whole, clues.request.link, clues.raw[-_TAIL:]
        self._question = _hash(inputs[-1].content) if inputs else self._question

    def answered(self, answer: ModelAnswer, *, is_finished: bool) -> None:
        tail = (self._tail + answer.text).rstrip()[-_TAIL:] if self._tail and answer.text else ""
        said = _hash(answer.text, answer.calls)
        self._said.append(_Said(self._question, said, answer.link, tail, is_finished))
        self.keys = {key for one in self._said for key in (one.question, one.answer, one.link)}
        self.keys |= {self._link, *(call.id for call in answer.calls)}
        if not is_finished:
            self.keys.add(self._whole)

    def score(self, clues: _Clues) -> _Score:
        """Empty if the request does not continue this conversation. More is surer."""
        if not self._said:
            return ()
        if self._persona and clues.persona and self._persona != clues.persona:
            return ()
        evidence = [self._evidence(said, clues) for said in reversed(self._said)]
        answers_a_call = any(call.id in clues.call_ids for call in self.agent.awaited)
        strength = max(evidence)
        # Ids repeat on some servers, so one counts alone only when no call is resent with it.
        if not (strength or (answers_a_call and clues.answer is None)):
            return ()
        shared = sum((s.question in clues.lines) + (s.answer in clues.lines) for s in self._said)
        recency = -evidence.index(strength)
        return strength, answers_a_call, self._likeness(clues), recency, shared

    def _evidence(self, said: _Said, clues: _Clues) -> int:
        link = clues.request.link
        if link:
            # A Responses `conversation` is the same in each request.
            return 3 if link in (said.link, self._link) else 0
        if said.tail and said.tail in clues.raw:
            return 3
        same_question, same_answer = said.question == clues.question, said.answer == clues.answer
        is_latest = said is self._said[-1]
        if is_latest and same_answer and (same_question or clues.question is None):
            return 2
        is_retry = not said.is_finished and self._whole == clues.whole
        is_left_unanswered = said.question in clues.unanswered
        # Games take answers back, and edit what they keep: lore off a question, tags off an answer.
        if same_question or same_answer or is_retry or is_left_unanswered:
            return 1 if self._likeness(clues) >= _ALIKE else 0
        return 0

    def _likeness(self, clues: _Clues) -> float:
        """Of the system prompts. Only the very same one has more than 1."""
        if self._system == clues.system:
            return 2
        shared = len(self._words & clues.words) / max(len(self._words | clues.words), 1)
        return max(shared, _ALIKE) if self._persona and self._persona == clues.persona else shared


class Conversations:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._known: dict[int, Conversation] = {}
        """By agent, the one that has been quiet the longest first."""

    def find(self, request: ModelRequest, name: str) -> tuple[Conversation, str]:
        """The request's conversation, which may be new, and the player's input."""
        clues = _Clues(request)
        free = [
            known
            for known in self._known.values()
            if known.agent.name == name and known.agent.state != "answering"
        ]
        likely = [known for known in free if clues.raw or not known.keys.isdisjoint(clues.keys)]
        scores = [known.score(clues) for known in likely]
        best = max(scores, default=())
        if best:
            found = likely[scores.index(best)]
        elif name and free:
            # One that waits for a tool's result should be left to get it.
            found = min(free, key=lambda known: (known.agent.state != "idle", known.agent.id))
        else:
            found = Conversation(Agent(self._output, name))
            self._make_room()
        self._known.pop(found.agent.id, None)
        self._known[found.agent.id] = found
        input = found.new_input(request)
        found.agent.expire()
        found.is_continued = bool(best and request.results and found.agent.awaited)
        found.asked(clues)
        return found, input

    def expire(self) -> None:
        for known in self._known.values():
            known.agent.expire()

    def forget(self) -> None:
        """All that are not in the middle of an answer."""
        for known in list(self._known.values()):
            if known.agent.state != "answering":
                self._known.pop(known.agent.id).agent.settle()

    def _make_room(self) -> None:
        if len(self._known) < MAX_CONVERSATIONS:
            return
        free = [known for known in self._known.values() if known.agent.state != "answering"]
        # The newest half are spared, or a full table would forget each newcomer in turn.
        older = free[: len(free) // 2 + 1]
        brief = (known for known in older if known.turns == 1 and not known.agent.name)
        if older:
            self._known.pop(next(brief, older[0]).agent.id).agent.destroy()


def _hash(content: str, calls: list[FunctionCall] | None = None) -> int:
    """A game may resend a call with its id and arguments spelled differently."""
    words = content.strip()
    return hash((words, *(call.name for call in calls or ()))) if words or calls else 0


def _last(roles: list[str], role: str) -> int:
    return next((index for index in reversed(range(len(roles))) if roles[index] == role), -1)
