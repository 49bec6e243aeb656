"""From steps of a conversation to what is read back."""

import pytest

from tests.support.journals import opened, write_journal
from tests.support.scenes import (
    shop,
)
from tryll_capture.reading.turns import (
    iter_turns,
    iter_with_findings,
)


@pytest.fixture
def record(tmp_path):
    return lambda *steps, **options: write_journal(tmp_path / "j.db", steps, **options)


@pytest.fixture
def turns(record):
    def read(*steps):
        with opened(record(*steps)) as source:
            return list(iter_turns(source))

    return read


@pytest.fixture
def found(record):
    def read(*steps):
        with opened(record(shop(), *steps)) as source:
            return [(f.kind, f.text) for _, each in iter_with_findings(source) for f in each]

    return read
