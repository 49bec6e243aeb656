import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.journals import document, opened, write_journal
from tests.support.talk import ask, create, done, error, m, opening, token, turn
from tryll_capture.journal.format import store
from tryll_capture.journal.write.records import Mark


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.db"


def turns(log):
    return [row["turn"] for row in log["turns"]]


def noise(count):
    """Words that do not compress."""
    return [random.randbytes(100).hex() for _ in range(count)]


def types(log):
    return Counter(event["type"] for event in log["events"])


def test_the_turn_limit_is_per_agent(journal):
    steps = [opening(), create(3, 8), turn(4, 8), turn(5, 7, "a", "b"), turn(6, 7), turn(7, 7)]
    log = document(write_journal(journal, steps, turns=2))
    assert turns(log) == ["1:8:4", "1:7:6", "1:7:7"]
    assert log["capture"]["evicted"] == {"turns": 1, "observations": 4}
    assert [agent["completed_turns"] for agent in log["agents"]] == [2, 1]


def test_the_observation_limit_takes_the_oldest_and_spares_an_open_turn(journal):
    cancel = m("CancelRequest", request_id=9, agent_id=7)
    steps = [opening(), cancel, turn(3, 7, "a"), ask(4, 7, "long"), token(4, 7, "z")]
    log = document(write_journal(journal, steps, observations=5))
    assert (turns(log), types(log)["CancelRequest"]) == (["1:7:3", "1:7:4"], 0)
    log = document(
        write_journal(journal.with_name("2.db"), [steps, [token(4, 7, "z")] * 20], observations=5)
    )
    assert (turns(log), log["events"][-1]["chunks"]) == (["1:7:4"], 21)
    assert log["capture"]["evicted"] == {"turns": 1, "observations": 4}


def test_audio_has_an_allowance_of_its_own_and_the_hello_is_never_counted(journal):
    audio = [m("AudioBuffer", voice_input_id=1, pcm=b"..")] * 10
    lists = [m("ListModelsRequest", request_id=n) for n in range(3, 8)]
    log = document(
        write_journal(journal, [opening(), Mark("here"), lists, audio], session_observations=3),
        coalesce=False,
    )
    kept = types(log)
    assert (kept["ListModelsRequest"], kept["AudioBuffer"]) == (3, 3)
    assert (kept["ConnectionReady"], kept["CreateAgentRequest"], kept["LogMarker"]) == (1, 1, 1)
    assert log["capture"]["evicted"] == {"turns": 0, "observations": 9}


def test_a_lowered_limit_applies_at_the_next_start_and_counters_carry_on(journal):
    write_journal(journal, [opening(), *(turn(n, 7) for n in range(3, 9))], turns=5)
    log = document(write_journal(journal, [], turns=2))
    assert turns(log) == ["1:7:7", "1:7:8"]
    assert log["capture"]["evicted"] == {"turns": 4, "observations": 8}


def test_a_straggler_does_not_bring_an_evicted_turn_back(journal):
    log = document(write_journal(journal, [opening(), turn(3, 7), turn(4, 7), done(3, 7)], turns=1))
    assert turns(log) == ["1:7:4"]
    assert "turn" not in log["events"][-1]


def test_a_request_id_that_is_used_again_and_again_gives_a_turn_each_time(journal):
    log = document(write_journal(journal, [opening(), *[turn(3, 7, "a")] * 600]))
    assert len(set(turns(log))) == 600


@pytest.mark.slow
def test_the_size_limit_holds_with_the_wal_and_takes_ended_connections_too(journal):
    sizes = []

    def sessions():
        for _ in range(40):
            yield [opening(), *(turn(n, 7, *noise(30)) for n in range(3, 23)), "hangup"]
            sizes.append(store.size_on_disk(journal))

    log = document(write_journal(journal, sessions(), journal_mb=1, per_batch=150), coalesce=False)
    assert 0.5 * 2**20 < max(sizes) <= 1.1 * 2**20
    assert len(log["events"]) + log["capture"]["evicted"]["observations"] == 40 * (7 + 20 * 32)
    assert set(Counter(event["turn"] for event in log["events"] if "turn" in event).values()) == {
        32
    }
    assert turns(log)[-1] == "40:7:22"
    assert len(log["agents"]) == len(log["capture"]["epochs"]) < 12


def test_as_a_last_resort_an_open_turn_goes_with_a_gap(journal):
    steps = [opening(), Mark("keep"), ask(3, 7, "?"), [token(3, 7, "x" * 10_000)] * 100]
    log = document(write_journal(journal, steps, journal_mb=1, per_batch=3), coalesce=False)
    (gap,) = [event["payload"] for event in log["events"] if event["type"] == "LogCaptureGap"]
    assert gap == {"reason": "overflow", "missed": log["capture"]["evicted"]["observations"]}
    assert (types(log)["LogMarker"], types(log)["SendMessageRequest"]) == (1, 0)


def test_after_that_the_oldest_markers_go(journal):
    marks = [Mark(f"{number:3} " + "x" * 10_000) for number in range(100)]
    log = document(write_journal(journal, marks, journal_mb=1))
    numbers = [int(event["payload"]["text"][:3]) for event in log["events"]]
    assert numbers == list(range(log["capture"]["evicted"]["observations"], 100))
    assert numbers[0] > 0


requests, agents = st.integers(3, 12), st.integers(7, 9)
steps = st.one_of(
    st.builds(ask, requests, agents, st.just("?")),
    st.builds(token, requests, agents, st.just("x")),
    st.builds(done, requests, agents),
    st.builds(error, requests, st.sampled_from([3004, 4001]), agents),
    st.builds(lambda r, a: m("CancelRequest", request_id=r, agent_id=a), requests, agents),
    st.builds(lambda r: m("ListModelsRequest", request_id=r), requests),
    st.just(m("AudioBuffer", voice_input_id=1, pcm=b"..")),
    st.integers(1, 2),
)


@settings(max_examples=40)
@given(st.lists(steps, min_size=20, max_size=80), st.tuples(*[st.integers(1, 6)] * 4))
@pytest.mark.slow
def test_retained_plus_evicted_is_recorded_and_turns_stay_whole(tmp_path_factory, steps, numbers):
    folder = tmp_path_factory.mktemp("retention")
    limits = dict(
        zip(("turns", "observations", "session_observations", "per_batch"), numbers, strict=True)
    )
    with (
        opened(write_journal(folder / "all.db", steps)) as everything,
        opened(write_journal(folder / "some.db", steps, **limits)) as some,
    ):
        kept = list(some.events())
        assert len(kept) == some.ledger.events
        assert len(kept) + some.ledger.evicted.observations == everything.ledger.events
        for row in some.turn_rows():
            assert [e.seq for e in some.turn_events(row.turn)] == [
                e.seq for e in everything.turn_events(row.turn)
            ]
        assert some.ledger.turns + some.ledger.evicted.turns == everything.ledger.turns
