"""Which recorded request answers a live one."""

from collections.abc import Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

COMPARED_CHARACTERS = 200
COMPARED_LINES = 2_000

_Answer = TypeVar("_Answer", bound=Hashable)


class Matching(NamedTuple):
    nearest: bool = False
    """A line that was never recorded gets the answer to the closest one."""
    loop: bool = False
    """An answer may be given again."""


EXACT = Matching()


class Usage(Generic[_Answer]):
    """Counts how often each recorded answer was given, so that they are given in their order."""

    def __init__(self) -> None:
        self._uses: dict[_Answer, int] = {}

    def next(self, answers: Sequence[_Answer], *, again: bool) -> _Answer | None:
        """The first of those that were used least."""
        usable = (answer for answer in answers if again or answer not in self._uses)
        return min(usable, key=lambda answer: self._uses.get(answer, 0), default=None)

    def closest(
        self, text: str, recorded: Iterable[tuple[str, Sequence[_Answer]]], *, again: bool
    ) -> _Answer | None:
        """The next answer to the closest of the `recorded` texts that has one left."""
        offers = ((other, self.next(answers, again=again)) for other, answers in recorded)
        return closest(text, ((other, answer) for other, answer in offers if answer is not None))

    def use(self, answer: _Answer) -> None:
        self._uses[answer] = self._uses.get(answer, 0) + 1


def closest(text: str, candidates: Iterable[tuple[str, _Answer]]) -> _Answer | None:
    """The answer whose text is most like `text`. The first wins a tie."""
    matcher = SequenceMatcher(b=text[:COMPARED_CHARACTERS].casefold(), autojunk=False)
    best, found = -1.0, None
    for candidate, answer in islice(candidates, COMPARED_LINES):
        matcher.set_seq1(candidate[:COMPARED_CHARACTERS].casefold())
        if matcher.quick_ratio() > best and matcher.ratio() > best:
            best, found = matcher.ratio(), answer
    return found
