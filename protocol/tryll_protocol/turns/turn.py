"""One exchange with an agent. None means not recorded, which is not the same as zero.

Every `start_ms`, `end_ms` and `at_ms` counts from the turn's `started_at`.
"""

from itertools import pairwise
from typing import Any, Literal

from msgspec import Struct

from tryll_protocol.providers.model import NOT_RECORDED
from tryll_protocol.reading.model import DIALOGUE, SpokenLine
from tryll_protocol.turns.price import Price

Ending = Literal["resumed", "cancelled", "timed_out", "disconnected", "waiting", "unknown"]
"""How a pause ended. `waiting`: it has not. `unknown`: its end was not recorded."""

CallOutcome = Literal[Ending, "made", "skipped"]
"""As its pause ended, or `made` with no pause, or `skipped` by a jump that gave no result."""

STATUSES = ("success", "error", "cancelled", "pausetimedout", "disconnected", "incomplete")
"""Tryll's four, and two for a turn with no end. A later server may add more."""

AGENT_BUSY = 3004

IN_ANSWER = "in_answer"
"""The disposition of a command that a model wrote among its words."""

_ENDS = {
    "cancelled": "the turn was cancelled",
    "pausetimedout": "a pause timed out",
    "disconnected": "the connection dropped before the turn ended",
    "incomplete": "the turn has no recorded end",
}


class PromptMessage(Struct, frozen=True):
    role: str
    content: str
    tool_calls: list[dict[str, Any]] = []
    """Of an earlier assistant message: `name`, `arguments_json` and perhaps `id`."""
    call_id: str = ""
    """Of a tool's result: the call that it answers."""


class Hit(Struct):
    id: str
    text: str
    distance: float | None = None
    """Lower is closer. None for a hit that was found by keyword alone."""
    bm25_score: float | None = None


class Retrieval(Struct):
    source: str
    query: str
    hits: list[Hit]
    top_k: int | None = None
    threshold: float | None = None
    candidates: int | None = None
    removed: int | None = None
    """How many candidates the threshold removed."""


class Intent(Struct, kw_only=True):
    query: str = ""
    label: str = ""
    """Empty when none was accepted."""
    rejected: str = ""
    reason: str = ""
    distance: float | None = None
    runner_up: str = ""
    margin: float | None = None
    """How much further away the runner-up was."""
    probabilities: dict[str, float] = {}


class Fold(Struct):
    """Older turns, replaced by a summary."""

    summary: str
    covered_through: int | None
    folded_turns: int | None
    tokens_before: int | None = None
    tokens_after: int | None = None


class Exchange(Struct, kw_only=True):
    """One call to a model server that is not Tryll, without credentials or media."""

    dialect: str
    path: str = ""
    upstream: str = ""
    request: dict[str, Any] | None = None
    """The body that the game sent. None if it was too large, or came while not recording."""
    status: int | None = None
    headers: dict[str, str] = {}
    """A few of the response's, in lower case."""
    response: dict[str, Any] | None = None
    """The body that came back. A stream is folded into the form that it has when not streamed."""
    is_cut: bool = False
    """The connection ended before the body did."""

    @property
    def is_ollama(self) -> bool:
        is_marked = (self.response or {}).get("system_fingerprint") == "fp_ollama"
        return is_marked or self.dialect.startswith("ollama.") or ":11434" in self.upstream


class Node(Struct, kw_only=True):
    """One run of one node. With no diagnostics, only what the node sent to the game."""

    name: str
    type: str = ""
    """Without the suffix: `Generate`, `Retrieve`, `ToolCall`."""
    exit: str = ""
    start_ms: float = 0.0
    """Tryll records none: this adds up the earlier nodes and pauses."""
    duration_ms: float = 0.0
    model: str = ""
    parameters: dict[str, Any] = {}
    prompt: list[PromptMessage] = []
    text: str = ""
    """What it produced."""
    answer: str = ""
    """What it sent to the game, after filters and substitutions."""
    reasoning: str = ""
    output: dict[str, Any] = {}
    """As Tryll reported it, with keys that have no field here."""
    prompt_tokens: int | None = None
    """Cached ones included."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    """Those of `prompt_tokens` that a service put in its cache, and charges more for."""
    output_tokens: int | None = None
    """Tryll counts by turn, so this is None when several nodes share the count."""
    reasoning_tokens: int | None = None
    """Those of `output_tokens` that went on reasoning."""
    prompt_truncated: bool = False
    """The server says that it cut the prompt."""
    finish_reason: str = ""
    """`stop`, `length`, `tool_calls`, or the server's own word. Tryll gives none."""
    queue_ms: float | None = None
    load_ms: float | None = None
    prefill_ms: float | None = None
    decode_ms: float | None = None
    first_token_ms: float | None = None
    """From the node's start to the first streamed piece: of text, reasoning or a tool call."""
    first_audio_ms: float | None = None
    """From the node's start."""
    retrieval: Retrieval | None = None
    intent: Intent | None = None
    fold: Fold | None = None
    parse_failure: str = ""
    """Why a tool call that the model attempted could not be read."""
    replacements: list[dict[str, Any]] = []
    removals: list[dict[str, Any]] = []
    engine: dict[str, Any] = {}
    """The engine's counters, as reported."""
    voice: dict[str, Any] = {}
    """The settings that it spoke with, as reported."""
    skipped: str = ""
    """Why a Summarize node made no summary."""
    exchange: Exchange | None = None

    @property
    def end_ms(self) -> float:
        return round(self.start_ms + self.duration_ms, 3)

    @property
    def converses(self) -> bool:
        """Whether this is a model that is shown the dialogue and continues it."""
        return self.type in ("Generate", "GenerateAndSpeak", "ToolCall")

    @property
    def is_self_hosted(self) -> bool:
        """It called a model server that is Ollama, or that times its prefill as llama.cpp does."""
        if self.exchange is None:
            return False
        return self.exchange.is_ollama or self.prefill_ms is not None


class ToolParameter(Struct):
    name: str
    type: str
    description: str


class Tool(Struct):
    name: str
    description: str = ""
    parameters: list[ToolParameter] = []
    node: str = ""
    schema: dict[str, Any] | None = None
    """The JSON Schema of its arguments, where the game gave one."""


class ToolCall(Struct, kw_only=True):
    id: str = ""
    """Tryll's own where it gave one. Unique in the turn, and no further."""
    name: str
    arguments: Any = None
    """Parsed, or the model's own text if that is not JSON."""
    node: str = ""
    step: int | None = None
    """The index in `Turn.nodes` of the run that made the call."""
    disposition: str = ""
    start_ms: float = 0.0
    duration_ms: float | None = None
    """How long the game kept the turn waiting."""
    outcome: CallOutcome = "made"
    result: str | None = None
    reason: str = ""
    """Why the call did not go through, as a sentence."""

    @property
    def ok(self) -> bool:
        return self.outcome in ("made", "resumed")


class TurnPause(Struct, kw_only=True):
    node: str
    cause: str = ""
    """`tool_call` or `pause_node`."""
    timeout_ms: int = 0
    start_ms: float
    duration_ms: float = 0.0
    """For one that has not ended, up to the turn's last event."""
    ending: Ending = "waiting"
    resume_node: str = ""


class TurnError(Struct, kw_only=True):
    code: int | None = None
    name: str = ""
    message: str = ""
    node: str = ""
    at_ms: float | None = None

    def __str__(self) -> str:
        title = " ".join(filter(None, (str(self.code or ""), self.name)))
        place = f"in {self.node}" if self.node else ""
        head = " ".join(filter(None, (title, place)))
        return ": ".join(filter(None, (head, self.message))) or "an error with no text"


class Speech(Struct, kw_only=True):
    """What is known of a turn's audio, which is itself never kept."""

    heard: str | None = None
    """The transcript of what the player said."""
    heard_ms: float | None = None
    """How long the player spoke."""
    first_audio_ms: float | None = None
    audio_ms: float | None = None
    """The length of the audio that was sent to the game."""
    interrupted_ms: float | None = None
    """How far into that audio the player cut in."""

    @property
    def played_ms(self) -> float | None:
        return self.audio_ms if self.interrupted_ms is None else self.interrupted_ms


class OtherCall(Struct, kw_only=True):
    """A call to the same server that was in flight when one of this turn's was sent."""

    turn: str
    kind: str = DIALOGUE
    start_ms: float
    """Negative if it was sent before this turn began."""
    end_ms: float | None
    """None if its end is not recorded."""


class Turn(Struct, kw_only=True):
    id: str
    epoch: int
    agent_id: int
    label: str
    character: str = ""
    """The same NPC across connections, restarts and files."""
    tags: dict[str, str] = {}
    recording: str = ""
    """The journal or file that it was read from."""
    translated_from: str = ""
    """The dialect that the game spoke, unless that was Tryll's own."""
    upstream: str = ""
    """The model server that was called."""
    kind: str = DIALOGUE
    conversation: str = ""
    """For a model server, the id of the conversation's first turn. For Tryll, the agent."""
    speaker: str = ""
    """The name that was read from a model server's prompt or answer."""
    definition: str = ""
    """For a model server, a digest of what the character was first told."""
    follows: str = ""
    """The turn whose exchange this one resent to a model server."""
    how_read: dict[str, str] = {}
    """For each thing that was guessed (speaker, input, said, conversation, kind), the evidence."""
    overlapping: list[OtherCall] = []
    price: Price | None = None
    """What the user's `[prices]` give for its model."""
    game: str = ""
    run_id: str = ""
    first_seq: int
    last_seq: int
    started_at: int
    """Unix milliseconds."""
    status: str
    complete: bool
    input: str | None = None
    addresser: str = ""
    """Who said the input, where the prompt names them."""
    answer: str = ""
    """The model's whole text."""
    lines: list[SpokenLine] | None = None
    """What of it is spoken. None if that is all of it, and by the turn's character."""
    answer_gaps: list[int] = []
    """The offsets in `answer`, rising, at which a capture gap may have taken words."""
    speech: Speech | None = None
    variables: dict[str, Any] = {}
    """As the turn began."""
    model: str = ""
    """The last one to converse."""
    nodes: list[Node] = []
    tools: list[Tool] = []
    tool_calls: list[ToolCall] = []
    pauses: list[TurnPause] = []
    errors: list[TurnError] = []
    duration_ms: float = 0.0
    paused_ms: float = 0.0
    ttft_ms: float | None = None
    """None when nothing was streamed."""
    timing_source: str = "server"
    """Or `client`: measured between messages."""
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    score: float | None = None
    note: str = ""
    gaps: list[str] = []
    """The reason for each capture gap that may have taken part of this turn."""
    preceded_by: list[str] = []
    """The types of request since the agent's last turn that change its history or cache."""
    keeps_history: bool = True
    """False for an agent that clears its history after every turn."""
    has_diagnostics: bool = False
    diagnostics: Any = None
    """`debug_info` as it came."""

    @property
    def agent(self) -> str:
        return f"{self.epoch}:{self.agent_id}"

    @property
    def ended_at(self) -> int:
        return self.started_at + round(self.duration_ms)

    @property
    def is_dialogue(self) -> bool:
        return self.kind == DIALOGUE

    @property
    def said(self) -> list[SpokenLine]:
        return said_by(self.character, self.lines, self.answer)

    @property
    def has_withheld_words(self) -> bool:
        """Its prompt is not whole: the game resent words that were paused or discarded."""
        messages = (message for node in self.nodes for message in node.prompt)
        return any(NOT_RECORDED in message.content for message in messages)

    @property
    def answer_parts(self) -> list[str]:
        """The answer, split at its gaps."""
        edges = [0, *self.answer_gaps, len(self.answer)]
        return [self.answer[start:end] for start, end in pairwise(edges)]

    @property
    def route(self) -> list[str]:
        return [node.name for node in self.nodes]

    @property
    def is_successful(self) -> bool:
        """It ran to its end with no error. The score plays no part."""
        return self.status == "success" and not self.errors

    @property
    def problems(self) -> list[str]:
        """Its errors, then how it ended if they do not say. Empty just when it is successful."""
        found = [str(error) for error in self.errors]
        if self.status == "success" or (self.status == "error" and found):
            return found
        return [*found, _ENDS.get(self.status, f"the turn ended with status {self.status}")]

    @property
    def was_refused_as_busy(self) -> bool:
        return any(error.code == AGENT_BUSY for error in self.errors)

    def is_of(self, agent: str) -> bool:
        """`agent` is `EPOCH:ID`, or an id or a label in any epoch."""
        return agent.casefold() in (self.agent, str(self.agent_id), self.label.casefold())


def said_by(character: str, lines: list[SpokenLine] | None, answer: str) -> list[SpokenLine]:
    """The spoken lines, each with its speaker's name."""
    if lines is None:
        return [SpokenLine(character, answer)] if answer else []
    return [SpokenLine(line.speaker or character, line.text) for line in lines]


def plain_status(written: str) -> str:
    """The wire, the log and the diagnostics each spell a status their own way."""
    return written.lower().replace("_", "")
