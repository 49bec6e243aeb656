"""What is always in sight: the connections, the agents and the totals."""

from collections.abc import Iterable

from tryll_capture.journal.source import Source
from tryll_capture.page import present
from tryll_capture.page.shapes import Agent, Connection, Overview
from tryll_protocol.agent_log.model import Header, default_label
from tryll_protocol.analysis.findings import TITLES
from tryll_protocol.turns.turn import STATUSES

_AGENTS_PER_CONNECTION = 8
# An editor makes many connections with no agent, and only the latest are of interest.
_EPOCHS = """
    SELECT * FROM (SELECT epoch FROM epochs ORDER BY epoch DESC LIMIT 2)
    UNION SELECT epoch FROM agents ORDER BY 1 DESC LIMIT ?"""
# A plugin's file also has turns that are mere requests, and those never close.
_AGENTS = """
    SELECT epoch, agent_id, label, diagnostics, destroyed_seq IS NOT NULL, closed_turns + (
        SELECT count(*) FROM turns INDEXED BY turns_by_closing
        WHERE closed IS NULL AND agent = agents.id AND (asked OR answered_at IS NOT NULL)
    )
    FROM agents WHERE agent_id != '0' AND epoch >= ? ORDER BY epoch DESC, id DESC LIMIT ?"""


def overview(source: Source, file: str, limit: int) -> Overview:
    """With the newest `limit` agents, and as many connections as usually have that many."""
    snapshot, ledger = source.snapshot, source.ledger
    most = limit // _AGENTS_PER_CONNECTION + 1
    epochs = [epoch for (epoch,) in snapshot.all(_EPOCHS, most + 1)]
    rows = snapshot.all(_AGENTS, min(epochs[:most], default=0), limit + 1)
    more, rows = len(epochs) > most or len(rows) > limit, rows[:limit]
    agents = [
        Agent(f"{epoch}:{id}", label or default_label(int(id)), turns, bool(seen), bool(destroyed))
        for epoch, id, label, seen, destroyed, turns in reversed(rows)
    ]
    connections = (present.connection(epoch, source.context(epoch)) for epoch in epochs[:most])
    found = outline(source.file_header, connections, agents)
    found.file, found.more = file, more
    found.project = source.exporter(max(epochs, default=0)).project_name
    found.era = f"{ledger.id}.{ledger.erasures}"
    found.turns, found.events, found.closings = ledger.turns, ledger.events, ledger.last_closed
    found.evicted = ledger.evicted
    return found


def outline(
    header: Header | None, connections: Iterable[Connection], agents: list[Agent]
) -> Overview:
    """A journal has no header. Its warnings come with its status."""
    found = Overview(
        connections=list(connections),
        agents=agents,
        statuses=list(STATUSES),
        findings=TITLES,
    )
    if header:
        found.project, found.exported_at = header.exporter.project_name, header.exported_at
        found.evicted, found.coalesced = header.capture.evicted, header.capture.coalesced
        found.warnings = header.warnings
        if header.capture.state in ("paused", "discarded"):
            found.warnings.append(f"recording was {header.capture.state} when this was exported")
    return found
