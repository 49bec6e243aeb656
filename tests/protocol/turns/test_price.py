"""What a turn costs. genai-prices' own sum is the judge of ours."""

from datetime import UTC, datetime

import genai_prices
import pytest

from tests.support.model_turns import model_call, summary
from tryll_protocol.turns.details import dollars
from tryll_protocol.turns.price import Price, price_for

LOCAL = "http://127.0.0.1:4000"
COUNTS = {"prompt_tokens": 1000, "output_tokens": 100}


@pytest.mark.parametrize("prompt", [5000, 200_000, 200_001])
@pytest.mark.parametrize("hour", [3, 18])
@pytest.mark.parametrize(
    ("upstream", "model"),
    [
        ("https://api.openai.com", "gpt-4o-mini-2024-07-18"),
        ("https://api.anthropic.com", "claude-sonnet-4-5"),
        ("https://generativelanguage.googleapis.com", "gemini-2.5-pro"),
        ("https://api.deepseek.com", "deepseek-chat"),
    ],
)
def test_list_prices_follow_tiers_caches_and_the_time_of_day(upstream, model, hour, prompt):
    counts = {"cached_tokens": 2000, "cache_write_tokens": 500, "output_tokens": 300}
    node = model_call(model=model, prompt_tokens=prompt, **counts)
    turn = summary(node, upstream=upstream, at=hour * 3_600_000)
    usage = genai_prices.Usage(
        input_tokens=prompt, cache_read_tokens=2000, cache_write_tokens=500, output_tokens=300
    )
    when = datetime.fromtimestamp(turn.started_at / 1000, UTC)
    listed = genai_prices.calc_price(
        usage, model, provider_api_url=upstream, genai_request_timestamp=when
    )
    assert turn.cost_usd == pytest.approx(float(listed.total_price))


@pytest.mark.parametrize(
    ("upstream", "node"),
    [
        ("https://api.openai.com", model_call(model="no-such-model", **COUNTS)),
        ("https://api.openai.com", model_call(model="gpt-4o")),
        ("https://api.openai.com", model_call(model="gpt-4o", first_audio_ms=300, **COUNTS)),
        (LOCAL, model_call(model="deepseek-r1", **COUNTS)),
        (LOCAL, model_call(model="gpt-oss-20b", **COUNTS)),
        (LOCAL, model_call(model="gpt-3.5-turbo", prefill_ms=40, **COUNTS)),
        (LOCAL, model_call("ollama.chat", model="gpt-3.5-turbo", **COUNTS)),
    ],
)
def test_what_is_not_known_is_not_zero(upstream, node):
    assert summary(node, upstream=upstream).cost_usd is None


def test_a_closed_model_behind_a_gateway_has_its_makers_price():
    turn = summary(model_call(model="openai/gpt-4o-mini", **COUNTS), upstream=LOCAL)
    assert turn.cost_usd == pytest.approx((1000 * 0.15 + 100 * 0.6) / 1e6)


def test_the_users_price_wins_and_the_closest_name_is_taken():
    prices = {"*": Price(9, 9), "GPT-4o*": Price(1, 2, cached=0.5), "gpt-4": Price(0, 0)}
    node = model_call(model="gpt-4o-mini", cached_tokens=400, **COUNTS)
    turn = summary(node, price=price_for(node.model, prices))
    assert turn.cost_usd == pytest.approx((600 + 200 + 200) / 1e6)
    assert (price_for("gpt-4", prices), price_for("other", {})) == (Price(0, 0), None)


def test_a_small_cost_does_not_read_as_nothing():
    assert [*map(dollars, (0.000214, 0.05, 1234.5, 0))] == [
        "$0.00021",
        "$0.050",
        "$1,234.50",
        "$0.00",
    ]
