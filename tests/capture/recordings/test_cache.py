"""An exported log is parsed once."""

import sys

import pytest

from tests.support.journals import exported, opened, write_journal
from tests.support.scenes import chat, shop
from tryll_capture.recordings import cache
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.system.scratch import cache_folder, erase


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_FILE_BYTES", 0)
    for name in ("XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "cache"))
    journal = write_journal(tmp_path / "j.db", [shop(), chat(3, "Hi", "Ahoy")])
    (file := tmp_path / "log.json").write_bytes(exported(journal))
    return file


def answers(file):
    with opened(file) as source:
        return [turn.answer for turn in TurnReader(source).turns()]


def kept():
    return sorted(cache_folder().glob("*.parsed"))


def test_a_second_question_does_not_parse_the_file(log, monkeypatch):
    assert answers(log) == ["Ahoy"]
    monkeypatch.setattr(cache, "read_log", None)
    assert answers(log) == ["Ahoy"]
    if sys.platform != "win32":
        assert [path.stat().st_mode & 0o077 for path in (cache_folder(), *kept())] == [0, 0]


def test_a_file_that_has_changed_is_parsed_again(log):
    answers(log)
    log.write_bytes(log.read_bytes().replace(b"Ahoy", b"Avast"))
    assert answers(log) == ["Avast"]


@pytest.mark.parametrize("size", [0, 100, 9000])
def test_a_cache_that_was_cut_short_only_costs_time(log, size):
    answers(log)
    (parsed,) = kept()
    parsed.write_bytes(parsed.read_bytes()[:size])
    assert answers(log) == ["Ahoy"]


def test_the_cache_is_bounded(log, monkeypatch):
    answers(log)
    (first,) = kept()
    monkeypatch.setattr(cache, "MAX_BYTES", first.stat().st_size + 1)
    assert answers(log.rename(log.with_name("other.json"))) == ["Ahoy"]
    assert (len(kept()), first.exists()) == (1, False)
    monkeypatch.setattr(cache, "MAX_BYTES", 1)
    assert (answers(log.with_name("other.json").rename(log)), kept()) == (["Ahoy"], [])


def test_erasing_any_journal_empties_it(log):
    answers(log)
    assert kept()
    assert erase(log.with_name("j.db")) == []
    assert not kept()


def test_erasing_a_journal_does_not_break_a_reader_of_the_cache(log):
    answers(log)
    with opened(log) as source:
        erase(log.with_name("j.db"))
        assert [turn.answer for turn in TurnReader(source).turns()] == ["Ahoy"]
