import pytest

from tryll_protocol.resending.nearest import Ageing, NearestIndex

LINES = ["Have you a room?", "What does supper cost?", "When does the ferry leave?", "Is it safe?"]
ANSWERS = ["Up the stairs, by the lamp.", "Two coins, with bread.", "At dawn, if at all.", "No."]
RULES = "".join(f"Rule {n}: the traveller and the ferry stay in the room. " for n in range(200))


def nearest(recorded, *live):
    """The number of the nearest recorded line, for each live one."""
    before, now = Ageing(), Ageing()
    index = NearestIndex(before.asked(line) for line in recorded)
    return [index.ranked(now.asked(line))[0] for line in live]


@pytest.mark.parametrize("end", ["\n", " ", ""])
def test_a_template_counts_for_nothing(end):
    def prompts(persona, lines):
        return [f"{RULES}She is {persona}{end}He says: {line}{end}{RULES}" for line in lines]

    assert nearest(prompts("kind", LINES), *prompts("a rude pirate", LINES[::-1])) == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("recorded", "live"),
    [
        (["Is there a room?", "Hello"], "Hullo!"),
        (["部屋はありますか。", "船はいつ出ますか。"], "船は何時に出ますか"),
        (["Есть комната?", "Когда уходит паром?"], "Парома долго ждать?"),
        (["I am <redacted>.", "What was redacted?"], "redacted"),
    ],
)
def test_a_line_may_be_reworded_in_any_language(recorded, live):
    assert nearest(recorded, live) == [1]


def test_the_first_wins_when_nothing_is_alike():
    assert nearest(LINES, "Zzz", "") == [0, 0]


def test_a_line_may_be_asked_again_and_again():
    assert nearest(LINES, *["The ferry? Quickly."] * 6) == [2] * 6


def test_a_history_inside_the_prompt_fades():
    def talk(numbers):
        ageing, history = Ageing(), "- Farmer: Good day.\n"
        for number in numbers:
            history += f"- Farmer: {LINES[number]}\n"
            yield ageing.asked(f"{RULES}\n{history}Answer as Wenna.")
            ageing.answered(ANSWERS[number])
            history += f"- Wenna: {ANSWERS[number]}\n"

    index = NearestIndex(talk([0, 1, 2, 3]))
    assert [index.ranked(ages)[0] for ages in talk([3, 1, 2])] == [3, 1, 2]
