"""`Source`: everything that can be asked of a journal or of an exported file."""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from tryll_capture.journal.contents import TURNS, Contents
from tryll_capture.journal.excerpt import Excerpt
from tryll_capture.journal.interleave import interleaved
from tryll_capture.journal.render import RenderOptions
from tryll_capture.journal.selection import EVERYTHING, Scope, Selection
from tryll_capture.journal.snapshot import Snapshot
from tryll_capture.journal.store import UNCLEAN
from tryll_capture.journal.summaries import KEYS, Index, Progress
from tryll_capture.journal.tables import TURN_SKEW, Form, Pool
from tryll_protocol.agent_log.model import (
    AgentRow,
    Capture,
    EpochRow,
    Event,
    Exporter,
    Header,
    ProtocolInfo,
    Server,
    TurnRow,
    format_utc,
)
from tryll_protocol.analysis.characters import Naming
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.redaction.policy import Secret
from tryll_protocol.turns.build import is_drop

_MAX_SELECTIONS = 8


class Source(Contents):
    """To `Contents` it adds selections, the index, and what an export's header says."""

    def __init__(
        self,
        snapshot: Snapshot,
        options: RenderOptions,
        *,
        live: bool = False,
        file_header: Header | None = None,
    ) -> None:
        super().__init__(snapshot, options, live=live, file_header=file_header)
        self.behind = ""
        """Why the newest traffic may be missing from this snapshot, if it may."""
        self.progress: Progress = lambda done, total: None
        """Told of each turn that is read because the index lacks it."""
        self._look_afresh()

    def refresh(self) -> None:
        """Move on to the present."""
        self.snapshot.renew()
        self.forget()
        self._look_afresh()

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

    def header(self, selection: Selection = EVERYTHING, *, coalesced: bool = True) -> Header:
        epochs = [epoch for (epoch,) in self.snapshot.all("SELECT epoch FROM epochs ORDER BY 1")]
        if selection != EVERYTHING:
            epochs = [epoch for epoch in epochs if epoch in self._excerpt(selection).epochs]
        if self.file_header:
            capture, numbers = self.file_header.capture, set(epochs)
            rows = capture.epochs and [row for row in capture.epochs if row.epoch in numbers]
            capture = replace(capture, epochs=rows, coalesced=coalesced or capture.coalesced)
            return replace(self.file_header, capture=capture)
        newest = max(epochs, default=0)
        schema = self.schema(newest)
        server = self._newest("server", "epoch IN (SELECT value FROM json_each(?))", str(epochs))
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
                oldest_retained_utc=self._oldest_utc,
                coalesced=coalesced,
                epochs=[self._epoch_row(epoch) for epoch in epochs],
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
        game_name = self._newest("game_name", "epoch <= ?", epoch)
        name = found.project_name or self._options.exporter.project_name or game_name or ""
        return replace(found, project_name=name, tool=self._options.exporter.tool)

    def is_connected(self, epoch: int) -> bool:
        """Whether the connection is still there or, for a file, was when that was exported."""
        if not self.file_header:
            sql = "SELECT 1 FROM epochs WHERE epoch = ? AND ended_seq IS NULL"
            return self.live and bool(self.snapshot.one(sql, epoch))
        capture = self.file_header.capture
        is_marked = any(row.ended for row in capture.epochs or () if row.epoch == epoch)
        return not (capture.state == "idle" or is_marked or self._was_dropped(epoch))

    def agents(self, selection: Selection = EVERYTHING) -> Iterator[AgentRow]:
        """In the order of first mention, with what the whole source knows of their characters."""
        completed = None if selection == EVERYTHING else self._excerpt(selection).completed_turns
        labels: dict[str, set[str]] = {}
        shared = set()
        for naming in self.namings():
            labels.setdefault(naming.definition, set()).update(filter(None, [naming.name]))
            if naming.shared:
                shared.add(naming.definition)
        sql = "SELECT * FROM agents WHERE id > ? AND agent_id != '0' ORDER BY id"
        for row in self.snapshot.scan(sql, 0):
            if completed is not None and row[0] not in completed:
                continue
            agent = self.agent_row(row)
            if completed is not None:
                agent.completed_turns = completed[row[0]]
            if agent.definition:
                given = labels.get(agent.definition, set())
                is_shared = agent.definition in shared or len(set(map(str.casefold, given))) > 1
                agent.shared = is_shared or UNSET
                agent.character = min(given) if given and not is_shared else UNSET
            yield agent

    def namings(self) -> list[Naming]:
        """What is known of each definition, from evicted agents too."""
        rows = self.snapshot.all(
            "SELECT definition, label, shared FROM agents UNION SELECT * FROM namings"
        )
        if self.snapshot.format == 1:
            rows = [(a.definition, a.label, a.shared) for a in self.defined_agents.values()]
        found = {Naming(definition, name, bool(shared)) for definition, name, shared in rows}
        return sorted(naming for naming in found if naming.definition or naming.name)

    def turn_rows(
        self, selection: Selection = EVERYTHING, *, newest_first: bool = False, beyond: int = 0
    ) -> Iterator[TurnRow]:
        """By `first_seq`, starting after `beyond` (or before it, going backwards)."""
        rows = self._scope(selection).rows(TURNS, newest_first=newest_first, beyond=beyond)
        return (self._turn_row(row, selection) for row in rows)

    def count_turns(self, selection: Selection = EVERYTHING) -> int:
        if selection == EVERYTHING:
            return self.ledger.turns
        return sum(map(len, self._scope(selection).pages("SELECT first_seq FROM turns")))

    def closed_turns(self, after: int = 0) -> Iterator[tuple[int, TurnRow]]:
        """Numbered from 1 in the order in which they closed. A hole is a turn that is gone."""
        for page in self._closed_pages(TURNS, after):
            yield from ((row[0], self._turn_row(row[1:], EVERYTHING)) for row in page)

    def count_closed(self, after: int = 0) -> int:
        sql = "SELECT count(*) FROM turns WHERE closed > ? AND closed <= ?"
        return int(self.snapshot.one(sql, after, self.ledger.last_closed)[0])

    def summaries(
        self, selection: Selection = EVERYTHING, *, newest_first: bool = False, beyond: int = 0
    ) -> Iterator[Summary]:
        """Of conversations, open ones too, in the order of `turn_rows`."""
        pages = self._scope(selection).pages(KEYS, newest_first=newest_first, beyond=beyond)
        return (summary for page in pages for _, summary in self._index.summaries(page))

    def closed_summaries(self, after: int = 0) -> Iterator[tuple[int, Summary]]:
        """In the order of `closed_turns`."""
        for page in self._closed_pages(KEYS, after):
            yield from self._index.summaries([row[1:] for row in page])

    def summary(self, turn: str) -> Summary | None:
        rows = self.snapshot.all(f"{KEYS} WHERE name = ?", turn)
        return next((summary for _, summary in self._index.summaries(rows)), None)

    def findings(self, turn: str) -> list[Finding]:
        """Unredacted."""
        summary = self.summary(turn)
        return summary.findings if summary else []

    def named_secrets(self, limit: int) -> list[Secret]:
        """Those that the whole source gives away, newest first."""
        return self._index.named_secrets(limit)

    def events(
        self, selection: Selection = EVERYTHING, *, rebase: bool = False, joined: bool = False
    ) -> Iterator[Event]:
        """`t_ms` counts from the source's oldest event, or with `rebase` from the selection's.

        `joined` is as for `turn_events`. Coalescing gives the same with it as without.
        """
        origin = self.origin
        if selection == EVERYTHING:
            loose = self.loose("turn IS NULL")
        else:
            excerpt = self._excerpt(selection)
            origin = excerpt.origin if rebase else origin
            loose = self.events_at(excerpt.seqs, origin)
        turns = map(self.located, self._scope(selection).rows(TURNS))
        return interleaved(loose, (self.events_of(turn, origin, joined=joined) for turn in turns))

    def count_events(self, selection: Selection = EVERYTHING) -> int:
        return self.ledger.events if selection == EVERYTHING else self._excerpt(selection).events

    def _look_afresh(self) -> None:
        cache = lru_cache(_MAX_SELECTIONS)
        self._scope = cache(lambda selection: Scope(self.snapshot, selection))
        self._excerpt = cache(lambda selection: Excerpt(self, self._scope(selection)))
        self._index = Index(self, lambda done, total: self.progress(done, total))
        self.origin, self._oldest_utc = self._oldest()

    def _turn_row(self, row: tuple[Any, ...], selection: Selection) -> TurnRow:
        turn, _, agent_id = self.located(row)
        if not turn.complete and selection != EVERYTHING:
            turn.superseded_seq = self._excerpt(selection).superseded.get(turn.first_seq, 0)
        return turn.row(agent_id)

    def _closed_pages(self, query: str, after: int) -> Iterator[list[Any]]:
        sql = f"SELECT closed, * FROM ({query}) WHERE closed > ? AND closed <= ? ORDER BY closed"
        return self.snapshot.pages(sql, after, self.ledger.last_closed)

    def _epoch_row(self, epoch: int) -> EpochRow:
        row = self.snapshot.one(
            "SELECT server_protocol, diagnostics_forced, translated_from FROM epochs"
            " WHERE epoch = ?",
            epoch,
        )
        protocol, forced, dialects = row or (0, False, None)
        is_unsaid = self.state != "idle" and not self._was_dropped(epoch)
        return EpochRow(
            epoch,
            protocol,
            self.schema(epoch).version,
            diagnostics_forced=bool(forced),
            text=not dialects and self._first_form(epoch) in (Form.TEXT_IN, Form.TEXT_OUT),
            translated_from=tuple(msgspec.json.decode(dialects or "[]")),
            ended=is_unsaid and not self.is_connected(epoch),
        )

    def _was_dropped(self, epoch: int) -> bool:
        states = [event for event in self.connection_events(epoch) if event.kind == "connection"]
        return any(map(is_drop, states[-1:]))

    def _first_form(self, epoch: int) -> int | None:
        """Of the connection's first messages, or else of its first turn's."""
        row = self.snapshot.one(
            "SELECT form FROM events INDEXED BY events_of_connection"
            f" WHERE pool = {Pool.CONNECTION} AND epoch = ? AND form != {Form.LOCAL}",
            epoch,
        )
        if row:
            return int(row[0])
        found = self.locate("agent IN (SELECT id FROM agents WHERE epoch = ?)", epoch)
        stored = self.stored_events(found[0].first_seq) if found else []
        return stored[0].form if stored else None

    def _newest(self, column: str, condition: str, parameter: object) -> Any:
        row = self.snapshot.one(
            f"SELECT {column} FROM epochs WHERE {column} IS NOT NULL AND {condition}"
            " ORDER BY epoch DESC LIMIT 1",
            parameter,
        )
        return row and row[0]

    def _oldest(self) -> tuple[int, str]:
        """Its steady time and UTC. Only a held-back hello can be older than the first event."""
        event = "SELECT seq, at, skew_ms FROM events ORDER BY seq LIMIT 1"
        turn = f"SELECT first_seq, first_at, {TURN_SKEW} FROM turns ORDER BY first_seq LIMIT 1"
        firsts = [*self.snapshot.all(event), *self.snapshot.all(turn)]
        if not firsts or self.file_header:
            return 0, ""
        _, at, skew_ms = min(firsts)
        hellos = self.snapshot.all(
            "SELECT at, skew_ms FROM epochs JOIN events ON seq = first_seq WHERE first_at < ?", at
        )
        at, skew_ms = min([(at, skew_ms), *hellos])
        return at, format_utc(at // 1000 + skew_ms)
