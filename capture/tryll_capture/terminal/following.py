"""What has happened in a journal since it was last looked at: for `tail`."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from heapq import merge

from tryll_capture.journal.records import Refusal
from tryll_capture.journal.selection import Selection
from tryll_capture.journal.snapshot import Erased
from tryll_capture.journal.source import Source
from tryll_capture.reading.turns import RecordReader, examine, iter_turns
from tryll_protocol.agent_log.model import Event, TurnRow
from tryll_protocol.analysis.findings import Finding, FindingDetector, findings
from tryll_protocol.schema import names
from tryll_protocol.turns.build import build_turn
from tryll_protocol.turns.turn import Turn

POLL_S = 0.2
PATIENCE_S = 3.0
"""A turn that waits on the game for longer is shown before it ends."""

News = tuple[Turn, list[Finding]] | Event


def follow(source: Source, agent: str, last: int) -> Iterator[News]:
    """The newest turns, then each turn as it closes, with gaps and bookmarks. A file has an end."""
    follower = _Follower(source, agent)
    yield from follower.backlog(last)
    while not source.file_header:
        source.snapshot.release()
        time.sleep(POLL_S)
        source.refresh()
        with suppress(Erased):
            yield from follower.news()


class _Follower:
    def __init__(self, source: Source, agent: str) -> None:
        self._source, self._agent = source, agent
        self._seq, self._closed = source.ledger.last_seq, source.ledger.last_closed
        self._forget()

    def backlog(self, last: int) -> Iterator[News]:
        source = self._source
        with suppress(Refusal):  # the agent may be yet to come
            for turn in iter_turns(source, Selection(agent=self._agent, last=last)):
                if not source.file_header and source.is_open(turn.id):
                    self._open[turn.id] = turn.last_seq, time.monotonic()
                else:
                    yield turn, examine(source, turn, self._detector)

    def news(self) -> Iterator[News]:
        source = self._source
        if source.ledger.erasures != self._erasures:
            self._forget()
        seq, closed = self._seq, self._closed
        self._seq, self._closed = source.ledger.last_seq, source.ledger.last_closed
        for row in source.turn_rows(beyond=seq):
            if source.is_open(row.turn):
                self._open[row.turn] = row.last_seq, time.monotonic()
        ended = (row for _, row in source.closed_turns(closed))
        marks = (mark for mark in source.markers(seq + 1) if mark.type != names.LOG_SCORE)
        items: Iterable[TurnRow | Event] = merge(ended, marks, key=_place)
        for item in items:
            if isinstance(item, Event):
                yield item
            elif turn := self._read(item):
                yield turn, examine(source, turn, self._detector)
        yield from self._stuck()

    def _stuck(self) -> Iterator[News]:
        now = time.monotonic()
        for name, (last_seq, since) in list(self._open.items()):
            row = self._source.turn_row(name)
            if row is None or not self._source.is_open(name):
                del self._open[name]
            elif row.last_seq != last_seq:
                self._open[name] = row.last_seq, now
            elif now - since > PATIENCE_S:
                self._open[name] = last_seq, float("inf")
                if (turn := self._read(row)) and any(p.ending == "waiting" for p in turn.pauses):
                    yield turn, findings(turn)

    def _read(self, row: TurnRow) -> Turn | None:
        record = self._reader.read(row)
        turn = build_turn(record) if record else None
        return turn if turn and (not self._agent or turn.is_of(self._agent)) else None

    def _forget(self) -> None:
        self._erasures = self._source.ledger.erasures
        self._reader, self._detector = RecordReader(self._source), FindingDetector()
        self._open: dict[str, tuple[int, float]] = {}
        """Each open turn's last event, and when that was first seen."""


def _place(item: TurnRow | Event) -> int:
    return item.seq if isinstance(item, Event) else item.last_seq
