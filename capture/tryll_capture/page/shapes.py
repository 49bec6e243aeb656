"""What the page asks and is told. static/shapes.d.ts is generated from this.

JavaScript rounds a number above 2**53, so an id is text, and so is any JSON from the game.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from tryll_protocol.agent_log.model import Evicted
from tryll_protocol.turns.turn import Turn

Number = Annotated[int, Meta(ge=0, le=2**62)]
Mode = Literal["conversation", "merged", "unmerged"]


class Filter(Struct, frozen=True, forbid_unknown_fields=True):
    text: str = ""
    prompts: bool = True
    """Whether `text` is looked for in the nodes' diagnostics too."""
    agent: Annotated[str, Meta(pattern=r"^([0-9]{1,18}(:[0-9]{1,20})?)?\Z")] = ""
    """`EPOCH:ID`, or `EPOCH` for a whole connection."""
    status: str = ""
    finding: str = ""
    since: Number = 0
    """Unix milliseconds."""
    until: Number = 0
    mode: Mode = "conversation"


class _Query(
    Struct,
    forbid_unknown_fields=True,
    tag_field="ask",
    tag=lambda name: name.removeprefix("Ask").lower(),
):
    pass


class AskNews(_Query):
    filter: Filter = Filter()
    stamp: str = ""
    held: list[tuple[Number, str]] = []
    """The `seq` and `version` of each entry that the page has."""
    agents: Number = 200


class AskPage(_Query):
    filter: Filter = Filter()
    before: Number = 0
    """0 is from the newest."""
    after: Number | None = None
    """If given, the page goes forwards from here."""


class AskTurn(_Query):
    id: str


class AskPlot(_Query):
    filter: Filter = Filter()


Query = AskNews | AskPage | AskTurn | AskPlot


class Raw(Struct):
    """An event."""

    seq: int
    at: int
    dir: str
    kind: str
    type: str
    chunks: int
    envelope: str
    payload: str


class Line(Struct, omit_defaults=True):
    """A step of the conversation."""

    kind: Literal["answer", "call", "pause", "error"]
    text: str
    name: str = ""
    result: str | None = None
    problem: str = ""


class Badge(Struct):
    kind: str
    title: str
    text: str


class Card(Struct, kw_only=True):
    """A turn, as the conversation shows it."""

    id: str
    status: str
    open: bool
    """More of it may still come."""
    input: str | None
    lines: list[Line]
    findings: list[Badge]
    duration_ms: float
    ttft_ms: float | None
    tokens_per_s: float | None
    score: float | None
    note: str


class Note(Struct):
    """Something that happened outside any turn, in words."""

    kind: Literal["bookmark", "gap", "connection", "agent", "error"]
    text: str


class Match(Struct):
    where: str
    excerpt: str


class Entry(Struct, kw_only=True, omit_defaults=True):
    """A turn or an event. With nothing to show, it is an open turn that may yet match."""

    seq: int
    version: str = ""
    at: int = 0
    agent: str = ""
    """`EPOCH:ID`, or `EPOCH` alone, or empty."""
    label: str = ""
    card: Card | None = None
    note: Note | None = None
    events: list[Raw] = []
    more_events: int = 0
    match: Match | None = None
    evicted_before: int = 0
    """Turns that ended just before this one did, and are gone."""


class Page(Struct):
    entries: list[Entry]
    reached: int
    """Where the next page in the same direction begins."""
    done: bool
    last_seq: int


class Connection(Struct):
    epoch: int
    game: str
    at: int
    ended: bool


class Agent(Struct):
    key: str
    label: str
    turns: int
    diagnostics: bool
    destroyed: bool


class Overview(Struct, kw_only=True):
    file: str = ""
    """Empty for a journal."""
    project: str = ""
    exported_at: str = ""
    era: str = ""
    """When it changes, all that the page holds has been erased."""
    connections: list[Connection]
    agents: list[Agent]
    more: bool = False
    """There are older connections or agents."""
    turns: int = 0
    events: int = 0
    closings: int = 0
    """It rises whenever a turn closes."""
    evicted: Evicted = field(default_factory=Evicted)
    coalesced: bool = False
    redacted: bool = False
    warnings: list[str] = []
    statuses: list[str]
    findings: dict[str, str]
    formats: list[str] = []


class News(Struct, omit_defaults=True):
    stamp: str
    """The same as was asked with if nothing has changed."""
    overview: Overview | None = None
    changed: list[Entry] = []
    gone: list[int] = []
    """Evicted, or no longer a match."""


class Detail(Struct):
    turn: Turn
    """With every free-form value spelled out."""
    entry: Entry
    previous: str
    """The agent's latest earlier turn that has a prompt."""


class Point(Struct):
    id: str
    at: int
    ttft_ms: float | None
    tokens_per_s: float | None


class Plot(Struct):
    points: list[Point]
    turns: int
    """How many the points were chosen from."""
    partial: bool
    """Ask again for the missing speeds."""


Reply = News | Page | Detail | Plot


class Item(Struct, omit_defaults=True):
    """One line of an exported page's data: an entry with its merged events, or the overview."""

    entry: Entry | None = None
    turn: Turn | None = None
    previous: str = ""
    chunks: list[Raw] = []
    """The events that were merged, if they were asked for."""
    overview: Overview | None = None
