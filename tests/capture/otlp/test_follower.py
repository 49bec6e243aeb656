"""The sender in a thread, beside a journal that the test writes."""

import threading
from contextlib import closing, contextmanager

import pytest

from tests.support.command import PATIENCE_S, eventually
from tests.support.journals import write_journal
from tests.support.receiver import Reply, partly, refusal
from tests.support.talk import ask, done, opening, turn
from tryll_capture.control import client as daemon
from tryll_capture.journal.format.otlp_progress import cursor_path
from tryll_capture.journal.read.snapshot import Erased
from tryll_capture.journal.write import records
from tryll_capture.otlp import client, encoding, follower
from tryll_capture.otlp.target import load_target
from tryll_capture.settings import Settings

NOTHING = dict.fromkeys(("sent", "pending", "rejected", "rejected_spans", "evicted", "erased"), 0)


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACKOFF_S", 0.005)
    monkeypatch.setattr(client, "_MAX_BACKOFF_S", 0.05)
    monkeypatch.setattr(follower, "_POLL_S", 0.001)
    monkeypatch.setattr(follower, "_PROBE_EVERY_S", 0.001)


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.db"


def record(journal, number, **limits):
    steps = [opening(), [turn(3 + n, 7, "Ahoy") for n in range(number)], "hangup"]
    write_journal(journal, steps, **limits)


@contextmanager
def following(journal, receiver, **more):
    """Gives the problems that it reports."""
    target, problems = load_target(receiver.url), []
    with closing(client.CollectorClient(target)) as http:
        settings = Settings(journal=str(journal), **more)
        sender = follower.Follower(settings, target, http, problems.append)
        thread = threading.Thread(target=sender.run, daemon=True)
        thread.start()
        yield problems
        sender.finishing.set()
        thread.join(PATIENCE_S)
        assert not thread.is_alive()


def drain(journal, receiver):
    with following(journal, receiver):
        pass
    return counts(journal)


def counts(journal):
    shown = daemon.status(journal).otlp or {}
    return {name: shown[name] for name in NOTHING if shown.get(name)}


def test_a_restart_goes_on_from_the_cursor(journal, receiver):
    record(journal, 2)
    assert drain(journal, receiver) == {"sent": 2}
    record(journal, 1)
    assert counts(journal) == {"sent": 2, "pending": 1}
    assert drain(journal, receiver) == {"sent": 3}
    assert receiver.turns == ["1:7:3", "1:7:4", "2:7:3"]


def test_turns_go_in_the_order_of_closing_and_an_open_one_holds_none_back(journal, receiver):
    write_journal(journal, [ask(3, 7, "A"), ask(4, 8, "B"), turn(5, 9, "C"), done(4, 8)])
    drain(journal, receiver)
    assert receiver.turns == ["1:9:5", "1:8:4"]


@pytest.mark.parametrize("code", [401, 404, 500, 503])
def test_turns_wait_out_an_outage_or_a_wrong_key(journal, receiver, code):
    record(journal, 2)
    receiver.usual = Reply(code, body=b"cannot take question 3")
    with following(journal, receiver) as problems:
        eventually(lambda: len(receiver.requests) > client.MAX_ATTEMPTS)
        assert counts(journal) == {"pending": 2}
        assert f"answered {code}" in daemon.status(journal).otlp["error"]
        assert "question" not in cursor_path(journal).read_text("utf-8") + "".join(problems)
        receiver.usual = Reply()
    assert daemon.status(journal).otlp == NOTHING | {"sent": 2, "error": "", "last_rejection": ""}
    assert sorted(receiver.turns) == ["1:7:3", "1:7:4"]


def test_retry_after_holds_even_at_the_end(journal, receiver):
    record(journal, 1)
    receiver.script.append(Reply(429, {"Retry-After": "1"}))
    with following(journal, receiver):
        eventually(lambda: receiver.requests)
    first, second = receiver.requests
    assert second.at - first.at >= 0.98  # Windows' clock is coarse


def test_rejections_are_counted_and_not_retried(journal, receiver):
    for reply in (Reply(400), partly(2, "question 3 is too old"), Reply()):
        record(journal, 1)
        receiver.usual = reply
        drain(journal, receiver)
        assert "question" not in cursor_path(journal).read_text("utf-8")
    assert counts(journal) == {"sent": 2, "rejected": 1, "rejected_spans": 2}
    assert len(receiver.requests) == 3


@pytest.mark.parametrize("code", [400, 500])
def test_turns_that_are_refused_block_no_other_and_the_reason_is_kept(journal, receiver, code):
    answers = ["soup", "gravel", "gravel", "pudding", "tea"]
    write_journal(journal, [turn(3 + n, 7, answer) for n, answer in enumerate(answers)])
    receiver.refusals[b"gravel"] = refusal(code, "no quota for 'gravel'")
    with following(journal, receiver):
        eventually(lambda: counts(journal) == {"sent": 3, "rejected": 2})
    assert sorted(receiver.turns) == ["1:7:3", "1:7:6", "1:7:7"]
    reason = daemon.status(journal).otlp["last_rejection"]
    assert reason.startswith("turn 1:7:5: ")
    assert reason.endswith("""(it said "no quota for '...'")""")


def test_a_reason_that_quotes_the_turn_is_not_kept(journal, receiver):
    record(journal, 1)
    receiver.usual = refusal(400, "cannot take question 3")
    assert drain(journal, receiver) == {"rejected": 1}
    assert "question" not in cursor_path(journal).read_text("utf-8")


def test_a_password_is_remembered_across_a_restart(journal, receiver):
    for request, line in ((3, "my password is x9y8z7"), (4, "I said x9y8z7")):
        write_journal(journal, [ask(request, 7, line), done(request, 7)])
        with following(journal, receiver, redact=True):
            pass
    assert receiver.roots[1].attributes["input.value"] == "I said <redacted>"


def test_only_the_turn_that_is_too_large_is_rejected(journal, receiver):
    write_journal(journal, [turn(3, 7, "A"), turn(4, 7, "B" * 20_000), turn(5, 7, "C")])
    receiver.max_bytes = 20_000
    assert drain(journal, receiver) == {"sent": 2, "rejected": 1}
    assert receiver.turns == ["1:7:3", "1:7:5"]


def test_a_turn_that_cannot_be_encoded_holds_none_back(journal, receiver, monkeypatch):
    def spans_of(turn, *rest, real=encoding.spans_of):
        return 1 / 0 if turn.id == "1:7:3" else real(turn, *rest)

    monkeypatch.setattr(encoding, "spans_of", spans_of)
    record(journal, 2)
    assert drain(journal, receiver) == {"sent": 1, "rejected": 1}


def test_turns_evicted_before_sending_are_counted_during_the_outage(journal, receiver):
    record(journal, 1)
    drain(journal, receiver)
    receiver.usual = Reply(503)
    with following(journal, receiver):
        record(journal, 5, turns=2)
        eventually(lambda: counts(journal) == {"sent": 1, "pending": 2, "evicted": 3})
        receiver.usual = Reply()
    assert counts(journal) == {"sent": 3, "evicted": 3}


@pytest.mark.parametrize("eraser", [records.Clear(), records.Discard()])
def test_erased_turns_are_not_retried_and_the_sender_does_not_hold_up_the_scrub(
    journal, receiver, eraser
):
    record(journal, 2)
    receiver.script.append(Reply(503, {"Retry-After": "1"}))
    with following(journal, receiver):
        eventually(lambda: receiver.requests)
        assert daemon.send(journal, eraser).warnings == []
        daemon.send(journal, records.Resume())
        record(journal, 1)
    assert receiver.turns == ["2:7:3"]
    assert counts(journal) == {"sent": 1, "erased": 2}


def test_an_erasure_stops_a_request_that_is_still_connecting(receiver):
    def check(calls=[]):  # noqa: B006 (it counts)
        calls.append(1)
        if len(calls) > 1:
            raise Erased

    with closing(client.CollectorClient(load_target(receiver.url))) as http, pytest.raises(Erased):
        http.post(encoding.SpanBatch(b"secret"), check)
    assert receiver.requests == []


@pytest.mark.parametrize("content", [b"", b"\xff{", b'{"journal": "another", "after": 9}'])
def test_a_cursor_that_is_broken_or_another_journals_starts_over(journal, receiver, content):
    record(journal, 2)
    cursor_path(journal).write_bytes(content)
    assert counts(journal) == {"pending": 2}
    assert drain(journal, receiver) == {"sent": 2}


def test_a_cursor_that_cannot_be_saved_does_not_stop_or_repeat_the_sending(journal, receiver):
    record(journal, 2)
    cursor_path(journal).mkdir()
    with following(journal, receiver) as problems:
        receiver.awaits(2)
        record(journal, 1)
    assert receiver.turns == ["1:7:3", "1:7:4", "2:7:3"]
    assert any("cannot write" in problem for problem in problems)


def test_it_lets_go_of_the_journal_while_it_waits(journal, receiver):
    record(journal, 1)
    with following(journal, receiver):
        receiver.awaits(1)
        eventually(lambda: not journal.with_name("journal.db-wal").exists())
        record(journal, 1)
    assert receiver.turns == ["1:7:3", "2:7:3"]
