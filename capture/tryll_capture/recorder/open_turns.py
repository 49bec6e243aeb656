"""One epoch's calls to model servers, each filed in a turn as it happens.

    answering --the call ends--> closed
        ^   \\--it ends with tool calls--> waiting --no result comes--> closed
        \\--------a request brings results--/

A waiting turn is already a success, since the game may never send a result.

Which turn and agent a call is filed under gives it its id, and is all that is decided here for
good. Who spoke, what was said and which conversation it is are read later, from the entries.
An agent has at most one open turn.
"""

from collections.abc import Hashable, Mapping

from cachetools import LRUCache
from msgspec import Struct

from tryll_capture.journal.write.filer import Filer
from tryll_protocol.calls.call import Call, Result
from tryll_protocol.reading.clues import Clues
from tryll_protocol.reading.links import HORIZON, LinkMatch
from tryll_protocol.reading.model import Link

MAX_STEPS = 64
"""A longer tool loop goes on in a new turn."""
WAIT_US = 120_000_000
"""A result that comes later than this begins a new turn."""


class OpenTurn(Struct, kw_only=True):
    name: str
    agent_id: int
    link: Link
    tags: Mapping[str, str]
    calls: list[Call] = []
    results: list[Result] = []
    awaits_results: bool = False

    @property
    def is_answering(self) -> bool:
        return len(self.results) < len(self.calls)


class OpenTurns:
    def __init__(self, epoch: int, filer: Filer) -> None:
        self.epoch = epoch
        self._filer = filer
        self._open: dict[int, OpenTurn] = {}
        """By agent."""
        self._agents: LRUCache[Hashable, list[int]] = LRUCache(HORIZON)
        """Those of each name, or else of each conversation."""

    def place(self, call: Call, tags: Mapping[str, str]) -> tuple[OpenTurn, Clues]:
        """Add a call to its turn, which is a new one unless the call brings a tool's results."""
        match = self._filer.links.linker.match(call.text())
        turn = self._continued(match, call.began_at) or self._begin_turn(match, tags)
        turn.calls.append(call)
        return turn, match.clues

    def expire(self, now: int) -> None:
        """Close the turns whose tool results are overdue."""
        for turn in list(self._open.values()):
            if not turn.is_answering and now - turn.calls[-1].last_at > WAIT_US:
                self.close(turn)

    def close_waiting(self) -> None:
        for turn in list(self._open.values()):
            if not turn.is_answering:
                self.close(turn)

    def close(self, turn: OpenTurn) -> None:
        if self._open.get(turn.agent_id) is turn:
            del self._open[turn.agent_id]
            self._filer.close_turn(turn.name)

    def _continued(self, match: LinkMatch, now: int) -> OpenTurn | None:
        """The waiting turn to which the request brings results."""
        turn = self._open.get(_agent_of(match.parent_id))
        if turn is None or turn.name != match.parent_id or turn.is_answering:
            return None
        is_in_time = now - turn.calls[-1].last_at <= WAIT_US
        can_go_on = turn.awaits_results and len(turn.calls) < MAX_STEPS
        return turn if match.clues.has_results and is_in_time and can_go_on else None

    def _begin_turn(self, match: LinkMatch, tags: Mapping[str, str]) -> OpenTurn:
        ledger, links = self._filer.ledger, self._filer.links
        agents = self._agents.get(_owner(match, match.conversation), [])
        agent_id = self._free_agent(agents, _agent_of(match.parent_id))
        if agent_id is None:
            agent_id = ledger.last_model_agent = ledger.last_model_agent + 1
            agents = [*agents, agent_id]
        ledger.last_model_request += 1
        name = f"{self.epoch}:{agent_id}:{ledger.last_model_request}"
        changed = links.linker.add(name, match)
        links.save(changed)
        self._agents[_owner(match, changed[name].conversation)] = agents
        self._open[agent_id] = OpenTurn(name=name, agent_id=agent_id, link=changed[name], tags=tags)
        return self._open[agent_id]

    def _free_agent(self, agents: list[int], usual: int) -> int | None:
        """One that waits for a tool's result is left to get it, if there is another."""
        free = [id for id in agents if id not in self._open or not self._open[id].is_answering]
        chosen = min(free, key=lambda id: (id != usual, id in self._open, id), default=None)
        if chosen in self._open:
            self.close(self._open[chosen])
        return chosen


def _owner(match: LinkMatch, conversation: str) -> Hashable:
    """What the calls of one agent have in common."""
    call = match.clues.call
    if not call.has_dialect:
        return "route", call.character, call.path
    if call.input is not None and not call.request.link:
        return "kept out of a Realtime conversation", call.character
    return ("name", call.character) if call.character else ("talk", conversation, match.speaker)


def _agent_of(turn: str) -> int:
    return int(turn.split(":")[1]) if turn else 0
