"""What is read, and what comes of it."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from tryll_protocol.providers.model import ChatMessage, FunctionCall, ModelRequest

VERSION = 1
"""Raise it when a call would be read or linked in another way. Indexes are then rebuilt."""

DIALOGUE = "dialogue"
KINDS = (DIALOGUE, "summary", "rating", "embedding", "transcription", "speech", "warm_up", "other")
"""What a call was for. All but the first are side calls."""


class CallText(Struct, kw_only=True, dict=True):
    """The words of one call."""

    request: ModelRequest
    answer: str = ""
    tool_calls: list[FunctionCall] = []
    answer_link: str = ""
    is_answered: bool = False
    """The answer came to a good end."""
    path: str = ""
    has_dialect: bool = True
    not_dialogue: str = ""
    """What on the wire shows that it is none."""
    character: str = ""
    """The name that the game gave."""
    input: str | None = None
    """The player's words, where the protocol itself tells them from the rest."""

    @cached_property
    def prompt_text(self) -> str:
        return "\n".join(message.content for message in self.request.prompt)

    @cached_property
    def history(self) -> list[ChatMessage]:
        """The earlier answers that it resends as the assistant's messages."""
        return [message for message in self.request.prompt[:-1] if message.role == "assistant"]


class Link(Struct, array_like=True, omit_defaults=True):
    """A turn's place among the others. It holds ids and a digest, and no words."""

    conversation: str
    """The id of the conversation's first turn."""
    definition: str
    """A digest of what the character was first told."""
    parent: str = ""
    """The turn whose answer it resends."""
    child: str = ""
    """For a conversation's first turn, the first that resends its answer."""
    sibling: str = ""
    """A turn of another conversation, made from the same template."""
    contrast: str = ""
    """A turn of a like template whose first sentence differs, as another character's would."""
    quotes: str = ""
    """The last turn of a talk that it quotes under another template."""


Relation = Literal["parent", "child", "sibling", "contrast"]


class Context(NamedTuple):
    """A turn's neighbours, each of which is loaded only if it is asked for."""

    link: Link
    load: Callable[[str], CallText | None]

    def get(self, relation: Relation) -> CallText | None:
        turn = getattr(self.link, relation)
        return self.load(turn) if turn else None

    def all(self, *relations: Relation) -> list[CallText]:
        return [call for call in map(self.get, relations) if call]


class SpokenLine(Struct, frozen=True):
    speaker: str
    """Empty for the turn's own character."""
    text: str


class InlineCommand(Struct, omit_defaults=True):
    """An order to the game that the model wrote among its words."""

    name: str
    arguments_json: str
    step: int = 0
    result: str | None = None


class Reading(Struct, kw_only=True, omit_defaults=True):
    """As an export has it, under `debug_info.reading`. The input is in the turn's first message."""

    version: int
    kind: str
    conversation: str
    definition: str = ""
    follows: str = ""
    speaker: str = ""
    addresser: str = ""
    input: str = ""
    is_input_a_prompt: bool = False
    """The player's line was not found in it, and it may be a whole template."""
    said: list[SpokenLine] | None = None
    """None if all of the answer is spoken, and by the turn's character."""
    commands: list[InlineCommand] = []
    how: dict[str, str] = {}
    """The evidence for each guess, in fixed words that quote nothing."""


class ReadingRule(Struct, frozen=True):
    """One line of the user's `[reading]`."""

    key: str
    template: str
    place: str = ""
    """Its file and line, for messages."""

    def __str__(self) -> str:
        return f"{self.place}: [reading] {self.key} = {self.template!r}"


ReadingRules = tuple[ReadingRule, ...]
