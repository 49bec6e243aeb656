"""The answer of `why`, as data and in sentences. `Explanation` is also its JSON."""

from datetime import datetime

from msgspec import Struct, field

from tryll_protocol.text import plural
from tryll_protocol.why.experiment import AnswerCount, ExperimentOutcome, Verdict
from tryll_protocol.why.parts import Part
from tryll_protocol.why.past import Past
from tryll_protocol.why.question import Question
from tryll_protocol.why.sources import WordSource, sources_of

_WRITERS = {"summary": "the summary", "other": "the side call"}


class Cause(Struct, kw_only=True):
    parts: list[Part]
    needs_all: bool
    """Of several parts, all are needed. Otherwise each suffices."""
    with_: AnswerCount = field(name="with")
    without: AnswerCount
    trails: list[list[WordSource]]
    """For each part: itself with its writer, and then the sources further back."""


class Explanation(Struct, kw_only=True):
    turn: str
    phrase: str
    calls: int = 0
    sources: list[WordSource]
    cause: Cause | None = None
    verdict: Verdict | None = None
    """None if there was no experiment."""
    conclusion: str = ""
    """The verdict's evidence, as a sentence."""
    suspects: list[Part] = []
    """When undecided, the likeliest parts. Nothing has confirmed them."""
    notes: list[str] = []
    """How the experiment differed from the game."""


def explain(question: Question, past: Past) -> Explanation:
    """The sources alone."""
    sources = sources_of(question, past)
    return Explanation(turn=question.turn.id, phrase=question.phrase, sources=sources)


def conclusion(question: Question, outcome: ExperimentOutcome, calls: int) -> str:
    act = f"{question.turn.character or 'the model'} {question.act}"
    with_, without = _times(outcome.with_), f"{outcome.without.said} of {outcome.without.of}"
    if outcome.verdict == "seldom":
        told = f"It seldom happens again: with the whole prompt {act} {with_}"
    elif outcome.verdict == "no_one_part":
        told = f"No one part causes it: {act} {with_} with the whole prompt, and {without}"
        told += " with parts of it left out"
    elif outcome.verdict == "undecided":
        told = f"No cause is confirmed. With the whole prompt {act} {with_}"
    elif len(outcome.parts) == 1:
        told = f"With it {act} {with_}, and without it {without}"
    elif outcome.needs_all:
        told = f"All are needed: with them {act} {with_}, and without any one {without}"
    else:
        told = f"Each suffices: with any one {act} {with_}, and with none {without}"
    return f"{told} ({plural(calls, 'call')})."


def origin(source: WordSource) -> str:
    """Who wrote it, as a sentence."""
    if source.turn is None or source.written_at is None:
        return {
            "player": f"The player said it, in {source.seen_in}.",
            "tool": "A tool returned it.",
        }.get(source.writer, "No recorded turn wrote it: it is the game's own text, or older.")
    day = datetime.fromtimestamp(source.written_at / 1000)
    tags = " ".join(f"{key}={value}" for key, value in source.tags.items())
    when = f"on {day.day} {day:%B}" + (f" ({tags})" if tags else "")
    if source.writer == "player":
        return f"The player said it {when}, in {source.turn}."
    if source.writer == "tool":
        return f"A tool returned it {when}, in {source.turn}."
    if source.turn_kind == "dialogue":
        told = f"It was written {when} by {source.character or 'the model'} in {source.turn}"
    else:
        writer = _WRITERS.get(source.turn_kind, f"the {source.turn_kind} call")
        told = f"It was written {when} by {writer} {source.turn}"
    return f"{told}, whose input has no such words." if source.made_up else f"{told}."


def _times(tally: AnswerCount) -> str:
    return f"{plural(tally.said, 'time')} of {tally.of}"
