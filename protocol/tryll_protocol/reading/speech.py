"""What of an answer is spoken, and by whom. When in doubt, all of it is, by the one character."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tryll_protocol.providers.reasoning import split_reasoning
from tryll_protocol.reading.lines import (
    Labelled,
    ends_as_speech,
    is_named_in,
    is_quotation,
    labelled,
    lines_of,
    quoted,
    speech_key,
)
from tryll_protocol.reading.model import CallText, InlineCommand, SpokenLine
from tryll_protocol.reading.prompt import cue_of, persona_of

_SPEAKER_KEYS = ("speaker", "name", "character", "npc", "who", "actor", "from")
_TEXT_KEYS = (
    "text", "say", "says", "speech", "dialogue", "dialog", "line", "utterance", "reply", "response",
    "message", "answer", "content",
)  # fmt: skip
_UNSPOKEN_KEY = re.compile("thought|think|reason|plan|inner|action|summary|memory", re.IGNORECASE)
_FENCE = re.compile(r"```\w*")
_JSON_START = re.compile(r"\{\s*\"")
_MAX_JSON_TRIES = 256
_MAX_DEPTH = 4
_LONGEST_NAME = 40

_MAY_BE_LABELLED = re.compile('[:：]|[-—–] ["“«]')
_OPTION_MARKS = ("%", ">", "→")
_COMMAND = re.compile(
    r"""(?<![\w!/]) (?P<mark>[!/]|\[) (?P<name>[A-Za-z_]\w{1,40})
    (?: \( (?P<arguments>(?:"[^"\n]*"|'[^'\n]*'|[^()"'\n])*+) \) )? (?(mark)\]?)""",
    re.VERBOSE,
)


class Spoken(NamedTuple):
    lines: list[SpokenLine] | None
    """None if the whole answer is spoken, by the turn's character."""
    commands: list[InlineCommand]
    how: list[str]

    @property
    def speakers(self) -> list[str]:
        return [line.speaker for line in self.lines or () if line.speaker]


def read_speech(call: CallText) -> Spoken:
    how = []
    text = split_reasoning(call.answer)[1]
    if text != call.answer:
        how.append("without its reasoning")
    lines = [SpokenLine("", text)]
    for evidence, split in _LAYOUTS:
        if found := split(text, call):
            lines = found
            how.append(evidence)
            break
    commands: list[InlineCommand] = []
    lines = [SpokenLine(each.speaker, _take_commands(each.text, call, commands)) for each in lines]
    if commands:
        how.append("without its commands")
    if not how and (text.strip() or not text):
        return Spoken(None, [], [])
    return Spoken([line for line in lines if line.text.strip()], commands, how)


def answer_keys(call: CallText) -> list[int]:
    """The `speech_key` of each line of the answer that a game might resend, the first first."""
    spoken = (line.text for line in read_speech(call).lines or ())
    wholes = dict.fromkeys((call.answer.strip(), _with_its_beginning(call.answer, call)))
    return [key for key in map(speech_key, (*spoken, *wholes)) if key]


def _with_its_beginning(answer: str, call: CallText) -> str:
    cue = cue_of(call.request)
    is_begun = cue and cue.begins_answer and not answer.lstrip().startswith(cue.name)
    return f"{cue.name} {answer.strip()}" if cue and is_begun else answer.strip()


def json_values(text: str) -> Iterator[Any]:
    """The whole objects in a text that is JSON or JSON lines, fenced or not."""
    bare = _FENCE.sub("", text).strip()
    if not (bare.startswith(("{", "[")) or "```json" in text):
        return
    decoder, end = json.JSONDecoder(strict=False), 0
    for _ in range(_MAX_JSON_TRIES):
        start = _JSON_START.search(bare, end)
        if start is None:
            return
        try:
            value, end = decoder.raw_decode(bare, start.start())
        except (ValueError, RecursionError):
            end = start.start() + 1
        else:
            yield value


def _from_json(text: str, call: CallText) -> list[SpokenLine]:
    return [line for value in json_values(text) for line in _lines_in(value, call, 0)]


def _lines_in(value: Any, call: CallText, depth: int) -> list[SpokenLine]:
    if depth > _MAX_DEPTH or not isinstance(value, dict | list):
        return []
    if isinstance(value, dict):
        if line := _line_of(value, call):
            return [line]
        value = [item for key, item in value.items() if not _UNSPOKEN_KEY.search(key)]
    return [line for item in value for line in _lines_in(item, call, depth + 1)]


def _line_of(members: dict[str, Any], call: CallText) -> SpokenLine | None:
    """By its keys if they are the usual ones, and else by the look of its values."""
    texts = {
        key.casefold(): value.encode(errors="replace").decode()
        for key, value in members.items()
        if isinstance(value, str) and not _UNSPOKEN_KEY.search(key)
    }
    sentences = [text for text in texts.values() if ends_as_speech(text)]
    usual = next((texts[key] for key in _TEXT_KEYS if key in texts), None)
    if usual is None and len(sentences) != 1:
        return None
    said = sentences[0] if usual is None else usual
    speaker = next((texts[key] for key in _SPEAKER_KEYS if key in texts), "")
    if not speaker and usual is None:
        names = (text for text in texts.values() if text != said and not text.islower())
        short = (name for name in names if len(name) <= _LONGEST_NAME)
        speaker = next((name for name in short if is_named_in(name, call.prompt_text)), "")
    return SpokenLine(speaker.strip(), said.strip())


def _from_dash(text: str, call: CallText) -> list[SpokenLine]:
    """`- speech`, and then replies for the player to choose from."""
    if not text.lstrip().startswith("- "):
        return []
    lines = lines_of(text)
    speech = [line for line in lines if not line.startswith(_OPTION_MARKS)]
    has_options = len(speech) < len(lines)
    dashed = (line for line in lines_of(call.prompt_text) if line.startswith("- "))
    if not (has_options or (len(lines) == 1 and any(map(labelled, dashed)))):
        return []
    spoken = "\n".join(line.removeprefix("- ") for line in speech)
    return _from_labels(spoken, call) or [SpokenLine("", spoken)]


def _from_labels(text: str, call: CallText) -> list[SpokenLine]:
    """`NAME: speech`. A line with no name goes on from the one before."""
    if not _MAY_BE_LABELLED.search(text, 0, 200):
        return []
    if text.lstrip().startswith(("-", "—", "–")):
        text = _with_its_beginning(text, call)
    said: list[SpokenLine] = []
    for line in lines_of(text):
        parts = labelled(line)
        speaker = _speaker_of(parts, call) if parts else None
        if parts and speaker is not None:
            words = quoted(parts.text) if is_quotation(parts.text) else None
            said.append(SpokenLine(speaker, words or parts.text))
        elif said:
            said[-1] = SpokenLine(said[-1].speaker, f"{said[-1].text}\n{line}".strip())
        else:
            return []
    return said


def _speaker_of(line: Labelled, call: CallText) -> str | None:
    """Nothing for the turn's own character, and None if the label is no speaker's."""
    cue = cue_of(call.request)
    if cue and line.label in (cue.label, cue.name):
        return ""
    name = line.label.partition("(")[0].strip()
    if name.casefold() in (call.character.casefold(), persona_of(call.request).casefold()):
        return name.title() if name.isupper() else name
    is_only_a_name = name == line.name and not name.islower()
    if not is_only_a_name:
        return None
    given = (message.content for message in call.request.prompt if message.role != "assistant")
    earlier = map(labelled, lines_of("\n".join(given)))
    has_spoken = any(
        other.label == name and ends_as_speech(other.text) for other in earlier if other
    )
    is_speech = ends_as_speech(line.text) or not persona_of(call.request)
    if is_speech and (has_spoken or is_named_in(name, call.prompt_text)):
        return name.title() if name.isupper() else name
    return None


def _take_commands(text: str, call: CallText, commands: list[InlineCommand]) -> str:
    """Adds to `commands`, and gives the text without them."""

    def take(found: re.Match[str]) -> str:
        has_arguments = found["arguments"] is not None
        is_sure = has_arguments and found["mark"] == "!"
        is_possible = has_arguments or found["mark"] == "!"
        if not (is_sure or (is_possible and found["mark"] + found["name"] in call.prompt_text)):
            return found[0]
        commands.append(InlineCommand(found["name"], _arguments_json(found["arguments"] or "")))
        return ""

    rest = _COMMAND.sub(take, text)
    return text if rest == text else re.sub(" {2,}", " ", rest).strip()


def _arguments_json(written: str) -> str:
    try:
        return json.dumps(ast.literal_eval(f"[{written}]"), ensure_ascii=False, allow_nan=False)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return json.dumps([part.strip() for part in written.split(",")], ensure_ascii=False)


_LAYOUTS: tuple[tuple[str, Callable[[str, CallText], list[SpokenLine]]], ...] = (
    ("the texts in its JSON", _from_json),
    ("the line after the dash, without the player's options", _from_dash),
    ("its lines, each after its speaker's name", _from_labels),
)
