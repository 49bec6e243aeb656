"""The sources of some words of an answer, in the shapes that the page draws."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from tryll_capture.viewer.page.shapes import Clue, PreparedWhy, Why
from tryll_protocol.errors import Refusal
from tryll_protocol.turns.turn import Turn
from tryll_protocol.why.explanation import origin
from tryll_protocol.why.parts import parts_of
from tryll_protocol.why.past import Past
from tryll_protocol.why.question import Question, about_anything, about_words
from tryll_protocol.why.sources import WordSource, sources_of, trail_of
from tryll_protocol.why.wording import Word, Wording, key_words, words_in

_MAX_PREPARED = 6
"""For one turn."""
_MAX_WORDS = 200


def question_of(turn: Turn, phrase: str, past: Past) -> Question:
    """Raises Refusal."""
    if phrase.strip():
        return about_words(turn, phrase)
    return about_anything(turn, past.other_answers(turn))


def why(turn: Turn, phrase: str, past: Past) -> Why:
    try:
        question = question_of(turn, phrase, past)
    except Refusal as refusal:
        return Why(phrase=phrase, refusal=str(refusal))
    clues = list(map(clue, sources_of(question, past)))
    return Why(phrase=question.phrase, step=question.step, clues=clues)


def prepared(turn: Turn, past: Past, unwritten: str) -> list[PreparedWhy]:
    """The lines of the prompt that share the longest runs of key words with the answer."""
    said = "\n".join(line.text for line in turn.said)
    if not (turn.is_dialogue and said.strip()):
        return []
    try:
        question = about_words(turn, turn.said[-1].text)
    except Refusal as refusal:
        return [PreparedWhy([], Why(phrase="", refusal=str(refusal)))]
    keys = key_words(words_in(said))[:_MAX_WORDS]
    pairs = {pair: Wording(said[pair[0].start : pair[1].end]) for pair in pairwise(keys)}
    parts = parts_of(turn, question.node)
    runs = [(run, part) for part in parts for run in _shared_runs(part.text, pairs)]
    found = []
    for run, part in sorted(runs, key=lambda each: -len(each[0]))[:_MAX_PREPARED]:
        phrase = said[run[0].start : run[-1].end]
        trail = trail_of(question._replace(wordings=[Wording(phrase)]), part, past)
        clues = [clue(source, unwritten) for source in trail]
        answer = Why(phrase=phrase, step=question.step, clues=clues)
        found.append(PreparedWhy([word.folded for word in run], answer))
    return found


def clue(source: WordSource, unwritten: str = "") -> Clue:
    """`unwritten` is said of a line that no turn wrote, where not all turns were looked at."""
    return Clue(
        text=source.text,
        where=source.where,
        origin=unwritten if unwritten and source.writer == "game" else origin(source),
        writer=source.turn or "",
        depth=source.depth,
        message=source.message,
        span=(source.start, source.end),
    )


def _shared_runs(text: str, pairs: dict[tuple[Word, Word], Wording]) -> Iterator[list[Word]]:
    """Of neighbouring key words, each two of which stand together in `text` too."""
    for shared, group in groupby(pairs, lambda pair: pairs[pair].find(text) is not None):
        if shared:
            run = list(group)
            yield [run[0][0], *(second for _, second in run)]
