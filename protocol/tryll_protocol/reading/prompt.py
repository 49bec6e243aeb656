"""The parts of a request that the guesses start from."""

from typing import NamedTuple

from tryll_protocol.providers.model import SYSTEM_ROLES, ChatMessage, ModelRequest
from tryll_protocol.reading.lines import (
    ROLE_WORDS,
    Labelled,
    ends_as_speech,
    first_sentence,
    is_named_in,
    labelled,
    lines_of,
    name_at,
    opening_of,
)
from tryll_protocol.reading.phrases import (
    introduced_name,
    name_on_sheet,
    orders_a_summary,
    speaks_of_summarising,
)

_TEMPLATE_LINES = 4
"""A message of so many lines was put together by a program."""
_RECENT = 32
_ANSWER_LABELS = ("answer", "a", "response", "reply", "output", "assistant")
_SYSTEM_LABEL = "SYSTEM: "
_FILLER = "_"
"""For a provider that demands alternating roles, games relabel and pad their messages."""


class Cue(NamedTuple):
    """A label with nothing after it, which ends a prompt and tells the model whose turn it is."""

    label: str
    name: str
    """Empty if the label is not a character's, as in `Answer:`."""
    begins_answer: bool = False
    """The name is the answer's own first word, as in `Answer: Ysolde`."""


def instructions_of(request: ModelRequest) -> str:
    """The system prompt, and the first message too if that is a template."""
    first = next((m for m in request.prompt if m.role not in SYSTEM_ROLES), None)
    if first and first.role == "user":
        is_template = first.content.count("\n") >= _TEMPLATE_LINES - 1
        is_relabelled = not request.system and first.content.startswith(_SYSTEM_LABEL)
        if is_template or is_relabelled or (request.is_raw and "\n" in first.content.strip()):
            return f"{request.system}\n{first.content}".strip()
    return request.system


def persona_of(request: ModelRequest) -> str:
    """The name by which the prompt addresses the model."""
    in_system = introduced_name(request.system)
    return in_system or introduced_name(instructions_of(request)) or name_on_sheet(request.system)


def after_last_answer(request: ModelRequest) -> list[ChatMessage]:
    """The messages since the model last spoke, without a start that was written for its answer."""
    messages = request.prompt
    if messages and messages[-1].role == "assistant":
        messages = messages[:-1]
    start = len(messages)
    while start and messages[start - 1].role != "assistant":
        start -= 1
    return messages[start:]


def new_texts(request: ModelRequest) -> list[str]:
    """What the user's side says in those messages."""
    return user_texts(after_last_answer(request), request)


def user_texts(messages: list[ChatMessage], request: ModelRequest) -> list[str]:
    """Without fillers, or the system's lines that were merged into them."""
    texts = []
    for message in messages:
        if message.role == "user" and message.content != _FILLER:
            own, is_merged, report = f"\n{message.content}".partition(f"\n{_SYSTEM_LABEL}")
            _, _, last_line = report.partition("\n")[2].rpartition("\n")
            if is_merged and _is_a_players(last_line, request):
                texts.append(last_line)
            elif own:
                texts.append(own[1:])
    return texts


def command_results(request: ModelRequest) -> list[str]:
    """What the game reports after the last answer, if the player has said nothing since."""
    if new_texts(request):
        return []
    reports = (message.content for message in after_last_answer(request))
    return [text.removeprefix(_SYSTEM_LABEL) for text in reports if text != _FILLER]


def cue_of(request: ModelRequest) -> Cue | None:
    last = request.prompt[-1] if request.prompt else None
    if last is None:
        return None
    if not last.content.rstrip(" \n*").endswith((":", "：")):
        return _begun_answer(last.content)
    lines = lines_of("\n".join(message.content for message in request.prompt))
    cue = labelled(lines[-1]) if lines else None
    if cue is None or cue.text:
        return None
    is_typed = last.role == "user" and len(new_texts(request)) == 1 and "\n" not in last.content
    name = (
        cue.name if _is_a_character(cue, without_headings(lines[:-1]), persona_of(request)) else ""
    )
    return None if is_typed and not name else Cue(cue.label, name)


def asks_for_summary(request: ModelRequest) -> bool:
    """Whether that is what the game, and not the player, asks of the model first or last."""
    closing = [each.content for each in request.prompt[-1:] if each.role in SYSTEM_ROLES]
    orders = (opening_of(instructions_of(request)), *map(first_sentence, closing))
    return any(map(orders_a_summary, orders))


def without_headings(lines: list[str]) -> list[str]:
    """Such as `### Response:`, which may stand between a talk's last line and its cue."""
    return [line for line in lines if not line.startswith("#")]


def _is_a_players(line: str, request: ModelRequest) -> bool:
    """A line that ends the system's report, and is somebody's speech and no part of it."""
    parts = labelled(line)
    if parts is None or parts.label != parts.name or not line.startswith(parts.label):
        return False
    if parts.label.casefold() in (*ROLE_WORDS, "error"):
        return False
    has_spoken = (each.content.startswith(f"{parts.label}:") for each in request.prompt[-_RECENT:])
    return len(request.prompt) == 1 or ends_as_speech(line) or any(has_spoken)


def _begun_answer(text: str) -> Cue | None:
    before, _, ending = text.rstrip().rpartition("\n")
    line = labelled(ending) if before else None
    if line is None or line.label.casefold() not in _ANSWER_LABELS:
        return None
    name = name_at(line.text)
    is_begun = len(line.text.split()) <= len(name.split()) + 2 and is_named_in(name, before)
    return Cue(line.label, name, begins_answer=True) if is_begun else None


def _is_a_character(cue: Labelled, earlier: list[str], persona: str) -> bool:
    name = cue.name
    if not name or name.casefold() in ROLE_WORDS or speaks_of_summarising(name):
        return False
    if persona and (name in persona.split() or cue.label.startswith(persona)):
        return True
    speeches = [parts for parts in map(labelled, earlier) if parts and parts.text]
    if any(parts.name == name for parts in speeches) and len(speeches) > 1:
        return True
    if persona:
        return False
    follows_speech = bool(earlier) and labelled(earlier[-1]) is not None
    return (follows_speech and cue.label == name) or is_named_in(name, "\n".join(earlier))
