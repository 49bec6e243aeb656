"""A long playtest, as steps for `write_journal`. Each prompt repeats most of the last one.

Twelve characters each have a persona of 500 words, three lore hits a turn and 40 messages of
history. An answer is 20 to 60 tokens, and the game reconnects every 300 turns.
"""

import random
from collections import defaultdict
from itertools import accumulate, product

from tests.support.scenes import lore, prompt, report, talk
from tests.support.talk import ask, create, done, session, token

CHARACTERS, HISTORY, TURNS_PER_CONNECTION = 12, 40, 300
SAID_ONCE = "the lighthouse keeper owes me a goose"
"""The player's first line."""

_SYLLABLES = ["".join(pair) for pair in product("bdfghklmnrstvw", "aeiou")]


def playtest(turns, seed=1):
    """One list of steps for each turn, and one or two for each connection."""
    chance = random.Random(seed)
    words = ["".join(chance.sample(_SYLLABLES, chance.randint(1, 4))) for _ in range(3000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def say(count):
        return [f" {word}" for word in chance.choices(words, cum_weights=zipf, k=count)]

    personas = {agent: "".join(say(500)) for agent in range(1, CHARACTERS + 1)}
    facts = [(f"fact{number}", "".join(say(60))) for number in range(200)]
    for number in range(turns):
        request = 100 + number % TURNS_PER_CONNECTION
        if request == 100:
            histories = defaultdict(list)
            if number:
                yield "hangup"
            yield [*session(), *(step for agent in personas for step in _creation(agent))]
        agent, tokens = chance.randint(1, CHARACTERS), say(chance.randint(20, 60))
        line, answer = "".join(say(12)) if number else SAID_ONCE, "".join(tokens)
        hits = dict(chance.sample(facts, 3))
        system = "\n".join([personas[agent], *hits.values()])
        messages = prompt(*histories[agent][-HISTORY:], line, system=system)
        histories[agent] += [line, answer]
        diagnostics = report(
            lore(line, **hits),
            talk(messages, answer, reused=1500),
            duration_s=1 + chance.random(),
            time_to_first_token_ms=300 * chance.random(),
        )
        yield [
            ask(request, agent, line),
            *(token(request, agent, word) for word in tokens),
            done(request, agent, diagnostics, tokens_generated=len(tokens)),
        ]
    yield "hangup"


def _creation(agent):
    node = {"name": f"talk{agent}", "params_type": "GenerateParams", "params": {}}
    return create(1 + agent, agent, graph={"nodes": [node]}, enable_diagnostics=True)
