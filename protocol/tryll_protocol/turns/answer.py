"""What each node said to the game, and where a capture gap may have taken words."""

from collections.abc import Iterable

from msgspec import Struct

from tryll_protocol.agent_log.model import Event
from tryll_protocol.tryll.schema import names
from tryll_protocol.turns.turn import Turn
from tryll_protocol.values import text


class Utterance(Struct):
    """One run of one node's text."""

    node: str
    parts: list[str] = []
    gaps: list[int] = []
    """How many parts came before each gap."""
    is_final: bool = False

    @property
    def text(self) -> str:
        return "".join(self.parts)


def utterances(events: Iterable[Event]) -> list[Utterance]:
    """A chunk that is not a delta replaces the node's text so far, gaps and all."""
    said: list[Utterance] = []
    after_gap = False
    for event in events:
        if event.is_gap:
            after_gap = after_gap or event.payload.get("missed") != 0
        if event.type != names.ANSWER_TEXT:
            continue
        node, words = text(event.payload, "node_name"), text(event.payload, "text")
        is_delta = event.payload.get("is_delta", True)
        last = said[-1] if said else None
        if last and after_gap and not last.is_final:
            last.gaps.append(len(last.parts))
            after_gap = False
        if words and (not last or last.node != node or (last.is_final and is_delta)):
            last = Utterance(node, gaps=[0] if after_gap else [])
            said.append(last)
            after_gap = False
        if last and last.node == node:
            if words and not is_delta:
                last.parts, last.gaps = [], []
            last.parts.append(words)
            last.is_final = event.payload.get("is_final") is True
    if after_gap and not (said and said[-1].is_final):
        said = said or [Utterance("")]
        said[-1].gaps.append(len(said[-1].parts))
    return said


def place_answer(turn: Turn, events: list[Event], around: list[Event]) -> None:
    gaps = [event for event in around if event.is_gap]
    # A pause that has not ended has no marker yet, and its stand-in has no place among the events.
    placed = [gap for gap in gaps if gap.seq > events[0].seq]
    unplaced = [gap for gap in gaps if gap.seq <= events[0].seq]
    said = utterances([*sorted([*events, *placed], key=lambda event: event.seq), *unplaced])
    texts = [utterance.text for utterance in said]
    turn.answer = "\n".join(texts)
    holes = {0} if turn.input is None and turn.answer else set()
    start = 0
    for utterance, words in zip(said, texts, strict=True):
        holes.update(start + sum(map(len, utterance.parts[:count])) for count in utterance.gaps)
        start += len(words) + 1
        silent = [node for node in turn.nodes if node.name == utterance.node and not node.answer]
        if silent:
            next((node for node in silent if node.text), silent[0]).answer = words
    turn.answer_gaps = sorted(holes)
