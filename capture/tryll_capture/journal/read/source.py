"""`Source`: everything that can be asked of a journal or of an exported file."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import UNSET

from tryll_capture.journal.format.rows import StoredAgent, decode_tags
from tryll_capture.journal.format.store import UNCLEAN
from tryll_capture.journal.read import headers
from tryll_capture.journal.read.contents import TURNS, Contents
from tryll_capture.journal.read.excerpt import Excerpt
from tryll_capture.journal.read.interleave import interleaved
from tryll_capture.journal.read.projects import LATEST, ProjectScope
from tryll_capture.journal.read.render import RenderOptions
from tryll_capture.journal.read.selection import EVERYTHING, Scope, Selection
from tryll_capture.journal.read.snapshot import Snapshot
from tryll_capture.journal.read.summaries import KEYS, SummaryIndex
from tryll_protocol.agent_log.model import (
    AgentRow,
    EpochRow,
    Event,
    Exporter,
    Header,
    TurnRow,
)
from tryll_protocol.analysis.characters import Naming
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.redaction.policy import Secret
from tryll_protocol.turns.price import Price

_MAX_SELECTIONS = 8
_MAX_LISTED = 1000
_RULES_TRIED_ON = 1000


class Source(Contents):
    """To `Contents` it adds selections, the index, and what an export's header says."""

    def __init__(
        self,
        snapshot: Snapshot,
        options: RenderOptions,
        *,
        live: bool = False,
        file_header: Header | None = None,
        project: str | None = None,
    ) -> None:
        """Given a `project`'s name, it leaves out what others have recorded."""
        super().__init__(snapshot, options, live=live, file_header=file_header)
        self.behind = ""
        """Why the newest traffic may be missing from this snapshot, if it may."""
        self._project_name = project
        self.prices: dict[str, Price] = {}
        """The user's own, by model."""
        self._look_afresh()

    def refresh(self) -> None:
        """Move on to the present."""
        self.snapshot.renew()
        self.forget()
        self._look_afresh()

    def keep_to_one_project(self) -> None:
        """The one that it was given, or else the one that was recorded last."""
        self._project_name = self._project_name or LATEST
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
            found = [*self.options.warnings, *(row.warning for row in rows if row.warning)]
        found = [*found, *self._unmatched_rules()]
        return [*found, UNCLEAN] if self.ledger.run and not self.live else found

    def header(self, selection: Selection = EVERYTHING, *, coalesced: bool = True) -> Header:
        epochs = [epoch for (epoch,) in self.snapshot.all("SELECT epoch FROM epochs ORDER BY 1")]
        if not self._is_all(selection):
            epochs = [epoch for epoch in epochs if epoch in self._excerpt(selection).epochs]
        return headers.header_of(self, epochs, coalesced)

    def exporter(self, epoch: int) -> Exporter:
        return headers.exporter_of(self, epoch)

    def is_connected(self, epoch: int) -> bool:
        return headers.is_connected(self, epoch)

    def agents(self, selection: Selection = EVERYTHING) -> Iterator[AgentRow]:
        """In the order of first mention, with what the whole source knows of their characters."""
        completed = None if selection == EVERYTHING else self._excerpt(selection).completed_turns
        labels: dict[str, set[str]] = {}
        shared = set()
        for naming in self.namings():
            labels.setdefault(naming.definition, set()).update(filter(None, [naming.name]))
            if naming.shared:
                shared.add(naming.definition)
        sql = "SELECT * FROM agents WHERE id > ? AND agent_id != '0'"
        among = self.project.epochs if completed is None else "1"
        for row in self.snapshot.scan(f"{sql} AND {among} ORDER BY id", 0):
            row_id = StoredAgent(*row).id
            if completed is not None and row_id not in completed:
                continue
            agent = self.agent_row(row)
            if completed is not None:
                agent.completed_turns = completed[row_id]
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
        if self._is_all(selection):
            return self.ledger.turns
        return sum(map(len, self._scope(selection).pages("SELECT first_seq FROM turns")))

    def closed_turns(self, after: int = 0) -> Iterator[tuple[int, TurnRow]]:
        """Numbered from 1 in the order in which they closed. A hole is a turn that is gone."""
        for page in self._closed_pages(TURNS, after):
            yield from ((closed, self._turn_row(tuple(row), EVERYTHING)) for closed, *row in page)

    def count_closed(self, after: int = 0) -> int:
        sql = "SELECT count(*) FROM turns WHERE closed > ? AND closed <= ?"
        return int(self.snapshot.one(sql, after, self.ledger.last_closed)[0])

    def summaries(
        self,
        selection: Selection = EVERYTHING,
        *,
        newest_first: bool = False,
        beyond: int = 0,
        agent_test: Callable[[AgentRow], bool] | None = None,
        tags_test: Callable[[dict[str, str]], bool] | None = None,
    ) -> Iterator[Summary]:
        """Of conversations, open ones too, in the order of `turn_rows`.

        The tests only save time: turns that fail one may be left out.
        """
        also = f"{self._agents_passing(agent_test)} AND {self._tags_passing(tags_test)}"
        scope = self._scope(selection)
        pages = scope.pages(KEYS, newest_first=newest_first, beyond=beyond, also=also)
        return (summary for page in pages for _, summary in self._index.summaries(page))

    def summary(self, turn: str) -> Summary | None:
        rows = self.snapshot.all(f"{KEYS} WHERE name = ?", turn)
        return next((summary for _, summary in self._index.summaries(rows)), None)

    def newest_summary(self, agent: AgentRow) -> Summary | None:
        own = "agent = (SELECT id FROM agents WHERE agent_id = ? AND epoch = ?)"
        found = self.locate(f"{own} ORDER BY first_seq DESC", str(agent.agent_id), agent.epoch)
        return self.summary(found[0].name) if found else None

    def reuses_unknown_id(self, epoch: int, agent_id: int) -> bool:
        """Whether an earlier connection had another unknown agent of this id.

        A Tryll server numbers agents anew on each connection. A game's feed has ids of its own.
        """
        unknown = """
            SELECT min(epoch) FROM agents JOIN epochs USING (epoch)
            WHERE agent_id = ? AND label = '' AND definition = '' AND server_protocol"""
        (first,) = self.snapshot.one(unknown, str(agent_id))
        return bool(first) and first < epoch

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
        if self._is_all(selection):
            loose = self.loose("turn IS NULL")
        else:
            excerpt = self._excerpt(selection)
            origin = excerpt.origin if rebase else origin
            loose = self.events_at(excerpt.seqs, origin)
        turns = map(self.located, self._scope(selection).rows(TURNS))
        return interleaved(loose, (self.events_of(turn, origin, joined=joined) for turn in turns))

    def count_events(self, selection: Selection = EVERYTHING) -> int:
        return self.ledger.events if self._is_all(selection) else self._excerpt(selection).events

    def _is_all(self, selection: Selection) -> bool:
        return selection == EVERYTHING and not self.project.others

    def _unmatched_rules(self) -> Iterator[str]:
        if self.options.reading:
            turns = (
                "any" if self.ledger.turns <= _RULES_TRIED_ON else f"the last {_RULES_TRIED_ON:,}"
            )
            for rule in self.model_turns.unmatched_rules(_RULES_TRIED_ON):
                yield f"{rule} matches nothing in {turns} of the recorded calls"

    def _look_afresh(self) -> None:
        cache = lru_cache(_MAX_SELECTIONS)
        self.project = ProjectScope(self.snapshot, self._project_name)
        self._scope = cache(lambda selection: Scope(self.snapshot, selection, self.project))
        self._excerpt = cache(lambda selection: Excerpt(self, self._scope(selection)))
        self._index = SummaryIndex(self, lambda done, total: self.progress(done, total))
        self.origin, _ = headers.oldest_time(self)

    def _agents_passing(self, test: Callable[[AgentRow], bool] | None) -> str:
        if test is None:
            return "1"
        rows = self.snapshot.scan("SELECT * FROM agents WHERE id > ? ORDER BY id", 0)
        passing = (StoredAgent(*row) for row in rows if test(self.agent_row(row)))
        return _among("+agent", [str(agent.id) for agent in passing])

    def _tags_passing(self, test: Callable[[dict[str, str]], bool] | None) -> str:
        if test is None:
            return "1"
        rows = self.snapshot.all(f"SELECT DISTINCT tags FROM turns LIMIT {_MAX_LISTED + 1}")
        if len(rows) > _MAX_LISTED:
            return "1"
        # In hex, so that no user's text is put into SQL.
        passing = [(tags or "").encode().hex() for (tags,) in rows if test(decode_tags(tags))]
        return _among("hex(turns.tags)", [f"'{tags.upper()}'" for tags in passing])

    def _turn_row(self, row: tuple[Any, ...], selection: Selection) -> TurnRow:
        turn, _, agent_id = self.located(row)
        if not turn.complete and selection != EVERYTHING:
            turn.superseded_seq = self._excerpt(selection).superseded.get(turn.first_seq, 0)
        return turn.row(agent_id)

    def _closed_pages(self, query: str, after: int) -> Iterator[list[Any]]:
        sql = f"SELECT closed, * FROM ({query}) WHERE closed > ? AND closed <= ? ORDER BY closed"
        return self.snapshot.pages(sql, after, self.ledger.last_closed)


def _among(column: str, values: list[str]) -> str:
    """A list so long that it would cost more than it saves leaves out nothing."""
    return f"{column} IN ({', '.join(values)})" if len(values) <= _MAX_LISTED else "1"
