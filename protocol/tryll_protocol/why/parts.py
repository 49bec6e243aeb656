"""A prompt's natural parts: its lines, the sentences of its long lines, lore hits and tools.

Parts never overlap, and between them they hold every word of the prompt.
"""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from tryll_protocol.providers.model import SYSTEM_ROLES
from tryll_protocol.turns.turn import Node, Turn
from tryll_protocol.why.wording import Span, sentences, trimmed

PartKind = Literal["system", "lore", "user", "assistant", "result", "player", "tool"]

_LINE = re.compile(r".+")
_LONG_LINE = 160
_FEW_LINES = 3
_SHORTEST_LORE = 8
_KINDS: dict[str, PartKind] = {"assistant": "assistant", "tool": "result"}
_KINDS |= dict.fromkeys(SYSTEM_ROLES, "system")


class Part(Struct, frozen=True, kw_only=True):
    text: str
    where: str
    """For people, as in `system prompt, line 12`."""
    kind: PartKind
    message: int | None = None
    """The index in the node's prompt. None for a tool."""
    start: int = 0
    end: int = 0
    """Of `text` in that message's content, in code points."""
    tool: str = ""


def parts_of(turn: Turn, node: Node) -> list[Part]:
    """The parts of the prompt in order, and then the tools that the node was offered."""
    lore = {
        hit.text.strip(): hit.id
        for each in turn.nodes
        for hit in (each.retrieval.hits if each.retrieval else ())
        if len(hit.text.strip()) >= _SHORTEST_LORE
    }
    player = _players_line(turn, node)
    parts = [
        part
        for index in range(len(node.prompt))
        for part in _message_parts(node, index, lore, player.get(index))
    ]
    for tool in turn.tools:
        if tool.node in ("", node.name):
            text = f"{tool.name}: {tool.description}".removesuffix(": ")
            parts.append(
                Part(text=text, where=f"the tool {tool.name}", kind="tool", tool=tool.name)
            )
    return parts


def _players_line(turn: Turn, node: Node) -> dict[int, Span]:
    """Its last place in the prompt, by message. A long input is a whole template, and no line."""
    said = (turn.input or "").strip()
    if not (said and turn.is_dialogue) or len(_LINE.findall(said)) > _FEW_LINES:
        return {}
    for index, message in reversed(list(enumerate(node.prompt))):
        start = message.content.rfind(said)
        if start >= 0 and message.role not in _KINDS:
            return {index: (start, start + len(said))}
    return {}


def _message_parts(
    node: Node, index: int, lore: dict[str, str], player: Span | None
) -> Iterator[Part]:
    content, role = node.prompt[index].content, node.prompt[index].role
    own_kind = _KINDS.get(role, "user")
    is_short = len(_LINE.findall(content)) <= _FEW_LINES
    has_lines = "\n" in content.strip()
    line, counted = 1, 0
    for (start, end), hit in _spans(content, lore, by_sentence=is_short and own_kind == "system"):
        line, counted = line + content.count("\n", counted, start), start
        kind, where = own_kind, _title(node, index) + f", line {line}" * has_lines
        if player and start < player[1] and player[0] < end:
            kind, where = "player", "the player's line"
        elif hit is not None:
            kind, where = "lore", f"lore {hit}, in {where}"
        yield Part(
            text=content[start:end], where=where, kind=kind, message=index, start=start, end=end
        )


def _spans(
    content: str, lore: dict[str, str], by_sentence: bool
) -> Iterator[tuple[Span, str | None]]:
    """Each with the id of the lore hit that it is. A hit stays whole, however long."""
    hits = sorted((content.find(text), text) for text in lore if text in content)
    position = 0
    for start, text in hits:
        if start >= position:
            yield from ((span, None) for span in _lines(content, position, start, by_sentence))
            position = start + len(text)
            yield (start, position), lore[text]
    yield from ((span, None) for span in _lines(content, position, len(content), by_sentence))


def _lines(content: str, start: int, end: int, by_sentence: bool) -> Iterator[Span]:
    for line in _LINE.finditer(content, start, end):
        if by_sentence or len(line[0]) > _LONG_LINE:
            yield from ((line.start() + a, line.start() + b) for a, b in sentences(line[0]))
        else:
            yield from trimmed(content, *line.span())


def _title(node: Node, index: int) -> str:
    role = node.prompt[index].role
    if role in SYSTEM_ROLES and index == 0:
        return "system prompt"
    if len(node.prompt) == 1:
        return "the prompt"
    whose = "a tool's result" if role == "tool" else role
    return f"message {index + 1} ({whose})"
