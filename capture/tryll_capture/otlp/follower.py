"""The sender: it follows the journal's closed turns, and moves a cursor past those delivered.

A batch that the endpoint refuses is halved until the turn at fault is alone. That turn is then
rejected, unless the answer was a 500, which an outage gives too. Then the sender is *stuck*: it
retries the turn, and meanwhile tries later ones. Once one of those is accepted, a further 500
rejects the turn.

No batch outlives its request. A retry reads the journal again, so what has been erased or
evicted meanwhile cannot be sent, and no snapshot is held on the network or in a wait.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from tryll_capture.export.job import redactor_for
from tryll_capture.journal.format.otlp_progress import Cursor
from tryll_capture.journal.read.snapshot import Erased, open_journal
from tryll_capture.journal.read.source import Source
from tryll_capture.otlp.client import CollectorAnswer, CollectorClient
from tryll_capture.otlp.encoding import MAX_TURNS, SpanBatch, TurnEncoder, batched
from tryll_capture.otlp.target import Target
from tryll_capture.recordings.opening import load_setup, render_options
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.settings import Settings
from tryll_protocol.agent_log.model import TurnRow
from tryll_protocol.errors import TryllError

_POLL_S = 0.2
_REOPEN_S = 1.0
_PROBE_EVERY_S = 1.0

Report = Callable[[str], None]
"""Told each new problem, and an empty one when sending works again."""


class _SpanRequest(NamedTuple):
    batch: SpanBatch
    last: int
    """The closing number of its last turn."""


class Follower:
    def __init__(
        self, settings: Settings, target: Target, client: CollectorClient, report: Report
    ) -> None:
        self.finishing = threading.Event()
        """Set it when no more turns will close. Then `run` returns."""
        self._journal = settings.journal_path
        self._options = render_options(settings, load_setup(settings))
        self._redactor = redactor_for(settings)
        self._target = target
        self._client = client
        self._report = report
        self._cursor = self._saved = Cursor("")
        self._limit = self._largest = MAX_TURNS
        """Turns in the next request, and in the largest that the endpoint takes."""
        self._failures = 0
        self._due_at = self._allowed_at = self._probe_at = 0.0
        """When to try again by our own backoff, by `Retry-After`, and with a later turn."""
        self._probed = self._proven = 0
        """The latest turn tried while stuck (0 when not stuck), and the one that was accepted."""
        self._is_last_call = self._gave_up = False

    def run(self) -> bool:
        """Whether nothing was left pending."""
        while True:
            try:
                return self._follow()
            except Erased:
                continue
            except TryllError as error:
                self._report(str(error))
                if self.finishing.is_set():
                    return False
            self.finishing.wait(_REOPEN_S)

    def _follow(self) -> bool:
        with closing(open_journal(self._journal)) as snapshot:
            source = Source(snapshot, self._options, live=True)
            while True:
                self._heed_last_call()
                source.refresh()
                self._survey(source)
                has_sent = self._send_next(source)
                snapshot.release()
                self._save()
                if self._is_last_call and (self._gave_up or not self._cursor.pending):
                    return not self._cursor.pending
                if not has_sent:
                    (time.sleep if self._is_last_call else self.finishing.wait)(_POLL_S)

    def _heed_last_call(self) -> None:
        if self.finishing.is_set() and not self._is_last_call:
            self._is_last_call, self._gave_up, self._failures, self._due_at = True, False, 0, 0.0

    def _survey(self, source: Source) -> None:
        ledger = source.ledger
        if self._cursor.journal != ledger.id:
            self._cursor = Cursor.load(self._journal, ledger)
            self._probed = self._proven = 0
        if self._cursor.last_closed > ledger.last_closed:  # a backup, or a power cut's rollback
            self._cursor = Cursor(ledger.id)
            self._probed = self._proven = 0
        self._cursor.survey(ledger, source.count_closed(self._cursor.after))

    def _send_next(self, source: Source) -> bool:
        now = time.monotonic()
        is_probe = now < self._due_at
        if now < self._allowed_at or (is_probe and (not self._probed or now < self._probe_at)):
            return False
        after, limit = (self._probed, 1) if is_probe else (self._cursor.after, self._limit)
        request = self._gather(source, after, limit)
        if request is None:
            return False
        source.snapshot.release()
        answer = self._client.post(request.batch, source.snapshot.check_now)
        if not is_probe:
            self._settle(request, answer)
        elif answer.verdict == "accepted" and request.batch.body:
            self._proven, self._probed, self._due_at = request.last, 0, 0.0
        else:
            self._probed, self._probe_at = request.last, time.monotonic() + _PROBE_EVERY_S
        return True

    def _gather(self, source: Source, after: int, limit: int) -> _SpanRequest | None:
        rows = list(islice(source.closed_turns(after), limit))
        if not rows:
            return None
        encoder = TurnEncoder(TurnReader(source, self._redactor), self._target.resource)
        parts = next(batched(self._encoded(encoder, rows)))
        return _SpanRequest(SpanBatch.of(parts), rows[len(parts) - 1][0])

    def _encoded(
        self, encoder: TurnEncoder, rows: list[tuple[int, TurnRow]]
    ) -> Iterator[SpanBatch]:
        for number, row in rows:
            if number == self._proven:  # the endpoint has it already
                yield SpanBatch(turns=1, rows=1)
                continue
            try:
                yield encoder.encode(row)
            except TryllError:
                raise
            except Exception as error:  # One turn must not hold back all that follow it.
                self._report(f"turn {row.turn} cannot be encoded ({type(error).__name__})")
                yield SpanBatch(rows=1, unreadable=1)

    def _settle(self, request: _SpanRequest, answer: CollectorAnswer) -> None:
        batch, cursor = request.batch, self._cursor
        if answer.may_blame_a_turn and batch.rows > 1:
            self._limit = batch.rows // 2
            self._largest = self._limit if answer.verdict == "too_large" else self._largest
            return
        cursor.error = answer.fit_to_keep(batch)
        self._report(cursor.error)
        is_unproven = answer.verdict == "failed" and request.last > self._proven
        if is_unproven or answer.verdict in ("unavailable", "misdirected"):
            self._failures += 1
            self._gave_up = answer.is_final(self._failures)
            self._due_at = time.monotonic() + answer.wait_s(self._failures)
            self._allowed_at = time.monotonic() + answer.retry_after_s
            self._probed = max(self._probed, request.last) if is_unproven else 0
            return
        taken = batch.turns if answer.verdict == "accepted" else 0
        if taken < batch.turns:
            cursor.last_rejection = f"turn {batch.name}: {cursor.error}"
        cursor.after = request.last
        cursor.pending -= batch.rows
        cursor.sent += taken
        cursor.rejected += batch.turns - taken + batch.unreadable
        cursor.rejected_spans += answer.rejected_spans
        self._failures, self._gave_up, self._probed = 0, False, 0
        self._largest = self._largest if cursor.pending else MAX_TURNS
        self._limit = min(2 * self._limit, self._largest) if cursor.pending else MAX_TURNS

    def _save(self) -> None:
        """On a full disk sending goes on, and a restart repeats some of it."""
        if self._cursor != self._saved:
            self._saved = replace(self._cursor)
            try:
                self._cursor.save(self._journal)
            except TryllError as error:
                self._report(str(error))
