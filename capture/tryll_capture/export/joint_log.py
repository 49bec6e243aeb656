"""Several recordings as one `tryll.agent_log` document.

In a document no `seq` and no epoch is used twice. So each recording's `seq` follows the last one's,
and its epochs, and with them its turn ids, are raised only where they would clash.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from tryll_capture.export.job import ExportJob
from tryll_capture.journal.read.outline import Outline
from tryll_capture.version import VERSION
from tryll_protocol.agent_log.document import render_document, render_event
from tryll_protocol.agent_log.model import (
    AgentRow,
    EpochRow,
    Event,
    Evicted,
    Header,
    TurnRow,
    parse_utc,
)
from tryll_protocol.agent_log.parse import read_as_written
from tryll_protocol.values import Json, table, tables, text

_Seq = TypeVar("_Seq", int, int | None)


@dataclass
class _Shift:
    """What is added to one recording's numbers. A 0 means none, and stays 0."""

    seqs: int
    epochs: int

    def epoch(self, epoch: int) -> int:
        return epoch and epoch + self.epochs

    def seq(self, seq: _Seq) -> _Seq:
        return seq + self.seqs if seq else seq

    def turn(self, turn: str) -> str:
        epoch, _, rest = turn.partition(":")
        return f"{self.epoch(int(epoch))}:{rest}" if rest and epoch.isdecimal() else turn

    def agent(self, row: AgentRow) -> AgentRow:
        created, destroyed = self.seq(row.created_seq), self.seq(row.destroyed_seq)
        epoch = self.epoch(row.epoch)
        return replace(row, epoch=epoch, created_seq=created, destroyed_seq=destroyed)

    def turn_row(self, row: TurnRow) -> TurnRow:
        return replace(
            row,
            turn=self.turn(row.turn),
            first_seq=self.seq(row.first_seq),
            last_seq=self.seq(row.last_seq),
            superseded_seq=self.seq(row.superseded_seq),
        )

    def _diagnostics(self, info: Json) -> Json:
        """A model server's turn names its neighbours."""
        named = ("conversation", "follows")
        reading = table(info, "reading")
        shifted = {key: self.turn(text(reading, key)) for key in named if key in reading}
        others = [
            each | {"turn": self.turn(text(each, "turn"))} for each in tables(info, "overlapping")
        ]
        return info | {"reading": reading | shifted} | ({"overlapping": others} if others else {})

    def event(self, event: Event, later_ms: float) -> Event:
        payload = event.payload
        if event.kind == "marker" and text(payload, "turn"):
            payload = payload | {"turn": self.turn(payload["turn"])}
        if self.epochs and table(payload, "debug_info", "reading"):
            payload = payload | {"debug_info": self._diagnostics(payload["debug_info"])}
        return replace(
            event,
            seq=self.seq(event.seq),
            epoch=self.epoch(event.epoch),
            turn=self.turn(event.turn),
            t_ms=round(event.t_ms + later_ms, 3),
            t_end_ms=None if event.t_end_ms is None else round(event.t_end_ms + later_ms, 3),
            payload=payload,
        )


def render(jobs: list[ExportJob]) -> Iterator[bytes]:
    headers = [_header(job) for job in jobs]
    shifts = list(_shifts(jobs, headers))
    turns: list[TurnRow] = []

    def agents() -> Iterator[AgentRow]:
        for job, shift in zip(jobs, shifts, strict=True):
            for row in job.source.agents(job.selection):
                yield shift.agent(job.redactor.agent(row) if job.redactor else row)

    def events() -> Iterator[bytes]:
        """It fills `turns`, which the document lists afterwards."""
        origins: dict[int, float] = {}
        for number, (job, shift) in enumerate(zip(jobs, shifts, strict=True)):
            for part, _ in read_as_written(job.render(), job.reader.name):
                if isinstance(part, TurnRow):
                    turns.append(shift.turn_row(part))
                elif isinstance(part, Event):
                    if number not in origins:
                        origins[number] = parse_utc(part.utc) - part.t_ms
                    later_ms = max(origins[number] - next(iter(origins.values())), 0)
                    yield render_event(shift.event(part, later_ms))

    return render_document(_joint_header(headers, shifts), agents(), events(), turns)


def _header(job: ExportJob) -> Header:
    """With a row for each epoch, which a plugin's file lacks."""
    header = job.source.header(job.selection, coalesced=job.coalesce)
    if header.capture.epochs is None:
        epochs = sorted({agent.epoch for agent in job.source.agents(job.selection)})
        rows = [EpochRow(epoch, schema_protocol=header.protocol.version) for epoch in epochs]
        header = replace(header, capture=replace(header.capture, epochs=rows))
    return job.redactor.header(header) if job.redactor else header


def _shifts(jobs: list[ExportJob], headers: list[Header]) -> Iterator[_Shift]:
    last_seq = last_epoch = 0
    for job, header in zip(jobs, headers, strict=True):
        epochs = [row.epoch for row in header.capture.epochs or ()]
        original = job.source.file_header
        if original and original.capture.epochs is None:  # it may have epochs with no agent
            epochs += [1, *(epoch for epoch, _ in Outline(job.source).connections(1))]
        shift = _Shift(last_seq, max(last_epoch + 1 - min(epochs, default=1), 0))
        yield shift
        last_seq += job.source.ledger.last_seq
        last_epoch = max(last_epoch, shift.epoch(max(epochs, default=0)))


def _joint_header(headers: list[Header], shifts: list[_Shift]) -> Header:
    newest, captures = headers[-1], [header.capture for header in headers]
    epochs = [
        replace(row, epoch=shift.epoch(row.epoch), ended=row.ended or capture is not captures[-1])
        for capture, shift in zip(captures, shifts, strict=True)
        for row in capture.epochs or ()
    ]
    capture = replace(
        newest.capture,
        epochs=epochs,
        coalesced=any(each.coalesced for each in captures),
        history_discarded_by_reload=any(each.history_discarded_by_reload for each in captures),
        oldest_retained_utc=captures[0].oldest_retained_utc,
        evicted=Evicted(
            sum(each.evicted.turns for each in captures),
            sum(each.evicted.observations for each in captures),
        ),
    )
    exporter = replace(newest.exporter, tool=f"tryll-capture {VERSION}")
    return replace(newest, exporter=exporter, capture=capture)
