"""What holds of any recording."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.journals import (
    caught_up,
    document,
    downgraded,
    exported,
    opened,
    timeless,
    write_journal,
)
from tests.support.recordings import recordings
from tests.support.talk import START_MS
from tryll_capture.recordings.reader import TurnReader


def readings(journal):
    with opened(journal) as source:
        summaries = list(source.summaries())
        assert summaries == list(source.summaries(newest_first=True))[::-1]
    return timeless(document(journal)), timeless(document(journal, coalesce=False)), summaries


def turns_of(path):
    with opened(path) as source:
        return {turn.id: turn for turn in TurnReader(source).turns()}


@settings(max_examples=12)
@given(recordings)
@pytest.mark.slow
def test_it_reads_the_same_in_format_1_and_once_upgraded_and_packed(tmp_path_factory, steps):
    journal = write_journal(tmp_path_factory.mktemp("same") / "j.db", steps, packed=False)
    unpacked = readings(journal)
    assert readings(downgraded(journal)) == unpacked
    assert readings(caught_up(journal)) == unpacked


@settings(max_examples=15)
@given(recordings, st.data())
@pytest.mark.slow
def test_a_turn_in_any_filtered_export_equals_that_turn_in_the_whole(tmp_path_factory, steps, data):
    journal = write_journal(tmp_path_factory.mktemp("part") / "j.db", steps, packed=True)
    whole, part = turns_of(journal), journal.with_suffix(".json")
    if not whole:
        return
    some = data.draw(st.sampled_from(list(whole.values())))
    moment = data.draw(st.integers(START_MS, START_MS + 1000))
    chosen = data.draw(st.frozensets(st.sampled_from([t.first_seq for t in whole.values()])))
    for filters in (
        {"turn": some.id},
        {"agent": some.agent, "last": 2},
        {"since_ms": moment},
        {"until_ms": moment, "last": 3},
        {"turns": chosen},
    ):
        part.write_bytes(exported(journal, **filters))
        for id, turn in turns_of(part).items():
            assert turn == whole[id], filters
