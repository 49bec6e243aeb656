"""What a request to a model server asks, in the form in which a replay compares requests.

A recorded request and a live one are read by the same code, from the body alone. What was guessed
about a recorded turn, such as which words were the player's, plays no part.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from tryll_protocol.providers import llama
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import NOT_RECORDED, SYSTEM_ROLES, ChatMessage, ModelRequest
from tryll_protocol.resending.built_answers import applied_template
from tryll_protocol.resending.nearest import sentences_of
from tryll_protocol.resending.removed import DROPPED
from tryll_protocol.tryll.wire.message import is_omitted
from tryll_protocol.turns.turn import Node
from tryll_protocol.values import Json, text

_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, kw_only=True)
class CallQuestion:
    """Two are equal if they have the same prompt, however the answer is to be sent."""

    route: str
    """The dialect's name, or the path of a route that no dialect reads."""
    line: str
    """The last user message. On a route that no dialect reads, the whole body."""
    system: tuple[str, ...] = ()
    history: tuple[str, ...] = ()
    """The other messages, and then the names of the model and its tools."""
    tool_round: int = 0
    """How many times tools have been answered since the line."""
    call_ids: frozenset[str] = frozenset()
    """Those of the tool calls that it answers."""
    link: str = ""
    """Names the earlier answer that it follows, where the server keeps the history."""
    is_warm_up: bool = False

    @property
    def context(self) -> tuple[str, ...]:
        return self.system + self.history

    def distance(self, other: "CallQuestion") -> int:
        """How many sentences only one of the two contexts has."""
        return len(self._context_sentences ^ other._context_sentences)

    @cached_property
    def _context_sentences(self) -> frozenset[str]:
        # A clock or a position differs in every run, so numbers would agree only by chance.
        sentences = (sentence for message in self.context for sentence in sentences_of(message))
        return frozenset(sys.intern(_NUMBER.sub("0", sentence)) for sentence in sentences)


def question_of(target: str, body: Json | None) -> CallQuestion | None:
    """`body` is None if it is not JSON. Gives None for a request that asks for no answer."""
    dialect = dialect_for(target)
    if dialect is None:
        line = NOT_RECORDED if body is None else "\n".join(_members(_with_holes(body), ""))
        return CallQuestion(route=target.partition("?")[0].rstrip("/"), line=line)
    request = dialect.read_request(_with_holes(body), target) if body else None
    return _of_request(dialect.name, request) if request else None


def recorded_question(node: Node) -> CallQuestion | None:
    """A replay applies a template of its own, so a recorded prompt is put in that one too."""
    if node.exchange is None:
        return None
    target, body = node.exchange.path, node.exchange.request
    if body and node.prompt and dialect_for(target) is llama.DIALECT:
        # A node has the messages that the server was asked to put in its template, if it was.
        messages = [{"role": each.role, "content": each.content} for each in node.prompt]
        request = llama.DIALECT.read_request(body, target) or ModelRequest()
        in_text = [each.content for each in request.prompt]
        if in_text != [each.content for each in node.prompt]:
            body = body | applied_template({"messages": messages})
    return question_of(target, body)


def _of_request(route: str, request: ModelRequest) -> CallQuestion:
    dialogue, results = request.dialogue, request.results
    in_line = set(map(id, request.inputs))
    others = [message for message in request.prompt if id(message) not in in_line]
    history = [_text_of(message) for message in others if message.role not in SYSTEM_ROLES]
    history += [text(request.parameters, "model_name"), *(tool.name for tool in request.tools)]
    since_line = takewhile(lambda message: message.role != "user", reversed(dialogue))
    rounds = sum(bool(message.tool_calls) for message in since_line)
    return CallQuestion(
        route=route,
        line=request.input,
        system=tuple(_text_of(message) for message in others if message.role in SYSTEM_ROLES),
        history=tuple(history),
        tool_round=max(rounds, 1) if results else 0,
        call_ids=frozenset(result.call_id for result in results if result.call_id),
        link=request.link,
        is_warm_up=request.is_warm_up,
    )


def _text_of(message: ChatMessage) -> str:
    """Interned, since each request of a conversation repeats the messages of the one before."""
    return sys.intern("\n".join([message.content, *(call.name for call in message.tool_calls)]))


def _with_holes(value: Any) -> Any:
    """A body in which each member that was taken out is a text that matches anything."""
    if is_omitted(value):
        return NOT_RECORDED
    if isinstance(value, list):
        return [_with_holes(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key.removesuffix(DROPPED): NOT_RECORDED if key.endswith(DROPPED) else _with_holes(item)
        for key, item in value.items()
    }


def _members(value: Any, path: str) -> Iterator[str]:
    """One line for each value of a body, whatever the order of its keys."""
    if isinstance(value, dict) and value:
        for key in sorted(value):
            yield from _members(value[key], f"{path}/{key}")
    elif isinstance(value, list) and any(isinstance(item, str | dict | list) for item in value):
        for item in value:
            yield from _members(item, path)
    else:
        yield f"{path}: {value}"
