"""Recognising one character across connections, restarts and files.

An agent's label is its character. An agent with no label is known by its definition, a digest of
the graph that it was created with:

| The agents of that definition                | The character                      |
|----------------------------------------------|------------------------------------|
| were given one name between them             | has that name                      |
| were given none                              | has a name made from the digest    |
| were given several, or were alive together   | has the made name, marked `shared` |

Nothing here depends on the order in which recordings are read.
"""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from tryll_protocol.agent_log.model import default_label
from tryll_protocol.turns.values import tables, text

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


def definition_of(create_request: dict[str, Any]) -> str:
    """Empty if the request has no graph.

    The model and the variables' values are left out: they change while the character stays.
    """
    graph = create_request.get("graph")
    if not graph:
        return ""
    variables = sorted(text(variable, "name") for variable in tables(create_request, "variables"))
    return hashlib.sha256(msgspec.json.encode([graph, variables], order="sorted")).hexdigest()[:16]


class Characters:
    def __init__(self, namings: Iterable[Naming]) -> None:
        self._spellings: dict[str, str] = {}
        given: dict[str, set[str]] = {}
        shared: set[str] = set()
        for naming in sorted(namings):
            names = given.setdefault(naming.definition, set())
            if naming.name:
                names.add(self._spellings.setdefault(naming.name.casefold(), naming.name))
            if naming.shared or len(names) > 1:
                shared.add(naming.definition)
        self._unlabelled = {
            definition: _made_name(definition) + SHARED
            if definition in shared
            else next(iter(names), _made_name(definition))
            for definition, names in given.items()
            if definition
        }

    def name(self, agent_id: int, label: str, definition: str) -> str:
        """An agent whose creation was not recorded is known only by its id."""
        if label and label != default_label(agent_id):
            return self._spellings.get(label.casefold(), label)
        if not definition:
            return default_label(agent_id)
        return self._unlabelled.get(definition) or _made_name(definition)


def _made_name(definition: str) -> str:
    colours, animals = _COLOURS.split(), _ANIMALS.split()
    colour, animal, last = hashlib.sha256(definition.encode()).digest()[:3]
    return f"{colours[colour % len(colours)]}-{animals[animal % len(animals)]}-{last:02x}"
