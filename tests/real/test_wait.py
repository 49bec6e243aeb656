"""Two calls at once to a real server that answers one at a time. `pytest -s` prints the split."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.real import servers
from tests.support.model_talk import lines, read_turns
from tryll_protocol.turns.wait import wait_of


def ask_ollama(client, messages, stream):
    """The server's own figures, in milliseconds."""
    body = {"model": servers.MODEL_NAME, "messages": messages, "stream": stream}
    body["options"] = {"num_predict": 40, "temperature": 0}
    last = json.loads(client.post("/api/chat", json=body).text.splitlines()[-1])
    keys = {"load": "load", "prefill": "prompt_eval", "generation": "eval"}
    own = {part: last[f"{key}_duration"] / 1e6 for part, key in keys.items()}
    return own | {"queue": last["total_duration"] / 1e6 - sum(own.values())}


def ask_llama(client, messages, stream):
    body = {"messages": messages, "stream": stream, "max_tokens": 40, "temperature": 0}
    said = client.post("/v1/chat/completions", json=body).text.splitlines()
    timings = json.loads(next(line for line in said if '"timings"' in line).removeprefix("data:"))
    own = timings["timings"]
    return {"prefill": own["prompt_ms"], "generation": own["predicted_ms"]}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("server", "ask"), [("ollama_url", ask_ollama), ("llama_url", ask_llama)])
def test_the_second_call_waits_for_the_first(server, ask, stream, http_relay, request):
    relay = http_relay(request.getfixturevalue(server))

    def call(name):
        system = f"{name} keeps the inn, and tells long stories. " * 8
        base_url = f"{relay.listen}/as/{name}"
        with httpx.Client(base_url=base_url, trust_env=False, timeout=120) as client:
            return name, ask(client, lines("Tell me a long story.", system=system), stream)

    call("Wenna")  # it loads the model
    with ThreadPoolExecutor() as pool:
        own = dict(pool.map(call, ("Odile", "Tam")))
    relay.cli("turns")  # it waits for the recorder
    (first, _), (second, found) = sorted(
        read_turns(relay.journal)[1:], key=lambda pair: pair[0].ended_at
    )
    # llama-server has no figure for its queue, which is the time that it gave the first call.
    ahead = own[first.character]["prefill"] + own[first.character]["generation"]
    expected = {"queue": ahead} | own[second.character]
    split = wait_of(second).parts()
    print(server, stream, second.duration_ms, split, expected)
    # The two calls are not sent at quite the same moment, least of all on a busy machine.
    assert split["queue"] == pytest.approx(expected.pop("queue"), rel=0.5)
    assert {part: split[part] for part in expected} == pytest.approx(expected, abs=0.1)
    assert first.id in found["queued"]
