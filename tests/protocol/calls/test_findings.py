"""What is pointed out about a model server's turns, and what is not."""

import pytest

from tests.support.model_talk import Play, call, completion, lines, response
from tryll_protocol.analysis.json_schema import first_violation

DOOR = {
    "type": "object",
    "properties": {
        "door": {"$ref": "#/$defs/Door"},
        "knocks": {"type": "integer", "minimum": 1},
        "with": {"anyOf": [{"type": "null"}, {"type": "array", "items": {"type": "string"}}]},
    },
    "required": ["door"],
    "additionalProperties": False,
    "$defs": {"Door": {"enum": ["red", "blue"]}},
}


def findings(play, folder):
    return [found for _, found in play.read(folder)]


def talk(counts, system=lambda n: "You are Odile."):
    """A conversation that grows by 40 words a turn, with these prompt and cached tokens."""
    play, history = Play(), []
    for n, (prompt, cached) in enumerate(counts):
        history.append(f"q{n} " * 20)
        answer = completion(f"a{n} " * 20, prompt=prompt, cached=cached)
        play.exchange(lines(*history, system=system(n)), answer)
        history.append(f"a{n} " * 20)
    return play


@pytest.mark.parametrize("cached", [(0, 60, 120), (None, None, None), (0, 0, 0)])
def test_a_healthy_conversation_has_none(tmp_path, cached):
    assert findings(talk(zip((40, 100, 160), cached, strict=True)), tmp_path) == [{}, {}, {}]


def test_a_silent_cut_shows_in_a_count_that_is_too_low_or_stops_growing(tmp_path):
    play = Play().exchange(lines("word " * 900, "Aye.", "Well?"), completion("No.", prompt=42))
    assert "it read 42 tokens of at least" in findings(play, tmp_path)[0]["prompt_cut"]
    full = talk([(400, None), (460, None), (462, None), (461, None)])
    assert [[*found] for found in findings(full, tmp_path)] == [[], [], *[["prompt_cut"]] * 2]


def test_a_miss_names_the_first_place_that_differs(tmp_path):
    play = talk([(40, 0), (100, 6)], system=lambda n: f"You are Odile. It is {n + 8} o'clock.")
    said = findings(play, tmp_path)[1]["cache_miss"]
    assert "reused 6 of 100 prompt tokens; message 1 (system) differs" in said
    assert said.endswith("""at character 22: "8 o'clock." became "9 o'clock.\"""")
    evicted = findings(talk([(40, 0), (100, 60), (160, 0)]), tmp_path)
    assert "the prompt only adds to that of" in evicted[2]["cache_miss"]


def test_a_character_who_starts_afresh_misses_nothing(tmp_path):
    play, named = Play(), {"X-Tryll-Character": "Odile"}
    play.exchange(lines("Hi", "Aye.", "Ho"), completion("Eh?", prompt=90, cached=0), headers=named)
    play.exchange(lines("Hi"), completion("Aye.", prompt=60, cached=9), headers=named)
    play.exchange(lines("Bye"), completion("Bye.", prompt=60, cached=9), headers=named)
    assert findings(play, tmp_path) == [{}, {}, {}]


@pytest.mark.parametrize(
    ("status", "error", "kinds"),
    [
        (400, {"type": "exceed_context_size_error", "message": "No."}, ["prompt_too_long"]),
        (400, {"code": "context_length_exceeded", "message": "No."}, ["prompt_too_long"]),
        (400, "the input length exceeds the context length", ["prompt_too_long"]),
        (429, {"message": "Slow down."}, ["rate_limited"]),
        (400, "this model does not support thinking", []),
    ],
)
def test_a_refusal_is_named_by_its_cause(tmp_path, status, error, kinds):
    play = Play().send(lines("Hi")).receive(response({"error": error}, status, {"Retry-After": 7}))
    (found,) = findings(play, tmp_path)
    assert [*found] == kinds
    assert ("a wait of 7 s" in str(found)) == (status == 429)


def test_only_a_slow_load_is_a_load(tmp_path):
    play = Play()
    for seconds in (2.9, 0.3):
        answer = {"done": True, "model": "small", "load_duration": seconds * 1e9}
        answer["message"] = {"content": "Aye."}
        play.exchange({"stream": False, "messages": lines("Hi")}, answer, "/api/chat")
    loaded = {"model_loaded": "the turn waited 2.9 s for small to load"}
    assert findings(play, tmp_path) == [loaded, {}]


def test_each_bad_call_says_what_is_wrong(tmp_path):
    tools = [{"type": "function", "function": {"name": "open", "parameters": DOOR}}]
    play = Play()
    for made in [("open", '{"door":"red"}'), ("open", '{"door":'), ("open", ""), ("shut", "{}")]:
        play.exchange({"messages": lines("Hi"), "tools": tools}, completion("", call(*made)))
    assert [found.get("bad_arguments") for found in findings(play, tmp_path)] == [
        None,
        "in the call to open, the arguments are not valid JSON",
        "in the call to open, door is missing",
        "in the call to shut, the tool is not one that the game offered",
    ]


@pytest.mark.parametrize(
    ("arguments", "violation"),
    [
        ({"door": "red", "knocks": 2.0, "with": None}, ""),
        ({"door": "green"}, 'door is "green", not one of "red", "blue"'),
        ({"door": "red", "knocks": True}, "knocks is true, not of type integer"),
        ({"door": "red", "knocks": 0}, "knocks is 0, outside its minimum of 1"),
        ({"door": "red", "with": [1]}, "with is [1], which is none of its allowed forms"),
        ({"door": "red", "key": 1}, "key is not a parameter"),
        ([], "the whole is [], not of type object"),
    ],
)
def test_arguments_are_held_to_their_schema(arguments, violation):
    assert first_violation(arguments, DOOR) == violation


def test_a_schema_that_refers_to_itself_ends():
    assert first_violation({}, {"anyOf": [{"$ref": "#"}] * 9, "allOf": [{"$ref": "#"}] * 9}) == ""
