import pytest

from tryll_protocol.why.wording import Wording, most_unusual, sentences


@pytest.mark.parametrize(
    ("phrase", "text", "found"),
    [
        ("poisoned the well", "He POISONED the well.", "POISONED the well"),
        ("poisoned the well", "The well was poisoned, they say.", "well was poisoned"),
        ("poisoned the well", "He poisons our wells.", "poisons our wells"),
        ("poisoned the well", "The well is deep.", None),
        ("poisoned the well", "Poisoned! " + "Far too many words between. " * 3 + "Well.", None),
        ("key", "A monkey has the keys.", "keys"),
        ("barrel", "The land is barren.", None),
        ("12 pennies", "It is 120 pennies.", None),
        ("it is", "So it is.", "it is"),
        ("отравил колодец", "Тобин отравил колодец.", "отравил колодец"),
        ("井戸に毒", "トビンが井戸に毒を入れた。", "井戸に毒"),
        ("🐉", "Here be 🐉.", "🐉"),
    ],
)
def test_words_are_found_in_near_wording(phrase, text, found):
    span = Wording(phrase).find(text)
    assert (span and text[slice(*span)]) == found


def test_one_changed_word_is_a_source_but_not_the_same_statement():
    wording = Wording("four silver pennies")
    assert wording.find("six silver pennies")
    assert not wording.is_said_in("six silver pennies")


def test_sentences_end_where_a_reader_would_end_them():
    text = 'Mr. Pell said "No." Is it 3.5 miles? Yes\n1. Be brief.'
    expected = ['Mr. Pell said "No."', "Is it 3.5 miles?", "Yes", "1. Be brief."]
    assert [text[start:end] for start, end in sentences(text)] == expected


def test_the_most_unusual_words_are_those_that_other_answers_lack():
    others = ["Welcome, weary traveller. Sit down."] * 3
    assert most_unusual("Welcome, weary traveller. Mind the red ox.", others) == "Mind the red"
