from hypothesis import given
from hypothesis import strategies as st

from tryll_protocol.analysis.diff import Line, diff_words


def test_only_the_words_that_differ_are_marked():
    assert diff_words("a kind keeper. 灯台だ", "a grumpy keeper. 灯火だ") == [
        *(Line("same", "a "), Line("removed", "kind "), Line("added", "grumpy ")),
        *(Line("same", "keeper. 灯"), Line("removed", "台"), Line("added", "火")),
        Line("same", "だ"),
    ]


@given(st.text(), st.text())
def test_both_texts_can_be_read_back(old, new):
    runs = diff_words(old, new)
    assert "".join(run.text for run in runs if run.change != "added") == old
    assert "".join(run.text for run in runs if run.change != "removed") == new
