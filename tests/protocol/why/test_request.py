import json

import pytest

from tryll_protocol.errors import Refusal
from tryll_protocol.providers.catalog import dialect_for
from tryll_protocol.turns.turn import Exchange, Node, PromptMessage, Tool, Turn
from tryll_protocol.why.parts import parts_of
from tryll_protocol.why.request import EditableRequest

SYSTEM = 'You are Mara.\nTobin is "guilty".\nBe brief.\nBe kind.'
TALK = [("user", "Hello"), ("assistant", "Good day"), ("user", "end")]
CHAT = [{"role": role, "content": text} for role, text in [("system", SYSTEM), *TALK]]
CHATML = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in CHAT)
FUNCTION = {"name": "sell", "description": "Sells."}

REQUESTS = {
    "/v1/chat/completions": {"messages": CHAT},
    "/api/chat": {"Messages": [{"Role": m["role"], "Content": m["content"]} for m in CHAT]},
    "/api/generate": {"system": SYSTEM, "prompt": "end"},
    "/v1/responses": {"instructions": SYSTEM, "input": CHAT[1:]},
    "/completion": {"prompt": CHATML + "<|im_start|>assistant\n"},
    "/v1/completions": {"prompt": f"{SYSTEM}\nWren: end\nMara:"},
    "/api/v1/generate": {"memory": SYSTEM, "prompt": "\nWren: end\nMara:"},
    "/v1/messages": {
        "messages": CHAT[1:],
        "system": [{"type": "text", "text": line} for line in SYSTEM.split("\n", 1)],
    },
    "/v1beta/models/flash:generateContent": {
        "system_instruction": {"parts": {"text": SYSTEM}},
        "contents": {"role": "user", "parts": {"text": "end"}},
    },
}


def recorded(path, body, model=""):
    dialect = dialect_for(path)
    asked = dialect.read_request(body, path)
    node = Node(
        name="model", type="Generate", exchange=Exchange(dialect="", path=path, request=body)
    )
    node.prompt = [PromptMessage(each.role, each.content) for each in asked.prompt]
    turn = Turn(
        id="t",
        epoch=1,
        agent_id=1,
        label="",
        status="success",
        first_seq=1,
        last_seq=1,
        started_at=1,
        complete=True,
        input="end",
        nodes=[node],
        tools=[Tool(tool.name, tool.description) for tool in asked.tools],
    )
    return EditableRequest(turn, node, model), parts_of(turn, node)


def texts(path, body):
    return [each.content for each in dialect_for(path).read_request(body, path).prompt]


@pytest.mark.parametrize("path", REQUESTS)
def test_each_part_can_be_left_out_in_every_dialect(path):
    request, parts = recorded(path, REQUESTS[path])
    assert texts(path, request.without([])) == texts(path, REQUESTS[path])
    for part in parts:
        left = "\n".join(texts(path, request.without([part]))).split("\n")
        kept = [line for line in left if line.strip("…")]
        assert kept == [each.text for each in parts if each is not part]


@pytest.mark.parametrize("path", REQUESTS)
def test_a_prompt_can_be_edited_in_every_dialect(path):
    request, _ = recorded(path, REQUESTS[path])
    edited = [text.replace("guilty", "innocent") for text in texts(path, REQUESTS[path])]
    assert texts(path, request.with_contents(edited)) == edited


def test_roles_still_alternate_and_no_message_is_empty():
    request, parts = recorded("/v1/chat/completions", {"messages": CHAT})
    assert request.without(parts)["messages"] == [{"role": "user", "content": "…"}]
    assert [m["content"] for m in request.without(parts[5:6])["messages"][1:]] == [
        "Hello",
        "…",
        "end",
    ]


def test_a_tool_is_a_part_and_the_one_in_question_loses_only_its_description():
    body = {
        "messages": CHAT,
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": "auto",
    }
    request, parts = recorded("/v1/chat/completions", body)
    assert request.without(parts[-1:]) == {"messages": CHAT}
    assert request.without(parts[-1:], "sell")["tools"][0]["function"] == {"name": "sell"}


def test_nothing_is_sent_that_a_server_would_act_on():
    tools = [{"type": "mcp", "server_label": "bank"}, {"type": "function", **FUNCTION}]
    body = {"input": "end", "tools": tools, "conversation": "c1", "seed": 7}
    request, _ = recorded("/v1/responses", body)
    assert request.without([]) == {"input": "end", "tools": tools[1:], "store": False}
    assert "conversation, mcp" in request.notes[0]


def test_geminis_tools_are_nested_and_its_model_is_in_the_path():
    path = "/v1beta/models/flash:generateContent"
    tools = [{"functionDeclarations": [FUNCTION]}, {"googleSearch": {}}]
    request, parts = recorded(path, REQUESTS[path] | {"tools": tools}, model="pro")
    assert request.exchange.path == "/v1beta/models/pro:generateContent"
    assert request.without([])["tools"] == tools[:1]
    assert "sell" not in json.dumps(request.without([p for p in parts if p.tool == "sell"]))


def test_a_request_with_a_loss_is_never_sent():
    with pytest.raises(Refusal, match="left out"):
        recorded("/v1/completions", {"prompt": "<text 40>"})
