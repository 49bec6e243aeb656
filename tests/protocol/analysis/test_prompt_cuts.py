"""Cut prompts, from counts like Ollama's. tests/real measures this on Ollama itself."""

import pytest

from tests.support.model_turns import chat, found_in, model_call, model_turn
from tryll_protocol.analysis.prompt_cuts import why_cuts_cannot_be_told

CHINESE = "渡船在黎明时分离开守灯人数着每一盏灯"


def asked(prompt, counted, dialect="ollama.chat", context=None, **fields):
    parameters = {"num_ctx": context} if context else {}
    node = model_call(dialect, prompt=prompt, prompt_tokens=counted, parameters=parameters)
    return model_turn(node, **fields)


def cut_in(turn, *earlier):
    return found_in(turn, *earlier).get("prompt_cut", "")


@pytest.mark.parametrize(
    ("counted", "context", "is_cut"),
    [
        (600, 600, True),
        (512, None, True),
        (4095, None, True),
        (2050, None, True),
        (512, 4096, False),
        (500, 512, False),
        (511, None, False),
    ],
)
def test_a_count_that_fills_the_context_is_a_cut(counted, context, is_cut):
    said = cut_in(asked(chat("?", system=CHINESE * 20), counted, context=context))
    assert ("dropped the start of the system message" in said) == is_cut


def test_a_round_count_means_nothing_from_a_server_that_refuses_long_prompts():
    assert not cut_in(asked(chat("?", system=CHINESE * 20), 512, "openai.chat"))


@pytest.mark.parametrize("text", [CHINESE, "เรือข้ามฟากออกตอนรุ่งสาง", "паром уходит на рассвете"])
def test_a_count_below_any_tokenisers_is_a_cut_on_any_server(text):
    assert "of at least" in cut_in(asked(chat(f"{text} " * 400), 700, "openai.chat"))


def test_an_earlier_rate_tells_how_much_was_lost_and_which_messages():
    lines = [f"{n}{CHINESE}" for n in range(15)]
    before = asked(chat(*lines[:9]), 385, id="1:1:1")
    said = cut_in(asked(chat(*lines), 478, id="1:1:2"), before)
    assert "it read 478 tokens of about 62" in said
    assert 'dropped about 4 messages from the start of the history, up to "3渡' in said
    assert not cut_in(asked(chat(*lines[:13]), 552), before)


def test_a_first_history_that_ends_just_short_of_the_context_is_probably_cut():
    assert "probably cut" in cut_in(asked(chat(*[CHINESE] * 15), 490))
    assert not cut_in(asked(chat(*[CHINESE] * 15), 620))


def test_a_growing_history_may_pass_through_a_round_count():
    lines = [f"{n} " + "word " * 30 for n in range(13)]
    assert not cut_in(asked(chat(*lines), 512), asked(chat(*lines[:11]), 434))


def test_a_template_that_grows_while_its_count_stalls_is_cut():
    first, second = (asked(chat(f"{n} {CHINESE * n}"), 700, "openai.chat") for n in (30, 34))
    assert (cut_in(first), bool(cut_in(second, first))) == ("", True)


def test_a_prompt_is_compared_with_the_turn_that_it_follows():
    lines = ["word " * 30] * 5
    followed = asked(chat(*lines[:3]), 300, "openai.chat", id="1:1:1")
    between = asked(chat("Another player speaks."), 20, "openai.chat", id="1:1:2")
    turn = asked(chat(*lines), 290, "openai.chat", id="1:1:3", follows="1:1:1")
    assert cut_in(turn, followed, between)


@pytest.mark.parametrize(
    ("fingerprint", "counted", "is_blind"),
    [("fp_ollama", None, True), ("fp_ollama", 40, False), ("fp_7a", None, False)],
)
def test_ollama_without_a_count_cannot_be_judged(fingerprint, counted, is_blind):
    response = {"system_fingerprint": fingerprint}
    turn = model_turn(model_call(response=response, prompt=chat("?"), prompt_tokens=counted))
    assert ("include_usage" in why_cuts_cannot_be_told(turn)) == is_blind
