import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tryll_capture.cli.outputs import check_output
from tryll_capture.settings import Settings
from tryll_protocol.errors import TryllError

LOG = '{\n  "format": "tryll.agent_log"}'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("week/deep").mkdir(parents=True)
    Path("week/deep/monday.json").write_text(LOG)
    Path("week/damaged.json").write_bytes(b"\0" * 50)
    Path("week/report.html").write_text("<!doctype html>")
    Path("old.json").write_text(LOG, encoding="utf-16")
    os.link("week/deep/monday.json", "alias")
    with closing(sqlite3.connect("other.db")) as db:
        db.execute("CREATE TABLE t (c)")


def refusal(output, *inputs, exports=True):
    try:
        check_output(
            "-o", Path(output), Settings(journal="own.db"), map(Path, inputs), exports=exports
        )
    except TryllError as error:
        return str(error).partition("which is ")[2].partition(";")[0]
    return None


@pytest.mark.parametrize("source", ["week", "week/**/*.json", "week/deep/../deep/monday.json"])
@pytest.mark.parametrize("output", ["week/deep/monday.json", "alias"])
def test_a_source_is_kept_however_either_is_named(source, output):
    assert refusal(output, source) == "an input"


def test_a_damaged_source_is_kept_too():
    assert refusal("week/damaged.json", "week") == "an input"


def test_every_journal_is_kept_with_its_own_files():
    assert refusal("own.db") == "an input"
    assert refusal("other.db") == "a journal or another database"
    for name in ("other.db-wal", "other.db.daemon", "other.db.tmp/draft"):
        assert refusal(name) == "part of a journal"
    assert refusal("other.db.json") is None


def test_only_an_export_replaces_an_export():
    assert refusal("old.json", "week") is None
    assert refusal("old.json", "week", exports=False) == "a recording"


def test_an_earlier_page_among_the_sources_is_replaced():
    assert refusal("week/report.html", "week", exports=False) is None
    assert refusal("week/new.json", "week", "missing") is None
