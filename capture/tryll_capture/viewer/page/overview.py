"""What is always in sight: the connections, the agents and the totals."""

from tryll_capture.journal.read.outline import Outline
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.viewer.page import present
from tryll_capture.viewer.page.shapes import ListedAgent, Overview, Vocabulary
from tryll_protocol.agent_log.model import AgentRow, Header, default_label
from tryll_protocol.analysis import where
from tryll_protocol.analysis.findings import TITLES
from tryll_protocol.reading.model import KINDS
from tryll_protocol.turns.turn import STATUSES

_AGENTS_PER_CONNECTION = 8


def overview(reader: TurnReader, limit: int) -> Overview:
    """With the newest `limit` agents, and as many connections as usually have that many."""
    source = reader.source
    outline, ledger = Outline(source), source.ledger
    most = limit // _AGENTS_PER_CONNECTION + 1
    epochs, agents = outline.connections(most + 1), outline.newest_agents(limit + 1)
    found = empty_overview(source.file_header)
    found.more = len(epochs) > most or len(agents) > limit
    found.agents = [agent(reader, row, turns) for row, turns in reversed(agents[:limit])]
    found.connections = [
        present.connection(epoch, source.context(epoch), ended=ended)
        for epoch, ended in epochs[:most]
    ]
    found.project = source.exporter(epochs[0][0] if epochs else 0).project_name
    found.turns, found.events, found.evicted = source.count_turns(), ledger.events, ledger.evicted
    return found


def agent(reader: TurnReader, row: AgentRow, turns: int) -> ListedAgent:
    label = (reader.redactor.agent(row) if reader.redactor else row).label
    is_labelled = label != default_label(row.agent_id)
    is_read = reader.source.is_translated(row.epoch) and not is_labelled
    newest = reader.source.newest_summary(row) if is_read else None
    return ListedAgent(
        key=f"{row.epoch}:{row.agent_id}",
        label=label if is_labelled else "",
        character=reader.character(row),
        is_read=is_read,
        is_side_call=newest is not None and not newest.is_dialogue,
        turns=turns,
        diagnostics=row.diagnostics,
        destroyed=row.destroyed_seq is not None,
    )


def empty_overview(header: Header | None) -> Overview:
    """A journal has no header. Its warnings come with its status."""
    vocabulary = Vocabulary(
        list(STATUSES), TITLES, list(KINDS), list(where.NUMBERS), list(where.TEXTS)
    )
    found = Overview(connections=[], agents=[], vocabulary=vocabulary)
    if header:
        found.project, found.exported_at = header.exporter.project_name, header.exported_at
        found.evicted, found.coalesced = header.capture.evicted, header.capture.coalesced
        found.warnings = list(header.warnings)
        if header.capture.state in ("paused", "discarded"):
            found.warnings.append(f"recording was {header.capture.state} when this was exported")
    return found


def joint_overview(parts: dict[str, Overview]) -> Overview:
    """Of several recordings, by name. Their connections and agents are not listed."""
    found = empty_overview(None)
    found.recordings = list(parts)
    for name, part in parts.items():
        found.turns += part.turns
        found.events += part.events
        found.redacted |= part.redacted
        found.coalesced |= part.coalesced
        found.warnings += (f"{name}: {warning}" for warning in part.warnings)
    return found
