"""The index of turns: what it serves, when it is rebuilt, and what it forgets."""

import pytest
from msgspec.structs import replace

from tests.support.journals import caught_up, opened, stored_text, write_journal
from tests.support.scenes import chat, everything, shop, update
from tests.support.talk import ask, create, done, error, m, opening, token, turn
from tryll_capture.journal.write.records import Clear, Discard, Label, Score, Tag
from tryll_protocol.analysis import summary
from tryll_protocol.tryll.schema.core import CORE


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.db"


def served(journal):
    """The summaries, and how many turns had to be read for them."""
    with opened(journal) as source:
        read = []
        source.progress = lambda done, total: read.append(done)
        return list(source.summaries()), len(read)


def test_closed_turns_are_served_without_being_read_and_an_open_one_is_read(journal):
    unindexed, read = served(write_journal(journal, everything(), packed=False))
    assert (len(unindexed), read) == (9, 9)
    assert served(caught_up(journal)) == (unindexed, 1)


def test_a_label_a_score_and_a_straggler_reach_a_turn_that_is_already_indexed(journal):
    write_journal(journal, [opening(), turn(3, 7, "Aye")], packed=True)
    write_journal(journal, [Label("1:7", "Maren"), Score("1:7:3", 0.5, "curt")], packed=False)
    (found,), read = served(journal)
    assert (found.label, found.score, found.note, read) == ("Maren", 0.5, "curt", 0)

    def late():
        yield [opening(), turn(3, 7, "a", "b", "c"), Label("7", "a barrier")]
        caught_up(journal)
        yield token(3, 7, "d")

    write_journal(journal, late(), packed=True)
    assert [each.answer for each in served(journal)[0]] == ["Aye", "abcd"]


def test_a_newer_version_does_not_trust_the_index_and_rebuilds_it(journal, monkeypatch):
    summaries, _ = served(write_journal(journal, [opening(), turn(3, 7), turn(4, 7)], packed=True))
    monkeypatch.setattr(summary, "VERSION", summary.VERSION + 1)
    assert served(journal) == (summaries, 2)
    assert served(caught_up(journal)) == (summaries, 0)


def test_an_index_that_was_made_with_the_wrong_schema_is_not_trusted(journal):
    write_journal(journal, [opening(), turn(3, 7)], schema=replace(CORE, version=28), packed=True)
    assert served(journal)[1] == 1
    assert served(caught_up(journal))[1] == 0


def test_eviction_takes_a_turns_text_from_its_block_the_index_and_the_next_finding(journal):
    first = chat(3, "Swordfish?", "No.", "password=hunter2x", "Aye.")
    busy = [ask(4, 7, "?"), error(4, 3004, 7)]
    write_journal(journal, [shop(), first, busy, chat(5, "Hm", "Hm."), turn(6, 7, "kept")])
    assert "Swordfish" in served(journal)[0][2].findings[-1].text
    write_journal(journal, [], turns=3, packed=False)
    text = stored_text(journal)
    assert (b"Swordfish" in text, b"hunter2x" in text, b"kept" in text) == (False, False, True)
    with opened(journal) as source:
        assert len(list(source.events())) == source.ledger.events
        assert source.ledger.events + source.ledger.evicted.observations == source.ledger.last_seq


@pytest.mark.parametrize("command", [Clear(), Discard()])
def test_an_erasure_empties_blocks_index_and_secrets(journal, command):
    write_journal(journal, [shop(), chat(3, "password=hunter2x", "Swordfish")], packed=True)
    assert b"Swordfish" in stored_text(journal)
    text = stored_text(write_journal(journal, [command]))
    assert (b"Swordfish" in text, b"hunter2x" in text) == (False, False)


@pytest.mark.parametrize("packed", [True, False])
def test_secrets_are_known_from_closed_turns_open_turns_and_between_turns(journal, packed):
    steps = [
        *(shop(), turn(3, 7, "pass", "word=", "hunter2x"), update(4, "api_key", "k3y-0f-th3-k33p")),
        ask(5, 7, "password=swordf1sh"),
    ]
    with opened(write_journal(journal, steps, packed=packed)) as source:
        found = {secret.value for secret in source.named_secrets(10)}
    assert found == {"hunter2x", "k3y-0f-th3-k33p", "swordf1sh"}


def test_turns_can_be_passed_over_by_their_agent_or_their_tags(journal):
    steps = [opening(), create(3, 8), turn(4, 7), Tag({"build": "2"}), turn(5, 8), turn(6, 7)]
    with opened(write_journal(journal, steps)) as source:

        def ids(**tests):
            return [summary.id for summary in source.summaries(**tests)]

        assert ids(agent_test=lambda agent: agent.agent_id == 7) == ["1:7:4", "1:7:6"]
        assert ids(tags_test=bool) == ["1:8:5", "1:7:6"]
        assert ids(tags_test=lambda tags: not tags) == ["1:7:4"]
        assert ids(agent_test=lambda agent: False) == []


def work_of(journal, question):
    """In SQLite's instructions."""
    with opened(journal) as source, source.snapshot.whole():
        steps = []
        source.snapshot._db.set_progress_handler(lambda: steps.append(1), 100)
        question(source)
        return len(steps)


@pytest.mark.parametrize("newest_first", [False, True])
def test_unanswered_turns_cost_no_more_than_their_number(tmp_path, newest_first):
    def work(count):
        steps = [opening(), [ask(request, 7, "anyone?") for request in range(3, count)]]
        journal = write_journal(tmp_path / f"{count}.db", steps)
        return work_of(journal, lambda source: list(source.summaries(newest_first=newest_first)))

    assert work(400) < 5 * work(100)


def test_a_short_run_fills_up_the_block_that_the_last_one_began(journal):
    for _ in range(3):
        steps = [opening(), ask(3, 7, "?"), m("Ack", request_id=3), done(3, 7), "hangup"]
        write_journal(journal, steps, packed=True)
    with opened(journal) as source:
        assert source.snapshot.all("SELECT DISTINCT block FROM turns") == [(1,)]
        assert [len(list(source.turn_events(row.turn))) for row in source.turn_rows()] == [2] * 3
