"""A short run of the seeded test. tests/support/accidents.py describes it, and the long one."""

import pytest

from tests.support.accidents import play


@pytest.mark.parametrize("seed", range(3))
def test_random_accidents_break_neither_law(tmp_path, seed):
    assert len(play(tmp_path, seed, steps=25)) == 25
