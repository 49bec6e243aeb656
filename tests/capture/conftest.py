"""From steps of a conversation to what is read back."""

import pytest

from tests.support.journals import opened, write_journal
from tests.support.scenes import shop
from tryll_capture.recordings.reader import TurnReader


@pytest.fixture
def record(tmp_path):
    return lambda *steps, **options: write_journal(tmp_path / "j.db", steps, **options)


@pytest.fixture
def turns(record):
    def read(*steps):
        with opened(record(*steps)) as source:
            return list(TurnReader(source).turns())

    return read


@pytest.fixture
def found(record):
    def read(*steps):
        with opened(record(shop(), *steps)) as source:
            return [(f.kind, f.text) for s in TurnReader(source).summaries() for f in s.findings]

    return read
