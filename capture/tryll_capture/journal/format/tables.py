"""The journal's format. A change here needs a new VERSION and a step in upgrade.py."""

from enum import IntEnum
from typing import Literal, NamedTuple

from msgspec import Struct, field

from tryll_protocol.agent_log.envelope import METADATA
from tryll_protocol.agent_log.model import Evicted, RetentionInfo
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Payload

APPLICATION_ID = int.from_bytes(b"TRYL")
VERSION = 3
PAGE_BYTES = 4096

END = 2**63 - 1
"""Beyond every `seq`."""

Mode = Literal["recording", "paused", "discarded"]


class Pool(IntEnum):
    """What an event counts against. Retention treats each pool in its own way."""

    TURN = 0
    AGENT = 1
    SESSION = 2
    METADATA = 3
    CONNECTION = 4
    LIFECYCLE = 5
    MARKER = 6
    GAP = 7


class Form(IntEnum):
    """What an event's body holds."""

    BINARY_OUT = 0
    BINARY_IN = 1
    TEXT_OUT = 2
    TEXT_IN = 3
    LOCAL = 4
    """A `Local`, as JSON."""
    EXPORTED = 5
    """A whole `Event`, as JSON. Only in the scratch copy of an exported file."""
    ENTRY = 6
    """Of a call to a model server, as `calls.entries` encodes it."""
    PIECE = 7
    """One streamed event of such a call's answer, or its whole body."""
    SPARE = 8
    """Nothing. It holds a number for one of the messages that the next entry stands for."""


class Stored(NamedTuple):
    """An event as it is kept, without what it belongs to."""

    seq: int
    at: int
    skew_ms: int
    form: int
    body: bytes


class Local(Struct, omit_defaults=True):
    """An event that did not come over the wire."""

    type: str
    payload: Payload
    request_id: int = 0


class Ledger(Struct):
    """The journal's counters and state: the one row of `ledger`, as JSON."""

    id: str = ""
    mode: Mode = "recording"
    missed: int = 0
    """Messages that have passed since recording was suspended."""
    lost: int = 0
    """Messages that should have been recorded and were not."""
    last_seq: int = 0
    last_epoch: int = 0
    last_closed: int = 0
    last_at: int = 0
    events: int = 0
    turns: int = 0
    session_events: int = 0
    metadata_events: int = 0
    evicted: Evicted = field(default_factory=Evicted)
    retention: RetentionInfo = RetentionInfo()
    run: str = ""
    """The daemon that writes, or that ended without saying so."""
    batch: int = 0
    """The last batch of that run to be committed."""
    erasures: int = 0
    unscrubbed: bool = False
    """Erased text may still lie in free pages or the WAL."""
    replaced: bool = False
    """This journal stands in for one that was lost, and has not said so yet."""
    tags: dict[str, str] = {}
    """For the turns that begin from now on."""
    undecoded: int = 0
    other_requests: dict[str, int] = {}
    """HTTP requests that no dialect reads, counted by method and route."""
    last_model_agent: int = 0
    last_model_request: int = 0
    """The last ids that were given to a model server's conversations."""
    linked_with: int = 0
    """The version of the reading that made every turn's `link`."""
    scanned_seq: int = 0
    scanned_with: int = 0
    """How far events outside turns were searched for secrets, and by which version."""
    upgrading: int = 0
    """After an upgrade, the last of the closed turns that came from format 1."""

    def forget_events(self) -> None:
        self.events = self.turns = self.session_events = self.metadata_events = 0
        self.upgrading = 0
        self.erasures += 1


# An index of events by turn would add a tenth to the file. Instead each event of a turn
# points `back` to the one before it, and the turn to its last.
FORMAT_1 = f"""
CREATE TABLE ledger (data BLOB NOT NULL);
CREATE TABLE schemas (
    id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, version INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE TABLE epochs (
    epoch INTEGER PRIMARY KEY, schema INTEGER, exporter BLOB, server BLOB, game_name TEXT,
    server_protocol INTEGER NOT NULL DEFAULT 0, diagnostics_forced INTEGER NOT NULL DEFAULT 0,
    first_seq INTEGER, first_at INTEGER, ended_seq INTEGER, tracker BLOB
);
CREATE INDEX ended_epochs ON epochs (ended_seq);
CREATE TABLE agents (
    id INTEGER PRIMARY KEY, epoch INTEGER NOT NULL, agent_id TEXT NOT NULL, label TEXT NOT NULL,
    created_seq INTEGER, destroyed_seq INTEGER, diagnostics INTEGER NOT NULL,
    observations INTEGER NOT NULL, loose INTEGER NOT NULL,
    closed_turns INTEGER NOT NULL, completed_turns INTEGER NOT NULL,
    UNIQUE (agent_id, epoch)
);
CREATE INDEX agents_of_epoch ON agents (epoch);
CREATE INDEX destroyed_agents ON agents (destroyed_seq) WHERE destroyed_seq IS NOT NULL;
CREATE TABLE turns (
    first_seq INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, agent INTEGER NOT NULL,
    first_at INTEGER NOT NULL, last_at INTEGER NOT NULL, answered_at INTEGER,
    last_seq INTEGER NOT NULL, tail_seq INTEGER NOT NULL, events INTEGER NOT NULL,
    asked INTEGER NOT NULL, closed INTEGER, complete INTEGER NOT NULL, status TEXT NOT NULL,
    duration_ms REAL, ttft_ms REAL, tokens_generated INTEGER NOT NULL, score_seq INTEGER
);
CREATE INDEX turns_of_agent ON turns (agent);
CREATE INDEX turns_by_closing ON turns (closed);
CREATE TABLE events (
    seq INTEGER PRIMARY KEY, at INTEGER NOT NULL, skew_ms INTEGER NOT NULL, epoch INTEGER NOT NULL,
    pool INTEGER NOT NULL, agent INTEGER, turn INTEGER, back INTEGER,
    form INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX events_of_agent ON events (agent, pool) WHERE agent IS NOT NULL;
CREATE INDEX events_of_nobody ON events (pool) WHERE agent IS NULL AND turn IS NULL;
CREATE INDEX loose_events ON events (pool) WHERE pool = {Pool.AGENT};
CREATE INDEX events_of_connection ON events (epoch) WHERE pool = {Pool.CONNECTION};
"""

# Later formats only add to format 1. So an upgrade is one short transaction, after which the old
# turns are linked, packed and summarised like any others, and a reader can fake the additions with
# views. Format 3 brought `link` and the forms of calls, and format 2 all the rest.
ADDED_COLUMNS = {
    "epochs": {"tags": "NULL", "translated_from": "NULL"},
    "agents": {"definition": "''", "shared": "0"},
    "turns": {
        "skew_ms": "NULL",
        "size": "0",
        "block": "NULL",
        "stamp": "0",
        "tags": "NULL",
        "client_timed": "0",
        "superseded_seq": "0",
        "link": "NULL",
    },
}
"""Each with its default."""
ADDED_TABLES = {
    "blocks": "id INTEGER PRIMARY KEY, block INTEGER, data BLOB",
    "summaries": "page INTEGER PRIMARY KEY, data BLOB",
    "secrets": "owner INTEGER, value TEXT, kind TEXT, seq INTEGER, UNIQUE (owner, value)",
    "namings": "definition TEXT, name TEXT, shared INTEGER, UNIQUE (definition, name, shared)",
}

UNPACKED = "closed IS NOT NULL AND block IS NULL"
UNSUMMARISED = "closed IS NOT NULL AND stamp = 0"
"""These two conditions let a query of `turns` use the indexes below."""

ADDED_INDEXES = {
    "unpacked_turns": f"turns (closed) WHERE {UNPACKED}",
    "unsummarised_turns": f"turns (closed) WHERE {UNSUMMARISED}",
    "living_agents": "agents (epoch, definition) WHERE destroyed_seq IS NULL",
    "secrets_by_age": "secrets (seq)",
}

TURN_SKEW = "coalesce(turns.skew_ms, (SELECT skew_ms FROM events WHERE seq = first_seq))"
"""A turn of format 1 has none of its own until it is packed."""
ADDRESSED = "(asked OR complete OR answered_at IS NOT NULL)"
"""False for a scrap of a turn, such as a resume whose turn began during a pause."""

UNOWNED = "agent IS NULL AND turn IS NULL"
"""The condition that lets a query use `events_of_nobody`."""


def seqs_of_turns(condition: str) -> str:
    """A query for the `seq` of the unpacked events of the turns that meet `condition`.

    It may also give one `seq` of each turn that has been packed.
    """
    return f"""
        WITH RECURSIVE chain(seq) AS (
            SELECT tail_seq FROM turns WHERE {condition}
            UNION ALL
            SELECT seq - back FROM chain JOIN events USING (seq) WHERE back
        ) SELECT seq FROM chain"""


_POOLS = {
    **dict.fromkeys(METADATA, Pool.METADATA),
    names.CONNECTION_READY: Pool.CONNECTION,
    names.CREATE_SESSION_REQUEST: Pool.CONNECTION,
    names.CREATE_SESSION_RESPONSE: Pool.CONNECTION,
    names.CREATE_AGENT_REQUEST: Pool.LIFECYCLE,
    names.CREATE_AGENT_RESPONSE: Pool.LIFECYCLE,
    names.DESTROY_AGENT_REQUEST: Pool.LIFECYCLE,
}
_LOCAL_POOLS = {"connection": Pool.CONNECTION, "marker": Pool.MARKER}


def pool_of(type: str, agent_id: int, kind: str = "") -> Pool:
    """For an event outside any turn. `kind` matters only if it did not come over the wire."""
    if kind == "marker" and type == names.LOG_CAPTURE_GAP:
        return Pool.GAP
    return _LOCAL_POOLS.get(kind) or _POOLS.get(type) or (Pool.AGENT if agent_id else Pool.SESSION)
