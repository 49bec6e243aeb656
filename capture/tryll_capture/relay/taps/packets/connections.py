"""Keeps Tryll's connections out of all that was captured, and lets the rest fall through.

Of other traffic it remembers only addresses, in memory, and tells nobody.
"""

from collections.abc import Callable
from typing import Any

from tryll_capture.relay.intake import Intake
from tryll_capture.relay.taps.packets.conversation import (
    GAP_REASON,
    SequenceRanges,
    TcpConversation,
)
from tryll_capture.relay.taps.packets.greeting import Greeting, Origins, is_telling, resembles_tryll
from tryll_capture.relay.taps.packets.segments import SYN, Segment, weight

MAX_CONNECTIONS = 1024
"""Of Tryll's, and as many again that are not yet known to be."""
MAX_HELD = 32 * 1024 * 1024
"""Bytes that wait behind holes, and as many again that wait for a hello."""

_MAX_REMEMBERED = 8192
_MAX_GREETING = 4 * 1024 * 1024
_SWEEP_BYTES = 1024 * 1024
_SWEEP_MICROSECONDS = 250_000

RECONNECT = "cannot be recognised; start the capture first, or make the game reconnect"
UNRECOGNISED = (
    "a connection looks like Tryll's, but it was already open when the capture began, or its"
    f" hello was lost, so it {RECONNECT}"
)
_REUSED = "a new connection took its ports"
_CROWDED = f"over {MAX_CONNECTIONS:,} Tryll connections are open, so the quietest are let go"

_Ends = tuple[bytes, bytes]


class ConnectionTable:
    def __init__(self, intake: Intake, warn: Callable[[str], None]) -> None:
        self.now = 0
        self.unrecognised_at: int | None = None
        """When a connection that looks like Tryll's was last let fall."""
        self._intake = intake
        self._warn = warn
        self._conversations: dict[_Ends, TcpConversation] = {}
        self._greetings: dict[_Ends, Greeting] = {}
        self._past: dict[_Ends, SequenceRanges] = {}
        self._dismissed: dict[_Ends, bool] = {}
        """True while it may yet show itself to be a Tryll connection whose hello we missed."""
        self._swept_at = self._unswept = 0

    def add(self, segment: Segment) -> None:
        self.now = segment.at
        self._unswept += weight(segment.payload)
        if self._unswept > _SWEEP_BYTES or abs(self.now - self._swept_at) > _SWEEP_MICROSECONDS:
            self.sweep(self.now)  # first, so that what it releases keeps its own time
        if segment.source != segment.target:
            self._route(segment)

    def sweep(self, now: int) -> None:
        """Stop waiting for whatever has taken too long, or holds too much."""
        self._swept_at, self._unswept = self.now, 0
        self._sweep_greetings(now)
        conversations = self._conversations.values()
        for conversation in conversations:
            conversation.skip_overdue_holes(now)
        while sum(conversation.weight for conversation in conversations) > MAX_HELD:
            max(conversations, key=lambda conversation: conversation.weight).skip_hole()
        for ends in [ends for ends, each in self._conversations.items() if each.is_over]:
            self._close(ends)

    def finish(self, reason: str, *, cut: bool) -> None:
        """`cut` says that the capture went on beyond what could be read."""
        for ends in list(self._greetings):
            self._give_up(ends)
        if cut and not self._conversations and self._intake.sessions:
            self._intake.gap(GAP_REASON, at=self.now)
        for conversation in self._conversations.values():
            conversation.skip_holes()  # before any is closed, which moves the clock on
        for conversation in self._conversations.values():
            conversation.close(reason, self.now, cut=cut)
        self._conversations.clear()

    def _route(self, segment: Segment) -> None:
        source, target = segment.source, segment.target
        ends = (source, target) if source < target else (target, source)
        conversation = self._conversations.get(ends)
        if ends in self._past and self._is_straggler(ends, segment, conversation):
            return
        if conversation and conversation.fits(segment):
            conversation.add(segment)
            if conversation.is_over:
                self._close(ends)
            return
        if segment.flags & SYN:
            self._make_way(ends, segment)
        if ends in self._dismissed:
            self._watch(ends, segment)
        elif is_telling(segment):
            self._greet(ends, segment)

    def _is_straggler(self, ends: _Ends, segment: Segment, current: TcpConversation | None) -> bool:
        past = self._past[ends]
        if segment.flags & SYN:
            return past.began_with(segment)
        return past.holds(segment) and not (current and current.span.holds(segment))

    def _make_way(self, ends: _Ends, syn: Segment) -> None:
        """The same two ports are being used again."""
        self._dismissed.pop(ends, None)
        if ends in self._conversations:
            self._close(ends, _REUSED)
        if ends in self._past and self._past[ends].holds(syn):
            del self._past[ends]  # its numbers no longer tell the two apart
        if ends in self._greetings and self._greetings[ends].is_reopened_by(syn):
            del self._greetings[ends]

    def _greet(self, ends: _Ends, segment: Segment) -> None:
        greeting = self._greetings.get(ends) or self._greetings.setdefault(ends, Greeting())
        if origins := greeting.add(segment):
            self._begin(ends, origins, self._greetings.pop(ends).segments)
        elif greeting.foreign:
            del self._greetings[ends]
            _remember(self._dismissed, ends, False)
        elif greeting.weight > _MAX_GREETING:
            self._give_up(ends)
        elif len(self._greetings) > MAX_CONNECTIONS:
            self._give_up(next(iter(self._greetings)))

    def _begin(self, ends: _Ends, origins: Origins, segments: list[Segment]) -> None:
        conversations = self._conversations
        if ends in conversations:
            self._close(ends, _REUSED)
        elif len(conversations) >= MAX_CONNECTIONS:
            self._warn(_CROWDED)
            quietest = min(conversations, key=lambda ends: conversations[ends].last_at)
            self._close(quietest, "too many connections are open", cut=True)
        connection = self._intake.connection(min(segment.at for segment in segments))
        conversation = conversations[ends] = TcpConversation(origins, connection, self._warn)
        for segment in filter(conversation.fits, segments):
            conversation.add(segment)

    def _close(self, ends: _Ends, reason: str = "", *, cut: bool = False) -> None:
        conversation = self._conversations.pop(ends)
        conversation.close(reason, conversation.last_at, cut=cut)
        _remember(self._past, ends, conversation.span)

    def _sweep_greetings(self, now: int) -> None:
        held = sum(greeting.weight for greeting in self._greetings.values())
        for ends, greeting in list(self._greetings.items()):
            if greeting.is_overdue(now) or (held > MAX_HELD and greeting.has_data):
                held -= greeting.weight
                self._give_up(ends)

    def _give_up(self, ends: _Ends) -> None:
        """One that has said nothing is only forgotten, since its hello may be still to come."""
        greeting = self._greetings.pop(ends)
        if greeting.has_data:
            _remember(self._dismissed, ends, True)
            for segment in greeting.segments:
                self._watch(ends, segment)

    def _watch(self, ends: _Ends, segment: Segment) -> None:
        if self._dismissed[ends] and segment.payload and resembles_tryll(segment.payload):
            self._dismissed[ends] = False
            self._warn(UNRECOGNISED)
            if ends in self._conversations:  # it has lost so much that its numbers no longer fit
                self._conversations[ends].gap(None, self.now)
            else:
                self.unrecognised_at = segment.at


def _remember(table: dict[_Ends, Any], ends: _Ends, value: object) -> None:
    table[ends] = value
    if len(table) > _MAX_REMEMBERED:
        del table[next(iter(table))]
