"""How a prompt changed from one turn to another."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from tryll_protocol.turns.turn import Node, PromptMessage, Turn

Change = Literal["same", "removed", "added"]

_WORDS = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+ ?|\s+|.")
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""
_MAX_WORDS = 2000


class Line(Struct):
    change: Change
    text: str


class MessageDiff(Struct):
    change: Literal[Change, "changed"]
    role: str
    lines: list[Line]


class PromptDiff(Struct):
    node: str
    messages: list[MessageDiff]

    @property
    def changed(self) -> bool:
        return any(message.change != "same" for message in self.messages)


def diff_turns(old: Turn, new: Turn) -> list[PromptDiff]:
    """One diff for each run of a node that had a prompt in either turn."""
    before, after = ([node for node in turn.nodes if node.prompt] for turn in (old, new))
    if len(before) == len(after) == 1 and before[0].type == after[0].type:
        return [_diff_nodes(before[0], after[0])]
    diffs = []
    for node in after:
        index = next((i for i, other in enumerate(before) if other.name == node.name), None)
        diffs.append(
            _diff_nodes(Node(name=node.name) if index is None else before.pop(index), node)
        )
    return diffs + [_diff_nodes(node, Node(name=node.name)) for node in before]


def diff_prompts(old: list[PromptMessage], new: list[PromptMessage]) -> list[MessageDiff]:
    a, b = ([(message.role, spell(message)) for message in prompt] for prompt in (old, new))
    diffs: list[MessageDiff] = []
    for tag, i, i_end, j, j_end in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if tag == "equal":
            diffs += (_whole("same", message) for message in old[i:i_end])
        else:
            diffs += _replaced(old[i:i_end], new[j:j_end])
    return diffs


def diff_words(old: str, new: str) -> list[Line]:
    """Runs of words. Without the added ones they spell `old`, and without the removed `new`."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    # In a long text, matching on its commonest words too would take quadratic time.
    matcher = SequenceMatcher(None, before, after, autojunk=len(after) > _MAX_WORDS)
    runs = []
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        runs.append(Line("same" if tag == "equal" else "removed", "".join(before[i:i_end])))
        if tag != "equal":
            runs.append(Line("added", "".join(after[j:j_end])))
    return [run for run in runs if run.text]


def spell(message: PromptMessage) -> str:
    """A message's text, then its tool calls."""
    calls = (f"{call.get('name')}({call.get('arguments_json', '')})" for call in message.tool_calls)
    return "\n".join(filter(None, (message.content, *calls)))


def _diff_nodes(old: Node, new: Node) -> PromptDiff:
    name = new.name if old.name == new.name else f"{old.name} -> {new.name}"
    return PromptDiff(name, diff_prompts(old.prompt, new.prompt))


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
    lines = [Line(change, line) for line in spell(message).split("\n")]
    return MessageDiff(change, message.role, lines)


def _lines(old: str, new: str) -> Iterator[Line]:
    before, after = old.split("\n"), new.split("\n")
    for tag, i, i_end, j, j_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag == "equal":
            yield from (Line("same", line) for line in before[i:i_end])
        else:
            yield from (Line("removed", line) for line in before[i:i_end])
            yield from (Line("added", line) for line in after[j:j_end])
