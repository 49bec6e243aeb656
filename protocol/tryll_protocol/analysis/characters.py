"""Recognising one character across connections, restarts and files.

An agent's label is its character. An agent with no label is known by its definition, a digest of
the graph that it was created with:

| The agents of that definition                | The character                      |
|----------------------------------------------|------------------------------------|
| were given one name between them             | has that name                      |
| were given none                              | has a name made from the digest    |
| were given several, or were alive together   | has the made name, marked `shared` |

A name that was read from a model server's prompt takes the place of a made one.

Nothing here depends on the order in which recordings are read.
"""

import difflib
import hashlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from tryll_protocol.agent_log.model import default_label
from tryll_protocol.analysis.typography import fold

SHARED = " (shared)"

_COLOURS = """amber ash azure beige black blue brass bronze coral cream crimson gold green grey
    hazel indigo ivory jade lilac lime mint navy ochre olive pearl pink plum red rust silver teal
    white"""
_ANIMALS = """badger bear boar crab crane crow deer dove eagle eel finch fox frog goat hare hawk
    heron lark lynx mole moth newt otter owl pike raven seal stag swan toad wolf wren"""


class Naming(NamedTuple):
    """What a recording knows of some agents of one definition."""

    definition: str
    name: str
    """A label that they were given, or nothing."""
    shared: bool
    """Two agents of the definition were alive on one connection at once."""


class Characters:
    def __init__(self, namings: Iterable[Naming]) -> None:
        self._spellings: dict[str, str] = {}
        self._given: dict[str, set[str]] = {}
        self._shared: set[str] = set()
        for definition, name, shared in sorted(namings):
            names = self._given.setdefault(definition, set())
            if name:
                names.add(self._spellings.setdefault(name_key(name), name))
            if definition and (shared or len(names) > 1):
                self._shared.add(definition)

    def name(self, agent_id: int, label: str, definition: str, speaker: str = "") -> str:
        """`speaker` was read from a prompt. With nothing else, an agent is known by its id."""
        if label and label != default_label(agent_id):
            return self._spellings.get(name_key(label), label)
        is_shared = definition in self._shared
        given = "" if is_shared else next(iter(self._given.get(definition, ())), "")
        if definition and given:
            return given
        if speaker:
            return self._spellings.get(name_key(speaker), speaker)
        if not definition:
            return default_label(agent_id)
        return _made_name(definition) + (SHARED if is_shared else "")

    def sharing_with(self, name: str) -> str:
        """The shared name under which more turns of this character may stand, if there is one."""
        for definition in sorted(self._shared):
            names = [*self._given[definition], _made_name(definition)]
            if name_key(name) in map(name_key, names):
                return _made_name(definition) + SHARED
        return ""


def no_such_character(wanted: str, names: Iterable[str]) -> str:
    """A complaint that suggests the nearest of `names`, or nothing if it is one of them."""
    known: dict[str, str] = {}
    for name in names:
        if name_key(name) == name_key(wanted):
            return ""
        known[name_key(name)] = name
    nearest = difflib.get_close_matches(name_key(wanted), known, n=3, cutoff=0)
    hint = f"; the nearest are {', '.join(repr(known[key]) for key in nearest)}" if known else ""
    return f"no character {wanted!r} is recorded{hint}"


@lru_cache(maxsize=1024)
def name_key(name: str) -> str:
    """What all spellings of a name have in common."""
    return fold(name.removesuffix(SHARED)).strip()


@lru_cache(maxsize=1024)
def _made_name(definition: str) -> str:
    colours, animals = _COLOURS.split(), _ANIMALS.split()
    colour, animal, last = hashlib.sha256(definition.encode()).digest()[:3]
    return f"{colours[colour % len(colours)]}-{animals[animal % len(animals)]}-{last:02x}"
