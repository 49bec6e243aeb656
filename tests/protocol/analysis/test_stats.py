"""Side calls, the mean wait and cost, added up."""

import pytest

from tests.support.model_turns import model_call, summary
from tryll_protocol.analysis.stats import stats_of
from tryll_protocol.analysis.where import sort_field, worst_first
from tryll_protocol.errors import TryllError
from tryll_protocol.turns.price import Price

MINUTE_MS = 60_000


def cent(minute, **fields):
    node = model_call(prompt_tokens=10_000, output_tokens=0)
    return summary(node, at=minute * MINUTE_MS, **{"price": Price(1, 1)} | fields)


def test_a_side_call_costs_but_is_no_turn_and_no_characters():
    calls = [cent(0), cent(1, kind="summary"), cent(2)]
    stats = stats_of(calls)
    (odile,), (summaries,), (day,) = stats.groups, stats.side_calls, stats_of(calls, "day").groups
    assert (stats.turns, odile.turns, odile.cost_usd) == (2, 2, 0.02)
    assert (summaries.key, summaries.turns, summaries.cost_usd) == ("summary", 1, 0.01)
    assert (day.turns, day.side_calls, day.cost_usd, day.cost_per_turn_usd) == (2, 1, 0.03, 0.015)
    assert stats_of(calls, any_kind=True).turns == 3


def test_an_hour_of_play_leaves_out_breaks_and_counts_each_tester():
    calls = [cent(minute, recording=tester) for minute in (0, 3, 200, 202) for tester in "ab"]
    assert stats_of(calls).whole.cost_per_hour_usd == pytest.approx(0.08 * 60 / 10)


def test_an_unknown_price_is_counted_and_never_summed():
    some, none = stats_of([cent(0), cent(1, price=None)]), stats_of([cent(1, price=None)])
    assert (some.whole.cost_usd, some.whole.unpriced) == (0.01, 1)
    assert (none.whole.cost_usd, none.whole.cost_per_turn_usd) == (None, None)


def test_the_mean_wait_adds_up_when_only_some_turns_tell_their_parts():
    timed = summary(model_call(duration_ms=3000, prefill_ms=400, decode_ms=600))
    whole = stats_of([timed, summary()]).whole
    assert list(whole.mean_wait().values()) == [1000, None, 200, 300, 0, 500]
    assert whole.duration_mean_ms == 2000


def test_sorting_puts_the_worst_first_and_the_unknown_last():
    turns = [summary(id=str(ms), ttft_ms=ms, score=ms) for ms in (None, 20, 900)]
    assert [turn.id for turn in worst_first(turns, sort_field("TTFT"))] == ["900", "20", "None"]
    assert [turn.id for turn in worst_first(turns, sort_field("score"))] == ["20", "900", "None"]
    with pytest.raises(TryllError, match="cannot sort by 'model'"):
        sort_field("model")
