import pytest

from tryll_protocol.calls.sanitise import CREDENTIAL, MAX_TEXT, Sanitiser
from tryll_protocol.providers.model import NOT_RECORDED
from tryll_protocol.redaction.omissions import LEFT_OUT
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.resending.removed import has_loss, matches, with_stand_ins


@pytest.mark.parametrize(
    ("recorded", "live", "expected"),
    [
        ("A room?", "A room?", True),
        ("A room?", "A room? Now.", False),
        ("I am <redacted>. A room?", "I am ilsa@example.org. A room?", True),
        ("I am <redacted>. A room?", "I am ilsa@example.org. A meal?", False),
        ("I am <redacted>. A room?", "I am REDACTED. A room?", True),
        ("<redacted> or <redacted>", "one\nor two or three", True),
        ("a<redacted>b<redacted>c", "acb", False),
        ("ab<redacted>bc", "abc", False),
        ("a.*<redacted>", "abc", False),
        (f"He said: {NOT_RECORDED}", "He said: anything", True),
        (f"Key {CREDENTIAL}", "Key sk-1", True),
        (LEFT_OUT, "A whole prompt", True),
    ],
)
def test_a_removed_value_matches_any_value(recorded, live, expected):
    assert matches(recorded, live) is expected


@pytest.mark.parametrize(
    "live", ["x" * (MAX_TEXT + 1), f"See data:image/png;base64,{'A' * 80} here"], ids=len
)
def test_what_the_recorder_cuts_is_a_loss_that_matches_the_whole(live):
    recorded = Sanitiser().text(live)
    assert recorded != live
    assert matches(recorded, live)
    assert has_loss([recorded])


def test_a_secret_is_sent_as_a_stand_in_that_tells_nothing():
    lines = [Redactor().text(f"I am {name}@example.org") for name in ("al", "bartholomew")]
    assert not has_loss(lines)
    assert with_stand_ins({"<redacted>": lines, "n": 1}) == {
        "REDACTED": ["I am REDACTED"] * 2,
        "n": 1,
    }


@pytest.mark.parametrize(
    "value", [Redactor(all_text=True).text("Ahoy"), LEFT_OUT, NOT_RECORDED, {"a_left_out": True}]
)
def test_whole_texts_have_no_stand_in(value):
    assert has_loss({"messages": [value]})


def test_json_that_was_spelt_anew_matches_what_it_was():
    live = '{ "from": "ilsa@example.org", "pin_code": 4821, "says": ["A room?"] }'
    recorded = '{"from":"<redacted>","pin_code":"<redacted>","says":["A room?"]}'
    assert matches(recorded, live)
    assert not matches(recorded, live.replace("room", "meal"))
    assert not matches(recorded, "A room?")
