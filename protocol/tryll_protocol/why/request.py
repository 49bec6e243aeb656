"""A recorded call to a model, made again with its prompt changed.

The game's own body is edited in place, so all else in it stays as it was, in any dialect. No
dialect is known here by name: each string that may be prompt text is swapped for a mark, and the
dialect's own reader shows in which message each mark turns up.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from msgspec.structs import replace

from tryll_protocol.errors import Refusal
from tryll_protocol.providers import gemini
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import SYSTEM_ROLES, Dialect
from tryll_protocol.resending.removed import has_loss, with_stand_ins
from tryll_protocol.turns.turn import Exchange, Node, Turn
from tryll_protocol.values import Json, at, text
from tryll_protocol.why.as_chat import CHAT_PATH, chat_body
from tryll_protocol.why.parts import Part

_Path = tuple[str | int, ...]

NOTHING = "…"
"""Stands for a message that must be there and has no words left. Servers refuse an empty one."""

_MARK = re.compile("\ue000(\\d+)\ue000")
_TOOL_LISTS = ("tools", "functions", "functionDeclarations")
_TOOL_CHOICES = ("tool_choice", "function_call", "toolConfig", "parallel_tool_calls")
_NOT_TEXT = frozenset({"role", "type", "name", "model", "id", "arguments", *_TOOL_LISTS})
_LEAVES_A_TRACE = ("conversation", "mcp_servers", "background")
"""With these a server would add to the game's own conversation, or act by itself."""


class _BodyStretch(NamedTuple):
    """A stretch of a message that stands, as it is, within one string of the body."""

    path: _Path
    offset: int
    """In that string."""
    start: int
    end: int


class _Replacement(NamedTuple):
    message: int
    start: int
    end: int
    text: str = ""


class EditableRequest:
    def __init__(self, turn: Turn, node: Node, model: str = "") -> None:
        """`model` replaces the recorded one. Raises Refusal if the request was not kept whole."""
        self._node = node
        self.notes: list[str] = []
        """How what is sent differs from what the game sent."""
        recorded = node.exchange
        dialect = dialect_for(recorded.path) if recorded else None
        if recorded and recorded.request and dialect:
            self.exchange, body = recorded, deepcopy(dialect.respell(recorded.request))
        else:
            dialect, body = dialect_for(CHAT_PATH), chat_body(turn, node)
            self.exchange = Exchange(dialect="openai.chat", path=CHAT_PATH)
            self.notes.append("The recorded prompt is sent as an OpenAI-style chat.")
        if has_loss(body):
            raise Refusal(f"part of the request of {turn.id} was left out of the recording")
        assert dialect
        self._body = self._made_safe(body)
        if model and dialect is gemini.DIALECT:  # it names the model in the path
            self.exchange = replace(
                self.exchange, path=gemini.with_model(self.exchange.path, model)
            )
        elif model:
            self._body["model"] = model
        self._pieces = _locate(dialect, self.exchange.path, self._body, node)

    def can_leave_out(self, part: Part) -> bool:
        if part.message is None:
            return any(_tool_name(tool) == part.tool for tool in _tools_in(self._body))
        return any(p.start < part.end and part.start < p.end for p in self._pieces[part.message])

    def without(self, parts: Collection[Part], kept_tool: str = "") -> Json:
        """`kept_tool`, and a tool that the request demands, lose only their description."""
        edits = [_Replacement(p.message, p.start, p.end) for p in parts if p.message is not None]
        body = self._edited([self._with_line_end(edit) for edit in edits])
        demanded = repr([body.get(key) for key in _TOOL_CHOICES])
        names = {part.tool for part in parts if part.tool}
        kept = {name for name in names if name == kept_tool or repr(name) in demanded}
        for tool in _tools_in(body):
            if _tool_name(tool) in kept:
                tool.get("function", tool).pop("description", None)
        _drop_tools(body, [tool for tool in _tools_in(body) if _tool_name(tool) in names - kept])
        return body

    def with_contents(self, contents: Sequence[str]) -> Json:
        """`contents` has a text for each message of the node's prompt. Raises Refusal."""
        prompt, edits = self._node.prompt, []
        if len(contents) != len(prompt):
            raise Refusal(f"the prompt has {len(prompt)} messages, and {len(contents)} were given")
        for index, (message, new) in enumerate(zip(prompt, contents, strict=True)):
            if new != message.content:
                if not self._pieces[index]:
                    raise Refusal(f"message {index + 1} is not text that the request holds")
                edits.append(_Replacement(index, 0, len(message.content), new))
        return self._edited(edits)

    def _made_safe(self, body: Json) -> Json:
        """Samples must be independent, and must leave nothing behind on the server."""
        for settings in (body, body.get("options"), body.get("generationConfig")):
            if isinstance(settings, dict):
                for key in ("seed", "sampler_seed", "n", "candidateCount"):
                    settings.pop(key, None)
        if "store" in body or "input" in body:
            body["store"] = False
        dropped = [key for key in _LEAVES_A_TRACE if body.pop(key, None)]
        hosted = [tool for tool in _tools_in(body) if _is_run_by_the_server(tool)]
        _drop_tools(body, hosted)
        dropped += [text(tool, "type") or next(iter(tool), "") for tool in hosted]
        if dropped:
            self.notes.append(f"Not sent, since the server would act on it: {', '.join(dropped)}.")
        if body.get("previous_response_id") or body.get("context"):
            self.notes.append("The earlier talk is not in the request as text, and is not tested.")
        return body

    def _with_line_end(self, edit: _Replacement) -> _Replacement:
        """A whole line takes its line break along, so that no run of blank lines is left."""
        content = self._node.prompt[edit.message].content
        begins_line = edit.start == 0 or content[edit.start - 1] == "\n"
        return edit._replace(end=edit.end + (begins_line and content.startswith("\n", edit.end)))

    def _edited(self, edits: list[_Replacement]) -> Json:
        by_message: dict[int, list[_Replacement]] = defaultdict(list)
        for edit in sorted(edits):
            by_message[edit.message].append(edit)
        new_texts: dict[_BodyStretch, str] = {}
        emptied: set[int] = set()
        spare_blocks: list[_Path] = []
        for index, own in by_message.items():
            texts = _rewritten(self._node.prompt[index].content, self._pieces[index], own)
            blank = [piece.path for piece, left in texts.items() if not left.strip()]
            if blank and len(blank) == len(texts):
                emptied.add(index)
                blank.pop(0)  # a message needs one block
            spare_blocks += [path[:-1] for path in blank if path[-1] == "text"]
            new_texts |= texts
        body = deepcopy(self._body)
        # From the end, so that a change moves no piece that is still to come.
        for piece in sorted(new_texts, key=lambda each: each.offset, reverse=True):
            holder, key = _holder(body, piece.path)
            before, after = piece.offset, piece.offset + piece.end - piece.start
            new = new_texts[piece] if new_texts[piece].strip() else NOTHING
            holder[key] = holder[key][:before] + new + holder[key][after:]
        for path in sorted(spare_blocks, reverse=True):
            holder, key = _holder(body, path)
            del holder[key]
        self._drop_messages(body, emptied)
        result: Json = with_stand_ins(body)
        return result

    def _drop_messages(self, body: Json, emptied: set[int]) -> None:
        """Only where the roles still alternate afterwards, as some servers demand.

        A model that saw a history of bare `NOTHING`s would learn to answer so.
        """
        prompt = self._node.prompt
        plain = {i for i in emptied if not prompt[i].tool_calls and i < len(prompt) - 1}
        dropped = {index for index in plain if prompt[index].role in SYSTEM_ROLES}
        for index in sorted(plain):
            roles = {prompt[index].role, prompt[index + 1].role}
            if index + 1 in plain and index not in dropped and roles == {"user", "assistant"}:
                pair = {index, index + 1}
                dropped |= pair if all(self._place_of(body, each) for each in pair) else set()
        places = {place for index in dropped if (place := self._place_of(body, index))}
        for key, position in sorted(places, reverse=True):
            del body[key][position]

    def _place_of(self, body: Json, index: int) -> tuple[str, int] | None:
        """The item of a list of messages that holds this message and no other."""
        key, *rest = self._pieces[index][0].path
        if not (rest and isinstance(key, str) and isinstance(rest[0], int)):
            return None
        neighbours = (p for i in (index - 1, index + 1) if i >= 0 for p in self._pieces[i])
        is_shared = any(piece.path[:2] == (key, rest[0]) for piece in neighbours)
        return (key, rest[0]) if at(body[key][rest[0]], "role") and not is_shared else None


def _rewritten(
    content: str, pieces: list[_BodyStretch], edits: list[_Replacement]
) -> dict[_BodyStretch, str]:
    """What is left of each piece. An edit's new text goes to the first piece that it touches."""
    texts, placed = {}, set()
    for piece in pieces:
        kept, position = [], piece.start
        for edit in edits:
            if edit.start < piece.end and piece.start < edit.end:
                kept += [content[position : edit.start], "" if edit in placed else edit.text]
                position = edit.end
                placed.add(edit)
        texts[piece] = "".join(kept) + content[position : piece.end]
    return texts


def _locate(dialect: Dialect, target: str, body: Json, node: Node) -> list[list[_BodyStretch]]:
    """For each message of the node's prompt, where its text stands in the body."""
    strings = list(_strings(body))
    marked = deepcopy(body)
    for number, (path, _) in enumerate(strings):
        holder, key = _holder(marked, path)
        holder[key] = f"\ue000{number}\ue000"
    groups = [
        [strings[int(number)] for number in _MARK.findall(content)]
        for content in _contents(dialect, target, marked)
    ]
    contents = [message.content for message in node.prompt]
    if len(groups) == len(contents):
        pieces = [list(_within(*message)) for message in zip(contents, groups, strict=True)]
    else:
        pieces = [[] for _ in contents]
    unplaced = [index for index, own in enumerate(pieces) if contents[index] and not own]
    used = {piece.path for own in pieces for piece in own}
    templates = [string for group in groups for string in group if string[0] not in used]
    found = _in_template([contents[index] for index in unplaced], templates)
    for index, own in zip(unplaced, found, strict=True):
        pieces[index] = own
    return pieces


def _contents(dialect: Dialect, target: str, body: Json) -> list[str]:
    request = dialect.read_request(body, target)
    return [message.content for message in request.prompt] if request else []


def _within(content: str, strings: list[tuple[_Path, str]]) -> Iterator[_BodyStretch]:
    """A message that is made of these strings."""
    position = 0
    for path, string in strings:
        start = content.find(string, position)
        if start >= 0:
            position = start + len(string)
            yield _BodyStretch(path, 0, start, position)


def _in_template(
    contents: list[str], strings: list[tuple[_Path, str]]
) -> Iterator[list[_BodyStretch]]:
    """Messages that the game has joined into one text, between the marks of a chat template."""
    positions = [0] * len(strings)
    for content in contents:
        for number, (path, string) in enumerate(strings):
            start = _find_between_marks(string, content, positions[number])
            if start >= 0:
                positions[number] = start + len(content)
                yield [_BodyStretch(path, start, 0, len(content))]
                break
        else:
            yield []


def _find_between_marks(template: str, content: str, position: int) -> int:
    """The marks have words of their own, such as `end`, which may be all that a message says."""
    start = template.find(content, position)
    while start >= 0:
        before, after = template[:start][-1:], template[start + len(content) :][:1]
        if before in " \n>]" and after in " \n<[":
            break
        start = template.find(content, start + 1)
    return start


def _strings(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, str) and value:
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(item, (*path, index))
    elif isinstance(value, dict):
        for key in value.keys() - _NOT_TEXT:
            yield from _strings(value[key], (*path, key))


def _holder(body: Json, path: _Path) -> tuple[Any, str | int]:
    holder: Any = body
    for key in path[:-1]:
        holder = holder[key]
    return holder, path[-1]


def _tool_lists(holder: Json) -> Iterator[tuple[Json, str]]:
    """Gemini nests a list of functions in each item of its list of tools. Inner ones come first."""
    for key in _TOOL_LISTS:
        if isinstance(holder.get(key), list):
            for item in holder[key]:
                yield from _tool_lists(item) if isinstance(item, dict) else ()
            yield holder, key


def _tools_in(body: Json) -> list[Json]:
    items = (item for holder, key in _tool_lists(body) for item in holder[key])
    return [item for item in items if isinstance(item, dict) and not any(_tool_lists(item))]


def _drop_tools(body: Json, tools: list[Json]) -> None:
    if not tools:
        return
    for holder, key in list(_tool_lists(body)):
        holder[key] = [item for item in holder[key] if item and item not in tools]
        if not holder[key]:
            del holder[key]
    if not _tools_in(body):
        for key in _TOOL_CHOICES:
            body.pop(key, None)


def _tool_name(tool: Json) -> str:
    return text(tool, "function", "name") or text(tool, "custom", "name") or text(tool, "name")


def _is_run_by_the_server(tool: Json) -> bool:
    """Such as a web search. A tool that the game runs is a named function."""
    return text(tool, "type") not in ("", "function", "custom") or not _tool_name(tool)
