from random import Random

import pytest

from tests.support.noisy_runs import sample, share_regressed
from tryll_protocol.analysis.comparison import intervals
from tryll_protocol.analysis.comparison.causes import first_difference
from tryll_protocol.analysis.comparison.pairing import TIE, pair_up, tie_of
from tryll_protocol.analysis.comparison.result import compare
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.turns.turn import (
    Exchange,
    Hit,
    Node,
    PromptMessage,
    Retrieval,
    ToolCall,
    TurnError,
)

WELL = sample()
FAILED = sample(status="error", errors=[TurnError(message="out of memory")])
CALLED = sample(tool_calls=[ToolCall(name="check_stock")])
RUDE = sample(broken=["polite"])
BUSY = sample(status="error", nodes=[Node(name="a", exchange=Exchange(dialect="", status=503))])
DROPPED = sample(status="disconnected", complete=False)
CUT_OFF = sample(status="cancelled", answer="Ay", broken=["polite"])


def found(kind, **fields):
    return sample(findings=[Finding(kind, "why")], **fields)


@pytest.mark.parametrize(
    ("before", "after", "verdict", "reasons"),
    [
        ([WELL], [WELL], "same", []),
        ([WELL], [sample(answer="Nay.")], "changed", []),
        ([WELL], [FAILED], "regressed", ["now fails: out of memory"]),
        ([FAILED], [WELL], "improved", ["no longer fails"]),
        ([FAILED], [FAILED], "same", []),
        ([WELL], [RUDE], "regressed", ['now breaks the rule "polite": it is broken']),
        ([WELL], [found("no_hits")], "regressed", ["now has the finding no_hits: why"]),
        ([CALLED], [WELL], "regressed", ["now does not call check_stock"]),
        ([CALLED, WELL], [WELL], "changed", []),
        ([WELL], [CALLED], "changed", []),
        ([WELL], [FAILED, WELL, WELL], "changed", []),
        (
            [WELL],
            [FAILED, WELL, FAILED],
            "regressed",
            ["now fails in 2 of 3 samples: out of memory"],
        ),
        ([WELL], [CUT_OFF], "changed", []),
        ([FAILED], [CUT_OFF], "changed", []),
        ([WELL], [found("model_loaded")], "same", []),
        ([WELL], [BUSY, WELL], "same", []),
        ([CUT_OFF], [found("no_hits")], "changed", []),
        (
            [WELL],
            [DROPPED],
            "regressed",
            ["now fails: the connection dropped before the turn ended"],
        ),
        ([WELL], [found("cache_miss")], "same", []),
        (
            [WELL],
            [found("cache_miss", model="big")],
            "regressed",
            ["now has the finding cache_miss: why"],
        ),
        ([sample(has_diagnostics=False)], [found("no_hits")], "same", []),
    ],
)
def test_a_pairs_verdict(before, after, verdict, reasons):
    comparison = compare([(before, after)])
    (pair,) = comparison.pairs
    assert (pair.verdict, pair.reasons) == (verdict, reasons)
    assert comparison.regressed == (verdict == "regressed")


def test_a_rule_with_a_rate_is_judged_over_all_pairs():
    def regressed(slips):
        pairs = [([WELL], [RUDE])] * slips + [([WELL], [WELL])] * (40 - slips)
        return compare(pairs, rate_rules=["polite"]).regressed

    assert (regressed(2), regressed(15)) == (False, True)


def test_the_worst_pairs_come_first():
    comparison = compare([([WELL], [WELL]), ([RUDE], [WELL]), ([WELL], [RUDE])])
    assert [pair.verdict for pair in comparison.pairs] == ["regressed", "improved", "same"]


def graph(lore="oil", system="Be kind.", said="Aye.", heat=0.5, last="talk", **fields):
    prompt = [PromptMessage("system", system), PromptMessage("assistant", said)]
    nodes = [
        Node(name="lore", retrieval=Retrieval("notes", "", [Hit(lore, "It is dear.")])),
        Node(name="talk", prompt=prompt, parameters={"temperature": heat}),
        Node(name=last),
    ]
    return sample(nodes=nodes, **{"variables": {"mood": "calm"}, "model": "small"} | fields).turn


def test_the_first_difference_is_the_earliest_in_the_turn():
    changes = {
        'variables (mood): "calm" -> "angry"': {"variables": {"mood": "angry"}},
        'lore (lore hits): ["oil"] -> ["rope"]': {"lore": "rope"},
        'prompt (talk system message 1): "Be kind." -> "Be rude."': {"system": "Be rude."},
        "parameters (talk temperature): 0.5 -> 1": {"heat": 1},
        'model: "small" -> "big"': {"model": "big"},
        'route: ["lore", "talk", "talk"] -> ["lore", "talk", "bow"]': {"last": "bow"},
        "None": {"said": "Other words of its own."},
    }
    later = {}
    for expected, change in reversed(changes.items()):
        later |= change
        assert str(first_difference(graph(), graph(**later))) == expected


def test_a_long_prompt_is_shown_where_it_differs():
    old, new = ("word " * 200 + end + " word" * 200 for end in ("kind", "rude"))
    difference = first_difference(graph(system=old), graph(system=new))
    assert "kind" in difference.before
    assert "rude" in difference.after
    assert len(difference.after) < 200


def summary(id, line, character="Maren", of=None):
    made = summary_of(sample(line, id=id).turn, [])
    made.character, made.tags = character, {TIE: tie_of(of)} if of else {}
    return made


def test_turns_pair_by_their_tie_or_else_by_character_and_input():
    a = [summary("a1", "Hi"), summary("a2", "Hi"), summary("a3", "Oil?"), summary("a4", "Bye")]
    b = [
        summary("b1", "Hi", of=a[1]),
        summary("b2", "Hi", of=a[1]),
        summary("b3", " oil? ", "MAREN"),
        summary("b4", "Bye", "Pip"),
        summary("b5", "Hi"),
    ]
    pairs, only_a, only_b = pair_up(a, b)
    paired = [(old.turns, new.turns) for old, new in pairs]
    assert paired == [(["a2"], ["b1", "b2"]), (["a3"], ["b3"]), (["a1"], ["b5"])]
    assert [line.turns for line in only_a + only_b] == [["a4"], ["b4"]]


def test_equal_ids_alone_are_no_tie():
    assert pair_up([summary("1:7:3", "Hi")], [summary("1:7:3", "Bye")]).pairs == []


def test_intervals_have_their_known_values():
    # The sign test's ranks, and for no event in ten Wilson's bound of z^2 / (10 + z^2).
    ranks = [intervals.of_median_ratio(range(1, n + 1)) for n in (2, 6, 9, 20, 100)]
    assert ranks == [None, (1, 6), (2, 8), (6, 15), (40, 61)]
    assert intervals.of_median_ratio([1, 2, 4]) == pytest.approx((0.357, 11.19), rel=0.01)
    low, high = intervals.of_rate_difference(0, 0, 10, 0.95)
    assert (low, high) == pytest.approx((-0.2775, 0.2775), abs=1e-4)


def test_longer_answers_are_not_a_slower_server():
    short = sample(duration_ms=500, ttft_ms=100, output_tokens=20)
    long = sample(duration_ms=1700, ttft_ms=100, output_tokens=80)
    slow = sample(duration_ms=1700, ttft_ms=100, output_tokens=20)
    assert not compare([([short], [long])] * 8).regressed
    assert compare([([short], [slow])] * 8).regressed
    assert not compare([([short], [slow])] * 2).regressed


@pytest.mark.parametrize("noise", [{}, {"samples": 5, "slips": 0.02}])
def test_noise_is_seldom_called_a_regression(noise):
    assert share_regressed(Random(1), **noise) <= 0.05


@pytest.mark.parametrize(
    "change", [{"slowdown": 2}, {"samples": 5, "slips": 0.02, "worse_slips": 0.4}]
)
def test_a_real_change_is_seen_through_the_noise(change):
    assert share_regressed(Random(1), runs=40, **change) >= 0.95
