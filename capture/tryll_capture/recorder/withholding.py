"""Noting what is said while we are not recording, and keeping it out of what is stored later."""

from typing import Any

import msgspec
from cachetools import LRUCache

from tryll_capture.journal.write.withheld_file import WithheldFile
from tryll_protocol.agent_log.envelope import inline_diagnostics
from tryll_protocol.calls.entries import Sent
from tryll_protocol.reading.lines import labelled, lines_of
from tryll_protocol.reading.model import DIALOGUE, CallText, Context, Link
from tryll_protocol.reading.prompt import command_results, cue_of, new_texts
from tryll_protocol.reading.read import read_turn
from tryll_protocol.reading.speech import read_speech
from tryll_protocol.text import parse_json
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message, Payload, omitted
from tryll_protocol.values import table, tables, text

_RECENT_CALLS = 64
_LONGEST_COMMONPLACE = 16
_TOKEN_IDS = ("context", "tokens")
"""Under these names a body may spell a prompt where no search could find it."""
_AUTHORED = frozenset({names.CREATE_AGENT_REQUEST, names.CREATE_SESSION_REQUEST})
_ADDING_TO_HISTORY = frozenset({names.RESUME_AGENT_REQUEST, names.APPEND_INTERACTIONS_REQUEST})
_NOT_SAID = ("call_id", "resume_node")


class CallWithholding:
    """For a model server's calls."""

    def __init__(self, file: WithheldFile) -> None:
        self._file = file
        self._recent: LRUCache[str, CallText] = LRUCache(_RECENT_CALLS)
        self._whole_turns: LRUCache[str, bool] = LRUCache(_RECENT_CALLS * 64)
        """Those whose prompts had nothing withheld, so that their token ids have not either."""

    def asked(self, turn: str, call: CallText, link: Link, *, is_recorded: bool) -> None:
        if self._file.is_in_use or not is_recorded:
            context = Context(link, self._recent.get)
            if is_recorded:
                self._release_input(call, context)
            else:
                self._add_input(call, context)
        self._recent[turn] = call

    def answered(self, turn: str, call: CallText, *, is_recorded: bool) -> None:
        self._recent[turn] = call
        if is_recorded and not self._file.is_in_use:
            return
        spoken = [line.text for line in read_speech(call).lines or ()]
        arguments = [
            said for each in call.tool_calls for said in _texts_in_json(each.arguments_json)
        ]
        answer = "\n".join([call.answer, *spoken, *arguments])
        if is_recorded:
            self._file.words.release(answer)
        elif len(call.answer.strip()) > 2 or arguments:  # not a rating
            self._file.words.add(answer, is_answer=True, unless_in=call.request.system)

    def request(self, sent: Sent, turn: str, parent: str) -> Sent:
        """`sent` itself if it has nothing to withhold."""
        clean = sent
        if self._file.is_in_use and self._file.words:
            body = self.body(sent.body or b"", has_clean_tokens=parent in self._whole_turns)
            messages = self.body(sent.messages)
            if body is not sent.body or messages is not sent.messages:
                clean = msgspec.structs.replace(sent, body=body, messages=messages)
        if clean is sent:
            self._whole_turns[turn] = True
        return clean

    def body(self, data: bytes, *, has_clean_tokens: bool = False) -> bytes:
        """A request, or a piece of an answer that may echo one. `data` itself if it is clean."""
        try:
            value = parse_json(data, allow_nan=True)
        except ValueError:
            return data
        clean = self._file.words.mask(value)
        for key in () if has_clean_tokens or not isinstance(clean, dict) else _TOKEN_IDS:
            if isinstance(clean.get(key), list) and clean[key]:
                clean[key] = omitted(len(clean[key]), 4 * len(clean[key]))
        return data if clean == value else msgspec.json.encode(clean)

    def forget(self) -> None:
        self._recent.clear()
        self._whole_turns.clear()

    def _add_input(self, call: CallText, context: Context) -> None:
        reading = read_turn([call], context)
        said = _results(call)
        # A guess at the player's line may be wrong, so every line that is new goes too.
        old = {
            line
            for other in context.all("parent", "sibling")
            for line in lines_of(other.prompt_text)
        }
        if not reading.is_input_a_prompt:
            said.append(reading.input)
        if reading.kind == DIALOGUE and (old or reading.is_input_a_prompt):
            for line in lines_of("\n".join(new_texts(call.request))):
                parts = labelled(line)
                said += [] if line in old else [parts.text if parts else line]
        self._file.words.add("\n".join(said), is_answer=False)

    def _release_input(self, call: CallText, context: Context) -> None:
        said = _results(call)
        reading, parent = read_turn([call], context), context.get("parent")
        is_resent = parent is not None and not call.history and reading.input in parent.prompt_text
        if reading.kind == DIALOGUE and not (reading.is_input_a_prompt or is_resent or said):
            last = "".join(new_texts(call.request)[-1:])
            said.append(last if last in reading.input else reading.input)
        # Two players may each say "Goodbye". A longer line that a character said is a copy.
        may_be_passed_on = len(reading.input) > _LONGEST_COMMONPLACE or bool(cue_of(call.request))
        self._file.words.release("\n".join(said), may_be_passed_on=may_be_passed_on)


class _Answer(msgspec.Struct):
    chunks: list[str] = []
    is_recorded: bool = True


class MessageWithholding:
    """For Tryll's messages."""

    def __init__(self, file: WithheldFile) -> None:
        self._file = file
        self._answers: dict[str, _Answer] = {}
        """Of the open turns."""

    def without_withheld(self, message: Message, turn: str, *, recording: bool) -> Payload | None:
        """Shown every message. Gives the payload to store, if that is not its own."""
        payload = message.payload
        if message.type == names.ANSWER_TEXT:
            answer = self._answers.get(turn) or self._answers.setdefault(turn, _Answer())
            answer.chunks.append(text(payload, "text") + ("\n" if payload.get("is_final") else ""))
            answer.is_recorded &= recording
            return None
        if message.type == names.TURN_COMPLETE:
            self.end(turn)
        if not recording:
            self._add(message)
        elif self._file.is_in_use and self._file.words and message.type not in _AUTHORED:
            return self._masked(message)
        return None

    def end(self, turn: str) -> None:
        answer = self._answers.pop(turn, None)
        if answer and not answer.is_recorded:
            self._file.words.add("".join(answer.chunks), is_answer=True)
        elif answer and self._file.is_in_use:
            self._file.words.release("".join(answer.chunks))

    def _add(self, message: Message) -> None:
        for said in _players_words(message):
            self._file.words.add(said, is_answer=False)
        for node in tables(inline_diagnostics(message.payload), "debug_info", "nodes"):
            written = text(table(node, "diagnostics"), "output", "text")
            if " " in written.strip():  # a summary, say, and not a classifier's label
                self._file.words.add(written, is_answer=True)

    def _masked(self, message: Message) -> Payload | None:
        words = self._file.words
        if message.type in (names.SEND_MESSAGE_REQUEST, names.RESUME_AGENT_REQUEST):
            words.release("\n".join(_players_words(message)))
        if message.type in (names.SEND_MESSAGE_REQUEST, names.WIRE_TRANSCRIPT_UPDATE):
            return None  # it is said anew
        payload = inline_diagnostics(message.payload)
        clean: Payload = words.mask(payload)
        return None if clean == payload else clean


def _players_words(message: Message) -> list[str]:
    if message.type == names.SEND_MESSAGE_REQUEST:
        return [text(message.payload, "text")]
    return _texts_in(message.payload) if message.type in _ADDING_TO_HISTORY else []


def _results(call: CallText) -> list[str]:
    return command_results(call.request) if call.history else []


def _texts_in_json(written: str) -> list[str]:
    try:
        return _texts_in(parse_json(written))
    except ValueError:
        return [written]


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in _NOT_SAID]
    if isinstance(value, list):
        return [said for item in value for said in _texts_in(item)]
    return [value] if isinstance(value, str) else []
