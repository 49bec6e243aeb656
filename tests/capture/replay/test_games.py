"""Prompts in the shapes that games send, with no names given, replayed at another time of day."""

import pytest

from tests.support.model_talk import CHAT, Play

WORLD = "".join(f"The valley's fact number {n} is worth knowing.\n" for n in range(30))
CAST = {"Ysolde": "ferrywoman", "Anselm": "monk"}
LINES = ["Good day.", "Is the ford safe?", "Who keeps the toll?", "What do I owe you?"]
REWORDED = {0: "Good day.", 3: "How much do I owe?", 1: "A safe ford, is it?", 2: "The toll?"}


def message(role, content):
    return {"role": role, "content": content}


def persona(name, hour):
    return f"{WORLD}You are {name}, a {CAST[name]}. You know {' and '.join(CAST)}. It is {hour}."


def chat(name, hour, talk):
    roles = ["user", "assistant"] * len(talk)
    return [message("system", persona(name, hour)), *map(message, roles, talk)]


def all_user_lines(name, hour, talk):
    pairs = [f"Wren to {name}", f"{name} to Wren"] * len(talk)
    said = [message("user", f"{pair}: {line}") for pair, line in zip(pairs, talk, strict=False)]
    return [message("system", persona(name, hour)), *said, message("user", f"{name} to Wren:")]


def one_message(name, hour, talk):
    speakers = ["Farmer", name] * len(talk)
    said = "\n".join(f"- {who}: {line}" for who, line in zip(speakers, talk, strict=False))
    text = (
        f"{WORLD}You write for {name}.\n## The talk\n{said}\n## Orders\nWrite {name}'s next line."
    )
    return [
        message("system", f"You write for a farming game. It is {hour}."),
        message("user", text),
    ]


def answer(name, number):
    return f"{name} has thought of {['barley', 'lanterns', 'herons', 'thunder'][number]}."


def recorded(shape):
    play = Play()
    for name in CAST:
        talk = []
        for number, line in enumerate(LINES):
            play.exchange(shape(name, 7 + number, [*talk, line]), answer(name, number))
            talk += [line, answer(name, number)]
    return play


def converse(game, shape, name, lines):
    talk = []
    for line in lines:
        body = {"model": "small", "messages": shape(name, 23, [*talk, line])}
        reply = game.post(CHAT, json=body)
        assert reply.status_code == 200, reply.text
        talk += [line, reply.json()["choices"][0]["message"]["content"]]
    return talk[1::2]


each_shape = pytest.mark.parametrize("shape", [chat, all_user_lines, one_message])


@each_shape
def test_the_same_lines_get_each_characters_own_answers(replay_of, shape):
    game = replay_of(recorded(shape))
    for name in reversed(CAST):
        assert converse(game, shape, name, LINES) == [answer(name, n) for n in range(len(LINES))]
    assert game.remarks == []


@each_shape
def test_other_words_in_another_order_get_the_nearest(replay_of, shape):
    game = replay_of(recorded(shape), nearest=True, loop=True)
    for name in reversed(CAST):
        expected = [answer(name, number) for number in REWORDED]
        assert converse(game, shape, name, REWORDED.values()) == expected
