"""What is to be explained: some words of an answer, a tool call, or a broken rule."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from tryll_protocol.analysis.rules import Rule, judge
from tryll_protocol.analysis.search import texts_in
from tryll_protocol.analysis.typography import contains
from tryll_protocol.errors import Refusal
from tryll_protocol.patterns import compile_pattern
from tryll_protocol.providers.model import (
    NOT_RECORDED,
    ChatMessage,
    FunctionCall,
    ModelAnswer,
    ModelRequest,
)
from tryll_protocol.reading.model import CallText, InlineCommand
from tryll_protocol.reading.speech import read_speech
from tryll_protocol.turns.debug_info import parse_arguments
from tryll_protocol.turns.turn import Node, ToolCall, Turn
from tryll_protocol.why.wording import Wording, most_unusual

_ABOUT_THE_ANSWER = (
    "must_not_contain",
    "must_not_match",
    "must_not_call",
    "must_contain",
    "must_match",
    "must_call",
    "must_call_with",
)
"""The demands of a rule that one new answer can keep or break."""
_MAX_QUOTED = 200


class Question(NamedTuple):
    turn: Turn
    step: int
    """The index in `turn.nodes` of the call to the model that is asked about."""
    phrase: str
    act: str
    """What the character does, for a sentence: `says so`, `calls sell_item`."""
    happens_in: Callable[[ModelAnswer], bool]
    wordings: list[Wording]
    """What to look for in the prompt."""
    tool: str = ""
    """The tool whose call is in question. Leaving it out would prove nothing."""

    @property
    def node(self) -> Node:
        return self.turn.nodes[self.step]


def about_words(turn: Turn, phrase: str) -> Question:
    """Raises Refusal, as the others do. The phrase may also be in a tool call, or name its tool."""
    steps, phrase = _prompted_steps(turn), phrase.strip()
    wording = Wording(phrase)

    def is_in(text: str) -> bool:
        return contains(text, phrase) or wording.is_said_in(text)

    for call in turn.tool_calls:
        if call.name == phrase and not contains(turn.answer, phrase):
            return about_call(turn, call)
    for step in reversed(steps):
        if is_in(turn.nodes[step].text) or is_in(turn.nodes[step].answer):
            return _about_text(turn, step, wording)
    if is_in(turn.answer) or any(is_in(line.text) for line in turn.said):
        return _about_text(turn, steps[-1], wording)
    for call in turn.tool_calls:
        if is_in(_arguments_text(call.arguments)):
            return _about_text(turn, _step_of(turn, call), wording)._replace(tool=call.name)
    said = turn.answer[:_MAX_QUOTED] + "…" * (len(turn.answer) > _MAX_QUOTED)
    raise Refusal(f'"{phrase}" is not in the answer of {turn.id}, which is "{said}"')


def about_call(turn: Turn, call: ToolCall) -> Question:
    step, act = _step_of(turn, call), f"calls {call.name}"

    def happens_in(answer: ModelAnswer) -> bool:
        return any(made.name == call.name for made in _answered(turn, step, answer).tool_calls)

    words = [call.name, *(text for _, text in texts_in(call.arguments) if text.strip())]
    question = Question(turn, step, call.name, act, happens_in, [*map(Wording, words)], call.name)
    return _checked(question)


def about_anything(turn: Turn, other_answers: list[str]) -> Question:
    """The first tool call, or else the words that are rarest in the other answers."""
    _prompted_steps(turn)
    if turn.tool_calls:
        return about_call(turn, turn.tool_calls[0])
    said = "\n".join(line.text for line in turn.said) or turn.answer
    if not said.strip():
        raise Refusal(f"{turn.id} has no answer and no tool call, so there is nothing to explain")
    return about_words(turn, most_unusual(said, [*other_answers, turn.input or ""]))


def about_rules(turn: Turn, rules: Iterable[Rule]) -> Question:
    """The first demand on the answer or the tool calls that the turn breaks."""
    steps = _prompted_steps(turn)
    for rule in rules:
        if not judge(turn, [rule]):
            continue
        bare = Rule(
            name=rule.name, kind=rule.kind, character=rule.character, whole_text=rule.whole_text
        )
        for key in _ABOUT_THE_ANSWER:
            demanded = getattr(rule, key)
            for one in [demanded] if isinstance(demanded, dict) else [(each,) for each in demanded]:
                narrowed = replace(bare, **{key: one})
                if not judge(turn, [narrowed])[0].passed:
                    return _about_demand(turn, steps, narrowed)
    raise Refusal(f"{turn.id} breaks no rule about its answer or its tool calls")


def _about_demand(turn: Turn, steps: list[int], rule: Rule) -> Question:
    def happens_in(answer: ModelAnswer) -> bool:
        again = _answered(turn, steps[-1], answer)
        return any(not verdict.passed for verdict in judge(again, [rule]))

    spans = (
        span for each in rule.must_not_match for span in compile_pattern(each).spans(turn.answer)
    )
    matches = [turn.answer[start:end] for start, end in spans]
    culprits = [*rule.must_not_contain, *rule.must_not_call, *filter(str.strip, matches)]
    act = f'breaks the rule "{rule.name}"'
    if culprits:
        return about_words(turn, culprits[0])._replace(act=act, happens_in=happens_in)
    tools = [*rule.must_call, *rule.must_call_with]
    # A missing call is the doing of the first model that could have made it.
    choosers = [step for step in steps if turn.nodes[step].type == "ToolCall"] or steps
    step = choosers[0] if tools else steps[-1]
    return _checked(Question(turn, step, rule.name, act, happens_in, [], "".join(tools[:1])))


def _about_text(turn: Turn, step: int, wording: Wording) -> Question:
    # Words that were spoken must be spoken again, and not just thought or offered to the player.
    was_spoken = any(wording.is_said_in(line.text) for line in turn.said)
    is_piece_of_a_word = not wording.is_said_in(turn.nodes[step].text or turn.answer)

    def happens_in(answer: ModelAnswer) -> bool:
        again = _answered(turn, step, answer)
        texts = [line.text for line in again.said] if was_spoken else [again.answer]
        texts += [_arguments_text(call.arguments) for call in again.tool_calls]
        if is_piece_of_a_word and any(contains(text, wording.phrase) for text in texts):
            return True
        return any(map(wording.is_said_in, texts))

    return _checked(Question(turn, step, wording.phrase, "says so", happens_in, [wording]))


def _prompted_steps(turn: Turn) -> list[int]:
    steps = [step for step, node in enumerate(turn.nodes) if node.converses and node.prompt]
    if steps:
        return steps
    if not turn.has_diagnostics:
        cause = "it has no diagnostics" if turn.complete else "it has no recorded end"
    elif any(node.converses for node in turn.nodes):
        cause = "its prompt was left out of the recording"
    else:
        cause = "it ran no model"
    raise Refusal(f"no prompt is recorded for {turn.id}: {cause}; choose another turn")


def _step_of(turn: Turn, call: ToolCall) -> int:
    steps = _prompted_steps(turn)
    named = [step for step in steps if turn.nodes[step].name == call.node]
    return call.step if call.step is not None and call.step in steps else (named or steps)[0]


def _checked(question: Question) -> Question:
    if any(NOT_RECORDED in message.content for message in question.node.prompt):
        raise Refusal(
            f"the prompt of {question.turn.id} has withheld words, which were said during a pause"
            " or discarded, and any of them may be the reason; choose another turn"
        )
    return question


def _answered(turn: Turn, step: int, answer: ModelAnswer) -> Turn:
    """The turn as it would read with that answer: its speech, its calls and its commands."""
    prompt = [ChatMessage(each.role, each.content) for each in turn.nodes[step].prompt]
    spoken = read_speech(CallText(request=ModelRequest(prompt=prompt), answer=answer.text))
    made: list[FunctionCall | InlineCommand] = [*answer.calls, *spoken.commands]
    calls = [ToolCall(name=c.name, arguments=parse_arguments(c.arguments_json)) for c in made]
    return replace(turn, answer=answer.text, lines=spoken.lines, tool_calls=calls)


def _arguments_text(arguments: object) -> str:
    if isinstance(arguments, dict):
        return "\n".join(map(_arguments_text, arguments.values()))
    if isinstance(arguments, list):
        return "\n".join(map(_arguments_text, arguments))
    return "" if arguments is None else str(arguments)
