"""`Source`: everything that can be asked of a journal or of an exported file."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from tryll_capture.journal.lookup import find_agent
from tryll_capture.journal.render import COLUMNS, OWNERS, Renderer, RenderOptions
from tryll_capture.journal.rows import StoredAgent, StoredTurn
from tryll_capture.journal.selection import END, EVERYTHING, Scope, Selection
from tryll_capture.journal.snapshot import Snapshot
from tryll_capture.journal.store import UNCLEAN
from tryll_capture.journal.tables import UNOWNED, Ledger, Pool, seqs_of_turns
from tryll_protocol.agent_log.model import (
    AgentRow,
    Capture,
    EpochRow,
    Event,
    Exporter,
    Header,
    ProtocolInfo,
    Server,
    State,
    TurnRow,
    default_label,
    format_utc,
)
from tryll_protocol.schema.model import Merge, Schema

_TURNS = "SELECT turns.*, (SELECT agent_id FROM agents WHERE id = agent) FROM turns"
_MAX_SCOPES = 8
_SEQS_PER_QUERY = 1000


class Source:
    """One consistent snapshot. Events come in `seq` order, unredacted and as they were stored.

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
        self.behind = ""
        """Why the newest traffic may be missing from this snapshot, if it may."""
        self._options = options
        self._renderer = Renderer(snapshot, options)
        self._scopes: dict[Selection, Scope] = {}
        self._origin = self._oldest()

    def refresh(self) -> None:
        """Move on to the present. Call `snapshot.release()` before any long wait."""
        self.snapshot.renew()
        self._scopes.clear()
        self._renderer.forget()
        self._origin = self._oldest()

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

    def warnings(self) -> list[str]:
        """What a reader should know before trusting what follows."""
        if self.file_header:
            found = self.file_header.warnings
        else:
            newest = (
                "SELECT max(epoch), server_protocol FROM epochs GROUP BY server_protocol, schema"
            )
            rows = [EpochRow(n, v, self.schema(n).version) for n, v in self.snapshot.all(newest)]
            found = [*self._options.warnings, *(row.warning for row in rows if row.warning)]
        return [*found, UNCLEAN] if self.ledger.run and not self.live else found

    def schema(self, epoch: int) -> Schema:
        return self._renderer.schema(epoch)

    def merge_rule(self, event: Event) -> Merge | None:
        return self._renderer.merge_rule(event)

    def header(self, selection: Selection = EVERYTHING, *, coalesced: bool = True) -> Header:
        chosen = "SELECT epoch FROM epochs"
        if selection != EVERYTHING:
            chosen = self._scope(selection).epochs
        epochs = self.snapshot.all(
            "SELECT epoch, server_protocol, diagnostics_forced FROM epochs"
            f" WHERE epoch IN ({chosen}) ORDER BY epoch"
        )
        if self.file_header:
            capture, numbers = self.file_header.capture, {row[0] for row in epochs}
            rows = capture.epochs and [row for row in capture.epochs if row.epoch in numbers]
            capture = replace(capture, epochs=rows, coalesced=coalesced or capture.coalesced)
            return replace(self.file_header, capture=capture)
        newest = epochs[-1][0] if epochs else 0
        schema = self.schema(newest)
        server = self._newest("server", chosen)
        return Header(
            exported_at=format_utc(time.time_ns() // 1_000_000),
            exporter=self.exporter(newest),
            protocol=ProtocolInfo(schema.version, schema.fingerprint),
            server=msgspec.json.decode(server or b"{}", type=Server),
            capture=Capture(
                state=self.state,
                history_discarded_by_reload=False,
                retention=self.ledger.retention,
                evicted=self.ledger.evicted,
                oldest_retained_utc=self._origin[1],
                coalesced=coalesced,
                epochs=[EpochRow(n, v, self.schema(n).version, bool(f)) for n, v, f in epochs],
            ),
        )

    def exporter(self, epoch: int) -> Exporter:
        """What the epoch was recorded with, filled in from what is known now."""
        if self.file_header:
            return self.file_header.exporter
        row = self.snapshot.one("SELECT exporter FROM epochs WHERE epoch = ?", epoch)
        found = msgspec.json.decode(row[0], type=Exporter) if row else self._options.exporter
        if found.host == "standalone" and self._options.exporter.host != "standalone":
            found = self._options.exporter
        game_name = self._newest("game_name", f"SELECT epoch FROM epochs WHERE epoch <= {epoch:d}")
        name = found.project_name or self._options.exporter.project_name or game_name or ""
        return replace(found, project_name=name, tool=self._options.exporter.tool)

    def agents(self, selection: Selection = EVERYTHING) -> Iterator[AgentRow]:
        """In the order of first mention."""
        scope = None if selection == EVERYTHING else self._scope(selection)
        chosen = f"AND id IN ({scope.agents})" if scope else ""
        sql = f"SELECT * FROM agents WHERE id > ? AND agent_id != '0' {chosen} ORDER BY id"
        tally = "SELECT agent, sum(complete) FROM turns WHERE {} GROUP BY +agent"
        completed = dict(self.snapshot.all(tally.format(scope.turns))) if scope else {}
        for row in self.snapshot.scan(sql, 0):
            agent = StoredAgent(*row)
            if scope:
                agent.completed_turns = completed.get(agent.id, 0)
            yield _agent_row(agent)

    def agent(self, name: str) -> AgentRow:
        """By `EPOCH:ID`, bare id or label. Raises Refusal."""
        id, _, _ = find_agent(self.snapshot.one, name)
        return _agent_row(StoredAgent(*self.snapshot.one("SELECT * FROM agents WHERE id = ?", id)))

    def turn_rows(
        self, selection: Selection = EVERYTHING, *, newest_first: bool = False, beyond: int = 0
    ) -> Iterator[TurnRow]:
        """By `first_seq`, starting after `beyond` (or before it, going backwards)."""
        order = "< ? ORDER BY first_seq DESC" if newest_first else "> ? ORDER BY first_seq"
        sql = f"{_TURNS} WHERE {self._scope(selection).turns} AND first_seq {order}"
        return map(_turn_row, self.snapshot.scan(sql, beyond or (END if newest_first else 0)))

    def count_turns(self, selection: Selection = EVERYTHING) -> int:
        if selection == EVERYTHING:
            return self.ledger.turns
        sql = f"SELECT count(*) FROM turns WHERE {self._scope(selection).turns}"
        return int(self.snapshot.one(sql)[0])

    def turn_row(self, turn: str) -> TurnRow | None:
        row = self.snapshot.one(f"{_TURNS} WHERE name = ?", turn)
        return _turn_row(row) if row else None

    def previous_turn(self, turn: str) -> TurnRow | None:
        """The same agent's turn before this one."""
        own = self.snapshot.one("SELECT agent, first_seq FROM turns WHERE name = ?", turn)
        earlier = f"{_TURNS} WHERE agent = ? AND first_seq < ? ORDER BY first_seq DESC LIMIT 1"
        row = own and self.snapshot.one(earlier, *own)
        return _turn_row(row) if row else None

    def closed_turns(self, after: int = 0) -> Iterator[tuple[int, TurnRow]]:
        """Numbered from 1 in the order in which they closed. A hole is a turn that is gone."""
        sql = f"SELECT closed, * FROM ({_TURNS}) WHERE closed > ? ORDER BY closed"
        return ((row[0], _turn_row(row[1:])) for row in self.snapshot.scan(sql, after))

    def is_open(self, turn: str) -> bool:
        """Whether more of the turn may still come."""
        return bool(self.snapshot.one("SELECT 1 FROM turns WHERE name = ? AND closed ISNULL", turn))

    def events(
        self, selection: Selection = EVERYTHING, *, after: int = 0, rebase: bool = False
    ) -> Iterator[Event]:
        """`t_ms` counts from the source's oldest event, or with `rebase` from the selection's."""
        if selection == EVERYTHING:
            return self._where("1", after=after)
        picked = f"{self._scope(selection).events} p CROSS JOIN events e USING (seq)"
        origin = self.snapshot.one(f"SELECT min(at) FROM {picked}")[0] if rebase else None
        sql = f"SELECT {COLUMNS} FROM {picked} {OWNERS} WHERE p.seq > ? ORDER BY p.seq"
        return self._render(self.snapshot.scan(sql, after), origin)

    def count_events(self, selection: Selection = EVERYTHING) -> int:
        if selection == EVERYTHING:
            return self.ledger.events
        return int(self.snapshot.one(f"SELECT count(*) FROM {self._scope(selection).events}")[0])

    def turn_events(self, turn: str) -> Iterator[Event]:
        return self.events_at(row[0] for row in self.snapshot.all(seqs_of_turns("name = ?"), turn))

    def events_at(self, seqs: Iterable[int]) -> Iterator[Event]:
        return self._render(self._rows(sorted(seqs)))

    def agent_events(
        self, epoch: int, agent_id: int, first: int = 0, last: int = END
    ) -> Iterator[Event]:
        """The agent's events outside any turn, such as cancels and variable updates."""
        owner = "(SELECT id FROM agents WHERE agent_id = ? AND epoch = ?)"
        condition = f"e.agent = {owner} AND pool = {Pool.AGENT} AND seq <= ?"
        return self._where(condition, str(agent_id), epoch, last, after=first - 1)

    def session_events(self, first: int = 0, last: int = END) -> Iterator[Event]:
        """Events of no agent, such as downloads, but for audio and what `context` gives."""
        return self._unowned((Pool.SESSION,), first, last)

    def context(self, epoch: int, agent_id: int = 0) -> list[Event]:
        """The connection's events, hello and session, and the agent's creation and destruction."""
        seqs = (
            f"SELECT seq FROM events INDEXED BY events_of_connection"
            f" WHERE pool = {Pool.CONNECTION} AND epoch = ?2"
            f" UNION ALL SELECT seq FROM events WHERE pool = {Pool.LIFECYCLE}"
            " AND agent = (SELECT id FROM agents WHERE agent_id = ?3 AND epoch = ?2)"
        )
        return list(self._where(f"seq IN ({seqs})", epoch, str(agent_id)))

    def markers(self, first: int = 0, last: int = END) -> Iterator[Event]:
        """Bookmarks, scores and gaps."""
        return self._unowned((Pool.MARKER, Pool.GAP), first, last)

    def gaps(self, first: int = 0, last: int = END) -> Iterator[Event]:
        return self._unowned((Pool.GAP,), first, last)

    def score(self, turn: str) -> Event | None:
        """The turn's newest LogScore."""
        return next(self._where("seq = (SELECT score_seq FROM turns WHERE name = ?)", turn), None)

    def _unowned(self, pools: tuple[Pool, ...], first: int, last: int) -> Iterator[Event]:
        seqs = (
            f"SELECT seq FROM events INDEXED BY events_of_nobody WHERE {UNOWNED}"
            f" AND pool IN ({', '.join(map(str, pools))}) AND seq > ?1 AND seq <= ?2"
            " ORDER BY seq LIMIT 1000"
        )
        return self._where(f"seq IN ({seqs})", last, after=first - 1)

    def _rows(self, seqs: list[int]) -> Iterator[Any]:
        sql = f"SELECT {COLUMNS} FROM json_each(?2) CROSS JOIN events e ON seq = value {OWNERS}"
        for start in range(0, len(seqs), _SEQS_PER_QUERY):
            listed = str(seqs[start : start + _SEQS_PER_QUERY])
            yield from self.snapshot.scan(f"{sql} WHERE seq > ?1", 0, listed)

    def _where(self, condition: str, *parameters: object, after: int = 0) -> Iterator[Event]:
        sql = f"SELECT {COLUMNS} FROM events e {OWNERS} WHERE seq > ? AND {condition} ORDER BY seq"
        return self._render(self.snapshot.scan(sql, after, *parameters))

    def _render(self, rows: Iterable[Any], origin: int | None = None) -> Iterator[Event]:
        return self._renderer.events(rows, self._origin[0] if origin is None else origin)

    def _scope(self, selection: Selection) -> Scope:
        if selection not in self._scopes:
            if len(self._scopes) >= _MAX_SCOPES:
                self._scopes.clear()
            self._scopes[selection] = Scope(self.snapshot, selection)
        return self._scopes[selection]

    def _newest(self, column: str, epochs: str) -> Any:
        row = self.snapshot.one(
            f"SELECT {column} FROM epochs WHERE {column} IS NOT NULL AND epoch IN ({epochs})"
            " ORDER BY epoch DESC LIMIT 1"
        )
        return row and row[0]

    def _oldest(self) -> tuple[int, str]:
        """Its steady time and UTC. Only a held-back hello can be older than the first event."""
        row = self.snapshot.one(
            "SELECT at, at / 1000 + skew_ms FROM events WHERE seq IN"
            " (SELECT min(seq) FROM events UNION SELECT first_seq FROM epochs WHERE first_at <"
            " (SELECT at FROM events ORDER BY seq LIMIT 1)) ORDER BY at LIMIT 1"
        )
        if row is None or self.file_header:
            return 0, ""
        return row[0], format_utc(row[1])


def _agent_row(agent: StoredAgent) -> AgentRow:
    return AgentRow(
        agent_id=int(agent.agent_id),
        epoch=agent.epoch,
        label=agent.label or default_label(int(agent.agent_id)),
        created_seq=agent.created_seq,
        destroyed_seq=agent.destroyed_seq,
        diagnostics=bool(agent.diagnostics),
        created_before_diagnostics_capture=agent.created_seq is None and not agent.diagnostics,
        completed_turns=agent.completed_turns,
    )


def _turn_row(row: tuple[Any, ...]) -> TurnRow:
    turn = StoredTurn(*row[:-1])
    duration_ms, ttft_ms = turn.duration_ms, turn.ttft_ms
    if duration_ms is None:
        duration_ms = (turn.last_at - turn.first_at) / 1000
        if ttft_ms is None and turn.answered_at is not None:
            ttft_ms = (turn.answered_at - turn.first_at) / 1000
    return TurnRow(
        turn=turn.name,
        agent_id=int(row[-1]),
        first_seq=turn.first_seq,
        last_seq=turn.last_seq,
        complete=bool(turn.complete),
        status=turn.status,
        duration_ms=duration_ms,
        ttft_ms=ttft_ms,
        tokens_generated=turn.tokens_generated,
        timing_source="client" if turn.duration_ms is None else "",
    )
