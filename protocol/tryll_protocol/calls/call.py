"""One call, read from its entries by its provider's dialect. Times are microseconds."""

from typing import Literal, NamedTuple

import msgspec

from tryll_protocol.calls.dialects import SESSION, UNKNOWN, dialect_of
from tryll_protocol.calls.entries import Audio, Ended, Entry, Received, Sent
from tryll_protocol.calls.sanitise import clipped
from tryll_protocol.providers import common
from tryll_protocol.providers.endings import outcome_of
from tryll_protocol.providers.folding import FoldedAnswer
from tryll_protocol.providers.model import FunctionCall, ModelAnswer, ModelRequest
from tryll_protocol.reading.model import CallText
from tryll_protocol.tryll.wire.message import is_omitted, omitted
from tryll_protocol.values import Json, text

Status = Literal["success", "error", "cancelled"]

_REDIRECTS = (301, 302, 303, 307, 308)
_SILENT_PIECES = 16
"""How many pieces with no words are looked at for the start of reasoning or of a tool call."""


class Result(NamedTuple):
    """What came back, so far or in all."""

    response: Json | None
    answer: ModelAnswer
    status: Status
    error: str = ""
    error_type: str = ""


class Call:
    def __init__(self, sent: Sent, at: int) -> None:
        self.sent = sent
        self.dialect = dialect_of(sent)
        self.body: Json | None = msgspec.json.decode(sent.body) if sent.body else None
        """The request's, which for one that could not be read is only its size."""
        request = self._read_request()
        self.asks_for_answer = request is not None
        self.request = request or ModelRequest()
        self.received: Received | None = None
        self.ended: Ended | None = None
        self.began_at = self.last_at = at
        self.first_token_at: int | None = None
        self.first_words_at: int | None = None
        self.first_audio_at: int | None = None
        self.words: list[str] = []
        """Those that were streamed."""
        self.folded = FoldedAnswer(self.dialect, is_stream=False)
        self._silent_pieces = 0

    @property
    def is_stream(self) -> bool:
        return self.received is not None and self.received.is_stream

    @property
    def http_status(self) -> int | None:
        return self.received.status if self.received else None

    def add(self, entry: Entry, at: int) -> None:
        match entry:
            case Received():
                self.received = entry
                self.folded = FoldedAnswer(self.dialect, is_stream=entry.is_stream)
            case Audio() if self.first_audio_at is None:
                self.first_audio_at = at
            case Ended():
                self.ended = entry
        if self.ended is None or entry is self.ended:
            self.last_at = at

    def add_piece(self, piece: bytes, at: int) -> str:
        """Gives the words that it streams."""
        words = self.folded.add(piece)
        self.last_at = at
        if words:
            self.words.append(words)
            if self.first_words_at is None:
                self.first_words_at = at
        if self.first_token_at is None and (words or self._has_begun()):
            self.first_token_at = at
        return words

    def result(self) -> Result:
        """A call with no end counts as a success so far."""
        response, ended = self.folded.body(), self.ended
        answer = self.dialect.read_answer(response)
        self.dialect.reconcile(self.request, answer)
        answer.text = clipped(answer.text or "".join(self.words))
        if ended and ended.unrecorded_status:
            return _partly_recorded(answer, ended.unrecorded_status)
        status, error, error_type = self._judge(response, answer)
        if status != "success":
            answer.calls = []
        elif answer.calls and answer.finish_reason == "stop":
            answer.finish_reason = "tool_calls"
        if ended and ended.is_over_limit:
            response = omitted(ended.size, ended.size)
        return Result(response or None, answer, status, error, error_type)

    def text(self, result: Result | None = None) -> CallText:
        """With no `result`, as it stood when it was sent."""
        answer = result.answer if result else ModelAnswer()
        return CallText(
            request=self.request,
            answer=answer.text,
            tool_calls=answer.calls,
            answer_link=answer.link,
            is_answered=bool(self.ended and result and result.status == "success"),
            path=self.sent.path,
            has_dialect=self.dialect is not UNKNOWN,
            not_dialogue=why_not_dialogue(self.body, self.http_status),
            character=self.sent.character,
            input=text(self.body, "input") if self.dialect is SESSION else None,
        )

    def _read_request(self) -> ModelRequest | None:
        if self.body is None or is_omitted(self.body):
            return ModelRequest()
        request = self.dialect.read_request(self.body, self.sent.path)
        if request and self.sent.messages:
            request.prompt = list(map(common.read_message, msgspec.json.decode(self.sent.messages)))
            request.is_raw = False
        return request

    def _has_begun(self) -> bool:
        self._silent_pieces += 1
        if not self.is_stream or self._silent_pieces > _SILENT_PIECES:
            return False
        so_far = self.dialect.read_answer(self.folded.body())
        return bool(so_far.reasoning or so_far.calls)

    def _judge(self, response: Json, answer: ModelAnswer) -> tuple[Status, str, str]:
        """The status, the error and the server's name for it."""
        code = self.http_status or 200
        if code in _REDIRECTS:
            return "success", "", ""
        if code >= 300 or response.get("error"):
            said, error_type = common.read_error(response)
            parts = (f"HTTP {code}" if code >= 300 else "", said or self.folded.page)
            return "error", ": ".join(filter(None, parts))[: common.MAX_ERROR], error_type
        outcome = outcome_of(answer.finish_reason)
        if answer.error or outcome.status != "success":
            status = "error" if answer.error else outcome.status
            return status, answer.error or outcome.explanation, answer.error_type
        return (*self._judge_ending(answer), "")

    def _judge_ending(self, answer: ModelAnswer) -> tuple[Status, str]:
        """The server has reported no failure. Once the answer has finished, a cut is no loss."""
        ended = self.ended
        if ended is None:
            return "success", ""
        loss = unread_answer(ended, self.folded.problem)
        if ended.by == "game" and not answer.finish_reason:
            return "cancelled", loss
        if ended.by == "drop" and not answer.finish_reason:
            return "error", ended.reason
        if loss:
            return "success" if ended.is_over_limit or answer.finish_reason else "error", loss
        # Some servers give no finish reason, which a body that is not streamed can do without.
        is_whole = not self.is_stream and (answer.text or answer.calls or self.dialect is UNKNOWN)
        if answer.finish_reason or self.folded.has_ended or is_whole:
            return "success", ""
        return "error", "the server ended its answer without finishing it"


def unread_answer(ended: Ended, folding_problem: str) -> str:
    """A sentence on what of the answer was not read, or nothing."""
    problem = ended.problem or folding_problem
    return problem and f"an answer of {ended.size:,} bytes was not read in full: {problem}"


def why_not_dialogue(request: Json | None, http_status: int | None) -> str:
    if http_status in _REDIRECTS:
        return "the server sent it on to another address"
    if is_omitted(request) and (http_status or 0) >= 400:
        return "neither we nor the server could read its request"
    return ""


def with_ids(calls: list[FunctionCall], step: int) -> list[FunctionCall]:
    """Ollama and Gemini give their tool calls none. Steps count from 1."""
    return [
        FunctionCall(call.name, call.arguments_json, call.id or f"call_{step}_{number}")
        for number, call in enumerate(calls, 1)
    ]


def _partly_recorded(answer: ModelAnswer, status: str) -> Result:
    words = ModelAnswer(text=answer.text, model=answer.model)
    if status == "error":
        return Result(None, words, "error", "the error was not recorded")
    return Result(None, words, "cancelled" if status == "cancelled" else "success")
