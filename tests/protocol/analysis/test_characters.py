"""Who an agent with no label is taken to be."""

import re

from tryll_protocol.analysis.characters import Characters, Naming, no_such_character
from tryll_protocol.reading.definition import definition_of


def unlabelled(*namings):
    return Characters(Naming("d", name, shared) for name, shared in namings).name(7, "Agent 7", "d")


def test_a_definition_is_the_graph_and_the_names_of_the_variables():
    def made(prompt="You are Maren", variable="mood", value="calm", **more):
        variables = [{"name": variable, "value": {"v": value}}]
        return definition_of({"graph": {"nodes": [prompt]}, "variables": variables} | more)

    assert made() == made(value="angry", request_id=9, default_model_name="big")
    assert len({made(), made(prompt="You are Bram"), made(variable="gold")}) == 3
    assert definition_of({"default_model_name": "big"}) == ""


def test_one_name_is_inherited_in_any_spelling():
    assert unlabelled(("", False), ("maren", False), ("Maren", False)) == "Maren"


def test_with_no_name_it_gets_a_readable_one_that_never_changes():
    assert unlabelled() == unlabelled(("", False))
    assert re.fullmatch("[a-z]+-[a-z]+-[0-9a-f]{2}", unlabelled())


def test_where_it_is_ambiguous_nothing_is_guessed():
    shared = f"{unlabelled()} (shared)"
    assert unlabelled(("Captain", False), ("", True)) == shared
    assert unlabelled(("Maren", False), ("Bram", False)) == shared
    guards = Characters([Naming("d", "Captain", True)])
    assert guards.name(1, "captain", "d") == "Captain"
    assert (guards.sharing_with("CAPTAIN"), guards.sharing_with("Maren")) == (shared, "")


def test_agents_whose_creation_was_missed_share_no_name():
    assert Characters([Naming("", "Maren", False)]).name(8, "", "") == "Agent 8"


def test_a_miss_suggests_the_nearest_names():
    names = ["Bram", "Maren", "Oswin", "Ysolde"]
    assert no_such_character("MAREN", names) == ""
    assert "the nearest are 'Maren'" in no_such_character("marin", names)
