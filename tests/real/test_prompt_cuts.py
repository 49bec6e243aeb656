"""How many of the prompts that real Ollama cuts are found. `pytest -s` prints the tally.

The truth is Ollama's own: with `"truncate": false` it refuses a prompt that it would have cut.
"""

from collections import Counter

import httpx
import pytest

from tests.real import servers
from tests.support.model_talk import read_turns

SENTENCES = {
    "Latin": [
        "Good evening. Is there still a bed to be had under this roof?",
        "Only the loft, and it leaks whenever the wind turns east.",
        "Then tell me about the smith.",
        "He left before the harvest, owing money to half the village and to me most of all.",
        "You are a weary innkeeper who trusts nobody.",
    ],
    "Cyrillic": [
        "Добрый вечер. Найдётся ли у вас кровать?",
        "Только на чердаке, и там течёт крыша.",
        "Расскажи мне о кузнеце.",
        "Он ушёл ещё до жатвы и остался должен всей деревне.",
        "Ты усталый трактирщик и никому не веришь.",
    ],
    "Chinese": [
        "晚上好，请问还有空的床位吗？",
        "只剩阁楼了，一刮东风就漏雨。",
        "那就说说铁匠吧。",
        "他在秋收之前就走了，欠了半个村子的钱。",
        "你是一个疲惫的店主，谁也不相信。",
    ],
}
TOKENS_EACH = {"Latin": 13, "Cyrillic": 27, "Chinese": 30}
"""Roughly, for the test's model. It only serves to make about half of the prompts too long."""
SHARES = (0.25, 0.5, 0.75, 1.15, 1.6, 2.2)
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


def measure(ollama_url, relay_url, read):
    """By script, shape, whether it was cut, and whether that was found."""
    cases = []
    with httpx.Client(trust_env=False, timeout=300) as client:
        for script in SENTENCES:
            for shape, share, messages in prompts(script):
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
    assert min(cuts, tally.total() - cuts) >= 20
    assert outcomes[True, True] >= 0.9 * cuts
    assert outcomes[False, True] <= 1
