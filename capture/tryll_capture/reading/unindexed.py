"""Summaries worked out from whole turns, for a source that has no index."""

from collections.abc import Iterator

from tryll_capture.journal.selection import Selection
from tryll_capture.journal.source import Source
from tryll_capture.reading.turns import RecordReader, load_with_findings
from tryll_protocol.analysis.characters import Naming
from tryll_protocol.analysis.summary import Summary, summary_of
from tryll_protocol.redaction.policy import Secret, named_secrets


def summary(source: Source, turn_id: str) -> Summary:
    return summary_of(*load_with_findings(source, turn_id))


def summaries(
    source: Source, part: Selection, newest_first: bool, beyond: int
) -> Iterator[Summary]:
    rows, reader = (
        source.turn_rows(part, newest_first=newest_first, beyond=beyond),
        RecordReader(source),
    )
    return (summary(source, row.turn) for row in rows if reader.read(row))


def namings(source: Source) -> list[Naming]:
    return [Naming("", agent.label, False) for agent in source.agents()]


def secrets(source: Source, limit: int) -> list[Secret]:
    return named_secrets(source.events())[:limit]
