from random import Random
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from tests.support.noisy_runs import on_average
from tryll_protocol.analysis.findings import Finding
from tryll_protocol.analysis.rules import Rule
from tryll_protocol.analysis.summary import summary_of
from tryll_protocol.comparison import chance, result
from tryll_protocol.comparison.causes import first_difference
from tryll_protocol.comparison.pairing import TIE, Pairing, Prompting, gather, pair_up, tie_of
from tryll_protocol.comparison.resampling import lines_to_repeat
from tryll_protocol.comparison.samples import Sampler
from tryll_protocol.turns.price import Price
from tryll_protocol.turns.turn import (
    Exchange,
    Hit,
    Node,
    PromptMessage,
    Retrieval,
    ToolCall,
    Turn,
    TurnError,
)

POLITE = Rule(name="polite", must_not_contain=("fool",))
BROKEN = 'breaks the rule "polite"'


def sample(line="Ahoy", *, findings=(), **fields):
    usual = {
        "id": "1:7:3", "epoch": 1, "agent_id": 7, "label": "", "character": "Maren",
        "first_seq": 1, "last_seq": 2, "started_at": 0, "status": "success", "complete": True,
        "input": line, "answer": "Aye.", "has_diagnostics": True,
    }  # fmt: skip
    return Played(Turn(**usual | fields), list(findings))


class Played(NamedTuple):
    turn: Turn
    findings: list[Finding]


def prompting(tie, played, sampler):
    samples = [sampler.sample(summary_of(*each), lambda _, t=each.turn: t) for each in played]
    return Prompting(str(tie), "Maren", "Ahoy", samples)


def compare(pairs, rule=POLITE):
    sampler = Sampler([rule])
    lines = [[prompting(n, side, sampler) for side in pair] for n, pair in enumerate(pairs)]
    difference = first_difference(*(side[0].turn for side in pairs[0]))
    return result.compare(Pairing(lines, [], []), lambda *_: difference, sampler.rate_rules)


WELL = sample()
SILENT = sample(answer=" ")
FAILED = sample(status="error", errors=[TurnError(message="out of memory")])
CALLED = sample(tool_calls=[ToolCall(name="check_stock")])
RUDE = sample(answer="Aye, fool.")
BUSY = sample(status="error", nodes=[Node(name="a", exchange=Exchange(dialect="", status=503))])
DROPPED = sample(status="disconnected", complete=False)
CUT_OFF = sample(status="cancelled", answer="You fool")


def found(kind, **fields):
    return sample(findings=[Finding(kind, "why")], **fields)


@pytest.mark.parametrize(
    ("before", "after", "verdict", "reasons"),
    [
        ([WELL], [WELL], "same", []),
        ([WELL], [sample(answer="Nay.")], "changed", []),
        ([WELL], [FAILED], "unsure", ["now fails: out of memory"]),
        ([WELL], [FAILED] * 5, "regressed", ["now fails in 5 of 5 samples: out of memory"]),
        ([WELL], [SILENT] * 5, "regressed", ["now says nothing in 5 of 5 samples"]),
        ([FAILED], [WELL], "changed", []),
        ([FAILED] * 5, [WELL], "improved", ["no longer fails"]),
        ([FAILED], [FAILED], "same", []),
        ([WELL], [RUDE], "unsure", [f'now {BROKEN}: the answer contains "fool"']),
        ([WELL], [found("no_hits")], "regressed", ["now has the finding no_hits: why"]),
        ([CALLED], [WELL] * 5, "regressed", ["now does not call check_stock in 5 of 5 samples"]),
        ([CALLED, WELL], [WELL], "changed", []),
        ([WELL], [CALLED] * 5, "changed", []),
        ([WELL], [FAILED, WELL, WELL], "changed", []),
        ([WELL], [FAILED, WELL, FAILED], "unsure", ["now fails in 2 of 3 samples: out of memory"]),
        ([WELL], [CUT_OFF], "changed", []),
        ([FAILED] * 5, [CUT_OFF], "changed", []),
        ([WELL], [found("model_loaded"), found("queued")], "same", []),
        ([WELL], [BUSY, WELL], "same", []),
        ([CUT_OFF], [found("no_hits")], "changed", []),
        ([WELL], [DROPPED], "unsure", ["now fails: the connection dropped before the turn ended"]),
        ([WELL], [found("cache_miss")], "same", []),
        (
            [WELL],
            [found("cache_miss", model="big")],
            "unsure",
            ["now has the finding cache_miss: why"],
        ),
        ([sample(has_diagnostics=False)], [found("no_hits")], "same", []),
        ([sample(answer="Hi, <redacted>.")], [sample(answer="Hi, Ilsa.")], "same", []),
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
        return compare(pairs, replace(POLITE, at_least=0.9)).regressed

    assert (regressed(2), regressed(15)) == (False, True)


def test_the_worst_pairs_come_first():
    comparison = compare([([WELL], [WELL]), ([FAILED] * 9, [WELL]), ([WELL], [RUDE] * 9)])
    assert [pair.verdict for pair in comparison.pairs] == ["regressed", "improved", "same"]


def test_many_lines_are_evidence_for_each_other():
    assert compare([([WELL], [SILENT])] * 8).counts["regressed"] == 8
    few = compare([([WELL], [SILENT]), *[([WELL], [WELL])] * 7])
    assert (few.regressed, few.counts["unsure"]) == (False, 1)
    assert "1 pair may be worse by chance" in str(few)


def test_cost_is_compared_where_it_is_known():
    def costing(tokens):
        node = Node(name="a", prompt_tokens=tokens, output_tokens=0, exchange=Exchange(dialect=""))
        return sample(nodes=[node], price=Price(input=1000, output=0))

    (cost,) = compare([([costing(100)], [costing(300)])] * 8).characters[0].figures
    assert (str(cost), cost.verdict) == (
        "cost_usd: $0.10 -> $0.30, 3.00x (3.00x to 3.00x)",
        "changed",
    )
    assert compare([([WELL], [WELL])] * 8).characters[0].figures == []


def test_with_no_rules_an_answer_that_stands_out_is_said_again():
    def played(odd):
        answers = [odd.get(n, [sample(answer=f"Room {n} is free.")]) for n in range(40)]
        return {str(n): prompting(n, each, Sampler()) for n, each in enumerate(answers)}

    def repeated(odd, extra_calls=0):
        return lines_to_repeat(played({}), played(odd), Sampler(), extra_calls)

    assert repeated({}) == set()
    assert repeated({7: [RUDE]}) == repeated({7: [RUDE] * 2}, 99) == {"7"}
    assert repeated({7: [RUDE]}, 99) == repeated({7: [RUDE] * 9}) == set()
    assert repeated({7: [RUDE, sample(answer="Room 7 is free.")]}) == set()


def test_a_few_lines_that_are_all_reworded_are_not_pursued_for_long():
    def repeated(*answers):
        before = {"1": prompting(1, [sample(answer="Aye.")], Sampler())}
        after = {"1": prompting(1, [sample(answer=answer) for answer in answers], Sampler())}
        return lines_to_repeat(before, after, Sampler(), 0)

    assert (repeated("No.", "No."), repeated("No.", "Hm, well.")) == ({"1"}, set())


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


def paired(before, after):
    return pair_up(*(gather({}, side, Sampler(), None) for side in (before, after)))


def ids(line):
    return [each.id for each in line.samples]


def test_a_redacted_line_pairs_with_the_whole_one():
    a = [summary("a1", "I am <redacted>."), summary("a2", "Bye")]
    b = [summary("b1", "You are Ilsa."), summary("b2", "I am Ilsa.")]
    assert [(ids(old), ids(new)) for old, new in paired(a, b).pairs] == [(["a1"], ["b2"])]


def test_too_little_is_no_pass_unless_a_rerun_chose_it():
    a = [summary(f"a{n}", f"Line {n}", "Pip" if n == 3 else "Maren") for n in range(4)]

    def shortfall(b):
        return "".join(result.compare(paired(a, b), lambda *_: None).inconclusive)

    assert "only 1 of A's 4 turns" in shortfall([summary("b", "Line 0")])
    assert "no turn of Pip" in shortfall([summary(f"b{n}", f"Line {n}") for n in range(3)])
    assert shortfall([summary("b", "Line 0"), summary("c", "Line 3", "Pip")]) == ""
    assert shortfall([summary("b", "Line 0", of=a[0])]) == ""


def test_turns_pair_by_their_tie_or_else_by_character_and_input():
    a = [summary("a1", "Hi"), summary("a2", "Hi"), summary("a3", "Oil?"), summary("a4", "Bye")]
    b = [
        summary("b1", "Hi", of=a[1]),
        summary("b2", "Hi", of=a[1]),
        summary("b3", " oil? ", "MAREN"),
        summary("b4", "Bye", "Pip"),
        summary("b5", "Hi"),
    ]
    pairs, only_a, only_b = paired(a, b)
    assert [(ids(old), ids(new)) for old, new in pairs] == [
        (["a2"], ["b1", "b2"]),
        (["a3"], ["b3"]),
        (["a1"], ["b5"]),
    ]
    assert [ids(line) for line in only_a + only_b] == [["a4"], ["b4"]]


def test_equal_ids_alone_are_no_tie():
    assert paired([summary("1:7:3", "Hi")], [summary("1:7:3", "Bye")]).pairs == []


def test_intervals_have_their_known_values():
    # The sign test's ranks, and for no event in ten Wilson's bound of z^2 / (10 + z^2).
    ranks = [chance.of_median_ratio(range(1, n + 1)) for n in (2, 6, 9, 20, 100)]
    assert ranks == [None, (1, 6), (2, 8), (6, 15), (40, 61)]
    assert chance.of_median_ratio([1, 2, 4]) == pytest.approx((0.357, 11.19), rel=0.01)
    low, high = chance.of_rate_difference(0, 0, (10, 10), 0.95)
    assert (low, high) == pytest.approx((-0.2775, 0.2775), abs=1e-4)


def test_longer_answers_are_not_a_slower_server():
    short = sample(duration_ms=500, ttft_ms=100, output_tokens=20)
    long = sample(duration_ms=1700, ttft_ms=100, output_tokens=80)
    slow = sample(duration_ms=1700, ttft_ms=100, output_tokens=20)
    assert not compare([([short], [long])] * 8).regressed
    assert compare([([short], [slow])] * 8).regressed
    assert not compare([([short], [slow])] * 2).regressed


@pytest.mark.parametrize("noise", [{"slips": 0.05}, {"tempting": 6}])
def test_noise_is_seldom_called_a_regression_and_costs_little(noise):
    outcome = on_average(Random(1), **noise)
    assert outcome.regressed <= 0.05
    assert outcome.calls_per_line < 1.1


@pytest.mark.parametrize(
    "change",
    [{"slowdown": 2.5}, {"broken": 1}, {"samples": 5, "slips": 0.02, "worse_slips": 0.6}],
)
def test_a_real_change_is_seen_through_the_noise(change):
    assert on_average(Random(1), runs=40, **change).regressed >= 0.95
