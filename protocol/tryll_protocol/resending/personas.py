"""Whose request a live one is, so that no character is given another's answer.

The first of these that applies decides:

1. The game gives a name, and a character was recorded under it.
2. The request follows, by its id, an answer that a character gave.
3. A character had this very system prompt.
4. Of what stayed the same in each character's system prompts, the request has most of one's.

For 3 and 4, a character that every one of its prompts names must be named in the request too, and
one that only the game named never answers to another name.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from tryll_protocol.analysis.characters import name_key
from tryll_protocol.resending.nearest import sentences_of, terms_of, words_of
from tryll_protocol.resending.question import CallQuestion
from tryll_protocol.resending.removed import has_loss, has_removed

_LEAST_SHARE = 0.75
"""With no name to go by, a system prompt that keeps less of a character's is somebody else's."""


class Persona:
    """One character in one kind of call, such as its dialogue or its summaries."""

    def __init__(self, character: str, *, is_named: bool) -> None:
        self.character = name_key(character)
        self.is_named = is_named and not has_removed(character)
        """False if we made its name up."""
        self.systems: set[tuple[str, ...]] = set()
        self.links: set[str] = set()
        self._questions: list[CallQuestion] = []

    def add(self, question: CallQuestion, answer_link: str) -> None:
        self.links.update(filter(None, (question.link, answer_link)))
        if question.system or not question.link:  # else the server has the prompt, and we do not
            self.systems.add(question.system)
            self._questions.append(question)

    def answers_to(self, name: str) -> bool:
        """Whether a request that the game sends under this name, or under none, may be its own."""
        return (
            not (name and self.is_named) or name_key(name) == self.character or self.is_in_prompts
        )

    @property
    def is_in_prompts(self) -> bool:
        return bool(self.introductions)

    @cached_property
    def introductions(self) -> set[str]:
        """Its name with the word before it, and with the word after it, where prompts first use it.

        Another's prompt may well mention it, but seldom as "are Maren". Empty unless every prompt
        has the name.
        """
        name = f" {' '.join(words_of(self.character))} "
        found: set[str] = set()
        for question in self._questions if self.is_named and name.strip() else ():
            for message in _messages(question):
                before, is_here, after = _spaced(message).partition(name)
                if is_here:
                    found.add(f" {before.rpartition(' ')[2]}{name}")
                    found.add(f"{name}{after.partition(' ')[0]} ")
                    break
            else:
                if not has_loss(_messages(question)):
                    return set()
        return found

    @cached_property
    def definition(self) -> set[str]:
        """The terms that all of its system prompts have."""
        whole = [system for system in self.systems if not has_loss(system)]
        terms = _in_all(map(_terms, whole))
        if len(whole) > 1:
            return terms
        # One prompt does not show what varies, and numbers are the likeliest to.
        return {term for term in terms if not any(map(str.isdigit, term))}

    @cached_property
    def template(self) -> set[str]:
        """The terms of the sentences that all of its requests have."""
        return _terms(_in_all(_sentences(_messages(question)) for question in self._questions))

    @property
    def has_template(self) -> bool:
        return self.is_named or len(self._questions) > 1


def whose(
    question: CallQuestion, name: str, personas: Sequence[Persona], *, is_edit_allowed: bool
) -> list[Persona]:
    """The personas that fit equally well. `name` is the one that the game gave, or empty."""
    named = [each for each in personas if name and each.character == name_key(name)]
    possible = named or [each for each in personas if each.answers_to(name)]
    if linked := [each for each in possible if question.link in each.links]:
        return linked
    if not named:
        prompt = "".join(map(_spaced, _messages(question)))
        possible = [each for each in possible if _may_be_meant(each, prompt)]
    if defined := [each for each in possible if question.system in each.systems]:
        return defined
    terms = _terms(question.system)
    best = _best_fits({each: each.definition for each in possible}, terms)
    if named or is_edit_allowed:
        return best
    return [
        each
        for each in best
        if each.is_in_prompts or len(each.definition & terms) >= _LEAST_SHARE * len(each.definition)
    ]


def by_template(question: CallQuestion, personas: Sequence[Persona]) -> list[Persona]:
    """Tells apart those that the system prompt does not, as when a prompt is one user message."""
    templates = {each: each.template for each in personas if each.has_template}
    best = _best_fits(templates, _terms(_messages(question)))
    return [each for each in personas if each in best or each not in templates]


def _may_be_meant(persona: Persona, prompt: str) -> bool:
    return not persona.is_in_prompts or any(each in prompt for each in persona.introductions)


def _best_fits(signatures: dict[Persona, set[str]], terms: set[str]) -> list[Persona]:
    """Those of whose signature `terms` has the greatest share. What all have counts for nothing."""
    holders = Counter(term for signature in signatures.values() for term in signature)
    rarity = {term: math.log(len(signatures) / count) for term, count in holders.items()}
    fits = {}
    for persona, signature in signatures.items():
        present = math.fsum(rarity[term] for term in signature & terms)
        absent = math.fsum(rarity[term] for term in signature - terms)
        fits[persona] = (present / (present + absent) if present else 0, present - absent)
    best = max(fits.values(), default=None)
    return [persona for persona, fit in fits.items() if fit == best]


def _messages(question: CallQuestion) -> tuple[str, ...]:
    return (*question.context, question.line)


def _spaced(message: str) -> str:
    """Its words with a space on either side of each, between two marks for its ends."""
    words = (word for sentence in sentences_of(message) for word in words_of(sentence))
    return f" ^ {' '.join(words)} $ "


def _sentences(texts: Iterable[str]) -> set[str]:
    return {sentence for text in texts for sentence in sentences_of(text)}


def _terms(texts: Iterable[str]) -> set[str]:
    return {term for sentence in _sentences(texts) for term in terms_of(words_of(sentence))}


def _in_all(sets: Iterable[set[str]]) -> set[str]:
    remaining = iter(sets)
    common = next(remaining, set())
    for each in remaining:
        common &= each
    return common
