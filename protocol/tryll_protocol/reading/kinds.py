"""What a call was for. When in doubt, it is dialogue."""

import re

from tryll_protocol.providers.reasoning import split_reasoning
from tryll_protocol.reading.lines import ends_as_speech, labelled, lines_of, opening_of
from tryll_protocol.reading.model import DIALOGUE, CallText, Link
from tryll_protocol.reading.phrases import orders_a_persona, speaks_of_summarising
from tryll_protocol.reading.prompt import asks_for_summary, cue_of, instructions_of, persona_of
from tryll_protocol.reading.speaker import named_by_prompt
from tryll_protocol.reading.speech import NOTE_KEY, Spoken, json_values
from tryll_protocol.values import count

_ROUTES = {
    "embedding": re.compile(r"embed", re.IGNORECASE),
    "transcription": re.compile(r"transcri|translations|speech-to-text|/stt\b|/inference$|/listen"),
    "speech": re.compile(r"speech|tts|synthesi|/speak"),
    "rating": re.compile(r"moderation|rerank|classif"),
}
_NUMBER = re.compile(r"\W{0,2}(\d{1,3})(?:[.,]\d+|/\d+)?\W{0,2}")
_RANGE = re.compile(r"(?<![\d:])[01](?![\d:])[^.\n]{1,120}?(?<!\d)(?:[3-9]|10|100)(?!\d)")
_ONE_WORD = re.compile(r"\W{0,2}(\w{1,20})\W{0,2}")
_CHOICE = re.compile(r"""["'`“„«「]\s?(\w{1,20})\s?["'`”“»」]""")
_OR = r"(?: ?[/|] ?|,? (?:or|oder|ou|o|eller|lub|veya|или) )"
_ACTION_KEY = re.compile("action|function", re.IGNORECASE)
_FEW_TOKENS = 10
_ONE_NUMBER = 5
"""Tokens."""


def route_kind(path: str) -> str:
    """Of a call on a route that no dialect reads."""
    route = path.partition("?")[0]
    return next((kind for kind, pattern in _ROUTES.items() if pattern.search(route)), "other")


def read_kind(call: CallText, link: Link, spoken: Spoken) -> tuple[str, str]:
    """The kind, and the evidence if it is not dialogue."""
    if call.not_dialogue:
        return "other", call.not_dialogue
    if not call.has_dialect:
        return route_kind(call.path), "its route"
    if call.request.is_warm_up:
        return "warm_up", "it asks for no tokens"
    if call.is_answered and _is_rating(call, link):
        return "rating", "its answer is one number, or one of the words that it was offered"
    is_in_a_talk = link.parent or link.child
    if asks_for_summary(call.request) and _holds_a_talk(call, link) and not is_in_a_talk:
        return "summary", "it holds a talk, and first asks for a summary"
    if how := _why_for_the_game(call, link, spoken):
        return "other", how
    if link.quotes and not _continues_talk(call, spoken):
        how = "it quotes a talk under another template, and does not go on with it"
        is_decision = spoken.commands or call.tool_calls or any(json_values(call.answer))
        is_summary = not is_decision or speaks_of_summarising(call.prompt_text)
        return "summary" if is_summary else "other", how
    return DIALOGUE, ""


def _is_rating(call: CallText, link: Link) -> bool:
    answer = split_reasoning(call.answer)[1].strip()
    max_tokens = count(call.request.parameters, "max_tokens") or _FEW_TOKENS + 1
    is_short = max_tokens <= _FEW_TOKENS
    if _NUMBER.fullmatch(answer):
        has_scale = _RANGE.search(call.prompt_text) is not None
        is_anonymous = not (call.history or call.character or persona_of(call.request))
        is_asked_for = (max_tokens <= _ONE_NUMBER) + has_scale + is_anonymous >= 2
        return bool(link.quotes) or is_asked_for
    word = _ONE_WORD.fullmatch(answer)
    if word is None or link.parent:
        return False
    choice = word[1].casefold()
    lines = [line for line in lines_of(call.prompt_text.casefold()) if choice in line]
    offers = [_CHOICE.findall(line) for line in lines]
    if any(choice in offered and len(offered) > 1 for offered in offers):
        return not ends_as_speech(answer) or bool(link.quotes)
    if link.quotes:
        return any(re.search(rf"\b{re.escape(choice)}\b", line) for line in lines)
    # A reply that is cut after its first word may also have that word in its prompt.
    alternative = re.compile(rf"\b{re.escape(choice)}{_OR}\w|\w{_OR}{re.escape(choice)}\b")
    return is_short and not ends_as_speech(answer) and any(map(alternative.search, lines))


def _holds_a_talk(call: CallText, link: Link) -> bool:
    speeches = [line for line in map(labelled, lines_of(call.prompt_text)) if line and line.text]
    return bool(link.quotes) or len(speeches) > 1 or not named_by_prompt(call)


def _why_for_the_game(call: CallText, link: Link, spoken: Spoken) -> str:
    """The evidence that its answer is for no player's eyes, or nothing."""
    if spoken.is_code:
        return "its answer is code that the game asked for"
    if call.history or call.character or link.child or link.quotes:
        return ""
    if orders_a_persona(opening_of(instructions_of(call.request))):
        return "it first asks for a persona"
    keys = [key for value in json_values(call.answer) for key in value]
    if not spoken.lines and any(map(NOTE_KEY.search, keys)):
        return "its answer is notes in JSON, with nothing to say"
    is_about_a_line = not named_by_prompt(call) and labelled(call.request.input) is not None
    if not spoken.lines and is_about_a_line and any(map(_ACTION_KEY.search, keys)):
        return "its answer is an action in JSON, with nothing to say"
    return ""


def _continues_talk(call: CallText, spoken: Spoken) -> bool:
    """As a second character does who is shown what the first has said."""
    cue = cue_of(call.request)
    if cue or spoken.speakers:
        return bool(spoken.speakers or (cue and cue.name))
    orders = f"{instructions_of(call.request)}\n{call.request.prompt[-1].content}"
    return bool(call.character or named_by_prompt(call)) and not speaks_of_summarising(orders)
