"""Each game is a function from a persona and a turn's number to its request."""

import pytest

from tests.support.model_talk import lines
from tryll_protocol.errors import Refusal
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.resending.definitions import Requests, redefinition

CHAT = "/v1/chat/completions"
LORE = [
    "The mill burned down.", "A wolf howls by night. Nobody sleeps.", "The ferry sank.",
    "Salt is dear this year.", "The king is dead.", "Rain spoiled the hay!",
]  # fmt: skip
SAID = ["Have you a room?", "What is for supper?", "Hello", "Any news?", "Is it far?", "Farewell"]
KIND, RUDE = "You are Wenna, a kind innkeeper.", "You are Wenna, a rude pirate."


def history(n):
    """Newer turns, from 3 on, are another conversation."""
    return [text for k in range(n // 3 * 3, n) for text in (SAID[k], f"Answer {k}.")]


def chat(system, n, *more):
    return {"messages": lines(*history(n), *more, SAID[n], system=system)}


def script(persona, n):
    spoken = zip(("Guest", "Wenna") * 3, history(n), strict=False)
    past = "".join(f"{who}: {words}\n" for who, words in spoken)
    return f"A harbour town.\n{persona}\nKnown: {LORE[n]}\n{past}Guest: {SAID[n]}\nWenna:"


def gemini(persona, n):
    instruction = {"parts": [{"text": f"{persona}\nDay {n}."}]}
    return {"systemInstruction": instruction, "contents": [{"parts": [{"text": SAID[n]}]}]}


GAMES = {
    "lore below": (CHAT, lambda p, n: chat(f"{p}\n{LORE[n]}", n)),
    "lore above": (CHAT, lambda p, n: chat(f"{LORE[n]}\n\n{p} Be brief.", n)),
    "lore at times": (CHAT, lambda p, n: chat(p + f"\n{LORE[n]}" * (n % 2), n)),
    "a lore message": (CHAT, lambda p, n: chat(p, n, {"role": "system", "content": LORE[n]})),
    "state within": (CHAT, lambda p, n: chat(f"{p[:-1]} who has {n}0 coins in a jar.", n)),
    "a seed": (CHAT, lambda p, n: chat(p, n) | {"seed": n}),
    "a user message": (
        CHAT,
        lambda p, n: {"messages": [{"role": "user", "content": script(p, n)}]},
    ),
    "a raw prompt": ("/v1/completions", lambda p, n: {"prompt": script(p, n)}),
    "kobold": ("/api/v1/generate", lambda p, n: {"memory": p, "prompt": script("", n)}),
    "anthropic": ("/v1/messages", lambda p, n: {"system": f"{p} {LORE[n]}", **chat(None, n)}),
    "gemini": ("/v1beta/models/m:generateContent", gemini),
}


def redefined(game, before=KIND, after=RUDE, olds=range(3), news=range(3, 6), path=CHAT):
    def requests(persona, turns):
        spoken = {text for n in turns for text in (SAID[n], f"Answer {n}.")}
        return Requests([game(persona, n) for n in turns], [SAID[n] for n in turns], spoken)

    old = requests(before, olds)
    found = redefinition(dialect_for(path), old, requests(after, news))
    return found, [found.applied(body) for body in old.bodies]


@pytest.mark.parametrize("news", [range(3, 4), range(3, 6)])
@pytest.mark.parametrize("after", [KIND, RUDE])
@pytest.mark.parametrize("name", GAMES)
def test_the_persona_changes_and_each_turn_keeps_its_own(name, after, news):
    path, game = GAMES[name]
    _, sent = redefined(game, after=after, news=news, path=path)
    assert sent == [game(after, n) for n in range(3)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (KIND, f"{KIND} Never lie."),
        (f"{KIND} Never lie.", KIND),
        (KIND, f"Stay in role.\n{KIND}"),
        (KIND, "Play Brannock the smith!\nHe shouts."),
        ("你是温娜，一位善良的店主。", "你是温娜，一个粗鲁的海盗。"),
    ],
)
@pytest.mark.parametrize("name", ["lore below", "lore above", "a raw prompt"])
def test_text_is_added_removed_and_rewritten(name, before, after):
    path, game = GAMES[name]
    assert redefined(game, before, after, path=path)[1] == [game(after, n) for n in range(3)]


def test_the_change_is_shown_and_spares_the_same_words_elsewhere():
    found, sent = redefined(lambda p, n: chat(f"{p}\nHeard: a kind innkeeper died {n}.", n))
    assert list(found.described()) == ['" kind innkeeper" -> " rude pirate" after "are Wenna, a"']
    assert sent[0]["messages"][0]["content"] == f"{RUDE}\nHeard: a kind innkeeper died 0."


def test_state_that_happened_to_stay_the_same_is_no_change():
    def game(persona, n):
        return chat(f"{persona}\nWeather: {['rain', 'sun', 'fog', 'snow'][max(n - 2, 0)]}.", n)

    assert redefined(game)[1] == [game(RUDE, n) for n in range(3)]


@pytest.mark.parametrize("heading", ["", "\nKnown facts:"])
def test_new_lore_beside_known_lore_is_no_change(heading):
    def game(persona, n):
        return chat(f"{persona}{heading}\n{LORE[n + 3]}\n{LORE[n]}", n)

    def one_newer(persona, n):
        return chat(f"{persona}{heading}\n{LORE[0]}\nBandits hold the bridge.", n)

    _, sent = redefined(lambda p, n: (game if n < 3 else one_newer)(p, n), news=[3])
    assert sent == [game(RUDE, n) for n in range(3)]


def test_a_system_message_is_added_or_removed():
    def game(persona, n):
        return chat(persona, n)

    assert redefined(game, before=None)[1] == [game(RUDE, n) for n in range(3)]
    assert redefined(game, after=None)[1] == [game(None, n) for n in range(3)]


def test_tools_and_parameters_change_where_they_are_steady():
    def game(persona, n):
        verb, extra = ("Sell", "bow") if persona == KIND else ("Steal", "duel")
        described = {"trade": f"{verb} one thing from the shelf. Stock: {n}.", extra: "Do it."}
        described |= {"sleep": "Rest."} if n % 2 else {}
        tools = [{"function": {"name": k, "description": v}} for k, v in described.items()]
        options = {"options": {"temperature": 1, "seed": n}} if persona == RUDE else {}
        return chat(KIND, n) | {"tools": tools} | options

    sent = redefined(game)[1][1]
    assert sent["options"] == {"temperature": 1}
    assert [tuple(tool["function"].values()) for tool in sent["tools"]] == [
        ("trade", "Steal one thing from the shelf. Stock: 1."),
        ("sleep", "Rest."),
        ("duel", "Do it."),
    ]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"olds": [0], "news": [3]}, "one turn on each side"),
        ({"after": "Play Brannock!", "news": [3]}, "cannot tell whether"),
        ({"after": f"{KIND}\nNever lie. Never sing.", "news": [3]}, "Never lie"),
    ],
)
def test_what_cannot_be_told_apart_is_refused(case, cause):
    with pytest.raises(Refusal, match=cause):
        redefined(GAMES["lore below"][1], **case)
