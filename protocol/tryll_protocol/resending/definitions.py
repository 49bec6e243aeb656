"""What the author changed in a character, found from requests before and after the change.

What is the same in all the older requests, and is something else in all the newer ones, was
changed. What varies within either is a turn's own. Texts change through `Edit`s, as with
`rerun --replace`; parameters and tools through `Setting`s.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product, takewhile
from typing import Any, NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from tryll_protocol.errors import Refusal
from tryll_protocol.providers.common import without
from tryll_protocol.providers.model import SYSTEM_ROLES, Dialect
from tryll_protocol.resending import templates
from tryll_protocol.resending.edits import EDGE, Edit, Editor, quoted
from tryll_protocol.resending.parameters import Setting, settings_changed
from tryll_protocol.resending.templates import GAP, Template, has_words, likeness
from tryll_protocol.values import Json, at, items, text

_SYSTEM = "system"
_INSTRUCTION_KEYS = ("system", "instructions", "systemInstruction", "memory")
"""Beside its dialogue, a request may have a system prompt under one of these."""
_TEXT_KEYS = frozenset({*_INSTRUCTION_KEYS, "content", "text", "prompt", "prompt_string", "input"})
_OF_THE_CONNECTION = ("stream", "stream_options")
_ALIKE = 50
_LONGEST_SHARED_SPEECH = 40
_SPEAKER = r"(?:^|\n)[^\n:]{1,30}: ?"


class Requests(NamedTuple):
    """Some of one character's, from one recording."""

    bodies: list[Json]
    inputs: list[str]
    """The player's line in each."""
    spoken: set[str]
    """All the lines and answers of the character, which later requests quote as history."""


class _PromptPassage(NamedTuple):
    role: str
    text: str


class _Slot(NamedTuple):
    """A passage as all the requests have it."""

    role: str
    template: Template
    is_first: bool


class _AddedMessage(NamedTuple):
    key: str
    place: int
    """Counted from the end if it is negative."""
    message: Json


@dataclass
class Redefinition:
    edits: list[Edit] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    added: list[_AddedMessage] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Newer text that is not carried over, since it stands where each turn has its own."""

    def applied(self, request: Json) -> Json | None:
        """None if the request lacks a text that is to be edited."""
        editor = Editor(self.edits)
        edited: Json = editor.edited(request)
        if len(editor.hits) < len(self.edits):
            return None
        if any(_removes_a_passage(edit) for edit in self.edits):
            edited = {key: _without_emptied(value) for key, value in edited.items()}
        for setting in self.settings:
            edited = setting.applied(edited)
        for key, place, message in self.added:
            said = edited.get(key, [])
            messages = [{"role": "user", "content": said}] if isinstance(said, str) else said
            edited = edited | {key: [*messages[:place], message, *messages[place:]]}
        return edited

    def described(self) -> Iterator[str]:
        for edit in self.edits:
            lead = " ".join(edit.before.lstrip(EDGE).split()[-3:])
            where = f" after {quoted(lead)}" if lead else ""
            yield f"{quoted(edit.old)} -> {quoted(edit.new)}{where}"
        yield from map(str, self.settings)
        yield from (f"adds the message {quoted(added.message)}" for added in self.added)
        if self.kept:
            yield f"each turn keeps its own text in place of {quoted(''.join(self.kept).strip())}"


def redefinition(dialect: Dialect, old: Requests, new: Requests) -> Redefinition:
    """Raises Refusal where the author's change and a turn's own text cannot be told apart."""
    shared = [key for key in _INSTRUCTION_KEYS if _any_has(old, key) and _any_has(new, key)]
    prompt_keys = (*shared, *dialect.dialogue_keys)
    olds, news = (
        [without(body, *prompt_keys, *_OF_THE_CONNECTION) for body in side.bodies]
        for side in (old, new)
    )
    found = Redefinition()
    for change in settings_changed(olds, news):
        if isinstance(change, Setting):
            found.settings.append(change)
        else:
            _revise(found, Template(change.olds), Template(change.news))
    knows_lines = not (_are_whole_prompts(old.inputs) or _are_whole_prompts(new.inputs))
    was, now = (_passages(side, prompt_keys, knows_lines) for side in (old, new))
    old_slots, new_slots = _slots(was), _slots(now)
    for old_slot, new_slot in _couples(old_slots, new_slots):
        _revise(found, old_slot.template, new_slot.template)
    # What is left has no counterpart. A system message may come and go with the turn's lore.
    had, has = _instruction_counts(was), _instruction_counts(now)
    if max(has) < min(had):
        gone = (str(slot.template) for slot in old_slots if slot.role == _SYSTEM)
        found.edits += [Edit(whole, "", EDGE, EDGE) for whole in gone if GAP not in whole]
    for slot in new_slots:
        if min(has) > max(had) and slot.role == _SYSTEM:
            found.added += _added(str(slot.template), new.bodies[-1], dialect)
        elif has_words(str(slot.template)):
            found.kept.append(str(slot.template).replace(GAP, "..."))
    found.edits = list(dict.fromkeys(found.edits))
    if found.edits and len(old.bodies) == len(new.bodies) == 1:
        shown = quoted((found.edits[0].new or found.edits[0].old).strip())
        raise Refusal(f"one turn on each side cannot show whether {shown} varies from turn to turn")
    return found


def _revise(found: Redefinition, old: Template, new: Template) -> None:
    edits, kept = templates.revision(old, new)
    found.edits += edits
    found.kept += kept


def _any_has(requests: Requests, key: str) -> bool:
    return any(body.get(key) for body in requests.bodies)


def _are_whole_prompts(inputs: list[str]) -> bool:
    """Where the player's line could not be found in a template, a turn's input is all of it."""
    first, *others = set(inputs)
    shared = (Prefix.similarity(first, each) + Postfix.similarity(first, each) for each in others)
    return min(shared, default=0) > _LONGEST_SHARED_SPEECH


def _passages(
    requests: Requests, keys: Sequence[str], knows_lines: bool
) -> list[list[_PromptPassage]]:
    """Of each request, with a gap for whatever was said."""
    spoken = requests.spoken if knows_lines else requests.spoken - set(requests.inputs)
    longest_first = sorted({line.strip() for line in spoken} - {""}, key=len, reverse=True)
    result = []
    for body, own_line in zip(requests.bodies, requests.inputs, strict=True):
        passages = []
        for key in keys:
            role = _SYSTEM if key in _INSTRUCTION_KEYS else "user"
            for passage in _walk(body.get(key), key, role):
                masked = _without_speech(passage.text, longest_first, own_line.strip())
                if has_words(masked):
                    passages.append(_PromptPassage(passage.role, masked))
        result.append(passages)
    return result


def _walk(value: Any, key: str, role: str) -> Iterator[_PromptPassage]:
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, key, role)
    elif isinstance(value, dict):
        own_role = _SYSTEM if value.get("role") in SYSTEM_ROLES else text(value, "role")
        is_of_a_tool = own_role in ("tool", "function") or "tool" in text(value, "type")
        for name in () if is_of_a_tool else value.keys() & {"parts", *_TEXT_KEYS}:
            yield from _walk(value[name], name, role if role == _SYSTEM else own_role or role)
    elif isinstance(value, str) and key in _TEXT_KEYS:
        yield _PromptPassage(role, value)


def _without_speech(passage: str, lines: list[str], own_line: str) -> str:
    """History comes and goes with its speakers' names, so a name goes with its line."""
    for line in lines:
        if line in passage:
            speaker = "" if line == own_line else f"(?:{_SPEAKER})?"
            passage = re.sub(rf"{speaker}(?<!\w){re.escape(line)}(?!\w)", GAP, passage)
    return passage


def _slots(requests: list[list[_PromptPassage]]) -> list[_Slot]:
    reference = min(requests, key=len)
    slots = []
    for index, (role, passage) in enumerate(reference):
        peers = [each.text for each in reference if each.role == role]
        versions = []
        for request in requests:
            texts = [each.text for each in request if each.role == role]
            if len(texts) == len(peers):
                versions.append(texts[peers.index(passage)])
            else:
                versions.append(max(texts, key=partial(likeness, passage), default=""))
        slots.append(_Slot(role, Template(versions), is_first=index == 0))
    return slots


def _couples(old: list[_Slot], new: list[_Slot]) -> Iterator[tuple[_Slot, _Slot]]:
    """The likest first. Each is taken out of its list."""

    def score(couple: tuple[_Slot, _Slot]) -> float:
        return likeness(*(str(slot.template) for slot in couple))

    for was, now in sorted(product(old, new), key=score, reverse=True):
        # Later messages that have nothing in common are history from before the recording.
        is_a_definition = was.role == _SYSTEM or (was.is_first and now.is_first)
        is_free = was.role == now.role and was in old and now in new
        if is_free and (is_a_definition or score((was, now)) >= _ALIKE):
            old.remove(was)
            new.remove(now)
            yield was, now


def _instruction_counts(requests: list[list[_PromptPassage]]) -> list[int]:
    return [sum(passage.role == _SYSTEM for passage in request) for request in requests]


def _added(passage: str, newer: Json, dialect: Dialect) -> list[_AddedMessage]:
    key = dialect.dialogue_keys[0]
    messages = items(newer, key)
    leading = len(list(takewhile(lambda each: at(each, "role") in SYSTEM_ROLES, messages)))
    for index, message in enumerate(messages):
        if list(_walk(message, key, "")) == [(_SYSTEM, passage)]:
            return [
                _AddedMessage(key, index if index < leading else index - len(messages), message)
            ]
    if has_words(passage):
        shown = quoted(passage.replace(GAP, "..."))
        raise Refusal(f"the older requests have no place or no values for the new text {shown}")
    return []


def _removes_a_passage(edit: Edit) -> bool:
    return edit.before == edit.after == EDGE and not edit.new


def _without_emptied(value: Any) -> Any:
    """A list of messages or of parts, without the instructions that were edited away."""
    if not isinstance(value, list):
        return value
    emptied = [(_SYSTEM, "")], [("", "")]
    return [item for item in value if list(_walk(item, "", "")) not in emptied]
