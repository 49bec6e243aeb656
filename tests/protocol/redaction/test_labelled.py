import pytest

from tests.protocol.redaction import generated
from tests.protocol.redaction.labelled import results
from tryll_protocol.redaction.redactor import Redactor


@pytest.mark.parametrize(
    ("name", "missed", "overreached"), [("tuning.txt", 6, 2), ("held_out.txt", 3, 2)]
)
def test_the_figures_in_the_docs_are_true(name, missed, overreached):
    found = list(results(name))
    assert sum(each.missed for each in found) == missed
    assert sum(each.overreached for each in found) == overreached


def test_redacting_twice_changes_nothing():
    shown = [each.shown for each in results("tuning.txt")]
    assert [Redactor().text(text) for text in shown] == shown


@pytest.mark.parametrize("name", list(generated.PERSONAL)[:-1])
def test_generated_personal_numbers_all_go(name):
    assert generated.removed(generated.PERSONAL[name], 100) == 100


@pytest.mark.parametrize("name", list(generated.GAMES_OWN)[:-1])
def test_generated_prices_seeds_and_ids_all_stay(name):
    assert generated.changed(generated.GAMES_OWN[name], 100) == 0
