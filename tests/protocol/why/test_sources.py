import pytest

from tryll_protocol.analysis.rules import parse_rules
from tryll_protocol.errors import Refusal
from tryll_protocol.providers.model import FunctionCall, ModelAnswer
from tryll_protocol.turns.turn import Fold, Hit, Node, PromptMessage, Retrieval, ToolCall, Turn
from tryll_protocol.why.parts import parts_of
from tryll_protocol.why.past import Past
from tryll_protocol.why.question import about_anything, about_rules, about_words
from tryll_protocol.why.sources import sources_of, trail_of

LIE = "Tobin confessed that he poisoned the well."
WORDS = "poisoned the well"


def turn(number, system, *dialogue, talk=None, nodes=(), **fields):
    """`dialogue` alternates from the player, and ends with the answer."""
    *told, answer = dialogue
    roles = ["user", "assistant"] * len(told)
    prompt = [PromptMessage("system", system), *map(PromptMessage, roles, told)]
    node = Node(name="talk", type="Generate", prompt=prompt, text=answer)
    return Turn(
        id=f"t{number}",
        epoch=number,
        agent_id=1,
        label="",
        character="Mara",
        first_seq=number,
        last_seq=number,
        started_at=number,
        status="success",
        complete=True,
        conversation=talk or f"t{number}",
        input=told[-1],
        answer=answer,
        nodes=[node, *nodes],
        **fields,
    )


def trail(*turns, words=WORDS):
    found = sources_of(about_words(turns[-1], words), Past.of(turns))
    return [(each.depth, each.kind, each.writer, each.turn, each.made_up) for each in found]


def asked(number=9, memory=LIE):
    return turn(
        number, f"You are Mara.\nYou recall:\n- {memory}\nBe brief.", "News?", "He " + WORDS
    )


def test_a_false_memory_leads_to_the_summary_that_made_it_up():
    summary = turn(2, "Sum up.", "Wren: The water is foul.", f"Wren came. {LIE}", kind="summary")
    assert trail(summary, asked(5), asked()) == [(0, "system", "model", "t2", True)]


def test_a_source_has_its_place_in_the_prompt():
    (source,) = sources_of(about_words(asked(), WORDS), Past.of([]))
    content = asked().nodes[0].prompt[source.message].content
    assert (source.where, source.text) == ("system prompt, line 3", f"- {LIE}")
    assert content[source.start : source.end] == source.text
    assert content[slice(*source.match)] == WORDS


def test_the_trail_goes_on_through_summaries_to_the_player():
    rumour = "I hear Tobin poisoned the well."
    first = turn(1, "You are Mara.", rumour, "Never.")
    summary = turn(
        2,
        "Sum up.",
        f"Wren: {rumour}\nMara: Never.",
        "Wren said he poisoned the well.",
        kind="summary",
    )
    again = turn(3, "Shorten.", "Wren said he poisoned the well.", LIE, kind="summary")
    assert trail(first, summary, again, asked()) == [
        (0, "system", "model", "t3", False),
        (1, "user", "model", "t2", False),
        (2, "user", "player", "t1", False),
    ]


def test_a_persona_that_was_quoted_is_still_the_authors():
    quoting = turn(1, f"You are Mara.\nYou recall:\n- {LIE}\nBe brief.", "News?", LIE)
    summary = turn(2, "Sum up.", f"Mara: {LIE}", LIE, kind="summary")
    remark = turn(3, "You are Odo.", WORDS, "What?")
    assert trail(quoting, summary, remark, asked()) == [(0, "system", "game", None, False)]


def test_history_leads_to_this_conversation_and_not_to_its_twin():
    twin, own = (turn(n, "You are Mara.", "News?", LIE, talk=f"talk {n}") for n in (1, 2))
    later = turn(3, "You are Mara.", "News?", LIE, "Truly?", f"Yes, he {WORDS}.", talk="talk 1")
    assert trail(twin, own, later) == [(0, "assistant", "model", "t1", True)]


def test_a_later_turn_wrote_nothing():
    summary = turn(20, "Sum up.", "Hello.", LIE, kind="summary")
    found = sources_of(about_words(asked(), WORDS), Past.of([asked(), summary]))
    assert [each.turn for each in found] == [None]


def test_a_fold_of_trylls_is_a_writer():
    fold = Node(name="fold", type="Summarize", fold=Fold(LIE, 2, 2))
    folded = turn(1, "You are Mara.", "Hello.", "Good day.", talk="a", nodes=[fold])
    skipped = Node(name="fold", type="Summarize")
    later = turn(2, f"You are Mara.\n{LIE}", "News?", WORDS, talk="a", nodes=[skipped])
    assert trail(folded, later) == [(0, "system", "model", "t1", True)]


def test_lore_and_the_players_line_are_named_as_such():
    hit = Hit("well", f"The well.\n{LIE}")
    lore = Node(name="lore", type="Retrieve", retrieval=Retrieval("lore.json", "", [hit]))
    one = turn(1, f"You are Mara.\n{hit.text}", f"Who {WORDS}?", f"Tobin {WORDS}.", nodes=[lore])
    found = sources_of(about_words(one, WORDS), Past.of([one]))
    assert [(each.where, each.text, each.writer) for each in found] == [
        ("lore well, in system prompt, line 2", hit.text, "game"),
        ("the player's line", f"Who {WORDS}?", "player"),
    ]


def test_a_part_that_shares_no_word_has_a_trail_too():
    summary = turn(2, "Sum up.", "Hello.", "Wren stole from the shop.", kind="summary")
    later = asked(memory="Wren stole from the shop.")
    question, past = about_words(later, WORDS), Past.of([summary, later])
    assert sources_of(question, past) == []
    assert trail_of(question, parts_of(later, question.node)[2], past)[0].turn == "t2"


def test_with_no_phrase_the_tool_call_is_explained():
    one = turn(
        1,
        "Sell rope.",
        "Hi.",
        "Here.",
        tool_calls=[ToolCall(name="sell", arguments={"item": "rope"})],
    )
    question = about_anything(one, [])
    assert question.happens_in(ModelAnswer(calls=[FunctionCall("sell", "{}")]))
    assert not question.happens_in(ModelAnswer(text="sell"))
    assert [each.text for each in sources_of(question, Past.of([]))] == ["Sell rope."]


def test_a_rule_stands_for_the_words():
    toml = "[[rule]]\nname = 'kind'\nmax_duration_ms = 0\nmust_not_match = ['liar', 'pois\\w+']"
    question = about_rules(asked(), parse_rules(toml, "rules.toml"))
    assert question.phrase == "poisoned"
    assert question.happens_in(ModelAnswer(text="It is poisonous."))
    assert not question.happens_in(ModelAnswer(text="You liar."))


def test_what_cannot_be_explained_is_refused_with_the_reason():
    with pytest.raises(Refusal, match="not in the answer"):
        about_words(asked(), "a dragon")
    with pytest.raises(Refusal, match="withheld"):
        about_words(asked(memory="[not recorded]"), WORDS)
    with pytest.raises(Refusal, match="breaks no rule"):
        about_rules(asked(), parse_rules("[[rule]]\nmust_contain = 'well'", "rules.toml"))
    blind = asked()
    blind.nodes = []
    with pytest.raises(Refusal, match=r"no prompt is recorded.*no diagnostics"):
        about_words(blind, WORDS)


def test_another_characters_line_is_not_the_players():
    first = turn(1, "You are Odo.", "Hello.", LIE)
    first.character = "Odo"
    reply = turn(2, "You are Mara.", LIE, f"He {WORDS}?", addresser="Odo")
    assert trail(first, reply) == [(0, "player", "model", "t1", True)]


def test_words_that_a_model_only_thinks_are_not_said():
    question = about_words(asked(), WORDS)
    assert not question.happens_in(ModelAnswer(text=f"<think>He {WORDS}.</think>Who knows?"))
    assert question.happens_in(ModelAnswer(text=f"<think>Hm.</think>He {WORDS}."))


def test_a_command_among_the_words_is_a_tool_call():
    gather = ToolCall(name="gather", arguments=["oak"])
    question = about_anything(turn(1, "Help.", "Wood?", '!gather("oak")', tool_calls=[gather]), [])
    assert question.happens_in(ModelAnswer(text='Going! !gather("elm", 3)'))
    assert not question.happens_in(ModelAnswer(text="I gather that you want oak."))


def test_a_memory_that_every_summary_copies_leads_to_the_first():
    def one_message(number):
        memory = f"A memory of the third day of the harvest, of importance 7 out of 9: {LIE}"
        return turn(number, "Write.", f"# Villager\nMara\n{memory}\n# Talk\nWren: News?", WORDS)

    first = turn(1, "Sum up.", "Hello.", LIE, kind="summary")
    copies = [turn(n, "Sum up.", LIE, LIE, kind="summary") for n in range(3, 20, 2)]
    talks = [one_message(number) for number in range(2, 21, 2)]
    assert trail(first, *copies, *talks) == [(0, "user", "model", "t1", True)]
