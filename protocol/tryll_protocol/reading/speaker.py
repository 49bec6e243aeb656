"""Who speaks in a turn, where the game does not say."""

from tryll_protocol.reading.lines import ROLE_WORDS, name_at, opening_of
from tryll_protocol.reading.model import CallText, Context
from tryll_protocol.reading.prompt import cue_of, instructions_of, persona_of
from tryll_protocol.reading.speech import Spoken
from tryll_protocol.reading.transcript import Exchanged

_MAX_WORDS_BEFORE_A_NAME = 4


def read_speaker(
    call: CallText, context: Context, spoken: Spoken, exchanged: Exchanged | None
) -> tuple[str, str]:
    """The name and the evidence for it, or two empty texts."""
    if call.character:
        return call.character, "the game named it"
    if name := named_by_prompt(call):
        return name, "the prompt addresses it by name"
    if spoken.speakers:
        return spoken.speakers[0], "the first name in the answer"
    if exchanged and exchanged.own_name and exchanged.own_name.casefold() not in ROLE_WORDS:
        return exchanged.own_name, "the name under which the game resends its answers"
    if name := _varying_name(call, context):
        return name, "the name in which its prompt differs from another character's"
    return "", ""


def named_by_prompt(call: CallText) -> str:
    """A cue outranks an introduction, which may be a narrator's. It may use the short name."""
    cue, persona = cue_of(call.request), persona_of(call.request)
    if cue is None or not cue.name:
        return persona
    is_same = cue.name in persona.split() or (persona and cue.label.startswith(persona))
    return persona if is_same else cue.name


def _varying_name(call: CallText, context: Context) -> str:
    """Two prompts that begin with the same few words, and then each with another name."""
    contrast = context.get("contrast")
    if contrast is None:
        return ""
    own, other = (opening_of(instructions_of(each.request)).split() for each in (call, contrast))
    pairs = enumerate(zip(own, other, strict=False))
    start = next((index for index, (word, other_word) in pairs if word != other_word), 0)
    while start > 1 and own[start - 1][:1].isupper():
        start -= 1  # they share a title
    if not 0 < start <= _MAX_WORDS_BEFORE_A_NAME:
        return ""
    name, other_name = (_name_from(words[start:]) for words in (own, other))
    is_name = other_name and name != other_name and not any(map(str.isdigit, name))
    return name if is_name else ""


def _name_from(words: list[str]) -> str:
    """A name with no capital is known by the comma that sets it off."""
    is_set_off = len(words) > 1 and words[0].endswith((",", "،"))
    return name_at(" ".join(words)) or (words[0][:-1] if is_set_off else "")
