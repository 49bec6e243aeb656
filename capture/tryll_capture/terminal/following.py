"""What has happened in a journal since it was last looked at: for `tail`."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from heapq import merge

from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.recordings.reader import TurnReader
from tryll_protocol.agent_log.model import Event
from tryll_protocol.analysis.filters import Filter, Matcher
from tryll_protocol.analysis.summary import Summary
from tryll_protocol.errors import Refusal
from tryll_protocol.tryll.schema import names

POLL_S = 0.2
PATIENCE_S = 3.0
"""A turn that waits on the game for longer is shown before it ends."""

News = Summary | Event


def follow(reader: TurnReader, filter: Filter) -> Iterator[News]:
    """The newest turns, then each turn as it closes, with gaps and bookmarks. A file has an end."""
    if reader.source.file_header:
        yield from reader.summaries(filter)
        return
    follower = _NewTurns(reader, filter)
    with suppress(Refusal, Erased):  # the agent or character may be yet to come
        yield from follower.backlog()
    while True:
        reader.source.snapshot.release()
        time.sleep(POLL_S)
        with suppress(Erased):
            reader.refresh()
            yield from follower.news()


class _NewTurns:
    def __init__(self, reader: TurnReader, filter: Filter) -> None:
        self._reader, self._source = reader, reader.source
        self._matcher = Matcher(filter)
        self._seq, self._closed = self._source.ledger.last_seq, self._source.ledger.last_closed
        self._open: dict[str, tuple[int, float]] = {}
        """Each open turn's last event, and when that was first seen."""

    def backlog(self) -> Iterator[News]:
        for turn in self._reader.summaries(self._matcher.filter):
            if self._source.is_open(turn.id):
                self._open[turn.id] = turn.first_seq, time.monotonic()
            else:
                yield turn

    def news(self) -> Iterator[News]:
        source = self._source
        seq, closed = self._seq, self._closed
        self._seq, self._closed = source.ledger.last_seq, source.ledger.last_closed
        if self._seq < seq:  # another journal has taken its place
            seq = closed = 0
        for row in source.turn_rows(beyond=seq):
            if source.is_open(row.turn):
                self._open[row.turn] = row.last_seq, time.monotonic()
        ended = ((row.last_seq, row.turn) for _, row in source.closed_turns(closed))
        marks = ((e.seq, e) for e in source.markers(seq + 1) if e.type != names.LOG_SCORE)
        items: Iterable[tuple[int, str | Event]] = merge(ended, marks, key=lambda pair: pair[0])
        for _, item in items:
            yield from [item] if isinstance(item, Event) else self._if_wanted(item)
        yield from self._stuck()

    def _stuck(self) -> Iterator[Summary]:
        now = time.monotonic()
        for name, (last_seq, since) in list(self._open.items()):
            row = self._source.turn_row(name)
            if row is None or not self._source.is_open(name):
                del self._open[name]
            elif row.last_seq != last_seq:
                self._open[name] = row.last_seq, now
            elif now - since > PATIENCE_S:
                self._open[name] = last_seq, math.inf
                turn = self._reader.build(row)
                if turn and any(pause.ending == "waiting" for pause in turn.pauses):
                    yield from self._if_wanted(name)

    def _if_wanted(self, turn_id: str) -> list[Summary]:
        """Here a bare id or a label follows the agent from one connection to the next."""
        try:
            turn = self._reader.summary(turn_id)
        except Refusal:  # it is no conversation
            return []
        filter = self._matcher.filter
        agents = ("", turn.agent, str(turn.agent_id), turn.label.casefold())
        is_there = (
            filter.agent.casefold() in agents
            and filter.epoch in (0, turn.epoch)
            and filter.turn in ("", turn.id)
            and turn.started_at + turn.duration_ms >= (self._matcher.since_ms or 0)
            and turn.started_at <= (self._matcher.until_ms or math.inf)
        )
        return [turn] if is_there and self._matcher.matches(turn, self._reader.original) else []
