import pytest

from tests.support.journals import document, opened, write_journal
from tests.support.talk import START_MS, ask, create, done, opening, token, turn
from tryll_capture.control import client
from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.journal.write.records import (
    Clear,
    Discard,
    Gap,
    Label,
    Mark,
    Pause,
    Resume,
    Score,
)
from tryll_protocol.errors import Refusal


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.db"


def story(log):
    """The texts and gaps, in order."""
    payloads = (event["payload"] for event in log["events"])
    return [
        p.get("text", p)
        for p in payloads
        if "text" in p or p.get("reason") in ("paused", "discarded", "unclean_shutdown")
    ]


def test_a_pause_leaves_a_gap_and_ids_are_right_afterwards(journal):
    hidden = [token(3, 7, "hidden"), create(4, 8), ask(5, 8, "hidden")]
    steps = [opening(), ask(3, 7, "?"), token(3, 7, "a"), Pause(), hidden, Resume()]
    log = document(write_journal(journal, [steps, token(3, 7, "b"), token(0, 8, "c")]))
    assert story(log) == ["?", "a", {"reason": "paused", "missed": 4}, "b", "c"]
    assert log["events"][-1]["turn"] == "1:8:5"
    assert [agent["created_seq"] for agent in log["agents"]] == [6, None]
    assert log["agents"][1]["created_before_diagnostics_capture"]


def test_a_turn_that_ends_during_a_pause_is_closed_but_not_complete(journal):
    steps = [opening(), ask(3, 7, "?"), Pause(), done(3, 7), Resume()]
    with opened(write_journal(journal, steps)) as source:
        assert not source.is_open("1:7:3")
        assert not source.turn_row("1:7:3").complete


@pytest.mark.parametrize(("command", "state"), [(Pause(), "paused"), (Discard(), "discarded")])
def test_the_state_survives_a_restart(journal, command, state):
    write_journal(journal, [command])
    log = document(write_journal(journal, [opening(), turn(3, 7, "hidden"), "hangup"]))
    assert (log["capture"]["state"], log["events"], log["server"]) == (state, [], {})
    assert story(document(write_journal(journal, [Resume()]))) == [{"reason": state, "missed": 8}]


def test_discarded_outranks_paused_and_resume_ends_both(journal):
    assert document(write_journal(journal, [Discard(), Pause()]))["capture"]["state"] == "discarded"
    log = document(write_journal(journal, [Resume(), Resume()]))
    assert (log["capture"]["state"], story(log)) == ("idle", [{"reason": "discarded", "missed": 0}])


def test_clear_erases_with_no_marker_and_the_numbers_count_on(journal):
    steps = [opening(), turn(3, 7), turn(4, 7), ask(5, 7, "gone"), Clear(), token(5, 7, "kept")]
    log = document(write_journal(journal, steps, turns=1))
    assert [(event["seq"], event["turn"], event["t_ms"]) for event in log["events"]] == [
        (12, "1:7:5", 0)
    ]
    assert log["capture"]["evicted"] == {"turns": 0, "observations": 0}


def test_after_an_overflow_an_answer_is_not_filed_under_the_wrong_question(journal):
    steps = [opening(), ask(3, 7, "?"), Gap(0, 0, "overflow", 40), token(9, 7, "b"), done(9, 7)]
    rows = document(write_journal(journal, steps))["turns"]
    assert [(row["turn"], row["complete"]) for row in rows] == [("1:7:3", False), ("1:7:9", True)]


def test_since_keeps_the_gap_inside_a_turn_that_began_earlier(journal):
    steps = [
        opening(),
        ask(3, 7, "?"),
        token(3, 7, "I will "),
        Pause(),
        token(3, 7, "not "),
        Resume(),
    ]
    write_journal(journal, [steps, token(3, 7, "help"), token(3, 7, " you"), done(3, 7)])
    log = document(journal, since_ms=START_MS + 115)
    assert story(log) == ["?", "I will ", {"reason": "paused", "missed": 1}, "help you"]


def test_a_run_that_never_stopped_leaves_a_gap_and_its_turns_closed(journal):
    write_journal(journal, [opening(), ask(3, 7, "?")], clean=False)
    with opened(journal) as source:
        assert "did not end cleanly" in source.warnings()[0]
    assert story(document(write_journal(journal, []))) == ["?", {"reason": "unclean_shutdown"}]
    with opened(journal) as source:
        assert (source.is_open("1:7:3"), source.warnings()) == (False, [])


def test_a_bare_id_labels_the_newest_agent_that_has_it(journal):
    steps = [opening(), "hangup", opening(), Label("7", "Newer"), Label("1:7", "Older")]
    log = document(write_journal(journal, steps))
    assert [agent["label"] for agent in log["agents"]] == ["Older", "Newer"]


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([Label("8", "Nobody")], "no agent '8'"),
        ([Label("0:7", "Nobody")], "no agent '0:7'"),
        ([Score("1:7:9", 1.0)], "no turn '1:7:9'"),
        ([Discard(), Mark("here")], "discarded"),
    ],
)
def test_a_command_that_cannot_be_done_is_refused(journal, steps, problem):
    with pytest.raises(Refusal, match=problem):
        write_journal(journal, [opening(), *steps])


def test_an_erasure_aborts_a_reader_that_is_not_even_reading(journal):
    with opened(write_journal(journal, [opening(), turn(3, 7, "Swordfish")])) as source:
        client.send(journal, Clear())
        assert not any(b"Swordfish" in file.read_bytes() for file in journal.parent.glob("*.db*"))
        with pytest.raises(Erased):
            list(source.events())
