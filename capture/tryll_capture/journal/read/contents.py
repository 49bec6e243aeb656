"""A journal's turns, agents and events, each by its key. A question costs what it returns.

This is the one place that knows where a turn's events lie: in rows, in a block, or in both.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from tryll_capture.journal.format import blocks
from tryll_capture.journal.format.rows import StoredAgent, StoredTurn
from tryll_capture.journal.format.store import Corrupt
from tryll_capture.journal.format.tables import END, UNOWNED, Ledger, Pool, Stored, seqs_of_turns
from tryll_capture.journal.read.lookup import find_agent
from tryll_capture.journal.read.projects import ProjectScope
from tryll_capture.journal.read.render import Renderer, RenderOptions, with_runs
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_capture.journal.read.text_runs import RunFinder
from tryll_protocol.agent_log.model import AgentRow, Event, Header, State, TurnRow, default_label
from tryll_protocol.reading.definition import definition_of
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Merge, Schema

if TYPE_CHECKING:
    from tryll_capture.journal.read.model_turns import ModelTurns

TURNS = "SELECT turns.*, agents.epoch, agents.agent_id FROM turns CROSS JOIN agents ON id = agent"
"""A query for the rows that `Contents.located` takes."""

_LOOSE = (
    "SELECT seq, e.epoch, (SELECT agent_id FROM agents WHERE id = agent), at, skew_ms, form, body"
    " FROM events e"
)
_UNPACKED = (
    "SELECT seq, at, skew_ms, form, body FROM events"
    f" WHERE seq IN ({seqs_of_turns('first_seq = ?')}) ORDER BY seq"
)
_INTERRUPTIONS = f"""
    SELECT 1 FROM events INDEXED BY events_of_nobody
    WHERE {UNOWNED} AND pool IN ({Pool.GAP}, {Pool.CONNECTION}) AND seq BETWEEN ? AND ?"""
"""Text is never joined across a gap or a hang-up."""
_SEQS_PER_QUERY = 1000
_CACHED_BLOCKS = 3

Located = tuple[StoredTurn, int, int]
"""A turn, its epoch and its agent's id."""


class Contents:
    """Events come in `seq` order, unredacted and as they were stored.

    Any call raises `Erased` once `discard` or `clear` has run. Not for two threads at once.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        options: RenderOptions,
        *,
        live: bool = False,
        file_header: Header | None = None,
    ) -> None:
        self.snapshot = snapshot
        self.live = live
        """A daemon is writing to it."""
        self.file_header = file_header
        """None for a journal."""
        self.project = ProjectScope(snapshot, None)
        """The part that is listed. Whatever is asked for by its key is found all the same."""
        self.renderer = Renderer(snapshot, options)
        self.run_finder = RunFinder(self.renderer)
        self.origin = 0
        """The time at which `t_ms` is 0."""
        self.options = options
        self.progress: Callable[[int, int], None] = lambda done, total: None
        """Told of each turn that is read because the index lacks it."""
        self._block = lru_cache(_CACHED_BLOCKS)(self.read_block)
        self.is_translated = lru_cache(1024)(self._is_translated)
        """Whether an epoch is a model server's."""

    def forget(self) -> None:
        """For when the database has changed."""
        self.renderer.forget()
        self.run_finder.forget()
        self._block.cache_clear()
        self.is_translated.cache_clear()

    @cached_property
    def model_turns(self) -> "ModelTurns":
        from tryll_capture.journal.read.model_turns import ModelTurns  # slow to import

        def progress(done: int, total: int) -> None:
            self.progress(done, total)

        rules = self.options.reading
        return ModelTurns(self.snapshot, self.renderer, rules, self.stored_events, progress)

    @property
    def ledger(self) -> Ledger:
        return self.snapshot.ledger

    @property
    def state(self) -> State:
        if self.file_header:
            return self.file_header.capture.state
        if self.ledger.mode != "recording":
            return self.ledger.mode
        connected = self.live and self.snapshot.one("SELECT 1 FROM epochs WHERE ended_seq IS NULL")
        return "capturing" if connected else "idle"

    def schema(self, epoch: int) -> Schema:
        return self.renderer.schema(epoch)

    def merge_rule(self, event: Event) -> Merge | None:
        return self.renderer.merge_rule(event)

    def agent(self, name: str) -> AgentRow:
        """By `EPOCH:ID`, bare id or label. Raises Refusal."""
        with self.snapshot.atomic():
            id, _, _ = find_agent(self.snapshot, name, among=self.project.epochs)
            return self.agent_row(self.snapshot.one("SELECT * FROM agents WHERE id = ?", id))

    def agent_at(self, epoch: int, agent_id: int) -> AgentRow:
        sql = "SELECT * FROM agents WHERE agent_id = ? AND epoch = ?"
        row = self.snapshot.one(sql, str(agent_id), epoch)
        return self.agent_row(row) if row else AgentRow(agent_id=agent_id, epoch=epoch)

    def agent_row(self, row: tuple[Any, ...]) -> AgentRow:
        """From a row of `agents`."""
        agent = StoredAgent(*row)
        if self.snapshot.format == 1 and agent.id in self.defined_agents:
            agent.definition = self.defined_agents[agent.id].definition
        return AgentRow(
            agent_id=int(agent.agent_id),
            epoch=agent.epoch,
            label=agent.label or default_label(int(agent.agent_id)),
            created_seq=agent.created_seq,
            destroyed_seq=agent.destroyed_seq,
            diagnostics=bool(agent.diagnostics),
            created_before_diagnostics_capture=agent.created_seq is None and not agent.diagnostics,
            completed_turns=agent.completed_turns,
            definition=agent.definition or UNSET,
        )

    @cached_property
    def defined_agents(self) -> dict[int, StoredAgent]:
        """Every agent by its row's id, with the `definition` and `shared` that format 1 lacks."""
        agents: dict[int, StoredAgent] = {}
        lives_until: dict[tuple[int, str], int] = {}
        for row in self.snapshot.all("SELECT * FROM agents ORDER BY created_seq"):
            agent = StoredAgent(*row)
            agents[agent.id] = agent
            for event in self.loose(f"agent = ? AND pool = {Pool.LIFECYCLE}", agent.id):
                if event.type == names.CREATE_AGENT_REQUEST:
                    agent.definition = definition_of(event.payload)
            if agent.definition and agent.created_seq:
                kin = (agent.epoch, agent.definition)
                agent.shared = lives_until.get(kin, 0) > agent.created_seq
                lives_until[kin] = max(lives_until.get(kin, 0), agent.destroyed_seq or END)
        return agents

    def located(self, row: tuple[Any, ...]) -> Located:
        *columns, epoch, agent_id = row
        turn = StoredTurn(*columns)
        if when_open := self.snapshot.open_turns.get(turn.first_seq):
            turn = StoredTurn(*when_open)
        return turn, epoch, int(agent_id)

    def locate(self, condition: str, *parameters: object) -> Located | None:
        """The first turn that meets the condition, which may end in an ORDER BY."""
        sql = f"{TURNS} WHERE +first_seq <= ? AND {condition} LIMIT 1"
        row = self.snapshot.one(sql, self.ledger.last_seq, *parameters)
        return self.located(row) if row else None

    def turn_row(self, turn: str) -> TurnRow | None:
        return _turn_row(self.locate("name = ?", turn))

    def previous_turn(self, turn: str) -> TurnRow | None:
        """The same agent's turn before this one."""
        own = self.snapshot.one("SELECT agent, first_seq FROM turns WHERE name = ?", turn)
        earlier = "agent = ? AND first_seq < ? ORDER BY first_seq DESC"
        return _turn_row(self.locate(earlier, *own)) if own else None

    def is_open(self, turn: str) -> bool:
        """Whether more of the turn may still come."""
        found = self.locate("name = ?", turn)
        return found is not None and found[0].closed is None

    def turn_events(self, turn: str, *, joined: bool = False) -> Iterator[Event]:
        """With `joined`, some chunks of text may come as one event, which is much quicker."""
        found = self.locate("name = ?", turn)
        return self.events_of(found, self.origin, joined=joined) if found else iter(())

    def events_of(self, turn: Located, origin: int, *, joined: bool) -> Iterator[Event]:
        row, epoch, agent_id = turn
        if self.is_translated(epoch):
            joined = joined and not self.snapshot.one(_INTERRUPTIONS, row.first_seq, row.last_seq)
            return iter(self.model_turns.events(row.name, origin, joined=joined))
        packed = None
        if joined and row.block:
            packed = self._packed(row.block, row.first_seq)
        elif joined and self.run_finder.knows(row.first_seq):
            packed = self.pack(turn)
        is_whole = packed and len(packed.bodies) == row.events
        if packed and is_whole and self.renderer.joins_text(epoch, packed.runs_schema):
            stored, runs = packed.shortened()
            return with_runs(self.renderer.events(stored, origin, epoch, agent_id, row.name), runs)
        stored = self.stored_events(row.first_seq)
        return self.renderer.events(stored, origin, epoch, agent_id, row.name)

    def stored_events(self, first_seq: int) -> list[Stored]:
        """Of the turn that begins there. None of an evicted one."""
        snapshot = self.snapshot
        with snapshot.atomic():
            row = snapshot.one("SELECT block, tail_seq FROM turns WHERE first_seq = ?", first_seq)
            if row is None:
                return []
            block, tail_seq = row
            packed = self._packed(block, first_seq) if block else None
            if block and not packed:
                raise Corrupt(snapshot.path)
            events = packed.events() if packed else []
            if not events or events[-1].seq != tail_seq:
                events += map(Stored._make, snapshot.all(_UNPACKED, first_seq))
        while events and events[-1].seq > self.ledger.last_seq:
            events.pop()
        return events

    def pack(self, turn: Located) -> blocks.PackedTurn:
        """The turn as a block would hold it."""
        row, epoch, agent_id = turn
        events = self.stored_events(row.first_seq)
        if not events:
            raise Corrupt(self.snapshot.path)
        packed = blocks.PackedTurn.of(row.name, epoch, agent_id, events)
        if not (
            self.is_translated(epoch)
            or self.snapshot.one(_INTERRUPTIONS, row.first_seq, row.last_seq)
        ):
            packed.runs = self.run_finder.runs(events, epoch)
            packed.runs_schema = self.renderer.digest(epoch)
        return packed

    def read_block(self, block: int) -> blocks.Entries:
        parts = self.snapshot.all(
            f"SELECT data FROM blocks WHERE {blocks.parts_of(block)} ORDER BY id"
        )
        try:
            return blocks.decompress(b"".join(part for (part,) in parts)) if parts else {}
        except blocks.DAMAGE:
            raise Corrupt(self.snapshot.path) from None

    def events_at(self, seqs: Iterable[int], origin: int | None = None) -> Iterator[Event]:
        """Of events outside any turn."""
        ordered = sorted(seqs)
        sql = f"{_LOOSE} WHERE seq > ? AND seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
        for start in range(0, len(ordered), _SEQS_PER_QUERY):
            listed = str(ordered[start : start + _SEQS_PER_QUERY])
            yield from self._render(self.snapshot.scan(sql, 0, listed), origin)

    def agent_events(
        self, epoch: int, agent_id: int, first: int = 0, last: int = END
    ) -> Iterator[Event]:
        """The agent's events outside any turn, such as cancels and variable updates."""
        owner = "(SELECT id FROM agents WHERE agent_id = ? AND epoch = ?)"
        condition = f"agent = {owner} AND pool = {Pool.AGENT}"
        return self.loose(condition, str(agent_id), epoch, first=first, last=last)

    def session_events(self, first: int = 0, last: int = END) -> Iterator[Event]:
        """Events of no agent, such as downloads, but for audio and what `context` gives."""
        return self._unowned((Pool.SESSION,), first, last)

    def connection_events(self, epoch: int) -> Iterator[Event]:
        """Its changes of state, its hello and its session."""
        seqs = "SELECT seq FROM events INDEXED BY events_of_connection"
        return self.loose(f"seq IN ({seqs} WHERE pool = {Pool.CONNECTION} AND epoch = ?)", epoch)

    def context(self, epoch: int, agent_id: int = 0) -> list[Event]:
        """The connection's events, and the agent's creation and destruction."""
        owner = "(SELECT id FROM agents WHERE agent_id = ? AND epoch = ?)"
        own = self.loose(f"agent = {owner} AND pool = {Pool.LIFECYCLE}", str(agent_id), epoch)
        return sorted([*self.connection_events(epoch), *own], key=lambda event: event.seq)

    def markers(self, first: int = 0, last: int = END) -> Iterator[Event]:
        """Bookmarks, scores and gaps."""
        return filter(self.project.holds, self._unowned((Pool.MARKER, Pool.GAP), first, last))

    def gaps(self, first: int = 0, last: int = END) -> Iterator[Event]:
        return self._unowned((Pool.GAP,), first, last)

    def bookmarks(self, turn: str) -> list[Event]:
        """Those that were tied to the turn."""
        row = self.turn_row(turn)
        later = self._unowned((Pool.MARKER,), row.first_seq, END) if row else ()
        return [e for e in later if e.type == names.LOG_MARKER and e.payload.get("turn") == turn]

    def score(self, turn: str) -> Event | None:
        """The turn's newest LogScore."""
        return next(self.loose("seq = (SELECT score_seq FROM turns WHERE name = ?)", turn), None)

    def loose(
        self, condition: str, *parameters: object, first: int = 0, last: int = END
    ) -> Iterator[Event]:
        """The events outside turns that meet the condition, from `first` to `last`."""
        sql = f"{_LOOSE} WHERE seq > ? AND seq <= ? AND {condition} ORDER BY seq"
        last = min(last, self.ledger.last_seq)
        return self._render(self.snapshot.scan(sql, first - 1, last, *parameters))

    def _is_translated(self, epoch: int) -> bool:
        sql = "SELECT 1 FROM epochs WHERE epoch = ? AND translated_from IS NOT NULL"
        return bool(self.snapshot.one(sql, epoch))

    def _unowned(self, pools: tuple[Pool, ...], first: int, last: int) -> Iterator[Event]:
        indexed = f"{_LOOSE} INDEXED BY events_of_nobody WHERE {UNOWNED}"
        sql = " UNION ALL ".join(
            f"{indexed} AND pool = {pool} AND seq > ?1 AND seq <= ?2" for pool in pools
        )
        last = min(last, self.ledger.last_seq)
        return self._render(self.snapshot.scan(f"{sql} ORDER BY 1", first - 1, last))

    def _render(self, rows: Iterable[Any], origin: int | None = None) -> Iterator[Event]:
        origin = self.origin if origin is None else origin
        for seq, epoch, owner, *rest in rows:
            yield from self.renderer.events([Stored(seq, *rest)], origin, epoch, int(owner or 0))

    def _packed(self, block: int, first_seq: int) -> blocks.PackedTurn | None:
        if first_seq not in self._block(block):  # the block may have grown since it was cached
            self._block.cache_clear()
        entry = self._block(block).get(first_seq)
        return blocks.decode_turn(entry) if entry else None


def _turn_row(found: Located | None) -> TurnRow | None:
    return found[0].row(found[2]) if found else None
