"""What the code that follows a wire tells the recorder, and whether that is recording."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol

from tryll_protocol.calls.call import Call
from tryll_protocol.calls.entries import Entry
from tryll_protocol.tryll.wire.message import Message

Mark = int | None
"""When some words were heard: the number of erasures by then, or None if not while recording."""


class OpenCall(Protocol):
    """Takes all of a call, and keeps what it may."""

    call: Call
    awaits_remark: bool
    """Its turn should stay open after its end, until `settle`."""

    def add(self, entry: Entry) -> None: ...

    def add_piece(self, piece: bytes) -> None: ...

    def settle(self) -> None:
        """Nothing more will come of it. If it has no end, we cannot say how it ended."""


class Listener(ABC):
    """Whoever holds words for later takes a `mark`, and may store them only while it is `kept`."""

    def __init__(self) -> None:
        self.now = 0
        """Microseconds."""
        self.recording = True
        self.erasures = 0

    def mark(self) -> Mark:
        return self.erasures if self.recording else None

    def extend(self, mark: Mark) -> Mark:
        """The mark of words that began at `mark` and go on now."""
        return mark if mark == self.mark() else None

    def kept(self, mark: Mark) -> bool:
        return mark == self.erasures

    @abstractmethod
    def begin(self, call: Call, asked: Mark, tags: Mapping[str, str]) -> OpenCall: ...

    @abstractmethod
    def message(self, message: Message) -> None:
        """One that belongs to no call, such as the size of the player's audio."""

    @abstractmethod
    def withhold(self, said: str) -> None:
        """Words that no call will show, since they came while we were not recording."""

    @abstractmethod
    def count(self, route: str) -> None:
        """A request that no dialect reads."""

    @abstractmethod
    def unread(self, explanation: str) -> None:
        """The explanation never quotes what could not be read."""

    @abstractmethod
    def lost(self) -> None:
        """Bytes went by unseen."""
