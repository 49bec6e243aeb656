"""Noting what is said while we are not recording, and keeping it out of what is stored later."""

import msgspec
from cachetools import LRUCache

from tryll_capture.journal.write.withheld_file import WithheldFile
from tryll_protocol.agent_log.envelope import inline_diagnostics
from tryll_protocol.calls.call import Call
from tryll_protocol.calls.entries import Sent
from tryll_protocol.reading.lines import ends_as_speech, labelled, lines_of, split_narration
from tryll_protocol.reading.model import DIALOGUE, CallText, Context, Link, Reading
from tryll_protocol.reading.prompt import command_results, cue_of, instructions_of, new_texts
from tryll_protocol.reading.read import read_turn
from tryll_protocol.reading.speech import read_speech
from tryll_protocol.redaction.withheld import texts_in
from tryll_protocol.text import parse_json
from tryll_protocol.tryll.schema import names
from tryll_protocol.tryll.wire.message import Message, Payload, omitted
from tryll_protocol.values import Json, items, table, tables, text

_RECENT_CALLS = 64
_LONGEST_COMMONPLACE = 16
_TOKEN_IDS = ("context", "tokens", "prompt", "input")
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
        self._suspected: set[str] = set()
        """Lines that were withheld only since their template had not been seen before."""

    def asked(self, turn: str, call: CallText, link: Link, *, is_recorded: bool) -> bool:
        """Gives True for a side call whose answer may be a copy of withheld words."""
        self._recent[turn] = call
        if is_recorded and not self._file.is_in_use:
            return False
        context = Context(link, self._recent.get)
        reading = read_turn([call], context)
        if "input" in reading.how:
            self._release_template(call, reading)
        if not is_recorded:
            self._add_input(call, context, reading)
        elif reading.kind == DIALOGUE:
            self._release_input(call, context, reading)
        return reading.kind != DIALOGUE

    def answered(self, turn: str, call: CallText, *, is_recorded: bool, is_copy: bool) -> None:
        self._recent[turn] = call
        if is_recorded and (is_copy or not self._file.is_in_use):
            return
        spoken = read_speech(call)
        arguments = texts_in([each.arguments_json for each in call.tool_calls])
        arguments += texts_in([each.arguments_json for each in spoken.commands])
        answer = "\n".join([call.answer, *(line.text for line in spoken.lines or ()), *arguments])
        if is_recorded:
            self._file.words.release(answer)
        elif not call.answer.strip().isdigit() or len(call.answer.strip()) > 2:  # not a rating
            self._file.words.add(answer, is_answer=True, unless_in=instructions_of(call.request))

    def answer_pieces(self, call: Call, pieces: list[bytes]) -> list[bytes]:
        """Of an answer that has ended. A passage may span several, so all are made anew."""
        whole = call.folded.body()
        if not call.is_stream or self._file.words.mask(whole) == whole:
            return [self.body(piece) for piece in pieces]
        return list(map(msgspec.json.encode, call.dialect.unfold(self._file.words.mask(whole))))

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
            clean = self._file.words.mask(value)
        except (ValueError, RecursionError):  # an error page, say
            page = data.decode(errors="replace")
            clean_page: str = self._file.words.mask(page)
            return data if clean_page == page else clean_page.encode()
        for key in () if has_clean_tokens or not isinstance(clean, dict) else _TOKEN_IDS:
            if any(isinstance(token, int) for token in items(clean, key)):
                clean[key] = omitted(len(clean[key]), 4 * len(clean[key]))
        return data if clean == value else msgspec.json.encode(clean)

    def forget(self) -> None:
        self._recent.clear()
        self._whole_turns.clear()
        self._suspected.clear()

    def _add_input(self, call: CallText, context: Context, reading: Reading) -> None:
        said = _results(call)
        if not reading.is_input_a_prompt:
            said.append(reading.input)
        if reading.kind == DIALOGUE:
            said += _new_lines(call, context, reading)
        lines = lines_of(reading.input)
        if reading.is_input_a_prompt and reading.kind == DIALOGUE and any(map(_is_speech, lines)):
            unheard = (line for line in lines if self._file.words.mask(line) == line)
            self._suspected = {line for line in unheard if not _is_speech(line)}
        # Its own system prompt may quote the line, which an earlier one cannot.
        authored = "".join(parent.request.system for parent in context.all("parent"))
        self._file.words.add("\n".join(said), is_answer=False, unless_in=authored)

    def _release_template(self, call: CallText, reading: Reading) -> None:
        """Suspected lines that come again, around the talk and not in it, are the game's own."""
        lines = lines_of("\n".join(new_texts(call.request))) if self._suspected else []
        talk = [n for n, line in enumerate(lines) if _is_speech(line) or reading.input in line]
        if talk:
            template = self._suspected.intersection((*lines[: talk[0]], *lines[talk[-1] + 1 :]))
            self._file.words.release("\n".join(template))
            self._suspected -= template

    def _release_input(self, call: CallText, context: Context, reading: Reading) -> None:
        words, parent, results = self._file.words, context.get("parent"), _results(call)
        for result in results:
            words.release_input(result)
        is_resent = parent is not None and not call.history and reading.input in parent.prompt_text
        if reading.is_input_a_prompt or is_resent or results:
            return
        last = "".join(new_texts(call.request)[-1:])
        said = last if last in reading.input else reading.input
        # Two players may each say "Goodbye". A longer line that a character said is a copy.
        may_be_passed_on = len(reading.input) > _LONGEST_COMMONPLACE or bool(cue_of(call.request))
        words.release_input(said, may_be_passed_on=may_be_passed_on)


def _is_speech(line: str) -> bool:
    parts = labelled(line)
    return parts is not None and ends_as_speech(parts.text)


def _new_lines(call: CallText, context: Context, reading: Reading) -> list[str]:
    """A guess at the player's line may be wrong, so all goes that is not known to be template."""
    others = context.all("parent", "sibling")
    old = {line for other in others for line in lines_of(other.prompt_text)}
    new = [line for line in lines_of("\n".join(new_texts(call.request))) if line not in old]
    is_found = "input" in reading.how and not reading.is_input_a_prompt
    is_mostly_template = is_found and not (call.history or context.link.parent)
    said = []
    for line in new:
        parts = labelled(line)
        if parts and (ends_as_speech(parts.text) or not is_found):
            said.append(parts.text if is_found else line)
        elif not (parts or is_mostly_template) or split_narration(line)[0]:
            said.append(line)
    return said


class _Answer(msgspec.Struct):
    chunks: list[str] = []
    is_recorded: bool = True
    discards: int = 0
    """How many there had been when it began."""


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
            answer = self._answers.get(turn) or _Answer(discards=self._file.discards)
            self._answers[turn] = answer
            answer.chunks.append(text(payload, "text") + ("\n" if payload.get("is_final") else ""))
            answer.is_recorded &= recording
            return None
        if message.type == names.TURN_COMPLETE:
            self.end(turn, payload)
        if not recording:
            self._add(message)
        elif self._file.is_in_use and self._file.words and message.type not in _AUTHORED:
            return self._masked(message)
        return None

    def end(self, turn: str, ending: Payload | None = None) -> None:
        answer = self._answers.pop(turn, None)
        if answer is None:
            return
        said = "".join(answer.chunks)
        if not answer.is_recorded or answer.discards != self._file.discards:
            self._file.words.add(said, is_answer=True, unless_in=_system_prompts(ending or {}))
        elif self._file.is_in_use:
            self._file.words.release(said)

    def _add(self, message: Message) -> None:
        for said in _players_words(message):
            self._file.words.add(said, is_answer=False)
        pairs = tables(message.payload, "kv_pairs")
        written = texts_in(
            [pair.get("value") for pair in pairs if pair.get("key") == "arguments_json"]
        )
        outputs = (text(node, "output", "text") for node in _diagnostics(message.payload))
        written += (each for each in outputs if " " in each.strip())  # not a classifier's label
        if written:
            authored = _system_prompts(message.payload)
            self._file.words.add("\n".join(written), is_answer=True, unless_in=authored)

    def _masked(self, message: Message) -> Payload | None:
        words = self._file.words
        if message.type in (names.SEND_MESSAGE_REQUEST, names.RESUME_AGENT_REQUEST):
            for said in _players_words(message):
                words.release_input(said)
        if message.type in (names.SEND_MESSAGE_REQUEST, names.WIRE_TRANSCRIPT_UPDATE):
            return None  # it is said anew
        payload = inline_diagnostics(message.payload)
        clean: Payload = words.mask(payload)
        return None if clean == payload else clean


def _players_words(message: Message) -> list[str]:
    if message.type == names.SEND_MESSAGE_REQUEST:
        return [text(message.payload, "text")]
    return texts_in(message.payload, _NOT_SAID) if message.type in _ADDING_TO_HISTORY else []


def _diagnostics(payload: Payload) -> list[Json]:
    nodes = tables(inline_diagnostics(payload), "debug_info", "nodes")
    return [table(node, "diagnostics") for node in nodes]


def _system_prompts(payload: Payload) -> str:
    lines = (line for node in _diagnostics(payload) for line in tables(node, "input", "prompt"))
    return "\n".join(text(line, "content") for line in lines if line.get("role") == "system")


def _results(call: CallText) -> list[str]:
    is_reply = call.history or call.request.results
    return texts_in(command_results(call.request)) if is_reply else []
