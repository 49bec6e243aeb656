"""How what a model was given changed from one turn to another: messages, tools and parameters."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, Literal

from msgspec import Struct

from tryll_protocol.turns.turn import Node, PromptMessage, Tool, Turn

Change = Literal["same", "removed", "added"]

_WORDS = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+ ?|\s+|.")
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""
_MAX_WORDS = 2000
_MEASURED = "time_to_first_audio_ms"
"""Tryll reports it among a node's parameters."""


class DiffPart(Struct):
    change: Change
    text: str


class MessageDiff(Struct):
    change: Literal[Change, "changed"]
    role: str
    lines: list[DiffPart]


class PromptDiff(Struct):
    node: str
    messages: list[MessageDiff]

    @property
    def changed(self) -> bool:
        return any(message.change != "same" for message in self.messages)


def diff_turns(old: Turn, new: Turn) -> list[PromptDiff]:
    """One diff for each run of a node that had a prompt in either turn."""
    diffs = []
    for before, after in _paired(old, new):
        if before and after:
            name = after.name if before.name == after.name else f"{before.name} -> {after.name}"
            messages = diff_prompts(before.prompt, after.prompt)
            setup = diff_prompts(setup_of(before, old), setup_of(after, new))
            messages += (part for part in setup if part.change != "same")
            diffs.append(PromptDiff(name, messages))
        elif before:
            diffs.append(PromptDiff(before.name, diff_prompts(before.prompt, [])))
        elif after:
            diffs.append(PromptDiff(after.name, diff_prompts([], after.prompt)))
    return diffs


def setup_of(node: Node, turn: Turn) -> list[PromptMessage]:
    """What a model was given beside its prompt, as text: each tool, and then its parameters."""
    tools = [tool for tool in turn.tools if tool.node in ("", node.name)]
    parts = [PromptMessage(f"{tool.name}()", _described(tool)) for tool in tools]
    ignored = {_MEASURED, "tools"} if tools else {_MEASURED}
    settings = {name: value for name, value in node.parameters.items() if name not in ignored}
    if settings:
        parts.append(PromptMessage("parameters", "\n".join(_leaves(settings))))
    return parts


def diff_prompts(old: list[PromptMessage], new: list[PromptMessage]) -> list[MessageDiff]:
    a, b = ([(message.role, spell(message)) for message in prompt] for prompt in (old, new))
    diffs: list[MessageDiff] = []
    for tag, i, i_end, j, j_end in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if tag == "equal":
            diffs += (_whole("same", message) for message in old[i:i_end])
        else:
            diffs += _replaced(old[i:i_end], new[j:j_end])
    return diffs


def diff_words(old: str, new: str) -> list[DiffPart]:
    """Runs of words. Without the added ones they spell `old`, and without the removed `new`."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    # In a long text, matching on its commonest words too would take quadratic time.
    matcher = SequenceMatcher(None, before, after, autojunk=len(after) > _MAX_WORDS)
    runs = []
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        runs.append(DiffPart("same" if tag == "equal" else "removed", "".join(before[i:i_end])))
        if tag != "equal":
            runs.append(DiffPart("added", "".join(after[j:j_end])))
    return [run for run in runs if run.text]


def spell(message: PromptMessage) -> str:
    """A message's text, then its tool calls."""
    calls = (f"{call.get('name')}({call.get('arguments_json', '')})" for call in message.tool_calls)
    return "\n".join(filter(None, (message.content, *calls)))


def _paired(old: Turn, new: Turn) -> Iterator[tuple[Node | None, Node | None]]:
    """By name. A lone prompt on each side is a pair if its nodes are of one type."""
    before, after = ([node for node in turn.nodes if node.prompt] for turn in (old, new))
    if len(before) == len(after) == 1 and before[0].type == after[0].type:
        yield before[0], after[0]
        return
    for node in after:
        index = next((i for i, other in enumerate(before) if other.name == node.name), None)
        yield None if index is None else before.pop(index), node
    yield from ((node, None) for node in before)


def _described(tool: Tool) -> str:
    declared = (f"{each.name} ({each.type}): {each.description}" for each in tool.parameters)
    return "\n".join([tool.description, *(_leaves(tool.schema) if tool.schema else declared)])


def _leaves(table: dict[str, Any], path: str = "") -> Iterator[str]:
    """A line for each value, in an order that does not depend on how the game wrote them."""
    for name, value in sorted(table.items()):
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{path}{name}.")
        else:
            yield f"{path}{name}: {json.dumps(value, ensure_ascii=False)}"


def _replaced(old: list[PromptMessage], new: list[PromptMessage]) -> Iterator[MessageDiff]:
    """Messages in the same place with the same role are one message, edited."""
    edited = 0
    for before, after in zip(old, new, strict=False):
        if before.role != after.role:
            break
        edited += 1
        yield MessageDiff("changed", after.role, list(_lines(spell(before), spell(after))))
    yield from (_whole("removed", message) for message in old[edited:])
    yield from (_whole("added", message) for message in new[edited:])


def _whole(change: Change, message: PromptMessage) -> MessageDiff:
    lines = [DiffPart(change, line) for line in spell(message).split("\n")]
    return MessageDiff(change, message.role, lines)


def _lines(old: str, new: str) -> Iterator[DiffPart]:
    before, after = old.split("\n"), new.split("\n")
    for tag, i, i_end, j, j_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag == "equal":
            yield from (DiffPart("same", line) for line in before[i:i_end])
        else:
            yield from (DiffPart("removed", line) for line in before[i:i_end])
            yield from (DiffPart("added", line) for line in after[j:j_end])
