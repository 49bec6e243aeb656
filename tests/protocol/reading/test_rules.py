"""`[reading]` corrects what is already recorded."""

import pytest

from tests.support.game_talk import played, said, system, user
from tryll_capture.recordings.opening import open_source
from tryll_capture.recordings.reader import TurnReader
from tryll_capture.settings import load_settings
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.errors import FormatError

RULES = """
[reading]
speaker = "npc={name};"
player = "<<{text}>>"
speech = ["SAY {text} END", '"say":"{text}"']
summary = "diary entry"
"""


def settings_with(tmp_path, text, encoding="utf-8"):
    (tmp_path / "tryll.toml").write_text(text, encoding=encoding)
    return load_settings(tmp_path / "tryll.toml")


@pytest.fixture
def journal(tmp_path):
    return played(
        ([system("npc=maren;hp=3"), user("x=1 <<Any bread?>> y=2")], "MOOD 3 SAY None today. END"),
        ([system("Write a diary entry."), user("Bread ran out.")], "A poor day."),
    ).journal(tmp_path)


def test_rules_apply_at_once_and_ids_stay(tmp_path, journal):
    with open_source(journal, settings_with(tmp_path, "")) as source:
        before = list(TurnReader(source).summaries())
    with open_source(journal, settings_with(tmp_path, RULES)) as source:
        reader = TurnReader(source)
        talk, diary = reader.summaries()
        assert [turn.id for turn in reader.turns(Filter(character="Maren"))] == [talk.id]
        (warning,) = source.warnings()
    assert (talk.input, said(talk)) == ("Any bread?", [("maren", "None today.")])
    assert ([turn.kind for turn in before], diary.kind) == (["dialogue"] * 2, "summary")
    assert [turn.id for turn in before] == [talk.id, diary.id]
    assert "line 5" in warning
    assert "say" in warning


def test_lines_can_be_ignored(tmp_path):
    journal = played(([system("A baker."), user("HP 3 of 9\nAny bread?")], "No.")).journal(tmp_path)
    with open_source(
        journal, settings_with(tmp_path, '[reading]\nignore = "HP {any} of"')
    ) as source:
        assert [turn.input for turn in TurnReader(source).turns()] == ["Any bread?"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('speeker = "{name}"', "did you mean 'speaker'"),
        ('speaker = "You are"', "needs {name}"),
        ('player = "{line}"', "has {line}"),
        ("player = 3", "in quotes"),
        ('player = "{name}{text}"', "fixed text between"),
    ],
)
def test_a_wrong_rule_names_its_line(tmp_path, line, complaint):
    with pytest.raises(FormatError) as error:
        settings_with(tmp_path, f'# mine\nredact = true\n[reading]\nrating = "x"\n{line}\n')
    assert "line 5" in str(error.value)
    assert complaint in str(error.value)


def test_a_rule_can_keep_a_line_whole(tmp_path):
    calls = [([system("You are Odile."), user(f"Hint: {hint}")], "Hm.") for hint in ("red", "big")]
    settings = settings_with(tmp_path, '[reading]\nplayer = "{text}"')
    with open_source(played(*calls).journal(tmp_path), settings) as source:
        assert [turn.input for turn in TurnReader(source).summaries()] == ["Hint: red", "Hint: big"]
