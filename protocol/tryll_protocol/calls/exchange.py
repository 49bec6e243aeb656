"""One HTTP request and its response, as a step of a turn."""

from typing import NamedTuple

from tryll_protocol.calls.conversations import Conversations
from tryll_protocol.calls.diagnostics import Step
from tryll_protocol.calls.output import Output, Passed, Unread
from tryll_protocol.calls.response import Response
from tryll_protocol.calls.sanitise import Sanitiser, route_of
from tryll_protocol.errors import DecodeError
from tryll_protocol.http import bodies
from tryll_protocol.http.bodies import Body, parse_object
from tryll_protocol.providers import common, llama
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.providers.model import ChatMessage, Dialect, ModelRequest
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.message import omitted
from tryll_protocol.values import Json, tables, text

_MAX_TEMPLATES = 16
_MAX_TEMPLATE_BYTES = 1024 * 1024


class Head(NamedTuple):
    """A request's, with our own ways to name and tag taken out."""

    method: str
    target: str
    headers: list[tuple[str, str]]
    character: str
    tags: dict[str, str]


class Templates:
    """LLMUnity has the server put its messages in a template, and then sends the text."""

    def __init__(self) -> None:
        self._prompts: dict[int, list[ChatMessage]] = {}

    def remember(self, prompt: str, messages: list[ChatMessage]) -> None:
        self._prompts[hash(prompt)] = messages
        if len(self._prompts) > _MAX_TEMPLATES:
            del self._prompts[next(iter(self._prompts))]

    def apply(self, body: Json, request: ModelRequest) -> None:
        if messages := self._prompts.get(hash(text(body, "prompt"))):
            request.prompt, request.is_raw = messages, False

    def forget(self) -> None:
        self._prompts.clear()


class Exchange:
    """A request that is no turn. It is counted, and its bodies are not read."""

    def __init__(self, head: Head, output: Output) -> None:
        self.head = head
        self._output = output

    def request_data(self, data: bytes) -> None:
        pass

    def request_end(self) -> None:
        self._output.items.append(Passed(route_of(self.head.method, self.head.target)))

    def response_head(self, status: int, headers: dict[str, str]) -> None:
        pass

    def response_data(self, data: bytes) -> None:
        pass

    def response_end(self) -> None:
        pass

    def skip(self, dir: Direction, size: int) -> None:
        """The rest of a body is past the limit, and is known only by its size."""

    def cancel(self) -> None:
        """The game hung up."""

    def fail(self, why: str) -> None:
        """The response will never be whole."""

    def abandon(self) -> None:
        """We have lost sight of it, and cannot say how it ended."""


def begin_exchange(
    head: Head, output: Output, conversations: Conversations, templates: Templates
) -> Exchange:
    if head.method == "POST":
        if dialect := dialect_for(head.target):
            return _ModelCall(head, output, dialect, conversations, templates)
        if head.target.partition("?")[0].endswith(llama.TEMPLATE_ROUTE):
            return _TemplateCall(head, output, templates)
    return Exchange(head, output)


class _TemplateCall(Exchange):
    def __init__(self, head: Head, output: Output, templates: Templates) -> None:
        super().__init__(head, output)
        self._templates = templates
        self._asked, self._answered = bytearray(), bytearray()

    def request_data(self, data: bytes) -> None:
        self._asked += data[: _MAX_TEMPLATE_BYTES - len(self._asked)]

    def response_data(self, data: bytes) -> None:
        self._answered += data[: _MAX_TEMPLATE_BYTES - len(self._answered)]

    def response_end(self) -> None:
        try:
            asked, answered = parse_object(bytes(self._asked)), parse_object(bytes(self._answered))
        except DecodeError:
            return  # the prompt is then read as the text that it is
        asked = Sanitiser(self.head.target, self.head.headers).body(asked)
        if prompt := text(answered, "prompt"):
            messages = [common.read_message(message) for message in tables(asked, "messages")]
            self._templates.remember(prompt, messages)


class _ModelCall(Exchange):
    def __init__(
        self,
        head: Head,
        output: Output,
        dialect: Dialect,
        conversations: Conversations,
        templates: Templates,
    ) -> None:
        super().__init__(head, output)
        self._dialect = dialect
        self._conversations = conversations
        self._templates = templates
        self._sanitiser = Sanitiser(head.target, head.headers)
        self._body = Body(dict(head.headers).get("content-encoding", ""), bodies.WholeBody())
        self._asked = output.mark()
        self._response: Response | None = None
        """From when the request has been read, if it is a turn, until the step is over."""

    def request_data(self, data: bytes) -> None:
        self._asked = self._output.extend(self._asked)
        self._body.feed(data)

    def request_end(self) -> None:
        size = self._body.inflater.size
        try:
            if self._body.problem:
                raise DecodeError(self._body.problem)
            body = self._sanitiser.body(self._dialect.parse_request(b"".join(self._body.finish())))
        except DecodeError as error:
            route = route_of(self.head.method, self.head.target)
            explanation = f"the body of {route}, {size:,} bytes, was not read: {error}"
            self._output.items.append(Unread(explanation))
            if self._body.inflater.is_over:
                self._ask(ModelRequest(), omitted(size, size))
            return
        request = self._dialect.read_request(body, self.head.target)
        if request is None:
            super().request_end()
        else:
            self._templates.apply(body, request)
            self._ask(request, body)

    def _ask(self, request: ModelRequest, body: Json) -> None:
        step = Step(
            dialect=self._dialect.name,
            request=request,
            began_at=self._output.now,
            asked=self._asked,
            path=self._sanitiser.target(self.head.target),
            body=body,
        )
        conversation, input = self._conversations.find(request, self.head.character)
        if conversation.is_continued:
            conversation.agent.resume(step, request.results)
        else:
            conversation.agent.begin(step, input, self.head.tags)
        self._response = Response(step, self._dialect, conversation, self._sanitiser, self._output)

    def response_head(self, status: int, headers: dict[str, str]) -> None:
        if self._response:
            self._response.begin(status, headers)

    def response_data(self, data: bytes) -> None:
        if self._response and self._response.feed(data):
            self.response_end()

    def response_end(self) -> None:
        if self._response:
            self._response.end()
        self._response = None

    def skip(self, dir: Direction, size: int) -> None:
        if dir == "out":
            self._body.skip(size)
        elif self._response:
            self._response.skip(size)

    def cancel(self) -> None:
        if self._response:
            self._response.cut("Cancelled", "")
        self._response = None

    def fail(self, why: str) -> None:
        if self._response:
            self._response.cut("Error", why)
        self._response = None

    def abandon(self) -> None:
        if self._response:
            self._response.abandon()
        self._response = None
