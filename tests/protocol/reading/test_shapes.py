"""Many shapes of traffic are read rightly, and no shape or fault costs a call."""

import pytest

from tests.support.game_shapes import GAMES, TIDY, misread
from tests.support.game_talk import assistant, played, said, system, user
from tests.support.model_talk import Play, delta, stream_head
from tryll_capture.journal.write.records import Pause, Resume


@pytest.mark.parametrize("shape", GAMES)
def test_a_games_shape_is_read(tmp_path, shape):
    assert misread(GAMES[shape], tmp_path) == []


@pytest.mark.parametrize("chat", TIDY)
def test_a_tidy_chat_is_read_as_it_is(tmp_path, chat):
    assert misread(TIDY[chat], tmp_path) == []


@pytest.mark.parametrize(
    "step",
    [
        "clues._index_of",
        "links._score",
        "links.answer_keys",
        "speech.split_reasoning",
        "read.read_kind",
        "read.read_input",
    ],
)
def test_a_guess_that_raises_loses_nothing(tmp_path, monkeypatch, step):
    monkeypatch.setattr(f"tryll_protocol.reading.{step}", lambda *_: 1 / 0)
    first = [system("You are Odile."), user("Hello")]
    second = [*first, assistant("Aye!"), user("A secret of mine")]
    play = played((first, "Aye!")).do(Pause()).exchange(second, "Hm.").do(Resume())
    turns = play.exchange([*second, assistant("Hm."), user("Bye")], "Go.").turns(tmp_path)
    assert [(turn.input, turn.answer, turn.status) for turn in turns] == [
        ("Hello", "Aye!", "success"),
        ("Bye", "Go.", "success"),
    ]
    assert turns[1].nodes[0].prompt[3].content == "[not recorded]"


@pytest.mark.parametrize("piece", ["a", "a: ", ".", " « ", '"', "(", '{"a":', "\n", "Aa: Bb.\n"])
def test_a_long_run_of_one_mark_is_kept(tmp_path, piece):
    text = piece * (20_000 // len(piece)) + "x:"
    (turn,) = played(([system(text), user(text)], text)).turns(tmp_path)
    assert (turn.answer, turn.nodes[0].prompt[1].content) == (text, text)


@pytest.mark.parametrize(
    ("written", "arguments"),
    [("'oak', 3", ["oak", 3]), ("oak, far away", ["oak", "far away"]), (r'"\ud800"', [r"\ud800"])],
)
def test_a_commands_arguments_need_not_be_json(tmp_path, written, arguments):
    (turn,) = played(([system("You are Pip."), user("Go")], f"Aye. !go({written})")).turns(tmp_path)
    assert (said(turn), turn.tool_calls[0].arguments) == ([("Pip", "Aye.")], arguments)


def test_an_answer_that_has_only_begun_is_no_rating(tmp_path):
    asked = {"stream": True, "max_tokens": 4, "messages": [system("Say yes or no."), user("Well?")]}
    (turn,) = Play().send(asked).receive(stream_head(), delta("Yes")).turns(tmp_path)
    assert (turn.kind, turn.answer) == ("dialogue", "Yes")
