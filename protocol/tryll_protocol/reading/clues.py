"""What a request says of its past, as hashes that are quick to look up and hold no words."""

import re
from functools import cached_property, lru_cache

from msgspec.structs import replace

from tryll_protocol.providers.model import ChatMessage, FunctionCall, ModelRequest
from tryll_protocol.reading.lines import labelled, lines_of, opening_of, speech_key, word_set
from tryll_protocol.reading.model import CallText
from tryll_protocol.reading.prompt import (
    after_last_answer,
    asks_for_summary,
    command_results,
    cue_of,
    instructions_of,
    new_texts,
    persona_of,
)
from tryll_protocol.reading.speaker import named_by_prompt
from tryll_protocol.reading.speech import answer_keys

_ENDS = 1500
"""A long template is known by so many characters at each of its ends."""
_MAX_LINES = 400
"""A talk inside a prompt is looked for among its last lines."""
_NUMBER = re.compile(r"\d+")


class Clues:
    def __init__(self, call: CallText) -> None:
        request = call.request
        self.call = call
        self.persona = persona_of(request)
        self.speaker = named_by_prompt(call)
        self.is_summary = asks_for_summary(request)
        instructions = instructions_of(request)
        self.instructions = hash(instructions)
        self.words, self.opening, self.timeless = _outline(instructions)
        self.whole = hash(tuple(message.content for message in request.prompt))
        recent = after_last_answer(request)
        asked = [hash(message.content.strip()) for message in recent if message.role == "user"]
        self.question = asked[-1] if asked else 0
        self.question_key = speech_key("".join(new_texts(request)[-1:])[:400])
        self.unanswered = asked[:-1]
        self.has_results = bool(request.results or command_results(request))
        self.result_ids = {result.call_id for result in request.results} - {""}
        self.last_answer = call.history[-1] if call.history else None
        self.resent_answer = self.resent_question = 0
        if self.last_answer:
            self.resent_answer = _resent_key(self.last_answer, call)
            before = reversed(request.prompt[: _index_of(self.last_answer, request.prompt)])
            questions = (hash(each.content.strip()) for each in before if each.role == "user")
            self.resent_question = next(questions, 0)

    @classmethod
    def none(cls, call: CallText) -> "Clues":
        """For a call whose own could not be read. It then begins a conversation."""
        clues = cls(replace(call, request=ModelRequest()))
        clues.call, clues.line_keys, clues.has_cue = call, [], False
        return clues

    @cached_property
    def has_cue(self) -> bool:
        cue = cue_of(self.call.request)
        return bool(cue and cue.name)

    @cached_property
    def line_keys(self) -> list[int]:
        """The `speech_key` of each line that may be part of a talk, in order."""
        keys: list[int] = []
        for message in self.call.request.prompt[-_MAX_LINES:]:
            lines = lines_of(message.content)[-_MAX_LINES:]
            is_template = message.role == "user" and len(lines) > 2
            if message.role != "assistant":
                keys += (_line_key(line[:_ENDS], is_template) for line in lines)
        return [key for key in keys[-_MAX_LINES:] if key]


def answer_key(spoken_keys: list[int], calls: list[FunctionCall]) -> int:
    """A game may resend a tool call with its id and arguments spelt differently."""
    parts = (*spoken_keys[:1], *(call.name for call in calls))
    return hash(parts) if parts else 0


def _resent_key(message: ChatMessage, call: CallText) -> int:
    as_an_answer = CallText(request=call.request, answer=message.content, character=call.character)
    return answer_key(answer_keys(as_an_answer), message.tool_calls)


def _index_of(message: ChatMessage, prompt: list[ChatMessage]) -> int:
    return next(index for index in reversed(range(len(prompt))) if prompt[index] is message)


@lru_cache(maxsize=4096)
def _line_key(line: str, is_template: bool) -> int:
    return speech_key(line) if is_template or labelled(line) else 0


@lru_cache(maxsize=32)
def _outline(instructions: str) -> tuple[frozenset[int], int, int]:
    """Its words, its first sentence, and all of it but the numbers after that sentence."""
    ends = f"{instructions[:_ENDS]} {instructions[_ENDS:][-_ENDS:]}"
    opening = opening_of(instructions)
    return word_set(ends), hash(opening), hash((opening, _NUMBER.sub("", instructions)))
