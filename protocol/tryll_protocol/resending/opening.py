"""How a connection began: the hello, the session and the agents, built where not recorded."""

from collections.abc import Iterable, Iterator

import msgspec

from tryll_protocol.agent_log.envelope import message_event
from tryll_protocol.agent_log.model import AgentRow, Event, Header
from tryll_protocol.resending.exchanges import CREATE_AGENT, CREATE_SESSION
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Schema
from tryll_protocol.tryll.wire.message import UNDECODED, Message, Payload

INVALID_AGENT = 3001


class Opening:
    """Watches an epoch's events go by, and then says what a game would miss in them."""

    def __init__(self, epoch: int, header: Header, schema: Schema) -> None:
        self.hello: Payload = {}
        self.remarks: list[str] = []
        self.unanswered: set[int] = set()
        """The exchanges in which a session or an agent was asked for, to no recorded effect."""
        self._epoch, self._header, self._schema = epoch, header, schema
        self._has_session = False
        self._created: dict[int, int] = {}
        """By agent, the exchange of its creation."""
        self._first_seen: dict[int, int] = {}
        self._invalid: set[int] = set()
        self._strays = self._end = 0

    def see(self, event: Event, exchange: int | None) -> None:
        self._end = event.seq + 1
        self._strays += (
            exchange is None and event.dir == "in" and event.type != names.CONNECTION_READY
        )
        if event.agent_id:
            self._first_seen.setdefault(event.agent_id, event.seq)
        if event.type == names.CONNECTION_READY and not self.hello:
            self.hello = {key: value for key, value in event.payload.items() if key != UNDECODED}
        elif event.type in (CREATE_SESSION, CREATE_AGENT):
            self.unanswered.add(event.seq)
        elif exchange in self.unanswered and event.kind != "push":
            self.unanswered.remove(exchange)
            self._has_session |= event.type == names.CREATE_SESSION_RESPONSE
            if event.type == names.CREATE_AGENT_RESPONSE:
                self._created[event.agent_id] = exchange
        elif event.payload.get("code") == INVALID_AGENT:
            self._invalid.add(event.agent_id)

    def mend(self, agents: Iterable[AgentRow]) -> Iterator[tuple[float, Event]]:
        """The missing exchanges' events, each with a place between the recorded exchanges."""
        if not self.hello:
            self.hello = self._built_hello()
            self.remarks.append("the hello was not recorded; built one from the log's protocol")
        if self._strays:
            self.remarks.append(
                f"server messages that belong to no recorded request are left out: {self._strays:,}"
            )
        if not self._has_session:
            self.remarks.append("the session's creation was not recorded; built an answer to it")
            yield from _exchange(self._end, CREATE_SESSION, session_id=1)
        missing = sorted({row.agent_id for row in agents if self._is_missing(row)})
        for rank, agent_id in enumerate(missing, 1):
            place = self._created_before(agent_id) - 1 + rank / (len(missing) + 1)
            yield from _exchange(place, CREATE_AGENT, agent_id=agent_id)
        if missing:
            which = f"agent{'s' * (len(missing) > 1)} {', '.join(map(str, missing))}"
            self.remarks.append(
                f"the creation of {which} was not recorded; built from the log's agents, by id"
            )

    def _built_hello(self) -> Payload:
        protocol, rows = self._header.protocol, self._header.capture.epochs or ()
        spoken = next((row.server_protocol for row in rows if row.epoch == self._epoch), 0)
        return {
            "protocol_version": spoken or protocol.version or self._schema.version,
            "codegen_fingerprint": protocol.codegen_fingerprint,
            **msgspec.to_builtins(self._header.server),
        }

    def _is_missing(self, row: AgentRow) -> bool:
        # Unreal's rows name no epoch, and never say where an agent was created.
        here = row.epoch == self._epoch if row.epoch else row.agent_id in self._first_seen
        never_existed = row.agent_id in self._invalid and row.destroyed_seq is None
        return here and not never_existed and row.agent_id not in self._created

    def _created_before(self, agent_id: int) -> int:
        """Servers hand out rising ids, and an agent exists before anything is said about it."""
        younger = (exchange for other, exchange in self._created.items() if other > agent_id)
        later = (seq for other, seq in self._first_seen.items() if other >= agent_id)
        return min([*younger, *later, self._end])


def _exchange(place: float, request: str, **reply: int) -> Iterator[tuple[float, Event]]:
    asked = Message(request, "out", {"request_id": 0})
    answer = Message(request.replace("Request", "Response"), "in", {"request_id": 0, **reply})
    for seq, message in enumerate((asked, answer)):
        yield place, message_event(message, seq, 0, "", 0, "", 0)
