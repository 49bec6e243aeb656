"""The conversation, a page at a time. A page costs the same however long the journal is."""

import time
from collections.abc import Iterator

import msgspec

from tryll_capture.journal.source import Source
from tryll_capture.journal.tables import Form, Pool
from tryll_capture.page.entries import HEADS, Entries, Head
from tryll_capture.page.shapes import AskNews, AskPage, Entry, Filter, News, Page

SLICE_S = 0.1
"""After this a query answers with what it has, so that others get their turn."""

_ENTRIES = 40
_BYTES = 512 * 1024
_STEP_TURNS = 20
_STEP_EVENTS = 200
_STEP_SEQS = 20_000
_ENDINGS = ("success", "error", "cancelled", "pausetimedout")
_NEXT = "SELECT min(seq) FROM events WHERE seq > ?"
_PREVIOUS = "SELECT max(seq) FROM events WHERE seq < ?"

TURN_TIME = "(SELECT at / 1000 + skew_ms FROM events WHERE seq = first_seq)"


def page(source: Source, query: AskPage) -> Page:
    deadline = time.monotonic() + SLICE_S
    last_seq, forwards = source.ledger.last_seq, query.after is not None
    reached = query.after if query.after is not None else query.before or last_seq + 1
    entries: list[Entry] = []
    size = 0
    for position, entry in _Walk(source, query.filter, forwards).steps(reached):
        if entry:
            entries.append(entry)
            size += len(msgspec.json.encode(entry))
        if position:
            reached = min(position, last_seq)
            if len(entries) >= _ENTRIES or size >= _BYTES or time.monotonic() > deadline:
                return Page(entries, reached, False, last_seq)
    return Page(entries, last_seq if forwards else 0, True, last_seq)


def review(source: Source, query: AskNews, news: News) -> None:
    """Tell `news` what has become of the entries that the page holds."""
    held, entries = dict(query.held), Entries(source, query.filter)
    among, listed = "IN (SELECT value FROM json_each(?))", str(list(held))
    kept = {
        seq for (seq,) in source.snapshot.all(f"SELECT seq FROM events WHERE seq {among}", listed)
    }
    news.gone = [seq for seq in held if seq not in kept]
    for row in source.snapshot.all(f"{HEADS} WHERE first_seq {among}", listed):
        if (head := Head(*row)).version(source) != held[head.seq]:
            if entry := entries.of_turn(head):
                news.changed.append(entry)
            else:
                news.gone.append(head.seq)


def turn_condition(filter: Filter) -> str:
    """What SQL can tell. `Entries` judges the rest. Only numbers and our own words go in."""
    conditions = _times(TURN_TIME, filter)
    if filter.agent:
        conditions.append(f"+agent IN ({_agents(filter)})")
    if filter.status in _ENDINGS:
        conditions.append(f"(status = '{filter.status}' OR NOT complete)")
    elif filter.status:
        conditions.append("NOT complete")
    return " AND ".join(conditions) or "1"


class _Walk:
    """Through `seq` in one direction, in steps that each read a bounded number of rows."""

    def __init__(self, source: Source, filter: Filter, forwards: bool) -> None:
        self._source = source
        self._entries = Entries(source, filter)
        self._forwards = forwards
        order = "" if forwards else "DESC"
        self._turns = (
            f"{HEADS} WHERE first_seq BETWEEN ? AND ? AND {turn_condition(filter)}"
            f" ORDER BY first_seq {order} LIMIT {_STEP_TURNS}"
        )
        self._events = (
            f"SELECT seq FROM events NOT INDEXED WHERE {_event_condition(filter)}"
            f" AND seq BETWEEN ? AND ? ORDER BY seq {order} LIMIT {_STEP_EVENTS}"
        )

    def steps(self, beyond: int) -> Iterator[tuple[int, Entry | None]]:
        """Each entry, with a position if a page may end there, since all before it is given."""
        snapshot, sign = self._source.snapshot, 1 if self._forwards else -1
        while start := snapshot.one(_NEXT if self._forwards else _PREVIOUS, beyond)[0]:
            end = max(start + sign * _STEP_SEQS, 1)
            heads = [Head(*row) for row in snapshot.all(self._turns, *sorted((start, end)))]
            if len(heads) == _STEP_TURNS:
                end = heads[-1].seq
            seqs = [seq for (seq,) in snapshot.all(self._events, *sorted((start, end)))]
            if len(seqs) == _STEP_EVENTS:
                end = seqs[-1]
            yield from self._stretch([h for h in heads if sign * h.seq <= sign * end], seqs, sign)
            beyond = end
            yield end, None

    def _stretch(
        self, heads: list[Head], seqs: list[int], sign: int
    ) -> Iterator[tuple[int, Entry | None]]:
        """A run of events outside turns merges only until the next turn begins."""
        for head in heads:
            passed = [seq for seq in seqs if sign * seq < sign * head.seq]
            seqs = seqs[len(passed) :]
            yield from self._loose(passed)
            yield head.seq, self._entries.of_turn(head)
        yield from self._loose(seqs)

    def _loose(self, seqs: list[int]) -> Iterator[tuple[int, Entry]]:
        return ((0, entry) for entry in self._entries.of_events(self._source.events_at(seqs)))


def _event_condition(filter: Filter) -> str:
    if filter.status or filter.finding:
        return "0"
    epoch, _, agent = filter.agent.partition(":")
    conditions = ["turn IS NULL", *_times("at / 1000 + skew_ms", filter)]
    if filter.mode == "conversation":
        conditions.append(f"pool != {Pool.METADATA}")
    if filter.mode == "conversation" and not filter.text:
        # A request is never worth a note, and an agent's beginning and end only on its own page.
        is_heard = f"form NOT IN ({Form.BINARY_OUT}, {Form.TEXT_OUT})"
        conditions.append(f"iif(pool = {Pool.LIFECYCLE}, {bool(agent):d}, {is_heard})")
    if epoch:
        shared = f"pool IN ({Pool.MARKER}, {Pool.GAP})"
        ours = f"(agent IN ({_agents(filter)}) OR pool = {Pool.CONNECTION})" if agent else "1"
        conditions.append(f"epoch IN (0, {int(epoch)}) AND ({shared} OR epoch AND {ours})")
    return " AND ".join(conditions)


def _agents(filter: Filter) -> str:
    epoch, _, agent = filter.agent.partition(":")
    one = f" AND agent_id = '{int(agent)}'" if agent else ""
    return f"SELECT id FROM agents WHERE epoch = {int(epoch)}{one}"


def _times(time: str, filter: Filter) -> list[str]:
    bounds = ((">=", filter.since), ("<=", filter.until))
    return [f"{time} {relation} {bound:d}" for relation, bound in bounds if bound]
