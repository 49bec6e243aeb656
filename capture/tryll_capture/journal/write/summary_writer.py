"""Keeping the index in step with the turns: their summaries, and the secrets that they name."""

import time
from itertools import islice

import msgspec

from tryll_capture.journal.format import blocks, store
from tryll_capture.journal.format.rows import StoredTurn
from tryll_capture.journal.format.tables import END, UNSUMMARISED
from tryll_capture.journal.read.contents import TURNS, Contents
from tryll_capture.journal.read.gather import RecordReader
from tryll_capture.journal.read.summaries import SEARCHED, UNSTORED, Summarizer, stamp_of
from tryll_capture.journal.write.row_cache import Rows
from tryll_protocol.agent_log.coalesce import coalesce_in_order
from tryll_protocol.agent_log.model import Event, TurnRow
from tryll_protocol.analysis.findings import LOOK_BACK
from tryll_protocol.errors import TryllError
from tryll_protocol.redaction import policy
from tryll_protocol.redaction.scout import named_secrets

_LEVEL = 3
_EVENTS_PER_STEP = 200
_SCAN_AFTER = 2000


class SummaryWriter:
    """Within the writer's transaction. It reads the tables, so rows must have been saved."""

    def __init__(self, rows: Rows, contents: Contents, largest: int = 16_384) -> None:
        """A summary over `largest` bytes is not kept, since each new one rewrites its page."""
        self._largest = largest
        self._db, self._ledger = rows.db, rows.ledger
        self._contents = contents
        self._changed: dict[int, blocks.Entries] = {}
        """The pages to rewrite, each with its new entries."""
        self.forget()

    def forget(self) -> None:
        """Drop what is remembered of earlier turns."""
        self._reader, self._summarizer = RecordReader(self._contents), Summarizer(self._contents)

    def is_due(self, *, final: bool) -> bool:
        """Until it is `final`, the newest events outside turns are left for a reader to search."""
        unscanned = self._ledger.last_seq - self._ledger.scanned_seq
        if self._ledger.scanned_with != policy.VERSION or unscanned > (0 if final else _SCAN_AFTER):
            return True
        return bool(self._db.execute(f"SELECT 1 FROM turns WHERE {UNSUMMARISED}").fetchone())

    def mark_outdated(self) -> None:
        """Have the summaries made again that another version or a poorer schema made."""
        for (epoch,) in self._db.execute("SELECT DISTINCT epoch FROM agents").fetchall():
            self._db.execute(
                "UPDATE turns SET stamp = 0 WHERE stamp NOT IN (0, ?)"
                " AND agent IN (SELECT id FROM agents WHERE epoch = ?)",
                (stamp_of(self._contents, epoch), epoch),
            )

    def fill(self, deadline: float) -> int:
        """Do one step and then more until the deadline. Gives the number of turns done."""
        sql = f"{TURNS} WHERE {UNSUMMARISED} ORDER BY closed LIMIT {blocks.TURNS_PER_PAGE}"
        done = 0
        for turn, epoch, agent_id in map(self._contents.located, self._db.execute(sql).fetchall()):
            stamp = self._summarise(turn, turn.row(agent_id), epoch)
            self._db.execute(
                "UPDATE turns SET stamp = ? WHERE first_seq = ?", (stamp, turn.first_seq)
            )
            done += 1
            if time.monotonic() > deadline:
                break
        self._search_loose_events()
        self.save()
        return done

    def remove(self, turn: StoredTurn) -> None:
        """The summaries of the agent's next turns go too, since their findings may quote it."""
        self._db.execute("DELETE FROM secrets WHERE seq = ?", (turn.first_seq,))
        self._summarizer.forget(turn.name)
        self._change(turn.closed)
        following = self._db.execute(
            "SELECT first_seq, closed, stamp FROM turns WHERE agent = ? AND first_seq > ?"
            f" ORDER BY first_seq LIMIT {LOOK_BACK}",
            (turn.agent, turn.first_seq),
        )
        for first_seq, closed, stamp in following.fetchall():
            if stamp > 0:
                self._db.execute("UPDATE turns SET stamp = 0 WHERE first_seq = ?", (first_seq,))
                self._change(closed)

    def save(self) -> None:
        """A page keeps only the entries of turns that are still there and still stamped."""
        for page, new in self._changed.items():
            first = page * blocks.TURNS_PER_PAGE
            stamped = self._db.execute(
                "SELECT first_seq FROM turns WHERE closed >= ? AND closed < ? AND stamp > 0",
                (first, first + blocks.TURNS_PER_PAGE),
            ).fetchall()
            entries = self._read(page) | new
            kept = {key: entries[key] for (key,) in stamped if key in entries}
            missing = [key for key in stamped if key[0] not in entries]
            self._db.executemany("UPDATE turns SET stamp = 0 WHERE first_seq = ?", missing)
            self._db.execute("DELETE FROM summaries WHERE page = ?", (page,))
            if kept:
                row = (page, blocks.compress(kept, _LEVEL))
                self._db.execute("INSERT INTO summaries VALUES (?, ?)", row)
        self._changed.clear()

    def _summarise(self, turn: StoredTurn, row: TurnRow, epoch: int) -> int:
        """Gives the turn's stamp."""
        if self._reader.end_of(row, epoch) == END:
            return UNSTORED
        entry = b""  # for a turn that is no conversation
        try:
            if record := self._reader.read(row):
                entry = msgspec.msgpack.encode(self._summarizer.summary(record))
            events = record.events if record else self._contents.turn_events(turn.name)
            merged = coalesce_in_order(events, self._contents.merge_rule)
            self._keep_secrets(merged, turn.agent, turn.first_seq)
        except (TryllError, *store.FAULTS):
            raise
        except Exception as error:  # One odd turn must not stop the recorder.
            import structlog  # only now, since the importer brings this module to every reader

            log = structlog.get_logger()
            log.error("a turn cannot be indexed", turn=turn.name, error=type(error).__name__)
            return UNSTORED
        if len(entry) > self._largest:
            return UNSTORED
        self._change(turn.closed)[turn.first_seq] = entry
        return stamp_of(self._contents, epoch)

    def _search_loose_events(self) -> None:
        ledger = self._ledger
        if ledger.scanned_with != policy.VERSION:
            ledger.scanned_seq, ledger.scanned_with = 0, policy.VERSION
        unscanned = self._contents.loose(SEARCHED, first=ledger.scanned_seq + 1)
        events = list(islice(unscanned, _EVENTS_PER_STEP))
        for event in events:
            self._keep_secrets([event], -event.seq, event.seq)
        ledger.scanned_seq = events[-1].seq if len(events) == _EVENTS_PER_STEP else ledger.last_seq

    def _keep_secrets(self, events: list[Event], owner: int, seq: int) -> None:
        """A persona's password is in every turn, so each owner keeps only its newest mention."""
        self._db.executemany(
            "INSERT INTO secrets VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET seq = max(seq, excluded.seq)",
            [(owner, secret.value, secret.kind, seq) for secret in named_secrets(events)],
        )

    def _change(self, closed: int | None) -> blocks.Entries:
        return self._changed.setdefault((closed or 0) // blocks.TURNS_PER_PAGE, {})

    def _read(self, page: int) -> blocks.Entries:
        row = self._db.execute("SELECT data FROM summaries WHERE page = ?", (page,)).fetchone()
        try:
            return blocks.decompress(row[0]) if row else {}
        except blocks.DAMAGE:  # its turns lose their stamps, and so it is made again
            return {}
