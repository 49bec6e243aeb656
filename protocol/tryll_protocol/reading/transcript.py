"""A talk that a game resends as labelled lines, and not as the assistant's messages."""

from typing import NamedTuple

from tryll_protocol.reading.lines import ORDER_WORDS, Labelled, labelled, lines_of, speech_key
from tryll_protocol.reading.model import CallText, Context
from tryll_protocol.reading.speech import answer_keys


class Exchanged(NamedTuple):
    """The two labelled lines of a turn, as far as a transcript shows them."""

    heard: Labelled | None
    own_name: str


def find_in_transcript(call: CallText, context: Context) -> Exchanged | None:
    """An answer that comes back inside a prompt shows where that prompt keeps its talk."""
    if call.history:
        return None
    lines = lines_of(call.prompt_text)
    if parent := context.get("parent"):
        place = _place_of_answer(parent, lines)
        if place is not None:
            return _after(lines, place, set(lines_of(parent.prompt_text)))
    if child := context.get("child"):
        later = [] if child.history else lines_of(child.prompt_text)
        place = _place_of_answer(call, later)
        if place is not None:
            return _before(later, place, set(lines))
    return None


def _place_of_answer(answered: CallText, lines: list[str]) -> int | None:
    keys = answer_keys(answered)
    places = (index for index in reversed(range(len(lines))) if speech_key(lines[index]) in keys)
    return next(places, None)


def _after(lines: list[str], place: int, old: set[str]) -> Exchanged | None:
    """The talk goes on from the parent's answer until the template takes up again."""
    answer, heard = labelled(lines[place]), None
    for line in lines[place + 1 :]:
        parts = labelled(line)
        if parts is None or not parts.text or (line in old and heard):
            break
        if _bullet_of(line) != _bullet_of(lines[place]) or parts.label.casefold() in ORDER_WORDS:
            break
        heard = parts
    if heard is None:
        return None
    # Whoever gave the last answer gives this one too, if somebody else has spoken in between.
    is_other = answer is not None and answer.name != heard.name
    return Exchanged(heard, answer.name if answer and is_other else "")


def _bullet_of(line: str) -> str:
    """The lines of one talk all begin alike: with a dash, a tag in brackets, or a name."""
    return "" if line[0].isalnum() else line[0]


def _before(later: list[str], place: int, own: set[str]) -> Exchanged:
    answer = labelled(later[place])
    heard = labelled(later[place - 1]) if place and later[place - 1] in own else None
    return Exchanged(heard if heard and heard.text else None, answer.name if answer else "")
