"""A reader that stalls lets go of the journal, and still reads what it began with."""

import random

import pytest

from tests.support.command import eventually
from tests.support.journals import opened, write_journal
from tests.support.talk import ask, done, opening, token, turn
from tryll_capture.journal.format import store
from tryll_capture.journal.read import snapshot
from tryll_capture.journal.write.records import Flush
from tryll_protocol.errors import TryllError


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_HOLD_S", 0.05)
    monkeypatch.setattr(snapshot, "_HARMLESS_WAL_BYTES", -1)
    return tmp_path / "journal.db"


def stall(source):
    eventually(lambda: not source.snapshot._is_holding)


def test_a_stalled_reader_does_not_defeat_the_size_limit(journal):
    write_journal(journal, [opening(), [turn(request, 7) for request in range(3, 100)]])
    with opened(journal) as source:
        summaries = source.summaries()
        next(summaries)
        stall(source)
        noise = (turn(request, 7, random.randbytes(20_000).hex()) for request in range(3, 150))
        write_journal(journal, [opening(), *noise], journal_mb=1, per_batch=6)
        assert store.size_on_disk(journal) < 1.1 * 2**20
        assert all(summary.epoch == 1 for summary in summaries)


def test_it_goes_on_as_if_nothing_had_been_added_ended_or_packed_since(journal):
    def steps():
        yield [opening(), turn(3, 7, *"abcd"), ask(4, 7, "?"), token(4, 7, "so"), Flush()]
        with opened(journal) as source:
            before = list(source.events()), list(source.turn_rows())
            stall(source)
            yield [token(4, 7, " far"), done(4, 7), turn(5, 7), Flush()]
            write_journal(journal, [], packed=True)
            assert (list(source.events()), list(source.turn_rows())) == before
            source.refresh()
            assert [summary.answer for summary in source.summaries()] == ["abcd", "so far", ""]

    write_journal(journal, steps(), packed=False)


def test_output_that_must_be_whole_fails_if_turns_were_evicted_while_it_waited(journal):
    write_journal(journal, [opening(), turn(3, 7), turn(4, 7)])
    with opened(journal) as source, source.snapshot.whole():
        stall(source)
        write_journal(journal, [], turns=1)
        with pytest.raises(TryllError, match="evicted while this output waited"):
            list(source.turn_rows())


def test_a_follower_sees_the_journal_go_and_another_come(journal):
    with opened(write_journal(journal, [opening(), turn(3, 7, "old")])) as source:
        source.snapshot.release()
        journal.unlink()
        source.refresh()
        assert list(source.summaries()) == []
        write_journal(journal, [opening(), turn(3, 7, "new")])
        source.refresh()
        assert [summary.answer for summary in source.summaries()] == ["new"]
