"""Paused and discarded words stay out when a later prompt brings them back."""

import json

import pytest

from tests.support import talk
from tests.support.game_shapes import GAMES
from tests.support.game_talk import assistant, one_piece, system, townsfolk, user
from tests.support.journals import exported, stored_text, write_journal
from tests.support.model_talk import (
    CHAT,
    STREAM_END,
    Play,
    call,
    completion,
    delta,
    read_turns,
    stream_head,
)
from tryll_capture.journal.write import withheld_file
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


@pytest.mark.parametrize("hiding", HIDINGS)
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    ("shape", "kept"),
    [
        ("scene, ru", "проводник в горах"),
        ("scene, zh", "一位山里的向导"),
        ("scene, unmarked state", "Place: the gate"),
        ("valley, stars", "Fact 7 of the valley"),
        ("valley, ja", "次の台詞を書いてください"),
        ("tavern, text", "Scenario: an inn"),
        ("tavern, ChatML", "An inn at the pass."),
        ("tavern, closing note", "Stay in character."),
    ],
)
def test_a_games_history_is_withheld_and_its_template_is_kept(tmp_path, shape, kept, first, hiding):
    """The calls from `first` to the second are hidden."""
    steps, play = GAMES[shape], Play()
    before, after = HIDINGS[hiding]
    for n, step in enumerate(steps[:3]):
        play.steps += before if n == first else after if n == 2 else []
        step.play(play)
    journal = play.journal(tmp_path)
    turn, _ = read_turns(journal)[-1]
    assert kept in "\n".join(prompt_of(turn))
    assert steps[2].right["input"] in turn.input
    for step in steps[first:2]:
        assert_nowhere(step.right["input"], journal)
        assert_nowhere(step.answer.strip("- ")[:9], journal)


NOTE = {"name": "Quillon Farthingale", "street": "Улица Фартингейл, дом четыре"}


def in_gemini(role, part):
    return {"role": role, "parts": [part]}


@pytest.mark.parametrize("hiding", HIDINGS)
@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"messages": [assistant(None) | {"tool_calls": [call("note", json.dumps(NOTE))]}]}),
        (CHAT, {"messages": [system(json.dumps({"heard": f"Hm\n{PRIVATE}"})), user("Hi")]}),
        (CHAT, {"messages": [INN, user(f"{PRIVATE}\nA room, please")]}),
        (CHAT, {"messages": [INN, user(f"The guest once said: {PRIVATE}")]}),
        (CHAT, {"messages": [INN, user(PRIVATE), user("Hello?")]}),
        (
            "/v1/messages",
            {"messages": [assistant([{"type": "tool_use", "name": "note", "input": NOTE}])]},
        ),
        ("/v1/messages", {"system": [{"type": "text", "text": PRIVATE}], "messages": [user("Hi")]}),
        (
            "/v1beta/models/m:generateContent",
            {
                "contents": [
                    in_gemini("user", {"text": PRIVATE}),
                    in_gemini("model", {"functionCall": {"name": "note", "args": NOTE}}),
                    in_gemini(
                        "user",
                        {"functionResponse": {"name": "note", "response": {"name": "Farthingale"}}},
                    ),
                    in_gemini("model", {"text": "Noted."}),
                    in_gemini("user", {"text": "Hi"}),
                ]
            },
        ),
        ("/v1/responses", {"input": [user(PRIVATE), assistant("Hm."), user("Hi")]}),
        ("/api/v1/generate", {"memory": PRIVATE, "prompt": "Tam: Hi\nOdile:"}),
        ("/v1/embeddings", {"input": ["Hi", PRIVATE]}),
        ("/v1/audio/speech", {"input": "for Farthingale Row is far"}),
        ("/v1/audio/speech", {"input": "I shall write to Farthingale and"}),
        (CHAT, {"messages": [assistant("Farthingale is lovely."), user("Hi")]}),
    ],
)
def test_they_stay_out_in_each_dialect_and_spelling(tmp_path, path, body, hiding):
    asked, noting = [INN, user(PRIVATE)], call("note", json.dumps(NOTE))
    result = {"role": "tool", "tool_call_id": "c1", "content": '{"name": "Farthingale"}'}
    answer = (
        "Take a cart, for Farthingale Row is far. Farthingale *sighs* is lovely. "
        "I shall write to Farthingale and tell them."
    )
    play = Play()
    looped = [*asked, assistant(None) | {"tool_calls": [noting]}, result]
    hide(play, [(asked, completion(None, noting)), (looped, answer)], hiding)
    journal = play.exchange(body, {}, path).journal(tmp_path)
    assert b"[not recorded]" in exported(journal)
    for word in ("Farthingale", "Фартингейл", json.dumps("Ф")[2:-1]):
        assert_nowhere(word, journal)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_summary_may_not_copy_them(tmp_path, is_streamed):
    play, summary = Play(), f"A guest came. {PRIVATE} He left."
    hide(play, [([INN, user(PRIVATE)], "I see.")], "pause")
    asked = [system("Summarize this."), user(f"Tam: {PRIVATE}\nOdile: I see.")]
    if is_streamed:
        play.send({"stream": True, "messages": asked})
        play.receive(stream_head(), *(delta(f"{word} ") for word in summary.split()), STREAM_END)
    else:
        play.exchange(asked, summary)
    journal = play.exchange([system(f"You recall: {summary}"), user("Hi")], "Hi.").journal(tmp_path)
    (turn, _), _ = read_turns(journal)
    assert (turn.answer.strip(), turn.status) == (
        "A guest came. [not recorded] He left.",
        "success",
    )
    assert_nowhere("Farthingale", journal)


def test_an_answer_that_a_pause_cut_in_two_does_not_come_back(tmp_path):
    play = Play().send({"stream": True, "messages": [INN, user("Where?")]})
    play.receive(stream_head(), delta("Go to ")).do(Pause()).receive(delta("Farthingale "))
    play.do(Resume()).receive(delta("at once."), STREAM_END)
    play.exchange(
        [INN, user("Where?"), assistant("Go to Farthingale at once."), user("Why?")], "Go."
    )
    assert_nowhere("Farthingale", play.journal(tmp_path))


@pytest.mark.parametrize(
    ("paused", "anew"),
    [
        ("I need a room.", "Well I need a room for two."),
        ("Could you please tell me a secret?", "Could you please tell me the time?"),
        (PRIVATE, PRIVATE),
        ("Note: I am tired, and I am cold.", "Note: I am tired, and I am cold."),
        ("Yes", "Yes. Thank you."),
    ],
)
def test_a_new_line_is_recorded_though_it_is_like_a_paused_one(tmp_path, paused, anew):
    play = Play()
    hide(play, [([INN, user(paused)], "Hm.")], "pause")
    assert play.exchange([INN, user(anew)], "Aye.").turns(tmp_path)[0].input == anew


def test_a_persona_and_tools_that_were_quoted_are_kept(tmp_path):
    play, persona = Play(), system("Tell all that the ferry leaves at dawn and is full.")
    answer = completion("The ferry leaves at dawn.", call("sell", '{"item": "oak"}'))
    hide(play, [([persona, user("When?")], answer)], "pause")
    tools = [{"function": {"name": "sell", "parameters": {"enum": ["oak"]}}}]
    play.exchange({"messages": [persona, user("Hi")], "tools": tools}, "Hi.")
    assert b"[not recorded]" not in exported(play.journal(tmp_path))


def test_a_paused_tryll_tool_call_stays_out(tmp_path):
    arguments = json.dumps(NOTE)
    earlier = assistant("") | {"tool_calls": [{"name": "note", "arguments_json": arguments}]}
    node = {"_type": "ToolCallNode", "diagnostics": {"input": {"prompt": [INN, earlier]}}}
    noting = talk.node_event(3, 7, "tool_call", tool_name="note", arguments_json=arguments)
    paused = [Pause(), talk.ask(3, 7, "Hi"), noting, talk.done(3, 7), Resume()]
    later = [talk.ask(4, 7, "A room"), talk.done(4, 7, {"nodes": [node]})]
    assert_nowhere("Farthingale", write_journal(tmp_path / "journal.db", [*paused, *later]))


def test_a_discard_in_the_midst_of_a_tryll_answer_holds(tmp_path):
    prompt = [assistant("Farthingale is far. Stay here.")]
    node = {"_type": "GenerateNode", "diagnostics": {"input": {"prompt": prompt}}}
    begun = [
        talk.ask(3, 7, "Where?"),
        talk.token(3, 7, "Farthingale is far. "),
        Discard(),
        Resume(),
    ]
    ended = [talk.token(3, 7, "Stay here."), talk.done(3, 7)]
    later = [talk.ask(4, 7, "A room"), talk.done(4, 7, {"nodes": [node]})]
    assert_nowhere("Farthingale", write_journal(tmp_path / "journal.db", [*begun, *ended, *later]))


def test_a_discard_with_no_daemon_holds_when_one_starts(tmp_path):
    said = "*whispers that the key is at Farthingale.*\nGood evening"
    history = [INN, user("Hi"), assistant("Hm."), user(said)]
    journal = Play().exchange(history, "Evening.").journal(tmp_path)
    write_journal(journal, [Discard()])
    later = Play(epoch=2).exchange([*history, assistant("Evening."), user("A room")], "Aye.")
    write_journal(journal, [Resume(), *later.steps])
    assert read_turns(journal)[0][0].input == "A room"
    assert_nowhere("Farthingale", journal)


def test_the_oldest_words_of_a_long_journal_are_withheld_once_it_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(withheld_file, "_AT_ONCE", 2)
    play = Play().exchange([INN, user(PRIVATE)], "I see.")
    for n in range(5):
        play.exchange([INN, user(f"Is room {n} free?")], f"Room {n} is taken.")
    journal = play.do(Discard()).do(Resume()).journal(tmp_path)
    later = Play(epoch=2).exchange([system(f"He told you: {PRIVATE}"), user("Hi")], "Hi.")
    assert_nowhere("Farthingale", write_journal(journal, later.steps))
