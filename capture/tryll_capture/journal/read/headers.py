"""What an export's header says of a source and its connections."""

import time
from typing import Any

import msgspec
from msgspec.structs import replace

from tryll_capture.journal.format.tables import TURN_SKEW, Form, Pool
from tryll_capture.journal.read.contents import Contents
from tryll_protocol.agent_log.model import (
    Capture,
    EpochRow,
    Exporter,
    Header,
    ProtocolInfo,
    Server,
    format_utc,
)
from tryll_protocol.turns.build import is_drop


def header_of(contents: Contents, epochs: list[int], coalesced: bool) -> Header:
    if contents.file_header:
        capture, numbers = contents.file_header.capture, set(epochs)
        rows = capture.epochs and [row for row in capture.epochs if row.epoch in numbers]
        capture = replace(capture, epochs=rows, coalesced=coalesced or capture.coalesced)
        return replace(contents.file_header, capture=capture)
    newest = max(epochs, default=0)
    schema = contents.schema(newest)
    server = _newest(contents, "server", "epoch IN (SELECT value FROM json_each(?))", str(epochs))
    return Header(
        exported_at=format_utc(time.time_ns() // 1_000_000),
        exporter=exporter_of(contents, newest),
        protocol=ProtocolInfo(schema.version, schema.fingerprint),
        server=msgspec.json.decode(server or b"{}", type=Server),
        capture=Capture(
            state=contents.state,
            history_discarded_by_reload=False,
            retention=contents.ledger.retention,
            evicted=contents.ledger.evicted,
            oldest_retained_utc=oldest_time(contents)[1],
            coalesced=coalesced,
            epochs=[_epoch_row(contents, epoch) for epoch in epochs],
        ),
    )


def exporter_of(contents: Contents, epoch: int) -> Exporter:
    """What the epoch was recorded with, filled in from what is known now."""
    if contents.file_header:
        return contents.file_header.exporter
    now = contents.options.exporter
    row = contents.snapshot.one("SELECT exporter FROM epochs WHERE epoch = ?", epoch)
    found = msgspec.json.decode(row[0], type=Exporter) if row else now
    if found.host == "standalone" and now.host != "standalone":
        found = now
    earlier = f"(epoch = ?1 OR epoch < ?1 AND {contents.project.epochs})"
    game_name = _newest(contents, "game_name", earlier, epoch)
    name = found.project_name or now.project_name or game_name or ""
    return replace(found, project_name=name, tool=now.tool)


def is_connected(contents: Contents, epoch: int) -> bool:
    """Whether the connection is still there or, for a file, was when that was exported."""
    if not contents.file_header:
        sql = "SELECT 1 FROM epochs WHERE epoch = ? AND ended_seq IS NULL"
        return contents.live and bool(contents.snapshot.one(sql, epoch))
    capture = contents.file_header.capture
    is_marked = any(row.ended for row in capture.epochs or () if row.epoch == epoch)
    return not (capture.state == "idle" or is_marked or _was_dropped(contents, epoch))


def oldest_time(contents: Contents) -> tuple[int, str]:
    """Steady, and as UTC. Only a held-back hello can be older than the first event."""
    snapshot = contents.snapshot
    event = "SELECT seq, at, skew_ms FROM events ORDER BY seq LIMIT 1"
    turn = f"SELECT first_seq, first_at, {TURN_SKEW} FROM turns ORDER BY first_seq LIMIT 1"
    firsts = [*snapshot.all(event), *snapshot.all(turn)]
    if not firsts or contents.file_header:
        return 0, ""
    _, at, skew_ms = min(firsts)
    hellos = snapshot.all(
        "SELECT at, skew_ms FROM epochs JOIN events ON seq = first_seq WHERE first_at < ?", at
    )
    at, skew_ms = min([(at, skew_ms), *hellos])
    return at, format_utc(at // 1000 + skew_ms)


def _epoch_row(contents: Contents, epoch: int) -> EpochRow:
    sql = "SELECT server_protocol, diagnostics_forced, translated_from FROM epochs WHERE epoch = ?"
    protocol, forced, dialects = contents.snapshot.one(sql, epoch) or (0, False, None)
    is_unsaid = contents.state != "idle" and not _was_dropped(contents, epoch)
    return EpochRow(
        epoch,
        protocol,
        contents.schema(epoch).version,
        diagnostics_forced=bool(forced),
        text=not dialects and _first_form(contents, epoch) in (Form.TEXT_IN, Form.TEXT_OUT),
        translated_from=tuple(msgspec.json.decode(dialects or "[]")),
        ended=is_unsaid and not is_connected(contents, epoch),
    )


def _was_dropped(contents: Contents, epoch: int) -> bool:
    states = [event for event in contents.connection_events(epoch) if event.kind == "connection"]
    return any(map(is_drop, states[-1:]))


def _first_form(contents: Contents, epoch: int) -> int | None:
    """Of the connection's first messages, or else of its first turn's."""
    row = contents.snapshot.one(
        "SELECT form FROM events INDEXED BY events_of_connection"
        f" WHERE pool = {Pool.CONNECTION} AND epoch = ? AND form != {Form.LOCAL}",
        epoch,
    )
    if row:
        return int(row[0])
    found = contents.locate("agent IN (SELECT id FROM agents WHERE epoch = ?)", epoch)
    stored = contents.stored_events(found[0].first_seq) if found else []
    return stored[0].form if stored else None


def _newest(contents: Contents, column: str, condition: str, parameter: object) -> Any:
    row = contents.snapshot.one(
        f"SELECT {column} FROM epochs WHERE {column} IS NOT NULL AND {condition}"
        " ORDER BY epoch DESC LIMIT 1",
        parameter,
    )
    return row and row[0]
