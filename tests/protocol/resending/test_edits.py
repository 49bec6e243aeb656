import json

import pytest

from tryll_protocol.errors import Refusal
from tryll_protocol.resending.edits import Edit, Editor, nearest_text

SCHEMA = {
    "type": "object",
    "properties": {"item": {"type": "string", "description": "What the user buys"}},
    "required": ["item"],
}


def edited(value, *pairs):
    return Editor([Edit(*pair) for pair in pairs]).edited(value)


def tool(description="Tells the user a price", schema=SCHEMA):
    function = {"name": "user_price", "description": description, "parameters": schema}
    return {"type": "function", "function": function}


def test_every_text_is_edited_and_nothing_that_the_server_reads():
    call = {"id": "user1", "function": {"name": "user", "arguments": '{"who": "the user"}'}}
    request = {
        "model": "user",
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "I am the user"}]},
            {"role": "assistant", "tool_calls": [call]},
        ],
        "tools": [tool()],
    }
    sent = edited(request, ("user", '"guest"'))
    assert json.dumps(sent).count("guest") == 4
    assert (sent["model"], sent["messages"][0]["role"]) == ("user", "user")
    function = sent["messages"][1]["tool_calls"][0]["function"]
    assert (function["name"], json.loads(function["arguments"])) == ("user", {"who": 'the "guest"'})


def test_edits_are_text_and_are_made_at_once():
    assert edited("a.* (b) aaa", (".*", r"\1"), ("(b)", "$&"), ("aa", "c")) == r"a\1 $& ca"
    assert edited("kind, rude", ("kind", "rude"), ("rude", "kind")) == "rude, kind"


@pytest.mark.parametrize(("old", "fault"), [("string", "'thing'"), ("item", "is no property")])
def test_an_edit_may_not_break_a_schema(old, fault):
    with pytest.raises(Refusal, match=fault):
        edited({"tools": [tool()]}, (old, "thing"))


def test_geminis_types_are_valid_until_they_are_edited():
    request = {"parameters": {"type": "OBJECT", "description": "Oil"}}
    assert edited(request, ("Oil", "Rope"))["parameters"]["description"] == "Rope"
    with pytest.raises(Refusal):
        edited(request, ("OBJECT", "THING"))


def test_the_nearest_text_is_in_whole_words():
    texts = ["Hi", "Stay in your part. Wenna is a kind innkeeper. She keeps a key."]
    assert nearest_text("a kind inkeeper", texts) == "a kind innkeeper"
