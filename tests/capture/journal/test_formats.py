"""What a release stored, every later one opens whole. Never rewrite a fixture: add one."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.journals import document, write_journal
from tests.support.talk import opening, turn
from tryll_capture.journal.tables import VERSION

FIXTURES = Path(__file__).parents[2] / "fixtures"


def within(then, now):
    """Later versions may add keys."""
    if isinstance(then, dict):
        return all(within(value, now[key]) for key, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(within, then, now))
    return then == now


@pytest.mark.parametrize("version", range(1, VERSION))
def test_a_journal_of_each_format_exports_as_it_did_and_records_on(tmp_path, version):
    fixture = FIXTURES / f"journal-format-{version}.db"
    journal = Path(shutil.copy(fixture, tmp_path))
    then, now = json.loads(fixture.with_suffix(".json").read_bytes()), document(journal)
    for key in then.keys() - {"exported_at", "exporter"}:
        assert within(then[key], now[key])
    later = document(write_journal(journal, [opening(), turn(3, 7, "new")]))
    assert later["events"][: len(then["events"])] == then["events"]
    assert later["turns"][-1]["turn"] == "3:7:3"
