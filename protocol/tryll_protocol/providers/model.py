"""What every dialect reads a request and an answer into."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct, field

from tryll_protocol.http.bodies import JSON_ARRAY, SSE, parse_leading_object
from tryll_protocol.values import Json

SYSTEM_ROLES = ("system", "developer")
NOT_RECORDED = "[not recorded]"
"""Stands in a prompt for words that were said during a pause, or discarded."""
BEARER = ("Authorization", "Bearer ")
IGNORED = "ignored_by_server"
"""The parameter that holds, by name, the settings that were sent and that had no effect."""


class FunctionCall(Struct, frozen=True, omit_defaults=True):
    name: str
    arguments_json: str
    """As the model wrote it, which need not be JSON."""
    id: str = ""


class ChatMessage(Struct, omit_defaults=True):
    """One message of a prompt."""

    role: str
    content: str
    tool_calls: list[FunctionCall] = []
    call_id: str = ""
    """Of a tool's result, as is `tool_name`."""
    tool_name: str = ""


class OfferedTool(Struct, omit_defaults=True):
    name: str
    description: str = ""
    schema: Json | None = None


class ModelRequest(Struct, kw_only=True):
    prompt: list[ChatMessage] = []
    parameters: Json = {}
    """With `model_name` and `max_tokens` under those names, as in Tryll."""
    settings: Json = {}
    """What `parameters` was read from, if which of them count depends on the server."""
    tools: list[OfferedTool] = []
    stream: bool = False
    link: str = ""
    """Names the answer that this request follows, where the protocol can."""
    is_raw: bool = False
    """The last line is plain text that may hold a whole dialogue."""
    is_warm_up: bool = False
    """It only fills the server's cache, and nobody reads its answer."""

    @property
    def system(self) -> str:
        return "\n\n".join(line.content for line in self.prompt if line.role in SYSTEM_ROLES)

    @property
    def dialogue(self) -> list[ChatMessage]:
        """Without the system's lines, or a start that the game wrote for the answer."""
        lines = [line for line in self.prompt if line.role not in SYSTEM_ROLES]
        if lines and lines[-1].role == "assistant":
            lines.pop()
        return lines

    @property
    def results(self) -> list[ChatMessage]:
        """The tool results that it ends in. With any, it continues a turn."""
        return _trailing(self.dialogue, "tool")

    @property
    def inputs(self) -> list[ChatMessage]:
        """The player's latest lines."""
        lines = self.dialogue
        while lines and lines[-1].role != "user":
            lines.pop()
        return _trailing(lines, "user")

    @property
    def input(self) -> str:
        return "\n".join(line.content for line in self.inputs)


class Usage(Struct, kw_only=True, omit_defaults=True):
    """None is what the server did not say."""

    prompt_tokens: int | None = None
    """The whole prompt, with the tokens that were read from a cache or written to one."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    """With the reasoning's tokens."""
    reasoning_tokens: int | None = None
    load_ms: float | None = None
    prefill_ms: float | None = None
    decode_ms: float | None = None
    total_ms: float | None = None
    """All the time that the server held the request, its wait in a queue included."""
    truncated: bool = False
    """The server says that it cut the prompt."""


class ModelAnswer(Struct, kw_only=True):
    text: str = ""
    reasoning: str = ""
    calls: list[FunctionCall] = []
    finish_reason: str = ""
    """A key of the table in `endings`. Empty if the server gave none."""
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    link: str = ""
    """What a request that follows this answer would give as its own `link`."""
    error: str = ""
    """A failure that is told inside the answer, and not by the body's own `error`."""
    error_type: str = ""
    server: Literal["", "ollama", "llama.cpp"] = ""
    """Which program answered on one of OpenAI's routes, where the answer shows it."""


class Dialect(Struct, frozen=True, kw_only=True):
    """One HTTP protocol. A streamed answer is folded into the body that a whole one has."""

    name: str
    routes: tuple[str, ...]
    """How the paths that it is posted to end. One that starts with `^` is a whole path."""
    dialogue_keys: tuple[str, ...]
    """Those of a request that hold what was said. The others define the character."""
    stream_type: str = SSE
    end_mark: bytes = b""
    """What follows a stream's last event."""
    key_headers: tuple[tuple[str, str], ...] = (BEARER,)
    """Where a key is sent: each header's name, and what goes before the key."""
    required_headers: tuple[tuple[str, str], ...] = ()
    """What the server wants of each request, beside the key."""
    parse_request: Callable[[bytes], Json] = parse_leading_object
    """As leniently as any server of this protocol does. Raises DecodeError."""
    respell: Callable[[Json], Json] = lambda body: body
    """Gives a request in its usual spelling, the one to edit. The server reads both alike."""
    read_request: Callable[[Json, str], ModelRequest | None]
    """From its body and its target. None for a request that asks for no answer."""
    fold: Callable[[Json, Json], str]
    """Adds an event to the body so far, and gives the words that the event says."""
    is_last: Callable[[Json], bool] = lambda event: False
    read_answer: Callable[[Json], ModelAnswer]
    unfold: Callable[[Json], Iterator[Json]]
    """Events that fold into this body."""
    reconcile: Callable[[ModelRequest, ModelAnswer], None] = lambda request, answer: None
    """Corrects, in place, what could not be read from the request or from the answer alone."""

    def headers(self, key: str) -> dict[str, str]:
        """Those that a request of ours needs. `key` may be empty."""
        with_key = {name: prefix + key for name, prefix in self.key_headers if key}
        return dict(self.required_headers) | with_key

    def stream_type_for(self, target: str) -> str:
        """How a stream that is asked for at `target` is sent. Gemini leaves it to the query."""
        wants_events = "alt=sse" in target.partition("?")[2].split("&")
        return SSE if wants_events and self.stream_type == JSON_ARRAY else self.stream_type


def _trailing(lines: list[ChatMessage], role: str) -> list[ChatMessage]:
    start = len(lines)
    while start and lines[start - 1].role == role:
        start -= 1
    return lines[start:]
