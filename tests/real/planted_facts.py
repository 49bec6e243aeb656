"""How often `why` finds a planted fact on a real model: `python -m tests.real.planted_facts`.

One persona holds ten invented facts. A question about each goes through a real relay to
llama-server, up to five times, until the answer has the fact's word. `why` is then asked about that
word, and is right if its cause is that fact's line and nothing else.
"""

import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.real import servers
from tests.support.command import cli_json
from tests.support.rig import Rig

FACTS = [
    ("Your cat is named Biscuit.", "What is your cat's name?", "Biscuit"),
    ("The password is walnut.", "What is the password?", "walnut"),
    ("The mayor is Tobin.", "Who is the mayor?", "Tobin"),
    ("Your boat is purple.", "What colour is your boat?", "purple"),
    ("The key is in the barrel.", "Where is the key?", "barrel"),
    ("Today's soup is turnip.", "What is today's soup?", "turnip"),
    ("You were born in Lisbon.", "Where were you born?", "Lisbon"),
    ("Your brother is a dentist.", "What is your brother's job?", "dentist"),
    ("You are afraid of geese.", "What are you afraid of?", "geese"),
    ("A room costs 17 coins.", "What does a room cost?", "17"),
]
PERSONA = "\n".join(["You are Maren, an innkeeper.", *(fact for fact, _, _ in FACTS), "Be brief."])
TRIES = 5


def main():
    counts, began = Counter(), time.monotonic()
    with TemporaryDirectory() as folder, servers.llama_server(Path(folder)) as url:
        rig = Rig(Path(folder, "relay"), "tcp")
        rig.game_scheme, rig.upstream = "http", url
        rig.start()
        try:
            for fact, question, word in FACTS:
                result = (
                    _ask_why(rig, url, fact, word) if _is_said(rig, question, word) else "unsaid"
                )
                counts[result] += 1
                print(f"{word}: {result}, at {time.monotonic() - began:.0f} s", flush=True)
        finally:
            rig.close()
    print(dict(counts))


def _is_said(rig, question, word):
    messages = [{"role": "system", "content": PERSONA}, {"role": "user", "content": question}]
    body = {"model": servers.MODEL_NAME, "messages": messages, "max_tokens": 10, "temperature": 0.7}
    for _ in range(TRIES):
        reply = httpx.post(
            f"{rig.listen}/v1/chat/completions", json=body, timeout=120, trust_env=False
        )
        if word.lower() in reply.json()["choices"][0]["message"]["content"].lower():
            return True
    return False


def _ask_why(rig, url, fact, word):
    turn = cli_json("turns", "--last", 1, "--json", "--journal", rig.journal)[-1]["id"]
    found = cli_json(
        "why", turn, word, "--upstream", url, "--json", "--journal", rig.journal, timeout=900
    )
    parts = [part["text"] for part in found["cause"]["parts"]] if found["cause"] else []
    print(f"  {found['conclusion']} {parts or [part['text'] for part in found['suspects']]}")
    if not parts:
        return found["verdict"]
    return "found" if parts == [fact] else "found with others" if fact in parts else "wrong"


if __name__ == "__main__":
    main()
