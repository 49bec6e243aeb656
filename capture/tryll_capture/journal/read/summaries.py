"""Reading the index of turns, and working out on the spot what it lacks.

The index is derived data. A stored summary counts only if its turn's `stamp` is the one that this
reader would give it, so a newer version or a better schema never sees an outdated one.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache

from tryll_capture.journal.format import blocks
from tryll_capture.journal.format.rows import decode_tags
from tryll_capture.journal.format.tables import Pool
from tryll_capture.journal.read.contents import Contents
from tryll_capture.journal.read.gather import RecordReader, earlier_rows
from tryll_protocol.agent_log.coalesce import coalesce
from tryll_protocol.agent_log.model import AgentRow, Event, TurnRow
from tryll_protocol.analysis import summary as summarising
from tryll_protocol.analysis.findings import LOOK_BACK, Finding, findings
from tryll_protocol.analysis.summary import Summary, summary_of
from tryll_protocol.reading import model as reading
from tryll_protocol.redaction import policy
from tryll_protocol.redaction.policy import Secret
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.turns.build import Record, build_turn
from tryll_protocol.turns.turn import Turn

KEYS = """
    SELECT first_seq, name, closed, stamp, turns.tags, score_seq, agent, epoch
    FROM turns CROSS JOIN agents ON id = agent"""
"""A query for the rows that `SummaryIndex.summaries` takes."""

UNSTORED = -1
"""The stamp of a closed turn whose summary is very long, or may yet change as it has no end."""

SEARCHED = f"turn IS NULL AND pool != {Pool.METADATA}"
"""The events outside turns that may name a secret."""

Progress = Callable[[int, int], None]

_RECENT_TURNS = 96
_RUNS_OF_A_MODEL_SERVER = 4
"""That such a server cuts prompts, or has a cache, shows only over several runs."""
_decode_summary = msgspec.msgpack.Decoder(Summary).decode


class _Key(NamedTuple):
    """A row of `KEYS`."""

    first_seq: int
    name: str
    closed: int
    stamp: int | None
    tags: str | None
    score_seq: int | None
    agent: int
    epoch: int


class Summarizer:
    """A turn's findings and summary, which are the same in whatever order turns are read."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._reader = RecordReader(contents, with_variables=False)
        self._recent: LRUCache[tuple[str, Redactor | None], Turn] = LRUCache(_RECENT_TURNS)

    def findings(self, turn: Turn, redactor: Redactor | None = None) -> list[Finding]:
        """`redactor` is the one that the turn went through."""
        earlier = self._look_back(turn, redactor)
        self._keep(turn, redactor)
        return findings(turn, earlier)

    def summary(self, record: Record) -> Summary:
        """As it is stored: without what can change after the turn has closed."""
        turn = build_turn(record)
        summary = summary_of(turn, self.findings(turn))
        summary.label, summary.tags, summary.score, summary.note = "", {}, None, ""
        return summary

    def forget(self, turn_id: str) -> None:
        """It has been evicted, and no later finding may quote it."""
        self._recent.pop((turn_id, None), None)

    def _look_back(self, turn: Turn, redactor: Redactor | None) -> list[Turn]:
        """Findings compare a node with its last runs, so the turns before need no reading."""
        wanted = Counter(
            {
                node.name: _RUNS_OF_A_MODEL_SERVER if node.exchange else 1
                for node in turn.nodes
                if node.converses and node.prompt
            }
        )
        before = islice(self._turns_before(turn, redactor), LOOK_BACK)
        earlier: list[Turn] = []
        while wanted and (other := next(before, None)):
            earlier.insert(0, other)
            wanted -= Counter(node.name for node in other.nodes if node.prompt)
        return earlier

    def _turns_before(self, turn: Turn, redactor: Redactor | None) -> Iterator[Turn]:
        """Newest first: those that it follows if that is known, or else its agent's."""
        if not turn.follows:
            rows = islice(earlier_rows(self._contents, turn.id), LOOK_BACK)
            yield from filter(None, (self._turn(row, redactor) for row in rows))
        followed: Turn | None = turn
        while followed and followed.follows:
            followed = self._followed(followed.follows, redactor)
            if followed:
                yield followed

    def _followed(self, turn_id: str, redactor: Redactor | None) -> Turn | None:
        known = self._recent.get((turn_id, redactor))
        if known and known.complete and not known.tool_calls:  # so it cannot have gone on
            return known
        row = self._contents.turn_row(turn_id)
        return self._turn(row, redactor) if row else None

    def _turn(self, row: TurnRow, redactor: Redactor | None) -> Turn | None:
        known = self._recent.get((row.turn, redactor))
        if known and known.last_seq == row.last_seq:
            return known
        record = self._reader.read(row)
        turn = build_turn(record.redacted(redactor)) if record else None
        if turn:
            self._keep(turn, redactor)
        return turn

    def _keep(self, turn: Turn, redactor: Redactor | None) -> None:
        self._recent[turn.id, redactor] = turn


class SummaryIndex:
    """The summaries of a journal's turns. It is valid while the contents stay the same."""

    def __init__(self, contents: Contents, progress: Progress) -> None:
        self._contents = contents
        self._progress = progress
        self._worked_out = 0
        self._reader, self._summarizer = RecordReader(contents), Summarizer(contents)
        self._page = lru_cache(2)(self._load_page)
        self._agent = lru_cache(1024)(self._load_agent)
        self._stamp = lru_cache(1024)(lambda epoch: stamp_of(contents, epoch))

    def summaries(self, rows: list[Any]) -> Iterator[tuple[int, Summary]]:
        """Each summary comes with its closing number. What is no conversation is left out."""
        keys = list(map(_Key._make, rows))
        lacking = sorted((key.first_seq, key.name) for key in keys if not self._is_stored(key))
        # In the order of their beginning, since each turn builds on its agent's last.
        made = {first_seq: self._work_out(name) for first_seq, name in lacking}
        for first_seq, name, closed, _, tags, score_seq, agent_row, _ in keys:
            summary = made[first_seq] if first_seq in made else self._read(first_seq, name, closed)
            agent = self._agent(agent_row)
            if summary and agent:
                summary.label = agent.label
                summary.definition = summary.definition or agent.definition or ""
                if tags:
                    summary.tags = decode_tags(tags)
                if score_seq:
                    _add_score(summary, self._contents.score(name))
                yield closed, summary

    def named_secrets(self, limit: int) -> list[Secret]:
        from tryll_protocol.redaction.scout import named_secrets  # slow to import

        contents = self._contents
        stored = "SELECT seq, kind, value FROM secrets ORDER BY seq DESC"
        found = [(seq, Secret(kind, value)) for seq, kind, value in contents.snapshot.all(stored)]
        for first_seq, name in self._unindexed():
            events = coalesce(contents.turn_events(name, joined=True), contents.merge_rule)
            found += ((first_seq, secret) for secret in named_secrets(events))
            self._count_work()
            if len(found) > 4 * limit:
                found = _newest(found, limit)
        ledger = contents.ledger
        scanned = ledger.scanned_seq if ledger.scanned_with == policy.VERSION else 0
        unscanned = named_secrets(contents.loose(SEARCHED, first=scanned + 1))
        found += ((ledger.last_seq, secret) for secret in unscanned)
        return [secret for _, secret in _newest(found, limit)]

    def _unindexed(self) -> Iterator[tuple[int, str]]:
        snapshot = self._contents.snapshot
        epochs = snapshot.all("SELECT DISTINCT epoch FROM agents")
        stamps = {self._stamp(epoch) for (epoch,) in epochs}
        # With one stamp for all epochs, which is usual, SQLite can pass over the indexed turns.
        skipped = stamps.pop() if len(stamps) == 1 else None
        sql = f"{KEYS} WHERE first_seq > ? AND stamp IS NOT ? ORDER BY first_seq"
        keys = map(_Key._make, snapshot.scan(sql, 0, skipped))
        return ((key.first_seq, key.name) for key in keys if not self._is_stored(key))

    def _is_stored(self, key: _Key) -> bool:
        is_open = key.first_seq in self._contents.snapshot.open_turns
        return key.stamp == self._stamp(key.epoch) and not is_open

    def _read(self, first_seq: int, name: str, closed: int) -> Summary | None:
        try:
            entry = self._page(closed // blocks.TURNS_PER_PAGE).get(first_seq)
            if entry is not None:
                return _decode_summary(entry) if entry else None
        except blocks.DAMAGE:
            pass
        return self._work_out(name)

    def _work_out(self, name: str) -> Summary | None:
        self._count_work()
        row = self._contents.turn_row(name)
        record = self._reader.read(row) if row else None
        return self._summarizer.summary(record) if record else None

    def _count_work(self) -> None:
        self._worked_out += 1
        self._progress(self._worked_out, max(self._contents.ledger.turns, self._worked_out))

    def _load_page(self, page: int) -> blocks.Entries:
        row = self._contents.snapshot.one("SELECT data FROM summaries WHERE page = ?", page)
        return blocks.decompress(row[0]) if row else {}

    def _load_agent(self, id: int) -> AgentRow | None:
        row = self._contents.snapshot.one("SELECT * FROM agents WHERE id = ?", id)
        return self._contents.agent_row(row) if row else None


def stamp_of(contents: Contents, epoch: int) -> int:
    """A positive number for all that the summaries of an epoch depend on, beside its events."""
    schema = b"" if contents.file_header else contents.renderer.digest(epoch)
    rules = [(rule.key, rule.template) for rule in contents.options.reading]
    versions = summarising.VERSION, policy.VERSION, reading.VERSION
    return zlib.crc32(msgspec.msgpack.encode((versions, rules, schema))) // 2 + 1


def _add_score(summary: Summary, event: Event | None) -> None:
    if event:
        score, note = event.payload.get("score"), event.payload.get("note")
        summary.score = float(score) if isinstance(score, int | float) else None
        summary.note = note if isinstance(note, str) else ""


def _newest(found: list[tuple[int, Secret]], limit: int) -> list[tuple[int, Secret]]:
    """Distinct, and newest first."""
    newest = {secret: seq for seq, secret in sorted(found)}
    return sorted(((seq, secret) for secret, seq in newest.items()), reverse=True)[:limit]
