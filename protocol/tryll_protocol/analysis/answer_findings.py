"""Findings about an answer that the server called a success, and that is none."""

from collections.abc import Iterator

from tryll_protocol.analysis.finding import Finding
from tryll_protocol.providers.endings import outcome_of
from tryll_protocol.providers.reasoning import split_reasoning
from tryll_protocol.reading.model import DIALOGUE
from tryll_protocol.text import one_line
from tryll_protocol.turns.turn import Node, Turn
from tryll_protocol.values import count, tables

_KINDS_WITH_WORDS = (DIALOGUE, "summary", "rating")
_EXCERPT = 60


def of_answer(turn: Turn) -> Iterator[Finding]:
    if turn.kind == "warm_up":
        return  # nobody reads its answer
    endings = [finding for node in turn.nodes if node.exchange for finding in _of_ending(node)]
    yield from endings
    reasoning, words = split_reasoning(turn.answer)
    if reasoning:
        start = one_line(reasoning[:_EXCERPT])
        said = f'the answer holds the model\'s reasoning, which the game must take out: "{start}"'
        yield Finding("reasoning_in_answer", said)
    is_explained = any(finding.kind == "answer_filtered" for finding in endings)
    if not (words.strip() or is_explained) and _owed_words(turn):
        has_reasoned = reasoning or any(n.reasoning or n.reasoning_tokens for n in turn.nodes)
        why = ": it only reasoned" if has_reasoned else ""
        yield Finding("empty_answer", f"the model gave no words and called no tool{why}")


def _of_ending(node: Node) -> Iterator[Finding]:
    reason = one_line(node.finish_reason[:_EXCERPT])
    kind = outcome_of(node.finish_reason).finding
    limit = count(node.parameters, "max_tokens")
    is_at_limit = bool(limit) and node.output_tokens == limit
    # On the Responses route, local servers say `completed` at the limit too.
    hides_it = node.exchange and node.exchange.dialect == "openai.responses"
    if kind == "answer_filtered":
        said = f"a filter stopped the answer, or the model refused to give it ({reason})"
        yield Finding("answer_filtered", said, node.name)
    elif kind == "odd_ending":
        said = f"the answer ended for a reason that is not known to be good ({reason})"
        yield Finding("odd_ending", said, node.name)
    elif kind == "answer_cut" or (hides_it and is_at_limit):
        said = "the answer was cut off by the token limit"
        if is_at_limit or (limit and node.output_tokens is None):
            said += f" of {limit:,}"
        elif node.output_tokens:
            said += f" or the end of the context, after {node.output_tokens:,} tokens"
        yield Finding("answer_cut", said, node.name)


def _owed_words(turn: Turn) -> bool:
    """It ended well, all of it is recorded, and it gave the game nothing else to act on."""
    has_audio = turn.speech and (turn.speech.audio_ms or turn.speech.first_audio_ms is not None)
    if turn.kind not in _KINDS_WITH_WORDS or not turn.is_successful or turn.gaps or has_audio:
        return False
    models = [node for node in turn.nodes if node.converses] if turn.has_diagnostics else []
    if not models:
        return False
    last = models[-1]
    if last.exchange:
        return not (tables(last.output, "tool_calls") or split_reasoning(last.text)[1].strip())
    # A Tryll graph may keep a node's text to itself.
    has_reported = last.type != "ToolCall" and "text" in last.output
    return has_reported and not (turn.tool_calls or last.text.strip())
