"""Reading a model server's response into a step, and deciding how the step ended.

A step is over at the answer's last event, which a client may act on before the body has ended.
"""

from tryll_protocol.calls.conversations import Conversation
from tryll_protocol.calls.diagnostics import Status, Step
from tryll_protocol.calls.output import Output, Unread
from tryll_protocol.calls.sanitise import Sanitiser
from tryll_protocol.http import bodies
from tryll_protocol.http.bodies import Body
from tryll_protocol.providers import common
from tryll_protocol.providers.endings import outcome_of
from tryll_protocol.providers.folding import FoldedAnswer
from tryll_protocol.providers.model import Dialect
from tryll_protocol.tryll.wire.message import omitted


class Response:
    def __init__(
        self,
        step: Step,
        dialect: Dialect,
        conversation: Conversation,
        sanitiser: Sanitiser,
        output: Output,
    ) -> None:
        self._step = step
        self._dialect = dialect
        self._conversation = conversation
        self._agent = conversation.agent
        self._sanitiser = sanitiser
        self._output = output
        self._body = Body("", bodies.WholeBody())
        self._is_stream = self._has_data = False
        self._folded = FoldedAnswer(dialect, is_stream=False)

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self._step.status, self._step.headers = status, self._sanitiser.headers(headers)
        content_type, wants_stream = headers.get("content-type", ""), self._step.request.stream
        splitter = bodies.splitter_for(
            self._dialect.stream_type, content_type, wants_stream=wants_stream
        )
        if self._is_refusal:
            splitter = bodies.WholeBody()
        self._is_stream = isinstance(splitter, bodies.Lines)
        self._folded = FoldedAnswer(self._dialect, is_stream=self._is_stream)
        self._body = Body(headers.get("content-encoding", ""), splitter)

    def feed(self, data: bytes) -> bool:
        """Whether the answer has reached its last event."""
        self._mark()
        self._read(self._body.feed(data))
        return self._folded.has_ended

    def skip(self, size: int) -> None:
        self._body.skip(size)

    def end(self) -> None:
        """The server has said all that it will."""
        self._mark()
        self._read(self._body.finish())
        step, size = self._take_answer(), self._body.inflater.size
        unread = self._body.problem or self._folded.problem
        if self._is_refusal:
            said = step.error or self._sanitiser.error(self._folded.page)[: common.MAX_ERROR]
            step.error = ": ".join(filter(None, (f"HTTP {step.status}", said)))
        elif unread:
            explanation = f"an answer of {size:,} bytes was not read in full: {unread}"
            self._output.items.append(Unread(explanation))
            if self._body.inflater.is_over:
                step.response = omitted(size, size)
            if not step.error:
                step.error = explanation
                is_whole = self._body.inflater.is_over or step.answer.finish_reason
                self._finish("Success" if is_whole else "Error")
                return
        elif not (
            step.error or step.answer.finish_reason or self._folded.has_ended or self._is_whole
        ):
            step.error = "the server ended its answer without finishing it"
        self._finish("Error" if step.error else "Success")

    def cut(self, status: Status, why: str) -> None:
        """The connection ended first. After the answer's finish, that is no loss."""
        self._mark()
        step = self._take_answer()
        if self._is_refusal or step.error:
            self.end()
        elif step.answer.finish_reason:
            self._finish("Success")
        else:
            step.error = why
            self._finish(status)

    def abandon(self) -> None:
        self._conversation.answered(self._take_answer().answer, is_finished=False)
        self._agent.settle()

    @property
    def _is_refusal(self) -> bool:
        return (self._step.status or 200) >= 300

    @property
    def _is_whole(self) -> bool:
        """Some servers give no finish reason, which a body that is not streamed can do without."""
        answer = self._step.answer
        return not self._is_stream and bool(answer.text or answer.calls)

    def _mark(self) -> None:
        step, output = self._step, self._output
        step.answered = output.extend(step.answered) if self._has_data else output.mark()
        self._has_data = True

    def _read(self, events: list[bytes]) -> None:
        for data in events:
            if words := self._folded.add(data):
                self._agent.say(self._sanitiser.text(words))

    def _take_answer(self) -> Step:
        step, response = self._step, self._sanitiser.body(self._folded.body())
        step.answer = self._dialect.read_answer(response)
        if self._is_refusal or response.get("error"):
            response = self._sanitiser.errors_in(response)
            step.error, step.error_type = common.read_error(response)
        else:
            outcome = outcome_of(step.answer.finish_reason)
            step.error = self._sanitiser.error(step.answer.error) or outcome.explanation
            step.error_type = step.answer.error_type
        step.response = response or None
        return step

    def _finish(self, status: Status) -> None:
        self._conversation.answered(self._step.answer, is_finished=status == "Success")
        self._agent.finish(status)
