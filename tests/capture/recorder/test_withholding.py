"""Paused and discarded words stay out when a later prompt brings them back."""

import json

import pytest

from tests.support import talk
from tests.support.game_talk import assistant, one_piece, system, townsfolk, user
from tests.support.journals import exported, stored_text, write_journal
from tests.support.model_talk import Play, read_turns
from tryll_capture.journal.write.records import Discard, Pause, Resume
from tryll_protocol.redaction.withheld import Withheld

PRIVATE = "I live at 4 Farthingale Row."
INN = system("You keep an inn. The ferry leaves at dawn.")
HIDINGS = {"pause": ([Pause()], [Resume()]), "discard": ([], [Discard(), Resume()])}


def hide(play, calls, hiding):
    before, after = HIDINGS[hiding]
    play.steps += before
    for messages, answer in calls:
        play.exchange(messages, answer)
    play.steps += after


def assert_nowhere(word, journal):
    assert word.encode() not in stored_text(journal) + exported(journal)


def prompt_of(turn):
    return [message.content for message in turn.nodes[0].prompt]


@pytest.mark.parametrize("hiding", HIDINGS)
def test_whole_messages_are_withheld_and_the_rest_is_kept(tmp_path, hiding):
    play, answer = Play(), "Farthingale is far. The ferry leaves at dawn."
    hide(play, [([INN, user(PRIVATE)], answer)], hiding)
    history = [INN, user(PRIVATE), assistant("Farthingale is far."), user("A room, please")]
    journal = play.exchange(history, "Upstairs.").journal(tmp_path)
    ((turn, _),) = read_turns(journal)
    assert prompt_of(turn) == [INN["content"], "[not recorded]", "[not recorded]", "A room, please"]
    assert (turn.has_withheld_words, turn.answer) == (True, "Upstairs.")
    assert_nowhere("Farthingale", journal)


@pytest.mark.parametrize("hiding", HIDINGS)
def test_lines_inside_a_template_are_withheld(tmp_path, hiding):
    template = "You write for {name}.\n{talk}\nWrite one line."
    first, private, last = one_piece(template, "Hattie", "Farmer", ["Hello.", PRIVATE, "Farewell."])
    play = Play().exchange(*first)
    hide(play, [private], hiding)
    journal = play.exchange(*last).journal(tmp_path)
    turn, _ = read_turns(journal)[-1]
    ending = (
        "- Farmer: [not recorded]\n- Hattie: [not recorded]\n- Farmer: Farewell.\nWrite one line."
    )
    assert prompt_of(turn)[1].endswith(ending)
    assert "Fact 7 of the valley" in prompt_of(turn)[1]
    assert_nowhere("Farthingale", journal)


def test_a_paused_answer_does_not_come_back_as_another_characters_input(tmp_path):
    first, second = townsfolk("You are {a}.", "{a} to {b}:", [PRIVATE, "Indeed."])
    play = Play()
    hide(play, [first], "pause")
    journal = play.exchange(*second).journal(tmp_path)
    assert read_turns(journal)[0][0].input == "[not recorded]"
    assert_nowhere("Farthingale", journal)


def test_what_is_said_anew_is_recorded(tmp_path):
    play = Play()
    hide(play, [([INN, user("Good evening")], "Welcome, stranger.")], "discard")
    play.exchange([INN, user("Good evening")], "Welcome, stranger.")
    play.exchange([INN, user("Good evening"), assistant("Welcome, stranger."), user("Ale")], "Aye.")
    first, second = play.turns(tmp_path)
    assert (first.input, first.answer) == ("Good evening", "Welcome, stranger.")
    assert not second.has_withheld_words


def test_they_stay_out_after_a_restart(tmp_path):
    play = Play()
    hide(play, [([INN, user(PRIVATE)], "I see.")], "pause")
    journal = play.journal(tmp_path)
    later = Play(epoch=2).exchange([system(f"He told you: {PRIVATE} Be kind."), user("Hi")], "Hi.")
    write_journal(journal, later.steps)
    assert prompt_of(read_turns(journal)[0][0])[0] == "He told you: [not recorded] Be kind."
    assert_nowhere("Farthingale", journal)


def test_token_ids_and_echoes_do_not_spell_them(tmp_path):
    play = Play().do(Pause())
    play.exchange(
        {"prompt": PRIVATE, "stream": False},
        {"done": True, "response": "I see.", "context": [7771]},
        "/api/generate",
    )
    play.do(Resume())
    asked = {"prompt": "Ale", "stream": False, "context": [7771]}
    play.exchange(asked, {"done": True, "response": "Aye.", "context": [7771, 2]}, "/api/generate")
    prompt = f"Tam: {PRIVATE}\nOdile: I see.\nTam: Ale\nOdile:"
    play.exchange(
        {"prompt": prompt}, {"stop": True, "content": "No.", "prompt": prompt}, "/completion"
    )
    journal = play.journal(tmp_path)
    assert [turn.answer for turn, _ in read_turns(journal)] == ["Aye.", "No."]
    assert_nowhere("[7771", journal)
    assert_nowhere("Farthingale", journal)


@pytest.mark.parametrize("hiding", HIDINGS)
def test_they_stay_out_of_a_tryll_prompt(tmp_path, hiding):
    prompt = [INN, user(PRIVATE), assistant("Farthingale, eh?"), user("A room")]
    node = {"_type": "GenerateNode", "name": "talk", "diagnostics": {"input": {"prompt": prompt}}}
    before, after = HIDINGS[hiding]
    private = [
        talk.ask(3, 7, PRIVATE),
        talk.token(3, 7, "Farthing"),
        talk.token(3, 7, "ale, eh?"),
        talk.done(3, 7),
    ]
    later = [talk.ask(4, 7, "A room"), talk.done(4, 7, debug_info=json.dumps({"nodes": [node]}))]
    journal = write_journal(tmp_path / "journal.db", [*before, *private, *after, *later])
    ((turn, _),) = read_turns(journal)
    assert prompt_of(turn) == [INN["content"], "[not recorded]", "[not recorded]", "A room"]
    assert_nowhere("Farthingale", journal)


@pytest.mark.parametrize(
    ("said", "resent", "kept"),
    [
        (
            "My pin is 4471",
            "Wren said 'my PIN is 4471' and left.",
            "Wren said '[not recorded]' and left.",
        ),
        ("Yes", "Wren: Yes\nYes men are dull.", "Wren: [not recorded]\nYes men are dull."),
        ("Wren", "Wren: Hello", "Wren: Hello"),
        (
            "私は東京の中野区に住んでいます。",
            "農夫：私は東京の中野区に住んでいます。次へ",
            "農夫：[not recorded]次へ",
        ),
        ("word " * 60 + "end", "A " + "word " * 60 + "end", "A [not recorded]"),
    ],
)
def test_a_sentence_is_found_however_it_is_wrapped(said, resent, kept):
    withheld = Withheld(b"key")
    withheld.add(said, is_answer=False)
    assert withheld.mask({"role": said, "content": resent}) == {"role": said, "content": kept}
    assert Withheld(b"another key", withheld.digests).mask(resent) == resent
