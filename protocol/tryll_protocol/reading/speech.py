"""What of an answer is spoken, and by whom. When in doubt, all of it is, by the one character."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import msgspec

from tryll_protocol.providers.model import SYSTEM_ROLES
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
    words_of,
)
from tryll_protocol.reading.model import CallText, InlineCommand, SpokenLine
from tryll_protocol.reading.prompt import cue_of, new_texts, persona_of

_SPEAKER_KEYS = ("speaker", "name", "character", "npc", "who", "actor", "from")
_TEXT_KEYS = (
    "text", "say", "says", "speech", "dialogue", "dialog", "line", "utterance", "reply", "response",
    "message", "answer", "content",
)  # fmt: skip
NOTE_KEY = re.compile("summary|memor|insight|reflect|persona|backstory|biograph", re.IGNORECASE)
"""Keys belong to a game's code, and so are in English even where its prompts are not."""
_UNSPOKEN_KEY = re.compile(
    f"thought|think|reason|plan|inner|action|{NOTE_KEY.pattern}", re.IGNORECASE
)
_CODE = re.compile(r"\s*```(?:js|javascript|py|python|lua|gdscript|csharp)\n.*```\s*", re.DOTALL)
_FENCE = re.compile(r"```\w*")
_JSON_START = re.compile(r"\{\s*\"")
_MAX_JSON_TRIES = 256
_MAX_DEPTH = 4
_LONGEST_NAME = 40
_MAX_SPEAKERS = 32

_MAY_BE_LABELLED = re.compile('[:：]|[-—–] ["“«]')
_NEXT_SPEAKER = re.compile(r"""(?:(?<=[.!?…*"”)]) |(?<=[。！？]))(?=\w[\w' *-]{0,40}[:：])""")
_LINE_MARK = re.compile(r"[-–—•*+>→](?= )|%|\d{1,2}[.)](?= )")
_DASHES = ("-", "–", "—")
_ARGUMENT = re.compile(r""""([^"]*)"|'([^']*)'|([^,\s][^,]*)""")
_COMMAND = re.compile(
    r"""(?<![\w!/]) (?P<mark>[!/]|\[) (?P<name>[A-Za-z_]\w{1,40})
    (?: \( (?P<arguments>(?:"[^"\n]*"|'[^'\n]*'|[^()"'\n])*+) \) )? (?(mark)\]?)""",
    re.VERBOSE,
)


_WITHOUT_OPTIONS = "its line, without a dash or the player's options"
_IS_CODE = "it is code that the game asked for"


class Spoken(NamedTuple):
    lines: list[SpokenLine] | None
    """None if the whole answer is spoken, by the turn's character."""
    commands: list[InlineCommand]
    how: list[str]

    @property
    def has_options(self) -> bool:
        return _WITHOUT_OPTIONS in self.how

    @property
    def is_code(self) -> bool:
        return _IS_CODE in self.how

    @property
    def speakers(self) -> list[str]:
        return [line.speaker for line in self.lines or () if line.speaker]


def read_speech(call: CallText) -> Spoken:
    try:
        return _read_speech(call)
    except Exception:  # a fault in a guess must not cost the call
        return Spoken(None, [], [])


def _read_speech(call: CallText) -> Spoken:
    how = []
    text = split_reasoning(call.answer)[1]
    if _CODE.fullmatch(text) and call.request.prompt[-1].role in SYSTEM_ROLES:
        return Spoken([], [], [_IS_CODE])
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
    """Speech, perhaps after a dash, and then replies for the player under another mark."""
    lines = lines_of(text)
    marks = [_mark_of(line) for line in lines]
    if not any(marks):
        return []
    is_dashed = marks[0] in _DASHES
    count = next((n for n, mark in enumerate(marks) if mark not in (marks[0], "")), len(lines))
    option_marks = set(marks[count:]) - {""}
    # A character may also recite a list or quote a letter, but does so in a plain chat.
    is_template = not call.history and "".join(new_texts(call.request)).count("\n") > 2
    if not option_marks:
        dashed = (line for line in lines_of(call.prompt_text) if _mark_of(line))
        is_found = is_dashed and len(lines) == 1 and is_template and any(map(labelled, dashed))
    elif is_dashed:
        is_found = is_template or option_marks <= {"%", ">", "→"}
    else:
        is_found = not marks[0] and option_marks <= ({"%", ">", "→"} if is_template else {"%"})
    if not is_found:
        return []
    spoken = "\n".join(line.removeprefix(marks[0]).lstrip() for line in lines[:count])
    return _from_labels(spoken, call) or [SpokenLine("", spoken)]


def _mark_of(line: str) -> str:
    """Its bullet. All numbers are one mark."""
    mark = _LINE_MARK.match(line)
    return "" if mark is None else "1." if mark[0][0].isdigit() else mark[0]


def _from_labels(text: str, call: CallText) -> list[SpokenLine]:
    """`NAME: speech`. A line with no name goes on from the one before."""
    if not _MAY_BE_LABELLED.search(text, 0, 200):
        return []
    if text.lstrip().startswith(_DASHES):
        text = _with_its_beginning(text, call)
    cast = _Cast(call)
    speeches: list[tuple[str, list[str]]] = []
    for line in lines_of(text):
        for place, piece in enumerate(_NEXT_SPEAKER.split(line)):
            parts = labelled(piece)
            speaker = cast.speaker_of(parts) if parts else None
            if parts and speaker is not None:
                words = quoted(parts.text) if is_quotation(parts.text) else None
                speeches.append((speaker, [words or parts.text]))
            elif speeches:
                speeches[-1][1].append(f" {piece}" if place else f"\n{piece}")
            else:
                return []
    if len(speeches) == 1 and cast.is_doubtful(speeches[0][0]):
        return []
    return [SpokenLine(speaker, "".join(pieces).strip()) for speaker, pieces in speeches]


class _Cast:
    """Tells the labels that are a speaker's from those of a list, such as `Sword: 10 gold`."""

    def __init__(self, call: CallText) -> None:
        self._call = call
        self._cue = cue_of(call.request)
        self._persona = persona_of(call.request)
        self._own_names = {"", call.character.casefold(), self._persona.casefold()}
        self._verdicts: dict[str, bool] = {}

    def speaker_of(self, line: Labelled) -> str | None:
        """Nothing for the turn's own character, and None if the label is no speaker's."""
        if self._cue and line.label in (self._cue.label, self._cue.name):
            return ""
        name = line.label.partition("(")[0].strip()
        is_speech = name == line.name and (ends_as_speech(line.text) or not self._persona)
        if name.casefold() in self._own_names or (is_speech and self._is_known(name)):
            return name.title() if name.isupper() else name
        return None

    def is_doubtful(self, only_speaker: str) -> bool:
        """A character who is asked by name seldom answers as somebody else alone."""
        is_other = only_speaker.casefold() not in self._own_names
        return bool(self._persona) and is_other and only_speaker not in self._have_spoken

    def _is_known(self, name: str) -> bool:
        if name not in self._verdicts and len(self._verdicts) < _MAX_SPEAKERS:
            if name.islower():
                self._verdicts[name] = name in self._players_peers
            else:
                is_named = is_named_in(name, self._call.prompt_text)
                self._verdicts[name] = is_named or name in self._have_spoken
        return self._verdicts.get(name, False)

    @cached_property
    def _have_spoken(self) -> set[str]:
        given = (each.content for each in self._call.request.prompt if each.role != "assistant")
        lines = map(labelled, lines_of("\n".join(given)))
        return {line.label for line in lines if line and ends_as_speech(line.text)}

    @cached_property
    def _players_peers(self) -> set[str]:
        """The system prompt's words, if it has the player's name in lower case among them."""
        words = set(words_of(self._call.request.system))
        heard = labelled("".join(new_texts(self._call.request)[-1:]))
        return words if heard and heard.label.islower() and heard.label in words else set()


def _take_commands(text: str, call: CallText, commands: list[InlineCommand]) -> str:
    """Adds to `commands`, and gives the text without them."""
    last_end = len(text.rstrip())
    is_offered = cache(lambda command: command in call.prompt_text)

    def take(found: re.Match[str]) -> str:
        has_arguments = found["arguments"] is not None
        before = text[max(found.start() - 4, 0) : found.start()]
        stands_alone = found.end() >= last_end and (ends_as_speech(before) or not before.strip())
        is_possible = has_arguments or found["mark"] == "!"
        is_sure = (has_arguments and found["mark"] == "!") or (is_possible and stands_alone)
        if not (is_sure or (is_possible and is_offered(found["mark"] + found["name"]))):
            return found[0]
        commands.append(InlineCommand(found["name"], _arguments_json(found["arguments"] or "")))
        return ""

    rest = _COMMAND.sub(take, text)
    return text if rest == text else re.sub(" {2,}", " ", rest).strip()


def _arguments_json(written: str) -> str:
    values: list[Any] = [
        double or single or bare.strip() for double, single, bare in _ARGUMENT.findall(written)
    ]
    as_json = written if '"' in written else written.replace("'", '"')
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        values = msgspec.json.decode(f"[{as_json}]")
    return json.dumps(values, ensure_ascii=False)


_LAYOUTS: tuple[tuple[str, Callable[[str, CallText], list[SpokenLine]]], ...] = (
    ("the texts in its JSON", _from_json),
    (_WITHOUT_OPTIONS, _from_dash),
    ("its lines, each after its speaker's name", _from_labels),
)
