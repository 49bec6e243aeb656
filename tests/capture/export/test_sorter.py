import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tryll_capture.export import sorter
from tryll_capture.system import scratch


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    path = tmp_path_factory.mktemp("sorter") / "journal.db"
    path.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorter, "MAX_HELD_BYTES", 20_000)
        patch.setattr(sorter, "_BLOCK_BYTES", 5_000)
        yield path


def items(keys):
    return ((key, b"%2000d" % key) for key in keys)


@given(st.permutations(range(50)))
def test_any_order_is_put_right(journal, keys):
    assert list(map(int, sorter.in_order(items(keys), journal))) == list(range(50))


def test_an_item_that_comes_last_holds_nothing_in_memory(journal):
    tracemalloc.start()
    total = sum(map(len, sorter.in_order(items([*range(1, 2000), 0]), journal)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < total / 5


def test_erasing_the_journal_reaches_what_waits(journal):
    texts = sorter.in_order(items(range(100)), journal)
    next(texts)
    assert scratch.erase(journal) == []
    with pytest.raises(OSError, match="emptied"):
        list(texts)
