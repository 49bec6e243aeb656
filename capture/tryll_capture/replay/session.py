"""One live connection: each request is matched with a recorded one, from the beginning."""

import json
from collections import defaultdict

import anyio
from anyio.abc import TaskGroup

from tryll_capture.replay.playback import GIVE_LAYOUTS, NOT_RECORDED, Playback, Responder
from tryll_capture.replay.recorded_epoch import Key, RecordedEpoch
from tryll_protocol.agent_log.envelope import METADATA
from tryll_protocol.agent_log.model import Event
from tryll_protocol.errors import DecodeError, FormatError
from tryll_protocol.resending.exchanges import BY_ORDER, CANCEL, RESUME, SEND, message_of
from tryll_protocol.resending.matching import GivenAnswers, Matching
from tryll_protocol.resending.nearest import Ageing
from tryll_protocol.resending.removed import matches
from tryll_protocol.resending.script import AGENT_BUSY, Script, WaitPoint
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import UNDECODED, Message

DESTROY = names.DESTROY_AGENT_REQUEST
MALFORMED = 5001

_ONCE = BY_ORDER | {SEND, names.END_UTTERANCE_REQUEST}
"""Each recording of these is played once. Any other request, a poll say, gets its last again."""
_HARMLESS = frozenset(
    {CANCEL, DESTROY, names.DESTROY_VOICE_INPUT_REQUEST, names.CANCEL_UTTERANCE_REQUEST}
)
"""These only end something of ours, so an Ack is true whether or not one was recorded."""
_QUOTED_CHARACTERS = 200


async def answer_connection(
    responder: Responder, recording: RecordedEpoch, matching: Matching
) -> bool:
    """Answer a connection until it ends. False if it was only a probe, which asks nothing."""
    asked = False
    await responder.peer.send(names.CONNECTION_READY, recording.hello)
    async with anyio.create_task_group() as tasks:
        session = _ReplaySession(responder, recording, matching, tasks)
        while await session.answer_next():
            asked = True
        tasks.cancel_scope.cancel()
    return asked


class _ReplaySession:
    def __init__(
        self, responder: Responder, recording: RecordedEpoch, matching: Matching, tasks: TaskGroup
    ) -> None:
        self._responder, self._recording, self._tasks = responder, recording, tasks
        self._matching = matching
        self._given = GivenAnswers[float]()
        self._ageing: dict[tuple[str, str], Ageing] = defaultdict(Ageing)
        """By character and type of request."""
        self._turns: dict[int, Playback] = {}
        self._utterances: dict[int, Playback] = {}

    async def answer_next(self) -> bool:
        try:
            request = await self._responder.peer.receive()
        except DecodeError as error:
            await self._miss(
                Message("", "out", {}), f"a message cannot be read: {error}", MALFORMED
            )
            return True
        if request is None:
            return False
        try:
            await self._answer(request)
        except FormatError as error:
            await self._miss(request, f"{request.type} cannot be replayed: {error}")
        return True

    async def _answer(self, request: Message) -> None:
        latest = self._turns.get(request.id("agent_id"))
        turn = latest if latest and not latest.ended else None
        if request.payload.get(UNDECODED) and "request_id" not in request.payload:
            # Its id cannot be read, nor its recorded answer found.
            await self._miss(request, f"{request.type} is of no known type; {GIVE_LAYOUTS}")
        elif latest and (refusal := self._recorded_refusal(latest, request)):
            await self._responder.repeat(refusal, refusal.payload, request)
        elif turn and request.type in (CANCEL, RESUME):
            await self._steer(turn, request)
        elif request.type not in METADATA:
            if turn and request.type == DESTROY:
                turn.destroy()
            await self._match(request, busy=turn is not None and request.type == SEND)

    async def _match(self, request: Message, *, busy: bool) -> None:
        key = self._recording.key(request)
        exchange, is_substitute = self._exact_or_nearest(key)
        if exchange is None:
            await self._unrecorded(request, key)
            return
        script = self._recording.script(exchange)
        if busy and not script.is_refusal:
            await self._responder.refuse(request, AGENT_BUSY, "the agent is busy with another turn")
        elif request.type in _HARMLESS and not script.ending:
            await self._responder.answer(request, names.ACK)
        else:
            self._given.use(exchange)
            if is_substitute:
                asked = f"this {request.type}{_addressee(request)}"
                self._responder.substituted(f"{asked} was answered with {_name(script.request)}")
            await self._play(script, request)

    def _exact(self, key: Key) -> float | None:
        recorded = self._recording.exchanges(key)
        exchange = self._given.first_of(recorded, again=self._matching.loop)
        if exchange is None and recorded and key.type not in _ONCE:
            return recorded[0][-1]
        return exchange

    def _exact_or_nearest(self, key: Key) -> tuple[float | None, bool]:
        """The exchange that answers a request, and whether it is a substitute."""
        exact = self._exact(key)
        if not self._matching.nearest:
            return exact, False
        ages = self._ageing[self._recording.character(key), key.type].asked(key.fingerprint)
        if exact is not None:
            return exact, False
        again = self._matching.loop or key.type not in _ONCE
        return self._given.first_of(self._recording.substitutes(key, ages), again=again), True

    async def _play(self, script: Script, request: Message) -> None:
        if not script.steps and "request_id" not in script.request.payload:
            return  # A game's own message, which needs no answer.
        playback = Playback(self._responder, script, request)
        if request.type == SEND and not script.is_refusal:
            self._turns[request.id("agent_id")] = playback
        elif voice_id := request.id("voice_input_id"):
            # A transcript's parts must keep their order, however briefly the player speaks.
            if earlier := self._utterances.get(voice_id):
                earlier.hurry()
                await earlier.done.wait()
            self._utterances[voice_id] = playback
        self._tasks.start_soon(playback.run)

    def _recorded_refusal(self, turn: Playback, request: Message) -> Event | None:
        """Even if the turn has ended, which it does sooner when it is played faster."""
        for asked, error in turn.script.refused:
            if asked.seq < turn.next_wait_seq() and self._is_same(asked, request):
                turn.script.refused.remove((asked, error))
                return error
        return None

    def _is_same(self, recorded: Event, request: Message) -> bool:
        old, new = self._recording.key(message_of(recorded)), self._recording.key(request)
        is_same_kind = (old.subject, old.type) == (new.subject, new.type)
        return is_same_kind and matches(old.fingerprint, new.fingerprint)

    async def _steer(self, turn: Playback, request: Message) -> None:
        if request.type == CANCEL:
            await self._acknowledge(request, turn.cancel())
        elif wait := turn.resume():
            await self._acknowledge(request, wait)
            if wait.request and not self._is_same(wait.request, request):
                name = turn.script.request.turn
                self._responder.remark(
                    f"the game resumed turn {name} otherwise; it goes on as recorded"
                )
        else:
            nearest = _name(turn.script.request)
            await self._miss(request, f"no {RESUME} was recorded at this point of {nearest}")

    async def _acknowledge(self, request: Message, wait: WaitPoint | None) -> None:
        if wait and wait.ack:
            await self._responder.repeat(wait.ack, wait.ack.payload, request)
        else:
            await self._responder.answer(request, names.ACK)

    async def _unrecorded(self, request: Message, key: Key) -> None:
        if request.type in _HARMLESS:
            await self._responder.answer(request, names.ACK)
            return
        further = "further " * bool(self._recording.exchanges(key))
        why = f"no {further}recording of this {request.type}{_addressee(request)}"
        if (nearest := self._recording.nearest(key)) is None:
            await self._miss(request, why)
        else:
            quoted = (
                nearest.payload.get("text") or self._recording.key(message_of(nearest)).fingerprint
            )
            quote = json.dumps(str(quoted)[:_QUOTED_CHARACTERS], ensure_ascii=False)
            why += f"; the nearest is {_name(nearest)}"
            await self._miss(request, why, quote=f": {quote}" if quoted else "")

    async def _miss(
        self, request: Message, why: str, code: int = NOT_RECORDED, quote: str = ""
    ) -> None:
        """Only the game is given `quote`, which is conversation text."""
        await self._responder.refuse(request, code, why + quote)
        self._responder.miss(why)


def _name(request: Event) -> str:
    if request.type == SEND and request.turn:
        return f"turn {request.turn}"
    if request.type == RESUME and request.turn:
        return f"the {RESUME} in turn {request.turn}"
    return request.type + _addressee(message_of(request))


def _addressee(request: Message) -> str:
    return f" to agent {agent_id}" if (agent_id := request.id("agent_id")) else ""
