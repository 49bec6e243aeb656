import pytest

from tryll_protocol import patterns
from tryll_protocol.errors import FormatError
from tryll_protocol.patterns import Pattern


@pytest.mark.parametrize(
    ("source", "text", "spans"),
    [
        ("Hi {s}", "Hi x Hi {s}", [(5, 11)]),
        (r"(?i)\N{DIGIT ONE}{2}|a{,2}b", "11 AAB", [(0, 2), (3, 6)]),
        (r"(?<=a)(b)\1|x*", "abb", [(1, 3)]),
    ],
)
def test_pythons_syntax_keeps_its_meaning(source, text, spans):
    assert Pattern(source).spans(text) == spans


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("a(", "is not a regular expression"),
        ("(" * 2000 + ")" * 2000, "is nested too deeply"),
        ("(a{9999}){9999}", "repeats more than"),
    ],
    ids=["unclosed", "deep", "large"],
)
def test_a_bad_one_is_named(source, cause):
    with pytest.raises(FormatError, match=f"^rule 2 '.{{,70}}' {cause}"):
        Pattern(source, "rule 2")


def test_one_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_S", 0.05)
    with pytest.raises(FormatError, match="takes more than"):
        Pattern("^(a|aa)+$").search("a" * 90 + "!")
