"""The player's line, among the events, orders and state that a game sends with it.

Each way of finding it needs evidence from outside the line itself, so a player who types
"Riddle: what has keys?" is left alone. With no evidence the message is kept whole.
"""

import re
from itertools import groupby
from typing import NamedTuple

from tryll_protocol.reading.lines import (
    ROLE_WORDS,
    Labelled,
    ends_as_speech,
    is_handle,
    is_named_in,
    is_quotation,
    labelled,
    likeness,
    lines_of,
    quoted,
    split_narration,
    word_set,
)
from tryll_protocol.reading.model import CallText, Context
from tryll_protocol.reading.prompt import cue_of, new_texts, user_texts, without_headings
from tryll_protocol.reading.speech import Spoken
from tryll_protocol.reading.transcript import Exchanged

_NUMBER = re.compile(r"\d+")
_PLAYER_WORDS = frozenset({"player", "user", "human", "question", "input"})
_TEMPLATE_SHARE = 0.4
"""Of a message's characters, that another message must have too."""
_SHORTEST_TEMPLATE = 20
"""Characters. A player may well repeat a shorter line, such as a greeting."""
_ALIKE = 0.5
_EARLIER_MESSAGES = 4


class Heard(NamedTuple):
    text: str
    addresser: str = ""
    how: str = ""
    """Empty if the text is all that the game sent."""


def read_input(
    call: CallText, context: Context, speaker: str, spoken: Spoken, exchanged: Exchanged | None
) -> Heard:
    if call.input is not None:
        return Heard(call.input)
    if exchanged and exchanged.heard:
        return _heard(exchanged.heard, speaker, "the last line of the talk inside the prompt")
    texts = _unanswered(call, context)
    if not texts and call.request.results:
        return Heard(call.request.input)  # a tool's result that came too late for its turn
    whole = "\n".join(texts)
    lines = lines_of(whole)
    cue = cue_of(call.request)
    if cue and cue.begins_answer and (quotation := _last_quotation(lines, speaker)):
        return _heard(quotation, speaker, "the last line that the prompt quotes of somebody else")
    if cue:
        is_in_lines = call.request.prompt[-1].role == "user"
        lines = lines[:-1] if is_in_lines else lines
        if not lines:
            return _from_system_prompt(call, speaker)
        last = labelled((without_headings(lines) or lines)[-1])
        if last and (len(texts) > 1 or len(lines) == 1 or _is_speech(last)):
            return _heard(last, speaker, "the line before the cue that ends the prompt")
    elif len(texts) > 1 and all(map(labelled, texts)) and (last := labelled(texts[-1])):
        return _heard(last, speaker, "the last of several labelled messages")
    trimmed = _without_narration(whole, call, context)
    if len(lines_of(trimmed.text)) > 1:
        return _from_template(lines, call, context, spoken) or trimmed
    return _without_label(trimmed, call, context, spoken)


def _from_system_prompt(call: CallText, speaker: str) -> Heard:
    """It may end in a talk, but also in the character's notes, such as `About you: a farmer.`"""
    *earlier, last, _ = ["", *without_headings(lines_of(call.prompt_text))]
    line = labelled(last)
    is_somebodys = line and (_is_players(line) or is_named_in(line.label, "\n".join(earlier)))
    if line and is_somebodys and not call.history:
        return _heard(line, speaker, "the line before the cue that ends the prompt")
    return Heard("", how="the prompt has only a cue")


def _unanswered(call: CallText, context: Context) -> list[str]:
    """The new messages, without those that the turn before has had."""
    texts = new_texts(call.request)
    parent = context.get("parent") if len(texts) > 1 and not cue_of(call.request) else None
    asked = new_texts(parent.request)[-1:] if parent else []
    if asked and asked[0] in texts[:-1]:
        return texts[texts.index(asked[0]) + 1 :]
    return texts


def _heard(line: Labelled, speaker: str, how: str) -> Heard:
    if speaker and line.name == speaker:
        return Heard("", how="the last line of the talk is the character's own")
    is_name = line.name.casefold() not in {*ROLE_WORDS, "the"}
    return Heard(_words_of(line), line.name if is_name else "", how)


def _words_of(line: Labelled) -> str:
    """Orders may follow a quotation, but a player may also begin by quoting a word."""
    if " '" in line.label:  # Wren said to 'Ysolde: Hello'
        return quoted(f"'{line.text}") or line.text
    words = quoted(line.text)
    is_reported = line.label != line.name or is_quotation(line.text)
    return words if words and (is_reported or ends_as_speech(words)) else line.text


def _last_quotation(lines: list[str], speaker: str) -> Labelled | None:
    speeches = (line for line in map(labelled, reversed(lines)) if line and is_quotation(line.text))
    return next((line for line in speeches if line.name != speaker), None)


def _is_speech(line: Labelled) -> bool:
    """As against a line of the game's state, such as `Weather: fog`."""
    words = line.label.casefold().split()
    is_marked = bool(quoted(line.text)) or not _PLAYER_WORDS.isdisjoint(words)
    return is_marked or len(words) > 2 or ends_as_speech(line.text)


def _other_messages(call: CallText, context: Context) -> list[str]:
    """What the user's side says elsewhere in this game."""
    calls = [call, *context.all("child", "sibling")] if len(call.history) < 1 else [call]
    texts = [text for each in calls for text in user_texts(each.request.prompt, each.request)]
    own = set(new_texts(call.request))
    return [text for text in texts if text not in own][-_EARLIER_MESSAGES:]


def _without_narration(text: str, call: CallText, context: Context) -> Heard:
    """A game's remarks tell the time, or come as sentences, as lists, or again and again."""
    remarks, rest = split_narration(text)
    if not (remarks and rest.strip()):
        return Heard(text)
    has_own_line = "\n" in text[: -len(rest)]
    is_worded_by_a_game = any(ends_as_speech(r[:-1]) or _NUMBER.search(r) for r in remarks)
    signs = has_own_line + is_worded_by_a_game + (len(remarks) > 1)
    if signs < 2:
        own = word_set(_NUMBER.sub("", remarks[0]))
        others = (r for other in _other_messages(call, context) for r in split_narration(other)[0])
        is_repeated = any(likeness(own, word_set(_NUMBER.sub("", r))) >= _ALIKE for r in others)
        if not (is_repeated and (len(own) > 2 or is_worded_by_a_game)):
            return Heard(text)
    return Heard(rest.strip(), how="the message, without the game's remarks in brackets")


def _without_label(heard: Heard, call: CallText, context: Context, spoken: Spoken) -> Heard:
    line = labelled(heard.text.strip())
    if line is None or not line.text:
        return heard
    if not (
        spoken.commands
        or spoken.speakers
        or is_handle(line.label)
        or (line.label == line.name and is_named_in(line.name, call.request.system))
        or _is_always_labelled(line, _other_messages(call, context))
    ):
        return heard
    return _heard(line, "", "the message, without the name before it")


def _is_always_labelled(line: Labelled, others: list[str]) -> bool:
    lines = [labelled(split_narration(other)[1].strip()) for other in others]
    labels = [other.label for other in lines if other]
    # Several players may take turns, and few who type a label spell it in lower case.
    are_players = bool(labels) and all(label.islower() for label in (*labels, line.label))
    return len(labels) == len(lines) and (line.label in labels or are_players)


def _from_template(
    lines: list[str], call: CallText, context: Context, spoken: Spoken
) -> Heard | None:
    """What stays the same between two requests is the template, and the line is in the rest."""
    other = _same_template(lines, call, context)
    if other is None and not (spoken.speakers or spoken.has_options):
        return None
    varying = [line for line in lines if _NUMBER.sub("", line) not in (other or ())]
    labelled_lines = [parts for parts in map(labelled, varying) if parts and parts.text]
    how = "the line that varies between requests" if other else "the quoted line in the message"
    for is_marked in (_begins_with_quotation, _is_players):
        if marked := list(filter(is_marked, labelled_lines)):
            return _heard(marked[-1], "", how)
    if (spoken.speakers and len(labelled_lines) > 1) or (spoken.has_options and labelled_lines):
        speeches = list(filter(_is_speech, labelled_lines))
        return _heard(speeches[-1], "", how) if speeches else Heard("", how="no line is a player's")
    return _likeliest(lines, varying, how) if other else None


def _same_template(lines: list[str], call: CallText, context: Context) -> set[str] | None:
    """The lines, without their numbers, of another message that is much like this one."""
    own = [_NUMBER.sub("", line) for line in lines]
    neighbours = (
        "\n".join(new_texts(each.request)) for each in context.all("parent", "child", "sibling")
    )
    for text in (*_other_messages(call, context)[-1:], *neighbours):
        other = {_NUMBER.sub("", line) for line in lines_of(text)}
        shared = [line for line in own if line in other]
        is_much = sum(map(len, shared)) >= _TEMPLATE_SHARE * sum(map(len, own))
        is_a_greeting = sum(map(len, shared)) < _SHORTEST_TEMPLATE and set(shared) <= set(lines)
        if ((is_much and not is_a_greeting) or len(shared) > 1) and len(shared) < len(own):
            return other
    return None


def _begins_with_quotation(line: Labelled) -> bool:
    return quoted(line.text) is not None or " '" in line.label


def _is_players(line: Labelled) -> bool:
    return not _PLAYER_WORDS.isdisjoint(line.label.casefold().split())


def _likeliest(lines: list[str], varying: list[str], how: str) -> Heard | None:
    """The last piece that reads as speech. Lines with no label stay together, as one speech."""
    pieces: list[Labelled] = []
    is_new = set(varying).__contains__
    for run in (list(run) for is_varying, run in groupby(lines, is_new) if is_varying):
        for has_label, group in groupby(run, lambda line: labelled(line) is not None):
            texts = list(group)
            pieces += (
                filter(None, map(labelled, texts))
                if has_label
                else [Labelled("", "\n".join(texts))]
            )
    pieces = [piece for piece in pieces if split_narration(piece.text)[1].strip()]
    speeches = pieces if len(pieces) == 1 else list(filter(_is_speech, pieces))
    # A name before a line is better evidence than a full stop after it.
    named = [piece for piece in speeches if piece.label] or speeches
    return _heard(named[-1], "", how) if named else None
