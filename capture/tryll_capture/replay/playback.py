"""Performing one recorded exchange for a live request."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import anyio

from tryll_capture.peer import Peer
from tryll_protocol.agent_log.model import Event
from tryll_protocol.errors import FormatError
from tryll_protocol.resending.exchanges import CANCEL, RESUME, SEND
from tryll_protocol.resending.script import Script, WaitPoint
from tryll_protocol.resending.unmerge import unmerge
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, UNDECODED, Message, Payload

NOT_RECORDED = 9001
"""Our own error code, outside Tryll's ranges."""

GRACE_S = 1.0
"""How long the game gets to cancel, or to hang up, where the recorded game did."""

GIVE_LAYOUTS = "give --project or --schema"


class Responder(NamedTuple):
    """What all playbacks of a connection share. No callback is given conversation text."""

    peer: Peer
    speed: float
    opaque: Collection[str]
    """The types of which the schema knows only a part."""
    remark: Callable[[str], None]
    substituted: Callable[[str], None]
    """Told of each request that got the answer to another."""
    miss: Callable[[str], None]
    """Told of each request that the recording could not answer."""

    async def answer(self, request: Message, type: str, **payload: object) -> None:
        ids = {"request_id": request.id("request_id"), "agent_id": request.id("agent_id")}
        await self.peer.send(type, ids | payload)

    async def refuse(self, request: Message, code: int, why: str) -> None:
        await self.answer(request, names.ERROR_RESPONSE, code=code, message=f"replay: {why}")

    async def repeat(self, event: Event, payload: Payload, request: Message) -> None:
        """Send a recorded message under a live request's ids."""
        unsolicited = (
            event.type in (names.NODE_EVENT, names.WIRE_TRANSCRIPT_UPDATE) and not event.request_id
        )
        live = {} if unsolicited else {"request_id": request.id("request_id")}
        if payload.get("agent_id") and request.id("agent_id"):  # another agent of this character
            live["agent_id"] = request.id("agent_id")
        await self.peer.send(event.type, payload | live)


class Playback:
    def __init__(self, responder: Responder, script: Script, request: Message) -> None:
        self.script = script
        self.ended = False
        """The message that ends it is on its way, though late ones may follow."""
        self.done = anyio.Event()
        self._responder, self._request = responder, request
        self._name = f"turn {script.request.turn}" if request.type == SEND else request.type
        self._step = self._tokens = 0
        self._hurried, self._resumed = anyio.Event(), anyio.Event()
        self._cut_short = self._unwanted = False
        self._origin = (anyio.current_time(), script.request.t_ms)

    async def run(self) -> None:
        try:
            await self._perform()
        except FormatError as error:
            await self._fail(f"{self._name} cannot be replayed: {error}")
        finally:
            self.ended = True
            self.done.set()

    def hurry(self) -> None:
        """Send the rest without waiting."""
        self._hurried.set()
        self._resumed.set()

    def cancel(self) -> WaitPoint | None:
        """Stop the turn. If the recorded game was about to do the same, give its cancel."""
        wait = self._next_wait()
        recorded = wait if wait and wait.type == CANCEL else None
        if not recorded and not self._hurried.is_set():
            self._cut_short = True
        self.hurry()
        return recorded

    def destroy(self) -> None:
        """The agent is gone. If its recorded turn has no end, the live one needs none."""
        self._unwanted = self.script.ending is None
        self.cancel()

    def resume(self) -> WaitPoint | None:
        """Go on past the next pause. A quick game asks while speech is still being sent."""
        wait = self._next_wait()
        if wait is None or wait.type != RESUME or self._resumed.is_set():
            return None
        self._resumed.set()
        return wait

    def next_wait_seq(self) -> float:
        """Where the next resume or cancel stands among the recorded events."""
        wait = self._next_wait()
        return wait.request.seq if wait and wait.request else math.inf

    def _next_wait(self) -> WaitPoint | None:
        return next((s for s in self.script.steps[self._step :] if isinstance(s, WaitPoint)), None)

    async def _perform(self) -> None:
        for step in self.script.steps:
            await (self._wait(step) if isinstance(step, WaitPoint) else self._say(step))
            self._step += 1
        if not self.ended:
            await self._rest(GRACE_S)
        if self.ended or self._unwanted:
            return
        if self._request.type == SEND and self._hurried.is_set():
            self.ended = True
            self._responder.remark(f"the game cancelled {self._name}, which the recording does not")
            await self._complete("Cancelled")
        else:
            await self._fail(f"the recording breaks off before the end of {self._name}")

    async def _wait(self, wait: WaitPoint) -> None:
        if wait.type == RESUME:
            await self._resumed.wait()
            if not self._hurried.is_set():
                self._resumed = anyio.Event()
        elif self.script.was_cancelled:
            await self._until(wait.t_ms)
            await self._rest(GRACE_S)
            if not self._hurried.is_set():
                self._responder.remark(f"the game did not cancel {self._name}; it ends as recorded")
                self.hurry()
        self._origin = (anyio.current_time(), wait.t_ms)

    async def _say(self, event: Event) -> None:
        if event.payload.get(UNDECODED) or event.type in self._responder.opaque:
            self._responder.remark(
                f"{event.type} has no known layout, so it may lack all but its ids; {GIVE_LAYOUTS}"
            )
        for t_ms, payload in unmerge(event):
            await self._until(t_ms)
            if self._cut_short:
                return
            self.ended |= event is self.script.ending
            self._tokens += event.type == names.ANSWER_TEXT and bool(payload.get("text"))
            await self._responder.repeat(event, payload, self._request)

    async def _until(self, t_ms: float) -> None:
        if self._responder.speed:
            then, then_ms = self._origin
            await self._rest(
                then + (t_ms - then_ms) / 1000 / self._responder.speed - anyio.current_time()
            )

    async def _rest(self, seconds: float) -> None:
        if seconds > 0:
            with anyio.move_on_after(seconds):
                await self._hurried.wait()

    async def _fail(self, why: str) -> None:
        """A turn fails as it would on a server: an error, and then its completion."""
        self.ended, is_turn = True, self._request.type == SEND
        await self._responder.refuse(
            self._request, INFERENCE_FAILED if is_turn else NOT_RECORDED, why
        )
        if is_turn:
            await self._complete("Error")
        self._responder.miss(why)

    async def _complete(self, status: str) -> None:
        ending = {"status": status, "debug_info": "", "tokens_generated": self._tokens}
        await self._responder.answer(self._request, names.TURN_COMPLETE, **ending)
