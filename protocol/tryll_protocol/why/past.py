"""The turns that a trail may lead through."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from tryll_protocol.analysis.summary import Summary, summary_of
from tryll_protocol.turns.turn import Turn
from tryll_protocol.why.wording import Wording

LOOK_BACK = 2000
"""Turns, for what cannot be looked up by its words."""


class Past(ABC):
    """Keep one to ask several questions of the same turns."""

    @staticmethod
    def of(turns: Sequence[Turn]) -> "Past":
        return _ListedPast(turns)

    @abstractmethod
    def read(self, turn_id: str) -> Turn:
        """Raises Refusal if it is gone."""

    @abstractmethod
    def before(self, turn: Turn | Summary) -> Iterator[Summary]:
        """The earlier turns of its recording, newest first."""

    @abstractmethod
    def mentions(self, wording: Wording, turn: Turn) -> Iterable[Summary]:
        """The turns that may have said or heard the words, before `turn` or not.

        Of very many, the first and those just before `turn` are enough, with the side calls.
        """

    @abstractmethod
    def has_character(self, name: str) -> bool: ...

    def is_players(self, turn: Turn | Summary) -> bool:
        """Whether its input is the player's, and not a game's order or another character's line."""
        return turn.is_dialogue and not (turn.addresser and self.has_character(turn.addresser))

    def other_answers(self, turn: Turn) -> list[str]:
        return [each.answer for each in islice(self.before(turn), LOOK_BACK)]


class _ListedPast(Past):
    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = {turn.id: turn for turn in turns}
        self._summaries = [summary_of(turn, []) for turn in sorted(turns, key=time_of)]
        self._characters = {turn.character for turn in turns}
        self._mentions: dict[str, list[Summary]] = {}

    def read(self, turn_id: str) -> Turn:
        return self._turns[turn_id]

    def before(self, turn: Turn | Summary) -> Iterator[Summary]:
        own = (each for each in reversed(self._summaries) if each.recording == turn.recording)
        return (each for each in own if time_of(each) < time_of(turn))

    def mentions(self, wording: Wording, turn: Turn) -> list[Summary]:
        if wording.phrase not in self._mentions:
            found = [each for each in self._summaries if wording.may_be_in(_texts(each))]
            self._mentions[wording.phrase] = found
        return self._mentions[wording.phrase]

    def has_character(self, name: str) -> bool:
        return name in self._characters


def time_of(turn: Turn | Summary) -> tuple[int, int]:
    return turn.started_at, turn.first_seq


def _texts(summary: Summary) -> str:
    return "\n".join([summary.input or "", summary.answer, *(summary.call_texts or ())])
