"""Which conversation a call belongs to, in protocols that have no id for one.

A request resends its history, so it follows the call whose answer it resends: as the assistant's
last message, or as a line of a talk inside its prompt. The rest of the prompt only settles doubts,
since lore changes and old lines slide out.

Invariants:
- A request that resends nothing of ours begins a conversation.
- Calls that the game or their prompts name differently are linked only by a shared transcript.
- Only hashes, ids and characters' names are held, of the last `HORIZON` turns.
- A call that cannot be read is linked to nothing, and raises nothing.
- The same calls in the same order get the same links, in any process.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache

from tryll_protocol.reading.clues import Clues, answer_key
from tryll_protocol.reading.definition import definition_of_request
from tryll_protocol.reading.lines import likeness
from tryll_protocol.reading.model import CallText, Link
from tryll_protocol.reading.speech import answer_keys

HORIZON = 2048

_PER_KEY = 8
"""Many characters may say "Hello." Only the latest of them are asked."""
_TEMPLATES = 32
_LINES_ASKED = 8
_ALIKE = 0.5
_CONTAINED = 0.6


class _Known:
    """What is remembered of one turn."""

    def __init__(self, id: str, link: Link, clues: Clues, order: int) -> None:
        self.id = id
        self.link = link
        self.order = order
        self.character = clues.call.character
        self.persona = clues.persona
        self.speaker = ""
        self.words = tuple(clues.words)
        self.instructions, self.opening = clues.instructions, clues.opening
        self.timeless, self.whole, self.question = clues.timeless, clues.whole, clues.question
        self.request_link = clues.call.request.link
        self.question_key = clues.question_key
        self.answer = self.exact_answer = 0
        self.answer_link = ""
        self.is_answered = self.is_followed = False
        self.keys: set[Hashable] = set()


class LinkMatch(NamedTuple):
    """Where a call belongs, before it has an id."""

    clues: Clues
    parent: _Known | None = None
    quotes: str = ""

    @property
    def parent_id(self) -> str:
        return self.parent.id if self.parent else ""

    @property
    def speaker(self) -> str:
        """As far as the request says. One that names nobody goes on with the same speaker."""
        return self.clues.speaker or (self.parent.speaker if self.parent else "")

    @property
    def conversation(self) -> str:
        """Empty if it begins one."""
        return self.parent.link.conversation if self.parent else ""


class Linker:
    def __init__(self) -> None:
        self._known: OrderedDict[str, _Known] = OrderedDict()
        self._by_key: dict[Hashable, deque[_Known]] = {}
        self._templates: LRUCache[int, deque[_Known]] = LRUCache(_TEMPLATES)
        """The latest turns of each, by its first sentence."""
        self._count = 0

    def match(self, call: CallText) -> LinkMatch:
        try:
            return self._match(Clues(call))
        except Exception:
            return LinkMatch(Clues.none(call))

    def _match(self, clues: Clues) -> LinkMatch:
        if not clues.call.has_dialect:
            return LinkMatch(clues)
        scores = {known: _score(known, clues) for known in self._candidates(clues)}
        best = max(scores, key=scores.__getitem__, default=None)
        if best and scores[best]:
            is_about_it = clues.is_summary and clues.timeless != best.timeless
            return LinkMatch(clues, quotes=best.id) if is_about_it else LinkMatch(clues, best)
        return self._match_transcript(clues)

    def add(self, id: str, match: LinkMatch) -> dict[str, Link]:
        """Gives the new turn's link, and those of earlier turns that it changes."""
        clues, parent = match.clues, match.parent
        link = Link(match.conversation or id, "", match.parent_id)
        link.quotes = match.quotes
        self._count += 1
        known = _Known(id, link, clues, self._count)
        known.speaker, changed = match.speaker, {id: link}
        if not clues.call.has_dialect:
            return changed
        if parent:
            parent.is_followed = True
            if not (parent.link.parent or parent.link.child):
                parent.link.child, changed[parent.id] = id, parent.link
        twin = self._place_among_templates(known, clues, changed)
        heir = parent if parent and parent.persona == known.persona else twin
        link.definition = (
            heir.link.definition if heir else definition_of_request(clues.call.request)
        )
        self._known[id] = known
        if len(self._known) > HORIZON:
            self._forget(self._known.popitem(last=False)[1])
        return changed

    def answered(self, id: str, clues: Clues, call: CallText) -> None:
        """Due when each call of a turn ends, however it does. `clues` are that call's own."""
        known = self._known.get(id)
        if known and not call.not_dialogue:
            with suppress(Exception):
                self._learn_answer(known, clues, call)

    def _learn_answer(self, known: _Known, clues: Clues, call: CallText) -> None:
        spoken = answer_keys(call)
        known.answer, known.exact_answer = (
            answer_key(spoken, call.tool_calls),
            hash(call.answer.strip()),
        )
        known.is_answered, known.answer_link, known.whole = (
            call.is_answered,
            call.answer_link,
            clues.whole,
        )
        keys: set[Hashable] = {known.answer, known.question, known.answer_link, known.request_link}
        keys |= {(known.question, known.answer), (known.instructions, known.answer)}
        keys |= {each.id for each in call.tool_calls}
        if not call.is_answered:
            keys.add(known.whole)
        # An answer that was in its own prompt, such as a copied example, shows nothing later on.
        old = set() if call.history else set(clues.line_keys)
        keys |= {("line", key) for key in spoken if key not in old}
        for key in keys - known.keys - {0, ""}:
            self._by_key.setdefault(key, deque(maxlen=_PER_KEY)).append(known)
        known.keys |= keys

    def replay(self, id: str, calls: list[CallText], link: Link | None = None) -> dict[str, Link]:
        """`add` for a recorded turn, with its answers. `link` is the one that it already has."""
        match = self.match(calls[0])
        changed = self.add(id, match)
        if link and id in self._known:
            self._known[id].link = link
        self.answered(id, match.clues, calls[0])
        for call in calls[1:]:
            self.answered(id, self.match(call).clues, call)
        return changed

    def _candidates(self, clues: Clues) -> set[_Known]:
        question, answer = clues.resent_question, clues.resent_answer
        keys: list[Hashable] = [answer, question, clues.whole, clues.call.request.link]
        keys += [*clues.unanswered[-_LINES_ASKED:], *clues.result_ids]
        if clues.last_answer:
            keys += [(question, answer), (clues.instructions, answer)]
        return {known for key in keys for known in self._by_key.get(key, ())}

    def _match_transcript(self, clues: Clues) -> LinkMatch:
        resent = list(self._resent(clues))
        continued = [pair for pair in resent if _is_continued(pair[1], clues)]
        if continued and not clues.is_summary:

            def rank(pair: tuple[int, _Known]) -> tuple[float, ...]:
                place, known = pair
                return place, not known.is_followed, _likeness(known, clues), known.order

            return LinkMatch(clues, max(continued, key=rank)[1])
        answers = Counter(known.link.conversation for _, known in resent)
        for _, known in resent:
            if answers[known.link.conversation] > 1 or known.question_key in clues.line_keys:
                return LinkMatch(clues, quotes=known.id)
        return LinkMatch(clues)

    def _resent(self, clues: Clues) -> Iterator[tuple[int, _Known]]:
        """The turns whose answers are lines of the prompt, with their places, the last first."""
        lines = reversed(list(enumerate(clues.line_keys)))
        places = [(place, key) for place, key in lines if ("line", key) in self._by_key]
        for place, key in places[:_LINES_ASKED]:
            yield from ((place, known) for known in reversed(self._by_key["line", key]))

    def _place_among_templates(
        self, known: _Known, clues: Clues, changed: dict[str, Link]
    ) -> _Known | None:
        """Finds a sibling and a contrast. Gives a turn whose prompt differs only in its numbers."""
        link = known.link
        same = self._templates.get(known.opening, deque(maxlen=HORIZON // _TEMPLATES))
        link.contrast = same[-1].link.contrast if same else ""
        others = (turns for turns in self._templates.values() if turns is not same)
        alike = [] if same else [t for t in others if likeness(clues.words, t[-1].words) >= _ALIKE]
        if alike and not (known.persona or link.parent):
            link.contrast = alike[-1][-1].id
            for other in (turn for turns in alike for turn in turns if not turn.link.contrast):
                other.link.contrast, changed[other.id] = known.id, other.link
        kin = reversed(same or (alike[-1] if alike else ()))
        sibling = next((turn for turn in kin if turn.question != known.question), None)
        if sibling and not link.parent:
            link.sibling = sibling.id
            if not (sibling.link.parent or sibling.link.sibling):
                sibling.link.sibling, changed[sibling.id] = known.id, sibling.link
        twins = (turn for turn in reversed(same) if turn.timeless == known.timeless)
        twin = next((turn for turn in twins if turn.instructions != known.instructions), None)
        same.append(known)
        self._templates[known.opening] = same
        return twin

    def _forget(self, known: _Known) -> None:
        for key in known.keys & self._by_key.keys():
            turns = self._by_key[key]
            if known in turns:
                turns.remove(known)
            if not turns:
                del self._by_key[key]


def _score(known: _Known, clues: Clues) -> tuple[float, ...]:
    """Empty if the request does not follow this turn. More is surer."""
    is_other_persona = known.persona and clues.persona and known.persona != clues.persona
    if known.character != clues.call.character or (is_other_persona and not known.character):
        return ()
    strength = _evidence(known, clues)
    answers_a_call = not known.keys.isdisjoint(clues.result_ids)
    # Ids repeat on some servers, so one counts alone only when no call is resent with it.
    if not (strength or (answers_a_call and clues.last_answer is None)):
        return ()
    resent = clues.last_answer.content.strip() if clues.last_answer else None
    is_exact = hash(resent) == known.exact_answer
    return (
        strength,
        answers_a_call,
        _likeness(known, clues),
        not known.is_followed,
        is_exact,
        known.order,
    )


def _evidence(known: _Known, clues: Clues) -> int:
    link = clues.call.request.link
    if link:  # a Responses `conversation` is the same in each request
        return 3 if link in (known.answer_link, known.request_link) else 0
    same_question = bool(known.question) and known.question == clues.resent_question
    same_answer = bool(known.answer) and known.answer == clues.resent_answer
    if same_answer and not known.is_followed and (same_question or not clues.resent_question):
        return 2
    is_retry = not known.is_answered and known.whole == clues.whole
    is_left_unanswered = known.question in clues.unanswered and not clues.has_cue
    # Games take answers back, and edit what they keep: lore off a question, tags off an answer.
    if same_question or same_answer or is_retry or is_left_unanswered:
        return 1 if _likeness(known, clues) >= _ALIKE else 0
    return 0


def _is_continued(known: _Known, clues: Clues) -> bool:
    """Whether a prompt that has this turn's answer in it goes on with the talk."""
    shared = len(clues.words.intersection(known.words))
    is_same_template = shared >= _CONTAINED * len(known.words) > 0
    return clues.has_cue or is_same_template


def _likeness(known: _Known, clues: Clues) -> float:
    """Of the instructions. Only the very same ones have more than 1."""
    if known.instructions == clues.instructions:
        return 2
    shared = likeness(clues.words, known.words)
    return max(shared, _ALIKE) if known.persona and known.persona == clues.persona else shared
