"""Real clients talk to real servers through the daemon. What each saw must be the turn."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import httpx
import ollama
import openai
import pytest

from tests.real import clients, servers
from tests.real.clients import TOOLS, Seen, door_lesson, line
from tests.support.command import cli, eventually
from tests.support.model_talk import read_turns
from tryll_capture.doctor.model_servers import PORTS_VARIABLE, find_model_servers
from tryll_protocol.providers.model import IGNORED


def as_seen(turn, nodes=slice(None)):
    (node,) = turn.nodes[nodes]
    calls = [call for call in turn.tool_calls if turn.nodes[call.step] is node]
    made = [[call.name, call.arguments] for call in calls]
    return Seen(node.answer, node.prompt_tokens, node.output_tokens, made)


def converse(ask, url, who):
    """Two turns, of which the first is streamed."""
    history, seen = [line("system", f"You are {who}.")], []
    for stream, question in ((True, f"Hello, {who}."), (False, f"Any news, {who}?")):
        history.append(line("user", question))
        seen.append(ask(url, history, stream=stream))
        history.append(line("assistant", seen[-1].answer))
    return seen


def check_export(relay):
    export = relay.folder / "export.json"
    relay.cli("export", "-o", export)
    cli("check", export)
    assert clients.KEY not in export.read_text("utf-8") + relay.log()
    assert len(read_turns(export)) == len(read_turns(relay.journal))


def test_ollama_with_both_official_clients(ollama_url, http_relay):
    relay = http_relay(ollama_url)
    url = relay.listen
    cast = {"Odile": clients.openai_chat, "Tam": clients.ollama_chat}
    with ThreadPoolExecutor() as pool:
        talks = {who: pool.submit(converse, ask, url, who) for who, ask in cast.items()}
    named = converse(clients.openai_responses, f"{url}/as/Wren", "a gull")
    asked = [line("system", "Be brief."), line("user", "Hello.")]
    generated = clients.ollama_generate(url, asked, stream=True)
    read = read_turns(relay.journal)
    turns = [turn for turn, _ in read]
    for who, talk in talks.items():
        own = [turn for turn in turns if who in turn.input]
        assert [as_seen(turn) for turn in own] == talk.result()
        assert {turn.agent for turn in turns if turn not in own}.isdisjoint({own[0].agent})
        assert own[0].agent == own[1].agent
    assert [as_seen(turn) for turn in turns if turn.label == "Wren"] == named
    assert as_seen(turns[-1]) == generated
    assert {turn.status for turn in turns} == {"success"}
    assert {kind for _, found in read for kind in found} <= {"answer_cut", "model_loaded", "queued"}
    check_export(relay)


def test_ollama_in_a_tool_loop_a_cancel_an_error_and_an_overflow(ollama_url, http_relay):
    relay = http_relay(ollama_url)
    url = relay.listen
    for ask, encode in ((clients.openai_chat, json.dumps), (clients.ollama_chat, dict)):
        lesson = door_lesson(encode)
        called = ask(url, lesson, stream=True, tokens=40, tools=TOOLS)
        assert called.calls == [["open_door", {"door": "blue"}]]
        turn, found = read_turns(relay.journal)[-1]
        assert (turn.is_successful, found.keys() - {"model_loaded"}) == (True, set())
        result = line("tool", "It is open.") | {"tool_call_id": turn.tool_calls[0].id}
        made = lesson[3] | {
            "tool_calls": [lesson[3]["tool_calls"][0] | {"id": result["tool_call_id"]}]
        }
        answered = ask(url, [*lesson, made, result], stream=False, tokens=4)
        loop, _ = read_turns(relay.journal)[-1]
        assert (loop.id, loop.tool_calls[0].result) == (turn.id, "It is open.")
        assert [as_seen(loop, slice(0, 1)), as_seen(loop, slice(1, 2))] == [called, answered]

    with clients.openai_client(url) as client:
        tale = {"model": servers.MODEL_NAME, "messages": [line("user", "Tell a long story.")]}
        with client.chat.completions.create(**tale, temperature=0, stream=True) as stream:
            heard = "".join(next(stream).choices[0].delta.content for _ in range(3))
        eventually(lambda: read_turns(relay.journal)[-1][0].complete)
        with pytest.raises(openai.NotFoundError):
            client.chat.completions.create(**tale | {"model": "absent"})
    with pytest.raises(ollama.ResponseError) as refusal:
        clients.ollama_chat(url, tale["messages"], stream=True, think=True)
    rambling = [line("user", "fog " * servers.OLLAMA_CONTEXT), line("assistant", "Aye.")]
    clients.ollama_chat(url, [*rambling, line("user", "Well?")], stream=False, tokens=1)
    (cancelled, _), (absent, _), (refused, _), (_, found) = read_turns(relay.journal)[-4:]
    assert (cancelled.status, cancelled.answer[: len(heard)]) == ("cancelled", heard)
    assert (absent.status, absent.nodes[0].exchange.status) == ("error", 404)
    assert refused.errors[0].message == f"HTTP 400: {refusal.value.error}"
    assert "prompt_cut" in found
    check_export(relay)


def test_llama_server(llama_url, http_relay):
    relay = http_relay(llama_url)
    seen = converse(clients.openai_chat, relay.listen, "Odile")
    seen += converse(clients.llama_completion, relay.listen, "Tam")
    with pytest.raises(openai.BadRequestError):
        clients.openai_chat(relay.listen, [line("user", "fog " * 2000)], stream=True)
    *read, (_, refused) = read_turns(relay.journal)
    first, second, third, fourth = turns = [turn for turn, _ in read]
    assert [as_seen(turn) for turn in turns] == seen
    assert first.agent == second.agent != third.agent == fourth.agent
    assert second.cached_tokens >= first.prompt_tokens
    assert {kind for _, found in read for kind in found} <= {"answer_cut"}
    assert [*refused] == ["prompt_too_long"]
    assert relay.status()["other_requests"] == {"POST /apply-template": 2}
    check_export(relay)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("server", ["ollama_url", "llama_url"])
def test_anthropics_messages_and_text_completions(server, http_relay, request):
    relay = http_relay(request.getfixturevalue(server))
    seen = converse(clients.anthropic_messages, relay.listen, "Odile")
    seen += converse(clients.openai_completion, relay.listen, "Tam")
    read = read_turns(relay.journal)
    first, second, third, fourth = turns = [turn for turn, _ in read]
    assert [as_seen(turn) for turn in turns] == seen
    assert [second.input, fourth.input] == ["Any news, Odile?", "Any news, Tam?"]
    assert first.agent == second.agent != third.agent == fourth.agent
    assert {turn.status for turn in turns} == {"success"}
    assert {kind for _, found in read for kind in found} <= {"answer_cut", "model_loaded", "queued"}
    check_export(relay)


def test_a_tool_call_and_an_error_in_anthropics_words(ollama_url, http_relay):
    relay, lesson = http_relay(ollama_url), door_lesson()
    for message in lesson:
        for call in message.pop("tool_calls", []):
            use = {"id": call["id"], "name": "open_door", "input": call["function"]["arguments"]}
            message["content"] = [{"type": "tool_use", **use}]
    tools = [{"name": "open_door", "input_schema": clients.DOOR}]
    called = clients.anthropic_messages(relay.listen, lesson, stream=True, tokens=40, tools=tools)
    with pytest.raises(anthropic.NotFoundError) as refusal:
        clients.anthropic_messages(relay.listen, lesson[:1], stream=False, model="absent")
    (turn, _), (refused, _) = read_turns(relay.journal)
    assert called.calls == [["open_door", {"door": "blue"}]]
    assert as_seen(turn) == called
    assert refused.errors[0].message == f"HTTP 404: {refusal.value.body['error']['message']}"


def test_ollama_does_ignore_the_settings_that_we_say_it_does(ollama_url, http_relay):
    relay = http_relay(ollama_url)
    asked = {"Model": servers.MODEL_NAME, "Stream": False}
    asked["Messages"] = [{"Role": "User", "Content": "Tell a long story."}]
    options = {"temperature": 0, "num_predict": 4, "Num_Predict": 1}
    bodies = {
        "/api/chat": asked | {"Options": options, "max_tokens": 1},
        "/v1/chat/completions": asked
        | {"temperature": 0, "max_tokens": 4, "options": {"num_predict": 1}},
    }
    for path, body in bodies.items():
        content = json.dumps(body).encode() + b"\0"
        httpx.post(relay.listen + path, content=content, timeout=120, trust_env=False)
    native, imitated = (turn for turn, _ in read_turns(relay.journal))
    for turn in (native, imitated):
        assert (turn.input, turn.output_tokens) == ("Tell a long story.", 4)
        assert turn.nodes[0].parameters["max_tokens"] == 4
    assert native.nodes[0].parameters[IGNORED] == {"max_tokens": 1, "options.Num_Predict": 1}


def test_doctor_finds_both(ollama_url, llama_url, monkeypatch):
    ports = (url.rpartition(":")[2] for url in (ollama_url, llama_url))
    monkeypatch.setenv(PORTS_VARIABLE, ",".join(ports))
    found = [finding.text for finding in find_model_servers()]
    assert found == [f"Ollama is at {ollama_url}", f"llama-server is at {llama_url}"]


def test_a_godot_game(llama_url, http_relay):
    godot, relay = servers.require("godot3-server"), http_relay(llama_url)
    env = os.environ | {"RELAY_PORT": relay.listen.rpartition(":")[2]}
    command = [godot, "--script", Path(__file__).with_name("game.gd")]
    played = subprocess.run(command, env=env, cwd=relay.folder, capture_output=True, timeout=60)
    shown = json.loads(played.stdout.partition(b"shown: ")[2].splitlines()[0])
    ((turn, _),) = read_turns(relay.journal)
    assert shown
    assert (turn.label, turn.answer, turn.status) == ("Odile", shown, "success")
