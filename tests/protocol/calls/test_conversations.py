"""Requests are tied into conversations and turns by what they resend."""

import pytest

from tests.support.journals import document
from tests.support.model_talk import (
    STREAM_END,
    Play,
    call,
    completion,
    delta,
    lines,
    response,
    stream_head,
)
from tryll_capture.recorder.open_turns import WAIT_US

GUARD = "You are a guard."
BELL = {"role": "assistant", "content": "One moment.", "tool_calls": [call()]}
RUNG = {"role": "tool", "tool_call_id": "c1", "content": "It rang."}


def speakers(turns):
    """Each turn's conversation, as a letter."""
    agents = list(dict.fromkeys(turn.agent for turn in turns))
    return "".join("ABCDEFG"[agents.index(turn.agent)] for turn in turns)


def test_lore_may_change_and_history_slide_on_new_connections(tmp_path):
    play, history = Play(), []
    for n in range(6):
        history = [*history[-2:], f"Question {n}"]
        play.exchange(lines(*history, system=f"Lore{n} only{n}"), f"Answer {n}", on=n).close(on=n)
        history.append(f"Answer {n}")
    read = play.read(tmp_path)
    assert speakers([turn for turn, _ in read]) == "AAAAAA"
    assert not any(found for _, found in read)


def test_twins_who_talk_at_once_are_not_fused(tmp_path):
    play = Play().send(lines("Halt?", system=GUARD)).send(lines("Halt?", system=GUARD), on=2)
    play.receive(response(completion("Go.")), on=2).receive(response(completion("Stay.")))
    play.exchange(lines("Halt?", "Go.", "Where?", system=GUARD), "North.")
    play.exchange(lines("Halt?", "Stay.", "Why?", system=GUARD), "Orders.")
    play.exchange(lines("Halt?", system=GUARD), "Who?")
    assert speakers(play.turns(tmp_path)) == "ABBAC"


def test_the_same_words_from_two_characters_are_told_apart_by_their_prompts(tmp_path):
    play, smith = Play(), "A gruff smith with a long grudge."
    play.exchange(lines("Hi"), "Hello.").exchange(lines("Hi", system=smith), "Hello.")
    play.exchange(lines("Hi", "Hello.", "Bye", system=f"{smith} It rains."), "Bye.")
    play.exchange(lines("Hi", "Hello.", "Bye"), "Bye.")
    play.exchange(
        lines("Hi", "Hello.", "And you?", system="You are Tam, who runs the ferry."), "No"
    )
    assert speakers(play.turns(tmp_path)) == "ABBAC"


def test_shared_examples_tie_nobody(tmp_path):
    play = Play().exchange(lines("Example", "Its answer", "Hi", system=GUARD), "Go.")
    play.exchange(lines("Example", "Its answer", "Ho", system=GUARD), "Stay.")
    assert speakers(play.turns(tmp_path)) == "AB"


def test_a_game_may_edit_take_back_retry_and_cancel(tmp_path):
    play = Play().exchange(lines("Hi"), "*waves* Hello.")
    play.exchange(lines("Hi", "Hello.", "[lore] Sail?"), "No.")
    asked = lines("Hi", "Hello.", "Sail?", "No.", "Why?")
    play.exchange(asked, {"error": "busy"}, status=503).exchange(asked, "Fog.")
    play.exchange(asked, "Storm.").send(lines("Why?", "Storm.", "When?")).close()
    turns = play.exchange(lines("Why?", "Storm.", "When?", *lines("Well?")[1:]), "Noon.", on=2)
    turns = turns.turns(tmp_path)
    assert (speakers(turns), turns[-1].input) == ("AAAAAAA", "Well?")


def test_a_name_ties_whatever_is_sent_and_tags_its_own_turn(tmp_path):
    play = Play().exchange(lines("Hi"), "Aye.", "/as/Zo%C3%AB/v1/chat/completions")
    headers = {"x-tryll-CHARACTER": "Zo%C3%AB", "X-Tryll-Tags": "quest=fog, at=a%2Cb"}
    play.exchange(lines("Other", system=GUARD), "No.", headers=headers)
    play.exchange(lines("Hi", "Aye.", "Ho"), "Eh?", headers={"X-Tryll-Character": "Tam"})
    turns = play.turns(tmp_path)
    assert (speakers(turns), [turn.label for turn in turns]) == ("AAB", ["Zoë", "Zoë", "Tam"])
    assert [turn.tags for turn in turns] == [{}, {"quest": "fog", "at": "a,b"}, {}]
    assert turns[0].nodes[0].exchange.path == "/v1/chat/completions"


def test_one_name_may_answer_twice_at_once(tmp_path):
    play, body = Play(), {"stream": True, "messages": lines("Hi")}
    for on in (1, 2):
        play.send(body, headers={"X-Tryll-Character": "Tam"}, on=on).receive(stream_head(), on=on)
    for on, data in [(1, delta("a")), (2, delta("b")), (1, delta("c")), (2, STREAM_END)]:
        play.receive(data, on=on)
    turns = play.receive(STREAM_END).turns(tmp_path)
    said = [(turn.label, turn.answer, turn.status) for turn in turns]
    assert said == [("Tam", "ac", "success"), ("Tam", "b", "success")]


def test_links_and_plain_text_tie_requests_that_have_no_messages(tmp_path):
    play, done = Play(), {"status": "completed"}
    play.exchange({"input": "Hi"}, done | {"id": "r1"}, "/v1/responses")
    play.exchange({"prompt": "Hi"}, {"done": True, "context": [1, 2]}, "/api/generate")
    play.exchange({"prompt": "Tam: Hi\nOdile:"}, {"stop": True, "content": " Aye."}, "/completion")
    play.exchange({"input": "Ho", "previous_response_id": "r1"}, done, "/v1/responses")
    play.exchange({"prompt": "Ho", "context": [1, 2]}, {"done": True}, "/api/generate")
    play.exchange({"prompt": "Tam: Hi\nOdile: Aye.\nTam: Ho"}, {"stop": True}, "/completion")
    turns = play.turns(tmp_path)
    assert (speakers(turns), turns[-1].input) == ("ABCABC", "Ho")


@pytest.mark.parametrize("result", [RUNG, {"role": "tool", "content": "It rang."}])
def test_a_tool_loop_is_one_turn(tmp_path, result):
    play = Play().exchange(lines("Ring"), completion("One moment.", call(), prompt=20, output=5))
    play.at += 500_000
    play.exchange(lines("Ring", BELL, result), completion("Done.", prompt=30, output=2), on=2)
    play.exchange(lines("Ring", BELL, result, "Done.", "Thanks"), "Aye.")
    (turn, found), (after, _) = play.read(tmp_path)
    assert (turn.answer, turn.status, found) == ("One moment.\nDone.", "success", {})
    assert [node.answer for node in turn.nodes] == ["One moment.", "Done."]
    assert (turn.prompt_tokens, turn.output_tokens, turn.paused_ms) == (50, 7, 510)
    (made,) = turn.tool_calls
    assert (made.result, made.outcome, made.duration_ms) == ("It rang.", "resumed", 510)
    assert (after.agent, after.input) == (turn.agent, "Thanks")
    types = [event["type"] for event in document(play.journal(tmp_path))["events"]]
    assert types.count("TurnComplete") == 2


def test_a_call_that_gets_no_result_is_a_success_at_once(tmp_path):
    ((turn, found),) = Play().exchange(lines("Ring"), completion("", call())).read(tmp_path)
    assert (turn.is_successful, turn.complete, found) == (True, True, {})
    assert (turn.tool_calls[0].ok, turn.tool_calls[0].result, turn.pauses) == (True, None, [])


def test_a_result_that_comes_minutes_later_begins_a_turn(tmp_path):
    play = Play().exchange(lines("Ring"), completion("One moment.", call()))
    play.at += WAIT_US
    play.exchange(lines("Other", system=GUARD), "Hm.")
    turns = play.exchange(lines("Ring", BELL, RUNG), "Done.").turns(tmp_path)
    assert (speakers(turns), {turn.status for turn in turns}) == ("ABA", {"success"})


@pytest.mark.slow
def test_a_crowd_of_strangers_does_not_push_a_conversation_out(tmp_path):
    play = Play().exchange(lines("Hi"), "Aye.").exchange(lines("Hi", "Aye.", "Ho"), "Eh?")
    for n in range(300):
        play.exchange(lines(f"Bark {n}", system=GUARD), "Hm.")
    turns = play.exchange(lines("Ho", "Eh?", "Bye"), "Bye.").turns(tmp_path)
    assert turns[0].agent == turns[-1].agent
