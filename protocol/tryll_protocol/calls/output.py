"""What a translator has to tell the recorder, and whether the recorder is listening."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.message import Message, Payload


class Translated(NamedTuple):
    at: int
    message: Message
    tags: Mapping[str, str] = {}
    provisional: bool = False
    """A TurnComplete that the turn's next message, if one comes, takes back."""


class Named(NamedTuple):
    agent_id: int
    name: str


class Spoken(NamedTuple):
    """A turn in this dialect is being recorded."""

    dialect: str


class Ended(NamedTuple):
    """Nothing more will come of this agent's open turn."""

    agent_id: int


class Unread(NamedTuple):
    """The explanation never quotes what could not be read."""

    explanation: str


class Passed(NamedTuple):
    """A request that is no turn."""

    route: str


class Lost(NamedTuple):
    """Bytes went by unseen."""


Item = Translated | Named | Spoken | Ended | Unread | Passed | Lost

Mark = int | None
"""When some words were heard: the number of erasures by then, or None if not while recording."""


class Ids(Protocol):
    """The last ids given out. They are kept elsewhere, to outlive a translator."""

    last_model_agent: int
    last_model_request: int


class Output:
    """The recorder drops messages while it is paused. But a turn's last message repeats its
    words, so translators `mark` what they hold, and repeat only what is still `kept`."""

    def __init__(self, ids: Ids) -> None:
        self.items: list[Item] = []
        self.now = 0
        """Microseconds."""
        self.recording = True
        self.erasures = 0
        self._ids = ids

    def send(self, dir: Direction, type: str, **payload: object) -> None:
        self.items.append(Translated(self.now, Message(type, dir, Payload(payload))))

    def take(self) -> list[Item]:
        items, self.items = self.items, []
        return items

    def mark(self) -> Mark:
        return self.erasures if self.recording else None

    def extend(self, mark: Mark) -> Mark:
        """The mark of words that began at `mark` and go on now."""
        return mark if mark == self.mark() else None

    def kept(self, mark: Mark) -> bool:
        return mark == self.erasures

    def agent_id(self) -> int:
        self._ids.last_model_agent += 1
        return self._ids.last_model_agent

    def request_id(self) -> int:
        self._ids.last_model_request += 1
        return self._ids.last_model_request
