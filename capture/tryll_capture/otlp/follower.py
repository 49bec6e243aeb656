"""The sender: it follows the journal's closed turns, and moves a cursor past those delivered.

No batch outlives its request. A retry reads the journal again, so what has been erased or
evicted meanwhile cannot be sent, and no snapshot is held on the network or in a wait.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

from msgspec.structs import replace

from tryll_capture.export.job import redactor_for
from tryll_capture.journal import store
from tryll_capture.journal.otlp_progress import Cursor
from tryll_capture.journal.snapshot import Erased, Snapshot
from tryll_capture.journal.source import Source
from tryll_capture.otlp.client import Answer, Client
from tryll_capture.otlp.encoding import MAX_TURNS, Batch, TurnEncoder, batched
from tryll_capture.otlp.target import Target
from tryll_capture.reading.opening import load_setup, render_options
from tryll_capture.settings import Settings
from tryll_protocol.agent_log.model import TurnRow
from tryll_protocol.errors import TryllError

_POLL_S = 0.2
_LEASE_S, _RECESS_S = 60.0, 1.0
"""Windows cannot set a corrupt journal aside while it is open here, so now and then it is not."""

Report = Callable[[str], None]
"""Told each new problem, and an empty one when sending works again."""


class Follower:
    def __init__(self, settings: Settings, target: Target, client: Client, report: Report) -> None:
        self.finishing = threading.Event()
        """Set it when no more turns will close. Then `run` returns."""
        self._journal = settings.journal_path
        self._options = render_options(settings, load_setup(settings))
        self._redactor = redactor_for(settings)
        self._target = target
        self._client = client
        self._report = report
        self._cursor = self._saved = Cursor("")
        self._limit = MAX_TURNS
        self._failures = 0
        self._due_at = self._allowed_at = 0.0
        """When to try again by our own backoff, and by the endpoint's `Retry-After`."""
        self._is_last_call = self._gave_up = False

    def run(self) -> bool:
        """Whether nothing was left pending."""
        while True:
            try:
                if (drained := self._follow()) is not None:
                    return drained
            except Erased:
                continue
            except (TryllError, *store.FAULTS) as error:
                self._report(self._explain(error))
                if self.finishing.is_set():
                    return False
            self.finishing.wait(_RECESS_S)

    def _explain(self, error: TryllError | OSError | sqlite3.Error) -> str:
        return str(error if isinstance(error, TryllError) else store.unusable(self._journal, error))

    def _follow(self) -> bool | None:
        """None when the journal must be opened again."""
        path = self._journal
        file, lease_end = path.stat().st_ino, time.monotonic() + _LEASE_S
        with closing(store.connect(path)) as db, closing(Snapshot(db, path, watch=True)) as view:
            source = Source(view, self._options, live=True)
            encoder = TurnEncoder(source, self._redactor, self._target.resource)
            erasures = source.ledger.erasures

            def check() -> None:
                if store.read_ledger(db, path).erasures != erasures:
                    raise Erased

            while path.stat().st_ino == file and time.monotonic() < lease_end:
                self._heed_last_call()
                source.refresh()
                check()
                self._survey(source)
                is_due = time.monotonic() >= max(self._due_at, self._allowed_at)
                after, batch = self._gather(source, encoder) if is_due else (0, Batch())
                view.release()
                if batch.rows:
                    self._settle(after, batch, self._client.post(batch, check))
                self._save()
                if self._is_last_call and (self._gave_up or not self._cursor.pending):
                    return not self._cursor.pending
                if not batch.rows:
                    (time.sleep if self._is_last_call else self.finishing.wait)(_POLL_S)
        return None

    def _heed_last_call(self) -> None:
        if self.finishing.is_set() and not self._is_last_call:
            self._is_last_call, self._gave_up, self._failures, self._due_at = True, False, 0, 0.0

    def _survey(self, source: Source) -> None:
        ledger = source.ledger
        if self._cursor.journal != ledger.id:
            self._cursor = Cursor.load(self._journal, ledger)
        if self._cursor.last_closed > ledger.last_closed:  # a backup, or a power cut's rollback
            self._cursor = Cursor(ledger.id)
        beyond = "SELECT count(*) FROM turns WHERE closed > ?"
        self._cursor.survey(ledger, source.snapshot.one(beyond, self._cursor.after)[0])

    def _gather(self, source: Source, encoder: TurnEncoder) -> tuple[int, Batch]:
        """The next batch, and where it would bring the cursor."""
        rows = list(islice(source.closed_turns(self._cursor.after), self._limit))
        if not rows:
            return 0, Batch()
        parts = next(batched(self._encoded(encoder, [row for _, row in rows])))
        return rows[len(parts) - 1][0], Batch.of(parts)

    def _encoded(self, encoder: TurnEncoder, rows: list[TurnRow]) -> Iterator[Batch]:
        for row in rows:
            try:
                yield encoder.encode(row)
            except TryllError:
                raise
            except Exception as error:  # One turn must not hold back all that follow it.
                self._report(f"turn {row.turn} cannot be encoded ({type(error).__name__})")
                yield Batch(rows=1, unreadable=1)

    def _settle(self, after: int, batch: Batch, answer: Answer) -> None:
        cursor = self._cursor
        if answer.verdict == "too_large" and batch.rows > 1:
            self._limit = batch.rows // 2
            return
        cursor.error = answer.problem
        self._report(answer.problem)
        if answer.verdict in ("unavailable", "misdirected"):
            self._failures += 1
            self._gave_up = answer.is_final(self._failures)
            self._due_at = time.monotonic() + answer.wait_s(self._failures)
            self._allowed_at = time.monotonic() + answer.retry_after_s
            return
        taken = batch.turns if answer.verdict == "accepted" else 0
        cursor.after = after
        cursor.pending -= batch.rows
        cursor.sent += taken
        cursor.rejected += batch.turns - taken + batch.unreadable
        cursor.rejected_spans += answer.rejected_spans
        self._failures, self._gave_up = 0, False
        if not cursor.pending:
            self._limit = MAX_TURNS

    def _save(self) -> None:
        """On a full disk sending goes on, and a restart repeats some of it."""
        if self._cursor != self._saved:
            self._saved = replace(self._cursor)
            try:
                self._cursor.save(self._journal)
            except TryllError as error:
                self._report(str(error))
