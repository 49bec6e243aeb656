"""Rules and search see what a player reads."""

import pytest

from tests.protocol.analysis.test_rules import verdicts
from tryll_protocol.analysis.search import Search
from tryll_protocol.analysis.typography import contains


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("I'm an AI", "I\u2019m an AI."),
        ("I\u2019m an AI", "i'm an\u00a0ai"),
        ("I'm an AI", "I\u02bcm  an\r\nAI"),
        ("I'm an AI", "I`m an \uff21\uff29"),
        ("I'm an AI", "I\u2019m an **AI**"),
        ("under the stairs", "_under_ the ***stairs***"),
        ("under the stairs", "under __the__ `stairs`"),
        ("under the stairs", "~~under~~ the <b><color=#f00>stairs</color></b>"),
        ("under the stairs", "[i]under[/i] the [wave amp=5]stairs[/wave]"),
        ("under the stairs", "un\u00adder the\u202fsta\u200birs"),
        ("well-known", "well\u2011known"),
        ("wait...", "Wait\u2026"),
        ("caf\u00e9", "CAFE\u0301"),
        ("楼梯下面", "在**楼梯**下面"),
        ("*sighs*", "*Sighs* Very well."),
        ("<think>", "<think>Hm."),
    ],
)
def test_rules_and_search_find_the_same_phrases(phrase, text):
    assert contains(text, phrase)
    assert Search(f'"{phrase}"').find([("answer", text)])


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("*sighs*", "She sighs."),
        ("irongate", "iron_gate"),
        ("\nPlayer:", "said the player: go"),
        *((mark, "I don't... well-known") for mark in "\n`*\u2019\u2026\u2014"),
    ],
)
def test_a_rule_can_be_about_the_marks_themselves(phrase, text):
    assert not contains(text, phrase)
    assert contains(text + phrase, phrase)


def test_a_match_is_placed_around_the_markup_inside_it():
    text = "<i>It</i> is *under* the <b>stairs</b>."
    ((start, end),) = Search('"under the stairs"').spans(text)
    assert text[start:end] == "under* the <b>stairs"


@pytest.mark.parametrize(
    ("rule", "answer"),
    [
        ('''must_not_match = "I'm an? AI"''', "I\u2019m an **AI**"),
        (r"must_not_match = '\d+ gold'", "**5**\u00a0gold"),
        (r"must_not_match = '\*\w+\*'", "*sighs*"),
        ("must_match = '^[^*]*$'", "*sighs*"),
        ("must_match = '(?s)^[ -~]*$'", "I\u2019m here"),
    ],
)
def test_a_pattern_sees_through_typography_only_if_it_has_words(rule, answer):
    assert not verdicts(rule, answer=answer)[0].passed
