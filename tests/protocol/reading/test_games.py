"""Untidy traffic is read with no settings, in several languages."""

import json

import pytest

from tests.support.game_talk import (
    assistant,
    one_piece,
    played,
    said,
    scene,
    system,
    townsfolk,
    user,
)
from tests.support.journals import exported
from tests.support.model_talk import STREAM_END, Play, delta, read_turns, stream_head
from tryll_protocol.redaction.redactor import Redactor

LINES = ["Is the ford safe?", "Who keeps the toll?", "What do I owe?"]


@pytest.mark.parametrize(
    ("persona", "names"),
    [
        ("You are {}, a ferryman of the Marches.", ["Ysolde", "Brother Anselm"]),
        ("You are a helper bot named {}.", ["Pip", "Dr. Vane"]),
        ("Write {}'s next reply in a chat with Wren.", ["Seraphina", "Bo"]),
        ("Du bist {}, und du hütest die Fähre.", ["Änne", "Bruder Anselm"]),
        ("Ты — {}, паромщик.", ["Изольда", "Ансельм"]),
        ("あなたは渡し守の{}です。", ["イゾルデ", "太郎"]),
        ("你是{}，一个摆渡人。", ["伊索德", "老王"]),
        # No list has this language: the names are where two prompts differ.
        ("Te vagy {}, a révész ezen a folyón.", ["Izolda", "Anzelm"]),
    ],
)
def test_a_character_is_named_by_her_prompt(tmp_path, persona, names):
    calls = [call for name in names for call in scene(persona.format(name), LINES)]
    turns = played(*calls).turns(tmp_path)
    assert [turn.character for turn in turns] == [name for name in names for _ in LINES]
    assert [turn.conversation for turn in turns] == [turns[0].id] * 3 + [turns[3].id] * 3
    assert [turn.input for turn in turns] == LINES * 2
    assert [turn.follows for turn in turns[:3]] == ["", turns[0].id, turns[1].id]


@pytest.mark.parametrize(
    "remark", ["*The time is {n} now*", "[Es ist {n} Uhr.]", "（{n}時です。）"]
)
def test_a_games_one_remark_is_not_the_players_line(tmp_path, remark):
    turns = played(*scene("You are Ysolde.", LINES, remark)).turns(tmp_path)
    assert [turn.input for turn in turns] == LINES


@pytest.mark.parametrize(
    ("persona", "cue", "names"),
    [
        ("You are {a}, and you talk with {b}.\nIt is 10:0{n}.", "{a} to {b}:", ("Pell", "Odo")),
        (
            "Olette kylässä. {a} puhuu, ja {b} kuuntelee. Nyt {a} vastaa.",
            "{a} -> {b}:",
            ("Pell", "Odo"),
        ),
        ("あなたは{a}です。{b}と話しています。", "{a}から{b}へ：", ("花子", "太郎")),
    ],
)
def test_two_characters_who_talk_share_a_conversation(tmp_path, persona, cue, names):
    lines = ["Fine rain today.", "It spoils my hay.", "Then sell it.", "To whom?"]
    play = played(*townsfolk(persona, cue, lines, names))
    turns = play.turns(tmp_path)
    assert [(turn.character, turn.input) for turn in turns] == [
        *zip(names * 2, ["", *lines[:3]], strict=True)
    ]
    assert ({turn.conversation for turn in turns}, len({turn.agent for turn in turns})) == (
        {turns[0].id},
        2,
    )
    script = exported(play.journal(tmp_path), format="screenplay").decode()
    assert [script.count(line) for line in lines] == [1] * 4


@pytest.mark.parametrize(
    ("template", "player"),
    [
        (
            "## Villager\nYou write for {name}.\n## Talk\n{talk}\n## Orders\nWrite one line.",
            "Farmer",
        ),
        ("Henkilö: {name}\nKeskustelu:\n{talk}\nKirjoita yksi rivi.\nTyyli: lyhyt", "Viljelijä"),
    ],
)
def test_one_long_message_holds_the_conversation(tmp_path, template, player):
    hattie, cormac = (one_piece(template, name, player, LINES) for name in ("Hattie", "Cormac"))
    turns = played(*(call for pair in zip(hattie, cormac, strict=True) for call in pair)).turns(
        tmp_path
    )
    assert [turn.input for turn in turns] == [line for line in LINES for _ in range(2)]
    assert [turn.character for turn in turns] == ["Hattie", "Cormac"] * 3
    assert [turn.conversation for turn in turns] == [turns[0].id, turns[1].id] * 3
    assert (said(turns[0]), turns[0].addresser) == ([("Hattie", "Well, 1.")], player)


@pytest.mark.parametrize(
    "template",
    [
        "Rules of the inn.\nWenna is kind.\nNews: {n}.\nThe guest says: {line}\nWenna answers:",
        "Rules of the inn.\nBe kind.\nWren (guest) said to Wenna: '{line}'\nReply.\nWeather: w{n}x",
        "Regeln des Hauses.\nSei nett.\n---\n{line}\n---\nAntworte kurz.",
    ],
)
def test_what_varies_in_a_template_is_the_players_line(tmp_path, template):
    calls = [
        ([user(template.format(n=n, line=line))], f"Reply {n}.") for n, line in enumerate(LINES)
    ]
    journal = played(*calls).journal(tmp_path)
    assert [turn.input for turn, _ in read_turns(journal)] == LINES
    log = exported(journal, redactor=Redactor(secrets=False, prompts=False)).decode()
    assert (LINES[0] in log, template[:10] in log) == (True, False)


def test_a_template_that_is_not_understood_is_kept_whole_and_counts_as_a_prompt(tmp_path):
    text = "The key is in the blue pot.\nKeep it secret.\nSomebody asks for it."
    journal = played(([user(text)], "No.")).journal(tmp_path)
    assert read_turns(journal)[0][0].input == text
    assert b"blue pot" not in exported(journal, redactor=Redactor(secrets=False, prompts=False))


def test_a_prompt_may_quote_its_talk_and_begin_the_answer(tmp_path):
    play, talk = Play(), ['[seen] Wren -- "Is it safe?"']
    for name, answer in [
        ("Ysolde", '-- "It is."'),
        ("Anselm", "nods at that."),
        ("Ysolde", 'Ysolde -- "Good."'),
    ]:
        orders = f'Task: What does {name} say? For example, Bo -- "Hi".\nAnswer: {name} '
        prompt = "\n".join([f"Play {name}, who lives by the ford.", *talk, "", orders])
        play.exchange(
            {"prompt": prompt, "stream": False}, {"done": True, "response": answer}, "/api/generate"
        )
        talk.append(f"[seen] {name} {answer}")
    turns = play.turns(tmp_path)
    assert [(turn.addresser, turn.input, *said(turn)) for turn in turns] == [
        ("Wren", "Is it safe?", ("Ysolde", "It is.")),
        ("Ysolde", "It is.", ("Anselm", "nods at that.")),
        ("Wren", "Is it safe?", ("Ysolde", "Good.")),
    ]
    assert {turn.conversation for turn in turns} == {turns[0].id}


COLONY = system("Play the colonists.\nTamsin (cook)\nRook (miner)")
TWO = [("Tamsin", 'No "meat".'), ("Rook", "Again?")]
OBJECTS = [{"name": name, "text": text, "act": "Slight"} for name, text in TWO]


@pytest.mark.parametrize(
    "answer",
    [
        "\n".join(map(json.dumps, OBJECTS)),
        f"```json\n{json.dumps(OBJECTS, indent=1)}\n```",
        json.dumps({"thought": "Hm.", "lines": OBJECTS}),
        json.dumps([{"wer": name, "satz": text} for name, text in TWO]),
        "\n".join(map(json.dumps, OBJECTS)) + '\n{"name": "Tamsin", "te',
        'Tamsin: No "meat".\n\nRook: Again?',
        '<think>Who?</think>**Tamsin:** No "meat".\nROOK: Again?',
    ],
)
def test_an_answer_may_have_several_speakers(tmp_path, answer):
    play = Play().send({"stream": True, "messages": [COLONY, user("Time: 3pm\nWeather: fog")]})
    play.receive(
        stream_head(), *(delta(answer[n : n + 5]) for n in range(0, len(answer), 5)), STREAM_END
    )
    (turn,) = play.turns(tmp_path)
    assert (said(turn), turn.answer, turn.input) == (TWO, answer, "")


def test_a_command_and_its_result_are_a_tool_loop(tmp_path):
    asked = [system("You are a bot named Pip."), user("wren: fetch wood")]
    going = 'Going! !gather("oak", 3)'
    play = played((asked, going), ([*asked, assistant(going), system("Got 3 oak.")], "Here."))
    ((turn, found),) = play.read(tmp_path)
    assert (turn.input, turn.addresser, found) == ("fetch wood", "wren", {})
    assert said(turn) == [("Pip", "Going!"), ("Pip", "Here.")]
    (call,) = turn.tool_calls
    assert (call.name, call.arguments, call.result) == ("gather", ["oak", 3], "Got 3 oak.")


TALK = "\n".join(f"Wren: {line}\nYsolde: Aye, {n}." for n, line in enumerate(LINES, 7))


@pytest.mark.parametrize(
    ("messages", "answer", "more", "kind"),
    [
        ([system("Sum up this talk."), user(TALK)], "Wren owes a toll.", {}, "summary"),
        ([system("Tiivistä tämä keskustelu."), user(TALK)], "Wren on velkaa.", {}, "summary"),
        ([system("You are Ysolde. Now summarize."), user(TALK)], "He owes me.", {}, "summary"),
        ([system("Pick an action."), user(TALK)], '{"do": "follow"}', {}, "other"),
        ([user("From 0 to 9, how much does it matter?")], "3", {"max_tokens": 1}, "rating"),
        ([system("Output 'respond' or 'ignore'."), user("odo: hi")], "ignore", {}, "rating"),
        (
            [system("You are Anselm, a monk."), user(TALK), user("Anselm:")],
            "Peace.",
            {},
            "dialogue",
        ),
    ],
)
def test_side_calls_are_kept_and_are_not_dialogue(tmp_path, messages, answer, more, kind):
    play = played(*scene("You are Ysolde, of the ferry.", LINES), (messages, answer, more))
    journal = play.journal(tmp_path)
    assert [turn.kind for turn, _ in read_turns(journal)] == ["dialogue"] * 3 + [kind]
    script = exported(journal, format="screenplay").decode()
    assert script.count("[[") == 3 + (kind == "dialogue")


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("Riddle: what has keys?", "Answer: a piano."),
        ("(sighs) Fine.", "Warning: the ford is deep."),
        ("*waves*\nHello", "- bread\n- ale"),
        ("Tell me this:", "Sword: 10 gold\nShield: 5 gold"),
        ("Summarize our talk.\nPlease.", "Hello!there (friend)"),
        ("What is 2 and 2?", "4"),
        ("Are you there?", "Yes"),
        ("Your mood?", '{"mood": "sad"}'),
    ],
)
def test_a_tidy_chat_is_left_as_it_is(tmp_path, line, answer):
    first = [system("You are Odile. You sell a Sword and a Shield. Tell no lies."), user(line)]
    second = [*first, assistant(answer), user("And then?")]
    turns = played((first, answer), (second, answer)).turns(tmp_path)
    assert [(turn.kind, turn.input, said(turn)) for turn in turns] == [
        ("dialogue", text, [("Odile", answer)]) for text in (line, "And then?")
    ]
    assert turns[0].agent == turns[1].agent


@pytest.mark.parametrize(
    "persona", ["You are NOT a robot.", "You are a guard.", "You are English teacher."]
)
def test_a_description_is_not_a_name(tmp_path, persona):
    calls = [
        ([system(f"{persona} It is {n} o'clock."), user("Hi")], f"Hm {n}.") for n in (9, 10, 11)
    ]
    turns = played(*calls).turns(tmp_path)
    assert (len({turn.character for turn in turns}), turns[0].speaker) == (1, "")
