import pytest

from tests.protocol.redaction.labelled import results
from tryll_protocol.redaction.redactor import Redactor


@pytest.mark.parametrize(
    ("name", "missed", "overreached"), [("tuning.txt", 3, 5), ("held_out.txt", 5, 3)]
)
def test_the_figures_in_the_docs_are_true(name, missed, overreached):
    found = list(results(name))
    assert sum(each.missed for each in found) == missed
    assert sum(each.overreached for each in found) == overreached


def test_redacting_twice_changes_nothing():
    shown = [each.shown for each in results("tuning.txt")]
    assert [Redactor().text(text) for text in shown] == shown
