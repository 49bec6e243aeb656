import pytest

from tests.support.planted import Planted
from tryll_protocol.why.experiment import AnswerCount, Experiment, fisher

EXACT = {"rate_with": 1, "rate_without": 0}


@pytest.mark.parametrize(
    "model",
    [
        Planted(**EXACT),
        Planted(causes=2, **EXACT),
        Planted(causes=3, **EXACT),
        Planted(causes=2, needs_all=True, **EXACT),
        Planted(decoys=3, **EXACT),
        Planted(is_the_player=True, **EXACT),
        Planted(parts=2, **EXACT),
        Planted(parts=600, **EXACT),
        Planted(budget=24, **EXACT),
    ],
    ids=repr,
)
def test_a_planted_cause_is_found(model):
    assert model.score(2)["right"] == 2


def test_noise_seldom_misleads():
    counts = Planted().score(20)
    assert counts["right"] >= 18
    assert not counts["wrong"]


@pytest.mark.parametrize(("rate", "verdict"), [(1, "no_one_part"), (0, "seldom")])
def test_no_cause_is_an_answer_too(rate, verdict):
    assert Planted(causes=0, rate_with=rate).score(2)[verdict] == 2


@pytest.mark.parametrize("budget", [1, 5, 9, 13, 21])
def test_it_keeps_to_any_budget_and_claims_nothing_unconfirmed(budget):
    cause, experiment = Planted(budget=budget, **EXACT).run(seed=1)
    found = experiment.outcome
    assert experiment.trials <= budget
    assert found.verdict == "undecided" or (found.parts, found.without.of >= 5) == (cause, True)


def test_the_players_line_stays_until_the_rest_is_cleared():
    experiment, trials = Experiment([1] * 10, last=[9]), []
    while (left_out := experiment.next_trial()) is not None:
        trials.append(left_out)
        experiment.record(9 not in left_out)
    first = next(index for index, trial in enumerate(trials) if 9 in trial)
    assert set().union(*trials[:first]) == set(range(9))
    assert experiment.outcome.parts == [9]


def test_a_prompt_with_no_parts_has_no_cause():
    experiment = Experiment([])
    while experiment.next_trial() is not None:
        experiment.record(True)
    assert experiment.outcome.verdict == "no_one_part"


def test_fishers_test_gives_the_lady_tasting_tea_her_odds():
    assert fisher(AnswerCount(4, 4), AnswerCount(0, 4)) == pytest.approx(1 / 70)
    assert fisher(AnswerCount(3, 4), AnswerCount(1, 4)) == pytest.approx(17 / 70)


def test_rare_words_clear_no_part():
    counts = Planted(parts=12, causes=0, rate_with=0.15).score(20)
    assert counts["seldom"] >= 15
    assert not counts["no_one_part"]
