"""How a replay chooses among recorded answers, and which of them it has given."""

from collections.abc import Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

_Answer = TypeVar("_Answer", bound=Hashable)


class Matching(NamedTuple):
    nearest: bool = False
    """A line that was never recorded gets the answer to the closest one."""
    loop: bool = False
    """An answer may be given again."""


EXACT = Matching()


class GivenAnswers(Generic[_Answer]):
    """Counts how often each recorded answer was given, so that they are given in their order."""

    def __init__(self) -> None:
        self._uses: dict[_Answer, int] = {}

    def next(self, answers: Iterable[_Answer], *, again: bool) -> _Answer | None:
        """The first of those that were given least."""
        usable = (answer for answer in answers if again or answer not in self._uses)
        return min(usable, key=lambda answer: self._uses.get(answer, 0), default=None)

    def first_of(self, choices: Iterable[Iterable[_Answer]], *, again: bool) -> _Answer | None:
        """The next answer of the first choice that has one left."""
        offers = (self.next(answers, again=again) for answers in choices)
        return next((answer for answer in offers if answer is not None), None)

    def use(self, answer: _Answer) -> None:
        self._uses[answer] = self._uses.get(answer, 0) + 1


def closest(text: str, candidates: Iterable[tuple[str, _Answer]]) -> _Answer | None:
    """The answer whose text has the letters most like those of `text`. The first wins a tie."""
    from rapidfuzz import fuzz, process

    pairs = list(candidates)
    texts = [candidate for candidate, _ in pairs]
    found = process.extractOne(text, texts, scorer=fuzz.ratio, processor=str.casefold)
    return pairs[found[2]][1] if found else None
