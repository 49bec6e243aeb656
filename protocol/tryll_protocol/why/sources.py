"""Where some words stand in a prompt, and who wrote them there. It needs no server.

A *source* is a part of a prompt that has the words. Its *writer* is the earlier turn or side call
that produced that text. If a model wrote it, the words are looked for in that model's own prompt,
and so on back. Every step goes back in time, so the trail ends. A match proves no cause.

Summaries only say which turns are worth reading. All the text that comes out is from whole turns,
so a `Past` that reads them redacted gives redacted sources.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from msgspec import field
from msgspec.structs import asdict, replace
from rapidfuzz import fuzz

from tryll_protocol.analysis.search import texts_in
from tryll_protocol.analysis.summary import Summary, call_texts
from tryll_protocol.analysis.typography import fold
from tryll_protocol.errors import Refusal
from tryll_protocol.providers.model import NOT_RECORDED
from tryll_protocol.turns.turn import Node, Turn
from tryll_protocol.why.parts import Part, parts_of
from tryll_protocol.why.past import LOOK_BACK, Past, time_of
from tryll_protocol.why.question import Question
from tryll_protocol.why.wording import Wording, sentences

Writer = Literal["game", "player", "model", "tool"]
"""`game`: no recorded turn wrote it, so it is an author's text or older than the recording."""

MAX_SOURCES = 20
"""In the prompt that is asked about."""

_MAX_BRANCHES, _MAX_FURTHER_BACK = 3, 30
"""Sources in one earlier prompt, and in all of them."""
_MAX_READS = 150
"""Whole turns, for one question."""
_MAX_CHECKED = 4
_TURNS_SEARCHED_WHOLE = 40
_ALIKE = 88
_ONLY_WRITERS: dict[str, Writer] = {"assistant": "model", "result": "tool", "player": "model"}
"""Of these kinds of part, in an earlier turn. The line that is answered may be a character's."""
_OWN_WRITERS: dict[str, Writer] = {"player": "player", "result": "tool"}
"""When no earlier turn wrote it."""


class WordSource(Part, frozen=True, kw_only=True):
    seen_in: str
    """The turn whose prompt has it."""
    step: int
    """The index in that turn's `nodes`."""
    depth: int = 0
    """0 in the prompt that is asked about, 1 in the prompt of that source's writer, and so on."""
    match: tuple[int, int] | None = None
    """Of the words themselves, in the message."""
    writer: Writer = "game"
    turn: str | None = None
    """The earlier turn that wrote it."""
    turn_kind: str = ""
    character: str = ""
    written_at: int | None = None
    """Unix milliseconds."""
    tags: dict[str, str] = field(default_factory=dict)
    """Of the turn that wrote it."""
    made_up: bool = False
    """A model wrote it, whose prompt has no such words: it made them up, or reworded others."""


def sources_of(question: Question, past: Past) -> list[WordSource]:
    """Each source in the prompt, followed at once by its own trail, whose `depth` is greater."""
    tracer, turn = _Tracer(past), question.turn
    found = _matches(parts_of(turn, question.node), question.wordings)
    trails = (tracer.trail(turn, question.step, *match) for match in found[:MAX_SOURCES])
    return [source for trail in trails for source in trail]


def trail_of(question: Question, part: Part, past: Past) -> list[WordSource]:
    """Who wrote any part of the prompt, such as a cause that shares no word with the answer."""
    matched = _matches([part], question.wordings)
    wording = matched[0][1] if matched else Wording(part.text)
    return list(_Tracer(past).trail(question.turn, question.step, part, wording))


class _Writing(NamedTuple):
    turn: Turn
    writer: Writer
    step: int | None = None
    """Of the node whose prompt the model had, if that is recorded."""


class _Tracer:
    def __init__(self, past: Past) -> None:
        self._past = past
        self._further_back = 0
        self._followed: set[tuple[str, int]] = set()
        self._read_ids: set[str] = set()

    def trail(
        self, turn: Turn, step: int, part: Part, wording: Wording, depth: int = 0
    ) -> Iterator[WordSource]:
        span = wording.find(part.text)
        match = (part.start + span[0], part.start + span[1]) if span and not part.tool else None
        source = WordSource(**asdict(part), seen_in=turn.id, step=step, depth=depth, match=match)
        writing = self._writing(turn, part, wording)
        if writing is None:
            yield replace(source, writer=_OWN_WRITERS.get(part.kind, "game"))
            return
        author, earlier, is_whole = writing.turn, [], False
        if part.kind == "player":
            source = replace(source, where=f"the line of {author.character}")
        if writing.step is not None:
            node = author.nodes[writing.step]
            earlier = _matches(parts_of(author, node), [wording])
            is_whole = not any(NOT_RECORDED in message.content for message in node.prompt)
        yield replace(
            source,
            writer=writing.writer,
            turn=author.id,
            turn_kind=author.kind,
            character=author.character,
            written_at=author.started_at,
            tags=author.tags,
            made_up=is_whole and not earlier,
        )
        if writing.step is not None and (author.id, writing.step) not in self._followed:
            self._followed.add((author.id, writing.step))
            for older, _ in earlier[:_MAX_BRANCHES]:
                if self._further_back == _MAX_FURTHER_BACK:
                    return
                self._further_back += 1
                yield from self.trail(author, writing.step, older, wording, depth + 1)

    def _writing(self, turn: Turn, part: Part, wording: Wording) -> _Writing | None:
        if part.kind == "tool" or (part.kind == "player" and self._past.is_players(turn)):
            return None
        if part.kind == "result" and any(part.text in text for text in call_texts(turn)):
            return None
        sentence = _sentence_with(part.text, wording)
        candidates = self._candidates(turn, part, sentence, wording)
        # However often a memory was repeated since, the first side call to write it is looked at.
        side_calls = [each for each in candidates[_MAX_CHECKED:] if not each[0].is_dialogue]
        side_calls.sort(key=lambda each: time_of(each[0]))
        for summary, writer in candidates[:_MAX_CHECKED] + side_calls[:1]:
            author = self._read(summary)
            if author and not self._was_there_before(part, turn, author):
                step = _writing_step(author, wording) if writer == "model" else None
                return _Writing(author, writer, step)
        return self._unindexed_writing(turn, part, sentence, wording)

    def _candidates(
        self, turn: Turn, part: Part, sentence: str, wording: Wording
    ) -> list[tuple[Summary, Writer]]:
        """The likeliest writer first.

        History was last said in this conversation. Anything else is a memory, which a side call is
        likelier to have written than a line of dialogue, and whose first writing is wanted.
        """
        mentions = self._past.mentions(wording, turn)
        earlier = (each for each in mentions if time_of(each) < time_of(turn))
        is_history = part.kind not in ("system", "lore")
        ranked = []
        for summary in earlier:
            is_here = is_history and _conversation(summary) == _conversation(turn)
            loosely = is_history or not summary.is_dialogue
            for writer, text in _written_in(summary, self._past.is_players(summary)):
                likeness = _likeness(sentence, text, wording, loosely=loosely)
                if not likeness or _ONLY_WRITERS.get(part.kind, writer) != writer:
                    continue
                is_memory = writer == "model" and not summary.is_dialogue and not is_history
                when = summary.started_at, summary.first_seq
                order = (-when[0], -when[1]) if is_history and writer != "tool" else when
                rank = (not is_here, -likeness, not is_memory, order, writer != "player")
                ranked.append((rank, summary, writer))
        return [each[1:] for each in sorted(ranked, key=lambda each: each[0])]

    def _was_there_before(self, part: Part, turn: Turn, author: Turn) -> bool:
        """A character who quotes her persona has not written it, nor has a summary of her words."""
        if part.kind not in ("system", "lore", "user"):
            return False
        if author.is_dialogue:
            return _holds(author, part)
        own = (
            s
            for s in islice(self._past.before(author), LOOK_BACK)
            if s.is_dialogue and s.character == turn.character
        )
        previous = next(filter(None, map(self._read, islice(own, 1))), None)
        return turn.is_dialogue and previous is not None and _holds(previous, part)

    def _unindexed_writing(
        self, turn: Turn, part: Part, sentence: str, wording: Wording
    ) -> _Writing | None:
        """The index has no fold of Tryll's and no long tool result, so the talk is read back."""
        has_folds = any(node.type == "Summarize" for node in turn.nodes)
        if part.kind != "result" and not has_folds:
            return None
        own = (
            s
            for s in islice(self._past.before(turn), LOOK_BACK)
            if _conversation(s) == _conversation(turn)
        )
        found = None
        for author in filter(None, map(self._read, islice(own, _TURNS_SEARCHED_WHOLE))):
            for step, node in enumerate(author.nodes):
                if node.fold and _likeness(sentence, node.fold.summary, wording, loosely=False):
                    found = _Writing(author, "model", _step_shown_to(author, step))
            if part.kind == "result" and any(part.text in text for text in call_texts(author)):
                return _Writing(author, "tool")
        return found

    def _read(self, summary: Summary) -> Turn | None:
        """None for a turn that has been evicted meanwhile, or once enough have been read."""
        if summary.id not in self._read_ids and len(self._read_ids) >= _MAX_READS:
            return None
        self._read_ids.add(summary.id)
        try:
            return self._past.read(summary.id)
        except Refusal:
            return None


def _matches(parts: list[Part], wordings: list[Wording]) -> list[tuple[Part, Wording]]:
    """Each part that has any of the words. Those that have them in full come first."""
    found = []
    for part in parts:
        wording = next((each for each in wordings if each.find(part.text)), None)
        if wording:
            found.append((part, wording))
    return sorted(found, key=lambda match: not match[1].is_said_in(match[0].text))


def _written_in(summary: Summary, has_player: bool) -> Iterator[tuple[Writer, str]]:
    if has_player and summary.input:
        yield "player", summary.input
    yield "model", summary.answer
    for index, text in enumerate(summary.call_texts or ()):
        writer: Writer = "tool" if index % 2 else "model"  # arguments, and then their result
        yield from ((writer, each) for _, each in texts_in(text))


@lru_cache(maxsize=1024)
def _sentence_with(text: str, wording: Wording) -> str:
    """Folded: the sentences that the words stand in."""
    span = wording.find(text)
    if span is None:
        return ""
    around = [each for each in sentences(text) if each[0] < span[1] and span[0] < each[1]]
    return fold(text[around[0][0] : around[-1][1]])


def _likeness(sentence: str, text: str, wording: Wording, *, loosely: bool) -> int:
    """From 1 to 10 if `sentence` was copied from `text`, perhaps cut or with a label. Else 0.

    Unless `loosely`, a short remark that happens to stand within a long line is no copy.
    """
    theirs = _sentence_with(text, wording)
    if not theirs or (not loosely and 2 * len(theirs) < len(sentence)):
        return 0
    overlap = fuzz.partial_ratio(sentence, theirs)
    return max(round((overlap + fuzz.ratio(sentence, theirs)) / 20), 1) if overlap >= _ALIKE else 0


def _holds(turn: Turn, part: Part) -> bool:
    """Whether the game put that very part in this turn's prompt too."""
    nodes = (node for node in turn.nodes if any(part.text in m.content for m in node.prompt))
    parts = (each for node in nodes for each in parts_of(turn, node))
    return any(each.kind == part.kind and each.text == part.text for each in parts)


def _writing_step(turn: Turn, wording: Wording) -> int | None:
    def wrote(node: Node) -> bool:
        return wording.find(node.text or node.answer) is not None

    prompted = [step for step, node in enumerate(turn.nodes) if node.converses and node.prompt]
    writing = [step for step in prompted if wrote(turn.nodes[step])]
    return next(iter(writing or prompted), None)


def _step_shown_to(turn: Turn, fold_step: int) -> int | None:
    """A fold's own prompt may not be recorded, but the node before it had the same history."""
    return next((s for s in range(fold_step, -1, -1) if turn.nodes[s].prompt), None)


def _conversation(turn: Turn | Summary) -> tuple[str, str]:
    return turn.recording, turn.conversation or turn.agent
