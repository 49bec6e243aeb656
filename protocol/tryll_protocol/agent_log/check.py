"""Is a document's envelope sound, and what does it hold?"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from tryll_protocol.agent_log.model import AgentRow, Event, Header, TurnRow
from tryll_protocol.agent_log.parse import Part, read_as_written
from tryll_protocol.agent_log.plugin_log import mended

MAX_LISTED = 20

TURN_ID = re.compile(r"([0-9]{1,20}):([0-9]{1,20}):s?[0-9]{1,20}")

_DIRECTIONS = {"request": "out", "reply": "in", "push": "in", "error": "in"}
_IDS = ("request_id", "agent_id", "voice_input_id")

_Item = TypeVar("_Item")


class FirstFew(Generic[_Item]):
    """The first few of a kind, and how many there are."""

    def __init__(self) -> None:
        self.first: list[_Item] = []
        self.count = 0

    def add(self, *items: _Item) -> None:
        self.first += items[: MAX_LISTED - len(self.first)]
        self.count += len(items)


class CheckReport:
    header: Header

    def __init__(self) -> None:
        self.events = 0
        self.statuses: Counter[str] = Counter()
        self.agents: FirstFew[AgentRow] = FirstFew()
        self.turns: FirstFew[TurnRow] = FirstFew()
        self.errors: FirstFew[Event] = FirstFew()
        self.gaps: FirstFew[Event] = FirstFew()
        self.problems: FirstFew[str] = FirstFew()
        """Each starts with its path in the document."""


def check_log(chunks: Iterable[bytes], name: str) -> CheckReport:
    """Raises FormatError if the file cannot be read to its end. Holds a few numbers per turn."""
    report = CheckReport()
    for part in mended(_validated(read_as_written(chunks, name), report.problems)):
        match part:
            case Header():
                report.header = part
            case AgentRow():
                report.agents.add(part)
            case TurnRow():
                report.turns.add(part)
                report.statuses[status_of(part)] += 1
            case Event():
                report.events += 1
                failed = part.kind == "connection" and part.payload.get("state") == "failed"
                if failed or part.kind in ("error", "local_error"):
                    report.errors.add(part)
                elif part.is_gap:
                    report.gaps.add(part)
    return report


def _validated(
    parts: Iterable[tuple[Part, dict[str, Any]]], problems: FirstFew[str]
) -> Iterator[Part]:
    """Faults are those of the file as it was written, before anything is mended."""
    index, positions = _ArrayCheck(), Counter[type]()
    for part, written in parts:
        position = positions[type(part)]
        positions[type(part)] += 1
        match part:
            case AgentRow():
                problems.add(*index.agent(part, position))
            case TurnRow():
                problems.add(*index.turn(part, position))
            case Event():
                faults = _envelope_faults(part, written)
                problems.add(*(f"events[{position}].{fault}" for fault in faults))
                index.event(part)
        yield part
    for problem in index.finish():
        problems.add(problem)


def status_of(row: TurnRow) -> str:
    return row.status or ("complete" if row.complete else "incomplete")


def _envelope_faults(event: Event, written: dict[str, Any]) -> Iterator[str]:
    if event.dir != (wanted := _DIRECTIONS.get(event.kind)):
        cure = f'be "{wanted}"' if wanted else "be left out"
        yield f"dir must {cure} for kind {event.kind}"
    if not event.type:
        yield "type is empty"
    for key in _IDS:
        if written.get(key) == 0:
            yield f"{key} is 0, and must then be left out"
    if bool(event.chunks) != (event.t_end_ms is not None):
        yield "chunks and t_end_ms must come together"


class _ArrayCheck:
    """Holds the `agents` and `turns` arrays against the events."""

    def __init__(self) -> None:
        self._agents: set[tuple[int, int]] = set()
        self._spans: dict[str, tuple[int, int]] = {}
        self._early: list[tuple[TurnRow, int]] = []
        self._seen_events = False

    def event(self, event: Event) -> None:
        self._seen_events = True
        if event.turn:
            first, _ = self._spans.get(event.turn, (event.seq, 0))
            self._spans[event.turn] = first, event.seq

    def agent(self, row: AgentRow, position: int) -> Iterator[str]:
        # With no epoch, as from Unreal, one id can be several agents.
        if row.epoch and (row.epoch, row.agent_id) in self._agents:
            yield f"agents[{position}] lists agent {row.epoch}:{row.agent_id} again"
        self._agents.add((row.epoch, row.agent_id))

    def turn(self, row: TurnRow, position: int) -> Iterator[str]:
        if self._seen_events:
            yield from self._match(row, position)
        else:
            self._early.append((row, position))

    def finish(self) -> Iterator[str]:
        for row, position in self._early:
            yield from self._match(row, position)
        for turn, (first, _) in self._spans.items():
            yield f"turns has no row for {turn}, the turn of the event with seq {first}"

    def _match(self, row: TurnRow, position: int) -> Iterator[str]:
        place = f"turns[{position}]"
        if not TURN_ID.fullmatch(row.turn):
            yield f"{place}.turn is not of the form epoch:agent:request"
        if not (span := self._spans.pop(row.turn, None)):
            yield f"{place} lists {row.turn}, which has no events or is listed twice"
        elif not row.first_seq <= span[0] <= span[1] <= row.last_seq:
            yield (
                f"{place} says seq {row.first_seq} to {row.last_seq},"
                f" but the events of {row.turn} run from {span[0]} to {span[1]}"
            )
