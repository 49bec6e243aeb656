"""Whether a model server read less of a prompt than the game sent.

Ollama cuts a prompt that is too long for its context, and says nothing. We have its count of the
tokens that it read, but not its tokeniser, so a cut is inferred from a `PromptLength`:

- `least` holds for any tokeniser. A count below it is a cut, on any server.
- `likely` is as good as the rate that an earlier, whole prompt showed. It is trusted only when the
  count is also where Ollama's rule would have left it: at the context's size, or one message below.

Only a prompt that was read whole gives a rate, so that one cut does not hide the next.
docs/findings.md has the measured accuracy, and tests/real/test_prompt_cuts.py the method.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from operator import attrgetter
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached
from msgspec import Struct

from tryll_protocol.providers.reasoning import split_reasoning
from tryll_protocol.text import one_line, plural
from tryll_protocol.turns.turn import Node, PromptMessage, Turn
from tryll_protocol.values import at, count

_UNSPACED = (
    (re.compile("[\u3400-\u9fff\uf900-\ufaff]+"), 0.55),  # Chinese characters
    (re.compile("[\u3001-\u30ff\uff01-\uff9f]+"), 0.35),  # kana and full-width punctuation
    (re.compile("[\u0e00-\u109f\u1780-\u17ff]+"), 0.25),  # Thai, Lao, Tibetan, Burmese, Khmer
)
"""Scripts with no spaces to count, and the tokens that the best tokenisers give a character."""
_MARKS = (". ", ", ", "? ", "! ", ": ", '":', ',"')
_TOKENS_PER_ROLE = 3

_FLOOR = 0.85
"""No tokeniser gives a text fewer tokens than this share of its size."""
_SLACK = 16
_RATE_ERROR = 0.12
"""By how much the rate of one text may differ from that of another like it."""
_GROWTH_ERROR = 0.3
"""The same, for the few lines that a prompt has grown by."""
_SIZE_FOR_A_RATE = 60
_USUAL_RATE = 1.25
_FOREIGN_RATE = 2
"""What a tokeniser that was made for English adds to that, for a text with no ASCII."""
_SMALLEST_CONTEXT = 256
_SMALLEST_USUAL_CONTEXT = 512
_SMALLEST_DEFAULT_CONTEXT = 2048


class TextSize(NamedTuple):
    tokens: float
    """About as many as the best tokeniser would give it."""
    foreign: float
    """The share of its characters that are not ASCII. For these, tokenisers differ fivefold."""

    def is_like(self, other: "TextSize") -> bool:
        return abs(self.foreign - other.foreign) < 0.2


class PromptLength(Struct, kw_only=True):
    """What is known of the length of one prompt as it was sent, in the server's tokens."""

    prompt: list[PromptMessage]
    setting: tuple[object, ...]
    """What else goes into the server's count."""
    model: str
    size: TextSize
    counted: int | None
    least: float
    likely: float
    error: float
    """How far `likely` may be too high."""
    rate: float | None
    """The server's tokens for each of `size.tokens`, if a whole prompt has shown it."""
    cut: str = ""
    """The finding's text. Empty if no cut was found."""
    is_doubtful: bool = False
    """The cut is only probable."""


def measure_prompt(turn: Turn, node: Node, before: PromptLength | None) -> PromptLength:
    """Measure a call to a model server. `before` is that of the call before it."""
    if before and before.model != node.model:
        before = None
    length = _estimate(turn, node, before)
    if node.prompt_truncated:
        length.cut = "the server cut the prompt to fit its context"
    elif length.counted and _is_as_sent(node):
        is_cut = _is_cut(node, length, before)
        length.is_doubtful = not is_cut and _is_probably_cut(node, length, before)
        if is_cut or length.is_doubtful:
            length.cut = _explain(node, length)
        else:
            _trust_count(turn, length)
    return length


def why_cuts_cannot_be_told(turn: Turn) -> str:
    """A sentence with the cure, if Ollama answered and gave no count of the prompt's tokens."""
    for node in turn.nodes:
        is_answered = bool(node.prompt and node.finish_reason)
        if node.exchange and node.exchange.is_ollama and is_answered and not node.prompt_tokens:
            return (
                "Ollama gave no count of tokens, so it cannot be told whether it cut the prompt;"
                ' have the game send "stream_options": {"include_usage": true}, or use /api/chat'
            )
    return ""


def size_of(messages: Sequence[PromptMessage]) -> TextSize:
    return _measured(messages)[1]


@cached(LRUCache(16), key=id, lock=Lock())
def _measured(messages: Sequence[PromptMessage]) -> tuple[Sequence[PromptMessage], TextSize]:
    """Each of the next few turns measures a prompt again. Holding it keeps its id its own."""
    roles = sum(1 for _ in groupby(messages, attrgetter("role")))
    sizes = [_size_of_message(message.role, message.content) for message in messages]
    tokens, letters, foreign = (sum(column) for column in zip((0, 0, 0), *sizes, strict=True))
    return messages, TextSize(roles * _TOKENS_PER_ROLE + tokens, foreign / max(letters, 1))


@lru_cache(maxsize=2048)
def _size_of_message(role: str, content: str) -> tuple[float, int, int]:
    """Its tokens, its characters, and those outside ASCII. A history repeats each many times."""
    # Templates leave out the reasoning of earlier answers.
    words = split_reasoning(content)[1] if role == "assistant" else content
    tokens: float = sum(map(words.count, _MARKS))
    letters, foreign = len(words), len(words) - len(words.encode("ascii", "ignore"))
    for script, tokens_each in _UNSPACED if foreign else ():
        rest = script.sub("", words)
        tokens += (len(words) - len(rest)) * tokens_each
        words = rest
    return tokens + len(words.split()), letters, foreign


def _estimate(turn: Turn, node: Node, before: PromptLength | None) -> PromptLength:
    size, setting = size_of(node.prompt), _setting(turn, node)
    rate = before.rate if before and size.is_like(before.size) else None
    likely = size.tokens * (rate or 1)
    length = PromptLength(
        prompt=node.prompt,
        setting=setting,
        model=node.model,
        size=size,
        counted=node.prompt_tokens,
        least=size.tokens * _FLOOR,
        likely=likely,
        error=likely * _RATE_ERROR if rate else 0,
        rate=rate,
    )
    if before and _extends(length, before):
        # It has the tokens of the last prompt, and more.
        added = size_of(node.prompt[len(before.prompt) :])
        growth = added.tokens * (rate if rate and added.is_like(size) else 1)
        length.least = max(before.least, before.counted or 0) + added.tokens * _FLOOR
        length.likely = max(before.likely, before.counted or 0) + growth
        length.error = before.error + growth * _GROWTH_ERROR
    return length


def _trust_count(turn: Turn, length: PromptLength) -> None:
    counted = length.counted or 0
    length.least = length.likely = counted
    length.error = 0
    has_unseen_tokens = turn.tools or turn.has_withheld_words
    if length.size.tokens >= _SIZE_FOR_A_RATE and not has_unseen_tokens:
        length.rate = counted / length.size.tokens


def _is_cut(node: Node, length: PromptLength, before: PromptLength | None) -> bool:
    counted = length.counted or 0
    if counted + _SLACK < length.least or (before and _has_stalled(length, before)):
        return True
    if not (node.exchange and node.exchange.is_ollama):
        return False
    if _fills_context(node, length):
        return True
    return length.likely - length.error > counted and _has_no_room(node, length, before)


def _has_stalled(length: PromptLength, before: PromptLength) -> bool:
    """The prompt grew, and the count did not."""
    counted, counted_before = length.counted or 0, before.counted or 0
    if not _extends(length, before):
        has_grown = length.size.tokens > before.size.tokens + _SLACK
        is_comparable = length.setting == before.setting and length.size.is_like(before.size)
        return has_grown and is_comparable and counted == counted_before >= _SMALLEST_CONTEXT
    if before.cut and not before.is_doubtful and counted <= _usual_context(counted_before):
        return True
    has_grown = length.size.tokens > before.size.tokens
    return counted < counted_before or (
        has_grown and counted == counted_before >= _SMALLEST_CONTEXT
    )


def _fills_context(node: Node, length: PromptLength) -> bool:
    """The count is one that Ollama gives when it has had to cut inside a message."""
    counted, context = length.counted or 0, _given_context(node)
    if context and counted in (context, context - 1):
        return True
    if length.rate and abs(length.likely - counted) <= length.error:
        return False  # the prompt happens to be that long
    if context:
        return counted == context // 2 + 2 and length.likely > counted * 0.8
    # Some versions leave one token of the context free, and some half of it.
    others = (counted + 1, (counted - 2) * 2) if counted >= _SMALLEST_DEFAULT_CONTEXT - 1 else ()
    return any(size == _usual_context(size) for size in (counted, *others))


def _has_no_room(node: Node, length: PromptLength, before: PromptLength | None) -> bool:
    """Ollama drops the oldest messages until the rest fit, so one more would not have."""
    counted = length.counted or 0
    context = _context(node, length, before)
    rate = length.rate or max(counted / length.size.tokens, 1)
    longest = max((size_of([message]).tokens for message in _droppable(node.prompt)), default=0)
    return counted <= context < counted + longest * rate * (1 + _GROWTH_ERROR)


def _is_probably_cut(node: Node, length: PromptLength, before: PromptLength | None) -> bool:
    """With no rate, a prompt's size says little. But every history that is too long ends within
    one message of the context's size, and few of those that fit do."""
    is_ollama = bool(node.exchange and node.exchange.is_ollama)
    has_grown_whole = before and not before.cut and _extends(length, before)
    if not is_ollama or length.rate or has_grown_whole or len(_droppable(node.prompt)) < 4:
        return False
    plausible = length.size.tokens * (_USUAL_RATE + _FOREIGN_RATE * length.size.foreign)
    return plausible > _context(node, length, before) and _has_no_room(node, length, before)


def _explain(node: Node, length: PromptLength) -> str:
    counted = length.counted or 0
    least, likely = int(length.least), int(length.likely)
    said = f"the server {'probably ' * length.is_doubtful}cut the prompt without a word"
    said += f": it read {counted:,} tokens"
    if length.rate and likely > counted:
        said += f" of about {likely:,}"
        lost = likely - counted
    elif least > counted:
        said += f" of at least {least:,}"
        lost = least - counted
    else:
        said += ", and its context had no room for more"
        lost = 0
    if node.exchange and node.exchange.is_ollama:
        said += f"; Ollama {_what_ollama_dropped(node, length, lost)}"
    return f"{said}; raise its context size (num_ctx in Ollama) or send less"


def _what_ollama_dropped(node: Node, length: PromptLength, lost: int) -> str:
    """It keeps the system's messages and the last one. If those are too long, it cuts the start."""
    history = _droppable(node.prompt)
    if not history:
        return f"dropped the start of the {node.prompt[0].role} message"
    rate = length.rate or 1
    kept = [message for message in node.prompt[:-1] if message.role == "system"] + node.prompt[-1:]
    if size_of(kept).tokens * rate > (length.counted or 0):
        return f"dropped all {plural(len(history), 'message')} of history, and the prompt's start"
    sizes = accumulate(size_of([message]).tokens * rate for message in history)
    # To the nearest message, since `lost` is an estimate.
    _, dropped = min((abs(size - lost), number) for number, size in enumerate(sizes, 1))
    amount = f"{'about' if length.rate else 'at least'} {plural(dropped, 'message')}"
    last = one_line(history[dropped - 1].content[:40])
    return f'dropped {amount} from the start of the history, up to "{last}"'


def _droppable(prompt: list[PromptMessage]) -> list[PromptMessage]:
    return [message for message in prompt[:-1] if message.role != "system"]


def _context(node: Node, length: PromptLength, before: PromptLength | None) -> int:
    most = max(length.counted or 0, (before.counted or 0) if before else 0)
    return _given_context(node) or _usual_context(most)


def _given_context(node: Node) -> int | None:
    """Only Ollama's own routes take one."""
    is_native = node.exchange and node.exchange.dialect.startswith("ollama.")
    return count(node.parameters, "num_ctx") if is_native else None


def _usual_context(tokens: int) -> int:
    """The smallest power of two that holds them."""
    return max(1 << (tokens - 1).bit_length(), _SMALLEST_USUAL_CONTEXT)


def _is_as_sent(node: Node) -> bool:
    """Otherwise we put this prompt together, and the server may hold another."""
    return bool(node.exchange and node.exchange.request)


def _extends(length: PromptLength, before: PromptLength) -> bool:
    is_prefix = length.prompt[: len(before.prompt)] == before.prompt
    return is_prefix and length.setting == before.setting


def _setting(turn: Turn, node: Node) -> tuple[object, ...]:
    """What may take tokens out of a longer prompt, or make room for them. A new question drops the
    reasoning before it, a linked request resends nothing, and some templates list tools only before
    a question."""
    questions = sum(message.role == "user" for message in node.prompt)
    reasons = node.reasoning or node.reasoning_tokens or split_reasoning(node.text)[0]
    request = node.exchange and node.exchange.request
    link = at(request, "previous_response_id") or at(request, "context")
    tools = (turn.tools, node.prompt[-1].role) if turn.tools else ()
    return _is_as_sent(node), _given_context(node), tools, link, questions if reasons else 0
