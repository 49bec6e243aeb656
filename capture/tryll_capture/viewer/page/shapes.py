"""What the page asks and is told. static/shapes.d.ts is generated from this.

JavaScript rounds a number above 2**53, so an id is text, and so is any JSON from the game.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from tryll_protocol.agent_log.model import Evicted
from tryll_protocol.analysis.filters import ALL, Filter
from tryll_protocol.analysis.search import Match
from tryll_protocol.analysis.timeline import Timeline
from tryll_protocol.turns.turn import PromptMessage, Turn

SPAN = 2**40
"""A position is a recording's number times this, plus a `seq`. JavaScript can count that far."""

Number = Annotated[int, Meta(ge=0, le=2**53)]
Mode = Literal["conversation", "merged", "unmerged"]


class View(Struct, frozen=True, forbid_unknown_fields=True):
    """What the middle pane lists."""

    filter: Filter = ALL
    recording: str = ""
    """One of several."""
    mode: Mode = "conversation"


class _Query(
    Struct,
    forbid_unknown_fields=True,
    tag_field="ask",
    tag=lambda name: name.removeprefix("Ask").lower(),
):
    pass


class AskNews(_Query):
    view: View = View()
    stamp: str = ""
    held: list[tuple[Number, str]] = []
    """The `seq` and `version` of each entry that the page has."""
    agents: Annotated[int, Meta(ge=0, le=2**31)] = 200


class AskPage(_Query):
    view: View = View()
    before: Number = 0
    """0 is from the newest."""
    after: Number | None = None
    """If given, the page goes forwards from here."""


class AskTurn(_Query):
    id: str


class AskSurvey(_Query):
    view: View = View()
    sort: Literal["", "duration_ms", "ttft_ms"] = ""
    """If given, only `turns` and `slowest` are wanted, which is quicker."""


class AskWhy(_Query):
    id: str
    phrase: str
    """Empty for the tool call, or else the most unusual words."""


Query = AskNews | AskPage | AskTurn | AskSurvey | AskWhy


class AskAgain(Struct, forbid_unknown_fields=True):
    """Like `AskWhy` for an experiment, it has only texts: a page never chooses the server."""

    id: str
    step: Number
    edits: list[tuple[Number, str]]
    """The index of each message that was changed, and its new text."""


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


class CardLine(Struct, omit_defaults=True):
    """A step of the conversation."""

    kind: Literal["answer", "output", "call", "pause", "error", "speech"]
    """An `output` is not spoken: it is a side call's result, or an answer with no speech in it."""
    text: str
    name: str = ""
    result: str | None = None
    problem: str = ""
    speaker: str = ""
    """Empty unless the answer has another speaker than the turn's character."""


class Badge(Struct):
    kind: str
    title: str
    text: str


class Card(Struct, kw_only=True):
    """A turn, as the conversation shows it."""

    id: str
    kind: str
    status: str
    open: bool
    """More of it may still come."""
    failed: bool
    input: str | None
    addresser: str
    spoken: bool
    """The input is a transcript."""
    lines: list[CardLine]
    findings: list[Badge]
    duration_ms: float
    ttft_ms: float | None
    """For an answer that was not streamed, its duration."""
    tokens_per_s: float | None
    cost_usd: float | None
    score: float | None
    note: str
    tags: dict[str, str]
    bookmarks: list[str]


class Note(Struct):
    """Something that happened outside any turn, in words."""

    kind: Literal["bookmark", "gap", "connection", "agent", "error"]
    text: str
    turn: str = ""
    """The one that a bookmark is tied to."""


class FeedEntry(Struct, kw_only=True, omit_defaults=True):
    """A turn or an event. With nothing to show, it is an open turn that may yet match."""

    seq: int
    """Its place in the order. With several recordings, each has a range of its own."""
    version: str = ""
    at: int = 0
    agent: str = ""
    """`EPOCH:ID`, or `EPOCH` alone, or empty."""
    character: str = ""
    recording: str = ""
    """Empty unless there are several."""
    card: Card | None = None
    note: Note | None = None
    events: list[Raw] = []
    more_events: int = 0
    match: Match | None = None
    evicted_before: int = 0
    """Turns that ended just before this one did, and are gone."""


class Page(Struct):
    entries: list[FeedEntry]
    reached: int
    """Where the next page in the same direction begins."""
    done: bool
    last_seq: int
    behind: float
    """The share of all that is recorded that lies before `reached`."""


class ListedConnection(Struct):
    epoch: int
    game: str
    at: int
    """When it began, or 0 if that was not recorded."""
    ended: bool


class ListedAgent(Struct):
    key: str
    label: str
    """Empty if it has been given none."""
    character: str
    is_read: bool
    """Its speaker is read from each prompt, so its turns may have other characters than this."""
    is_side_call: bool
    turns: int
    diagnostics: bool
    destroyed: bool


class Vocabulary(Struct):
    """What the filters and the export dialog offer."""

    statuses: list[str]
    findings: dict[str, str]
    kinds: list[str]
    number_fields: list[str]
    text_fields: list[str]
    formats: dict[str, str] = {}


class Overview(Struct, kw_only=True):
    file: str = ""
    """Empty for a journal."""
    recordings: list[str] = []
    """Empty unless there are several."""
    project: str = ""
    exported_at: str = ""
    era: str = ""
    """When it changes, all that the page holds has been erased."""
    connections: list[ListedConnection]
    agents: list[ListedAgent]
    more: bool = False
    """There are older connections or agents."""
    turns: int = 0
    events: int = 0
    evicted: Evicted = field(default_factory=Evicted)
    coalesced: bool = False
    redacted: bool = False
    warnings: list[str] = []
    upstream: str = ""
    """The model server that `view` was given for experiments, if any."""
    least_redaction: Literal["", "secrets", "text"] = ""
    """What the settings take out of every export."""
    vocabulary: Vocabulary


class News(Struct, omit_defaults=True):
    stamp: str
    """The same as was asked with if nothing has changed."""
    overview: Overview | None = None
    changed: list[FeedEntry] = []
    gone: list[int] = []
    """Evicted, or no longer a match."""


class RawCall(Struct):
    """One call to a model server."""

    about: str
    request: str
    """JSON, or empty if it was not kept."""
    response: str


class TurnDetail(Struct, kw_only=True):
    turn: Turn
    """With every free-form value spelled out."""
    entry: FeedEntry
    previous: str
    """The agent's latest earlier turn that has a prompt."""
    setups: list[list[PromptMessage]]
    """For each node, its tools and parameters as they are compared."""
    advice: list[str]
    wait: list[tuple[str, float | None]]
    """The parts of its duration. None is unknown."""
    timeline: Timeline | None
    calls: list[RawCall]


class Point(Struct):
    id: str
    at: int
    ttft_ms: float | None
    tokens_per_s: float | None


class Survey(Struct, kw_only=True):
    """What takes a look at every turn of a view."""

    partial: bool = False
    """Ask again for the rest."""
    turns: int = 0
    """Side calls included."""
    side_calls: list[tuple[str, int]] = []
    """By kind."""
    cost_usd: float | None = None
    """Of those that are `priced`."""
    priced: int = 0
    cost_per_hour_usd: float | None = None
    points: list[Point] = []
    plotted: int = 0
    """How many turns the points were chosen from."""
    slowest: list[int] = []
    """For a sort, the `seq` of the slowest turns."""
    characters: list[tuple[str, int]] = []
    """Each with its number of turns."""
    tags: list[tuple[str, str, int]] = []
    recordings: list[tuple[str, int]] = []


class Clue(Struct, kw_only=True):
    """A line of a prompt that has the words, or that causes them."""

    text: str
    where: str
    origin: str
    """Who wrote it, as a sentence."""
    writer: str
    """That turn, if it is one."""
    depth: int
    """0 in the prompt that is asked about, 1 in the prompt of the last clue's writer, and so on."""
    message: int | None
    span: tuple[int, int]
    """In that message, in code points."""


class Why(Struct, kw_only=True):
    phrase: str
    step: int = 0
    """The index of the node whose prompt is asked about."""
    clues: list[Clue] = []
    refusal: str = ""


class PreparedWhy(Struct):
    """For an exported page, in which any words may come to be selected."""

    words: list[str]
    """Folded key words of the answer, which its first clue has too."""
    why: Why


class Proof(Struct):
    """The end of an experiment."""

    conclusion: str
    causes: list[Clue]
    notes: list[str]


class ExperimentNews(Struct, omit_defaults=True):
    progress: str = ""
    proof: Proof | None = None
    error: str = ""


class Retrial(Struct):
    answers: list[str]
    command: str
    """It tries the same edit on every turn. Empty if there is none to try."""


Reply = News | Page | TurnDetail | Survey | Why


class Searchable(Struct, omit_defaults=True):
    """What an exported page's filters look at. Python has done all that needs no user's words."""

    texts: list[tuple[str, str]]
    prompt_texts: list[tuple[str, str]] = []
    fields: dict[str, list[str | float]] = {}
    passes: list[str] = []
    """The filters that it passes, of those that are a choice from a list: `status:failed`."""


class EmbeddedItem(Struct, omit_defaults=True):
    """One line of an exported page's data: a turn, an event outside turns, or the overview."""

    turn: TurnDetail | None = None
    searchable: Searchable | None = None
    whys: list[PreparedWhy] = []
    event: FeedEntry | None = None
    chunks: list[Raw] = []
    """The events that were merged, if they were asked for."""
    overview: Overview | None = None
