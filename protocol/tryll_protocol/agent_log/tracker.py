"""Which agent and turn each message of one connection belongs to.

A turn is in one of four states:

| State     | Entered by                                      | A further message of it     |
|-----------|-------------------------------------------------|-----------------------------|
| open      | a send, or an answer that fits no turn          | joins it                    |
| doubtful  | a gap, while it was open                        | joins it, and opens it      |
| ended     | its end, a newer turn's answer, or a hang-up    | joins it, marked `late`     |
| forgotten | `MAX_ENDED_TURNS` later ends                    | begins a turn               |

An agent runs one turn at a time: its oldest open one, which takes the answers that name no turn.
A doubtful turn does not take an answer that names another request.

Invariants: no two open or ended turns have one id; each turn enters `just_ended` exactly once;
`open_count` is the number of turns in `open`; and every table is bounded.
"""

from typing import Any, NamedTuple

from msgspec import Struct

from tryll_protocol.agent_log.envelope import kind_of
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, Message

MAX_PENDING = 4096
MAX_OPEN_TURNS = 4096
MAX_ENDED_TURNS = 256
"""Past these, the oldest unanswered request, open turn or ended turn is forgotten."""

ANSWERS = frozenset(
    {
        names.ANSWER_TEXT,
        names.TURN_COMPLETE,
        names.NODE_EVENT,
        names.TTS_AUDIO_FORMAT_FRAME,
        names.TTS_AUDIO_FRAME,
        names.TTS_VISEME_FRAME,
    }
)


class PendingRequest(Struct, array_like=True):
    """A request that has had no answer."""

    type: str
    agent_id: int
    seq: int
    turn: str = ""
    diagnostics: bool = False


class Placement(NamedTuple):
    agent_id: int
    """The message's own, or else its request's or its turn's."""
    turn: str = ""
    completes: bool = False
    """The message is the proper end of its turn."""
    late: bool = False
    """Its turn had already ended."""
    answers: PendingRequest | None = None


class _TrackedTurn(Struct, array_like=True):
    id: str
    agent_id: int
    request_id: int
    doubtful: bool = False
    """It may have ended during a gap."""


class Tracker(Struct):
    """Plain data with no conversation text, so that a recorder can save it and pick it up again."""

    epoch: int
    protocol: int = 0
    """The server's, once it has said."""
    pending: dict[int, PendingRequest] = {}
    open: dict[int, list[_TrackedTurn]] = {}
    """By agent, oldest first."""
    ended: dict[str, None] = {}
    """The ids of the latest turns to end, as an ordered set."""
    unnumbered: dict[int, int] = {}
    """By agent, how many turns have had no request id."""
    just_ended: list[str] = []
    """Turns that ended, properly or not, since the caller last emptied this."""
    open_count: int = 0

    def place(self, message: Message, seq: int) -> Placement:
        request_id, agent_id = message.id("request_id"), message.id("agent_id")
        if message.dir == "out":
            return self._request(message, request_id, agent_id, seq)
        if message.type in ANSWERS:
            return self._answer(message.type, request_id, agent_id)
        if kind_of(message) != "push":
            return self._reply(message, request_id, agent_id)
        return Placement(agent_id)

    def hang_up(self) -> dict[int, PendingRequest]:
        """End every turn, and give the requests that will now never be answered."""
        unanswered, self.pending = self.pending, {}
        for turns in list(self.open.values()):
            for turn in list(turns):
                self._end(turn)
        return unanswered

    def note_gap(self) -> None:
        """Messages have gone by unseen, and with them perhaps the end of any turn."""
        for turns in self.open.values():
            for turn in turns:
                turn.doubtful = True

    def name_of(self, agent_id: int, request: int | str) -> str:
        return f"{self.epoch}:{agent_id}:{request}"

    def remember_ended(self, turn: str) -> None:
        """No new turn takes this id."""
        self.ended[turn] = None
        _trim(self.ended, MAX_ENDED_TURNS)

    def _request(self, message: Message, request_id: int, agent_id: int, seq: int) -> Placement:
        turn = ""
        if message.type == names.SEND_MESSAGE_REQUEST:
            turn = self._begin(agent_id, request_id).id
        elif message.type == names.RESUME_AGENT_REQUEST and agent_id in self.open:
            turn = self.open[agent_id][0].id
        if request_id:
            diagnostics = message.payload.get("enable_diagnostics") is True
            self.pending[request_id] = PendingRequest(
                message.type, agent_id, seq, turn, diagnostics
            )
            _trim(self.pending, MAX_PENDING)
        return Placement(agent_id, turn)

    def _answer(self, name: str, request_id: int, agent_id: int) -> Placement:
        if not agent_id and request_id in self.pending:
            agent_id = self.pending[request_id].agent_id
        completes = name == names.TURN_COMPLETE
        turn = self._find(agent_id, request_id)
        if turn is None:
            if (known := self.name_of(agent_id, request_id)) in self.ended:
                return Placement(agent_id, known, completes, late=True)
            running = self.open.get(agent_id)
            if running and not (request_id and running[0].doubtful):
                turn = running[0]
            else:
                turn = self._begin(agent_id, request_id)
        else:
            turn.doubtful = False
        # An agent runs one turn at a time, so the end of any older one was missed.
        while (oldest := self.open[agent_id][0]) is not turn:
            self._end(oldest)
        if completes:
            self._end(turn)
        return Placement(agent_id, turn.id, completes)

    def _reply(self, message: Message, request_id: int, agent_id: int) -> Placement:
        request = self.pending.get(request_id)
        if request and (request.turn or not agent_id):
            agent_id = request.agent_id
        if request and request.type != names.SEND_MESSAGE_REQUEST:
            del self.pending[request_id]
            late = request.turn in self.ended
            return Placement(agent_id, request.turn, late=late, answers=request)
        if message.type != names.ERROR_RESPONSE:
            return Placement(agent_id)
        self.pending.pop(request_id, None)
        fatal = message.payload.get("code") != INFERENCE_FAILED
        turn = self._find(agent_id, request_id) or self._unnumbered_send(
            agent_id, request_id, fatal
        )
        if turn is None:
            known = self.name_of(agent_id, request_id)
            return (
                Placement(agent_id, known, late=True)
                if known in self.ended
                else Placement(agent_id)
            )
        if fatal:
            self._end(turn)
        return Placement(agent_id, turn.id, completes=fatal)

    def _unnumbered_send(self, agent_id: int, request_id: int, fatal: bool) -> _TrackedTurn | None:
        """A refusal is for the newest send, and a failure of inference for the running one."""
        if request_id or agent_id not in self.open:
            return None
        turn = self.open[agent_id][-1 if fatal else 0]
        return None if turn.request_id else turn

    def _find(self, agent_id: int, request_id: int) -> _TrackedTurn | None:
        if request_id:
            for turn in self.open.get(agent_id, ()):
                if turn.request_id == request_id:
                    return turn
        return None

    def _begin(self, agent_id: int, request_id: int) -> _TrackedTurn:
        if self.open_count >= MAX_OPEN_TURNS:
            self._end(next(iter(self.open.values()))[0])
        name = self.name_of(agent_id, request_id)
        # A sender that reuses a request id still gets a turn of its own.
        if not request_id or name in self.ended or self._find(agent_id, request_id):
            count = self.unnumbered[agent_id] = self.unnumbered.pop(agent_id, 0) + 1
            _trim(self.unnumbered, MAX_OPEN_TURNS)
            name = self.name_of(agent_id, f"s{count}")
        turn = _TrackedTurn(name, agent_id, request_id)
        self.open.setdefault(agent_id, []).append(turn)
        self.open_count += 1
        return turn

    def _end(self, turn: _TrackedTurn) -> None:
        turns = self.open[turn.agent_id]
        turns.remove(turn)
        self.open_count -= 1
        if not turns:
            del self.open[turn.agent_id]
        request = self.pending.get(turn.request_id)
        if request and request.turn == turn.id:
            del self.pending[turn.request_id]
        self.just_ended.append(turn.id)
        self.remember_ended(turn.id)


def _trim(table: dict[Any, Any], limit: int) -> None:
    if len(table) > limit:
        del table[next(iter(table))]
