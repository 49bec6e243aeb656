"""Which recorded answer a request to a model server gets."""

import pytest

from tests.support.journals import opened
from tests.support.model_talk import CHAT, Play, call, completion, lines
from tryll_capture.recordings.reader import TurnReader
from tryll_protocol.providers.model import NOT_RECORDED
from tryll_protocol.redaction.redactor import Redactor

RULES = "You play a villager of Fogmere. Stay in character, and keep to two sentences. " * 4
LINES = ["Have you a room?", "What does supper cost?", "When does the ferry leave?"]


def said(game, messages, prefix=""):
    """The answer's words, or the replay's own error."""
    body = game.post(prefix + CHAT, json={"model": "small", "messages": messages}).json()
    return body["error"]["message"] if "error" in body else body["choices"][0]["message"]["content"]


def chats(*exchanges):
    """Each is the messages, the answer, and perhaps a prefix for the path."""
    play = Play()
    for messages, answer, *prefix in exchanges:
        play.exchange(messages, answer, "".join(prefix) + CHAT)
    return play


def test_a_line_gets_its_answers_in_order_and_each_once(replay_of):
    def hello(minute):
        return lines("Hello", system=f"You run the ferry. It is 10:{minute}.")

    game = replay_of(chats((hello(11), "First"), (hello(12), "Second"), (hello(13), "Third")))
    assert [said(game, hello(minute)) for minute in (40, 41, 42)] == ["First", "Second", "Third"]
    assert said(game, hello(43)) == "replay: no further recording of this line; try --loop"


def test_the_same_line_goes_by_its_history(replay_of):
    game = replay_of(
        chats(
            (lines("A room?", "Five coins.", "Yes"), "Upstairs."),
            (lines("Supper?", "Two coins.", "Yes"), "Sit down."),
        )
    )
    edited = "You are Odile, who runs the ferry. Be brief."
    assert said(game, lines("Supper?", "Two coins.", "Yes", system=edited)) == "Sit down."


@pytest.mark.parametrize("prefix", ["/to/talk", "/to/talk/as/Odile", "/as/Odile/to/talk"])
def test_a_path_may_name_a_server(replay_of, prefix):
    game = replay_of(chats((lines("Hello"), "Aye.", "/as/Odile")))
    assert said(game, lines("Hello"), prefix) == "Aye."
    assert game.get(f"{prefix}/v1/models").json()["data"][0]["id"] == "small"


@pytest.mark.parametrize("nearest", [False, True])
def test_a_name_that_was_not_recorded_gets_nobodys_answer(replay_of, nearest):
    game = replay_of(chats((lines("Hello", system=RULES), "Halt.", "/as/North")), nearest=nearest)
    assert "no recording of this character" in said(game, lines("Hello", system=RULES), "/as/South")
    assert said(game, lines("Hello", system=RULES), "/as/north") == "Halt."


@pytest.mark.parametrize("nearest", [False, True])
def test_a_character_that_its_prompts_name_must_be_named(replay_of, nearest):
    def hello(who):
        return lines("Hello", system=f"{RULES}You are {who}.")

    game = replay_of(chats((hello("Maren, a smith"), "Busy.", "/as/Maren")), nearest=nearest)
    assert "no recording of this character" in said(game, hello("Tobin. Maren is your sister"))
    assert said(game, hello("Maren, a rude pirate with a parrot")) == "Busy."


def test_characters_with_no_names_are_known_by_what_stays_in_their_prompts(replay_of):
    def asked(work, weather, line):
        return lines(line, system=f"{RULES}Your work is {work}. The weather is {weather}.")

    game = replay_of(
        chats(
            (asked("the gate", "wet", "Hello"), "Halt."),
            (asked("the oven", "wet", "Hello"), "Bread?"),
            (asked("the gate", "wet", "Who goes?"), "Nobody."),
        )
    )
    assert said(game, asked("the oven", "fine", "Hello")) == "Bread?"
    assert "no recording of this line" in said(game, asked("the oven", "fine", "Who goes?"))
    assert "of this character" in said(game, lines("Hello", system="Tend the bees, and hum."))


def result(system, id, *history):
    called = {"role": "assistant", "content": None, "tool_calls": [call(id=id)]}
    given = {"role": "tool", "tool_call_id": id, "content": "live"}
    return lines(*history, "Alarm!", called, given, system=system)


@pytest.mark.parametrize("ids", [("c1", "c2"), ("c1", "c1")])
def test_two_tool_loops_are_kept_apart(replay_of, ids):
    guards = list(zip(["Guard the gate.", "Watch the tower."], ids, strict=True))
    play = Play()
    for system, id in guards:
        play.exchange(lines("Alarm!", system=system), completion(None, call(id=id)))
        play.exchange(result(system, id), f"Done: {system}")
    game = replay_of(play)
    for system, _ in guards:
        said(game, lines("Alarm!", system=system))
    assert "no answer to these tool results" in said(game, result("Bake some bread.", "c1"))
    for system, id in reversed(guards):
        assert said(game, result(system, id)) == f"Done: {system}"


def test_a_substitute_goes_on_with_its_tool_loop(replay_of):
    system = "Guard the gate."
    play = chats(
        (lines("Alarm, alarm", system=system), completion(None, call())),
        (lines("Alarm, alarm", *result(system, "c1")[2:], system=system), "Rung."),
    )
    game = replay_of(play, nearest=True)
    assert said(game, lines("Alarm!", system=system)) is None
    assert said(game, result(system, "c1")) == "Rung."


def test_a_request_with_no_prompt_is_known_by_the_answer_that_it_follows(replay_of):
    def answer(id, words):
        message = {"type": "message", "content": [{"type": "output_text", "text": words}]}
        return {"id": id, "status": "completed", "output": [message]}

    play = Play()
    for who, line in ("gate", "Who goes?"), ("oven", "Any bread?"):
        first = {"instructions": f"Mind the {who}.", "input": "Hello"}
        play.exchange(first, answer(who, "Aye."), "/v1/responses")
        second = {"previous_response_id": who, "input": line}
        play.exchange(second, answer(f"{who}2", "No."), "/v1/responses")
    game = replay_of(play)

    def status(follows, line):
        body = {"model": "other", "previous_response_id": follows, "input": line}
        return game.post("/v1/responses", json=body).status_code

    assert [status("oven", "Who goes?"), status("gate", "Who goes?")] == [404, 200]


def test_a_redacted_recording_answers_the_real_words(replay_of, tmp_path):
    def talk(address):
        system = f"You keep an inn for {address}."
        return [lines(f"I am {address}. {line}", system=system) for line in LINES]

    play = chats(*zip(talk("ilsa@example.org"), "ABC", strict=True))
    with opened(play.journal(tmp_path)) as source:
        turns = list(TurnReader(source, Redactor()).turns())
    assert "ilsa@" not in repr(turns)
    game = replay_of(turns)
    assert [said(game, each) for each in talk("bo@example.org")[::-1]] == ["C", "B", "A"]
    assert game.remarks == []


def test_withheld_words_match_anything(replay_of):
    game = replay_of(
        chats(
            (lines(NOT_RECORDED, NOT_RECORDED, "And then?"), "Home."),
            (lines(f"Scene: {NOT_RECORDED}\nHe says: Bye"), "Farewell."),
        )
    )
    assert said(game, lines("Scene: a secret\nor two\nHe says: Bye")) == "Farewell."
    assert said(game, lines("A secret", "Hush.", "And then?")) == "Home."


@pytest.mark.parametrize(
    "prompt",
    [
        lambda persona, line: lines(f"{RULES}She is {persona}.\nHe says: {line}\n", system=""),
        lambda persona, line: lines("Go on.", system=f"{RULES}She is {persona}.\nHe says: {line}"),
    ],
    ids=["in one user message", "in the system prompt"],
)
def test_nearest_finds_the_line_in_an_edited_template(replay_of, prompt):
    play = chats(*((prompt("kind", line), line.upper(), "/as/Wenna") for line in LINES))
    game = replay_of(play, nearest=True, loop=True)
    live = ["The ferry, when?", "Supper costs what?", "A room, please", "The ferry!"]
    answers = [said(game, prompt("a rude pirate", line), "/as/Wenna") for line in live]
    assert answers == [LINES[number].upper() for number in (2, 1, 0, 2)]


def test_nearest_keeps_to_the_character_that_a_template_names(replay_of):
    def prompt(who, line):
        return lines(f"{RULES}Write a line for {who}.\nThe farmer says: {line}", system="Be brief.")

    play = chats(
        (prompt("Wenna", LINES[0]), "Upstairs.", "/as/Wenna"),
        (prompt("Bram", LINES[2]), "At dawn.", "/as/Bram"),
    )
    assert said(replay_of(play, nearest=True), prompt("Wenna", LINES[2])) == "Upstairs."


def test_a_prompt_that_the_server_made_is_matched_by_its_messages(replay_of):
    asked, prompt = {"messages": lines("A room?")}, {"prompt": "<<Odile's ferry>> ~A room?~ >>"}
    play = Play().exchange(asked, prompt, "/apply-template")
    game = replay_of(play.exchange(prompt, {"content": "Aye.", "stop": True}, "/completion"))
    applied = game.post("/apply-template", json=asked).json()
    assert game.post("/completion", json=applied).json()["content"] == "Aye."
