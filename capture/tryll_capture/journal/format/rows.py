"""The rows of `agents` and `turns`."""

import msgspec
from msgspec import Struct

from tryll_protocol.agent_log.model import TurnRow


class StoredAgent(Struct, gc=False):
    """A row of `agents`."""

    id: int
    epoch: int
    agent_id: str
    """As text, since SQLite's integers stop short of a u64."""
    label: str = ""
    created_seq: int | None = None
    destroyed_seq: int | None = None
    diagnostics: bool = False
    observations: int = 0
    loose: int = 0
    """Those of its observations that are outside any turn."""
    closed_turns: int = 0
    completed_turns: int = 0
    definition: str = ""
    shared: bool = False
    """It was created while another agent of its definition lived on its connection."""


class StoredTurn(Struct, gc=False):
    """A row of `turns`."""

    first_seq: int
    name: str
    agent: int
    first_at: int
    last_at: int
    answered_at: int | None = None
    last_seq: int = 0
    tail_seq: int = 0
    """Its last event. In a coalesced file that is not always `last_seq`."""
    events: int = 0
    asked: bool = False
    closed: int | None = None
    """Counts the turns in the order in which they closed."""
    complete: bool = False
    status: str = ""
    duration_ms: float | None = None
    """None unless the server timed the turn."""
    ttft_ms: float | None = None
    tokens_generated: int = 0
    score_seq: int | None = None
    skew_ms: int | None = None
    size: int = 0
    """Of its events' bodies."""
    block: int | None = None
    """Once it is packed. Events that come later still go into `events`."""
    stamp: int = 0
    """What its summary was made with, or 0 while it has none."""
    tags: str | None = None
    client_timed: bool = False
    """The times in its diagnostics are our own, taken between messages."""
    superseded_seq: int = 0
    link: bytes | None = None
    """For a model server's turn, its `Link`. Like the outcome above, it can be made again."""

    def row(self, agent_id: int) -> TurnRow:
        duration_ms, ttft_ms = self.duration_ms, self.ttft_ms
        if duration_ms is None:
            duration_ms = (self.last_at - self.first_at) / 1000
            if ttft_ms is None and self.answered_at is not None:
                ttft_ms = (self.answered_at - self.first_at) / 1000
        return TurnRow(
            turn=self.name,
            agent_id=agent_id,
            first_seq=self.first_seq,
            last_seq=self.last_seq,
            complete=bool(self.complete),
            status=self.status,
            duration_ms=duration_ms,
            ttft_ms=ttft_ms,
            tokens_generated=self.tokens_generated,
            timing_source="client" if self.duration_ms is None or self.client_timed else "",
            tags=decode_tags(self.tags),
            superseded_seq=self.superseded_seq,
        )


def encode_tags(tags: dict[str, str]) -> str | None:
    return msgspec.json.encode(tags).decode() if tags else None


def decode_tags(text: str | None) -> dict[str, str]:
    return _decode_tags(text) if text else {}


_decode_tags = msgspec.json.Decoder(dict[str, str]).decode
