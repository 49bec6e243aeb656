"""Erasing reaches dialogue in files that other processes hold, or have left behind."""

import subprocess
import sys
from contextlib import suppress

import pytest

from tryll_capture.system import scratch
from tryll_protocol.errors import TryllError

KILLED = """
import os, sys
from pathlib import Path
from tryll_capture.system import scratch
journal = Path(sys.argv[1])
with scratch.temporary(journal) as spill, scratch.drafting(Path(sys.argv[2]), journal) as draft:
    spill.write_text("Swordfish")
    draft.write(b"Swordfish")
    draft.flush()
    os._exit(0)
"""


@pytest.fixture
def journal(tmp_path):
    (tmp_path / "journal.db").touch()
    return tmp_path / "journal.db"


def holding_dialogue(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".lock")
    return sorted(file.suffix for file in files if b"Swordfish" in file.read_bytes())


def kill_an_export(journal):
    subprocess.run([sys.executable, "-c", KILLED, journal, journal.with_name("out")], check=True)


def test_what_a_killed_process_left_is_erased(tmp_path, journal):
    kill_an_export(journal)
    (cached := scratch.cache_folder() / "index").write_text("Swordfish")
    assert holding_dialogue(tmp_path) == [".part", ".tmp"]
    assert scratch.erase(journal) == []
    assert (holding_dialogue(tmp_path), cached.exists()) == ([], False)


def test_a_file_that_is_still_open_is_emptied(tmp_path, journal):
    with scratch.temporary(journal) as path, path.open("w+b", buffering=0) as spill:
        spill.write(b"Swordfish")
        with suppress(TryllError), scratch.drafting(tmp_path / "out", journal) as draft:
            draft.write(b"Swordfish")
            draft.flush()
            assert scratch.erase(journal) == []
        spill.seek(0)
        assert (spill.read(), holding_dialogue(tmp_path)) == (b"", [])


def test_an_abandoned_temporary_file_goes_with_the_next_and_one_in_use_stays(tmp_path, journal):
    with scratch.temporary(journal) as in_use:
        kill_an_export(journal)
        with scratch.temporary(journal):
            assert (holding_dialogue(tmp_path), in_use.exists()) == ([".part"], True)


def test_a_finished_export_is_the_users_own(tmp_path, journal):
    with scratch.drafting(tmp_path / "out.json", journal) as draft:
        draft.write(b"Swordfish")
    scratch.erase(journal)
    assert holding_dialogue(tmp_path) == [".json"]


def test_erasing_a_journal_leaves_the_files_of_a_living_reader_of_another(tmp_path, journal):
    with scratch.temporary(None) as spill, scratch.drafting(tmp_path / "out.json", None) as draft:
        spill.write_text("Swordfish")
        draft.write(b"Swordfish")
        assert scratch.erase(journal) == []
        assert spill.read_text() == "Swordfish"
    assert holding_dialogue(tmp_path) == [".json"]


def test_what_a_killed_reader_of_another_file_left_is_erased(tmp_path, journal):
    kill_an_export(tmp_path / "no such journal")
    assert holding_dialogue(scratch.cache_folder()) == [".tmp"]
    assert scratch.erase(journal) == []
    assert holding_dialogue(tmp_path) + holding_dialogue(scratch.cache_folder()) == []
