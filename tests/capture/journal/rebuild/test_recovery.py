import os
import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command import cli
from tests.support.journals import document, downgraded, opened, timeless, write_journal
from tests.support.scenes import everything
from tests.support.talk import opening, turn
from tryll_capture.journal.format import store
from tryll_capture.journal.format.tables import PAGE_BYTES
from tryll_capture.journal.rebuild.recovery import recover
from tryll_capture.journal.write.records import Label, Score, Tag
from tryll_protocol.errors import TryllError

TURNS = 200


@pytest.fixture(scope="module", params=["format 1", "packed"])
def original(request, tmp_path_factory):
    chance, packed = random.Random(1), request.param == "packed"
    turns = [turn(3 + n, 7, chance.randbytes(3000).hex(), ".") for n in range(TURNS)]
    steps = [opening(), turns, Label("7", "Maren"), "hangup"]
    journal = write_journal(tmp_path_factory.mktemp("whole") / "journal.db", steps, packed=packed)
    return journal if packed else downgraded(journal)


@pytest.fixture
def journal(original, tmp_path):
    return Path(shutil.copy(original, tmp_path))


def saved(journal):
    """The losses, and the new journal."""
    before, new = journal.read_bytes(), journal.with_name("new.db")
    losses = recover(journal, new, lambda done, total: None).losses
    assert journal.read_bytes() == before
    return losses, new


def overwrite(journal, page, data):
    with journal.open("r+b") as file:
        file.seek((page - 1) * PAGE_BYTES)
        file.write(data)


def answers(journal):
    """Of the turns that claim to be whole."""
    with opened(journal) as source:
        return {s.id: s.answer for s in source.summaries() if s.complete and not s.gaps}


def test_a_whole_journal_comes_through_unchanged(tmp_path):
    steps = [Tag({"build": "7"}), everything(), Label("7", "Maren"), Score("1:7:3", 1), "hangup"]
    journal = write_journal(tmp_path / "journal.db", steps, packed=True)
    losses, new = saved(journal)
    assert (losses, timeless(document(new))) == ([], timeless(document(journal)))


def test_a_lost_header_and_lost_trees_lose_no_message(original, journal):
    with closing(store.connect(journal)) as db:
        roots = db.execute("SELECT rootpage FROM sqlite_schema WHERE name IN ('events', 'turns')")
        pages = [page for (page,) in roots]
    interior = [page for page in pages if journal.read_bytes()[(page - 1) * PAGE_BYTES] == 5]
    for page in (1, *interior):
        overwrite(journal, page, bytes(PAGE_BYTES))
    losses, new = saved(journal)
    assert (losses, timeless(document(new))) == ([], timeless(document(original)))


def test_rows_that_only_look_like_ours_are_left_alone(original, journal):
    with closing(store.connect(journal)) as db:
        db.execute("CREATE TABLE backup AS SELECT * FROM agents WHERE 0")
        db.execute("INSERT INTO backup SELECT * FROM agents")
        db.execute("UPDATE backup SET id = NULL, label = 'Impostor'")
    losses, new = saved(journal)
    assert (losses, document(new, last=1)["agents"][0]["label"]) == ([], "Maren")


def test_a_pointer_map_that_lies_loses_no_message(original, journal):
    ledger_page = 3
    overwrite(journal, 2, (b"\x05" + ledger_page.to_bytes(4)) * (PAGE_BYTES // 5))
    losses, new = saved(journal)
    assert (losses, answers(new)) == ([], answers(original))


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_what_is_lost_becomes_a_gap_and_the_rest_is_exact(original, journal, damage):
    size = journal.stat().st_size
    if damage == "cut":
        os.truncate(journal, size * 2 // 5)
    else:
        overwrite(journal, size // PAGE_BYTES * 2 // 5, bytes(4 * PAGE_BYTES))
    losses, new = saved(journal)
    assert "Lost: " in losses[0]
    kept = answers(new)
    assert TURNS // 4 < len(kept) < TURNS
    assert kept.items() <= answers(original).items()
    gaps = [e["payload"] for e in document(new)["events"] if e["type"] == "LogCaptureGap"]
    assert gaps[0] == {"reason": "journal_error"}


def test_random_bytes_anywhere_give_a_journal_that_opens(journal):
    chance = random.Random(2)
    with journal.open("r+b") as file:
        for _ in range(40):
            file.seek(chance.randrange(journal.stat().st_size // PAGE_BYTES) * PAGE_BYTES + 1)
            file.write(chance.randbytes(64))
    losses, new = saved(journal)
    assert losses
    assert document(new)["events"]


def test_what_is_only_in_the_log_is_saved_too(journal, tmp_path):
    (folder := tmp_path / "copy").mkdir()
    with closing(store.connect(journal)) as db:
        db.execute("UPDATE agents SET label = 'Renamed'")
        for suffix in ("", "-wal"):
            shutil.copy(store.beside(journal, suffix), folder)
    _, new = saved(folder / journal.name)
    assert document(new, last=1)["agents"][0]["label"] == "Renamed"


def test_a_foreign_file_and_a_name_that_is_taken_are_refused(tmp_path):
    (foreign := tmp_path / "notes.txt").write_bytes(b"\r" * 50_000)
    with pytest.raises(TryllError, match="nothing of a tryll-capture journal"):
        saved(foreign)
    with pytest.raises(TryllError, match="is taken"):
        recover(foreign, foreign, print)
    assert list(tmp_path.iterdir()) == [foreign]


@pytest.mark.parametrize("original", ["packed"], indirect=True)
def test_an_error_points_to_the_command_and_that_exits_1_on_a_loss(journal):
    os.truncate(journal, journal.stat().st_size * 2 // 5)
    assert "tryll-capture recover" in cli("turns", journal, expect=2).stderr
    assert "Lost: " in cli("recover", journal, "-o", journal.with_name("new.db"), expect=1).stderr
