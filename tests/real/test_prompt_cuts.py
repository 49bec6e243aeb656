"""How many of the prompts that real Ollama cuts are found. `pytest -s` prints the tally.

The truth is Ollama's own: with `"truncate": false` it refuses a prompt that it would have cut.
"""

from collections import Counter

import httpx

from tests.real import servers
from tests.support.model_talk import read_turns

SENTENCES = {
    "Latin": [
        "The ferry leaves at dawn, and the keeper counts the lamps.",
        "Have you heard what happened at the old mill last night?",
        "Nobody goes past Gannet Rock when the tide is turning.",
        "I sold my brother's boat for nine silver coins and a goat.",
        "Bring me three loaves and I will tell you where she went.",
    ],
    "Cyrillic": [
        "Паром уходит на рассвете, и смотритель считает фонари.",
        "Ты слышал, что случилось на старой мельнице?",
        "Никто не плавает мимо скалы во время отлива.",
        "Я продал лодку брата за девять монет.",
        "Принеси хлеба, и я скажу, куда она ушла.",
    ],
    "Chinese": [
        "渡船在黎明时分离开，守灯人数着每一盏灯。",
        "你听说昨晚老磨坊发生的事了吗？",
        "退潮的时候没有人敢经过那块礁石。",
        "我把哥哥的船卖了九个银币。",
        "给我三个面包，我就告诉你她去了哪里。",
    ],
}
TOKENS_EACH = {"Latin": 13, "Cyrillic": 32, "Chinese": 36}
"""Roughly, for the test's model. It only serves to make about half of the prompts too long."""
SHARES = (0.3, 0.6, 0.8, 1.1, 1.4, 2.5)
"""Of the context."""


def prompts(script):
    """The shape, the character and the messages of each request."""
    sentences = SENTENCES[script] * 40

    def history(size):
        roles = ("user", "assistant") * 100
        said = [
            {"role": role, "content": text} for role, text in zip(roles, sentences, strict=True)
        ]
        return [{"role": "system", "content": sentences[4]}, *said[: size | 1]]

    for share in SHARES:
        tokens = share * servers.OLLAMA_CONTEXT
        lore = " ".join(sentences[: int(tokens / TOKENS_EACH[script])])
        yield "one long message", share, [{"role": "system", "content": lore}, history(1)[-1]]
        yield "a history, first seen", share, history(int(tokens / (TOKENS_EACH[script] + 5)) - 1)
    fitting = servers.OLLAMA_CONTEXT // (TOKENS_EACH[script] + 5)
    for size in range(fitting - 7, fitting + 5, 2):
        yield "a history that grows", 0, history(size)


def measure(ollama_url, relay_url, read, options):
    """By script, shape, whether it was cut, and whether that was found."""
    cases = []
    with httpx.Client(trust_env=False, timeout=300) as client:
        for script in SENTENCES:
            for shape, share, messages in prompts(script):
                body = {"model": servers.MODEL_NAME, "messages": messages, "stream": False}
                body["options"] = options | {"num_predict": 1}
                name = {"X-Tryll-Character": f"{script} {shape} {share}"}
                client.post(f"{relay_url}/api/chat", json=body, headers=name).raise_for_status()
                whole = client.post(f"{ollama_url}/api/chat", json=body | {"truncate": False})
                assert whole.is_success or "context length" in whole.text
                cases.append((script, shape, whole.is_error))
    found = ["prompt_cut" in findings for _, findings in read()]
    return Counter((*case, is_found) for case, is_found in zip(cases, found, strict=True))


def test_nine_cuts_in_ten_are_found_with_no_word_of_the_contexts_size(ollama_url, http_relay):
    relay = http_relay(ollama_url)

    def read():
        relay.cli("turns")  # it waits for the recorder
        return read_turns(relay.journal)

    tally = measure(ollama_url, relay.listen, read, {})
    print(*sorted(tally.items()), sep="\n")
    outcomes = Counter(key[2:] for key in tally.elements())
    cuts = outcomes[True, True] + outcomes[True, False]
    assert min(cuts, tally.total() - cuts) >= 20
    assert outcomes[True, True] >= 0.9 * cuts
    assert outcomes[False, True] <= 1
