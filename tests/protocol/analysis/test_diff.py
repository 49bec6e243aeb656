import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.protocol.analysis.test_filters import turn
from tryll_protocol.analysis.diff import DiffPart, diff_turns, diff_words
from tryll_protocol.turns.turn import Node, PromptMessage, Tool


def test_only_the_words_that_differ_are_marked():
    assert diff_words("a kind keeper. 灯台だ", "a grumpy keeper. 灯火だ") == [
        *(DiffPart("same", "a "), DiffPart("removed", "kind "), DiffPart("added", "grumpy ")),
        *(DiffPart("same", "keeper. 灯"), DiffPart("removed", "台"), DiffPart("added", "火")),
        DiffPart("same", "だ"),
    ]


@given(st.text(), st.text())
def test_both_texts_can_be_read_back(old, new):
    runs = diff_words(old, new)
    assert "".join(run.text for run in runs if run.change != "added") == old
    assert "".join(run.text for run in runs if run.change != "removed") == new


@pytest.mark.parametrize(
    ("change", "added"),
    [
        ({"about": "Ring the gong"}, "Ring the gong"),
        ({"peals": "string"}, 'properties.peals.type: "string"'),
        ({"heat": 0.9}, "options.temperature: 0.9"),
    ],
)
def test_tools_and_parameters_are_part_of_what_is_compared(change, added):
    def given(about="Ring the bell", peals="integer", heat=0.7):
        tool = Tool("ring", about, schema={"properties": {"peals": {"type": peals}}})
        prompt, parameters = [PromptMessage("user", "Hi")], {"options": {"temperature": heat}}
        return turn(nodes=[Node(name="talk", prompt=prompt, parameters=parameters)], tools=[tool])

    (diff,) = diff_turns(given(), given(**change))
    parts = [part for message in diff.messages for part in message.lines]
    assert [part.text for part in parts if part.change == "added"] == [added]
    assert not diff_turns(given(), given())[0].changed
