"""The parts of the document. Field order is key order, and a default is left out."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.message import Payload

FORMAT = "tryll.agent_log"
FORMAT_VERSION = 1

State = Literal["idle", "capturing", "paused", "discarded"]
Kind = Literal["request", "reply", "push", "error", "connection", "local_error", "marker"]
Scope = Literal["agent", "session", "metadata"]

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Event(Struct, kw_only=True, omit_defaults=True, gc=False):
    seq: int
    t_ms: float
    t_end_ms: float | None = None
    chunks: int = 0
    utc: str
    epoch: int = 0
    dir: Direction | None = None
    kind: Kind
    scope: Scope
    type: str
    request_id: int = 0
    agent_id: int = 0
    voice_input_id: int = 0
    carrier_request_id: int = 0
    """Only the plugins write it."""
    turn: str = ""
    origin: str = ""
    payload: Payload

    @property
    def is_gap(self) -> bool:
        return self.kind == "marker" and self.type == names.LOG_CAPTURE_GAP


class AgentRow(Struct, kw_only=True):
    agent_id: int
    epoch: int = 0
    """0 only as read from Unreal's files, which do not say."""
    label: str = ""
    created_seq: int | None = None
    destroyed_seq: int | None = None
    diagnostics: bool = False
    created_before_diagnostics_capture: bool = False
    completed_turns: int = 0
    definition: str | UnsetType = UNSET
    """Ours, like the next two. A digest of what it was created with."""
    character: str | UnsetType = UNSET
    """The one label that agents of this definition were given, in the whole recording."""
    shared: bool | UnsetType = UNSET
    """The definition stands for several characters."""


class TurnRow(Struct, kw_only=True, omit_defaults=True):
    turn: str
    agent_id: int
    first_seq: int
    last_seq: int
    complete: bool
    status: str = ""
    duration_ms: float
    ttft_ms: float | None = None
    tokens_generated: int = 0
    timing_source: str = ""
    tags: dict[str, str] = {}
    """Ours, like the next one."""
    superseded_seq: int = 0
    """For a turn with no end, where its agent went on to a later turn that this log leaves out."""


class Exporter(Struct, frozen=True):
    host: str = "standalone"
    host_version: str = ""
    plugin_version: str = ""
    project_name: str = ""
    os: str = ""
    tool: str = ""


class ProtocolInfo(Struct, frozen=True):
    version: int = 0
    codegen_fingerprint: str = ""


class Server(Struct, frozen=True, omit_defaults=True):
    version: str = ""
    run_id: str = ""
    build_config: str = ""
    mode: str = ""


class RetentionInfo(Struct, frozen=True):
    max_completed_turns_per_agent: int = 0
    max_observations_per_agent: int = 0
    max_raw_session_observations: int = 0


class Evicted(Struct):
    turns: int = 0
    observations: int = 0


class EpochRow(Struct, frozen=True, omit_defaults=True):
    epoch: int
    server_protocol: int = 0
    schema_protocol: int = 0
    diagnostics_forced: bool = False
    text: bool = False
    """Its messages came in the JSON form."""
    translated_from: tuple[str, ...] = ()
    """The dialects that its messages were translated from."""
    ended: bool = False
    """The connection is gone, though neither an event nor the capture's state says so."""

    @property
    def warning(self) -> str:
        """Why this epoch's payloads cannot be trusted, or nothing."""
        known = self.server_protocol and self.schema_protocol
        if not known or self.server_protocol == self.schema_protocol:
            return ""
        return (
            f"protocol mismatch in epoch {self.epoch}: the server speaks {self.server_protocol} and"
            f" the schema is for {self.schema_protocol}, so fields may be misread;"
            " give --project or --schema for the server's version"
        )


class Capture(Struct, kw_only=True, omit_defaults=True):
    state: State
    history_discarded_by_reload: bool
    retention: RetentionInfo
    evicted: Evicted
    oldest_retained_utc: str = ""
    selected_agent_id: int = 0
    """Only the plugins write it."""
    coalesced: bool
    epochs: list[EpochRow] | None = None
    """None only as read from the plugins' files."""


class Header(Struct, kw_only=True):
    """Everything that comes before the three arrays."""

    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    exported_at: str
    exporter: Exporter
    protocol: ProtocolInfo
    server: Server
    capture: Capture

    @property
    def warnings(self) -> list[str]:
        return [epoch.warning for epoch in self.capture.epochs or () if epoch.warning]


def default_label(agent_id: int) -> str:
    return f"Agent {agent_id}"


def format_utc(unix_ms: int) -> str:
    """`2026-01-02T03:04:05.678Z`"""
    seconds, millis = divmod(unix_ms, 1000)
    return f"{_format_second(seconds)}.{millis:03}Z"


def parse_utc(text: str) -> int:
    """Unix milliseconds. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError("a time needs a zone")
    return (moment - _UNIX_EPOCH) // timedelta(milliseconds=1)


@lru_cache(maxsize=16)
def _format_second(seconds: int) -> str:
    return (_UNIX_EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")
