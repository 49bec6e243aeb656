"""Reading one turn: the guesses, each of which may use those before it."""

from tryll_protocol.errors import TryllError
from tryll_protocol.reading.kinds import read_kind
from tryll_protocol.reading.lines import lines_of
from tryll_protocol.reading.model import (
    DIALOGUE,
    VERSION,
    CallText,
    Context,
    InlineCommand,
    Link,
    Reading,
    SpokenLine,
)
from tryll_protocol.reading.player import read_input
from tryll_protocol.reading.prompt import command_results, new_texts
from tryll_protocol.reading.speaker import named_by_prompt, read_speaker
from tryll_protocol.reading.speech import Spoken, read_speech
from tryll_protocol.reading.transcript import find_in_transcript

_LONGEST_TYPED = 400
"""A longer message, or one of several lines, may be a template and not a player's line."""


def read_turn(calls: list[CallText], context: Context) -> Reading:
    """A turn has several calls if it is a tool loop. If a guess fails, its texts are kept whole."""
    try:
        return _guess(calls, context)
    except (OSError, TryllError):
        raise  # a neighbour could not be loaded, and a reading without it would be cached
    except Exception as error:
        return _unread(calls[0], context.link, error)


def _unread(call: CallText, link: Link, error: Exception) -> Reading:
    return Reading(
        version=VERSION,
        kind=DIALOGUE if call.has_dialect else "other",
        conversation=link.conversation,
        definition=link.definition,
        follows=link.parent,
        speaker=call.character,
        input=call.request.input if call.input is None else call.input,
        is_input_a_prompt=True,
        how={"input": f"kept whole, since reading it failed with {type(error).__name__}"},
    )


def _guess(calls: list[CallText], context: Context) -> Reading:
    first, link = calls[0], context.link
    speeches = [read_speech(call) for call in calls]
    kind, how_kind = read_kind(first, link, speeches[0])
    if kind != DIALOGUE:
        return _side_call(first, context, kind, how_kind)
    exchanged = find_in_transcript(first, context)
    speaker, how_speaker = read_speaker(first, context, speeches[0], exchanged)
    heard = read_input(first, context, speaker, speeches[0], exchanged)
    is_long = len(heard.text) > _LONGEST_TYPED or len(lines_of(heard.text)) > 2
    is_sole_text = not first.request.system and len(lines_of(heard.text)) > 1
    how = {
        "speaker": how_speaker,
        "input": heard.how,
        "said": ", ".join(dict.fromkeys(how for spoken in speeches for how in spoken.how)),
        "conversation": "it resends the answer of the turn that it follows" if link.parent else "",
    }
    return Reading(
        version=VERSION,
        kind=kind,
        conversation=link.conversation,
        definition=link.definition,
        follows=_followed(first, context),
        speaker=speaker,
        addresser=heard.addresser,
        input=heard.text,
        is_input_a_prompt=(is_long or is_sole_text) and not (heard.how or first.input),
        said=_said(calls, speeches),
        commands=_commands(calls, speeches),
        how={thing: evidence for thing, evidence in how.items() if evidence},
    )


def _side_call(call: CallText, context: Context, kind: str, how: str) -> Reading:
    return Reading(
        version=VERSION,
        kind=kind,
        conversation=context.link.conversation,
        speaker=call.character,
        input="\n".join(new_texts(call.request)) if call.input is None else call.input,
        is_input_a_prompt=True,
        said=[],
        how={"kind": how},
    )


def _followed(call: CallText, context: Context) -> str:
    """The turn before, unless it is another character's, whose prompt is another matter."""
    parent = None if call.history else context.get("parent")
    is_other = parent is not None and named_by_prompt(parent) != named_by_prompt(call)
    return "" if is_other else context.link.parent


def _said(calls: list[CallText], speeches: list[Spoken]) -> list[SpokenLine] | None:
    if all(spoken.lines is None for spoken in speeches):
        return None
    said: list[SpokenLine] = []
    for call, spoken in zip(calls, speeches, strict=True):
        whole = [SpokenLine("", call.answer)] if call.answer else []
        said += whole if spoken.lines is None else spoken.lines
    return said


def _commands(calls: list[CallText], speeches: list[Spoken]) -> list[InlineCommand]:
    commands = []
    for step, spoken in enumerate(speeches):
        results = command_results(calls[step + 1].request) if step + 1 < len(calls) else []
        if len(spoken.commands) == 1 and results:
            results = ["\n".join(results)]
        for index, command in enumerate(spoken.commands):
            result = results[index] if index < len(results) else None
            commands.append(InlineCommand(command.name, command.arguments_json, step, result))

    return commands
