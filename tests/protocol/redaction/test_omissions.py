import json

import pytest
from msgspec import json as msgspec_json

from tests.support.talk import ask, create, done, events_of, m, node_event, token
from tryll_protocol.redaction.redactor import Redactor
from tryll_protocol.resending.removed import has_loss

WORDS = [15339, 1917]


def node(name, **diagnostics):
    return {"_type": "GenerateNode", "name": name, "diagnostics": diagnostics}


def played():
    """`hush` is in every place that holds a prompt, lore or a variable."""
    prompt = [{"role": "user", "content": "hush"}]
    variable = {"name": "gold", "value_type": "VarInt", "value": {"v": 777123}}
    exchange = {
        "dialect": "ollama.generate",
        "path": "/api/generate",
        "request": {"system": "hush password=x9y8z7", "context": WORDS, "name": "hush"},
        "response": {"context": WORDS, "logprobs": [{"token": "x9y"}, {"token": "8z7"}]},
    }
    nodes = [
        node("lore", input={"query": "hush"}, output={"results": [{"id": "a1", "text": "hush"}]}),
        node("think", output={"text": "hush", "reasoning_content": "hush", "later": ["hush"]}),
        node("talk", input={"prompt": prompt}, output={"text": "Aye"}, exchange=exchange),
    ]
    diagnostics = {
        "translated_from": "ollama.generate",
        "nodes": nodes,
        "interaction": {"components": [{"text": "hush"}]},
    }
    graph = {"nodes": [{"name": "talk", "params": {"system_prompt": "hush", "template": "hush"}}]}
    return events_of(
        [
            *create(2, 7, graph=graph, variables=[variable]),
            m("UpdateAgentVariablesRequest", request_id=9, agent_id=7, updates=[variable]),
            m("AppendInteractionsRequest", request_id=8, agent_id=7, items=[{"user": "hush"}]),
            m("QuestLog", step="north", state={"prompt": "hush"}),
            ask(3, 7, "Ahoy"),
            node_event(3, 7, "summarized", summary_text="hush"),
            node_event(3, 7, "tool_call", tool_name="give", arguments_json='{"item": "rope"}'),
            m("ResumeAgentRequest", request_id=4, agent_id=7, tool_results=[{"result": "hush"}]),
            token(3, 7, "Aye"),
            done(3, 7, diagnostics),
        ]
    )


def shown(**policy):
    return msgspec_json.encode(list(Redactor(**policy).events(played()))).decode()


def test_no_prompts_keeps_only_what_was_said():
    text = shown(secrets=False, prompts=False)
    assert [word for word in ("hush", "777123", "15339") if word in text] == []
    assert all(word in text for word in ("Ahoy", "rope", "north", "a1", "ollama.generate"))
    talk = json.loads(text)[-1]["payload"]["debug_info"]["nodes"][2]["diagnostics"]
    assert (talk["input"], talk["output"]) == ({"prompt_left_out": True}, {"text": "Aye"})


def test_no_prompts_alone_removes_no_secret_and_says_so():
    redactor = Redactor(secrets=False, prompts=False)
    (event,) = redactor.events(events_of([ask(3, 7, "password=x9y8z7")]))
    assert event.payload["text"] == "password=x9y8z7"
    assert "unredacted" in redactor.summary()


@pytest.mark.parametrize("all_text", [False, True])
def test_a_model_servers_bodies_spell_no_secret_in_tokens(all_text):
    text = shown(all_text=all_text)
    assert [word for word in ("x9y", "8z7", "15339") if word in text] == []
    assert ("hush" in text) != all_text
    assert '"translated_from":"ollama.generate"' in text
    assert '"path":"/api/generate"' in text


@pytest.mark.parametrize("policy", [{}, {"all_text": True}, {"secrets": False, "prompts": False}])
def test_each_policy_leaves_a_sign(policy):
    assert has_loss(json.loads(shown(**policy)))
    assert not has_loss(played())


def test_tags_are_redacted_like_other_text():
    tags = {"tester": "ann@example.com", "api_key": "abc", "build": "41"}
    assert Redactor().tags(tags) == {"tester": "<redacted>", "api_key": "<redacted>", "build": "41"}
    assert Redactor(all_text=True).tags(tags)["build"] == "<text 1>"
