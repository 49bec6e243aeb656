"""Which side calls served a turn, and which step kept the player waiting."""

from tests.support.model_turns import model_call, summary
from tryll_protocol.analysis.timeline import timeline


def call(id, kind, at, length, **fields):
    return summary(model_call(duration_ms=length), id=id, kind=kind, at=at, **fields)


def test_a_spoken_exchange_runs_from_the_players_words_to_the_first_sound():
    turn = call("line", "dialogue", 12_000, 3000, ttft_ms=200)
    around = [
        call("old line", "dialogue", 7000, 900),
        call("old voice", "speech", 9000, 900),
        call("ears", "transcription", 10_000, 1800),
        call("lore", "embedding", 11_850, 100),
        turn,
        call("voice", "speech", 12_700, 400),
        call("memory", "summary", 15_100, 6000),
        call("next ears", "transcription", 22_000, 500),
    ]
    found = timeline(turn, around)
    awaited = {"ears": True, "lore": True, "line": True, "voice": True, "memory": False}
    assert {step.turn: step.is_awaited for step in found.steps} == awaited
    assert found.sentence == (
        "3.1 s from the player's words to the first sound;"
        " the slow step is transcription ears, with 1.8 s"
    )


def test_time_between_the_calls_is_the_games():
    turn = call("line", "dialogue", 0, 500)
    found = timeline(turn, [call("voice", "speech", 3000, 300)])
    assert (found.slowest, found.wait_ms) == ("", 3300)
    assert "the game, between the calls, with 2.5 s" in found.sentence


def test_a_call_that_runs_beside_the_turn_is_not_its_slow_step():
    turn = call("line", "dialogue", 4000, 900)
    assert timeline(turn, [call("memory", "summary", 0, 9000)]).slowest == "line"


def test_a_turn_that_no_call_served_has_none():
    turn = call("line", "dialogue", 20_000, 500)
    assert timeline(turn, [call("lore", "embedding", 0, 50), turn]) is None
