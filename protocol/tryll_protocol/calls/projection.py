"""A turn's calls as the messages that a Tryll agent would have exchanged. None of them is stored.

    SendMessageRequest, AnswerText..., NodeEvent for each tool call,
        then for each further call: ResumeAgentRequest, Ack, AnswerText..., NodeEvent...
    ErrorResponse if it failed, TurnComplete

Each message needs a number of its own. An entry that stands for several is stored after
`spare_numbers` empty ones, whose numbers its messages take. If a later version finds more tool
calls than there are numbers, those are in the diagnostics alone.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tryll_protocol.calls.call import Call, Result, with_ids
from tryll_protocol.calls.debug_info import debug_info
from tryll_protocol.calls.entries import OPTIONAL_RESULT, Audio, Ended, Entry, Remark, Sent
from tryll_protocol.providers.model import ChatMessage, FunctionCall
from tryll_protocol.reading.definition import NODE
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.schema.model import Direction
from tryll_protocol.tryll.wire.message import INFERENCE_FAILED, Message, omitted
from tryll_protocol.values import MAX_COUNT, Json

Item = Entry | bytes | None
"""Bytes are a piece of an answer, and None is a spare number."""


class Projected(NamedTuple):
    place: int
    """The index of the item whose number and time it has."""
    message: Message
    chunks: int = 0
    """How many pieces were joined in it, if it stands for more than one."""


def spare_numbers(entry: Entry, results: list[Result]) -> int:
    """`results` are those of the turn's calls that have ended, by this entry or before it."""
    match entry:
        case Sent():
            return 1 if results else 0
        case Audio():
            return 1 if entry.format else 0
        case Ended():
            return 1 + len(results[-1].answer.calls) + (results[-1].status == "error")
    return 0


class TurnCalls:
    """A turn's items, read once."""

    def __init__(self, items: Iterable[tuple[Item, int]]) -> None:
        """Each item comes with its time. Those before the first request are passed over."""
        self.calls: list[Call] = []
        self._items: list[Entry | str | None] = []
        """With the words of each piece in its place."""
        for item, at in items:
            if isinstance(item, Sent):
                self.calls.append(Call(item, at))
            if not self.calls:
                self._items.append(None)
            elif isinstance(item, bytes):
                self._items.append(self.calls[-1].add_piece(item, at))
            else:
                self._items.append(item)
                if item:
                    self.calls[-1].add(item, at)
        self.results = [call.result() for call in self.calls]

    def messages(self, agent_id: int, request_id: int, *, joined: bool) -> list[Projected]:
        """With `joined`, each run of words but its last piece is one message."""
        projection = _Projection(self, {"request_id": request_id, "agent_id": agent_id}, joined)
        return projection.of(self._items)


class _Projection:
    def __init__(self, turn: TurnCalls, ids: Json, joined: bool) -> None:
        self._calls, self._results = turn.calls, turn.results
        self._ids = ids
        self._joined = joined
        self._step = -1
        self._made: list[Projected] = []

    def of(self, items: list[Entry | str | None]) -> list[Projected]:
        run: list[tuple[int, str]] = []
        spare = 0
        for place, item in enumerate(items):
            if item is None:
                spare += 1
            elif isinstance(item, str):
                run += [(place, item)] if item else []
            else:
                self._add_words(run)
                messages = self._messages_of(item, room=spare + 1)
                self._made += map(Projected, range(place + 1 - len(messages), place + 1), messages)
                run, spare = [], 0
        self._add_words(run)
        if self._made and not self._calls[-1].ended:
            # A turn with no end has nowhere else to keep its prompt.
            self._made[0].message.payload["debug_info"] = debug_info(self._calls, self._results)
        return self._made

    def _add_words(self, run: list[tuple[int, str]]) -> None:
        if self._joined and len(run) > 2:
            text = "".join(words for _, words in run[:-1])
            self._made.append(Projected(run[0][0], self._text(text), len(run) - 1))
            run = run[-1:]
        self._made += (Projected(place, self._text(words)) for place, words in run)

    def _messages_of(self, entry: Entry, room: int) -> list[Message]:
        messages: list[Message] = []
        match entry:
            case Sent():
                self._step += 1
                messages = self._continuation() if self._step else [self._beginning(entry)]
            case Audio(size=size, format=format):
                messages = [self._in(names.TTS_AUDIO_FORMAT_FRAME, format=format)] if format else []
                messages.append(self._in(names.TTS_AUDIO_FRAME, pcm=omitted(size, size)))
            case Remark():
                messages = [self._node_event(entry.kind, entry.values)]
            case Ended():
                messages = self._ending(room)
        return messages[-room:]

    def _beginning(self, sent: Sent) -> Message:
        if sent.body is None:
            return self._node_event("request_not_recorded", {})
        return self._message(names.SEND_MESSAGE_REQUEST, "out", text="")  # the reading gives it

    def _continuation(self) -> list[Message]:
        awaited = with_ids(self._results[self._step - 1].answer.calls, self._step)
        results = _match_results(awaited, self._calls[self._step].request.results)
        resume = self._message(names.RESUME_AGENT_REQUEST, "out", tool_results=results)
        return [resume, self._message(names.ACK, "in")]

    def _ending(self, room: int) -> list[Message]:
        call, result = self._calls[self._step], self._results[self._step]
        said, whole = "".join(call.words), result.answer.text
        rest = whole[len(said) :] if whole.startswith(said) else ""
        first = [self._text(rest, is_final=True)] if rest or said else []
        last = []
        if result.status == "error":
            last.append(
                self._message(
                    names.ERROR_RESPONSE, "in", code=INFERENCE_FAILED, message=result.error
                )
            )
        if call is self._calls[-1]:
            last.append(self._completion())
        tool_calls = with_ids(result.answer.calls, self._step + 1)
        fitting = tool_calls[: max(room - len(first) - len(last), 0)]
        return [*first, *map(self._tool_call, fitting), *last]

    def _completion(self) -> Message:
        return self._message(
            names.TURN_COMPLETE,
            "in",
            status=self._results[-1].status.title(),
            debug_info=debug_info(self._calls, self._results),
            tokens_generated=tokens_generated(self._results),
        )

    def _tool_call(self, call: FunctionCall) -> Message:
        values = {"tool_name": call.name, "arguments_json": call.arguments_json}
        return self._node_event(
            "tool_call", values | {"call_id": call.id, "disposition": OPTIONAL_RESULT}
        )

    def _node_event(self, kind: str, values: dict[str, str]) -> Message:
        pairs = [{"key": key, "value": value} for key, value in values.items()]
        return self._in(names.NODE_EVENT, event_type=kind, kv_pairs=pairs)

    def _text(self, words: str, *, is_final: bool = False) -> Message:
        return self._in(names.ANSWER_TEXT, text=words, is_delta=True, is_final=is_final)

    def _in(self, type: str, **payload: object) -> Message:
        """From the model's node."""
        return Message(type, "in", {**self._ids, **payload, "node_name": NODE})

    def _message(self, type: str, dir: Direction, **payload: object) -> Message:
        return Message(type, dir, {**self._ids, **payload})


def tokens_generated(results: list[Result]) -> int:
    return min(sum(result.answer.usage.output_tokens or 0 for result in results), MAX_COUNT)


def _match_results(calls: list[FunctionCall], results: list[ChatMessage]) -> list[Json]:
    """By id; or else, since Ollama needs none, by the tool's name; or else in order."""
    ids = {call.id for call in calls}
    claimed = {result.call_id for result in results}
    free = [call for call in calls if call.id not in claimed]
    matched = []
    for result in results:
        call_id = result.call_id
        if call_id not in ids and free:
            call = next((call for call in free if call.name == result.tool_name), free[0])
            free.remove(call)
            call_id = call.id
        matched.append({"call_id": call_id, "result": result.content})
    return matched
