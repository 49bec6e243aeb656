"""How many of the prompts that real Ollama cuts are found. `pytest -s` prints the tally.

The truth is Ollama's own: with `"truncate": false` it refuses a prompt that it would have cut.
The suite sends a sample. With TRYLL_TEST_ALL_PROMPTS=1, this is the whole measurement.
"""

import os
from collections import Counter

import httpx
import pytest

from tests.real import servers
from tests.support.model_talk import read_turns

SENTENCES = {
    "Latin": [
        "What do you want for the grey mare in the yard?",
        "Forty crowns, and not a penny less, for she has never thrown a rider.",
        "Who guards the north gate tonight?",
        "Old Berrin does, though he is usually asleep by the second bell.",
        "You are a horse dealer who loves to haggle.",
    ],
    "Cyrillic": [
        "Сколько хочешь за серую кобылу?",
        "Сорок крон, и ни монетой меньше.",
        "Кто сегодня стережёт северные ворота?",
        "Старый Беррин, но он обычно спит на посту.",
        "Ты торговец лошадьми и любишь спорить.",
    ],
    "Chinese": [
        "院子里那匹灰马你要多少钱？",
        "四十个金币，一个也不能少。",
        "今晚是谁在看守北门？",
        "是老贝林，不过他通常早就睡着了。",
        "你是一个喜欢讨价还价的马贩子。",
    ],
}
TOKENS_EACH = {"Latin": 13, "Cyrillic": 26, "Chinese": 26}
"""Roughly, for the test's model. It only serves to make about half of the prompts too long."""
SHARES = (0.25, 0.5, 0.75, 1.2, 1.6, 2.2)
"""Of the context."""
IS_WHOLE = bool(os.environ.get("TRYLL_TEST_ALL_PROMPTS"))
SAMPLE = {("Latin", 0.25), ("Latin", 1.6), ("Cyrillic", 0.25)}
"""Scripts and shares."""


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


def measure(ollama_url, relay_url, read):
    """By script, shape, whether it was cut, and whether that was found."""
    cases = []
    with httpx.Client(trust_env=False, timeout=300) as client:
        for script in SENTENCES:
            for shape, share, messages in prompts(script):
                if not IS_WHOLE and (script, share) not in SAMPLE:
                    continue
                body = {"model": servers.MODEL_NAME, "messages": messages, "stream": False}
                body["options"] = {"num_predict": 1}
                name = {"X-Tryll-Character": f"{script} {shape} {share}"}
                client.post(f"{relay_url}/api/chat", json=body, headers=name).raise_for_status()
                whole = client.post(f"{ollama_url}/api/chat", json=body | {"truncate": False})
                assert whole.is_success or "context length" in whole.text
                cases.append((script, shape, whole.is_error))
    found = ["prompt_cut" in findings for _, findings in read()]
    return Counter((*case, is_found) for case, is_found in zip(cases, found, strict=True))


@pytest.mark.timeout(1500)
def test_nine_cuts_in_ten_are_found_with_no_word_of_the_contexts_size(ollama_url, http_relay):
    relay = http_relay(ollama_url)

    def read():
        relay.cli("turns")  # it waits for the recorder
        return read_turns(relay.journal)

    tally = measure(ollama_url, relay.listen, read)
    print(*sorted(tally.items()), sep="\n")
    outcomes = Counter(key[2:] for key in tally.elements())
    cuts = outcomes[True, True] + outcomes[True, False]
    assert min(cuts, tally.total() - cuts) >= (20 if IS_WHOLE else 2)
    assert outcomes[True, True] >= 0.9 * cuts
    assert outcomes[False, True] <= 1
